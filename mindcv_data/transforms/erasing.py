"""Random erasing, on normalised images with channels first."""

import functools
import math
import statistics
from dataclasses import dataclass

import numpy as np

from ..errors import ConfigError
from ..sampling.draws import Draws
from .base import Transform


@functools.cache
def _normal_quantiles() -> np.ndarray:
    return np.array([statistics.NormalDist().inv_cdf((step + 0.5) / 2**16) for step in range(2**16)], np.float32)


def _normal_noise(shape: tuple[int, ...], draws: Draws) -> np.ndarray:
    # NumPy keeps a bit generator's raw stream fixed between releases, but not its distributions.
    size = math.prod(shape)
    bits = np.random.PCG64(draws.bits()).random_raw(-(-size // 4))
    return _normal_quantiles().take(bits.view(np.uint16)[:size]).reshape(shape)


@dataclass(eq=False)
class RandomErasing(Transform):
    """With chance `prob`, fills 1 to `count` boxes that share an area drawn from `scale`."""

    prob: float
    scale: tuple[float, float]
    ratio: tuple[float, float]
    mode: str  # const: `value`; rand: one random colour a box; pixel: noise
    value: tuple[float, ...]
    count: int
    max_attempts: int
    # The mean and std of an image that will be normalised later, so that the fill then comes out the same.
    pending: tuple[tuple[float, ...], tuple[float, ...]] | None = None

    def apply(self, image: np.ndarray, draws: Draws) -> np.ndarray:
        image = image.copy()
        self.erase(image, draws)
        return image

    def erase(self, image: np.ndarray, draws: Draws) -> None:
        if image.ndim != 3 or len(image) != len(self.value):
            raise ConfigError(f"RandomErasing got an image of shape {image.shape}. Put it after HWC2CHW.")
        if draws.uniform() >= self.prob:
            return
        channels, height, width = image.shape
        count = 1 + draws.below(self.count)
        for _ in range(count):
            for _ in range(self.max_attempts):
                area = height * width * draws.uniform(*self.scale) / count
                aspect = math.exp(draws.uniform(math.log(self.ratio[0]), math.log(self.ratio[1])))
                rows, columns = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
                if rows < height and columns < width:
                    top, left = draws.below(height - rows + 1), draws.below(width - columns + 1)
                    image[:, top : top + rows, left : left + columns] = self._fill((channels, rows, columns), draws)
                    break

    def _fill(self, shape: tuple[int, int, int], draws: Draws) -> np.ndarray:
        if self.mode == "const":
            fill = np.reshape(self.value, (-1, 1, 1))
        else:
            fill = _normal_noise(shape if self.mode == "pixel" else (shape[0], 1, 1), draws)
        if self.pending is None:
            return fill
        mean, std = np.reshape(self.pending, (2, -1, 1, 1))
        return np.rint(fill * std + mean).clip(0, 255)
