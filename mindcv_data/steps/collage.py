"""The steps that make one image from several samples. Such a step is always its row's first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..base.errors import ConfigError, UnreadableImageError
from ..images.modes import with_channels
from .base import Size, Step
from .running import Work, run_steps

GREY = 114  # YOLO's, of whatever no image covers


class Tile(NamedTuple):
    """One sample's part in a collage: its own steps, and where their result lies. It must fit."""

    sample: int  # which of the row's
    steps: list[Step]
    top: int
    left: int
    cover: np.ndarray | None = None  # 1 for each pixel of the result that shows, unless all do


@dataclass(slots=True)
class Collage(Step):
    """Lays tiles of a row's samples on a grey canvas, each over those before it."""

    takes_undecoded = True

    size: Size
    tiles: Sequence[Tile]

    def output_size(self, size: Size) -> Size:
        return self.size

    def apply(self, image: Any) -> np.ndarray:
        samples = image if isinstance(image, list) else [image]
        works = [Work(samples[tile.sample], list(tile.steps)) for tile in self.tiles]
        run_steps(works)
        canvas = np.full((*self.size, samples[0].shape[2]), GREY, np.uint8)
        for work, tile in zip(works, self.tiles, strict=True):
            if isinstance(work.error, UnreadableImageError):
                work.error.sample_in_row = tile.sample
            if work.error:
                raise work.error
            rows, columns, _ = work.image.shape
            place = canvas[tile.top : tile.top + rows, tile.left : tile.left + columns]
            if tile.cover is None:
                place[...] = work.image
            else:
                cv2.copyTo(work.image, tile.cover, place)
        return canvas

    def matrix(self) -> np.ndarray:
        raise _has_no_matrix()


@dataclass(slots=True)
class Overlay(Step):
    """Adds up two collages. The first has this weight, and the second the rest."""

    takes_undecoded = True

    first: Collage
    second: Collage
    weight: float

    def output_size(self, size: Size) -> Size:
        return self.first.size

    def apply(self, image: Any) -> np.ndarray:
        first = self.first.apply(image)
        return with_channels(cv2.addWeighted(first, self.weight, self.second.apply(image), 1 - self.weight, 0, first))

    def matrix(self) -> np.ndarray:
        raise _has_no_matrix()


def _has_no_matrix() -> ConfigError:
    return ConfigError("each tile of a mosaic moves in its own way. Make it the first operation after Decode.")
