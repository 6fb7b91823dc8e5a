"""Reads objects: checks them, numbers their classes, and fits them to their images."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import ConfigError, UnreadableImageError
from ..base.left_out import LeftOut
from ..images.header import header_of
from ..steps.base import Size
from .alignment import needs_turning
from .class_map import ClassMap
from .digests import digest
from .kinds.boxes import Boxes
from .kinds.instances import Instances
from .kinds.keypoints import Keypoints
from .labels.cells import Cells
from .labels.reader import LabelReader
from .multi_hot import MultiHot
from .object_table import ObjectTable, RawObjects
from .objects import CROWD, DIFFICULT, Objects
from .options import AnnotationOptions
from .reading import ColumnReader
from .schema import BOXES, KEYPOINTS, LABEL
from .stored_outlines import unpack_outlines

NO_AREA = "boxes without area, in"
_FROM_0_TO_1 = ("cxcywh", "xyxyn")


class ObjectFormat(NamedTuple):
    """What the data, or else the user, states about some objects."""

    kind: str  # boxes, keypoints or instances
    box_format: str  # keypoints count pixels if the boxes do
    keypoint_names: Sequence[str] | None = None
    mirrored_keypoints: Sequence[int] | None = None
    category_ids: Sequence[int] | None = None
    drawn_on: str | None = None  # by the format's own convention
    keypoints_count_pixels: bool = False  # as COCO's do, where a whole number means a pixel and not its edge


def with_labels(table: ObjectTable, reader: LabelReader, locate: Callable[[int], str]) -> ObjectTable:
    """The table with each object's label as its code. `locate` names an image."""

    def locate_object(place: int) -> str:
        return locate(int(table.image_of_each()[place]))

    labels: Any = reader.read_all(Cells(table.classes, table.codes), None, locate_object)
    return replace(table, codes=labels)


class ListedObjects(ColumnReader):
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
        self.stated = stated
        self._drawn_on = options.drawn_on
        self.locate = locate
        self._table = _with_corners(table, stated, locate, self.left_out)
        counts = np.bincount(self._table.image_of_each()[~self._table.crowd], minlength=1)
        facts: Any = {"most_objects": int(counts.max()), "category_ids": _as_tuple(stated.category_ids)}
        self.kind: Boxes = Instances(**facts) if stated.kind == Instances.name else Boxes(**facts)
        if stated.kind == Keypoints.name:
            points = self._table.keypoints.shape[1] or len(stated.keypoint_names or ())
            if not points:
                raise ConfigError(f"{locate(0)} and the others have no keypoints. Pass label_type='boxes'.")
            facts["mirrored_keypoints"] = _as_tuple(stated.mirrored_keypoints)
            facts["keypoint_names"] = _as_tuple(stated.keypoint_names)
            self.kind = Keypoints(shape=(points,), **facts).with_options(options)

    def read(self, index: int, image: np.ndarray, stored: Any) -> Objects:
        return self.fitted(self._table, index, image, index, self.stated.keypoints_count_pixels)

    def read_as_stated(self, index: int, image: np.ndarray, stored: Any) -> Objects:
        return self.fitted(self._table, index, image, index)

    def fitted(
        self, table: ObjectTable, row: int, image: np.ndarray, index: int, centres_points: bool = False
    ) -> Objects:
        """One image's objects in a table that has corners, in the pixels of the upright image."""
        part = slice(table.starts[row], table.starts[row + 1])
        arrays = {BOXES: table.boxes[part], LABEL: table.codes[part]}
        if shape := self.kind.shapes.get(KEYPOINTS):
            arrays[KEYPOINTS] = table.keypoints[part].reshape(part.stop - part.start, *shape)
        size: Any = tuple(table.sizes[row].tolist()) if table.sizes[row].all() else None
        header = header_of(image)
        objects = Objects(header.upright_size, arrays | {CROWD: table.crowd[part], DIFFICULT: table.difficult[part]})
        if not len(objects.boxes):
            return self._outlined(objects, [], objects.size, "")
        place = self.locate(index)
        turns = needs_turning(header, size, self._drawn_on or self.stated.drawn_on, place)
        height, width = header.stored_size if turns else header.upright_size
        objects = self._outlined(
            objects, table.outlines_of(part) if table.outlines.size else [], (height, width), place
        )
        if self.stated.box_format in _FROM_0_TO_1:
            objects = objects.moved(np.diag([width, height, 1]), (height, width))
        _refuse_outside(objects.boxes, height, width, place)
        if centres_points and KEYPOINTS in arrays:
            objects = objects.changed(keypoints=_at_pixel_centres(arrays[KEYPOINTS], height, width))
        return self.kind.moved(objects, header.matrix(), header.upright_size) if turns else objects

    def _outlined(self, objects: Objects, packed: Sequence[Any], size: Size, place: str) -> Objects:
        if not isinstance(self.kind, Instances):
            return objects
        try:
            outlines = unpack_outlines(packed, size)
        except ValueError as error:
            raise UnreadableImageError(f"{place} has {error}. Correct it") from None
        return Objects(objects.size, objects.arrays | {BOXES: outlines.extents()}, outlines=outlines)

    def classes_present(self) -> MultiHot:
        table = self._table.keeping(~self._table.crowd)
        width = self.class_map.count if self.class_map else int(table.codes.max(initial=0)) + 1
        return MultiHot(np.diff(table.starts), table.codes, width).merged(np.arange(len(table)))

    def digest(self) -> str:
        return digest(
            self._table.digest().encode(),
            ascii([self._drawn_on, getattr(self.kind, "mirrored_keypoints", None)]).encode(),
        )


class RereadObjects(ColumnReader):
    """A user's own class may give other objects each time, so they are taken from the item that has the image.

    `first` has them as they were when the dataset was made.
    """

    def __init__(self, first: ListedObjects, labels: LabelReader, objects_in: Callable[[Any], RawObjects]) -> None:
        self.kind = first.kind
        self.class_map = first.class_map
        self.left_out = first.left_out
        self._first = first
        self._labels = labels
        self._objects_in = objects_in

    def read(self, index: int, image: np.ndarray, stored: Any) -> Objects:
        def locate(_: int) -> str:
            return self._first.locate(index)

        table = with_labels(ObjectTable.of([self._objects_in(stored)], locate), self._labels, locate)
        return self._first.fitted(_with_corners(table, self._first.stated, locate, LeftOut()), 0, image, index)

    def classes_present(self) -> MultiHot:
        return self._first.classes_present()


def _as_tuple(values: Sequence[Any] | None) -> tuple[Any, ...] | None:
    return None if values is None else tuple(values)


def _at_pixel_centres(keypoints: np.ndarray, height: int, width: int) -> np.ndarray:
    """Moves each labelled point of whole numbers to the centre of its pixel. One on the far edge stays."""
    places = keypoints[..., :2]
    names_a_pixel = (keypoints[..., 2:] > 0) & (places % 1 == 0).all(axis=2, keepdims=True)
    centred = keypoints.copy()
    centred[..., :2] += 0.5 * (names_a_pixel & (places != (width, height)))
    return centred


def _refuse_outside(boxes: np.ndarray, height: int, width: int, place: str) -> None:
    if all(right > 0 and bottom > 0 and left < width and top < height for left, top, right, bottom in boxes.tolist()):
        return  # for a few boxes, that is several times faster to find out
    first, second = boxes[:, :2], boxes[:, 2:]
    # A box without area may lie on the very edge.
    is_outside = ((second <= 0) & (first < 0)) | ((first >= (width, height)) & (second > (width, height)))
    if is_outside.any():
        box = boxes[is_outside.any(axis=1)][0].round(2).tolist()
        raise UnreadableImageError(
            f"{place} has a box with the corners {box}, which lies wholly outside the {width} x {height} pixels. "
            "Correct it, and check the boxes' format"
        )


def _with_corners(
    table: ObjectTable, stated: ObjectFormat, locate: Callable[[int], str], left_out: LeftOut
) -> ObjectTable:
    """Turns each box into its corners, and leaves out those that have no area and no keypoint."""
    kind, box_format = stated.kind, stated.box_format
    first, second = np.split(table.boxes, 2, axis=1)
    if table.outlines.size:  # their boxes are corners, and the format only says what those count
        box_format = "xyxyn" if box_format in _FROM_0_TO_1 else "xyxy"
    if box_format == "yxyx":
        first, second = first[:, ::-1], second[:, ::-1]
    elif box_format == "xywh":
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
    is_kept = (second > first).all(axis=1)
    if kind == "keypoints":
        is_kept |= (table.keypoints[..., 2] > 0).any(axis=1)  # points on one line
    for image in images[~is_kept].tolist():
        left_out.add(NO_AREA, locate(image))
    return replace(table, boxes=np.concatenate([first, second], axis=1)).keeping(is_kept)
