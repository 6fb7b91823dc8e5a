"""Train a small network to double the size of the built-in shapes, and print its PSNR.

python examples/super_resolution.py
"""

import argparse
import os

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from small_network import train

from mindcv_data import create_dataset, create_loader, create_transforms

PATCH = 32
FACTOR = 2
FROM_0_TO_1 = {"mean": 0, "std": 255}


def enlarged(images: ms.Tensor) -> ms.Tensor:
    return ops.interpolate(images, (FACTOR * images.shape[2], FACTOR * images.shape[3]), mode="bilinear")


class Sharpener(nn.Cell):
    """Learns what plain enlarging gets wrong."""

    def __init__(self) -> None:
        super().__init__()
        self.details = nn.SequentialCell(
            nn.Conv2d(3, 32, 3, has_bias=True, weight_init="HeNormal"),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, has_bias=True, weight_init="HeNormal"),
            nn.ReLU(),
            nn.Conv2d(32, 3 * FACTOR**2, 3, weight_init="zeros"),
            nn.PixelShuffle(FACTOR),
        )

    def construct(self, images: ms.Tensor) -> ms.Tensor:
        return enlarged(images) + self.details(images - 0.5)


def psnr(made: ms.Tensor, truth: ms.Tensor) -> float:
    return -10 * np.log10(np.square(made.asnumpy().clip(0, 1) - truth.asnumpy()).mean())


def main() -> None:
    os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")  # as in train.py
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data")
    parser.add_argument("--epochs", type=int, default=6)
    args = parser.parse_args()

    training = create_dataset("shapes", args.root, "train", label_type="image")
    transform = create_transforms("", PATCH, is_training=True, train_crop_mode="patch", vflip=0.5, **FROM_0_TO_1)
    loader = create_loader(training, 16, drop_remainder=True, is_training=True, transform=transform)

    ms.set_seed(0)
    network = Sharpener()
    train(nn.WithLossCell(network, nn.MSELoss()), loader, args.epochs)

    validation = create_dataset("shapes", args.root, "val", label_type="image")
    whole = create_transforms("", crop_mode="none", **FROM_0_TO_1)
    ms.set_context(mode=ms.PYNATIVE_MODE)  # since every image has its own size
    scores = [
        (psnr(network(image), truth), psnr(enlarged(image), truth))
        for image, truth in create_loader(validation, 1, transform=whole)
    ]
    print("PSNR: {:.2f} dB, against {:.2f} by plain enlarging".format(*np.mean(scores, axis=0)))


if __name__ == "__main__":
    main()
