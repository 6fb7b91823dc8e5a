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
