"""The step that makes one image from several samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..base.errors import UnreadableImageError
from .base import Size, Step, Undecoded
from .running import Work, run_steps


class Tile(NamedTuple):
    """One sample's part in a collage: its own steps, and where their result lies. It must fit."""

    sample: int  # which of the row's
    steps: list[Step]
    top: int
    left: int


@dataclass(slots=True)
class Collage(Step):
    """Lays tiles of a row's samples on a grey canvas. It is always the row's first step."""

    size: Size
    grey: int
    tiles: Sequence[Tile]

    def output_size(self, size: Size) -> Size:
        return self.size

    def apply(self, image: Sequence[Undecoded]) -> np.ndarray:
        works = [Work(image[tile.sample], list(tile.steps)) for tile in self.tiles]
        run_steps(works)
        canvas = np.full((*self.size, image[0].channels), self.grey, np.uint8)
        for work, tile in zip(works, self.tiles, strict=True):
            if isinstance(work.error, UnreadableImageError):
                work.error.sample_in_row = tile.sample
            if work.error:
                raise work.error
            rows, columns, _ = work.image.shape
            canvas[tile.top : tile.top + rows, tile.left : tile.left + columns] = work.image
        return canvas
