"""Turns and shears a scene, and pastes objects into it. Each file goes straight to its place in the output."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ...base.errors import ConfigError
from ...columns.objects import Objects
from ...columns.outline_drawing import Spans
from ...columns.outlines import Outlines
from ...sampling.draws import Draws
from ...steps.base import Size, Step, affine, moved_points
from ...steps.collage import Collage, Tile
from ...steps.geometric import Box, Crop, CropThenResize, Warp
from ..operation import Operation
from ..placing import scaled_by
from ..row_targets import RowTargets
from .copy_paste import CopyPaste
from .scenes import RandomScaleShift, Scene, joined, sizes_of
from .slivers import without_slivers

_FILTER_REACH = 2  # pixels
_FRACTION_BITS = 8  # of the corners that OpenCV is given


@dataclass(eq=False)
class WarpedScene(Operation):
    """What `placing` makes, with copies pasted on its canvas, and that turned and sheared about its centre."""

    placing: RandomScaleShift
    degrees: float = 0.0
    shear: float = 0.0
    copy_paste: CopyPaste | None = None

    def __post_init__(self) -> None:
        vars(self).update(stream=self.placing.stream, samples_a_row=self.placing.samples_a_row)

    def most_objects(self, of_an_image: int) -> int:
        own = super().most_objects(of_an_image)
        return self.copy_paste.most_objects(own) if self.copy_paste else own

    def steps(self, size: Any, draws: Draws) -> list[Step]:
        return self.steps_and_targets(size, draws, RowTargets((0, 0)))[0]

    def steps_and_targets(self, size: Any, draws: Draws, targets: RowTargets) -> tuple[list[Step], RowTargets]:
        placing = self.placing
        sizes = sizes_of(size, self.samples_a_row)
        scene = placing.scene(sizes, draws)
        top, left, *_ = scene.canvas
        on_canvas = [
            tile._replace(top=tile.top - top, left=tile.left - left)
            for tile in placing.tiles(scene, sizes, scene.canvas)
        ]
        to_output: Step = Crop(Box(-top, -left, *placing.size), placing.fill)
        tiles: list[Tile | None]
        if self.degrees or self.shear:
            matrix = self._draw_turn(scene, draws) @ to_output.matrix()
            to_output = Warp.by(matrix, placing.size, scene.interpolation, placing.fill)
            tiles = [self._projected(tile, matrix, None) for tile in on_canvas]
        else:
            tiles = [*placing.tiles(scene, sizes, placing.frame(scene))]
        own = [targets.of_sample(tile.sample).after(tile.steps) for tile in on_canvas]
        targets = joined(targets, own, on_canvas, scene.canvas[2:])
        if self.copy_paste:
            targets, copies = self._pasted(targets, own, on_canvas, to_output.matrix(), draws)
            tiles += copies
        return [Collage(placing.size, list(filter(None, tiles)))], without_slivers(targets, to_output)

    def _draw_turn(self, scene: Scene, draws: Draws) -> np.ndarray:
        angle = math.radians(draws.uniform(-self.degrees, self.degrees))
        cos = math.cos(angle)
        sin = math.sin(angle)
        across, down = (math.tan(math.radians(draws.uniform(-self.shear, self.shear))) for _ in range(2))
        turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        shear = np.array([[1, across, 0], [down, 1, 0], [0, 0, 1]])
        y, x = scene.centre
        return affine(1, x, 1, y) @ shear @ turn @ affine(1, -x, 1, -y)

    def _pasted(
        self, targets: RowTargets, own: Sequence[RowTargets], tiles: Sequence[Tile], to_output: np.ndarray, draws: Draws
    ) -> tuple[RowTargets, list[Tile | None]]:
        """The canvas's targets with the copies among them, and the tiles that show those."""
        assert self.copy_paste
        objects = targets.objects
        if objects is None or objects.outlines is None or len(targets.moving) > 1:
            raise ConfigError(
                "copy_paste cuts objects out by their outlines, and no other column can follow it. Give the dataset "
                "label_type='instances' and no further masks or pictures, or pass copy_paste=0."
            )
        width = objects.size[1]
        chosen = self.copy_paste.choose(objects.boxes, width, draws)
        if not chosen.any():
            return targets, []
        mirror = affine(-1, width, 1, 0)
        copies = objects.keeping(chosen).moved(mirror, objects.size)
        assert copies.outlines
        outlines = copies.outlines.moved(to_output)
        counts = [len(one.objects.boxes) for one in own if one.objects]
        sources = np.repeat(np.arange(len(tiles)), counts)[chosen]
        shown = [
            self._projected(tiles[source], to_output @ mirror, outlines.keeping(sources == source))
            for source in np.unique(sources).tolist()
        ]
        return targets.with_objects(Objects.joined([objects, copies])), shown

    def _projected(self, tile: Tile, to_output: np.ndarray, outlines: Outlines | None) -> Tile | None:
        """A tile of the canvas as one of the output: all of it, or what lies within these outlines there."""
        resize: Any = tile.steps[0]
        rows, columns = resize.output_size(resize.source)
        matrix = to_output @ affine(1, tile.left, 1, tile.top)
        corners = moved_points(_corners(Box(0, 0, rows, columns)), matrix)
        outlines = outlines and outlines.cut_to(self.placing.size)
        place = _box_round(outlines.edges.reshape(-1, 2) if outlines else corners, 0, self.placing.size)
        if place is None:
            return None
        to_place = affine(1, -place.left, 1, -place.top)
        from_file = to_place @ matrix @ resize.matrix()
        steps = self._resampling(resize.source, from_file, place[2:], resize.interpolation)
        if outlines:
            cover = Spans.of(outlines.moved(to_place), place[2:]).map(np.ones(outlines.count, np.uint8))
        else:
            cover = _filled(moved_points(corners, to_place), place[2:])
        return Tile(tile.sample, steps, place.top, place.left, cover) if steps else None

    def _resampling(self, source: Size, matrix: np.ndarray, size: Size, interpolation: str) -> list[Step] | None:
        """Decodes the part of a file that this matrix brings into an image of this size, and warps it there."""
        back = np.linalg.inv(matrix)
        box = _box_round(moved_points(_corners(Box(0, 0, *size)), back), _FILTER_REACH, source)
        if box is None:
            return None
        zoom = math.sqrt(abs(np.linalg.det(matrix)))
        if self.placing.antialias and zoom < 1:  # a warp cannot average, so this one time the file is resampled twice
            first = CropThenResize(interpolation, True, box, scaled_by(box[2:], zoom))
        else:
            first = CropThenResize("bilinear", False, box, box[2:])
        return [first, Warp.by(matrix @ np.linalg.inv(first.matrix()), size, interpolation, None)]


def _corners(box: Box) -> np.ndarray:
    top, left, rows, columns = box
    return np.array([[0, 0], [columns, 0], [columns, rows], [0, rows]]) + np.array([left, top])


def _box_round(points: np.ndarray, margin: int, size: Size) -> Box | None:
    """The whole pixels of an image of this size that lie round these points."""
    if not len(points):
        return None
    left, top = np.maximum(np.floor(points.min(axis=0)) - margin, 0).astype(int).tolist()
    right, bottom = np.minimum(np.ceil(points.max(axis=0)) + margin, size[::-1]).astype(int).tolist()
    return Box(top, left, bottom - top, right - left) if left < right and top < bottom else None


def _filled(corners: np.ndarray, size: Size) -> np.ndarray:
    """OpenCV fills the pixels on the border too, so neighbours leave no gap."""
    fixed = np.rint((corners - 0.5) * 2**_FRACTION_BITS).astype(np.int32)
    return cv2.fillConvexPoly(np.zeros(size, np.uint8), fixed, 1, shift=_FRACTION_BITS)
