"""The steps that change colours and move nothing. They are Pillow's image operations, written with OpenCV."""

import array
import functools
import itertools
import math
from abc import abstractmethod
from dataclasses import dataclass

import cv2
import numpy as np

from ..images.modes import with_channels
from ..kernel import Instruction
from .base import Step

_LEVELS = np.arange(256, dtype=np.uint8)
_FLOAT_LEVELS = _LEVELS.astype(np.float32)
_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
_TRUNCATE = -0.499  # Pillow's blends round down, and OpenCV's to nearest
_WIDEST_KERNEL_BLUR = 40  # a radius; the kernel takes up to 256 weights
_BLUR_UNIT = 2**14  # the kernel's whole-number weights add up to this


def _look_up(image: np.ndarray, table: np.ndarray) -> np.ndarray:
    return with_channels(cv2.LUT(image, table))


def _blend_with_level(image: np.ndarray, level: int, factor: float) -> np.ndarray:
    table = (_FLOAT_LEVELS - level) * np.float32(factor) + level
    return _look_up(image, np.minimum(np.maximum(table, 0), 255).astype(np.uint8))


def _grey(image: np.ndarray) -> np.ndarray:
    if image.shape[2] == 1:
        return image
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


class LookUp(Step):
    """Gives each level another, whatever else the image holds. Subclasses are hashable, so tables are cached."""

    @abstractmethod
    def table(self) -> np.ndarray:
        """The 256 new levels."""

    def apply(self, image: np.ndarray) -> np.ndarray:
        return _look_up(image, _cached_table(self))

    def instruction(self, channels: int) -> Instruction:
        return "look_up", _cached_table(self)


@functools.lru_cache(1024)
def _cached_table(step: LookUp) -> np.ndarray:
    return step.table()


@dataclass(frozen=True)
class Invert(LookUp):
    """The negative."""

    def table(self) -> np.ndarray:
        return ~_LEVELS


@dataclass(frozen=True)
class Posterize(LookUp):
    """Keeps the highest bits."""

    bits: int

    def table(self) -> np.ndarray:
        dropped = 8 - min(max(self.bits, 0), 8)
        return _LEVELS & np.uint8(0xFF << dropped & 0xFF)


@dataclass(frozen=True)
class Solarize(LookUp):
    """Inverts the levels from the threshold up."""

    threshold: float

    def table(self) -> np.ndarray:
        return np.where(self.threshold > _FLOAT_LEVELS, _LEVELS, ~_LEVELS)


@dataclass(frozen=True)
class SolarizeAdd(LookUp):
    """Brightens the darker half of the levels."""

    amount: int

    def table(self) -> np.ndarray:
        table = _LEVELS.copy()
        table[:128] += np.uint8(self.amount)
        return table


@dataclass(slots=True)
class Brightness(Step):
    """A factor of 0 gives black, and 1 the image."""

    factor: float

    def apply(self, image: np.ndarray) -> np.ndarray:
        return _blend_with_level(image, 0, self.factor)

    def instruction(self, channels: int) -> Instruction:
        return "brightness", self.factor


@dataclass(slots=True)
class Contrast(Step):
    """A factor of 0 gives the image's mean grey, and 1 the image."""

    factor: float

    def apply(self, image: np.ndarray) -> np.ndarray:
        mean = int(cv2.mean(_grey(image))[0] + 0.5)
        return _blend_with_level(image, mean, self.factor)

    def instruction(self, channels: int) -> Instruction:
        return "contrast", self.factor


@dataclass(slots=True)
class Saturation(Step):
    """A factor of 0 gives the image in grey, and 1 the image."""

    factor: float

    def apply(self, image: np.ndarray) -> np.ndarray:
        if image.shape[2] == 1:
            return image
        grey = cv2.cvtColor(_grey(image), cv2.COLOR_GRAY2RGB)
        return cv2.addWeighted(image, self.factor, grey, 1 - self.factor, _TRUNCATE)

    def instruction(self, channels: int) -> Instruction:
        return "color", self.factor


@dataclass(slots=True)
class Hue(Step):
    """Turns the colour wheel. A third of a turn takes red to green."""

    turns: float

    def apply(self, image: np.ndarray) -> np.ndarray:
        if image.shape[2] == 1:
            return image
        hsv = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2HSV)
        hsv[:, :, 0] = (hsv[:, :, 0] + 360 * self.turns) % 360
        return cv2.convertScaleAbs(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))

    def instruction(self, channels: int) -> Instruction:
        return "hue", self.turns


@dataclass(slots=True)
class Sharpness(Step):
    """A factor of 0 gives the image smoothed, and 1 the image. The border stays as it is."""

    factor: float

    def apply(self, image: np.ndarray) -> np.ndarray:
        weights = _SMOOTH * np.float32(1 - self.factor)
        weights[1, 1] += self.factor
        result = with_channels(cv2.filter2D(image, -1, weights, delta=_TRUNCATE))
        for edge in (0, -1):
            result[edge] = image[edge]
            result[:, edge] = image[:, edge]
        return result

    def instruction(self, channels: int) -> Instruction:
        return "sharpness", self.factor


@dataclass(slots=True)
class Blur(Step):
    """Pillow's Gaussian blur: three passes of a box with fractional ends, whose variance is the radius squared."""

    radius: float

    def apply(self, image: np.ndarray) -> np.ndarray:
        weights = self._weights()
        return with_channels(cv2.sepFilter2D(image, -1, weights, weights, borderType=cv2.BORDER_REPLICATE))

    def instruction(self, channels: int) -> Instruction | None:
        if self.radius > _WIDEST_KERNEL_BLUR:
            return None
        # Rounding the running totals keeps the sum exact.
        totals = [round(total * _BLUR_UNIT) for total in self._weights().cumsum().tolist()]
        weights = [after - before for before, after in itertools.pairwise([0, *totals, _BLUR_UNIT])]
        return "blur", array.array("h", weights)

    def _weights(self) -> np.ndarray:
        variance = self.radius * self.radius / 3
        half = math.floor((math.sqrt(12 * variance + 1) - 1) / 2)
        end = (2 * half + 1) * (half * (half + 1) - 3 * variance) / (6 * (variance - (half + 1) ** 2))
        box = np.array([end, *[1] * (2 * half + 1), end])
        return np.convolve(np.convolve(box, box), box) / box.sum() ** 3


@dataclass(slots=True)
class AutoContrast(Step):
    """Stretches each channel from its darkest to its brightest level."""

    def apply(self, image: np.ndarray) -> np.ndarray:
        tables = np.empty((1, 256, image.shape[2]), np.uint8)
        for channel, plane in enumerate(cv2.split(image)):
            low, high = cv2.minMaxLoc(plane)[:2]
            table = _LEVELS
            if high > low:
                scale = 255 / (high - low)
                table = np.minimum(np.maximum(np.arange(256) * scale - low * scale, 0), 255)
            tables[0, :, channel] = table
        return _look_up(image, tables)

    def instruction(self, channels: int) -> Instruction:
        return ("autocontrast",)


@dataclass(slots=True)
class Equalize(Step):
    """Flattens each channel's histogram."""

    def apply(self, image: np.ndarray) -> np.ndarray:
        tables = np.empty((1, 256, image.shape[2]), np.uint8)
        for channel in range(image.shape[2]):
            counts = cv2.calcHist([image], [channel], None, [256], [0, 256]).ravel().astype(np.int64)
            below = counts.cumsum() - counts
            brightest = counts.nonzero()[0][-1]
            step = int(below[brightest]) // 255
            tables[0, :, channel] = np.minimum((below + step // 2) // step, 255) if step else _LEVELS
        return _look_up(image, tables)

    def instruction(self, channels: int) -> Instruction:
        return ("equalize",)


@dataclass(slots=True)
class ScaleHsv(Step):
    """Multiplies the hue, the saturation and the value, as YOLO does. The hue goes round; the others stop at full."""

    hue: float
    saturation: float
    value: float

    def apply(self, image: np.ndarray) -> np.ndarray:
        if image.shape[2] == 1:
            return with_channels(cv2.convertScaleAbs(image, alpha=self.value))
        hsv = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2HSV)
        hsv *= np.array([self.hue, self.saturation, self.value], np.float32)
        hsv[:, :, 0] %= 360
        np.minimum(hsv, np.array([360, 1, 255], np.float32), out=hsv)
        return cv2.convertScaleAbs(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))

    def instruction(self, channels: int) -> Instruction:
        return "scale_hsv", (self.hue, self.saturation, self.value)


@dataclass(slots=True)
class ReverseChannels(Step):
    """From RGB to BGR."""

    def apply(self, image: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(image[:, :, ::-1])

    def instruction(self, channels: int) -> Instruction:
        return ("reverse_channels",)

    def for_second_image(self, factor: int) -> Step:
        return self
