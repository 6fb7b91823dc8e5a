"""The objects in one image."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..steps.base import Size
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

    @property
    def boxes(self) -> np.ndarray:
        return self.arrays[BOXES]

    @property
    def labels(self) -> np.ndarray:
        return self.arrays[LABEL]

    def changed(self, **arrays: np.ndarray) -> "Objects":
        return Objects(self.size, self.arrays | arrays, self.dtype)

    def keeping(self, kept: np.ndarray) -> "Objects":
        if np.count_nonzero(kept) == len(kept):
            return self
        arrays = {name: array.compress(kept, axis=0) for name, array in self.arrays.items()}
        return Objects(self.size, arrays, self.dtype)

    def moved(self, matrix: np.ndarray, size: Size) -> "Objects":
        """The objects in an image of this size, each with the upright box round its corners. Nothing is clipped."""
        arrays = self.arrays | {BOXES: _moved_boxes(self.boxes, matrix)}
        if KEYPOINTS in arrays:
            visibility = arrays[KEYPOINTS][..., 2:]
            places = _moved_points(arrays[KEYPOINTS][..., :2], matrix) * (visibility > 0)
            arrays[KEYPOINTS] = np.concatenate([places, visibility], axis=-1)
        return Objects(size, arrays, self.dtype)

    def clipped(self) -> "Objects":
        """The objects that are still in the image, with their boxes cut to it."""
        height, width = self.size
        boxes = np.minimum(np.maximum(self.boxes, 0), (width, height, width, height))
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
        corners = _moved_points(boxes[:, _CORNERS], matrix)
        return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
    moved = boxes * (scale_x, scale_y, scale_x, scale_y) + (shift_x, shift_y, shift_x, shift_y)
    if scale_x > 0 and scale_y > 0:
        return moved
    left, right = (0, 2) if scale_x > 0 else (2, 0)
    top, bottom = (1, 3) if scale_y > 0 else (3, 1)
    return moved.take((left, top, right, bottom), axis=1)


def _moved_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    # Not a matrix product, which BLAS rounds differently from one processor to another.
    return points[..., :1] * matrix[:2, 0] + points[..., 1:] * matrix[:2, 1] + matrix[:2, 2]
