"""labelme's outlines: a JSON file for each image."""

import functools
import math
import os
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from ..base import checks
from ..base.errors import ConfigError, UnreadableImageError
from ..columns.class_map import ClassMap
from ..columns.object_reading import ObjectFormat
from ..columns.object_table import ObjectTable, RawObjects
from ..columns.stored_outlines import Bitmap
from ..files.text import as_text
from ..images.stored_values import read_stored_values
from .annotated_files import AnnotatedFiles, StatedObjects
from .request import Request

_IGNORED = "__ignore__"
_BACKGROUND = "_background_"
_MOST_BYTES = 2**28  # a file may hold its whole image
_CIRCLE_ANGLES = np.linspace(0, math.tau, 96, endpoint=False)


class _Shape(msgspec.Struct):
    """What was drawn in one go."""

    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: bytes | None = None  # a PNG file, of the box that the points span


class _File(msgspec.Struct, rename="camel"):
    """An image's shapes."""

    shapes: list[_Shape]
    image_height: int | None = None
    image_width: int | None = None


class LabelmeRecords(AnnotatedFiles):
    """The files of all the splits are read, so that each has the same classes."""

    def objects(self) -> StatedObjects:
        table = self.objects_in_all_splits(functools.partial(_read_file, self.request), "labelme")
        no_classes = [_IGNORED] if self.request.options.label_type == "mask" else [_IGNORED, _BACKGROUND]
        classes = self.classes
        if classes and classes.names:
            classes = ClassMap.in_given_order(
                [name for name in classes.names if name not in no_classes], classes.origin
            )
        how = ObjectFormat(str(self.offered_kind), "xyxy", drawn_on="upright")
        return StatedObjects(_as_crowds(table, no_classes), how, is_typed=False, class_map=classes)


def _as_crowds(table: ObjectTable, names: list[str]) -> ObjectTable:
    """The shapes with these names become crowds of the first class."""
    is_class = np.array([name not in names for name in table.classes], bool)
    if not is_class.any():
        return table.keeping(np.zeros(len(table.codes), bool))
    codes = ((np.cumsum(is_class) - 1) * is_class).astype(np.int32)
    classes = [name for name in table.classes if name not in names]
    return replace(table, codes=codes[table.codes], crowd=~is_class[table.codes], classes=classes)


def _read_file(request: Request, path: str) -> RawObjects:
    """Shapes with one label and one group are one object."""
    with request.disk.open(path) as file:
        if file.seek(0, os.SEEK_END) > _MOST_BYTES:
            raise ConfigError(f"{path} is over the limit of 256 MiB. Save it without the image's data.")
        file.seek(0)
        with as_text(file, path, request.options.encoding) as text:
            content = text.read()
    objects: dict[tuple[str, Any], list[Any]] = {}
    try:
        parsed = msgspec.json.decode(content, type=_File, strict=False)
        size = parsed.image_height or 0, parsed.image_width or 0
        for number, shape in enumerate(parsed.shapes):
            group = number if shape.group_id is None else str(shape.group_id)
            objects.setdefault((str(shape.label).strip(), group), []).append(_outline_of(shape, size))
    except (msgspec.DecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is no labelme annotation: {error}. Correct it.") from None
    except (ValueError, UnreadableImageError) as error:
        raise ConfigError(f"{path} has a shape without an outline: {error}. Draw it again, or delete it.") from None
    return RawObjects(classes=[label or None for label, _ in objects], size=size, outlines=list(objects.values()))


def _outline_of(shape: _Shape, size: tuple[int, int]) -> Any:
    kind = shape.shape_type or "polygon"
    points = shape.points
    if kind == "rectangle" and len(points) == 2:
        (x0, y0), (x1, y1) = points
        return [x0, y0, x1, y0, x1, y1, x0, y1]
    if kind == "circle" and len(points) == 2:
        return points[0] + math.dist(*points) * np.column_stack([np.cos(_CIRCLE_ANGLES), np.sin(_CIRCLE_ANGLES)])
    if kind == "mask" and shape.mask and len(points) == 2:
        return _placed_mask(shape.mask, np.min(points, axis=0), size)
    if kind in ("polygon", "rectangle", "oriented_rectangle", "rotation") and len(points) > 2:
        return np.array(points)
    raise ValueError(f"its {checks.brief(shape.label)} is a {kind} of {len(points)} points, which encloses nothing")


def _placed_mask(file: bytes, corner: np.ndarray, size: tuple[int, int]) -> Bitmap:
    checks.whole("imageHeight times imageWidth", size[0] * size[1], 1, _MOST_BYTES)
    part = np.atleast_3d(read_stored_values(np.frombuffer(file, np.uint8)).values)[:, :, 0]
    rows, columns = np.nonzero(part)
    rows += int(corner[1])
    columns += int(corner[0])
    shows = (rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1])
    bitmap = np.zeros(size, bool)
    bitmap[rows[shows], columns[shows]] = True
    return Bitmap(bitmap)
