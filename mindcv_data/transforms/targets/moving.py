"""Masks, boxes and keypoints that follow their pixels. A step's matrix is all that they need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from ...sources.annotations.keypoints import with_sides_swapped
from ...sources.annotations.values import Objects, moved_boxes, moved_keypoints
from ...sources.schema import BOXES, KEYPOINTS, LABEL, AnnotationFacts
from ..steps.base import Size, affine
from ..steps.geometric import Box

_OUTSIDE = -1
_TIE = 1e-7  # a centre that falls between two pixels takes the later, however it was rounded
_THINNEST = 1e-6  # a box that only touches the image may overlap it by a rounding error


@dataclass(slots=True)
class MovingMask:
    """Crops, resizes and flips only choose rows and columns, so no pixel is copied until the mask is wanted."""

    labels: np.ndarray
    ignore_label: int
    rows: np.ndarray  # for each of the result's, that of `labels`, or _OUTSIDE
    columns_taken: np.ndarray
    dtype: Any = np.int32  # of its column

    @classmethod
    def of(cls, labels: np.ndarray, ignore_label: int, dtype: Any = np.int32) -> "MovingMask":
        return cls(labels, ignore_label, np.arange(labels.shape[0]), np.arange(labels.shape[1]), dtype)

    @property
    def size(self) -> Size:
        return len(self.rows), len(self.columns_taken)

    def moved(self, matrix: np.ndarray, size: Size) -> "MovingMask":
        """Each pixel takes the label that lies under its centre."""
        (scale_x, shear_x, shift_x), (shear_y, scale_y, shift_y), _ = matrix.tolist()
        if shear_x or shear_y:
            return self.of(self._warped(matrix, size), self.ignore_label, self.dtype)
        rows = _taken(self.rows, scale_y, shift_y, size[0])
        columns = _taken(self.columns_taken, scale_x, shift_x, size[1])
        return MovingMask(self.labels, self.ignore_label, rows, columns, self.dtype)

    def erased(self, box: Box) -> "MovingMask":
        labels = self.array()
        labels[box.top : box.top + box.rows, box.left : box.left + box.columns] = self.ignore_label
        return self.of(labels, self.ignore_label, self.dtype)

    @classmethod
    def joined(cls, tiles: Sequence["MovingMask"], corners: Sequence[tuple[int, int]], size: Size) -> "MovingMask":
        """The tiles with their tops and lefts at these places."""
        ignore_label = tiles[0].ignore_label
        labels = np.full(size, ignore_label, np.result_type(*(tile.labels for tile in tiles)))
        for tile, (top, left) in zip(tiles, corners, strict=True):
            labels[top : top + tile.size[0], left : left + tile.size[1]] = tile.array()
        return cls.of(labels, ignore_label)

    def array(self) -> np.ndarray:
        """A copy, in the type that the labels are held in."""
        labels = self.labels.take(self.rows, axis=0).take(self.columns_taken, axis=1)
        labels[self.rows == _OUTSIDE] = self.ignore_label
        labels[:, self.columns_taken == _OUTSIDE] = self.ignore_label
        return labels

    def columns(self) -> dict[str, np.ndarray]:
        return {LABEL: self.array().astype(self.dtype, copy=False)}

    def _warped(self, matrix: np.ndarray, size: Size) -> np.ndarray:
        # OpenCV has pixel centres at whole numbers.
        between_centres = affine(1, -0.5, 1, -0.5) @ matrix @ affine(1, 0.5, 1, 0.5)
        fill = self.ignore_label
        return cv2.warpAffine(self.array(), between_centres[:2], size[::-1], flags=cv2.INTER_NEAREST, borderValue=fill)


def _taken(places: np.ndarray, scale: float, shift: float, length: int) -> np.ndarray:
    """The places along one axis after `new = scale * old + shift`."""
    under_centres = np.floor((np.arange(length) + (0.5 - shift)) / scale + _TIE).astype(np.intp)
    taken = places.take(under_centres, mode="clip")
    taken[(under_centres < 0) | (under_centres >= len(places))] = _OUTSIDE
    return taken


@dataclass(slots=True)
class MovingObjects:
    """The objects that are still in the image, with their boxes clipped to it."""

    size: Size
    boxes: np.ndarray
    labels: np.ndarray
    keypoints: np.ndarray | None
    facts: AnnotationFacts
    dtype: Any = np.float32  # of the coordinates' columns

    def moved(self, matrix: np.ndarray, size: Size) -> "MovingObjects":
        keypoints = self.keypoints
        if keypoints is not None:
            keypoints = with_sides_swapped(moved_keypoints(keypoints, matrix), matrix, self.facts)
        boxes = moved_boxes(self.boxes, matrix)
        return replace(self, size=size, boxes=boxes, keypoints=keypoints).clipped()

    def erased(self, box: Box) -> "MovingObjects":
        """A hidden object is still there."""
        return self

    @classmethod
    def joined(
        cls, tiles: Sequence["MovingObjects"], corners: Sequence[tuple[int, int]], size: Size
    ) -> "MovingObjects":
        placed = [tile.moved(affine(1, left, 1, top), size) for tile, (top, left) in zip(tiles, corners, strict=True)]
        keypoints = [tile.keypoints for tile in placed if tile.keypoints is not None]
        return cls(
            size,
            np.concatenate([tile.boxes for tile in placed]),
            np.concatenate([tile.labels for tile in placed]),
            np.concatenate(keypoints) if keypoints else None,
            tiles[0].facts,
        )

    def clipped(self) -> "MovingObjects":
        height, width = self.size
        boxes = np.minimum(np.maximum(self.boxes, 0), (width, height, width, height))
        keypoints = self.keypoints
        if keypoints is not None:
            places = keypoints[..., :2]
            keypoints = keypoints * ((places >= 0) & (places <= (width, height))).all(axis=2, keepdims=True)
        kept = _have_area(boxes)
        if keypoints is not None:
            kept |= self.are_lines() & keypoints[..., 2].any(axis=1)
        return replace(self, boxes=boxes, keypoints=keypoints).keeping(kept)

    def are_lines(self) -> np.ndarray:
        """Which objects are keypoints on one line, whose box has no area even before it is clipped."""
        return ~_have_area(self.boxes)

    def keeping(self, kept: np.ndarray) -> "MovingObjects":
        if kept.all():
            return self
        keypoints = None if self.keypoints is None else self.keypoints[kept]
        return replace(self, boxes=self.boxes[kept], labels=self.labels[kept], keypoints=keypoints)

    def columns(self) -> dict[str, np.ndarray]:
        columns = {BOXES: self.boxes.astype(self.dtype), LABEL: self.labels.copy()}
        if self.keypoints is not None:
            columns[KEYPOINTS] = self.keypoints.astype(self.dtype)
        return columns


def _have_area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).min(axis=1) > _THINNEST


Moving = MovingMask | MovingObjects


def start_moving(label: Objects | np.ndarray, facts: AnnotationFacts) -> Moving:
    """From a sample's label. Crowds are left out."""
    if not isinstance(label, Objects):
        return MovingMask.of(label, facts.ignore_label)
    objects = MovingObjects(label.size, label.boxes, label.labels, label.keypoints, facts)
    return objects.keeping(~label.crowd).clipped()


def resized(label: Objects | np.ndarray, size: Any) -> Objects | np.ndarray:
    """A sample's label for its whole image at another size. Nothing is left out."""
    height, width = label.size if isinstance(label, Objects) else label.shape
    if (height, width) == size:
        return label
    matrix = affine(size[1] / width, 0, size[0] / height, 0)
    if isinstance(label, Objects):
        return label.moved(matrix, size)
    return MovingMask.of(label, 0).moved(matrix, size).array()
