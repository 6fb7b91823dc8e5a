"""The geometry of segmentation and detection: operations that scale an image and place it on a canvas."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import ConfigError
from ..sampling.draws import Draws
from ..steps.base import Size, Step
from ..steps.collage import Collage, Tile
from ..steps.geometric import Box, Crop, ResizeThenCrop
from .geometry import pick_interpolation
from .operation import Operation
from .row_targets import RowTargets

YOLO_GREY = 114

# A box stays in a mosaic if it has more pixels each way and more of its area than these, and a smaller aspect.
_LEAST_PIXELS = 2
_LEAST_AREA_SHARE = 0.1
_MOST_ASPECT = 20


class _Placement(NamedTuple):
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


def _scaled(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


@dataclass(eq=False)
class Placing(Operation):
    """Makes a canvas of `size`. Only the part of a file that shows is decoded, and it is resampled once."""

    resizes_first = True

    size: Size
    fill: tuple[float, ...]
    interpolation: str
    antialias: bool

    def _fitting_factor(self, size: Size) -> float:
        return min(self.size[0] / size[0], self.size[1] / size[1])

    def placed(self, size: Size, placement: _Placement, interpolation: str) -> list[Step]:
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
        return self.placed(size, _Placement(scaled, *self.corner(scaled)), self._interpolation_for(size))

    def antialiased_reduction(self, size: Size) -> float:
        return 1 / self._fitting_factor(size) + 1 if self.antialias else 1  # with room for rounding

    def fitted(self, size: Size) -> Size:
        factor = self._fitting_factor(size)
        return _scaled(size, min(factor, 1) if self.letterbox else factor)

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
        if self.averages_areas and self._fitting_factor(size) < 1:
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
        scaled = _scaled(fit.fitted(size), draws.uniform(*self.scale))
        corner = []
        for side, room, usual in zip(scaled, fit.size, fit.corner(scaled), strict=True):
            corner.append(-draws.below(side - room + 1) if side > room else usual)
        return fit.placed(size, _Placement(scaled, *corner), pick_interpolation(self.interpolation, draws))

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
        rows, columns = scaled = _scaled(size, draws.uniform(*self.scale))
        top = draws.below(max(rows - self.size[0], 0) + 1)
        left = draws.below(max(columns - self.size[1], 0) + 1)
        return self.placed(size, _Placement(scaled, -top, -left), pick_interpolation(self.interpolation, draws))

    def antialiased_reduction(self, size: Size) -> float:
        return 1 / max(self.scale[0], 1e-3) + 1 if self.antialias else 1


@dataclass(eq=False)
class RandomScaleShift(Placing):
    """YOLO's without the mosaic: fits the image inside, scales it, and moves it by up to `shift` of the size."""

    stream = "RandomScaleShift"

    scale: tuple[float, float]
    shift: float

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        rows, columns = scaled = _scaled(size, self._fitting_factor(size) * draws.uniform(*self.scale))
        y, x = self._draw_centre(draws)
        placement = _Placement(scaled, round(y - rows / 2), round(x - columns / 2))
        return self.placed(size, placement, pick_interpolation(self.interpolation, draws))

    def steps_and_targets(self, size: Any, draws: Draws, targets: RowTargets) -> tuple[list[Step], RowTargets]:
        steps = self.steps(size, draws)
        return steps, _without_slivers(targets, steps[0]).after(steps)

    def antialiased_reduction(self, size: Size) -> float:
        return 1 / (self._fitting_factor(size) * max(self.scale[0], 1e-3)) + 1 if self.antialias else 1

    def _draw_centre(self, draws: Draws) -> tuple[float, float]:
        y, x = (side * draws.uniform(0.5 - self.shift, 0.5 + self.shift) for side in self.size)
        return y, x


@dataclass(eq=False)
class Mosaic(RandomScaleShift):
    """YOLO's: four images meet at a random point of a canvas of twice the size, which is then scaled and shifted.

    The three others come from the epoch's order, so they are the same on any ranks and after a resume.
    """

    stream = "Mosaic"
    samples_a_row = 4
    resizes_first = False

    off_epoch: int | None = None

    def in_epoch(self, epoch: int) -> Operation:
        if self.off_epoch is None or epoch < self.off_epoch:
            return self
        return RandomScaleShift(self.size, self.fill, self.interpolation, self.antialias, self.scale, self.shift)

    def steps(self, size: Any, draws: Draws) -> list[Step]:
        if not isinstance(size, list):
            raise ConfigError(
                "a mosaic takes its other images from the loader. Give create_loader one of our datasets and this "
                "list, with the mosaic straight after Decode, or pass mosaic_off_epoch=0."
            )
        height, width = self.size
        factor = draws.uniform(*self.scale)
        y, x = self._draw_centre(draws)
        canvas = _Placement(_scaled(self.size, 2 * factor), round(y - height * factor), round(x - width * factor))
        frame = canvas.part_in(Box(0, 0, height, width))
        meeting_y = round(y + height * factor * draws.uniform(-0.5, 0.5))
        meeting_x = round(x + width * factor * draws.uniform(-0.5, 0.5))
        interpolation = pick_interpolation(self.interpolation, draws)
        tiles = []
        for sample, own_size in enumerate(size):
            rows, columns = scaled = _scaled(own_size, self._fitting_factor(own_size) * factor)
            is_below, is_right = divmod(sample, 2)
            placement = _Placement(scaled, meeting_y - rows * (1 - is_below), meeting_x - columns * (1 - is_right))
            if frame and (shown := placement.shown_in(frame)):
                resize = ResizeThenCrop(interpolation, self.antialias, own_size, scaled, shown)
                tiles.append(Tile(sample, [resize], placement.top + shown.top, placement.left + shown.left))
        return [Collage(self.size, round(self.fill[0]), tiles)]

    def steps_and_targets(self, size: Any, draws: Draws, targets: RowTargets) -> tuple[list[Step], RowTargets]:
        (collage,) = self.steps(size, draws)
        assert isinstance(collage, Collage)
        if not targets.moving:
            return [collage], replace(targets, size=self.size)
        samples = [targets, *targets.partners]
        tiles = [_without_slivers(samples[tile.sample], tile.steps[0]).after(tile.steps) for tile in collage.tiles]
        corners = [(tile.top, tile.left) for tile in collage.tiles]
        if not tiles:
            return [collage], targets.after([Crop(Box(-self.size[0], -self.size[1], *self.size))])
        return [collage], targets.joined(tiles, corners, self.size)


def _without_slivers(targets: RowTargets, resize: Step) -> RowTargets:
    """Without the boxes of which this step would leave too little to learn from."""
    objects = targets.objects
    if objects is None or not len(objects.boxes):
        return targets
    (scale_x, _, shift_x), (_, scale_y, shift_y), _ = resize.matrix().tolist()
    height, width = resize.output_size(objects.size)
    whole = objects.boxes.reshape(-1, 2, 2) * (scale_x, scale_y) + (shift_x, shift_y)
    shown = np.minimum(np.maximum(whole, 0), (width, height))
    sides = shown[:, 1] - shown[:, 0]
    shorter = sides.min(axis=1)
    keeps_area = sides.prod(axis=1) > _LEAST_AREA_SHARE * (whole[:, 1] - whole[:, 0]).prod(axis=1)
    kept = (shorter > _LEAST_PIXELS) & keeps_area & (sides.max(axis=1) < _MOST_ASPECT * shorter)
    return targets.keeping(kept | objects.are_lines())
