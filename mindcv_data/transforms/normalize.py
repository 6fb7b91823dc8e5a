"""From bytes, channels last, to normalised floats, channels first."""

import functools
from dataclasses import dataclass

import numpy as np

from ..base.errors import ConfigError
from ..images.modes import with_channels
from ..sampling.draws import Draws
from ..steps.base import Size, Step
from ..steps.planes import Standardize, ToPlanes
from .operation import Operation


@dataclass(eq=False)
class Normalize(Operation):
    """`(pixel - mean) / std`, both on the 0-255 scale."""

    gives = "floats"

    mean: tuple[float, ...]
    std: tuple[float, ...]
    dtype: str = "float32"

    @functools.cached_property
    def step(self) -> Standardize:
        return Standardize(self.mean, self.std, self.dtype)

    def accept(self, image: np.ndarray) -> np.ndarray:
        return self.step.check(image)

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        return [self.step]


@dataclass(eq=False)
class HWC2CHW(Operation):
    """Puts channels first."""

    takes = ("pixels", "floats")
    gives = "planes"

    @functools.cached_property
    def step(self) -> ToPlanes:
        return ToPlanes()

    def accept(self, image: np.ndarray) -> np.ndarray:
        if image.ndim not in (2, 3):
            raise ConfigError(f"HWC2CHW got an image of shape {image.shape}. Put it after decoding.")
        return with_channels(image)

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        return [self.step]


@dataclass(eq=False)
class NormalizeToPlanes(HWC2CHW):
    """Normalize and then HWC2CHW, in one pass over the pixels. A Chain puts it in the place of the two."""

    takes = ("pixels",)  # type: ignore[assignment]

    normalize: Normalize

    @functools.cached_property
    def step(self) -> ToPlanes:
        return ToPlanes(self.normalize.step)

    def accept(self, image: np.ndarray) -> np.ndarray:
        return self.normalize.accept(image)
