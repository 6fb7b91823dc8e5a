"""Lays one image or four on a canvas, which is zoomed and shifted into the output."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...base.errors import ConfigError, UnreadableImageError
from ...sampling.draws import Draws
from ...steps.base import Size, Step
from ...steps.collage import Collage, Tile
from ...steps.geometric import Box, Crop, ResizeThenCrop
from ..geometry import pick_interpolation
from ..placing import Placement, Placing, scaled_by
from ..row_targets import RowTargets
from .slivers import without_slivers


class Scene(NamedTuple):
    """Where the canvas and each sample's image lie, in the output's pixels."""

    centre: tuple[float, float]  # of the canvas, as y and x
    canvas: Box
    placements: Sequence[Placement]
    interpolation: str


@dataclass(eq=False)
class RandomScaleShift(Placing):
    """YOLO's without the mosaic: fits the image inside, scales it, and moves it by up to `shift` of the size."""

    stream = "RandomScaleShift"

    scale: tuple[float, float]
    shift: float

    def scene(self, sizes: Sequence[Size], draws: Draws) -> Scene:
        factor = draws.uniform(*self.scale)
        centre = self._draw_centre(draws)
        image = _centred(scaled_by(sizes[0], self.fitting_factor(sizes[0]) * factor), centre)
        canvas = _centred(scaled_by(self.size, factor), centre)
        interpolation = pick_interpolation(self.interpolation, draws)
        return Scene(centre, Box(canvas.top, canvas.left, *canvas.scaled), [image], interpolation)

    def tiles(self, scene: Scene, sizes: Sequence[Size], frame: Box | None) -> list[Tile]:
        """What shows of each image within this frame, with its place counted from the output's corner."""
        tiles = []
        for sample, placement in enumerate(scene.placements):
            if frame and (shown := placement.shown_in(frame)):
                resize = ResizeThenCrop(scene.interpolation, self.antialias, sizes[sample], placement.scaled, shown)
                tiles.append(Tile(sample, [resize], placement.top + shown.top, placement.left + shown.left))
        return tiles

    def frame(self, scene: Scene) -> Box | None:
        """The part of the output that the canvas covers."""
        top, left, rows, columns = scene.canvas
        return Placement((rows, columns), top, left).part_in(Box(0, 0, *self.size))

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        scene = self.scene([size], draws)
        return self.placed(size, scene.placements[0], scene.interpolation)

    def steps_and_targets(self, size: Any, draws: Draws, targets: RowTargets) -> tuple[list[Step], RowTargets]:
        resize, *others = steps = self.steps(size, draws)
        return steps, without_slivers(targets, resize).after(others)

    def antialiased_reduction(self, size: Size) -> float:
        return 1 / (self.fitting_factor(size) * max(self.scale[0], 1e-3)) + 1 if self.antialias else 1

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

    def scene(self, sizes: Sequence[Size], draws: Draws) -> Scene:
        height, width = self.size
        factor = draws.uniform(*self.scale)
        y, x = self._draw_centre(draws)
        canvas = Box(round(y - height * factor), round(x - width * factor), *scaled_by(self.size, 2 * factor))
        meeting_y = round(y + height * factor * draws.uniform(-0.5, 0.5))
        meeting_x = round(x + width * factor * draws.uniform(-0.5, 0.5))
        placements = []
        for sample, own_size in enumerate(sizes[: self.samples_a_row]):
            rows, columns = scaled = scaled_by(own_size, self.fitting_factor(own_size) * factor)
            is_below, is_right = divmod(sample, 2)
            placements.append(
                Placement(scaled, meeting_y - rows * (1 - is_below), meeting_x - columns * (1 - is_right))
            )
        return Scene((y, x), canvas, placements, pick_interpolation(self.interpolation, draws))

    def steps(self, size: Any, draws: Draws) -> list[Step]:
        scene = self.scene(sizes_of(size, self.samples_a_row), draws)
        return [Collage(self.size, self.tiles(scene, size, self.frame(scene)))]

    def steps_and_targets(self, size: Any, draws: Draws, targets: RowTargets) -> tuple[list[Step], RowTargets]:
        (collage,) = self.steps(size, draws)
        assert isinstance(collage, Collage)
        own = [without_slivers(targets.of_sample(tile.sample), *tile.steps) for tile in collage.tiles]
        return [collage], joined(targets, own, collage.tiles, self.size)


def sizes_of(size: Any, samples: int) -> list[Size]:
    """The sizes of a row's images, for an operation that needs so many."""
    if samples > 1 and not isinstance(size, list):
        raise ConfigError(
            "a mosaic takes its other images from the loader. Give create_loader one of our datasets and this list, "
            "with the mosaic straight after Decode, or pass mosaic_prob=0."
        )
    return size if isinstance(size, list) else [size]


def joined(targets: RowTargets, own: Sequence[RowTargets], tiles: Sequence[Tile], size: Size) -> RowTargets:
    """The targets of a canvas of this size, from each tile's own."""
    if not tiles:
        return replace(targets.after([Crop(Box(-size[0], -size[1], *size))]), size=size)
    try:
        return targets.joined(own, [(tile.top, tile.left) for tile in tiles], size)
    except UnreadableImageError as error:  # a second image, which is counted among the tiles
        error.sample_in_row = tiles[error.sample_in_row].sample
        raise


def _centred(scaled: Size, centre: tuple[float, float]) -> Placement:
    return Placement(scaled, round(centre[0] - scaled[0] / 2), round(centre[1] - scaled[1] / 2))
