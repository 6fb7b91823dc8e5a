"""What a released loader gives, through the public names alone. Saved states and published runs depend on it.

The answers in `fixtures/golden.json` are never rewritten. Running this file records those of new cases.
"""

import functools
import json
import warnings

import numpy as np
import pytest

import mindcv_data as md
from support.data import FIXTURES, column, picture, rows

ANSWERS = FIXTURES / "golden.json"
RUNS = [(seed, epoch) for seed in (0, 42) for epoch in (0, 3)]
COUNT = 12
# Each pixel holds its own row and column, so that a crop shows where it came from.
GRID = np.stack([*np.mgrid[1:61, 1:81], np.full((60, 80), 200)], axis=2).astype(np.uint8)
PHOTOS = np.stack([picture(number, 48, 48) for number in range(COUNT)])
ROUNDING = 0.6  # grey levels, between processors and versions of OpenCV


def batches(images, seed, epoch, name="", size=40, recipe=None, sampling=None, batch=COUNT, **options):
    dataset = md.from_arrays(images, np.arange(COUNT), seed=seed, **sampling or {})
    ops = md.create_transforms(name, size, True, **{"mean": 0, "std": 1} | (recipe or {}))
    loader = md.create_loader(dataset, batch, is_training=True, transform=ops, **options)
    loader.set_epoch(epoch)
    return rows(loader)


def corners(seed, epoch, name="", size=40, sampling=None, **recipe):
    recipe = {"interpolation": "nearest"} | recipe
    ((images, labels),) = batches([GRID] * COUNT, seed, epoch, name, size, recipe, sampling)
    return np.column_stack([labels, images[:, :2, 4, 4], images[:, :2, -5, -5]])


def quarters(images):
    count, channels, height, width = images.shape
    return images.reshape(count, channels, 2, height // 2, 2, width // 2).mean(axis=(3, 5)).reshape(count, -1)


def colours(seed, epoch, **recipe):
    return quarters(batches(PHOTOS, seed, epoch, "cifar10", 48, recipe)[0][0])


def erased(seed, epoch, **recipe):
    def images(chance):
        return batches(PHOTOS, seed, epoch, recipe=recipe | {"re_prob": chance})[0][0]

    filled = images(0.7)
    changed = (filled != images(0)).any(axis=1)
    where = [changed.any(2).argmax(1), changed.any(1).argmax(1), changed.sum((1, 2))]
    return np.column_stack([*where, (filled[:, 0] * changed).sum((1, 2))])


def objects(seed, epoch, recipe, **options):
    """Each box is its image's own, so this pins a mosaic's partners too."""
    items = [{"image": PHOTOS[n], "boxes": [[4 + n, 8, 40, 30 + n]], "label": [n]} for n in range(COUNT)]
    dataset = md.from_samples(items, label_type="boxes", seed=seed)
    ops = md.create_transforms("", 40, True, recipe=recipe, dtype="uint8", **options)
    loader = md.create_loader(dataset, COUNT, is_training=True, transform=ops)
    loader.set_epoch(epoch)
    ((images, boxes, labels),) = rows(loader)
    return np.column_stack([10 * labels, boxes.reshape(COUNT, -1), images.mean(axis=(2, 3))])


def captions(seed, epoch):
    dataset = md.from_samples(list(PHOTOS), [["1", "2", "3"]] * COUNT, label_type="text", seed=seed)
    loader = md.create_loader(dataset, COUNT, is_training=True, transform=[], target_transform=int)
    loader.set_epoch(epoch)
    return column(loader)


def mixed(seed, epoch, **options):
    flat = np.arange(0, 20 * COUNT, 20, np.uint8)[:, None, None, None] + np.zeros((8, 8, 3), np.uint8)
    done = batches(flat, seed, epoch, recipe={"hflip": 0}, batch=4, **options)
    images, weights = (np.concatenate(values) for values in zip(*done, strict=True))
    return np.column_stack([weights.argmax(1), 1000 * weights.max(1), quarters(images[:, :1])])


def splits(seed, epoch):
    recipe = {"separate": True, "auto_augment": "rand-m9-p1", "re_prob": 0.5}
    return quarters(batches(PHOTOS, seed, epoch, recipe=recipe, batch=3, separate=True)[0][0])


def subset(seed, epoch, **sampling):
    return np.concatenate([labels for _, labels in batches(PHOTOS, seed, epoch, sampling=sampling)])


def called_directly(seed, epoch):
    unique = 0.4 + seed / 1000 + epoch / 100  # so that no equal list was made before
    ops = md.create_transforms("", 40, True, scale=(unique, 1), hflip=unique, interpolation="nearest", dtype="uint8")
    return [functools.reduce(lambda image, op: op(image), ops, GRID)[:2, 4, 4] for _ in range(6)]


def policy(text, **recipe):
    return lambda seed, epoch: colours(seed, epoch, auto_augment=text, **recipe)


CASES = {
    **{recipe: functools.partial(objects, recipe=recipe) for recipe in ("deeplab", "ssd", "yolo")},
    "yolo until the mosaic is off": functools.partial(objects, recipe="yolo", mosaic_off_epoch=2),
    "captions": captions,
    **{f"{mode} placement": functools.partial(corners, train_crop_mode=mode) for mode in ("random", "patch")},
    "zoomed placement": lambda *run: corners(*run, train_crop_mode="letterbox", scale=(0.5, 2)),
    "crop boxes": lambda *run: corners(*run, hflip=0),
    "narrow crop boxes": lambda *run: corners(*run, hflip=0, scale=(0.9, 1), ratio=(0.5, 1.3)),
    "flips": lambda *run: corners(*run, vflip=0.5),
    "shifts": lambda *run: corners(*run, "cifar10", (60, 80), vflip=0.5),
    "shifts after a resize": lambda *run: corners(*run, "", 32),
    "repeats": lambda *run: corners(*run, sampling={"num_aug_repeats": 3}),
    "a shard": lambda *run: corners(*run, sampling={"num_shards": 2, "shard_id": 1}),
    "random interpolation": lambda *run: (
        np.diff(batches(PHOTOS, *run, recipe={"interpolation": "random"})[0][0]).std(axis=(1, 2, 3)) * 10
    ),
    "jitter": lambda *run: colours(*run, color_jitter=(0.4, 0.5, 0.6, 0.2)),
    "rand": policy("rand-m9-mstd0.5-inc1-n3"),
    "rand with weights": policy("rand-m7-mstd101-w0-p0.9", interpolation="random"),
    "autoaug": policy("autoaug-mstd0.5"),
    "3a": policy("3a", color_jitter=0.3),
    "augmix": policy("augmix-m8"),
    "trivialaugwide": policy("trivialaugwide"),
    "erasing": erased,
    "erasing with noise": lambda *run: erased(*run, re_mode="pixel", re_count=3),
    "erasing with colours": lambda *run: erased(*run, re_mode="rand", re_count=2),
    "mixup": lambda *run: mixed(*run, mixup=0.8),
    "mixup or cutmix": lambda *run: mixed(*run, mixup=0.8, cutmix=1.0, cutmix_prob=0.8, mixup_mode="elem"),
    "cutmix by sides": lambda *run: mixed(*run, cutmix_minmax=(0.2, 0.8), mixup_mode="pair", mixup_smoothing=0.1),
    "augmentation splits": splits,
    "called directly": called_directly,
    "subset": lambda *run: subset(*run, num_samples=5),
    "subset of a shard": lambda *run: subset(*run, num_samples=3, num_shards=2, shard_id=1),
}


def identities():
    found = {}
    for name, root, split in (("mnist", "download_v1", ""), ("", "folder", ""), ("", "shards_v1", "train")):
        for seed in (0, 42):
            whole = md.create_dataset(name, FIXTURES / root, split, seed=seed)
            parts = md.split_dataset(whole, {"train": 0.6, "val": 0.4}, seed=seed, stratify=False)
            parts |= {"whole": whole, "subset": md.create_dataset(name, FIXTURES / root, split, True, 4, seed=seed)}
            for part, dataset in parts.items():
                loader = md.create_loader(dataset, 1, transform=[])
                found[f"{root}, seed {seed}, {part}"] = [loader.state_dict(), column(loader), column(loader)]
    arrays = md.from_arrays(np.arange(96, dtype=np.uint8).reshape(2, 4, 4, 3), [3, 1], seed=0)
    return found | {"arrays": md.create_loader(arrays, 1, transform=[]).state_dict()}


@pytest.fixture(scope="module")
def answers():
    return json.loads(ANSWERS.read_text())


@pytest.mark.parametrize("case", CASES)
def test_draws_are_as_released(case, answers):
    np.testing.assert_allclose([CASES[case](*run) for run in RUNS], answers[case], rtol=0, atol=ROUNDING)


def test_fingerprints_and_members_are_as_released(answers):
    assert identities() == answers["identities"]


if __name__ == "__main__":
    warnings.simplefilter("error", md.DataWarning)
    recorded = json.loads(ANSWERS.read_text()) if ANSWERS.exists() else {"identities": identities()}
    for name in (name for name in CASES if name not in recorded):
        recorded[name] = np.round(np.array([CASES[name](*run) for run in RUNS], float), 1).tolist()
    lines = (f"{json.dumps(name)}:{json.dumps(value, separators=(',', ':'))}" for name, value in recorded.items())
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
