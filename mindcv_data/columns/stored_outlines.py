"""One object's outline as a file states it: polygons, COCO's run-length code, or a bitmap.

Each is checked once and packed into bytes, since a million lists of Python's floats would take gigabytes.
"""

import array
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..base import checks
from ..images.run_lengths import bitmap_of, run_lengths
from ..steps.base import Size
from .outlines import Outlines, bitmap_edges, polygon_edges

Corners = tuple[float, float, float, float]

_FEWEST_NUMBERS = 6  # of a polygon
_MOST_SIDE = 2**16


class Bitmap(NamedTuple):
    """An outline that is given as height x width values."""

    values: Any


class _Code(msgspec.Struct, array_like=True):
    """A run-length code, with the height and the width of its bitmap."""

    size: tuple[int, int]
    counts: list[int] | bytes


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[bytes | _Code]).decode


def is_code(value: object) -> bool:
    return isinstance(value, Mapping) and value.keys() == {"size", "counts"}


class PackedOutlines:
    """Gathers the outlines of many objects."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._ends = array.array("q", [0])

    def add(self, outline: Any) -> Corners:
        """Returns a box that holds the outline. A ValueError says what it should have been."""
        data, box = _packed(outline)
        self._data += data
        self._ends.append(len(self._data))
        return box

    def arrays(self, objects: int) -> tuple[np.ndarray, np.ndarray]:
        """The bytes, and each object's start and stop in them. If no outline was added, those have no columns."""
        ends = np.array(self._ends)
        spans = np.column_stack([ends[:-1], ends[1:]]) if self._data else np.empty((objects, 0), np.int64)
        return np.frombuffer(self._data, np.uint8), spans


def _packed(outline: Any) -> tuple[bytes, Corners]:
    parts: list[bytes | _Code] = []
    boxes: list[Corners] = []
    given = _parts_of(outline)
    for part in given:
        if isinstance(part, Bitmap | Mapping):
            code = _code_of_bitmap(part.values) if isinstance(part, Bitmap) else _checked_code(part)
            parts.append(code)
            boxes.append((0, 0, code.size[1], code.size[0]))
        elif len(numbers := _numbers_of(part)) >= _FEWEST_NUMBERS:  # beside others, a shorter one covers nothing
            parts.append(numbers.tobytes())
            boxes.append((min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])))
    if not given:
        raise ValueError("each object an outline, or pass label_type='boxes'")
    if not parts:
        raise ValueError(f"at least three points for a polygon, and not {checks.brief(given[0])}")
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return _encode(parts), (min(lefts), min(tops), max(rights), max(bottoms))


def unpack_outlines(packed: Sequence[Any], size: Size) -> Outlines:
    """Takes each object's bytes, for an image of this size. A ValueError says how a code does not fit that."""
    parts = []
    owners = []
    for owner, data in enumerate(packed):
        for part in _decode(data):
            if isinstance(part, _Code):
                parts.append(_edges_of_code(part, size))
            else:
                parts.append(polygon_edges(np.frombuffer(part, np.float32).reshape(-1, 2)))
            owners.append(owner)
    return Outlines.of_parts(parts, owners, len(packed))


def _parts_of(outline: Any) -> Sequence[Any]:
    """A polygon is a list of x and y in turn, or a list of points. An outline may be one, or a list of them."""
    if isinstance(outline, np.ndarray):
        outline = Bitmap(outline) if outline.dtype == bool else outline.tolist()
    if isinstance(outline, Bitmap | Mapping):
        return [outline]
    if outline is None:
        return []
    if not isinstance(outline, list | tuple):
        raise ValueError(f"polygons, a run-length code or a bitmap as an outline, and not {checks.brief(outline)}")
    if all(isinstance(part, Bitmap | Mapping) or _is_longer_than_a_point(part) for part in outline[:1]):
        return outline
    return [outline]


def _is_longer_than_a_point(part: Any) -> bool:
    return isinstance(part, list | tuple | np.ndarray) and (len(part) != 2 or np.ndim(part[0]) > 0)


def _numbers_of(polygon: Any) -> "array.array[float]":
    try:
        is_flat = isinstance(polygon, list) and not (polygon and np.ndim(polygon[0]))
        numbers = array.array("f", polygon if is_flat else np.asarray(polygon, np.float32).tobytes())
        if len(numbers) % 2 or not math.isfinite(sum(numbers)) or not (is_flat or np.shape(polygon)[1:] in [(), (2,)]):
            raise ValueError
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"x and y for each point of a polygon, and not {checks.brief(polygon)}") from None
    return numbers


def _checked_code(given: Mapping[str, Any]) -> _Code:
    counts = given.get("counts")
    try:
        height, width = map(int, given["size"])
        if not 0 < min(height, width) <= max(height, width) <= _MOST_SIDE:
            raise ValueError
        if isinstance(counts, str | bytes):
            return _Code((height, width), counts.encode("ascii") if isinstance(counts, str) else counts)
        return _Code((height, width), np.asarray(counts, np.int64).reshape(-1).tolist())
    except (KeyError, TypeError, ValueError, OverflowError):
        raise ValueError(f"a run-length code its size and its counts, and not {checks.brief(given)}") from None


def _code_of_bitmap(given: Any) -> _Code:
    values = np.asarray(given)
    inside = values.astype(bool) if values.ndim == 2 and values.dtype.kind in "biuf" and values.size else None
    if inside is None or (values[inside] != values.max()).any():
        raise ValueError("each mask as height x width values of 0 and 1. If they are polygons, call them polygons")
    return _Code((len(inside), len(inside.T)), run_lengths(inside))


def _edges_of_code(code: _Code, size: Size) -> np.ndarray:
    height, width = size
    if code.size != (height, width):
        raise ValueError(f"a mask of {code.size[1]} x {code.size[0]} pixels, and the image has {width} x {height}")
    return bitmap_edges(bitmap_of(code.counts, height, width))
