"""The geometry of segmentation and detection: operations that scale an image and place it on a canvas."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from ..sampling.draws import Draws
from ..steps.base import Size, Step
from ..steps.geometric import Box, Crop, ResizeThenCrop
from .geometry import pick_interpolation
from .operation import Operation


class Placement(NamedTuple):
    """An image that is resized to `scaled` and laid with its corner at `top` and `left` of a canvas."""

    scaled: Size
    top: int
    left: int

    def part_in(self, frame: Box) -> Box | None:
        """Where on the canvas the image lies within this frame."""
        top = max(frame.top, self.top)
        left = max(frame.left, self.left)
        bottom = min(frame.top + frame.rows, self.top + self.scaled[0])
        right = min(frame.left + frame.columns, self.left + self.scaled[1])
        if bottom <= top or right <= left:
            return None
        return Box(top, left, bottom - top, right - left)

    def shown_in(self, frame: Box) -> Box | None:
        """The same part, counted from the image's own corner."""
        part = self.part_in(frame)
        return part and Box(part.top - self.top, part.left - self.left, part.rows, part.columns)


def scaled_by(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


@dataclass(eq=False)
class Placing(Operation):
    """Makes a canvas of `size`. Only the part of a file that shows is decoded, and it is resampled once."""

    resizes_first = True

    size: Size
    fill: tuple[float, ...]
    interpolation: str
    antialias: bool

    def fitting_factor(self, size: Size) -> float:
        return min(self.size[0] / size[0], self.size[1] / size[1])

    def placed(self, size: Size, placement: Placement, interpolation: str) -> list[Step]:
        shown = placement.shown_in(Box(0, 0, *self.size))
        if shown is None:  # any part will do, since it is cropped away
            shown = Box(0, 0, 1, 1)
        resize = ResizeThenCrop(interpolation, self.antialias, size, placement.scaled, shown)
        canvas = Box(-placement.top - shown.top, -placement.left - shown.left, *self.size)
        if canvas == (0, 0, shown.rows, shown.columns):
            return [resize]
        return [resize, Crop(canvas, self.fill)]


@dataclass(eq=False)
class FitInside(Placing):
    """Keeps the whole image and its aspect, and pads the rest.

    It lies at the top left, or as a `letterbox` in the centre, and then it is never enlarged.
    """

    letterbox: bool

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        scaled = self.fitted(size)
        return self.placed(size, Placement(scaled, *self.corner(scaled)), self._interpolation_for(size))

    def antialiased_reduction(self, size: Size) -> float:
        return 1 / self.fitting_factor(size) + 1 if self.antialias else 1  # with room for rounding

    def fitted(self, size: Size) -> Size:
        factor = self.fitting_factor(size)
        return scaled_by(size, min(factor, 1) if self.letterbox else factor)

    def corner(self, scaled: Size) -> tuple[int, int]:
        if self.letterbox:
            return (self.size[0] - scaled[0]) // 2, (self.size[1] - scaled[1]) // 2
        return 0, 0

    def _interpolation_for(self, size: Size) -> str:
        return self.interpolation


@dataclass(eq=False)
class YoloLetterbox(FitInside):
    """The long side becomes the size, up or down, as it does in YOLO's training. The other is rounded down."""

    averages_areas: bool  # where it shrinks

    def fitted(self, size: Size) -> Size:
        factor = min(map(Fraction, self.size, size))  # a float could leave the long side a pixel short
        return max(1, int(size[0] * factor)), max(1, int(size[1] * factor))

    def _interpolation_for(self, size: Size) -> str:
        if self.averages_areas and self.fitting_factor(size) < 1:
            return "area"
        return self.interpolation


@dataclass(eq=False)
class RandomZoom(Operation):
    """Zooms the image from the size that `fit` gives it. Where it then overflows, it is cropped anywhere."""

    stream = "RandomZoom"
    resizes_first = True

    fit: FitInside
    interpolation: str
    scale: tuple[float, float]

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        fit = self.fit
        scaled = scaled_by(fit.fitted(size), draws.uniform(*self.scale))
        corner = []
        for side, room, usual in zip(scaled, fit.size, fit.corner(scaled), strict=True):
            corner.append(-draws.below(side - room + 1) if side > room else usual)
        return fit.placed(size, Placement(scaled, *corner), pick_interpolation(self.interpolation, draws))

    def antialiased_reduction(self, size: Size) -> float:
        if not self.fit.antialias:
            return 1
        return max(self.fit.antialiased_reduction(size), 1) / max(self.scale[0], 1e-3)


@dataclass(eq=False)
class RandomScaleCrop(Placing):
    """DeepLab's: scales by a factor from `scale`, pads below and right if need be, and crops at a uniform place."""

    stream = "RandomScaleCrop"

    scale: tuple[float, float]

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        rows, columns = scaled = scaled_by(size, draws.uniform(*self.scale))
        top = draws.below(max(rows - self.size[0], 0) + 1)
        left = draws.below(max(columns - self.size[1], 0) + 1)
        return self.placed(size, Placement(scaled, -top, -left), pick_interpolation(self.interpolation, draws))

    def antialiased_reduction(self, size: Size) -> float:
        return 1 / max(self.scale[0], 1e-3) + 1 if self.antialias else 1
