"""Sets that are decoded once, and sets that live on the device, give the host's batches."""

import numpy as np
import pytest

import mindcv_data as md
from support.data import assert_same, encode, picture, rows, write_folder

IMAGES = np.stack([picture(number, 20, 24) for number in range(23)])


@pytest.mark.parametrize(
    ("name", "size", "recipe", "options"),
    [
        ("cifar10", (20, 24), {"is_training": True, "vflip": 0.5}, {"is_training": True}),
        (
            "",
            16,
            {"is_training": True, "in_channels": 1, "dtype": "float16"},
            {"is_training": True, "with_index": True},
        ),
        ("mnist", 28, {"dtype": "uint8"}, {"pad_eval": True}),
        ("", 12, {}, {}),
    ],
)
def test_the_device_gives_the_hosts_batches_and_state(name, size, recipe, options):
    def make():
        dataset = md.from_arrays(IMAGES, np.arange(23) / 2, num_shards=2, shard_id=1)
        dataset = md.subset_dataset(dataset, range(22, 1, -1))
        return md.create_loader(dataset, 4, transform=md.create_transforms(name, size, **recipe), **options)

    host, device = make(), make().to("CPU")
    for loader in (host, device):
        loader.set_init_step(1)
    assert_same(rows(device) + rows(device), rows(host) + rows(host))
    assert_same(
        [[column.asnumpy() for column in next(iter(device))]], [next(host.create_tuple_iterator(None, 1, True))]
    )
    assert device.state_dict() == host.state_dict()


def test_a_folder_is_read_once_for_the_device(tmp_path):
    dataset, ops = md.create_dataset(root=write_folder(tmp_path / "data")), md.create_transforms("", 16, True)
    expected = rows(md.create_loader(dataset, 5, transform=ops))
    with pytest.raises(md.ConfigError, match="in_memory=True"):
        md.create_loader(dataset, 5, transform=ops).to("CPU")
    loader = md.create_loader(dataset, 5, transform=ops, in_memory=True).to("CPU")
    loader._batches.maker.rank_samples.held = None
    (tmp_path / "data").rename(tmp_path / "gone")
    assert_same(rows(loader), expected)


@pytest.mark.parametrize(
    ("recipe", "options", "name"),
    [
        ({"re_prob": 0.5}, {}, "RandomErasing"),
        ({"color_jitter": 0.4}, {}, "ColorJitter"),
        ({"scale": (0.5, 1)}, {}, "RandomResizedCrop"),
        ({"image_resize": 40}, {}, "ResizeCenterCrop"),
        ({"backend": "native"}, {}, "MindSpore's operations"),
        ({}, {"mixup": 1.0}, "Mixup"),
    ],
)
def test_any_other_operation_is_refused_by_name(recipe, options, name):
    ops = md.create_transforms("cifar10", is_training=True, **{"image_resize": (20, 24)} | recipe)
    loader = md.create_loader(md.from_arrays(IMAGES, range(23)), 4, is_training=True, transform=ops, **options)
    with pytest.raises(md.ConfigError, match=f"cannot run {name}"):
        loader.to("CPU")
    with pytest.raises(md.ConfigError, match="set_device"):
        loader.to("Ascend")


@pytest.mark.filterwarnings("ignore:cannot read")
@pytest.mark.parametrize(
    "recipe", [{"is_training": True}, {"is_training": True, "antialias": True}, {"antialias": True}]
)
def test_decoded_in_memory_gives_the_same_batches(recipe):
    files = [encode(picture(n, 60 + 90 * n, 500 - 40 * n)).tobytes() for n in range(5)]
    dataset = md.from_samples([*files, encode(picture()[:, :, 0], "PNG").tobytes(), b""], range(7))

    def make(**options):
        ops = md.create_transforms("", 40, **recipe)
        return md.create_loader(dataset, 7, is_training=True, transform=ops, on_error="replace", **options)

    held, plain = make(in_memory="decoded"), make()
    assert_same(rows(held) + rows(held), rows(plain) + rows(plain))
    samples = map(held._batches.maker.rank_samples.held._held, range(len(dataset)))
    kept_as_files = [index for index, sample in enumerate(samples) if sample and sample["image"].ndim == 1]
    assert sorted(kept_as_files) == ([2, 3, 4] if "antialias" in recipe else [])


def test_decoded_in_memory_refuses_with_the_figure(monkeypatch):
    dataset = md.from_samples([encode(picture(0, 100, 100)).tobytes()] * 1000)
    monkeypatch.setattr("mindcv_data.sources.memory.available_memory", lambda: 16_000_000)
    md.create_loader(dataset, 4, transform=md.create_transforms(), in_memory=True)
    with pytest.raises(md.ConfigError, match=r"needs 30\.1MB .* may take 12\.0MB"):
        md.create_loader(dataset, 4, transform=md.create_transforms(), in_memory="decoded")
