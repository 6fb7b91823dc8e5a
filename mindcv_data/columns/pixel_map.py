"""What the kinds with a number for each pixel have in common."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..base.errors import ConfigError
from ..steps.base import Size
from .kind import Annotation, Arrays
from .moving_mask import MovingMask


@dataclass(frozen=True)
class PixelMap(Annotation):
    """A row's value is a MovingMask."""

    follows_pixels = True

    def size_of(self, value: MovingMask) -> Size:
        return value.size

    def apply(self, value: MovingMask, matrix: np.ndarray, size: Size) -> MovingMask:
        return value.moved(matrix, size)

    def join(self, tiles: Sequence[MovingMask], corners: Sequence[tuple[int, int]], size: Size) -> MovingMask:
        return MovingMask.joined(tiles, corners, size)

    def arrays(self, column: str, value: MovingMask) -> Arrays:
        return {column: value.array().astype(value.dtype, copy=False)}


def check_returned_size(column: str, given: np.ndarray, size: Size, noun: str) -> None:
    if given.shape != size:
        raise ConfigError(
            f"a seeded function returned a {column} of shape {given.shape} with an image of {size[0]} x {size[1]}. "
            f"Give both one size, or return a {noun} of another size under another name."
        )
