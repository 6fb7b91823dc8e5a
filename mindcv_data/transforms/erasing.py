"""Random erasing, on normalised images with channels first."""

import functools
import math
import statistics
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import ConfigError
from ..kernel import Instruction
from ..sampling.draws import Draws
from .operation import Operation, Size


@functools.cache
def _normal_quantiles() -> np.ndarray:
    return np.array([statistics.NormalDist().inv_cdf((step + 0.5) / 2**16) for step in range(2**16)], np.float32)


def _normal_noise(shape: tuple[int, ...], seed: int) -> np.ndarray:
    # NumPy keeps a bit generator's raw stream fixed between releases, but not its distributions.
    size = math.prod(shape)
    bits = np.random.PCG64(seed).random_raw(-(-size // 4))
    return _normal_quantiles().take(bits.view(np.uint16)[:size]).reshape(shape)


class Hole(NamedTuple):
    top: int
    left: int
    rows: int
    columns: int
    noise_seed: int


@dataclass(eq=False)
class RandomErasing(Operation[list[Hole]]):
    """With chance `prob`, fills 1 to `count` boxes that share an area drawn from `scale`."""

    stream = "RandomErasing"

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
        return image.transpose(1, 2, 0)

    def params(self, size: Size, draws: Draws) -> list[Hole]:
        if draws.uniform() >= self.prob:
            return []
        (height, width), count, holes = size, 1 + draws.below(self.count), []
        for _ in range(count):
            for _ in range(self.max_attempts):
                area = height * width * draws.uniform(*self.scale) / count
                aspect = math.exp(draws.uniform(math.log(self.ratio[0]), math.log(self.ratio[1])))
                rows, columns = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
                if rows < height and columns < width:
                    top, left = draws.below(height - rows + 1), draws.below(width - columns + 1)
                    holes.append(Hole(top, left, rows, columns, 0 if self.mode == "const" else draws.bits()))
                    break
        return holes

    def apply(self, image: np.ndarray, params: list[Hole]) -> np.ndarray:
        planes = image.transpose(2, 0, 1).copy()
        self.erase(planes, params)
        return planes

    def erase(self, planes: np.ndarray, holes: list[Hole]) -> None:
        for top, left, rows, columns, seed in holes:
            planes[:, top : top + rows, left : left + columns] = self._fill((len(self.value), rows, columns), seed)

    def instructions(self, holes: list[Hole], dtype: np.dtype) -> list[Instruction]:
        """What `erase` does, for the kernel."""
        return [
            ("paste", hole[:4], self._fill((len(self.value), hole.rows, hole.columns), hole.noise_seed).astype(dtype))
            for hole in holes
        ]

    def _fill(self, shape: tuple[int, int, int], seed: int) -> np.ndarray:
        if self.mode == "const":
            fill = np.array(self.value)[:, None, None]
        else:
            fill = _normal_noise(shape if self.mode == "pixel" else (shape[0], 1, 1), seed)
        if self.pending is None:
            return fill
        mean, std = np.reshape(self.pending, (2, -1, 1, 1))
        return np.rint(fill * std + mean).clip(0, 255)
