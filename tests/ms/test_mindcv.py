"""The calls that MindCV's scripts make, against mindcv.data itself."""

import argparse
import functools
import importlib
import json
import random

import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.mindrecord import FileWriter
from PIL import Image

import mindcv_data as md
from support.data import assert_same, encode, picture, rows, write_cifar, write_folder, write_mnist

VALIDATE = ["image_resize", "crop_pct", "interpolation", "mean", "std"]
TRAIN = [
    *("image_resize", "scale", "ratio", "hflip", "vflip", "color_jitter", "interpolation", "auto_augment"),
    *("mean", "std", "re_prob", "re_scale", "re_ratio", "re_value", "re_max_attempts"),
]


def parse_args(**changes):
    """The flags about data that MindCV's `config.py` has, with their defaults."""
    flags = """{
        "dataset_download": false, "image_resize": 224, "scale": [0.08, 1.0], "ratio": [0.75, 1.333], "hflip": 0.5,
        "vflip": 0.0, "color_jitter": 0.4, "interpolation": "bilinear", "auto_augment": null, "aug_splits": 0,
        "re_prob": 0.0, "re_scale": [0.02, 0.33], "re_ratio": [0.3, 3.3], "re_value": 0, "re_max_attempts": 10,
        "mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375], "crop_pct": 0.875, "cutmix_prob": 1.0,
        "aug_repeats": 0
    }"""
    return argparse.Namespace(**json.loads(flags) | changes)


def keywords(args, names):
    return {name: getattr(args, name) for name in names}


@pytest.fixture(scope="module")
def mindcv():
    return pytest.importorskip("mindcv.data")


@pytest.mark.parametrize(
    ("name", "size", "training", "deviation"),
    [
        ("mnist", 32, False, 0.3081),
        ("mnist", 32, True, 0.3081),
        ("cifar10", 40, False, 0.1994),
        ("imagenet", 32, False, 0.224),
    ],
)
def test_the_scripts_get_mindcvs_pixels(mindcv, tmp_path, name, size, training, deviation):
    {"mnist": write_mnist, "imagenet": lambda root: write_folder(root, ["test"])}.get(
        name, functools.partial(write_cifar, count=10_000)
    )(tmp_path)

    def first_batch(library):
        dataset = library.create_dataset(
            name=name, root=str(tmp_path), split="test", shuffle=False, num_parallel_workers=1
        )
        args = parse_args(image_resize=size)
        options = keywords(args, TRAIN if training else VALIDATE)
        ops = library.create_transforms(dataset_name=name, is_training=training, **options)
        loader = library.create_loader(
            dataset=dataset, batch_size=10, is_training=training, transform=ops, num_parallel_workers=1
        )
        return next(loader.create_tuple_iterator(num_epochs=1, output_numpy=True))

    ours, theirs = first_batch(md), first_batch(mindcv)
    assert np.abs(ours[0] - theirs[0]).max() <= 1.01 / (255 * deviation)
    assert ours[1].tolist() == theirs[1].tolist()


@pytest.mark.parametrize("form", [Image.fromarray, np.asarray])
@pytest.mark.parametrize("size", [(300, 401), (613, 500), (90, 77)])
def test_infer_drops_the_decoder_and_still_crops(mindcv, form, size):
    image = form(picture(0, *size))
    ours, theirs = (
        functools.reduce(lambda x, op: op(x), library.create_transforms(dataset_name="imagenet")[1:], image)
        for library in (md, mindcv)
    )
    assert np.abs(ours - theirs).max() <= 1.01 / 57


@pytest.mark.parametrize("name", ["mnist", "cifar10"])
@pytest.mark.parametrize("training", [False, True])
def test_a_scripts_call_means_the_same_with_its_keywords_shuffled_added_or_dropped(name, training):
    args = parse_args(image_resize=32, re_prob=0.5)
    expected = repr(md.create_transforms(name, 32, training, re_prob=0.5))
    names = list(TRAIN if training else VALIDATE)
    for seed in range(5):
        random.Random(seed).shuffle(names)
        for given in (keywords(args, names), keywords(args, [one for one in names if one != "interpolation"])):
            assert repr(md.create_transforms(dataset_name=name, is_training=training, **given)) == expected
            assert repr(md.create_transforms(name, **given, is_training=training, antialias=False)) == expected


def test_what_is_written_by_hand_is_followed_also_inside_a_script(tmp_path):
    by_hand = keywords(parse_args(image_resize=32), VALIDATE)
    stated = repr(md.create_transforms(dataset_name="mnist", is_training=False, **by_hand))
    assert "crop_pct=0.875" in stated and "33.3" not in stated  # which is MNIST's mean
    args = parse_args(crop_pct=0.9)
    assert repr(md.create_transforms(dataset_name="mnist", is_training=False, **by_hand)) == stated
    assert "crop_pct=0.9" in repr(md.create_transforms("mnist", **keywords(args, VALIDATE)))
    write_mnist(tmp_path)
    keys = {"dataset": "mnist", "data_dir": tmp_path, "batch_size": 4} | by_hand
    assert repr(md.create_loaders(keys).val._batches.options.transform) == stated


@pytest.mark.parametrize(("source", "kind"), [("MindDataset", "JPEG"), ("MindDataset", "BMP"), ("generator", "PNG")])
def test_a_column_of_bytes_is_decoded(tmp_path, source, kind):
    pixels = picture(0, 8, 8)
    pixels[0] = 0  # so that the BMP ends in zeros
    data = encode(pixels, kind).tobytes()
    if source == "MindDataset":
        writer = FileWriter(str(tmp_path / "set.mindrecord"))
        writer.add_schema({"image": {"type": "bytes"}, "label": {"type": "int32"}})
        writer.write_raw_data([{"image": data, "label": 3}] * 2)
        writer.commit()
        dataset = ds.MindDataset(str(tmp_path / "set.mindrecord"), num_parallel_workers=1)
    else:
        dataset = ds.GeneratorDataset([(data, 3)] * 2, ["image", "label"])
    ops = md.create_transforms(image_resize=8)
    assert_same(*(rows(md.create_loader(one, 2, transform=ops)) for one in (dataset, md.from_samples([(data, 3)] * 2))))


@pytest.mark.parametrize(
    ("module", "names"),
    {
        "mixup": ["Mixup"],
        "distributed_sampler": ["RepeatAugSampler"],
        "dataset_factory": ["create_dataset"],
        "dataset_download": ["MnistDownload", "Cifar10Download", "Cifar100Download", "get_dataset_download_root"],
        "loader": ["create_loader"],
        "transforms_factory": ["create_transforms"],
        "constants": ["DEFAULT_CROP_PCT"],
        "auto_augment": [name for name in md.__all__ if name.endswith("_transform")],
    }.items(),
)
def test_mindcvs_submodules(mindcv, module, names):
    for name in names:
        assert hasattr(importlib.import_module(f"mindcv.data.{module}"), name)
        assert getattr(getattr(md, module), name) is getattr(md, name)


def test_a_policy_alone_takes_mindcvs_hparams():
    hparams = {
        "img_mean": (1, 2, 3),
        "interpolation": ds.vision.Inter.NEAREST,
        "magnitude_std": 0.5,
        "translate_const": 9,
    }
    policy = md.rand_augment_transform("randaug-m9-p1", hparams)
    assert (policy.magnitude_std, policy.canvas[:2]) == (0.5, ("nearest", (1, 2, 3)))
    with pytest.raises(md.ConfigError, match="Did you mean 'img_mean'"):
        md.rand_augment_transform("randaug-m9", {"img_meen": (1, 2, 3)})
    images = ds.GeneratorDataset([(picture(),)] * 8, ["image"]).map(policy, "image", num_parallel_workers=1)
    assert len({image.tobytes() for (image,) in rows(images)}) > 5
