"""Draws outlines. A pixel belongs to an object if its centre lies inside."""

from typing import NamedTuple

import cv2
import numpy as np

from ..steps.base import Size
from .outlines import Outlines


class Spans(NamedTuple):
    """The runs of pixels that objects cover in an image of this size, whose pixels are counted row by row."""

    size: Size
    objects: int
    owners: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def of(cls, outlines: Outlines, size: Size) -> "Spans":
        height, width = size
        (x0, y0), (x1, y1) = outlines.edges.transpose(1, 2, 0)
        first_rows = _first_centre_after(np.minimum(y0, y1), height)
        lengths = _first_centre_after(np.maximum(y0, y1), height) - first_rows
        edge = np.arange(len(lengths)).repeat(lengths)  # one for each crossing of a row
        rows = np.arange(len(edge)) + (first_rows + lengths - np.cumsum(lengths))[edge]
        x = x0[edge] + (rows + 0.5 - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
        crossings = np.sort((outlines.parts[edge] * height + rows) * (width + 1) + _first_centre_after(x, width))
        lines, columns = np.divmod(crossings[::2], width + 1)
        starts = lines % height * width + columns
        return cls(size, outlines.count, outlines.owners[edge[::2]], starts, starts + crossings[1::2] - crossings[::2])

    def largest_first(self) -> np.ndarray:
        """The objects' numbers, in the order of their areas."""
        return np.argsort(-np.bincount(self.owners, self.stops - self.starts, self.objects), kind="stable")

    def planes(self, count: int) -> np.ndarray:
        """A plane for each object, and empty ones up to this count."""
        planes = np.zeros((count, *self.size), np.uint8)
        offsets = self.owners * (self.size[0] * self.size[1])
        _paint(planes, self.starts + offsets, self.stops + offsets, np.ones_like(offsets))
        return planes

    def map(self, values: np.ndarray) -> np.ndarray:
        """Each object's value where it shows, and else 0. Smaller objects lie on top."""
        turns = np.argsort(self.largest_first())
        order = np.argsort(turns[self.owners], kind="stable")
        canvas = np.zeros(self.size, values.dtype)
        _paint(canvas, self.starts[order], self.stops[order], values[self.owners[order]])
        return canvas


def least_rectangles(outlines: Outlines) -> np.ndarray:
    """The four corners of the least rotated rectangle round each object, clockwise."""
    corners = np.zeros((outlines.count, 4, 2), np.float32)
    for owner in np.unique(outlines.owners).tolist():
        points = outlines.edges[outlines.owners == owner].reshape(-1, 2)
        corners[owner] = cv2.boxPoints(cv2.minAreaRect(points.astype(np.float32)))
    return corners


def _first_centre_after(places: np.ndarray, length: int) -> np.ndarray:
    return np.ceil(places - 0.5).clip(0, length).astype(np.int64)


def _paint(canvas: np.ndarray, starts: np.ndarray, stops: np.ndarray, values: np.ndarray) -> None:
    pixels = canvas.reshape(-1)
    for start, stop, value in zip(starts.tolist(), stops.tolist(), values.tolist(), strict=True):
        pixels[start:stop] = value
