"""Random changes of colour."""

from dataclasses import dataclass

from ..sampling.draws import Draws
from . import filters
from .filters import Edit, EditingOperation
from .operation import Size


@dataclass(eq=False)
class ColorJitter(EditingOperation):
    """Draws each factor from its range, and applies the four in a random order."""

    stream = "ColorJitter"

    brightness: tuple[float, float]
    contrast: tuple[float, float]
    saturation: tuple[float, float]
    hue: tuple[float, float] = (0.0, 0.0)

    def params(self, size: Size, draws: Draws) -> list[Edit]:
        left = [
            Edit(filters.brightness, self.brightness),
            Edit(filters.contrast, self.contrast),
            Edit(filters.color, self.saturation),
            *([Edit(filters.hue, self.hue)] if self.hue != (0, 0) else []),
        ]
        edits = []
        while left:
            adjust, span = left.pop(draws.below(len(left)))
            if span != (1, 1):
                edits.append(Edit(adjust, (draws.uniform(*span),)))
        return edits


@dataclass(eq=False)
class Sometimes(EditingOperation):
    """Another operation, with a chance."""

    prob: float
    operation: EditingOperation

    @property
    def stream(self) -> str:  # type: ignore[override]
        return self.operation.stream

    def params(self, size: Size, draws: Draws) -> list[Edit]:
        return self.operation.params(size, draws) if draws.uniform() < self.prob else []


@dataclass(eq=False)
class Grayscale(EditingOperation):
    """Keeps the number of channels."""

    stream = "Grayscale"

    def params(self, size: Size, draws: Draws) -> list[Edit]:
        return [Edit(filters.color, (0.0,))]


@dataclass(eq=False)
class GaussianBlur(EditingOperation):
    stream = "GaussianBlur"

    sigma: tuple[float, float]

    def params(self, size: Size, draws: Draws) -> list[Edit]:
        return [Edit(filters.gaussian_blur, (draws.uniform(*self.sigma),))]


@dataclass(eq=False)
class Solarize(EditingOperation):
    """Inverts the brighter half of the levels."""

    stream = "Solarize"

    def params(self, size: Size, draws: Draws) -> list[Edit]:
        return [Edit(filters.solarize, (128,))]
