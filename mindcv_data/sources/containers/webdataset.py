"""WebDataset: tars in which the files of a sample share a name up to its first dot."""

import contextlib
import itertools
import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import listing
from ...storage.blocks import Block, File, FormatError, ReadAt
from ...storage.locations import Span
from ..base import digest
from ..scan import IMAGE_SUFFIXES, is_hidden
from .contents import MOST_IMAGE_BYTES, MOST_LABEL_BYTES, USUAL_LABELS, Columns, Contents, NoSuchColumn, Window
from .files import is_numbered
from .source import Container, Record, check_count
from .tar import members

_IMAGES = IMAGE_SUFFIXES | {"avif"}
_LABEL_FILES = ("cls", "cls.txt", "class", "label", "cls2")
_PROBED_MEMBERS = 256
_READ_AHEAD = 2**13  # a sample's small members and their headers

_Group = dict[str, tuple[str, Span | None, bytes | None]]  # by extension: the name, the place, and a label's bytes


def _key_and_extension(name: str) -> tuple[str, str]:
    """The extension is empty for a member that is part of no sample."""
    folder, slash, base = name.rpartition("/")
    stem, _, extension = base.partition(".")
    top = name.partition("/")[0]
    if not stem or (slash and top and top != ".." and is_hidden(top)) or (top.startswith("__") and top.endswith("__")):
        return name, ""
    return folder + slash + stem, extension.lower()


def is_webdataset(path: str, columns: Columns) -> bool:
    """Whether a local tar holds samples, and not a tree of class folders or the images of one class."""
    names: list[str] = []
    numbered = is_numbered(os.path.basename(path))
    try:
        with open(path, "rb") as file:
            read = Window(lambda at, size: os.pread(file.fileno(), size, at), os.path.getsize(path), _READ_AHEAD)
            for name, _ in itertools.islice(members(read), _PROBED_MEMBERS):
                names.append(name)
    except (OSError, FormatError):
        if not names:
            return numbered  # whoever opens it says what is wrong
    parts = [part for part in map(_key_and_extension, names) if part[1]]
    extensions, is_flat = {extension for _, extension in parts}, not any("/" in key for key, _ in parts)
    if extensions & {*_LABEL_FILES, _extension(columns.label), _extension(columns.image)}:
        return True
    images = {key for key, extension in parts if extension.rpartition(".")[2] in _IMAGES}
    if any(key in images for key, extension in parts if extension == "json"):
        return numbered or is_flat or columns.label is not None
    may_be_a_class = os.path.basename(path).partition(".")[0].isdecimal()
    return numbered and (not columns.labelled or (is_flat and not may_be_a_class))


def _extension(column: str | None) -> str:
    return (column or "").lower().lstrip(".")


def scan(read_at: ReadAt, size: int, columns: Columns) -> Contents:
    read, groups = Window(read_at, size, _READ_AHEAD), dict[str, _Group]()
    label_files = [_extension(columns.label)] if columns.label else _LABEL_FILES
    wanted = {*label_files, "json"} if columns.labelled else set()
    for name, span in members(read):
        key, extension = _key_and_extension(name)
        if extension:
            group = groups.setdefault(key, {})
            if extension in group:
                raise FormatError(f"it has two members named {name!r}")
            if span and extension in wanted and span[1] > MOST_LABEL_BYTES:
                raise FormatError(f"its member {name!r} is over the limit of 16 MiB for a label")
            group[extension] = name, span, read(*span) if span and extension in wanted else None
    places, ids, labels = [], [], []
    for key, group in groups.items():
        image, label = _image(group, columns), _label(group, label_files, columns) if columns.labelled else None
        if image is None and label is None and not any(name in group for name in _LABEL_FILES):
            continue  # a README, say
        name, span, _ = group[image] if image else (key, None, None)
        if span and span[1] > MOST_IMAGE_BYTES:
            raise FormatError(f"its member {name!r} is over the limit of 1 GiB for an image")
        places.append(span or (-1, 0))
        ids.append(name)
        labels.append(label)
    first = next((place for place in places if place[0] >= 0), None)
    if groups and (first is None or (columns.labelled and labels.count(None) == len(labels))):
        argument, given = ("image_column", columns.image) if first is None else ("label_column", columns.label)
        raise NoSuchColumn(
            f"has no {argument}{f'={given!r}' if given else ' by a usual name'} (it has: {_offered(groups.values())}). "
            f"Name one as {argument}{'' if first is None else ', or pass labels=False'}."
        )
    return Contents.of(places, ids, labels, digest=digest(read(*first) if first else b""))


def _image(group: _Group, columns: Columns) -> str | None:
    if columns.image:
        return _extension(columns.image) if _extension(columns.image) in group else None
    found = [name for name in group if name in _IMAGES] or [
        name for name in group if name.rpartition(".")[2] in _IMAGES
    ]
    if len(found) > 1:
        raise NoSuchColumn(
            f"has several images in one sample ({listing((group[name][0] for name in found), 3)}), as a sample's name "
            "ends at the first dot. Give the extension to read as image_column, or rename them."
        )
    return found[0] if found else None


def _label(group: _Group, label_files: Sequence[str], columns: Columns) -> Any:
    for extension in (*label_files, "json"):
        name, _, data = group.get(extension, ("", None, None))
        if data is None:
            continue
        try:
            text = data.decode("utf-8-sig").strip()
            value = json.loads(text) if extension.endswith("json") else _plain_value(text)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"its member {name!r} is no label ({error})") from None
        if not isinstance(value, dict):
            return value if extension in label_files or not columns.label else None
        keys = [columns.label] if columns.label and extension not in label_files else USUAL_LABELS
        return next((value[key] for key in keys if key in value), None)
    return None


def _plain_value(text: str) -> Any:
    """A number or a list where it is one, and else a class's name."""
    if text.isdecimal():
        return int(text)
    with contextlib.suppress(ValueError):
        if text[:1] in "-[0123456789":
            return json.loads(text)
    return text or None


def _offered(groups: Iterable[_Group]) -> str:
    """The extensions and JSON keys of the first samples."""
    names: list[str] = []
    for group in itertools.islice(groups, 3):
        names += group
        with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError):
            names += json.loads(group["json"][2] or b"").keys()
    return listing(dict.fromkeys(names), 12)


@dataclass(frozen=True, eq=False)
class _Tar(Block):
    columns: Columns
    contents: Contents | None
    keeps_labels: bool  # whether the source may not know them

    def unpack(self, read_at: ReadAt) -> Callable[[int], Record]:
        try:
            contents = self.contents or scan(read_at, self.size, self.columns)
        except NoSuchColumn as error:
            raise FormatError(f"it {str(error).rstrip('.')}") from None
        check_count(contents, self.samples)
        places, labels = contents.places.ravel().data, json.loads(contents.labels) if self.keeps_labels else None

        def record(row: int) -> Record:
            start = places[2 * row]
            return Record(row, read_at(start, places[2 * row + 1]) if start >= 0 else None, labels and labels[row])

        return record


class WebDataset(Container):
    kind, row_name = "WebDataset", "sample"

    def scan(self, file: File, read_at: ReadAt) -> Contents:
        return scan(read_at, file.size, self.columns)

    def blocks(self, file: File, samples: int, contents: Contents | None) -> list[Block]:
        return [
            _Tar(samples, file.name, file.size, {}, None, file.name, self.columns, contents, self.remote, file=file)
        ]
