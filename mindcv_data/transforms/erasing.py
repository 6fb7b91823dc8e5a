"""Random erasing, on normalised images with channels first."""

import functools
import math
import statistics
from dataclasses import dataclass

import numpy as np

from ..base.errors import ConfigError
from ..sampling.draws import Draws, draws_of
from ..steps.base import Size, Step
from ..steps.geometric import Box
from ..steps.planes import Erase
from .operation import Operation


@functools.cache
def _normal_quantiles() -> np.ndarray:
    return np.array([statistics.NormalDist().inv_cdf((step + 0.5) / 2**16) for step in range(2**16)], np.float32)


def _normal_noise(shape: tuple[int, ...], seed: int) -> np.ndarray:
    # NumPy keeps a bit generator's raw stream fixed between releases, but not its distributions.
    size = math.prod(shape)
    bits = np.random.PCG64(seed).random_raw(-(-size // 4))
    return _normal_quantiles().take(bits.view(np.uint16)[:size]).reshape(shape)


@dataclass(eq=False)
class RandomErasing(Operation):
    """With chance `prob`, fills 1 to `count` boxes that share an area drawn from `scale`."""

    stream = "RandomErasing"
    takes = ("planes",)
    gives = "planes"

    prob: float
    scale: tuple[float, float]
    ratio: tuple[float, float]
    mode: str  # const: `value`; rand: one random colour a box; pixel: noise
    value: tuple[float, ...]
    count: int
    max_attempts: int
    # The mean and std of an image that will be normalised later, so that the fill then comes out the same.
    pending: tuple[tuple[float, ...], tuple[float, ...]] | None = None

    def accept(self, image: np.ndarray) -> np.ndarray:
        if image.ndim != 3 or len(image) != len(self.value):
            raise ConfigError(f"RandomErasing got an image of shape {image.shape}. Put it after HWC2CHW.")
        return image.copy()  # which Erase may write to

    def size_of(self, image: np.ndarray) -> tuple[int, ...]:
        return image.shape[1:]

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        if draws.uniform() >= self.prob:
            return []
        count = 1 + draws.below(self.count)
        steps: list[Step] = []
        for _ in range(count):
            if box := self._box(size, count, draws):
                steps.append(Erase(box, self._fill(box, draws)))
        return steps

    def run_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """In place: on the array path, the planes have just been made."""
        for image, draws in zip(images, draws_of(keys), strict=True):
            for step in self.steps(image.shape[1:], draws):
                step.apply(image)
        return images

    def _box(self, size: Size, count: int, draws: Draws) -> Box | None:
        height, width = size
        for _ in range(self.max_attempts):
            area = height * width * draws.uniform(*self.scale) / count
            aspect = math.exp(draws.uniform(math.log(self.ratio[0]), math.log(self.ratio[1])))
            rows = round(math.sqrt(area * aspect))
            columns = round(math.sqrt(area / aspect))
            if rows < height and columns < width:
                return Box(draws.below(height - rows + 1), draws.below(width - columns + 1), rows, columns)
        return None

    def _fill(self, box: Box, draws: Draws) -> np.ndarray:
        channels = len(self.value)
        if self.mode == "const":
            fill = np.array(self.value)[:, None, None]
        elif self.mode == "pixel":
            fill = _normal_noise((channels, box.rows, box.columns), draws.bits())
        else:
            fill = _normal_noise((channels, 1, 1), draws.bits())
        if self.pending is None:
            return fill
        mean, std = np.reshape(self.pending, (2, -1, 1, 1))
        return np.rint(fill * std + mean).clip(0, 255)
