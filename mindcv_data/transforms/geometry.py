"""Crops, resizes and flips."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..images.modes import to_channels, with_channels
from ..images.picture import Picture
from ..sampling.draws import Draws, uniforms
from .decode import Undecoded
from .operation import Operation, Params, Size
from .resample import Axis, resize, resize_antialiased

_SHRINK_MARGIN = 2  # decoding shrinks a JPEG only to twice the size wanted, so that the kernel decides the look
_LONGEST_ASPECT = 16


def pick_interpolation(interpolation: str, draws: Draws) -> str:
    return ("bilinear", "bicubic")[draws.below(2)] if interpolation == "random" else interpolation


class Box(NamedTuple):
    top: int
    left: int
    rows: int
    columns: int


@dataclass(eq=False)
class _Resizing(Operation[Params]):
    crops_while_decoding = True

    size: Size

    def output_size(self, size: Size) -> Size:
        return self.size

    def accept(self, image: Any) -> Undecoded:
        if isinstance(image, Undecoded):
            return image
        pixels = super().accept(image)
        return Undecoded(Picture(pixels), pixels.shape[2])


@dataclass(eq=False)
class RandomResizedCrop(_Resizing[tuple[Box, str]]):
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

    def apply(self, image: Undecoded, params: tuple[Box, str]) -> np.ndarray:
        (top, left, rows, columns), interpolation = params
        picture, (height, width) = image.picture, self.size
        if not self.antialias:
            crop = picture.pixels(top + rows)[top : top + rows, left : left + columns]
            return resize(to_channels(crop, image.channels), height, width, interpolation)
        shrink = picture.best_shrink(min(rows / height, columns / width) / _SHRINK_MARGIN)
        bottom, right = -(-(top + rows) // shrink), -(-(left + columns) // shrink)
        crop = picture.pixels(bottom, shrink)[top // shrink : bottom, left // shrink : right]
        down = Axis(top % shrink / shrink, rows / height / shrink, height)
        across = Axis(left % shrink / shrink, columns / width / shrink, width)
        return resize_antialiased(to_channels(crop, image.channels), down, across, interpolation)


@dataclass(eq=False)
class ResizeCenterCrop(_Resizing[None]):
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

    def _window(self, scaled: int, wanted: int) -> tuple[int, int, int]:
        """The first scaled pixel that is kept, how many are, and the padding before them."""
        if scaled < wanted:
            return 0, scaled, (wanted - scaled + (not self.antialias)) // 2
        return round((scaled - wanted) / 2) if self.antialias else (scaled - wanted) // 2, wanted, 0

    def apply(self, image: Undecoded, params: None) -> np.ndarray:
        picture = image.picture
        height, width = self.scaled_size(picture.height, picture.width)
        top, rows, above = self._window(height, self.size[0])
        left, columns, before = self._window(width, self.size[1])
        step_down, step_across = picture.height / height, picture.width / width
        down, across = Axis(top * step_down, step_down, rows), Axis(left * step_across, step_across, columns)
        if self.antialias or height * width > _LONGEST_ASPECT * rows * columns * max(1, self.crop_pct**-2):
            crop = self._window_only(image, down, across)  # all of a thin strip, enlarged, would fill memory
        else:
            pixels = to_channels(picture.pixels(_rows_read(down, 1)), image.channels)
            crop = resize(pixels, height, width, self.interpolation)[top : top + rows, left : left + columns]
        if (rows, columns) == self.size:
            return crop
        padded = np.zeros((*self.size, image.channels), np.uint8)
        padded[above : above + rows, before : before + columns] = crop
        return padded

    def _window_only(self, image: Undecoded, down: Axis, across: Axis) -> np.ndarray:
        picture = image.picture
        shrink = picture.best_shrink(min(down.step, across.step) / _SHRINK_MARGIN)
        down, across = (Axis(axis.start / shrink, axis.step / shrink, axis.length) for axis in (down, across))
        rows = _rows_read(down, down.step)
        pixels = to_channels(picture.pixels(rows, shrink)[:rows], image.channels)
        return resize_antialiased(pixels, down, across, self.interpolation)


def _rows_read(axis: Axis, stretch: float) -> int:
    """The input rows, from the top, that the widest kernel reads."""
    return math.ceil(axis.start + axis.step * axis.length + 4 * max(1, stretch)) + 1


@dataclass(eq=False)
class PadCrop(Operation[tuple[int, int]]):
    """Pads with black and crops back to the same size at random: a shift of up to `padding` pixels."""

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
