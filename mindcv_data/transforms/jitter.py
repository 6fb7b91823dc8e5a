"""Colour jitter."""

from dataclasses import dataclass

import numpy as np

from ..sampling.draws import Draws
from . import kernels
from .base import Transform


@dataclass(eq=False)
class ColorJitter(Transform):
    """Draws each factor from its range, and applies the four in a random order."""

    brightness: tuple[float, float]
    contrast: tuple[float, float]
    saturation: tuple[float, float]
    hue: tuple[float, float] = (0.0, 0.0)

    def apply(self, image: np.ndarray, draws: Draws) -> np.ndarray:
        image = self.pixels(image)
        steps = [
            (kernels.brightness, self.brightness),
            (kernels.contrast, self.contrast),
            (kernels.color, self.saturation),
        ]
        if self.hue != (0, 0):
            steps.append((kernels.hue, self.hue))  # type: ignore[arg-type]
        while steps:
            adjust, span = steps.pop(draws.below(len(steps)))
            if span != (1, 1):
                image = adjust(image, draws.uniform(*span))
        return image
