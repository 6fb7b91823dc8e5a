"""The objects in one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..steps.base import Size, moved_points
from .outlines import Outlines
from .schema import BOXES, KEYPOINTS, LABEL

CROWD = "crowd"  # such a box is no target for training
DIFFICULT = "difficult"

_CORNERS = np.array([[0, 1], [2, 1], [0, 3], [2, 3]])
_THINNEST = 1e-6  # a box that only touches the image may overlap it by a rounding error


@dataclass(slots=True, eq=False)
class Objects:
    """Arrays with an entry for each object, which are filtered together. It is never changed.

    `boxes` has each one's left, top, right and bottom, and `label` its class. `keypoints`, if there are any, has x, y
    and the visibility of each, which is 0 where it is unlabelled. Coordinates are continuous: the first pixel covers 0
    to 1.
    """

    size: Size  # of the image
    arrays: dict[str, np.ndarray]
    dtype: Any = np.float32  # that a batch gets its coordinates in
    outlines: Outlines | None = None  # if there are any, each box is the extent of its own

    @classmethod
    def joined(cls, groups: Sequence["Objects"]) -> "Objects":
        """The objects of several groups in one image."""
        first = groups[0]
        arrays = {name: np.concatenate([group.arrays[name] for group in groups]) for name in first.arrays}
        outlines = [group.outlines for group in groups if group.outlines]
        return cls(first.size, arrays, outlines=Outlines.joined(outlines) if outlines else None)

    @property
    def boxes(self) -> np.ndarray:
        return self.arrays[BOXES]

    @property
    def labels(self) -> np.ndarray:
        return self.arrays[LABEL]

    @property
    def areas(self) -> np.ndarray:
        """Each box's area."""
        return (self.boxes[:, 2] - self.boxes[:, 0]) * (self.boxes[:, 3] - self.boxes[:, 1])

    def changed(self, **arrays: np.ndarray) -> "Objects":
        return Objects(self.size, self.arrays | arrays, self.dtype, self.outlines)

    def without(self, name: str) -> "Objects":
        arrays = {own: array for own, array in self.arrays.items() if own != name}
        return Objects(self.size, arrays, self.dtype, self.outlines)

    def keeping(self, kept: np.ndarray) -> "Objects":
        if np.count_nonzero(kept) == len(kept):
            return self
        arrays = {name: array.compress(kept, axis=0) for name, array in self.arrays.items()}
        return Objects(self.size, arrays, self.dtype, self.outlines and self.outlines.keeping(kept))

    def moved(self, matrix: np.ndarray, size: Size) -> "Objects":
        """The objects in an image of this size, each with the upright box round it. Nothing is clipped."""
        outlines = self.outlines and self.outlines.moved(matrix)
        is_turned = matrix[0, 1] or matrix[1, 0]
        arrays = self.arrays | {
            BOXES: outlines.extents() if outlines and is_turned else _moved_boxes(self.boxes, matrix)
        }
        if KEYPOINTS in arrays:
            visibility = arrays[KEYPOINTS][..., 2:]
            places = moved_points(arrays[KEYPOINTS][..., :2], matrix) * (visibility > 0)
            arrays[KEYPOINTS] = np.concatenate([places, visibility], axis=-1)
        return Objects(size, arrays, self.dtype, outlines)

    def clipped(self) -> "Objects":
        """The objects that are still in the image, with their boxes cut to it."""
        height, width = self.size
        boxes = np.minimum(np.maximum(self.boxes, 0), (width, height, width, height))
        if self.outlines and not np.array_equal(boxes, self.boxes):
            outlines = self.outlines.cut_to(self.size)
            boxes = outlines.extents()
            return Objects(self.size, self.arrays | {BOXES: boxes}, self.dtype, outlines).keeping(_have_area(boxes))
        if KEYPOINTS not in self.arrays:
            return self.changed(boxes=boxes).keeping(_have_area(boxes))
        places = self.arrays[KEYPOINTS][..., :2]
        keypoints = self.arrays[KEYPOINTS] * ((places >= 0) & (places <= (width, height))).all(axis=2, keepdims=True)
        kept = _have_area(boxes) | (self.are_lines() & keypoints[..., 2].any(axis=1))
        return self.changed(boxes=boxes, keypoints=keypoints).keeping(kept)

    def are_lines(self) -> np.ndarray:
        """Which objects are keypoints on one line, whose box has no area even before it is clipped."""
        return ~_have_area(self.boxes) & (KEYPOINTS in self.arrays)


def _have_area(boxes: np.ndarray) -> np.ndarray:
    sides = boxes[:, 2:] - boxes[:, :2]
    return np.minimum(sides[:, 0], sides[:, 1]) > _THINNEST


def _moved_boxes(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    (scale_x, shear_x, shift_x), (shear_y, scale_y, shift_y), _ = matrix.tolist()
    if shear_x or shear_y:
        corners = moved_points(boxes[:, _CORNERS], matrix)
        return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
    moved = boxes * (scale_x, scale_y, scale_x, scale_y) + (shift_x, shift_y, shift_x, shift_y)
    if scale_x > 0 and scale_y > 0:
        return moved
    left, right = (0, 2) if scale_x > 0 else (2, 0)
    top, bottom = (1, 3) if scale_y > 0 else (3, 1)
    return moved.take((left, top, right, bottom), axis=1)
