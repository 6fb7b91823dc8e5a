"""Depth maps, or any other measure for each pixel."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ...images.formats import IMAGE_SUFFIXES
from ...images.header import Header
from ...images.stored_values import stored_values
from ...steps.base import Size
from ..alignment import fitted_pixels
from ..kind import Annotation, Arrays, Canvas, Choose
from ..moving_mask import MovingMask
from ..options import AnnotationOptions
from ..pixel_map import PixelMap, check_returned_size
from ..reading import ColumnReader, LoadedColumn, Stored

_UNMEASURED = 0
_HELD_AS_STORED = (np.uint8, np.uint16)  # which are quicker to move than floats, and pack smaller


@dataclass(frozen=True)
class Depth(PixelMap):
    """A sample's value is an array of height x width numbers, and a row's is a MovingMask of them."""

    drawn_on: str | None = None

    name = "depth"
    summary = "depth maps"
    options = ("drawn_on",)
    usual_names = ("depth",)
    stored_as = "files"
    suffixes = (*IMAGE_SUFFIXES, "npy")

    @classmethod
    def reader(cls, stored: Stored, options: AnnotationOptions) -> ColumnReader:
        return LoadedColumn(cls(drawn_on=options.drawn_on), stored)

    def load(self, stored: Any, header: Header) -> np.ndarray:
        found = stored_values(stored)
        values = _one_band(found.values)
        if found.palette is not None:
            raise ValueError("it has a palette. Save the measured values as a 16-bit PNG, a float TIFF or .npy")
        if values.dtype not in _HELD_AS_STORED:
            values = values.astype(np.float32)
        return fitted_pixels(values, found.orientation, header, self.drawn_on, "that file")

    def shared_with(self, other: Any, number: int) -> Annotation:
        return self

    def start(self, value: np.ndarray, choose: Choose) -> MovingMask:
        return MovingMask.of(value, _UNMEASURED, np.float32)

    def taken_back(self, column: str, returned: Arrays, before: MovingMask, size: Size) -> MovingMask | None:
        given = returned.get(column)
        if not isinstance(given, np.ndarray) or given.ndim != 2:
            return None
        check_returned_size(column, given, size, "map")
        del returned[column]
        return MovingMask.of(given.astype(np.float32), _UNMEASURED, given.dtype)

    def resized(self, value: np.ndarray, matrix: np.ndarray, size: Size) -> np.ndarray:
        return MovingMask.of(value, _UNMEASURED).moved(matrix, size).array()

    def encode(self, value: np.ndarray) -> bytes:
        if value.dtype in _HELD_AS_STORED:
            return cv2.imencode(".png", value)[1].tobytes()
        return super().encode(value)

    def decode(self, stored: np.ndarray, size: Size | None) -> np.ndarray:
        values = stored_values(stored).values
        return values.reshape(size or values.shape)

    def draw(self, canvas: Canvas, column: str, row: Arrays) -> None:
        """The farthest is white, and what was not measured is black."""
        measured = np.nan_to_num(row[column], nan=0, posinf=0, neginf=0).clip(0)
        canvas.show_beside((255 * measured / (measured.max() or 1)).astype(np.uint8))


def _one_band(values: np.ndarray) -> np.ndarray:
    if values.ndim == 3 and (values.shape[2] == 1 or (values[:, :, :3] == values[:, :, :1]).all()):
        return values[:, :, 0]
    if values.ndim != 2:
        raise ValueError(
            f"it has the shape {values.shape}. Give one number for each pixel, or pass label_type='image' for a picture"
        )
    return values
