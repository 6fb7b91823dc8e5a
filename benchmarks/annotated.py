"""The contenders for masks, boxes and captions. As in contenders.py, each builder gives one epoch's image batches.

MindCV's examples are in no package. They come from the checkout that MINDCV_CHECKOUT names.
"""

import importlib
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

Epoch = Callable[[], Iterable[Any]]

WORKERS = 2
BATCH = 16
MOST_BOXES = 160
# Each recipe's kind of target and its size.
RECIPES = {"deeplab": ("mask", 513), "ssd": ("boxes", 300), "yolo": ("boxes", 640), "clip": ("text", 224)}


def tokens(caption: str) -> np.ndarray:
    """The same cheap stand-in for a tokenizer on both sides."""
    return np.frombuffer(caption.encode().ljust(77), np.uint8).astype(np.int64)


def epochs_of(dataset: Any) -> Epoch:
    iterator = dataset.create_tuple_iterator()
    return lambda: (images for images, *_ in iterator)


def our_parts(library: Any, recipe: str, root: str) -> tuple[Any, Any, dict[str, Any]]:
    """The dataset, the transform, and the loader's further options."""
    kind, size = RECIPES[recipe]
    dataset = library.create_dataset(
        "", root, label_type=kind, cache_dir="cache", format="masks" if kind == "mask" else "coco"
    )
    order = "bgr" if recipe == "deeplab" else "rgb"
    transform = library.create_transforms("", size, True, recipe=recipe, channel_order=order)
    return dataset, transform, {"boxes": {"pad_boxes": MOST_BOXES}, "text": {"target_transform": tokens}}.get(kind, {})


def our_epoch(library: Any, recipe: str, root: str) -> Epoch:
    dataset, transform, options = our_parts(library, recipe, root)
    return epochs_of(
        library.create_loader(dataset, BATCH, True, True, transform=transform, num_parallel_workers=WORKERS, **options)
    )


def _mindcv_example(folder: str) -> ModuleType:
    if "MINDCV_CHECKOUT" not in os.environ:
        raise ModuleNotFoundError("MINDCV_CHECKOUT is not set")
    sys.path.insert(0, os.path.join(os.environ["MINDCV_CHECKOUT"], "examples", folder))
    return importlib.import_module("data")


def mindcv_deeplab() -> Callable[[str, str], Epoch]:
    example = _mindcv_example("seg/deeplabv3")

    def build(work: str, root: str) -> Epoch:
        statistics = [103.53, 116.28, 123.675], [57.375, 57.12, 58.395]
        workers = {"num_readers": WORKERS, "num_parallel_calls": WORKERS}
        return epochs_of(
            example.SegDataset(*statistics, f"{root}-records/deeplab", BATCH, 513, **workers).get_dataset()
        )

    return build


def mindcv_ssd() -> Callable[[str, str], Epoch]:
    """With padding in place of its anchors, and in processes, as its configs have it."""
    from mindspore.dataset import Dataset

    example = _mindcv_example("det/ssd")
    original_map = Dataset.map

    def lenient_map(dataset: Dataset, *, column_order: None = None, **kwargs: Any) -> Dataset:
        """The example passes an argument that MindSpore no longer has."""
        return original_map(dataset, **kwargs)

    def padded(boxes: np.ndarray, args: object) -> tuple[np.ndarray, ...]:
        rows = np.zeros((MOST_BOXES, 5), np.float32)
        rows[: len(boxes)] = boxes
        return rows[:, :4], rows[:, 4], np.array([len(boxes)])

    def build(work: str, root: str) -> Epoch:
        example.ssd_bboxes_encode = padded
        Dataset.map = lenient_map
        args = SimpleNamespace(image_size=[300, 300])
        return epochs_of(example.create_ssd_dataset("coco", f"{root}-records", True, BATCH, True, WORKERS, True, args))

    return build


def mindyolo() -> Callable[[str, str], Epoch]:
    from mindyolo.data import COCODataset, create_loader

    steps = [
        {"func_name": "mosaic", "prob": 1.0},
        {"func_name": "resample_segments"},
        {"func_name": "random_perspective", "translate": 0.1, "scale": 0.5},
        {"func_name": "hsv_augment", "hgain": 0.015, "sgain": 0.7, "vgain": 0.4},
        {"func_name": "fliplr", "prob": 0.5},
        {"func_name": "label_norm", "xyxy2xywh_": True},
        {"func_name": "label_pad", "padding_size": MOST_BOXES, "padding_value": -1},
        {"func_name": "image_norm", "scale": 255.0},
        {"func_name": "image_transpose", "bgr2rgb": True, "hwc2chw": True},
    ]

    def build(work: str, root: str) -> Epoch:
        dataset = COCODataset(f"{root}/images/train", 640, steps, is_training=True, augment=True, batch_size=BATCH)
        columns = dataset.column_names_getitem, dataset.column_names_collate
        options = {"num_parallel_workers": WORKERS, "drop_remainder": True, "python_multiprocessing": True}
        return epochs_of(create_loader(dataset, dataset.train_collate_fn, *columns, BATCH, **options))

    return build


def open_clip() -> Callable[[str, str], Epoch]:
    import torch
    from open_clip import image_transform
    from PIL import Image

    class Pairs:
        def __init__(self, root: str) -> None:
            self.paths = sorted(Path(root).glob("images/train/*"))
            self.transform = image_transform(224, is_train=True)

        def __len__(self) -> int:
            return len(self.paths)

        def __getitem__(self, index: int) -> tuple[Any, np.ndarray]:
            return self.transform(Image.open(self.paths[index])), tokens(f"photo number {index}")

    def build(work: str, root: str) -> Epoch:
        torch.set_num_threads(1)
        loader = torch.utils.data.DataLoader(Pairs(root), BATCH, True, num_workers=WORKERS, persistent_workers=True)
        return lambda: (images for images, _ in loader)

    return build
