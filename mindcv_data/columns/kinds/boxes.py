"""Objects, each with a box and a class."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ...base import checks
from ...base.errors import ConfigError
from ...steps.base import Size, affine
from ..digests import digest
from ..kind import Annotation, Arrays, Canvas, Choose, Collating, Kind, NameOf
from ..objects import CROWD, DIFFICULT, Objects
from ..schema import BOXES, LABEL

_UNUSED_LABEL = -1


@dataclass(frozen=True)
class Boxes(Annotation):
    """A value is an Objects. A sample's has its crowds and flags too, and a row's has only what a batch gets."""

    most_objects: int = 0  # in one image, without crowds
    category_ids: tuple[int, ...] | None = None  # by label, as the annotation file has them

    name = "boxes"
    summary = "boxes of {classes}"
    options: ClassVar[tuple[str, ...]] = ("box_format", "drawn_on", "pad_boxes", "on_overflow")
    has_classes = True
    follows_pixels = True
    stored_as = "objects"
    encoding = "json"

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The arrays that a batch gets, each with the shape of one object's entry."""
        return {BOXES: (4,), LABEL: ()}

    def moved(self, value: Objects, matrix: np.ndarray, size: Size) -> Objects:
        """The objects in an image of this size. Nothing is clipped."""
        return value.moved(matrix, size)

    def untouched(self, column: str, value: Objects) -> Arrays:
        return {name: array.copy() for name, array in value.arrays.items()}

    def digest(self, value: Objects) -> str:
        return digest(*value.arrays.values())

    def classes_in(self, value: Objects) -> np.ndarray:
        return np.unique(value.labels[~value.arrays[CROWD]])

    def renumbered(self, class_count: int) -> Kind:
        return replace(self, category_ids=None)

    def shared_with(self, other: "Boxes", number: int) -> Kind:
        ids = self.category_ids if other.category_ids == self.category_ids else None
        return replace(self, most_objects=max(self.most_objects, other.most_objects), category_ids=ids)

    def adopted(self, value: Objects, own: Any, new_labels: np.ndarray | None) -> Objects:
        if new_labels is None:
            return value
        return value.changed(label=new_labels[value.labels].astype(np.int32))

    def batch_names(self, column: str, wanted: Collating) -> list[str]:
        return list(self.shapes)

    def start(self, value: Objects, choose: Choose) -> Objects:
        targets = Objects(value.size, {name: value.arrays[name] for name in self.shapes}, outlines=value.outlines)
        return targets.keeping(~value.arrays[CROWD]).clipped()

    def size_of(self, value: Objects) -> Size:
        return value.size

    def apply(self, value: Objects, matrix: np.ndarray, size: Size) -> Objects:
        return self.moved(value, matrix, size).clipped()

    def join(self, tiles: Sequence[Objects], corners: Sequence[tuple[int, int]], size: Size) -> Objects:
        shifts = [affine(1, left, 1, top) for top, left in corners]
        return Objects.joined([self.apply(tile, shift, size) for tile, shift in zip(tiles, shifts, strict=True)])

    def blend(self, first: Objects, second: Objects) -> Objects:
        return Objects.joined([first, second])

    def arrays(self, column: str, value: Objects) -> Arrays:
        return {
            name: array.astype(array.dtype if name == LABEL else value.dtype) for name, array in value.arrays.items()
        }

    def taken_back(self, column: str, returned: Arrays, before: Objects, size: Size) -> Objects | None:
        if not returned.keys() >= {BOXES, LABEL}:
            return None
        given = {name: returned.pop(name) for name in before.arrays if name in returned}
        try:
            labels = np.array(given[LABEL], getattr(given[LABEL], "dtype", np.int32)).reshape(-1)
            arrays = {
                name: labels if name == LABEL else np.array(values, np.float64).reshape(len(labels), *self.shapes[name])
                for name, values in given.items()
            }
        except (TypeError, ValueError):
            raise ConfigError(
                "a seeded function must return a label, four corners and any keypoints for each box. Return other "
                "things, such as encoded anchors, under other names than boxes and label."
            ) from None
        return Objects(size, arrays, getattr(given[BOXES], "dtype", np.float32))

    def collate(self, column: str, value: Objects, wanted: Collating) -> Arrays:
        value = self._with_room(value, wanted)
        arrays = self.arrays(column, value)
        if wanted.relabel:
            arrays[LABEL] = wanted.relabel(arrays[LABEL])
            if arrays[LABEL].shape[:1] != (len(value.boxes),):
                raise ConfigError(
                    "target_transform must return a label for each box. To leave boxes out, use seeded(function, "
                    "sample=True)."
                )
        if wanted.box_format == "cxcywh":
            arrays[BOXES] = _as_centres(value.boxes, *value.size)
        rows = self._rows(wanted)
        return {name: padded(array, rows, _UNUSED_LABEL if name == LABEL else 0) for name, array in arrays.items()}

    def _rows(self, wanted: Collating) -> int:
        return wanted.pad_boxes or max(1, wanted.most_in_a_row(self.most_objects))

    def _with_room(self, value: Objects, wanted: Collating) -> Objects:
        """The objects, or as many of the largest as there are rows."""
        rows = self._rows(wanted)
        if len(value.boxes) <= rows:
            return value
        if wanted.on_overflow != "largest":
            raise ConfigError(
                f"a row has {len(value.boxes)} boxes, and there is room for {rows}. Raise pad_boxes, or pass "
                "on_overflow='largest'. If a seeded function makes them from anchors, return them under other names "
                "than boxes and label."
            )
        return value.keeping(np.argsort(np.argsort(-value.areas, kind="stable")) < rows)

    def check_room(self, wanted: Collating) -> None:
        if wanted.pad_boxes and wanted.pad_boxes < self.most_objects and wanted.on_overflow != "largest":
            allowed = f"at least {self.most_objects}, as an image has so many boxes, or pass on_overflow='largest'"
            raise checks.refuse("pad_boxes", wanted.pad_boxes, allowed)

    def resized(self, value: Objects, matrix: np.ndarray, size: Size) -> Objects:
        return value.moved(matrix, size)

    def encode(self, value: Objects) -> bytes:
        return json.dumps(self._as_lists(value)).encode()

    def _as_lists(self, value: Objects) -> dict[str, Any]:
        return {name: array.tolist() for name, array in value.arrays.items()}

    def decode(self, stored: dict[str, Any], size: Size | None) -> Objects:
        assert size
        count = len(stored[BOXES])
        dtypes = {LABEL: np.int32, CROWD: bool, DIFFICULT: bool}
        shapes = self.shapes | {CROWD: (), DIFFICULT: ()}
        arrays = {name: np.array(stored[name], dtypes.get(name, np.float64)) for name in shapes}
        return Objects(size, {name: array.reshape(count, *shapes[name]) for name, array in arrays.items()})

    def draw(self, canvas: Canvas, column: str, row: Arrays) -> None:
        for corners, label in zip(row[BOXES].tolist(), row[LABEL].tolist(), strict=True):
            if label != _UNUSED_LABEL:
                canvas.box(corners, label)

    def describe(self, label: np.ndarray, name_of: NameOf) -> list[str]:
        return [", ".join(map(name_of, np.unique(label[label != _UNUSED_LABEL]).tolist()))]


def padded(values: np.ndarray, rows: int, unused: int) -> np.ndarray:
    dtype = np.int32 if values.dtype.kind in "ub" else values.dtype  # which can hold -1
    result = np.full((rows, *values.shape[1:]), unused, dtype)
    result[: len(values)] = values
    return result


def _as_centres(boxes: np.ndarray, height: int, width: int) -> np.ndarray:
    """Each box's centre and size, from 0 to 1."""
    first = boxes[:, :2]
    second = boxes[:, 2:]
    return (np.concatenate([(first + second) / 2, second - first], axis=1) / ((width, height) * 2)).astype(np.float32)
