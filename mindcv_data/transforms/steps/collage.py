"""The step that makes one image from several samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...base.errors import UnreadableImageError
from .base import Size, Step, Undecoded, affine, matrix_of
from .running import Work, run_steps


class Tile(NamedTuple):
    """One sample's part in a collage: its own steps, and where their result lies. It must fit."""

    steps: list[Step]
    top: int
    left: int


@dataclass(slots=True)
class Collage(Step):
    """Lays a tile of each of a row's samples on a grey canvas. It is always the row's first step."""

    size: Size
    grey: int
    tiles: Sequence[Tile]

    def output_size(self, size: Size) -> Size:
        return self.size

    def apply(self, image: Sequence[Undecoded]) -> np.ndarray:
        works = [Work(sample, list(tile.steps)) for sample, tile in zip(image, self.tiles, strict=True)]
        run_steps(works)
        canvas = np.full((*self.size, image[0].channels), self.grey, np.uint8)
        for number, (work, tile) in enumerate(zip(works, self.tiles, strict=True)):
            if isinstance(work.error, UnreadableImageError):
                work.error.sample_in_row = number
            if work.error:
                raise work.error
            rows, columns, _ = work.image.shape
            canvas[tile.top : tile.top + rows, tile.left : tile.left + columns] = work.image
        return canvas


def sample_matrices(steps: Sequence[Step]) -> list[np.ndarray]:
    """For each of a row's samples, the matrix from its own image to the result of the row's steps."""
    if not steps or not isinstance(steps[0], Collage):
        return [matrix_of(steps)]
    after = matrix_of(steps[1:])
    return [after @ affine(1, tile.left, 1, tile.top) @ matrix_of(tile.steps) for tile in steps[0].tiles]
