"""RandAugment, AutoAugment, TrivialAugment and AugMix: which operations an image gets, and how strongly."""

import json
import math
from dataclasses import dataclass, field
from importlib import resources

import cv2
import numpy as np

from ..base.errors import ConfigError
from ..images.modes import with_channels
from ..sampling.draws import Draws
from ..steps.base import Size, Step
from ..steps.running import Work, run_steps
from .magnitudes import EDITS, WIDE_EDITS, Canvas
from .operation import Operation

# The policies that the AutoAugment and DeiT III papers publish, and timm's sets and weights of operations.
TABLES = json.loads(resources.files(__package__).joinpath("policy_tables.json").read_bytes())

Choice = tuple[str, float]  # the name of an edit, and its magnitude over 10
_WIDE_NAMES = tuple(WIDE_EDITS)


def _strength(magnitude: float, std: float, highest: float, draws: Draws) -> float:
    if std > 100:
        magnitude = draws.uniform(0, magnitude)
    elif std:
        magnitude += std * draws.normal()
    return min(max(magnitude, 0), highest) / 10


def _steps_of(choices: list[Choice], size: Size, draws: Draws, canvas: Canvas) -> list[Step]:
    return [EDITS[name](size, t, draws, canvas) for name, t in choices]


@dataclass(eq=False)
class RandAugment(Operation):
    """Up to `count` edits from a set, each with a chance, at about one magnitude."""

    stream = "RandAugment"

    magnitude: float
    count: int
    prob: float
    magnitude_std: float
    magnitude_max: float
    operations: str  # a set or a weighting in the tables
    canvas: Canvas

    def choose(self, draws: Draws) -> list[Choice]:
        if self.operations in TABLES["op_sets"]:
            names = TABLES["op_sets"][self.operations]
            chosen = [names[draws.below(len(names))] for _ in range(self.count)]
        else:
            weights = dict(TABLES["op_weights"][self.operations])
            chosen = []
            for _ in range(self.count):
                chosen.append(list(weights)[draws.weighted(list(weights.values()))])
                del weights[chosen[-1]]
        return [
            (name, _strength(self.magnitude, self.magnitude_std, self.magnitude_max, draws))
            for name in chosen
            if draws.uniform() < self.prob
        ]

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        return _steps_of(self.choose(draws), size, draws, self.canvas)


@dataclass(eq=False)
class AutoAugment(Operation):
    """One row of a published policy."""

    stream = "AutoAugment"

    policy: str
    magnitude_std: float
    canvas: Canvas

    def choose(self, draws: Draws) -> list[Choice]:
        rows = TABLES["policies"][self.policy]
        return [
            (name, _strength(magnitude, self.magnitude_std, 10, draws))
            for name, prob, magnitude in rows[draws.below(len(rows))]
            if draws.uniform() < prob
        ]

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        return _steps_of(self.choose(draws), size, draws, self.canvas)


@dataclass(eq=False)
class TrivialAugmentWide(Operation):
    """One edit, at a uniformly drawn strength."""

    stream = "TrivialAugmentWide"

    strengths: int  # the weakest this many of the 31
    canvas: Canvas

    def choose(self, draws: Draws) -> Choice:
        return _WIDE_NAMES[draws.below(len(_WIDE_NAMES))], draws.below(self.strengths) / 30

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        name, t = self.choose(draws)
        edit = WIDE_EDITS[name]
        if edit:
            return [edit(size, t, draws, self.canvas)]
        return []


@dataclass(slots=True)
class Blend(Step):
    """The weighted sum of the image after each of several lists of steps."""

    weights: list[float]
    branches: list[list[Step]]

    def apply(self, image: np.ndarray) -> np.ndarray:
        works = [Work(image, list(steps)) for steps in self.branches]
        run_steps(works)
        total = np.zeros(image.shape, np.float32)
        for weight, work in zip(self.weights, works, strict=True):
            total += work.image * np.float32(weight)
        return with_channels(cv2.convertScaleAbs(total))

    def matrix(self) -> np.ndarray:
        raise ConfigError("AugMix adds up differently warped images, which no target can follow. Use another policy.")


@dataclass(eq=False)
class AugMix(Operation):
    """A blend of the image with `width` chains of edits."""

    stream = "AugMix"

    magnitude: float
    width: int
    depth: int  # 0 for 1 to 3 at random
    alpha: float
    canvas: Canvas
    magnitude_std: float = field(default=math.inf, repr=False)

    def choose(self, draws: Draws) -> list[tuple[float, list[Choice]]]:
        """Each chain with its weight in the result; the first is the untouched image."""
        names = TABLES["op_sets"]["augmix"]
        kept, mixed = draws.dirichlet(self.alpha, 2)
        chains: list[tuple[float, list[Choice]]] = [(kept, [])]
        for weight in draws.dirichlet(self.alpha, self.width):
            depth = self.depth or 1 + draws.below(3)
            choices = [
                (names[draws.below(len(names))], _strength(self.magnitude, self.magnitude_std, 10, draws))
                for _ in range(depth)
            ]
            chains.append((mixed * weight, choices))
        return chains

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        chains = self.choose(draws)
        weights = [weight for weight, _ in chains]
        return [Blend(weights, [_steps_of(choices, size, draws, self.canvas) for _, choices in chains])]
