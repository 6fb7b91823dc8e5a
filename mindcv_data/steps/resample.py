"""Resizing: OpenCV's, which is MindSpore's, or antialiased with Pillow's filters.

Without the kernel, the antialiased one is a banded matrix product, so that BLAS does the work, without the GIL.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from .. import kernel
from ..images.modes import to_channels, with_channels

OPENCV_MODES = {
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "nearest": cv2.INTER_NEAREST,
    "area": cv2.INTER_AREA,
    "lanczos": cv2.INTER_LANCZOS4,
}
KERNEL_MODES = ("bilinear", "bicubic")
_BAND = 4  # output rows that share one small matrix
_ONE_THREAD = 2**18 - 1  # OpenBLAS starts threads of its own for a product of more multiplications
_CACHED_VALUES = 2**16  # the floats in use at once stay in the processor's cache


def _cubic(x: np.ndarray) -> np.ndarray:
    x = np.abs(x)
    return np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, np.where(x < 2, ((2.5 - 0.5 * x) * x - 4) * x + 2, 0))


_FILTERS: dict[str, tuple[float, Callable[[np.ndarray], np.ndarray]]] = {
    "bilinear": (1, lambda x: np.maximum(0, 1 - np.abs(x))),
    "bicubic": (2, _cubic),
    "area": (0.5, lambda x: 1.0 * ((x > -0.5) & (x <= 0.5))),
    "lanczos": (3, lambda x: np.sinc(x) * np.sinc(x / 3) * (np.abs(x) < 3)),
}


# `length` output pixels, each `step` input pixels wide, the first of which starts at `start`: (start, step, length)
Axis = tuple[float, float, int]


class Window(NamedTuple):
    """How a resize makes its pixels."""

    interpolation: str
    antialias: bool
    box: tuple[int, int, int, int]  # top, left, rows and columns of what the axes measure. Nothing outside it is read
    down: Axis
    across: Axis


def resize(pixels: np.ndarray, window: Window, channels: int) -> np.ndarray:
    """Where the kernel is built it does this, so that every path gives the same bytes."""
    interpolation, antialias, (top, left, rows, columns), down, across = window
    if interpolation in KERNEL_MODES and not kernel.absence:
        made = kernel.apply(pixels, [("resize", window)], (down[2], across[2], channels))
        if made is not None:
            return made
    pixels = to_channels(pixels[top : top + rows, left : left + columns], channels)
    if antialias:
        return _resize_antialiased(pixels, down, across, interpolation)
    size = round(columns / across[1]), round(rows / down[1])
    kept = (slice(round(start / step), round(start / step) + length) for start, step, length in (down, across))
    return with_channels(cv2.resize(pixels, size, None, 0, 0, OPENCV_MODES[interpolation]))[tuple(kept)]


def _resize_antialiased(pixels: np.ndarray, down: Axis, across: Axis, interpolation: str) -> np.ndarray:
    if interpolation == "nearest":
        rows, columns = (
            np.minimum(start + (np.arange(length) + 0.5) * step, size - 1).astype(np.intp)
            for (start, step, length), size in zip((down, across), pixels.shape, strict=False)
        )
        return pixels.take(rows, 0).take(columns, 1)
    # Across first, and rounded to bytes in between, as Pillow does.
    narrow = _resample_rows(with_channels(cv2.transpose(pixels)), across, interpolation)
    return _resample_rows(with_channels(cv2.transpose(narrow)), down, interpolation)


@functools.lru_cache(maxsize=2048)
def _bands(size: int, axis: Axis, interpolation: str) -> tuple[np.ndarray, np.ndarray]:
    """For each band of output rows, the input rows that it reads and their weights."""
    start, step, length = axis
    support, weigh = _FILTERS[interpolation]
    stretch = max(step, 1.0)
    reach = support * stretch
    outputs = np.minimum(np.arange(-(-length // _BAND) * _BAND), length - 1).reshape(-1, _BAND)
    centres = start + (outputs + 0.5) * step
    firsts = np.floor(centres[:, :1] - reach + 0.5).astype(np.intp)
    rows = firsts + np.arange(math.floor((_BAND - 1) * step + 2 * reach) + 1)
    weights = weigh((rows[:, None] + 0.5 - centres[:, :, None]) / stretch) * ((rows >= 0) & (rows < size))[:, None]
    weights /= weights.sum(axis=2, keepdims=True)
    # With 14-bit weights every sum is exact in float32, so the result is the same for any BLAS and processor.
    totals = np.rint(weights.cumsum(axis=2) * 2**14)
    return rows.clip(0, size - 1), (np.diff(totals, axis=2, prepend=0) / 2**14).astype(np.float32)


def _resample_rows(pixels: np.ndarray, axis: Axis, interpolation: str) -> np.ndarray:
    rows, weights = _bands(len(pixels), axis, interpolation)
    flat = pixels.reshape(len(pixels), -1)
    columns = flat.shape[1]
    result = np.empty((rows.shape[0] * _BAND, columns), np.uint8)
    strip = max(1, _ONE_THREAD // (_BAND * rows.shape[1]))
    bands = max(1, 4 * _CACHED_VALUES // (rows.shape[1] * columns))
    for first in range(0, len(rows), bands):
        read = flat.take(rows[first : first + bands], 0).astype(np.float32)
        sums = np.empty((len(read), _BAND, columns), np.float32)
        for left in range(0, columns, strip):
            np.matmul(
                weights[first : first + bands], read[..., left : left + strip], out=sums[..., left : left + strip]
            )
        sums = sums.reshape(-1, columns)
        if interpolation in ("bicubic", "lanczos"):  # their undershoot must not come back as its absolute value
            cv2.threshold(sums, 0, 0, cv2.THRESH_TOZERO, sums)
        cv2.convertScaleAbs(sums, result[first * _BAND : (first + bands) * _BAND])
    return result[: axis[2]].reshape(axis[2], -1, pixels.shape[2])
