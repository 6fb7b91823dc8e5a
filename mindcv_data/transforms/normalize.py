"""From bytes, channels last, to normalised floats, channels first."""

import functools
import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from .. import kernel
from ..errors import ConfigError
from ..images.modes import with_channels
from .operation import Operation

_MOST_PIXELS_A_CALL = 2**18 - 1  # with more, OpenCV's look-up would wake its own threads


@dataclass(eq=False)
class Normalize(Operation[None]):
    """`(pixel - mean) / std`, both on the 0-255 scale."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    dtype: str = "float32"

    def accept(self, image: np.ndarray) -> np.ndarray:
        if image.ndim not in (2, 3) or with_channels(image).shape[2] != len(self.mean):
            raise ConfigError(
                f"Normalize has {len(self.mean)} channel(s), and got an image of shape {image.shape}. Put it after "
                "decoding and before HWC2CHW, and check in_channels."
            )
        return with_channels(image)

    def apply(self, image: np.ndarray, params: None) -> np.ndarray:
        shift, scale = (values.ravel() for values in self._affine)
        return ((image.astype(np.float32) - shift) * scale).astype(self.dtype, copy=False)

    @functools.cached_property
    def _affine(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.mean, np.float32)[:, None], (1 / np.array(self.std)).astype(np.float32)[:, None]

    @functools.cached_property
    def _instruction(self) -> kernel.Instruction:
        return "store", *(tuple(np.resize(values, 3).tolist()) for values in self._affine)

    @functools.cached_property
    def _tables(self) -> np.ndarray:
        shift, scale = self._affine
        return ((np.arange(256, dtype=np.float32) - shift) * scale).astype(self.dtype)

    def write(self, planes: np.ndarray, out: np.ndarray) -> None:
        """From channels x count x pixels bytes to count x channels x pixels, with the same values as `apply`."""
        # NumPy's arithmetic is the faster only on one image's long rows of float32.
        if self.dtype == "float16" or len(out) > 1:
            bits = np.uint16 if self.dtype == "float16" else np.float32  # OpenCV has no tables of half floats
            tables, targets = self._tables.view(bits), out.view(bits)
            step = max(1, _MOST_PIXELS_A_CALL // out.shape[2])
            for channel, first in itertools.product(range(len(planes)), range(0, len(out), step)):
                rows = slice(first, first + step)
                cv2.LUT(planes[channel, rows], tables[channel], targets[rows, channel])
            return
        shift, scale = self._affine
        out[...] = planes.swapaxes(0, 1)
        out -= shift
        out *= scale


@dataclass(eq=False)
class HWC2CHW(Operation[None]):
    def accept(self, image: np.ndarray) -> np.ndarray:
        if image.ndim not in (2, 3):
            raise ConfigError(f"HWC2CHW got an image of shape {image.shape}. Put it after decoding.")
        return with_channels(image)

    def apply(self, image: np.ndarray, params: None) -> np.ndarray:
        return np.ascontiguousarray(image.transpose(2, 0, 1))


def store_instruction(normalize: Normalize | None) -> kernel.Instruction | None:
    """What `write_planes` does, for the kernel. None for a type that it does not write."""
    if normalize is None:
        return ("store",)
    return normalize._instruction if normalize.dtype in ("float32", "float16") else None


def write_planes(images: np.ndarray, out: np.ndarray, normalize: Normalize | None) -> None:
    """Normalize and HWC2CHW in one, from count x height x width x channels bytes straight into a batch."""
    count, height, width, channels = images.shape
    if kernel.takes(height, width) and (store := store_instruction(normalize)):
        if not kernel.native.run_alike(np.ascontiguousarray(images), (False, [store], out)):
            raise MemoryError
        return
    planes = np.empty((channels, count, height * width), np.uint8)
    cv2.split(images.reshape(count, height * width, channels), tuple(planes))
    if normalize is None:
        out.reshape(count, channels, -1)[...] = planes.swapaxes(0, 1)
    else:
        normalize.write(planes, out.reshape(count, channels, -1))
