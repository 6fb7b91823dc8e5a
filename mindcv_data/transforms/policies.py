"""RandAugment, AutoAugment, TrivialAugment and AugMix: which operations an image gets, and how strongly."""

import json
from dataclasses import dataclass
from importlib import resources

import cv2
import numpy as np

from ..images.modes import with_channels
from ..sampling.draws import Draws
from .base import Transform
from .operations import OPERATIONS, WIDE_OPERATIONS, Canvas

# The policies that the AutoAugment and DeiT III papers publish, and timm's sets and weights of operations.
TABLES = json.loads(resources.files(__package__).joinpath("policy_tables.json").read_bytes())

Step = tuple[str, float]  # an operation, and its magnitude over 10
_WIDE_NAMES = tuple(WIDE_OPERATIONS)


def _strength(magnitude: float, std: float, highest: float, draws: Draws) -> float:
    if std > 100:
        magnitude = draws.uniform(0, magnitude)
    elif std:
        magnitude += std * draws.normal()
    return min(max(magnitude, 0), highest) / 10


def _run(steps: list[Step], image: np.ndarray, draws: Draws, canvas: Canvas) -> np.ndarray:
    for name, t in steps:
        image = OPERATIONS[name](image, t, draws, canvas)
    return image


@dataclass(eq=False)
class RandAugment(Transform):
    magnitude: float
    count: int
    prob: float
    magnitude_std: float
    magnitude_max: float
    operations: str  # a set or a weighting in the tables
    canvas: Canvas

    def choose(self, draws: Draws) -> list[Step]:
        if self.operations in TABLES["op_sets"]:
            names = TABLES["op_sets"][self.operations]
            chosen = [names[draws.below(len(names))] for _ in range(self.count)]
        else:
            weights, chosen = dict(TABLES["op_weights"][self.operations]), []
            for _ in range(self.count):
                chosen.append(list(weights)[draws.weighted(list(weights.values()))])
                del weights[chosen[-1]]
        return [
            (name, _strength(self.magnitude, self.magnitude_std, self.magnitude_max, draws))
            for name in chosen
            if draws.uniform() < self.prob
        ]

    def apply(self, image: np.ndarray, draws: Draws) -> np.ndarray:
        return _run(self.choose(draws), self.pixels(image), draws, self.canvas)


@dataclass(eq=False)
class AutoAugment(Transform):
    policy: str
    magnitude_std: float
    canvas: Canvas

    def choose(self, draws: Draws) -> list[Step]:
        rows = TABLES["policies"][self.policy]
        return [
            (name, _strength(magnitude, self.magnitude_std, 10, draws))
            for name, prob, magnitude in rows[draws.below(len(rows))]
            if draws.uniform() < prob
        ]

    def apply(self, image: np.ndarray, draws: Draws) -> np.ndarray:
        return _run(self.choose(draws), self.pixels(image), draws, self.canvas)


@dataclass(eq=False)
class TrivialAugmentWide(Transform):
    strengths: int  # the weakest this many of the 31
    canvas: Canvas

    def choose(self, draws: Draws) -> Step:
        return _WIDE_NAMES[draws.below(len(_WIDE_NAMES))], draws.below(self.strengths) / 30

    def apply(self, image: np.ndarray, draws: Draws) -> np.ndarray:
        name, t = self.choose(draws)
        return WIDE_OPERATIONS[name](self.pixels(image), t, draws, self.canvas)


@dataclass(eq=False)
class AugMix(Transform):
    magnitude: float
    width: int
    depth: int  # 0 for 1 to 3 at random
    alpha: float
    canvas: Canvas

    def choose(self, draws: Draws) -> list[tuple[float, list[Step]]]:
        """Each chain with its weight in the result; the first is the untouched image."""
        names = TABLES["op_sets"]["augmix"]
        kept, mixed = draws.dirichlet(self.alpha, 2)
        chains: list[tuple[float, list[Step]]] = [(kept, [])]
        for weight in draws.dirichlet(self.alpha, self.width):
            depth = self.depth or 1 + draws.below(3)
            steps = [
                (names[draws.below(len(names))], min(1, draws.uniform(0, self.magnitude) / 10)) for _ in range(depth)
            ]
            chains.append((mixed * weight, steps))
        return chains

    def apply(self, image: np.ndarray, draws: Draws) -> np.ndarray:
        image = self.pixels(image)
        total = np.zeros(image.shape, np.float32)
        for weight, steps in self.choose(draws):
            total += _run(steps, image, draws, self.canvas) * np.float32(weight)
        return with_channels(cv2.convertScaleAbs(total))
