"""A mask on its way through the steps of its image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..steps.base import Size, affine
from ..steps.geometric import Box

USUAL_IGNORE_LABEL = 255

_OUTSIDE = -1
_TIE = 1e-7  # a centre that falls between two pixels takes the later, however it was rounded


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
        return cls.of(labels, ignore_label, tiles[0].dtype)

    def array(self) -> np.ndarray:
        """A copy, in the type that the labels are held in."""
        # Whole rows are copied several times faster than single pixels, and so columns are taken as rows.
        sideways = self._rows_of(cv2.transpose(self.labels), self.columns_taken)
        return self._rows_of(cv2.transpose(sideways), self.rows)

    def _rows_of(self, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
        taken = labels.take(rows, axis=0)
        taken[rows == _OUTSIDE] = self.ignore_label
        return taken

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


def mask_dtype(*labels: int) -> type[np.integer]:
    """Bytes where they hold these labels, since they are quicker to move."""
    if min(labels) >= 0 and max(labels) <= 255:
        return np.uint8
    return np.int32
