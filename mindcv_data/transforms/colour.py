"""Random changes of colour."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..sampling.draws import Draws
from ..steps import colour, filters
from ..steps.base import Size, Step
from .operation import Operation

Range = tuple[float, float]

_BLUR_SIDES = (3, 5, 7)
_CLAHE_LIMITS = (1, 4)


@dataclass(eq=False)
class ColorJitter(Operation):
    """Draws each factor from its range, and applies the four in a random order."""

    stream = "ColorJitter"

    brightness: Range
    contrast: Range
    saturation: Range
    hue: Range = (0.0, 0.0)

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        left: list[tuple[Callable[[float], Step], Range]] = [
            (colour.Brightness, self.brightness),
            (colour.Contrast, self.contrast),
            (colour.Saturation, self.saturation),
        ]
        if self.hue != (0, 0):
            left.append((colour.Hue, self.hue))
        steps = []
        while left:
            step_type, factors = left.pop(draws.below(len(left)))
            if factors != (1, 1):
                steps.append(step_type(draws.uniform(*factors)))
        return steps


@dataclass(eq=False)
class Sometimes(Operation):
    """Another operation, with a chance."""

    prob: float
    operation: Operation

    @property
    def stream(self) -> str:  # type: ignore[override]
        return self.operation.stream

    def steps(self, size: Size, draws: Draws) -> Sequence[Step]:
        if draws.uniform() < self.prob:
            return self.operation.steps(size, draws)
        return []


@dataclass(eq=False)
class Grayscale(Operation):
    """Keeps the number of channels."""

    stream = "Grayscale"

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        return [colour.Saturation(0.0)]


@dataclass(eq=False)
class GaussianBlur(Operation):
    """Draws the radius from a range."""

    stream = "GaussianBlur"

    sigma: Range

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        return [colour.Blur(draws.uniform(*self.sigma))]


@dataclass(eq=False)
class Solarize(Operation):
    """Inverts the brighter half of the levels."""

    stream = "Solarize"

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        return [colour.Solarize(128)]


@dataclass(eq=False)
class RandomHsv(Operation):
    """Multiplies the hue, the saturation and the value, each by up to its gain more or less than 1."""

    stream = "RandomHsv"

    gains: tuple[float, ...]

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        return [colour.ScaleHsv(*(draws.uniform(1 - gain, 1 + gain) for gain in self.gains))]


@dataclass(eq=False)
class RandomFilters(Operation):
    """A box blur, a median blur, grey and CLAHE, each with this chance and with Albumentations' usual strengths."""

    stream = "RandomFilters"

    prob: float

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        makers: list[Callable[[], Step]] = [
            lambda: filters.BoxBlur(_BLUR_SIDES[draws.below(len(_BLUR_SIDES))]),
            lambda: filters.MedianBlur(_BLUR_SIDES[draws.below(len(_BLUR_SIDES))]),
            lambda: colour.Saturation(0.0),
            lambda: filters.Clahe(draws.uniform(*_CLAHE_LIMITS)),
        ]
        return [make() for make in makers if draws.uniform() < self.prob]


@dataclass(eq=False)
class ToBgr(Operation):
    """Puts blue first, for weights that were trained on OpenCV's order."""

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        return [colour.ReverseChannels()]
