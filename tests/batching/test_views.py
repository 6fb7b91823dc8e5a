"""Several views of a sample, users' seeded functions, and the loader's statistics."""

import os

import mindspore as ms
import numpy as np
import pytest
from mindspore.dataset import transforms
from PIL import Image, ImageFilter, ImageOps
from scipy import stats

import mindcv_data as md
from support.data import assert_same, numbered, picture, rows, write_folder

BYTES = {"dtype": "uint8"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return md.create_dataset(root=write_folder(tmp_path_factory.mktemp("data")))


def test_each_view_is_a_column_with_draws_of_its_own(folder):
    large, small = (md.create_transforms("", side, True, color_jitter=0.4) for side in (48, 36))

    def batch(views, **options):
        loader = md.create_loader(folder, 12, is_training=True, transform=views, **options)
        return next(loader.create_dict_iterator(output_numpy=True))

    found = batch({"a": large, "b": large, "c": small})
    assert {name: values.shape[2:] for name, values in found.items()} == {
        "a": (48, 48),
        "b": (48, 48),
        "c": (36, 36),
        "label": (),
    }
    assert (found["a"] != found["b"]).any(axis=(1, 2, 3)).all()
    assert np.array_equal(batch({"b": large}, num_parallel_workers=1)["b"], found["b"])
    in_engine = batch({"a": large, "b": large, "c": [*small[:2], transforms.TypeCast(ms.uint8), *small[2:]]})
    assert_same([in_engine.values()], [found.values()])


@pytest.mark.parametrize(
    ("views", "options", "message"),
    [({}, {}, "transform={}"), ({"label": []}, {}, "twice"), ({"a": [], "b": []}, {"mixup": 1.0}, "the views a, b")],
)
def test_bad_views(views, options, message):
    with pytest.raises(md.ConfigError, match=message):
        md.create_loader(numbered(2), 2, is_training=True, transform=views, **options)


@pytest.mark.parametrize(("kind", "count"), [("flip", 2), ("five", 5), ("ten", 10)])
def test_fixed_views_are_pillows(kind, count):
    image = picture(1, 60, 90)
    views = md.create_transforms("", 32, crop_pct=0.8, antialias=True, tta=kind, **BYTES)
    found = next(md.create_loader(md.from_arrays([image]), 1, transform=views).create_dict_iterator(output_numpy=True))
    resized = np.asarray(Image.fromarray(image).resize((60, 40), Image.BILINEAR), int)
    corners = {
        "image": (4, 14),
        "top_left": (0, 0),
        "top_right": (0, 28),
        "bottom_left": (8, 0),
        "bottom_right": (8, 28),
    }
    assert len(found) == count
    for name, (view,) in found.items():
        top, left = corners[name.removesuffix("_flipped")]
        expected = resized[top : top + 32, left : left + 32][:, :: -1 if name.endswith("flipped") else 1]
        assert np.abs(view.transpose(1, 2, 0) - expected).max() <= 1, name


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ({"grayscale_prob": 0.3}, lambda image: image.convert("L").convert("RGB")),
        ({"blur_prob": 0.3, "blur_sigma": (1.5, 1.5)}, lambda image: image.filter(ImageFilter.GaussianBlur(1.5))),
        ({"solarize_prob": 0.3}, ImageOps.solarize),
        ({"color_jitter_prob": 0.3, "color_jitter": [(0, 0), 0, 0]}, lambda image: image.point(lambda _: 0)),
    ],
)
def test_colour_changes_come_with_their_chance(options, reference):
    image = picture(0, 40, 40)
    ops = md.create_transforms("", 40, True, scale=(1, 1), ratio=(1, 1), hflip=0, **BYTES, **options)
    ((images,),) = rows(md.create_loader(md.from_arrays([image] * 400), 400, transform=ops))
    changed = images[(images != image.transpose(2, 0, 1)).any(axis=(1, 2, 3))].transpose(0, 2, 3, 1)
    assert stats.binomtest(len(changed), 400, 0.3).pvalue > 1e-3
    assert np.abs(changed - np.asarray(reference(Image.fromarray(image)), int))[:, 4:-4, 4:-4].max() <= 2


def test_albumentations_is_the_same_on_any_workers_and_after_a_resume(folder):
    library = pytest.importorskip("albumentations")

    def augment(image, rng):
        steps = [library.Affine(rotate=(-30, 30), p=1), library.GaussNoise(p=1)]
        return library.Compose(steps, seed=int(rng.integers(2**31)))(image=image)["image"]

    def make(**options):
        ops = md.create_transforms("", 40)
        ops.insert(2, md.seeded(augment))
        return md.create_loader(md.subset_dataset(folder, range(12), shuffle=False), 4, transform=ops, **options)

    loader, resumed = make(num_parallel_workers=1), make(num_parallel_workers=2)
    first, second = rows(loader), rows(loader)
    resumed.set_init_step(4)
    assert_same(rows(resumed), second[1:])
    assert not np.array_equal(first[0][0], second[0][0])


def test_a_seeded_function_is_the_same_in_processes():
    ours = os.getpid()
    ops = [md.seeded(lambda image, rng: np.int32([rng.integers(2**30), os.getpid() == ours]))] * 2
    threads, processes = (
        rows(md.create_loader(numbered(6), 6, transform=ops, python_multiprocessing=on))[0][0] for on in (False, True)
    )
    assert (threads[:, 0].tolist(), threads[0, 1], processes[0, 1]) == (processes[:, 0].tolist(), 1, 0)
    assert len(set(threads[:, 0])) == 6


def test_stats_share_the_time_between_waiting_and_training(monkeypatch):
    clock = type("Clock", (), {"now": 0.0, "perf_counter": lambda self: self.now})()
    monkeypatch.setattr("mindcv_data.batching.meter.time", clock)
    loader = md.create_loader(numbered(8), 2, transform=[])
    open_pass = loader._batches.open

    def slow_pass(start):
        for item in open_pass(start):
            clock.now += 1
            yield item

    loader._batches.open = slow_pass
    for _ in range(2):
        for _ in loader:
            clock.now += 4
        clock.now += 1000  # evaluation
    assert loader.stats(reset=True) == {"wait_share": 8 / 32, "images_per_second": 0.5, "images": 16, "seconds": 32}
    assert loader.stats() == dict.fromkeys(["wait_share", "images_per_second", "images", "seconds"], 0)
