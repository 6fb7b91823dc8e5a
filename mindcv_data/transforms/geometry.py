"""Crops, resizes and flips."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..images.modes import to_channels, with_channels
from ..images.picture import Picture
from ..sampling.draws import Draws, uniforms
from .base import Transform
from .decode import Decode
from .resample import Axis, resize, resize_antialiased

_SHRINK_MARGIN = 2  # decoding shrinks a JPEG only to twice the size wanted, so that the kernel decides the look
_LONGEST_ASPECT = 16


def pick_interpolation(interpolation: str, draws: Draws) -> str:
    return ("bilinear", "bicubic")[draws.below(2)] if interpolation == "random" else interpolation


@dataclass(eq=False)
class RandomResizedCrop(Decode):
    size: tuple[int, int]
    scale: tuple[float, float]
    ratio: tuple[float, float]
    interpolation: str = "bilinear"
    antialias: bool = False

    def box(self, height: int, width: int, draws: Draws) -> tuple[int, int, int, int]:
        """Top, left, height and width. After ten draws that do not fit, the largest centre crop that does."""
        low, high = math.log(self.ratio[0]), math.log(self.ratio[1])
        for _ in range(10):
            area, aspect = height * width * draws.uniform(*self.scale), math.exp(draws.uniform(low, high))
            rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < rows <= height and 0 < columns <= width:
                return draws.below(height - rows + 1), draws.below(width - columns + 1), rows, columns
        rows = max(1, min(height, round(width / self.ratio[0])))
        columns = max(1, min(width, round(height * self.ratio[1])))
        return (height - rows) // 2, (width - columns) // 2, rows, columns

    def apply(self, image: Any, draws: Draws) -> np.ndarray:
        picture = self.picture(image)
        top, left, rows, columns = self.box(picture.height, picture.width, draws)
        height, width = self.size
        interpolation = pick_interpolation(self.interpolation, draws)
        if not self.antialias:
            crop = picture.pixels(top + rows)[top : top + rows, left : left + columns]
            return resize(to_channels(crop, self.channels), height, width, interpolation)
        shrink = picture.best_shrink(min(rows / height, columns / width) / _SHRINK_MARGIN)
        bottom, right = -(-(top + rows) // shrink), -(-(left + columns) // shrink)
        crop = picture.pixels(bottom, shrink)[top // shrink : bottom, left // shrink : right]
        down = Axis(top % shrink / shrink, rows / height / shrink, height)
        across = Axis(left % shrink / shrink, columns / width / shrink, width)
        return resize_antialiased(to_channels(crop, self.channels), down, across, interpolation)

    def keeps_size(self, height: int, width: int) -> bool:
        return False


@dataclass(eq=False)
class ResizeCenterCrop(Decode):
    """Resizes to `size / crop_pct` and keeps the centre, padding with black where `crop_pct` is above 1.

    A square size keeps the image's aspect, unless `squash` is set. Sizes and offsets are rounded as MindSpore rounds
    them, or with `antialias` as torchvision does, since checkpoints were scored with one or the other.
    """

    size: tuple[int, int]
    crop_pct: float = 1.0
    squash: bool = False
    interpolation: str = "bilinear"
    antialias: bool = False

    def scaled_size(self, height: int, width: int) -> tuple[int, int]:
        rows, columns = (max(1, math.floor(side / self.crop_pct)) for side in self.size)
        if self.squash or self.size[0] != self.size[1]:
            return rows, columns
        return (rows, rows * width // height) if height <= width else (rows * height // width, rows)

    def keeps_size(self, height: int, width: int) -> bool:
        return (height, width) == self.size == self.scaled_size(height, width)

    def _window(self, scaled: int, wanted: int) -> tuple[int, int, int]:
        """The first scaled pixel that is kept, how many are, and the padding before them."""
        if scaled < wanted:
            return 0, scaled, (wanted - scaled + (not self.antialias)) // 2
        return round((scaled - wanted) / 2) if self.antialias else (scaled - wanted) // 2, wanted, 0

    def apply(self, image: Any, draws: Draws) -> np.ndarray:
        picture = self.picture(image)
        height, width = self.scaled_size(picture.height, picture.width)
        top, rows, above = self._window(height, self.size[0])
        left, columns, before = self._window(width, self.size[1])
        step_down, step_across = picture.height / height, picture.width / width
        down, across = Axis(top * step_down, step_down, rows), Axis(left * step_across, step_across, columns)
        if self.antialias or height * width > _LONGEST_ASPECT * rows * columns * max(1, self.crop_pct**-2):
            crop = self._window_only(picture, down, across)  # all of a thin strip, enlarged, would fill memory
        else:
            pixels = to_channels(picture.pixels(_rows_read(down, 1)), self.channels)
            crop = resize(pixels, height, width, self.interpolation)[top : top + rows, left : left + columns]
        if (rows, columns) == self.size:
            return crop
        padded = np.zeros((*self.size, self.channels), np.uint8)
        padded[above : above + rows, before : before + columns] = crop
        return padded

    def _window_only(self, picture: Picture, down: Axis, across: Axis) -> np.ndarray:
        shrink = picture.best_shrink(min(down.step, across.step) / _SHRINK_MARGIN)
        down, across = (Axis(axis.start / shrink, axis.step / shrink, axis.length) for axis in (down, across))
        rows = _rows_read(down, down.step)
        pixels = to_channels(picture.pixels(rows, shrink)[:rows], self.channels)
        return resize_antialiased(pixels, down, across, self.interpolation)


def _rows_read(axis: Axis, stretch: float) -> int:
    """The input rows, from the top, that the widest kernel reads."""
    return math.ceil(axis.start + axis.step * axis.length + 4 * max(1, stretch)) + 1


@dataclass(eq=False)
class PadCrop(Transform):
    """Pads with black and crops back to the same size at random: a shift of up to `padding` pixels."""

    padding: int = 4

    def apply(self, image: np.ndarray, draws: Draws) -> np.ndarray:
        shifts = [[draws.below(2 * self.padding + 1) for _ in range(2)]]
        return self._shift(self.pixels(image)[None], np.array(shifts))[0]

    def apply_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        self.pixels(images[0])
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
class RandomHorizontalFlip(Transform):
    prob: float = 0.5

    def apply(self, image: np.ndarray, draws: Draws) -> np.ndarray:
        image = self.pixels(image)
        return with_channels(cv2.flip(image, 1)) if draws.uniform() < self.prob else image

    def apply_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        flipped = cv2.flip(self.pixels(images.reshape(-1, *images.shape[2:])), 1).reshape(images.shape)
        # Seen as one item each, the images that stay are copied whole and once.
        target, original = (
            batch.reshape(len(batch), -1).view(f"V{batch[0].size}") for batch in (flipped, np.ascontiguousarray(images))
        )
        np.copyto(target, original, where=uniforms(keys, 1) >= self.prob)
        return flipped


@dataclass(eq=False)
class RandomVerticalFlip(Transform):
    prob: float = 0.5

    def apply(self, image: np.ndarray, draws: Draws) -> np.ndarray:
        image = self.pixels(image)
        return with_channels(cv2.flip(image, 0)) if draws.uniform() < self.prob else image

    def apply_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        self.pixels(images[0])
        return np.where((uniforms(keys, 1) < self.prob)[:, :, None, None], images[:, ::-1], images)
