"""The data and the contenders for pairs of images and for MindYOLO's recipes. Each builder gives one epoch's images.

The recipes and MindYOLO's code come from the checkout that MINDYOLO_CHECKOUT names, as its release cannot paste.
"""

import itertools
import json
import os
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from annotated import BATCH, WORKERS, Epoch, epochs_of
from PIL import Image

RECIPES = {"yolov8l": "configs/yolov8/yolov8l.yaml", "yolov8seg": "configs/yolov8/seg/yolov8x-seg.yaml"}
# The options of create_transforms for each kind of pair.
PAIRS: dict[str, dict[str, Any]] = {
    "pix2pix": {"image_resize": 256, "train_crop_mode": "random", "crop_pct": 256 / 286, "mean": 127.5, "std": 127.5},
    "patches": {"image_resize": 48, "train_crop_mode": "patch", "mean": 0, "std": 255},
}
FACTOR = 4
DIV2K_SIZE = (2040, 1356)
_POINTS = 28  # of a polygon, and objects in an image, as COCO has on average
_OBJECTS = 7


def write_outlined(photos: list[Path], root: Path, count: int) -> Path:
    """The photos with made-up polygons, in YOLO's layout."""
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, _POINTS, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    for folder in ("images/train", "labels/train"):
        (root / folder).mkdir(parents=True)
    for number, file in zip(range(count), itertools.cycle(photos)):
        (root / f"images/train/{number}.jpg").symlink_to(file)
        rows = []
        for sides in np.exp(rng.uniform(np.log(0.03), np.log(0.8), (_OBJECTS, 1))) * rng.uniform(0.7, 1, (_OBJECTS, 2)):
            centre = sides / 2 + rng.random(2) * (1 - sides)
            points = centre + circle * rng.uniform(0.7, 1, (_POINTS, 1)) * sides / 2
            rows.append(" ".join(map(str, [rng.integers(80), *points.round(6).ravel()])))
        (root / f"labels/train/{number}.txt").write_text("\n".join(rows))
    (root / "train.txt").write_text("".join(f"./images/train/{number}.jpg\n" for number in range(count)))
    return root


def write_pairs(photos: list[Path], root: Path, work: str) -> Path:
    """Facades' JPEG files of 256 x 256, or PNG files of DIV2K's size with grain. Each is linked several times."""
    distinct, count, suffix = (250, 1024, "jpg") if work == "pix2pix" else (8, 256, "png")
    for folder in ("images", "targets"):
        (root / folder).mkdir(parents=True)
    for number in range(count):
        paths = [root / folder / f"{number}.{suffix}" for folder in ("images", "targets")]
        if number >= distinct:
            for path in paths:
                path.symlink_to(path.with_stem(str(number % distinct)))
            continue
        target = Image.open(photos[number % len(photos)]).convert("RGB")
        if work == "pix2pix":
            pair = [target.resize((256, 256)).transpose(Image.FLIP_TOP_BOTTOM), target.resize((256, 256))]
        else:
            grain = np.random.default_rng(number).integers(-6, 7, (*DIV2K_SIZE[::-1], 1), np.int16)
            target = Image.fromarray((np.asarray(target.resize(DIV2K_SIZE)) + grain).clip(0, 255).astype(np.uint8))
            pair = [target.reduce(FACTOR), target]
        for image, path in zip(pair, paths, strict=True):
            image.save(path, quality=95)
    return root


def _recipe_file(work: str, root: str) -> str:
    if "MINDYOLO_CHECKOUT" not in os.environ:
        raise ModuleNotFoundError("MINDYOLO_CHECKOUT is not set")
    base = os.path.join(os.environ["MINDYOLO_CHECKOUT"], RECIPES[work])
    data = {"train_set": f"{root}/train.txt", "num_parallel_workers": WORKERS}
    Path(path := f"{root}/{work}-{os.getpid()}.yaml").write_text(json.dumps({"__BASE__": [base], "data": data}))
    return path


def our_epoch(library: Any, work: str, root: str) -> Epoch:
    if work in RECIPES:
        config = library.load_config(_recipe_file(work, root), val_split=None, cache_dir="cache")
        return epochs_of(library.create_loaders(config).train)
    dataset = library.create_dataset("", root, label_type="image")
    transform = library.create_transforms("", is_training=True, **PAIRS[work])
    options = {"is_training": True, "transform": transform, "num_parallel_workers": WORKERS}
    return epochs_of(library.create_loader(dataset, BATCH, **options))


def mindyolo_recipe() -> Callable[[str, str], Epoch]:
    """Its first stage, set up as its train.py does."""
    sys.path.insert(0, os.environ.get("MINDYOLO_CHECKOUT", ""))
    from mindyolo.data import COCODataset, create_loader
    from mindyolo.utils.config import load_config

    def build(work: str, root: str) -> Epoch:
        data = load_config(_recipe_file(work, root))[0]["data"]
        steps = data["train_transforms"]["trans_list"][0]
        dataset = COCODataset(
            data["train_set"], 640, steps, True, True, batch_size=BATCH, return_segments="seg" in work
        )
        columns = dataset.column_names_getitem, dataset.column_names_collate
        options = {"num_parallel_workers": WORKERS, "drop_remainder": True, "python_multiprocessing": True}
        return epochs_of(create_loader(dataset, dataset.train_collate_fn, *columns, BATCH, **options))

    return build


class _Pairs:
    """A dataset class as MindSpore's model zoo has them."""

    def __init__(self, work: str, root: str) -> None:
        self.work = work
        self.paths = sorted(Path(root).glob("images/*"))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[np.ndarray, ...]:
        path = self.paths[index]
        pair = [Image.open(one).convert("RGB") for one in (path, path.parents[1] / "targets" / path.name)]
        if self.work == "pix2pix":
            pair = [image.resize((286, 286), Image.BILINEAR) for image in pair]
        options = PAIRS[self.work]
        side = options["image_resize"]
        left, top = (random.randint(0, length - side) for length in pair[0].size)
        direction = random.choice([1, -1])
        arrays = []
        for image in pair:
            factor = image.width // pair[0].width
            pixels = np.asarray(image.crop([factor * at for at in (left, top, left + side, top + side)]), np.float32)
            arrays.append(((pixels[:, ::direction] - options["mean"]) / options["std"]).transpose(2, 0, 1))
        return tuple(arrays)


def generator() -> Callable[[str, str], Epoch]:
    from mindspore.dataset import GeneratorDataset

    def build(work: str, root: str) -> Epoch:
        return epochs_of(
            GeneratorDataset(_Pairs(work, root), ["image", "label"], num_parallel_workers=WORKERS).batch(BATCH)
        )

    return build
