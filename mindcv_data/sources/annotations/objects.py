"""Reads boxes and keypoints: checks them, numbers their classes, and fits them to their images."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...base.errors import ConfigError, UnreadableImageError
from ...images.outline import outline_of
from ..base import LeftOut, digest
from ..labels.cells import Cells
from ..labels.classes import ClassMap
from ..labels.reader import LabelHints, LabelReader
from ..schema import LABEL, AnnotationFacts, Column, MultiHot
from .alignment import needs_turning
from .object_table import ObjectTable, RawObjects
from .options import AnnotationOptions
from .source import Annotations
from .values import Objects

NO_AREA = "boxes without area, in"
_FROM_0_TO_1 = ("cxcywh", "xyxyn")
_SIDE = re.compile("(?i:left|right)|左|右|(?<![A-Za-z])(?:[lrLR](?![A-Za-z])|[LR](?=[A-Z]))|(?<=[a-z])[LR](?![a-z])")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l", "左": "右", "右": "左"}


class ObjectFormat(NamedTuple):
    """What the data, or else the user, states about some objects."""

    kind: str  # boxes or keypoints
    box_format: str  # keypoints count pixels if the boxes do
    keypoint_names: Sequence[str] | None = None
    mirrored_keypoints: Sequence[int] | None = None
    category_ids: Sequence[int] | None = None


def number_classes(
    table: ObjectTable, hints: LabelHints, locate: Callable[[int], str]
) -> tuple[LabelReader, ObjectTable]:
    """The reader of the table's classes, and the table with each object's label as its code."""
    hints = hints._replace(label_type="class", rows=max(len(table.codes), 1), is_a_table=True)
    reader = LabelReader(table.classes, hints)
    images = table.image_of_each()
    return reader, _with_labels(table, reader, lambda place: locate(int(images[place])))


def _with_labels(table: ObjectTable, reader: LabelReader, locate_object: Callable[[int], str]) -> ObjectTable:
    labels: Any = reader.read_all(Cells(table.classes, table.codes), None, locate_object)
    return replace(table, codes=labels)


class ListedObjects(Annotations):
    """Objects that are all at hand.

    Args:
        table: Its codes are the labels.
        class_map: The classes.
        stated: How the table's coordinates are meant.
        options: The user's.
        locate: Names the file or row that has an image's objects.
    """

    def __init__(
        self,
        table: ObjectTable,
        class_map: ClassMap | None,
        stated: ObjectFormat,
        options: AnnotationOptions,
        locate: Callable[[int], str],
    ) -> None:
        self.class_map = class_map
        self.left_out: LeftOut = LeftOut()
        self._stated = stated
        self._drawn_on = options.drawn_on
        self._locate = locate
        self._table = _with_corners(table, stated.box_format, locate, self.left_out)
        points = self._table.keypoints.shape[1]
        mirrored = None
        if stated.kind == "boxes":
            self.column = Column(LABEL, "boxes", "float32")
        else:
            points = points or len(stated.keypoint_names or ())
            self.column = Column(LABEL, "keypoints", "float32", (points,))
            mirrored = _mirrored_keypoints(points, stated, options, locate)
        counts = np.bincount(self._table.image_of_each()[~self._table.crowd], minlength=1)
        ids = None if stated.category_ids is None else tuple(stated.category_ids)
        self.facts = AnnotationFacts(most_objects=int(counts.max()), mirrored_keypoints=mirrored, category_ids=ids)

    def read(self, index: int, image: np.ndarray, stored: Any) -> Objects:
        return self.fitted(self._table, index, image, index)

    def fitted(self, table: ObjectTable, row: int, image: np.ndarray, index: int) -> Objects:
        """One image's objects in a table that has corners, in the pixels of the upright image."""
        part = slice(table.starts[row], table.starts[row + 1])
        keypoints = None
        if self.column.kind == "keypoints":
            keypoints = table.keypoints[part].reshape(part.stop - part.start, *self.column.shape, 3)
        size: Any = tuple(table.sizes[row].tolist()) if table.sizes[row].all() else None
        flags = table.crowd[part], table.difficult[part]
        objects = Objects((0, 0), table.boxes[part], table.codes[part], keypoints, *flags)
        outline = outline_of(image)
        if not len(objects.boxes):
            return replace(objects, size=outline.upright_size)
        place = self._locate(index)
        turns = needs_turning(outline, size, self._drawn_on, place)
        height, width = outline.stored_size if turns else outline.upright_size
        if self._stated.box_format in _FROM_0_TO_1:
            objects = objects.moved(np.diag([width, height, 1]), (height, width))
        _refuse_outside(objects.boxes, height, width, place)
        if turns:
            return objects.moved(outline.matrix(), outline.upright_size)
        return replace(objects, size=outline.upright_size)

    def classes_present(self) -> MultiHot:
        table = self._table.keeping(~self._table.crowd)
        width = self.class_map.count if self.class_map else int(table.codes.max(initial=0)) + 1
        return MultiHot(np.diff(table.starts), table.codes, width).merged(np.arange(len(table)))

    def digest(self) -> str:
        return digest(self._table.digest().encode(), ascii([self._drawn_on, self.facts.mirrored_keypoints]).encode())


class RereadObjects(ListedObjects):
    """A user's own class may give other objects each time, so they are taken from the item that has the image."""

    reader: LabelReader

    def read(self, index: int, image: np.ndarray, stored: RawObjects) -> Objects:
        def locate(_: int) -> str:
            return self._locate(index)

        table = _with_labels(ObjectTable.of([stored], locate), self.reader, locate)
        table = _with_corners(table, self._stated.box_format, locate, LeftOut())
        return self.fitted(table, 0, image, index)

    def digest(self) -> str:
        return ""


def _refuse_outside(boxes: np.ndarray, height: int, width: int, place: str) -> None:
    is_outside = (boxes[:, 2:] <= 0) | (boxes[:, :2] >= (width, height))
    if is_outside.any():
        box = boxes[is_outside.any(axis=1)][0].round(2).tolist()
        raise UnreadableImageError(
            f"{place} has a box with the corners {box}, which lies wholly outside the {width} x {height} pixels. "
            "Correct it, and check the boxes' format"
        )


def _with_corners(table: ObjectTable, box_format: str, locate: Callable[[int], str], left_out: LeftOut) -> ObjectTable:
    """With each box as its left, top, right and bottom, and without those that have no area."""
    first, second = np.split(table.boxes, 2, axis=1)
    if box_format == "xywh":
        second = first + second
    elif box_format == "cxcywh":
        first, second = first - second / 2, first + second / 2
    images = table.image_of_each()
    is_wrong = ~(np.isfinite(table.boxes).all(axis=1) & (second >= first).all(axis=1))
    if is_wrong.any():
        place = np.argmax(is_wrong)
        raise ConfigError(
            f"{locate(int(images[place]))} has the box {table.boxes[place].tolist()}, which as {box_format} ends "
            "before it starts or is not finite. Correct it, and check the boxes' format."
        )
    is_far_outside = ((first < -1) | (second > 2)).any(axis=1)
    if box_format in _FROM_0_TO_1 and is_far_outside.any():
        raise ConfigError(
            f"{locate(int(images[np.argmax(is_far_outside)]))} has a box that reaches far beyond 0 to 1, which its "
            "format counts in. If those are pixels, divide them by the image's size."
        )
    if box_format not in _FROM_0_TO_1 and len(second) and second.max() < 2 and (table.boxes % 1).any():
        raise ConfigError(
            f"the boxes of {locate(int(images[0]))} and of all other images lie within a pixel or two. If they count "
            "from 0 to 1, pass box_format='xyxyn' or 'cxcywh' (in YAML, stored_box_format)."
        )
    has_area = (second > first).all(axis=1)
    for image in images[~has_area].tolist():
        left_out.add(NO_AREA, locate(image))
    return replace(table, boxes=np.concatenate([first, second], axis=1)).keeping(has_area)


def _mirrored_keypoints(
    count: int, stated: ObjectFormat, options: AnnotationOptions, locate: Callable[[int], str]
) -> tuple[int, ...] | None:
    """None where nothing shows which are left and right."""
    if not count:
        raise ConfigError(f"{locate(0)} and the others have no keypoints. Pass label_type='boxes'.")
    names = options.keypoint_names or stated.keypoint_names
    if names and len(names) != count:
        raise ConfigError(f"the objects have {count} keypoints, and {len(names)} are named. Correct keypoint_names.")
    if stated.mirrored_keypoints is not None and not options.keypoint_names:
        return tuple(stated.mirrored_keypoints)
    if not names:
        return (0,) if count == 1 else None
    places = {name.lower(): place for place, name in enumerate(names)}
    mirrored = tuple(
        next((places[other] for other in _opposites(name) if places.get(other, place) != place), place)
        for place, name in enumerate(names)
    )
    is_a_pairing = all(mirrored[other] == place for place, other in enumerate(mirrored))
    # Where the data's names show no pair, they may be in words that we do not know.
    shows_pairs = mirrored != tuple(range(count)) or count == 1 or options.keypoint_names
    return mirrored if is_a_pairing and shows_pairs else None


def _opposites(name: str) -> list[str]:
    """What the other side's keypoint may be called: for `left_eye`, `LHip`, `lshoulder` and `tl`."""
    patterns = (_SIDE, re.compile(r"\A[lrLR]"), re.compile(r"[lrLR]\Z"))
    return [pattern.sub(lambda side: _OTHER_SIDE[side[0].lower()], name).lower() for pattern in patterns]
