"""Train a small segmentation network on the built-in shapes, and print its mIoU: python examples/segmentation.py"""

import argparse
import os

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from small_network import backbone, train

from mindcv_data import create_dataset, create_loader, create_transforms

SIZE = 96


class Segmenter(nn.Cell):
    """Scores every class at a quarter of the resolution, from a coarse and a fine feature map."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.fine, self.coarse = backbone()
        self.from_fine = nn.Conv2d(32, classes, 3, has_bias=True)
        self.from_coarse = nn.Conv2d(64, classes, 1, has_bias=True)

    def construct(self, images: ms.Tensor) -> ms.Tensor:
        fine = self.fine(images)
        coarse = ops.interpolate(self.from_coarse(self.coarse(fine)), fine.shape[2:], mode="bilinear")
        return ops.interpolate(self.from_fine(fine) + coarse, images.shape[2:], mode="bilinear")


def main() -> None:
    os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")  # as in train.py
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data")
    parser.add_argument("--epochs", type=int, default=6)
    args = parser.parse_args()

    training = create_dataset("shapes", args.root, "train", label_type="mask")
    transform = create_transforms("", SIZE, is_training=True, recipe="deeplab", scale=(0.8, 1.25))
    loader = create_loader(training, 16, drop_remainder=True, is_training=True, transform=transform)
    classes = training.num_classes()

    ms.set_seed(0)
    network = Segmenter(classes)
    train(nn.WithLossCell(network, nn.CrossEntropyLoss(ignore_index=training.info.ignore_label)), loader, args.epochs)

    validation = create_dataset("shapes", args.root, "val", label_type="mask")
    confusion = np.zeros((classes, classes), np.int64)
    for images, masks in create_loader(validation, 20, transform=create_transforms("", SIZE, recipe="deeplab")):
        truth = masks.asnumpy()
        counted = truth != validation.info.ignore_label
        np.add.at(confusion, (truth[counted], network(images).asnumpy().argmax(axis=1)[counted]), 1)
    right = confusion.diagonal()
    print(f"mIoU: {np.mean(right / (confusion.sum(axis=0) + confusion.sum(axis=1) - right)):.3f}")


if __name__ == "__main__":
    main()
