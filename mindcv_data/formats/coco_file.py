"""Parses a COCO file once, and keeps the result in the index cache."""

import codecs
import json
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from ..base.errors import ConfigError
from ..columns.object_table import ObjectTable, as_angle, rotated_sides, unlabelled_where_nan, unreadable_objects
from ..columns.stored_outlines import PackedOutlines
from ..files.indexes import Parts, kept_index
from ..files.text import as_text, wrong_encoding
from .file_names import stem_hashes
from .request import Request

Id = int | str
Parsed = TypeVar("Parsed")

WITHOUT_ANNOTATIONS = "image_info"  # how the names of the test sets' files begin

_MOST_BYTES = 2**33
_PROBED_BYTES = 2**16
_TOP_LEVEL_LIST = re.compile(rb'"(images|annotations|categories|licenses)"\s*:\s*\[\s*[{\]]')
_TEXT_OR_NAN = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*")|NaN|-?Infinity')
_NOTHING = msgspec.Raw(b"null")
_ESCAPE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(?P<half>ud[89a-f]..)|.)", re.IGNORECASE)
_QUOTED_BYTES = 60
_JSON_LINES = re.compile(rb"\}[ \t\r]*\n\s*\{")


# Keys that these do not name are skipped without being built.
class Category(msgspec.Struct):
    """A class."""

    id: Id
    name: str | int
    keypoints: list[str | int] | None = None

    def __post_init__(self) -> None:
        self.name = str(self.name).strip()


class _Image(msgspec.Struct, gc=False):
    """LVIS has only the address."""

    id: Id
    file_name: str = ""
    coco_url: str | None = None
    height: float | str | None = None
    width: float | str | None = None


class _Box(msgspec.Struct, gc=False):
    """An annotation, as far as its box goes."""

    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    iscrowd: bool | int | None = None
    ignore: bool | int | None = None
    attributes: msgspec.Raw = _NOTHING  # of any form. CVAT has the box's rotation there


class _Keypoints(_Box, gc=False):
    """Its keypoints stay JSON, as a Python float for each would take gigabytes."""

    keypoints: msgspec.Raw = _NOTHING


class _Instance(msgspec.Struct, gc=False):
    """An annotation, as far as its outline goes. That stays JSON until its turn, as keypoints do."""

    image_id: Id
    category_id: Id
    segmentation: msgspec.Raw = _NOTHING
    iscrowd: bool | int | None = None
    ignore: bool | int | None = None


class _Caption(msgspec.Struct, gc=False):
    """An annotation of the captions' file."""

    image_id: Id
    caption: str


class _Name(msgspec.Struct, gc=False):
    """An image, as far as its file goes. LVIS has only the address."""

    file_name: str = ""
    coco_url: str | None = None


def _path_of(image: _Image | _Name) -> str:
    return image.file_name or "/".join((image.coco_url or "").split("/")[-2:])


class _Head(msgspec.Struct):
    """A file, as far as another split needs it."""

    images: list[_Name]
    categories: list[Category] = []


_FILE_TYPES = {
    kind: msgspec.defstruct(
        "File",
        [("images", list[_Image]), ("annotations", list[item] | None, None), ("categories", list[Category], [])],  # type: ignore[valid-type]
    )
    for kind, item in {"boxes": _Box, "keypoints": _Keypoints, "instances": _Instance, "text": _Caption}.items()
}


class CocoFile(NamedTuple):
    """The images in the file's order, each with its annotations."""

    ids: list[Id]
    names: list[str]
    categories: list[Category]
    table: ObjectTable | None  # its classes are the places in `categories`
    captions: list[list[str]]

    def of_images(self, numbers: np.ndarray) -> "CocoFile":
        def taken(values: list[Any]) -> list[Any]:
            return [values[number] for number in numbers.tolist()] if values else []

        table = None if self.table is None else self.table.of_images(numbers)
        return CocoFile(taken(self.ids), taken(self.names), self.categories, table, taken(self.captions))


def kinds_in(request: Request, path: str) -> list[str]:
    """By the file's start and end. None are found in a file that is not COCO's."""
    with request.disk.open(path) as file:
        start = file.read(_PROBED_BYTES)
        file.seek(max(len(start), file.seek(0, 2) - _PROBED_BYTES))
        ends = (start + file.read()).replace(b"\0", b"")  # as UTF-16 has between the letters
    is_a_list = ends.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
    if is_a_list or not _TOP_LEVEL_LIST.search(ends) or _JSON_LINES.search(ends):
        return []
    if len(start) < _PROBED_BYTES and b'"images"' not in ends:  # as Label Studio's notes.json has only categories
        return []
    if b'"caption"' in ends:
        return ["text"]
    if re.search(rb'"keypoints"\s*:\s*\[\s*[^\s\]]', ends):
        return ["boxes", "keypoints"]
    return ["boxes"]


def read_head(request: Request, path: str) -> tuple[list[Category], np.ndarray]:
    """A file's classes, and the `stem_hashes` of its images."""

    def parse() -> Parts:
        head = _decode(request, path, _Head)
        hashes = stem_hashes(list(map(_path_of, head.images)))
        return {"categories": msgspec.json.encode(head.categories), "hashes": hashes.astype("<u8").tobytes()}

    parts = _kept(request, path, "head", parse)
    return msgspec.json.decode(parts["categories"], type=list[Category]), np.frombuffer(parts["hashes"], "<u8")


def read_whole(request: Request, path: str, kind: str) -> CocoFile:
    parts = _kept(request, path, kind, lambda: _parse(request, path, kind))
    ids, names, categories, captions = json.loads(parts["facts"])
    table = None if kind == "text" else ObjectTable.from_parts(parts)
    return CocoFile(ids, names, msgspec.convert(categories, list[Category]), table, captions)


def _kept(request: Request, path: str, what: str, parse: Callable[[], Parts]) -> Parts:
    key = "coco 3", path, what, request.options.encoding
    return kept_index(request.options.cache_folder, key, request.disk.stamp(path), parse, f"the index of {path}")


def _decode(request: Request, path: str, kind: type[Parsed]) -> Parsed:
    encoding = request.options.encoding
    with request.disk.open(path) as file:
        if file.seek(0, 2) > _MOST_BYTES:
            raise ConfigError(f"{path} is over the limit of 8 GiB. Leave out its polygons, or divide it.")
        file.seek(0)
        if encoding:
            with as_text(file, path, encoding) as text:
                data = text.read().encode(errors="replace")
        else:  # the parser takes UTF-8 as it is, which saves a copy
            data = file.read().removeprefix(codecs.BOM_UTF8)
    if not encoding and b"\0" in data[:_PROBED_BYTES]:
        raise wrong_encoding(path, encoding)
    try:
        return msgspec.json.decode(_without_nan(data), type=kind, strict=False)
    except UnicodeError:
        raise wrong_encoding(path, encoding) from None
    except (msgspec.DecodeError, RecursionError) as error:
        _refuse_half_characters(data, path)
        raise ConfigError(f"{path} cannot be read as a COCO file: {error}. Correct it, or check label_type.") from None


def _refuse_half_characters(data: bytes, path: str) -> None:
    """The parser calls a lone surrogate malformed or truncated, and does not show the text."""
    for found in _ESCAPE.finditer(data):
        if found["half"]:
            text = data[max(0, found.start() - _QUOTED_BYTES) : found.end()].decode(errors="ignore")
            raise ConfigError(
                f"{path} has {found[0].decode(errors='replace')} at byte {found.start():,} (...{text}), which is only "
                "half of a character, as when an emoji is cut in two. Remove it."
            ) from None


def _without_nan(data: bytes) -> bytes:
    """Python's own `json.dump` writes NaN and Infinity, which JSON lacks. They become null."""
    if b"NaN" not in data and b"Infinity" not in data:
        return data
    return _TEXT_OR_NAN.sub(lambda found: found[1] or b"null", data)


def _parse(request: Request, path: str, kind: str) -> Parts:
    parsed: Any = _decode(request, path, _FILE_TYPES[kind])
    if parsed.annotations is None and not os.path.basename(path).startswith(WITHOUT_ANNOTATIONS):
        raise ConfigError(f"{path} cannot be read as a COCO file: it has no `annotations`. Add them, even as [].")
    parsed.annotations = parsed.annotations or []
    images: list[_Image] = parsed.images
    ids = [image.id for image in images]
    names = list(map(_path_of, images))
    owners = _places([one.image_id for one in parsed.annotations], ids, path, "image")
    captions: list[list[str]] = []
    parts = {}
    if kind == "text":
        captions = [[] for _ in images]
        for owner, annotation in zip(owners.tolist(), parsed.annotations, strict=True):
            captions[owner].append(annotation.caption)
    else:
        parts = _table(parsed, owners, path, kind).as_parts()
    return parts | {"facts": json.dumps([ids, names, msgspec.to_builtins(parsed.categories), captions]).encode()}


def _places(wanted: Sequence[Id], ids: Sequence[Id], path: str, what: str) -> np.ndarray:
    """Some tools write an id as text in one list and as a number in another."""
    places: dict[Id, int] = {}
    for place, own in enumerate(ids):
        if places.setdefault(str(own), place) != place:
            raise ConfigError(f"{path} has the {what} id {own!r} twice. Give each {what} its own.")
        if str(own).isdecimal():
            places[int(own)] = place
        places[own] = place
    try:
        return np.fromiter(map(places.__getitem__, wanted), np.int64, len(wanted))
    except KeyError as error:
        raise ConfigError(f"{path} has an annotation of the {what} {error}, which it does not list. Add it.") from None


def _table(parsed: Any, owners: np.ndarray, path: str, kind: str) -> ObjectTable:
    annotations = parsed.annotations
    count = len(annotations)
    codes = _places([one.category_id for one in annotations], [one.id for one in parsed.categories], path, "category")
    outlines = PackedOutlines()
    boxes = _outlines(annotations, outlines, path) if kind == "instances" else _boxes(annotations)
    packed, spans = outlines.arrays(count)
    crowd = np.fromiter((bool(one.iscrowd or one.ignore) for one in annotations), bool, count)
    keypoints = np.empty((count, 0, 3), np.float32)
    if kind == "keypoints":
        keypoints = _keypoints(annotations, parsed.categories, path)
    order = np.argsort(owners, kind="stable")
    try:
        sizes = np.array([(image.height or 0, image.width or 0) for image in parsed.images], float).reshape(-1, 2)
    except ValueError as error:
        raise ConfigError(f"{path} has an image whose size is no number ({error}). Correct it.") from None
    return ObjectTable(
        starts=np.searchsorted(owners[order], np.arange(len(sizes) + 1)),
        sizes=sizes.astype(np.int64),
        boxes=boxes[order],
        codes=codes[order].astype(np.int32),
        keypoints=keypoints[order],
        crowd=crowd[order],
        difficult=np.zeros(count, bool),
        classes=list(range(len(parsed.categories))),
        outlines=packed,
        outline_spans=spans[order],
    )


def _boxes(annotations: Sequence[_Box]) -> np.ndarray:
    boxes = np.fromiter((one.bbox for one in annotations), (np.float64, 4), len(annotations))
    for place, one in enumerate(annotations):
        if one.attributes is not _NOTHING and (degrees := _rotation(one.attributes)):
            centre = boxes[place, :2] + boxes[place, 2:] / 2
            sides = rotated_sides(boxes[place, 2:], degrees)
            boxes[place] = *(centre - sides / 2), *sides
    return boxes


def _outlines(annotations: Sequence[_Instance], outlines: PackedOutlines, path: str) -> np.ndarray:
    """Adds each one's outline, and returns their corners."""
    boxes = np.empty((len(annotations), 4))
    for place, one in enumerate(annotations):
        try:
            boxes[place] = outlines.add(msgspec.json.decode(one.segmentation))
        except ValueError as allowed:
            raise unreadable_objects(f"{path} (image {one.image_id})", allowed) from None
    return boxes


def _rotation(attributes: msgspec.Raw) -> float:
    values = msgspec.json.decode(attributes)
    return as_angle(values.get("rotation")) if isinstance(values, dict) else 0


def _keypoints(annotations: Sequence[_Keypoints], categories: Sequence[Category], path: str) -> np.ndarray:
    """An object without any has them all unlabelled."""
    decode = msgspec.json.Decoder(list[float | None] | None, strict=False).decode
    each = max((len(category.keypoints or ()) for category in categories), default=0)
    points = np.zeros((len(annotations), 3 * each), np.float32)
    for number, annotation in enumerate(annotations):
        try:
            if values := decode(annotation.keypoints):
                if not each:
                    each = len(values) // 3
                    points = np.zeros((len(annotations), 3 * each), np.float32)
                points[number] = np.array(values, np.float32).reshape(3 * each)
        except (msgspec.DecodeError, ValueError):
            raise ConfigError(
                f"in {path}, an object of image {annotation.image_id!r} does not have {each} keypoints as the others "
                "do. Give each object x, y and visibility for all of them."
            ) from None
    return unlabelled_where_nan(points.reshape(len(annotations), each, 3))
