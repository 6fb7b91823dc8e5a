"""Train a small detector on the built-in shapes, and print COCO's AP: python examples/detection.py

It needs pycocotools.
"""

import argparse
import contextlib
import io
import os
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.ndimage import maximum_filter
from small_network import backbone, train

from mindcv_data import create_dataset, create_loader, create_transforms, seeded

SIZE = 96
CELL = 8  # the network answers for each square of this many pixels
CELLS = SIZE // CELL
CLASSES = 6


def as_cells(sample: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """Gives each object to the cell that has its centre, in place of anchors."""
    classes = np.zeros((CLASSES, CELLS, CELLS), np.float32)
    corners = np.zeros((4, CELLS, CELLS), np.float32)
    for box, label in zip(sample["boxes"] / CELL, sample["label"], strict=True):
        x, y = ((box[:2] + box[2:]) / 2).astype(int)
        classes[label, y, x] = 1
        corners[:, y, x] = box - [x, y, x, y]
    return {"image": sample["image"], "classes": classes, "corners": corners}


class Detector(nn.Cell):
    """For each cell, a score for each class, and a box's corners counted from the cell's own."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.SequentialCell(*backbone())
        self.classes = nn.Conv2d(64, CLASSES, 1, has_bias=True, bias_init=ms.common.initializer.Constant(-4))
        self.corners = nn.Conv2d(64, 4, 1, has_bias=True)

    def construct(self, images: ms.Tensor) -> tuple[ms.Tensor, ms.Tensor]:
        features = self.features(images)
        return self.classes(features), self.corners(features)


class WithLoss(nn.Cell):
    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector
        self.class_loss = nn.BCEWithLogitsLoss("sum")

    def construct(self, images: ms.Tensor, classes: ms.Tensor, corners: ms.Tensor) -> ms.Tensor:
        scores, found = self.detector(images)
        has_object = classes.sum(axis=1, keepdims=True)
        return (self.class_loss(scores, classes) + (ops.abs(found - corners) * has_object).sum()) / len(images)


def detections(detector: Detector, root: str) -> list[dict[str, Any]]:
    """In COCO's form: in the pixels of each file, with its own ids."""
    dataset = create_dataset("shapes", root, "val", label_type="boxes")
    transform = create_transforms("", SIZE, recipe="yolo")
    loader = create_loader(dataset, 20, transform=transform, with_geometry=True, with_index=True)
    found = []
    for batch in loader.create_dict_iterator(num_epochs=1, output_numpy=True):
        scores, corners = (output.asnumpy() for output in detector(ms.Tensor(batch["image"])))
        is_peak = (scores == maximum_filter(scores, (1, 1, 3, 3))) & (scores > -4)
        for row, label, y, x in np.argwhere(is_peak):
            points = (corners[row, :, y, x].reshape(2, 2) + np.array([x, y])) * CELL
            to_source = batch["to_source"][row]
            first, second = points @ to_source[:, :2].T + to_source[:, 2]
            ids = {"image_id": dataset.info.ids[batch["index"][row]], "category_id": dataset.info.category_ids[label]}
            found.append(ids | {"bbox": [*first, *(second - first)], "score": scores[row, label, y, x]})
    return found


def main() -> None:
    os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")  # as in train.py
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data")
    parser.add_argument("--epochs", type=int, default=12)
    args = parser.parse_args()

    dataset = create_dataset("shapes", args.root, "train", label_type="boxes")
    last_epochs = args.epochs * 3 // 4
    transform = create_transforms(
        "", SIZE, is_training=True, recipe="yolo", scale=(0.8, 1.25), mosaic_off_epoch=last_epochs
    )
    transform.append(seeded(as_cells, sample=True))
    loader = create_loader(dataset, 16, drop_remainder=True, is_training=True, transform=transform)

    ms.set_seed(0)
    detector = Detector()
    train(WithLoss(detector), loader, args.epochs)

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(os.path.join(args.root, "shapes_scenes/annotations/instances_val.json"))
        judge = COCOeval(truth, truth.loadRes(detections(detector, args.root)), "bbox")
        judge.evaluate()
        judge.accumulate()
        judge.summarize()
    print(f"AP: {judge.stats[0]:.3f}, AP at an IoU of 0.5: {judge.stats[1]:.3f}")


if __name__ == "__main__":
    main()
