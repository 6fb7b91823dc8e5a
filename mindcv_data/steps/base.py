"""What every step is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..images.modes import to_channels
from ..images.picture import Picture
from ..kernel import Instruction

Size = tuple[int, int]  # height and width

IDENTITY = np.eye(3)  # the matrix of every step that moves no pixel
IDENTITY.flags.writeable = False


class Undecoded(NamedTuple):
    """An image whose decoding waits for its first step, so that a crop can decode no more than it needs."""

    picture: Picture
    channels: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.picture.height, self.picture.width, self.channels

    def decode(self) -> np.ndarray:
        return to_channels(self.picture.pixels(), self.channels)


class Step(ABC):
    """One piece of work on an image. It draws no random numbers, so whoever runs it gets the same result."""

    __slots__ = ()

    takes_undecoded = False  # whether `apply` decodes for itself
    shrink = 1  # and if so, at 1/shrink of the size

    @abstractmethod
    def apply(self, image: Any) -> np.ndarray:
        """The step in NumPy. Unless it says otherwise, it takes and gives height x width x channels bytes."""

    def instruction(self, channels: int) -> Instruction | None:
        """The step for the kernel, or None if the kernel lacks it."""
        return None

    def output_size(self, size: Size) -> Size:
        return size

    def matrix(self) -> np.ndarray:
        """The 3 x 3 matrix that takes a point (x, y, 1) of the input to the output. Pixel (0, 0) covers 0 to 1."""
        return IDENTITY

    def for_second_image(self, factor: int) -> "Step | None":
        """The step for a picture that goes with the image, and is so many times as large. None leaves that alone."""
        return None


def times(factor: int, size: Size) -> Size:
    return factor * size[0], factor * size[1]


def affine(scale_x: float, shift_x: float, scale_y: float, shift_y: float) -> np.ndarray:
    return np.array([[scale_x, 0, shift_x], [0, scale_y, shift_y], [0, 0, 1]], np.float64)


def moved_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Takes points whose last axis has x and y."""
    # Not a matrix product, which BLAS rounds differently from one processor to another.
    (scale_x, shear_x, shift_x), (shear_y, scale_y, shift_y), _ = matrix.tolist()
    points = points.astype(np.float64, copy=False)
    x = points[..., 0]
    y = points[..., 1]
    moved = np.empty(points.shape)
    moved[..., 0] = x * scale_x + y * shear_x + shift_x
    moved[..., 1] = x * shear_y + y * scale_y + shift_y
    return moved


def matrix_of(steps: Iterable[Step]) -> np.ndarray:
    """Of the steps one after another."""
    matrix = np.eye(3)
    for step in steps:
        matrix = step.matrix() @ matrix
    return matrix
