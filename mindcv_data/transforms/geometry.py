"""Crops, resizes and flips."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import cv2
import numpy as np

from ..sampling.draws import Draws, uniforms
from ..steps.base import Size, Step
from ..steps.geometric import Box, Crop, CropThenResize, Flip, ResizeThenCrop
from .operation import Operation

_CROP_ATTEMPTS = 10
_LONGEST_ASPECT = 16


def pick_interpolation(interpolation: str, draws: Draws) -> str:
    if interpolation == "random":
        return ("bilinear", "bicubic")[draws.below(2)]
    return interpolation


@dataclass(eq=False)
class RandomResizedCrop(Operation):
    """A box of a random area and aspect, brought to `size`."""

    stream = "RandomResizedCrop"
    resizes_first = True

    size: Size
    scale: tuple[float, float]
    ratio: tuple[float, float]
    interpolation: str = "bilinear"
    antialias: bool = False

    def box(self, height: int, width: int, draws: Draws) -> Box:
        """After ten draws that do not fit, the largest centre crop that does."""
        narrowest = math.log(self.ratio[0])
        widest = math.log(self.ratio[1])
        for _ in range(_CROP_ATTEMPTS):
            area = height * width * draws.uniform(*self.scale)
            aspect = math.exp(draws.uniform(narrowest, widest))
            rows = round(math.sqrt(area / aspect))
            columns = round(math.sqrt(area * aspect))
            if 0 < rows <= height and 0 < columns <= width:
                return Box(draws.below(height - rows + 1), draws.below(width - columns + 1), rows, columns)
        rows = max(1, min(height, round(width / self.ratio[0])))
        columns = max(1, min(width, round(height * self.ratio[1])))
        return Box((height - rows) // 2, (width - columns) // 2, rows, columns)

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        box = self.box(*size, draws)
        return [CropThenResize(pick_interpolation(self.interpolation, draws), self.antialias, box, self.size)]

    def antialiased_reduction(self, size: Size) -> float:
        return min(size) / min(self.size) if self.antialias else 1


@dataclass(eq=False)
class ResizeCenterCrop(Operation):
    """Resizes to `size / crop_pct` and keeps the centre, padding with black where `crop_pct` is above 1.

    A square size keeps the image's aspect, unless `squash` is set. Sizes and offsets are rounded as MindSpore rounds
    them, or with `antialias` as torchvision does, since checkpoints were scored with one or the other.
    """

    resizes_first = True

    size: Size
    crop_pct: float = 1.0
    squash: bool = False
    interpolation: str = "bilinear"
    antialias: bool = False
    uncropped: Operation | None = field(default=None, repr=False)  # keeps all the image, if nobody asked for a crop

    def for_whole_images(self) -> Operation:
        return self.uncropped or self

    @property
    def keeps_aspect(self) -> bool:
        return not self.squash and self.size[0] == self.size[1]

    def scaled_size(self, height: int, width: int) -> Size:
        rows = max(1, math.floor(self.size[0] / self.crop_pct))
        columns = max(1, math.floor(self.size[1] / self.crop_pct))
        if not self.keeps_aspect:
            return rows, columns
        if height <= width:
            return rows, rows * width // height
        return rows * height // width, rows

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        return self.steps_from(size, self.interpolation, self.first_kept)

    def steps_from(self, size: Size, interpolation: str, first_kept: Callable[[int], int]) -> list[Step]:
        """`first_kept` says where the crop starts along an axis that has so many pixels to spare."""
        height, width = scaled = self.scaled_size(*size)
        rows = min(height, self.size[0])
        columns = min(width, self.size[1])
        kept = Box(first_kept(height - rows), first_kept(width - columns), rows, columns)
        # All of a thin strip, enlarged by OpenCV, would fill memory.
        is_strip = height * width > _LONGEST_ASPECT * rows * columns * max(1, self.crop_pct**-2)
        resize = ResizeThenCrop(interpolation, self.antialias or is_strip, size, scaled, kept)
        if (rows, columns) == self.size:
            return [resize]
        above = self._padding_before(self.size[0] - rows)
        before = self._padding_before(self.size[1] - columns)
        return [resize, Crop(Box(-above, -before, *self.size))]

    def antialiased_reduction(self, size: Size) -> float:
        may_be_a_strip = max(size) > 4 * min(size)
        return min(size) / min(self.scaled_size(1, 1)) if self.antialias or may_be_a_strip else 1

    def first_kept(self, spare: int) -> int:
        return round(spare / 2) if self.antialias else spare // 2

    def _padding_before(self, missing: int) -> int:
        if self.antialias:
            return missing // 2
        return (missing + 1) // 2

    def changes_nothing(self, size: tuple[int, ...]) -> bool:
        return size == self.size == self.scaled_size(*self.size)

    def run_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        if self.changes_nothing(images.shape[1:3]):
            return images
        return super().run_batch(images, keys)


@dataclass(eq=False)
class ResizeRandomCrop(Operation):
    """Resizes as `centre` does, and crops anywhere or at the centre. Its interpolation may be drawn too."""

    stream = "ResizeRandomCrop"
    resizes_first = True

    centre: ResizeCenterCrop
    interpolation: str
    anywhere: bool

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        def at_random(spare: int) -> int:
            return draws.below(spare + 1)

        first_kept = at_random if self.anywhere else self.centre.first_kept
        return self.centre.steps_from(size, pick_interpolation(self.interpolation, draws), first_kept)

    def antialiased_reduction(self, size: Size) -> float:
        return self.centre.antialiased_reduction(size)


class Rearranging(Operation):
    """Has a few possible outcomes, each of which only reorders or blanks the rows, and likewise the columns.

    So it can choose for a whole batch at once, as the array path and `loader.to` do.
    """

    draw_count: ClassVar[int]

    @abstractmethod
    def choose(self, *uniform: Any) -> Any:
        """The outcome's number, from `draw_count` uniform numbers. With arrays of them, an array."""

    @property
    @abstractmethod
    def outcome_count(self) -> int: ...

    @abstractmethod
    def outcome(self, size: Size, number: int) -> list[Step]: ...

    def choose_all(self, keys: np.ndarray) -> np.ndarray:
        return self.choose(*uniforms(keys, self.draw_count).T).astype(np.intp)


@dataclass(eq=False)
class PadCrop(Rearranging):
    """Pads with black and crops back to the same size at random: a shift of up to `padding` pixels."""

    stream = "PadCrop"
    draw_count = 2

    padding: int = 4

    @property
    def _shifts(self) -> int:
        """Along one axis."""
        return 2 * self.padding + 1

    @property
    def outcome_count(self) -> int:
        return self._shifts**2

    def choose(self, *uniform: Any) -> Any:
        top = uniform[0] * self._shifts // 1
        left = uniform[1] * self._shifts // 1
        return top * self._shifts + left

    def outcome(self, size: Size, number: int) -> list[Step]:
        top, left = divmod(number, self._shifts)
        return [Crop(Box(top - self.padding, left - self.padding, *size))]

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        return self.outcome(size, int(self.choose(draws.uniform(), draws.uniform())))

    def run_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        count, height, width, channels = images.shape
        padding = self.padding
        padded = np.zeros((count, height + 2 * padding, width + 2 * padding, channels), np.uint8)
        padded[:, padding : padding + height, padding : padding + width] = images
        shape = count, self._shifts, self._shifts, height, width, channels
        every_crop: np.ndarray = np.ndarray(shape, np.uint8, padded, strides=padded.strides[:3] + padded.strides[1:])
        tops, lefts = np.divmod(self.choose_all(keys), self._shifts)
        return every_crop[np.arange(count), tops, lefts]


@dataclass(eq=False)
class RandomFlip(Rearranging):
    """Flips along `axis` with a chance."""

    draw_count = 1
    outcome_count = 2
    axis: ClassVar[int]

    prob: float = 0.5

    def choose(self, *uniform: Any) -> Any:
        return uniform[0] < self.prob

    def outcome(self, size: Size, number: int) -> list[Step]:
        if number:
            return [Flip(self.axis, size[self.axis])]
        return []

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        return self.outcome(size, self.choose(draws.uniform()))

    def run_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        if self.axis:  # OpenCV reverses pixels much faster than NumPy
            flipped = cv2.flip(images.reshape(-1, *images.shape[2:]), 1).reshape(images.shape)
        else:
            flipped = images[:, ::-1].copy()
        stays = self.choose_all(keys) == 0
        np.copyto(_as_items(flipped), _as_items(np.ascontiguousarray(images)), where=stays)
        return flipped


def _as_items(images: np.ndarray) -> np.ndarray:
    """Each image as one item, which NumPy copies whole."""
    return images.reshape(len(images), -1).view(f"V{images[0].size}")[:, 0]


class RandomHorizontalFlip(RandomFlip):
    """Swaps left and right."""

    stream = "RandomHorizontalFlip"
    axis = 1


class RandomVerticalFlip(RandomFlip):
    """Swaps top and bottom."""

    stream = "RandomVerticalFlip"
    axis = 0
