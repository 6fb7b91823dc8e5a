"""Pillow's image operations in OpenCV. Each takes and gives height x width x channels bytes."""

import array
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from .. import kernel
from ..images.modes import with_channels
from .operation import Operation

_LEVELS = np.arange(256, dtype=np.uint8)
_FLOAT_LEVELS = _LEVELS.astype(np.float32)
_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
_TRUNCATE = -0.499  # Pillow's blends round down, and OpenCV's to nearest
_WIDEST_KERNEL_BLUR = 40  # a radius; the kernel takes up to 256 weights
_WARP_MODES = {"nearest": cv2.INTER_NEAREST, "bicubic": cv2.INTER_CUBIC, "lanczos": cv2.INTER_CUBIC}


class Edit(NamedTuple):
    """One of this module's filters, with the arguments that were drawn for it."""

    filter: Callable[..., np.ndarray]
    arguments: tuple[Any, ...] = ()

    def instruction(self, channels: int) -> kernel.Instruction | None:
        """None for an edit that the kernel does not know."""
        if self.filter in _BY_LEVEL:
            return "look_up", _table_of(self)
        if self.filter in _IN_KERNEL:
            return self.filter.__name__, *self.arguments
        if self.filter is gaussian_blur and self.arguments[0] <= _WIDEST_KERNEL_BLUR:
            totals = [0, *(round(total * 2**14) for total in _blur_weights(*self.arguments).cumsum().tolist()), 2**14]
            return "blur", array.array("h", map(operator.sub, totals[1:], totals))
        if self.filter is not warp or self.arguments[1] == "nearest":
            return None
        matrix, interpolation, fill = self.arguments
        return "warp", _WARP_MODES.get(interpolation) == cv2.INTER_CUBIC, _centred(matrix), _rgb(tuple(fill), channels)


@functools.lru_cache(1024)
def _table_of(edit: Edit) -> bytes:
    return edit.filter(_LEVELS, *edit.arguments).tobytes()


@functools.lru_cache(64)
def _rgb(fill: tuple[float, ...], channels: int) -> tuple[int, ...]:
    return tuple(min(max(round(level), 0), 255) for level in (fill[:1] * 3 if channels == 1 else (*fill, 0, 0)[:3]))


def apply_edits(image: np.ndarray, edits: Sequence[Edit]) -> np.ndarray:
    """The kernel makes those that it knows, so that every path gives the same bytes."""
    for edit in edits:
        instruction = None if kernel.absence else edit.instruction(image.shape[2])
        made = kernel.apply(image, [instruction], image.shape) if instruction else None
        image = edit.filter(image, *edit.arguments) if made is None else made
    return image


class EditingOperation(Operation[list[Edit]]):
    """An operation whose parameters are the edits to make."""

    def apply(self, image: np.ndarray, params: list[Edit]) -> np.ndarray:
        return apply_edits(image, params)


def identity(image: np.ndarray) -> np.ndarray:
    return image


def _look_up(image: np.ndarray, table: np.ndarray) -> np.ndarray:
    return table if image is _LEVELS else with_channels(cv2.LUT(image, table))


def _blend_with_level(image: np.ndarray, level: int, factor: float) -> np.ndarray:
    table = (_FLOAT_LEVELS - level) * np.float32(factor) + level
    return _look_up(image, np.minimum(np.maximum(table, 0), 255).astype(np.uint8))


def _grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.shape[2] == 3 else image


def invert(image: np.ndarray) -> np.ndarray:
    return ~image


def posterize(image: np.ndarray, bits: int) -> np.ndarray:
    return image & np.uint8(0xFF00 >> min(max(bits, 0), 8) & 0xFF)


def solarize(image: np.ndarray, threshold: float) -> np.ndarray:
    return _look_up(image, np.where(threshold > _FLOAT_LEVELS, _LEVELS, ~_LEVELS))


def solarize_add(image: np.ndarray, amount: int) -> np.ndarray:
    table = _LEVELS.copy()
    table[:128] += np.uint8(amount)
    return _look_up(image, table)


def brightness(image: np.ndarray, factor: float) -> np.ndarray:
    return _blend_with_level(image, 0, factor)


def contrast(image: np.ndarray, factor: float) -> np.ndarray:
    return _blend_with_level(image, int(cv2.mean(_grey(image))[0] + 0.5), factor)


def color(image: np.ndarray, factor: float) -> np.ndarray:
    if image.shape[2] == 1:
        return image
    return cv2.addWeighted(image, factor, cv2.cvtColor(_grey(image), cv2.COLOR_GRAY2RGB), 1 - factor, _TRUNCATE)


def hue(image: np.ndarray, turns: float) -> np.ndarray:
    if image.shape[2] == 1:
        return image
    hsv = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2HSV)
    hsv[:, :, 0] = (hsv[:, :, 0] + 360 * turns) % 360
    return cv2.convertScaleAbs(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))


def sharpness(image: np.ndarray, factor: float) -> np.ndarray:
    weights = _SMOOTH * np.float32(1 - factor)
    weights[1, 1] += factor
    result = with_channels(cv2.filter2D(image, -1, weights, delta=_TRUNCATE))
    result[0], result[-1], result[:, 0], result[:, -1] = image[0], image[-1], image[:, 0], image[:, -1]
    return result


def _blur_weights(radius: float) -> np.ndarray:
    # Three passes of a box with fractional ends, whose variance is radius squared.
    variance = radius * radius / 3
    half = math.floor((math.sqrt(12 * variance + 1) - 1) / 2)
    end = (2 * half + 1) * (half * (half + 1) - 3 * variance) / (6 * (variance - (half + 1) ** 2))
    box = np.array([end, *[1] * (2 * half + 1), end])
    return np.convolve(np.convolve(box, box), box) / box.sum() ** 3


def gaussian_blur(image: np.ndarray, radius: float) -> np.ndarray:
    weights = _blur_weights(radius)
    return with_channels(cv2.sepFilter2D(image, -1, weights, weights, borderType=cv2.BORDER_REPLICATE))


def _histograms(image: np.ndarray) -> list[np.ndarray]:
    return [cv2.calcHist([image], [c], None, [256], [0, 256]).ravel().astype(np.int64) for c in range(image.shape[2])]


def autocontrast(image: np.ndarray) -> np.ndarray:
    tables = np.empty((1, 256, image.shape[2]), np.uint8)
    for channel, plane in enumerate(cv2.split(image)):
        low, high = cv2.minMaxLoc(plane)[:2]
        scale = 255 / (high - low) if high > low else 0
        tables[0, :, channel] = (
            np.minimum(np.maximum(np.arange(256) * scale - low * scale, 0), 255) if scale else _LEVELS
        )
    return _look_up(image, tables)


def equalize(image: np.ndarray) -> np.ndarray:
    tables = np.empty((1, 256, image.shape[2]), np.uint8)
    for channel, counts in enumerate(_histograms(image)):
        below = counts.cumsum() - counts
        step = int(below[counts.nonzero()[0][-1]]) // 255
        tables[0, :, channel] = np.minimum((below + step // 2) // step, 255) if step else _LEVELS
    return _look_up(image, tables)


def warp(image: np.ndarray, matrix: Sequence[float], interpolation: str, fill: Sequence[float]) -> np.ndarray:
    """`matrix` takes an output position to its input position, with pixel centres at halves, as in Pillow."""
    centred = np.array(_centred(matrix)).reshape(2, 3)
    flags = _WARP_MODES.get(interpolation, cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP
    return with_channels(cv2.warpAffine(image, centred, image.shape[1::-1], flags=flags, borderValue=fill))


def _centred(matrix: Sequence[float]) -> tuple[float, ...]:
    a, b, c, d, e, f = matrix
    return a, b, c + (a + b - 1) / 2, d, e, f + (d + e - 1) / 2


def rotation(height: int, width: int, degrees: float) -> tuple[float, ...]:
    """The matrix that turns an image anticlockwise about its centre."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x, y = width / 2, height / 2
    return cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y


_BY_LEVEL = {invert, posterize, solarize, solarize_add}  # given all the levels, each returns its table
_IN_KERNEL = {brightness, contrast, autocontrast, equalize, color, hue, sharpness}
