"""SSD's crop, which looks at the boxes."""

from dataclasses import dataclass

import numpy as np

from ..sampling.draws import Draws, keys_at, uniforms
from ..steps.base import Size, Step
from ..steps.geometric import Box, CropThenResize
from .geometry import pick_interpolation
from .operation import Operation
from .row_targets import RowTargets

_IOU_LEVELS = (None, 0.1, 0.3, 0.5, 0.7, 0.9)
_FAR_OVER = 0.2
_TRIES = 50
_SHORTEST_SIDE = 0.3
_WIDEST_ASPECT = 2


@dataclass(eq=False)
class RandomIouCrop(Operation):
    """Crops at random, by the rule of MindCV's SSD, and squashes to `size`.

    A level of IoU is drawn first. A try fails if some box that it touches is under that level and another is far over
    it, or if it holds no box's centre. The objects stay whose centres are inside. If every try fails, the whole image
    is taken.
    """

    stream = "RandomIouCrop"
    resizes_first = True

    size: Size
    interpolation: str = "bilinear"
    antialias: bool = False

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        return self._steps(_draw_crop(size, np.empty((0, 4)), draws), draws)

    def steps_and_targets(self, size: Size, draws: Draws, targets: RowTargets) -> tuple[list[Step], RowTargets]:
        objects = targets.objects
        if objects is None:
            steps = self.steps(size, draws)
            return steps, targets.after(steps)
        top, left, rows, columns = crop = _draw_crop(size, objects.boxes, draws)
        steps = self._steps(crop, draws)
        inside = _has_centres(np.array([[left, top, left + columns, top + rows]]), objects.boxes)[0]
        return steps, targets.with_objects(objects.keeping(inside)).after(steps)

    def antialiased_reduction(self, size: Size) -> float:
        return max(size) / min(self.size) if self.antialias else 1

    def _steps(self, crop: Box, draws: Draws) -> list[Step]:
        return [CropThenResize(pick_interpolation(self.interpolation, draws), self.antialias, crop, self.size)]


def _draw_crop(size: Size, boxes: np.ndarray, draws: Draws) -> Box:
    """All the tries are judged at once, and the first good one is taken."""
    whole = Box(0, 0, *size)
    level = _IOU_LEVELS[draws.below(len(_IOU_LEVELS))]
    if level is None:
        return whole
    chances = uniforms(keys_at(draws.bits(), np.arange(_TRIES)), 4)
    full = np.array(size[::-1])
    sides = np.ceil(full * (_SHORTEST_SIDE + (1 - _SHORTEST_SIDE) * chances[:, :2]))
    corners = np.floor(chances[:, 2:] * (full - sides + 1))
    crops = np.concatenate([corners, corners + sides], axis=1)
    is_good = sides.max(axis=1) <= _WIDEST_ASPECT * sides.min(axis=1)
    if len(boxes):
        ious = _ious(crops, boxes)
        is_uneven = ((ious > 0) & (ious < level)).any(axis=1) & (ious > level + _FAR_OVER).any(axis=1)
        is_good &= _has_centres(crops, boxes).any(axis=1) & ~is_uneven
    if not is_good.any():
        return whole
    left, top, right, bottom = map(int, crops[is_good.argmax()].tolist())
    return Box(top, left, bottom - top, right - left)


def _has_centres(crops: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Crops x boxes."""
    x = (boxes[:, 0] + boxes[:, 2]) / 2
    y = (boxes[:, 1] + boxes[:, 3]) / 2
    left, top, right, bottom = crops.T[:, :, None]
    return (left < x) & (x < right) & (top < y) & (y < bottom)


def _ious(crops: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Crops x boxes."""
    left, top, right, bottom = crops.T[:, :, None]
    across = np.minimum(right, boxes[:, 2]) - np.maximum(left, boxes[:, 0])
    down = np.minimum(bottom, boxes[:, 3]) - np.maximum(top, boxes[:, 1])
    shared = np.maximum(across, 0) * np.maximum(down, 0)
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    return shared / ((right - left) * (bottom - top) + areas - shared)
