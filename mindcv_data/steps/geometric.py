"""The steps that move pixels. Each has a matrix."""

import functools
import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np

from ..images.modes import with_channels
from ..images.picture import Picture
from ..kernel import Instruction
from .base import Size, Step, Undecoded, affine, times
from .resample import KERNEL_MODES, Window, resize

SHRINK_MARGIN = 2  # decoding shrinks a JPEG only to twice the size wanted, so that the filter decides the look
_WARP_MODES = {"nearest": cv2.INTER_NEAREST, "bicubic": cv2.INTER_CUBIC, "lanczos": cv2.INTER_CUBIC}


class Box(NamedTuple):
    """A rectangle of whole pixels."""

    top: int
    left: int
    rows: int
    columns: int

    def times(self, factor: int) -> "Box":
        return Box(*(factor * number for number in self))


@dataclass(slots=True)
class Resize(Step):
    """Resamples part of an image. As a file's first step, it decodes only that part."""

    takes_undecoded = True

    interpolation: str
    antialias: bool
    shrink: int = field(default=1, kw_only=True)  # the file is decoded at 1/shrink of its size

    @abstractmethod
    def reduction(self) -> float:
        """How many input pixels an output pixel spans, along the axis where that is fewer."""

    @abstractmethod
    def window(self) -> Window: ...

    def shrink_for(self, picture: Picture) -> int:
        """Without antialiasing a reduced decode would show, as it averages."""
        if not self.antialias:
            return 1
        return picture.best_shrink(self.reduction() / SHRINK_MARGIN)

    def apply(self, image: Undecoded | np.ndarray) -> np.ndarray:
        window = self.window()
        channels = image.shape[2]
        if isinstance(image, Undecoded):
            image = image.picture.pixels(self.shrink)
        return resize(image, window, channels)

    def instruction(self, channels: int) -> Instruction | None:
        if self.interpolation not in KERNEL_MODES:
            return None
        return "resize", self.window()


@dataclass(slots=True)
class CropThenResize(Resize):
    """Brings a box to a size. No pixel outside the box is read."""

    box: Box
    size: Size

    def output_size(self, size: Size) -> Size:
        return self.size

    def reduction(self) -> float:
        return min(self.box.rows / self.size[0], self.box.columns / self.size[1])

    def window(self) -> Window:
        top, left, rows, columns = box = self.box
        height, width = self.size
        shrink = self.shrink
        if shrink > 1:
            bottom = math.ceil((top + rows) / shrink)
            right = math.ceil((left + columns) / shrink)
            box = Box(top // shrink, left // shrink, bottom - top // shrink, right - left // shrink)
        down = top % shrink / shrink, rows / height / shrink, height
        across = left % shrink / shrink, columns / width / shrink, width
        return Window(self.interpolation, self.antialias, box, down, across)

    def matrix(self) -> np.ndarray:
        scale_y = self.size[0] / self.box.rows
        scale_x = self.size[1] / self.box.columns
        return affine(scale_x, -self.box.left * scale_x, scale_y, -self.box.top * scale_y)

    def for_second_image(self, factor: int) -> Step:
        return replace(self, box=self.box.times(factor), size=times(factor, self.size))


@dataclass(slots=True)
class ResizeThenCrop(Resize):
    """Gives the box `kept` of the image as it would be at the size `scaled`."""

    source: Size
    scaled: Size
    kept: Box

    def output_size(self, size: Size) -> Size:
        return self.kept.rows, self.kept.columns

    def reduction(self) -> float:
        return min(self.source[0] / self.scaled[0], self.source[1] / self.scaled[1])

    def window(self) -> Window:
        top, left, rows, columns = self.kept
        step_down = self.source[0] / self.scaled[0] / self.shrink
        step_across = self.source[1] / self.scaled[1] / self.shrink
        down = top * step_down, step_down, rows
        across = left * step_across, step_across, columns
        height = math.ceil(self.source[0] / self.shrink)
        width = math.ceil(self.source[1] / self.shrink)
        return Window(self.interpolation, self.antialias, (0, 0, height, width), down, across)

    def matrix(self) -> np.ndarray:
        scale_y = self.scaled[0] / self.source[0]
        scale_x = self.scaled[1] / self.source[1]
        return affine(scale_x, -self.kept.left, scale_y, -self.kept.top)

    def for_second_image(self, factor: int) -> Step:
        sizes = times(factor, self.source), times(factor, self.scaled)
        return ResizeThenCrop(self.interpolation, self.antialias, *sizes, self.kept.times(factor))


@dataclass(slots=True)
class Crop(Step):
    """Keeps a box, which may reach beyond the image. There it has the `fill`, so this also pads and shifts."""

    box: Box
    fill: tuple[float, ...] = (0, 0, 0)

    def output_size(self, size: Size) -> Size:
        return self.box.rows, self.box.columns

    def apply(self, image: np.ndarray) -> np.ndarray:
        top, left, rows, columns = self.box
        channels = image.shape[2]
        result = np.full((rows, columns, channels), _rgb(self.fill, channels)[:channels], image.dtype)
        inside = image[max(top, 0) : max(top + rows, 0), max(left, 0) : max(left + columns, 0)]
        place = result[max(-top, 0) :, max(-left, 0) :]
        place[: inside.shape[0], : inside.shape[1]] = inside
        return result

    def instruction(self, channels: int) -> Instruction:
        return "crop", self.box, _rgb(self.fill, channels)

    def matrix(self) -> np.ndarray:
        return affine(1, -self.box.left, 1, -self.box.top)

    def for_second_image(self, factor: int) -> Step:
        return Crop(self.box.times(factor), self.fill)


@dataclass(slots=True)
class Flip(Step):
    """Reverses the rows (axis 0) or the columns (axis 1), of which there are `length`."""

    axis: int
    length: int

    def apply(self, image: np.ndarray) -> np.ndarray:
        return with_channels(cv2.flip(image, self.axis))

    def instruction(self, channels: int) -> Instruction:
        return ("hflip",) if self.axis else ("vflip",)

    def matrix(self) -> np.ndarray:
        if self.axis:
            return affine(-1, self.length, 1, 0)
        return affine(1, 0, -1, self.length)

    def for_second_image(self, factor: int) -> Step:
        return Flip(self.axis, factor * self.length)


@dataclass(slots=True)
class Warp(Step):
    """An affine warp. As in Pillow, `inverse` is the first two rows of the matrix from the output to the input."""

    inverse: tuple[float, ...]
    interpolation: str
    fill: tuple[float, ...] | None  # None repeats the image's edge
    size: Size | None = None  # of the output, if it is not the image's own

    @classmethod
    def by(cls, matrix: np.ndarray, size: Size, interpolation: str, fill: tuple[float, ...] | None) -> "Warp":
        """The warp that has this matrix."""
        (a, b, c), (d, e, f), _ = matrix.tolist()
        area = a * e - b * d  # by hand, since LAPACK rounds differently from one processor to another
        inverse = (e, -b, b * f - c * e, -d, a, c * d - a * f)
        return cls(tuple(number / area for number in inverse), interpolation, fill, size)

    def output_size(self, size: Size) -> Size:
        return self.size or size

    def apply(self, image: np.ndarray) -> np.ndarray:
        inverse = np.array(self._between_centres()).reshape(2, 3)
        height, width = self.size or image.shape[:2]
        flags = _WARP_MODES.get(self.interpolation, cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP
        border = cv2.BORDER_REPLICATE if self.fill is None else cv2.BORDER_CONSTANT
        return with_channels(cv2.warpAffine(image, inverse, (width, height), None, flags, border, self.fill or 0))

    def instruction(self, channels: int) -> Instruction | None:
        if self.interpolation == "nearest" or self.size or self.fill is None:
            return None
        is_cubic = _WARP_MODES.get(self.interpolation) == cv2.INTER_CUBIC
        return "warp", is_cubic, self._between_centres(), _rgb(self.fill, channels)

    def matrix(self) -> np.ndarray:
        return np.linalg.inv(np.reshape([*self.inverse, 0, 0, 1], (3, 3)))

    def for_second_image(self, factor: int) -> Step:
        a, b, c, d, e, f = self.inverse
        return replace(self, inverse=(a, b, factor * c, d, e, factor * f), size=self.size and times(factor, self.size))

    def _between_centres(self) -> tuple[float, ...]:
        """OpenCV and the kernel have pixel centres at whole numbers."""
        a, b, c, d, e, f = self.inverse
        return a, b, c + (a + b - 1) / 2, d, e, f + (d + e - 1) / 2


@functools.lru_cache(64)
def _rgb(fill: tuple[float, ...], channels: int) -> tuple[int, ...]:
    levels = fill[:1] * 3 if channels == 1 else (*fill, 0, 0)[:3]
    return tuple(min(max(round(level), 0), 255) for level in levels)


def rotation(height: int, width: int, degrees: float) -> tuple[float, ...]:
    """A Warp's `inverse` that turns an image anticlockwise about its centre."""
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    x = width / 2
    y = height / 2
    return cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y
