"""Crops, resizes and flips."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..images.modes import with_channels
from ..images.picture import Picture
from ..sampling.draws import Draws, uniforms
from .decode import Undecoded
from .operation import Operation, Params, Size
from .resample import KERNEL_MODES, Window, resize

BestShrink = Callable[[float], int]  # as `Picture.best_shrink`

_SHRINK_MARGIN = 2  # decoding shrinks a JPEG only to twice the size wanted, so that the filter decides the look
_LONGEST_ASPECT = 16


def pick_interpolation(interpolation: str, draws: Draws) -> str:
    return ("bilinear", "bicubic")[draws.below(2)] if interpolation == "random" else interpolation


class Box(NamedTuple):
    top: int
    left: int
    rows: int
    columns: int


@dataclass(eq=False)
class Resizing(Operation[Params]):
    """Makes its pixels from a window of the image, and pads them with black if they are too few."""

    moves_pixels = True
    crops_while_decoding = True

    size: Size

    def output_size(self, size: Size) -> Size:
        return self.size

    def accept(self, image: Any) -> Undecoded:
        if isinstance(image, Undecoded):
            return image
        pixels = super().accept(image)
        return Undecoded(Picture(pixels), pixels.shape[2])

    @abstractmethod
    def window(self, size: Size, best_shrink: BestShrink, params: Params) -> Window: ...

    @abstractmethod
    def suits_kernel(self) -> bool:
        """Whether the kernel can make every image: it knows two interpolations, and does not pad."""

    def apply(self, image: Undecoded, params: Params) -> np.ndarray:
        picture = image.picture
        window = self.window((picture.height, picture.width), picture.best_shrink, params)
        return self._padded(resize(picture.pixels(window.rows_read, window.shrink), window, image.channels))

    def _padded(self, pixels: np.ndarray) -> np.ndarray:
        return pixels


@dataclass(eq=False)
class RandomResizedCrop(Resizing[tuple[Box, str]]):
    stream = "RandomResizedCrop"

    scale: tuple[float, float]
    ratio: tuple[float, float]
    interpolation: str = "bilinear"
    antialias: bool = False

    def box(self, height: int, width: int, draws: Draws) -> Box:
        """After ten draws that do not fit, the largest centre crop that does."""
        low, high = math.log(self.ratio[0]), math.log(self.ratio[1])
        for _ in range(10):
            area, aspect = height * width * draws.uniform(*self.scale), math.exp(draws.uniform(low, high))
            rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < rows <= height and 0 < columns <= width:
                return Box(draws.below(height - rows + 1), draws.below(width - columns + 1), rows, columns)
        rows = max(1, min(height, round(width / self.ratio[0])))
        columns = max(1, min(width, round(height * self.ratio[1])))
        return Box((height - rows) // 2, (width - columns) // 2, rows, columns)

    def params(self, size: Size, draws: Draws) -> tuple[Box, str]:
        return self.box(*size, draws), pick_interpolation(self.interpolation, draws)

    def suits_kernel(self) -> bool:
        return self.interpolation in (*KERNEL_MODES, "random")

    def window(self, size: Size, best_shrink: BestShrink, params: tuple[Box, str]) -> Window:
        (box, interpolation), (height, width) = params, self.size
        top, left, rows, columns = box
        if not self.antialias:
            down, across = (0.0, rows / height, height), (0.0, columns / width, width)
            return Window(interpolation, False, 1, top + rows, box, down, across)
        shrink = best_shrink(min(rows / height, columns / width) / _SHRINK_MARGIN)
        bottom, right = -(-(top + rows) // shrink), -(-(left + columns) // shrink)
        box = Box(top // shrink, left // shrink, bottom - top // shrink, right - left // shrink)
        down = top % shrink / shrink, rows / height / shrink, height
        across = left % shrink / shrink, columns / width / shrink, width
        return Window(interpolation, True, shrink, bottom, box, down, across)


@dataclass(eq=False)
class ResizeCenterCrop(Resizing[None]):
    """Resizes to `size / crop_pct` and keeps the centre, padding with black where `crop_pct` is above 1.

    A square size keeps the image's aspect, unless `squash` is set. Sizes and offsets are rounded as MindSpore rounds
    them, or with `antialias` as torchvision does, since checkpoints were scored with one or the other.
    """

    crop_pct: float = 1.0
    squash: bool = False
    interpolation: str = "bilinear"
    antialias: bool = False

    def scaled_size(self, height: int, width: int) -> tuple[int, int]:
        rows, columns = (max(1, math.floor(side / self.crop_pct)) for side in self.size)
        if self.squash or self.size[0] != self.size[1]:
            return rows, columns
        return (rows, rows * width // height) if height <= width else (rows * height // width, rows)

    def run_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        unchanged = images.shape[1:3] == self.size == self.scaled_size(*self.size)
        return images if unchanged else super().run_batch(images, keys)

    def suits_kernel(self) -> bool:
        return self.interpolation in KERNEL_MODES and self.crop_pct <= 1

    def _first_kept(self, scaled: int, kept: int) -> int:
        return round((scaled - kept) / 2) if self.antialias else (scaled - kept) // 2

    def window(self, size: Size, best_shrink: BestShrink, params: None) -> Window:
        height, width = self.scaled_size(*size)
        rows, columns = min(height, self.size[0]), min(width, self.size[1])
        # All of a thin strip, enlarged by OpenCV, would fill memory.
        antialias = self.antialias or height * width > _LONGEST_ASPECT * rows * columns * max(1, self.crop_pct**-2)
        step_down, step_across = size[0] / height, size[1] / width
        shrink = best_shrink(min(step_down, step_across) / _SHRINK_MARGIN) if antialias else 1
        step_down, step_across = step_down / shrink, step_across / shrink
        down = self._first_kept(height, rows) * step_down, step_down, rows
        across = self._first_kept(width, columns) * step_across, step_across, columns
        # As far as the widest filter reads.
        rows_read = math.ceil(down[0] + step_down * rows + 4 * (max(1, step_down) if antialias else 1)) + 1
        box = 0, 0, min(rows_read, -(-size[0] // shrink)) if antialias else size[0], -(-size[1] // shrink)
        return Window(self.interpolation, antialias, shrink, rows_read, box, down, across)

    def _padded(self, pixels: np.ndarray) -> np.ndarray:
        rows, columns, channels = pixels.shape
        if (rows, columns) == self.size:
            return pixels
        above, before = ((spare + (not self.antialias)) // 2 for spare in (self.size[0] - rows, self.size[1] - columns))
        padded = np.zeros((*self.size, channels), np.uint8)
        padded[above : above + rows, before : before + columns] = pixels
        return padded


@dataclass(eq=False)
class PadCrop(Operation[tuple[int, int]]):
    """Pads with black and crops back to the same size at random: a shift of up to `padding` pixels."""

    moves_pixels = True
    stream = "PadCrop"

    padding: int = 4

    def params(self, size: Size, draws: Draws) -> tuple[int, int]:
        return draws.below(2 * self.padding + 1), draws.below(2 * self.padding + 1)

    def apply(self, image: np.ndarray, params: tuple[int, int]) -> np.ndarray:
        return self._shift(image[None], np.array([params]))[0]

    def run_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        self.accept(images[0])
        return self._shift(images, (uniforms(keys, 2) * (2 * self.padding + 1)).astype(np.intp))

    def _shift(self, images: np.ndarray, corners: np.ndarray) -> np.ndarray:
        count, height, width, channels = images.shape
        pad = self.padding
        padded = np.zeros((count, height + 2 * pad, width + 2 * pad, channels), np.uint8)
        padded[:, pad : pad + height, pad : pad + width] = images
        windows: np.ndarray = np.ndarray(
            (count, 2 * pad + 1, 2 * pad + 1, height, width, channels),
            np.uint8,
            padded,
            strides=padded.strides[:3] + padded.strides[1:],
        )
        return windows[np.arange(count), corners[:, 0], corners[:, 1]]


@dataclass(eq=False)
class _Flip(Operation[bool]):
    moves_pixels = True
    prob: float = 0.5

    def params(self, size: Size, draws: Draws) -> bool:
        return draws.uniform() < self.prob


class RandomHorizontalFlip(_Flip):
    stream = "RandomHorizontalFlip"

    def apply(self, image: np.ndarray, params: bool) -> np.ndarray:
        return with_channels(cv2.flip(image, 1)) if params else image

    def run_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        flipped = cv2.flip(self.accept(images.reshape(-1, *images.shape[2:])), 1).reshape(images.shape)
        # Seen as one item each, the images that stay are copied whole and once.
        target, original = (
            batch.reshape(len(batch), -1).view(f"V{batch[0].size}") for batch in (flipped, np.ascontiguousarray(images))
        )
        np.copyto(target, original, where=uniforms(keys, 1) >= self.prob)
        return flipped


class RandomVerticalFlip(_Flip):
    stream = "RandomVerticalFlip"

    def apply(self, image: np.ndarray, params: bool) -> np.ndarray:
        return with_channels(cv2.flip(image, 0)) if params else image

    def run_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        self.accept(images[0])
        return np.where((uniforms(keys, 1) < self.prob)[:, :, None, None], images[:, ::-1], images)
