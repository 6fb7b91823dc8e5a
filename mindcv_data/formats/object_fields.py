"""Objects that are spread over the fields of a row, as tables, containers and users' dicts have them."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..columns.class_map import is_numeral
from ..columns.labels.cells import GAPS, listed_in, plain
from ..columns.labels.grammar import DECIMAL_COMMA
from ..columns.object_table import RawObjects, as_keypoints, is_set
from ..columns.stored_outlines import Bitmap, is_code
from ..images.stored_values import StoredValues
from .records import Field


def flattened(row: Mapping[Any, Any]) -> dict[str, Any]:
    """With `objects.bbox` for the key `bbox` of a dict `objects`, or of each dict in a list."""
    flat: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, str) and re.match(r"\s*\[\s*[{\]]", value):
            value = listed_in(value)
        if isinstance(value, list | tuple) and value and all(map(_has_fields, value)):
            value = {key: [item.get(key) for item in value] for key in value[0]}
        if isinstance(value, Mapping) and value.keys() != {"bytes", "path"} and not is_code(value):
            flat |= {f"{name}.{key}": inner for key, inner in value.items()}
        else:
            flat[str(name)] = value
    return flat


def _has_fields(item: object) -> bool:
    return isinstance(item, Mapping) and not is_code(item)


class ObjectFields(NamedTuple):
    """The names of the fields that describe objects."""

    boxes: Sequence[str]  # one field of boxes, four of coordinates, or none if the keypoints give them
    classes: str | None  # None where all objects are of one class
    keypoints: str | None
    crowd: Sequence[str]
    difficult: str | None
    box_format: str
    class_names: Sequence[str] | None
    angle: str | None = None
    size: Sequence[str] = ()  # the height and the width of the image that they were drawn on
    outlines: str | None = None  # which stand in place of the boxes
    are_bitmaps: bool = False  # whether outlines that are not codes are bitmaps, and no polygons

    def uses(self, field: Field) -> bool:
        single = [self.classes, self.keypoints, self.outlines, self.difficult, self.angle]
        names = filter(None, [*self.boxes, *self.crowd, *self.size, *single])
        return any(f"{name}.".startswith(f"{field.name}.") for name in names)

    def objects_in(self, row: Mapping[Any, Any]) -> RawObjects:
        """A row has a list of objects, or one object, or none."""
        flat = flattened(row)
        outlines = self._outlines_in(flat) if self.outlines else None
        if outlines is not None:
            boxes: Any = ((),) * len(outlines)
        elif not self.boxes:
            boxes = _extents(_parsed(flat.get(self.keypoints or "")))
        elif len(self.boxes) == 1:
            boxes = _parsed(flat.get(self.boxes[0]))
            if isinstance(boxes, str):
                boxes = tuple(re.split(r"[\s,;]+", boxes.strip()))
        else:
            boxes = tuple(_coordinate(flat.get(name)) for name in self.boxes)
            if all(isinstance(coordinates, tuple) for coordinates in boxes):
                boxes = tuple(itertools.zip_longest(*boxes))
        if not isinstance(boxes, tuple):
            boxes = (boxes,)
        if all(item is None for item in boxes):
            classes = _parsed(flat.get(self.classes or ""))
            return RawObjects(classes=classes if isinstance(classes, tuple) else ())
        is_one = not isinstance(boxes[0], tuple)

        def for_each_box(name: str | None) -> Sequence[Any] | None:
            if name is None:
                return None
            value = _parsed(flat.get(name))
            is_listed = isinstance(value, tuple) and not (is_one and name == self.keypoints)
            return value if is_listed else (value,)

        if is_one:
            boxes = (boxes,)
        classes = for_each_box(self.classes)
        if classes is None and all(isinstance(box, tuple) and len(box) == 5 for box in boxes):
            classes = [box[4] for box in boxes]  # as MindCV's SSD records have them
            boxes = tuple(box[:4] for box in boxes)
        if classes is None:
            classes = (0,) * len(boxes)
        keypoints, difficult = map(for_each_box, (self.keypoints, self.difficult))
        crowd = None
        if self.crowd:
            flags = [for_each_box(name) or () for name in self.crowd]
            crowd = [any(map(is_set, own)) for own in itertools.zip_longest(*flags)]
        sides = [str(flat.get(name)).strip().removesuffix(".0") for name in self.size]
        size = (int(sides[0]), int(sides[1])) if sides and all(map(is_numeral, sides)) else (0, 0)
        return RawObjects(boxes, classes, keypoints, crowd, difficult, size, for_each_box(self.angle) or (), outlines)

    def _outlines_in(self, flat: Mapping[str, Any]) -> list[Any]:
        """A row with one class, and no list of them, has one object."""
        value: Any = flat.get(self.outlines or "")
        if isinstance(value, str):
            value = None if value.strip() in GAPS else listed_in(f"[{value}]")[0]
        has_one_class = not isinstance(_parsed(flat.get(self.classes or "")), tuple | None)
        is_a_list = isinstance(value, list | tuple | np.ndarray) and not isinstance(value, StoredValues)
        if has_one_class or not is_a_list:
            value = [] if value is None else [value]
        outlines = [one.values if isinstance(one, StoredValues) else one for one in value]
        return [Bitmap(one) if self.are_bitmaps and not is_code(one) else one for one in outlines]


def _extents(keypoints: Any) -> Any:
    """The box round one object's labelled points, or one for each of several objects. None where there are none."""
    try:
        points = np.array(keypoints, np.float64)
        is_one = points.ndim == 1 or (points.ndim == 2 and points.shape[1] in (2, 3))
        objects = as_keypoints(points[None] if is_one else points, None) if points.size and points.ndim else ()
    except (TypeError, ValueError):
        return (0, 0, 0, 0)  # reading the keypoints themselves says what is wrong with them
    boxes = []
    for own in objects:
        labelled = own[own[:, 2] > 0, :2] if own[:, 2].any() else np.zeros((1, 2))
        boxes.append((*labelled.min(axis=0).tolist(), *labelled.max(axis=0).tolist()))
    return boxes[0] if boxes and is_one else tuple(boxes)


def _parsed(value: Any) -> Any:
    """A cell as a plain value, and a gap as None."""
    value = plain(value)
    if not isinstance(value, str):
        return value
    if value.strip() in GAPS:
        return None
    return plain(listed_in(value))


def _coordinate(value: Any) -> Any:
    """`4,5` is a decimal. `1,234` may be a thousand or one, and so stays text, which is refused."""
    if isinstance(value, str) and (comma := DECIMAL_COMMA(value.strip())) and len(comma[1]) != 3:
        return value.replace(",", ".")
    return _parsed(value)
