"""The last steps: from bytes with channels last to a network's input, which has a plane for each channel."""

import functools
import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from .. import kernel
from ..base.errors import ConfigError
from ..images.modes import with_channels
from .base import Step
from .geometric import Box

_MOST_PIXELS_A_CALL = 2**18 - 1  # with more, OpenCV's look-up would wake its own threads
_KERNEL_TYPES = ("float32", "float16")


@dataclass
class Standardize(Step):
    """`(pixel - mean) / std`, of any type, with channels last."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    dtype: str

    def check(self, image: np.ndarray) -> np.ndarray:
        if image.ndim not in (2, 3) or with_channels(image).shape[2] != len(self.mean):
            raise ConfigError(
                f"Normalize has {len(self.mean)} channel(s), and got an image of shape {image.shape}. Put it after "
                "decoding and before HWC2CHW, and check in_channels."
            )
        return with_channels(image)

    def apply(self, image: np.ndarray) -> np.ndarray:
        floats = self.check(image).astype(np.float32)
        return ((floats - self.shift) * self.scale).astype(self.dtype, copy=False)

    def for_second_image(self, factor: int) -> Step:
        return self

    @functools.cached_property
    def shift(self) -> np.ndarray:
        return np.array(self.mean, np.float32)

    @functools.cached_property
    def scale(self) -> np.ndarray:
        return (1 / np.array(self.std)).astype(np.float32)

    @functools.cached_property
    def _tables(self) -> np.ndarray:
        levels = np.arange(256, dtype=np.float32)
        return ((levels - self.shift[:, None]) * self.scale[:, None]).astype(self.dtype)

    def write(self, planes: np.ndarray, out: np.ndarray) -> None:
        """From channels x count x pixels bytes to count x channels x pixels, with the same values as `apply`."""
        if self.dtype != "float16" and len(out) == 1:  # only here is NumPy's arithmetic faster than a table
            out[...] = planes.swapaxes(0, 1)
            out -= self.shift[:, None]
            out *= self.scale[:, None]
            return
        bits = np.uint16 if self.dtype == "float16" else np.float32  # OpenCV has no tables of half floats
        tables = self._tables.view(bits)
        targets = out.view(bits)
        count = max(1, _MOST_PIXELS_A_CALL // out.shape[2])
        for channel, first in itertools.product(range(len(planes)), range(0, len(out), count)):
            rows = slice(first, first + count)
            cv2.LUT(planes[channel, rows], tables[channel], targets[rows, channel])


@dataclass
class ToPlanes(Step):
    """Puts channels first, and standardizes in the same pass if asked to. The kernel does this into the batch."""

    standardize: Standardize | None = None

    @functools.cached_property
    def dtype(self) -> str:
        """Of what it makes from bytes."""
        if self.standardize:
            return self.standardize.dtype
        return "uint8"

    def apply(self, image: np.ndarray) -> np.ndarray:
        height, width, channels = image.shape
        if image.dtype == np.uint8 and channels in (1, 3):
            planes = np.empty((channels, height, width), self.dtype)
            self.write(image[None], planes[None])
            return planes
        if self.standardize:
            image = self.standardize.apply(image)
        return image.transpose(2, 0, 1).copy()

    def instruction(self, channels: int) -> kernel.Instruction | None:
        if self.standardize is None:
            return ("store",)
        if self.dtype not in _KERNEL_TYPES or len(self.standardize.mean) != channels:
            return None
        return self._standardizing_instruction

    def for_second_image(self, factor: int) -> Step:
        return self

    @functools.cached_property
    def _standardizing_instruction(self) -> kernel.Instruction:
        assert self.standardize
        shift = np.resize(self.standardize.shift, 3).tolist()
        scale = np.resize(self.standardize.scale, 3).tolist()
        return "store", tuple(shift), tuple(scale)

    def write(self, images: np.ndarray, out: np.ndarray) -> None:
        """Many at once, from count x height x width x channels bytes."""
        count, height, width, channels = images.shape
        if self.standardize:
            self.standardize.check(images[0])
        if kernel.takes(height, width) and (instruction := self.instruction(channels)):
            if not kernel.native.run_alike(np.ascontiguousarray(images), (False, [instruction], out)):
                raise MemoryError
            return
        planes = np.empty((channels, count, height * width), np.uint8)
        cv2.split(images.reshape(count, height * width, channels), tuple(planes))
        flat = out.reshape(count, channels, -1)
        if self.standardize:
            self.standardize.write(planes, flat)
        else:
            flat[...] = planes.swapaxes(0, 1)


@dataclass(slots=True)
class Erase(Step):
    """Fills a box of each plane. It alone works in place, since the planes are the batch's own by now."""

    box: Box
    fill: np.ndarray  # of the box's shape, or one value for each plane

    def apply(self, image: np.ndarray) -> np.ndarray:
        if len(image) != len(self.fill):
            raise ConfigError(
                f"RandomErasing has {len(self.fill)} channel(s), and got {len(image)}. Check in_channels."
            )
        top, left, rows, columns = self.box
        image[:, top : top + rows, left : left + columns] = self.fill
        return image
