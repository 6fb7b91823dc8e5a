"""From bytes, channels last, to normalised floats, channels first."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from ..errors import ConfigError
from ..sampling.draws import Draws
from .base import Transform, with_channels


@dataclass(eq=False)
class Normalize(Transform):
    """`(pixel - mean) / std`, both on the 0-255 scale."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    dtype: str = "float32"

    def apply(self, image: np.ndarray, draws: Draws) -> np.ndarray:
        if image.ndim not in (2, 3) or with_channels(image).shape[2] != len(self.mean):
            raise ConfigError(
                f"Normalize has {len(self.mean)} channel(s), and got an image of shape {image.shape}. Put it after "
                "decoding and before HWC2CHW, and check in_channels."
            )
        return self._normalized(with_channels(image))

    def _normalized(self, image: np.ndarray) -> np.ndarray:
        mean, std = np.array(self.mean, np.float32), np.array(self.std, np.float32)
        return ((image.astype(np.float32) - mean) / std).astype(self.dtype, copy=False)

    @functools.cached_property
    def tables(self) -> list[np.ndarray]:
        """For each channel, the result for each byte. OpenCV handles float16 as the integers with the same bits."""
        values = self._normalized(np.arange(256)[:, None]).T.copy()
        return list(values.view(np.uint16) if self.dtype == "float16" else values)


@dataclass(eq=False)
class HWC2CHW(Transform):
    def apply(self, image: np.ndarray, draws: Draws) -> np.ndarray:
        if image.ndim not in (2, 3):
            raise ConfigError(f"HWC2CHW got an image of shape {image.shape}. Put it after decoding.")
        return np.ascontiguousarray(with_channels(image).transpose(2, 0, 1))


def write_planes(images: np.ndarray, out: np.ndarray, normalize: Normalize | None) -> None:
    """Normalize and HWC2CHW in one, from count x height x width x channels bytes straight into a batch."""
    count, height, width, channels = images.shape
    planes = out.reshape(count, channels, height * width)
    if planes.dtype == np.float16:
        planes = planes.view(np.uint16)
    for channel, plane in enumerate(cv2.split(images.reshape(count, height * width, channels))):
        if normalize is None:
            planes[:, channel] = plane
        else:
            cv2.LUT(plane, normalize.tables[channel], planes[:, channel])
