"""Objects that also have outlines, which are drawn once, at the output's size."""

import math
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from ...base.errors import ConfigError
from ...steps.base import Size, affine
from ..digests import digest
from ..kind import Arrays, Canvas, Collating
from ..objects import Objects
from ..outline_drawing import Spans, least_rectangles
from ..outlines import Outlines, bitmap_edges, polygon_edges
from ..schema import LABEL, MASKS, POLYGONS
from .boxes import Boxes, padded


@dataclass(frozen=True)
class Instances(Boxes):
    """A value is an Objects with outlines, unless a user's function has dropped them."""

    name = "instances"
    summary = "instances of {classes}"
    options = (*Boxes.options, "mask_format", "mask_stride")
    encoding = "bytes"

    def untouched(self, column: str, value: Objects) -> Arrays:
        return super().untouched(column, value) | _shown(value)

    def digest(self, value: Objects) -> str:
        assert value.outlines
        return digest(*value.arrays.values(), value.outlines.edges)

    def batch_names(self, column: str, wanted: Collating) -> list[str]:
        return super().batch_names(column, wanted) + [MASKS] * (wanted.mask_format != "none")

    def arrays(self, column: str, value: Objects) -> Arrays:
        return super().arrays(column, value) | _shown(value)

    def taken_back(self, column: str, returned: Arrays, before: Objects, size: Size) -> Objects | None:
        """The masks count if the function has changed them, and else the polygons."""
        objects = super().taken_back(column, returned, before, size)
        if objects is None:
            if POLYGONS in returned and _are_equal(returned[POLYGONS], _shown(before).get(POLYGONS)):
                del returned[POLYGONS]  # which only came along, and fit no batch
            return None
        given = {name: returned.pop(name) for name in (MASKS, POLYGONS) if name in returned}
        if not given:
            return objects
        shown = _shown(before)
        changed = [name for name in given if not _are_equal(given[name], shown.get(name))]
        try:
            outlines = _outlines_of(changed[0], given[changed[0]], size) if changed else before.outlines
            if not outlines or outlines.count != len(objects.boxes) or (size != before.size and not changed):
                raise ValueError
        except (TypeError, ValueError):
            raise ConfigError(
                "a seeded function must return a mask of the image's size for each box, or else its polygons. Return "
                "other things under other names than masks and polygons."
            ) from None
        return replace(objects, outlines=outlines)

    def collate(self, column: str, value: Objects, wanted: Collating) -> Arrays:
        value = self._with_room(value, wanted)
        outlines = value.outlines
        boxes = replace(value, outlines=None)
        if outlines is None or wanted.mask_format == "none":
            return super().collate(column, boxes, wanted)
        if wanted.mask_format == "corners":
            masks = padded(least_rectangles(outlines), self._rows(wanted), 0)
        elif wanted.mask_format == "map":
            spans = _spans_at(outlines, value.size, wanted.mask_stride or 1)
            order = spans.largest_first()
            boxes = boxes.changed(**{name: array[order] for name, array in boxes.arrays.items()})
            masks = spans.map(np.argsort(order).astype(np.int32) + 1)
        else:
            masks = _spans_at(outlines, value.size, wanted.mask_stride or 1).planes(self._rows(wanted))
        return super().collate(column, boxes, wanted) | {MASKS: masks}

    def encode(self, value: Objects) -> bytes:
        assert value.outlines
        numbers = np.stack([value.outlines.parts, value.outlines.owners])
        outlines = {"edges": value.outlines.edges.astype("<f8").tobytes(), "numbers": numbers.astype("<u4").tobytes()}
        return msgspec.msgpack.encode(self._as_lists(value) | outlines)

    def decode(self, stored: Any, size: Size | None) -> Objects:
        stored = msgspec.msgpack.decode(stored)
        objects = super().decode(stored, size)
        edges = np.frombuffer(stored["edges"], "<f8").reshape(-1, 2, 2)
        parts, owners = np.frombuffer(stored["numbers"], "<u4").reshape(2, len(edges)).astype(np.intp)
        if (owners >= len(objects.boxes)).any():
            raise ValueError("it has an outline of no object")
        return replace(objects, outlines=Outlines(edges, parts, owners, len(objects.boxes)))

    def draw(self, canvas: Canvas, column: str, row: Arrays) -> None:
        """The masks are a map."""
        for place in np.unique(row[MASKS][row[MASKS] > 0]).tolist():
            canvas.shade_object(row[MASKS] == place, row[LABEL].item(place - 1))
        super().draw(canvas, column, row)


def _spans_at(outlines: Outlines, size: Size, stride: int) -> Spans:
    smaller = outlines.moved(affine(1 / stride, 0, 1 / stride, 0))
    return Spans.of(smaller, (math.ceil(size[0] / stride), math.ceil(size[1] / stride)))


def _shown(objects: Objects) -> Arrays:
    """The outlines in the two forms that users get."""
    if objects.outlines is None:
        return {}
    masks = Spans.of(objects.outlines, objects.size).planes(objects.outlines.count)
    return {MASKS: masks, POLYGONS: objects.outlines.polygons()}


def _are_equal(given: Any, shown: Any) -> bool:
    if not isinstance(shown, list):
        return np.array_equal(given, shown)
    return isinstance(given, list) and len(given) == len(shown) and all(map(_are_equal, given, shown))


def _outlines_of(name: str, given: Any, size: Size) -> Outlines:
    if name == POLYGONS:
        parts = [_edges_of_polygons(polygons) for polygons in given]
    elif all(np.shape(mask) == size for mask in given):
        parts = [bitmap_edges(np.asarray(mask) >= 0.5) for mask in given]
    else:
        raise ValueError
    return Outlines.of_parts(parts, range(len(parts)), len(parts))


def _edges_of_polygons(polygons: Any) -> np.ndarray:
    """They are one part, so that a polygon inside another is a hole."""
    edges = [polygon_edges(np.asarray(polygon, np.float64).reshape(-1, 2)) for polygon in polygons]
    joined = np.concatenate([np.empty((0, 2, 2)), *edges])
    if not np.isfinite(joined).all():
        raise ValueError
    return joined
