"""WebDataset: tars in which the files of a sample share a name up to its first dot."""

import contextlib
import functools
import io
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.errors import ConfigError, listing
from ..columns.digests import digest
from ..columns.kinds import annotation_called
from ..columns.schema import IMAGE
from ..files.archives.tars import tar_members
from ..files.base import File, FormatError, ReadAt, Span, as_file, is_system_name
from ..files.blocks import Block, Unpacked
from ..files.limits import MOST_IMAGE_BYTES
from ..files.text import codec_of
from ..sources.base import Source
from .container import MOST_LABEL_BYTES, Container, Contents, Wanted, check_count, read_exactly
from .container_source import ContainerSource
from .listing import ANY_IMAGE_SUFFIXES
from .records import Columns, Field, FileSet, Format, Labels
from .request import Request

_SUFFIX = re.compile(r"\.(tar|tar\.gz|tgz)$", re.IGNORECASE)
_LABEL_FILES = ("cls", "cls.txt", "class", "label", "cls2")
_TEXT_FILES = (*_LABEL_FILES, "txt", "json", "id", "index", "cls1")
_ID = "file_name"
_PROBED_MEMBERS = 1024

_Members = dict[str, tuple[str, Span | None]]  # of one sample, by extension: the whole name, and its bytes


def _key_and_extension(name: str) -> tuple[str, str]:
    """The extension is empty for a member that is part of no sample."""
    folder, slash, base = name.rpartition("/")
    stem, _, extension = base.partition(".")
    top = name.partition("/")[0]
    if not stem or is_system_name(top) or (top.startswith("__") and top.endswith("__")):
        return name, ""
    return folder + slash + stem, extension.lower()


def _is_image(extension: str) -> bool:
    return extension.rpartition(".")[2] in ANY_IMAGE_SUFFIXES


def _samples(file: io.BufferedReader, size: int, most_members: int | None = None) -> Iterator[tuple[str, _Members]]:
    """By the name up to the first dot, as WebDataset's own reader has them."""
    groups: dict[str, _Members] = {}
    for name, kind, span in itertools.islice(tar_members(file, 0, size, may_be_joined=True), most_members):
        key, extension = _key_and_extension(name)
        if extension and kind == "file":
            group = groups.setdefault(key, {})
            if group.get(extension, ("", None))[1] is not None:
                raise FormatError(f"it has two members named {name!r}")
            group[extension] = name, span
    yield from groups.items()


def _parted_at_dots(key: str, group: _Members) -> Iterator[tuple[str, _Members]]:
    """`a.flip.jpg` is a sample of its own if it has its own label, and else a further image of `a`, such as a mask."""
    dotted = [extension.rpartition(".")[0] for extension in group if "." in extension and _is_image(extension)]
    labelled = [part for part in dotted if any(f"{part}.{label}" in group for label in (*_LABEL_FILES, "json"))]
    parts: dict[str, _Members] = {}
    for extension, member in group.items() if labelled else ():
        part = max((part for part in labelled if extension.startswith(f"{part}.")), key=len, default="")
        parts.setdefault(f"{key}.{part}" if part else key, {})[extension[len(part) + bool(part) :]] = member
    yield from (parts or {key: group}).items()


def _image_of(members: _Members, wanted: str | None) -> str | None:
    """The extension of a sample's image."""
    if wanted != IMAGE:
        return wanted if wanted in members else None
    images = list(filter(_is_image, members))
    found = [extension for extension in images if "." not in extension]
    if not found or len(images) == len(members):  # without a label, nothing says that the others are masks
        found = images
    if len(found) > 1:
        raise ConfigError(
            f"a tar has several images in one sample ({listing((members[name][0] for name in found), 3)}), as a "
            "sample's name ends at the first dot. Give the extension to read as image_column, or rename them."
        )
    return found[0] if found else None


def _values_of(
    file: io.BufferedReader, members: _Members, extensions: Iterable[str], encoding: str | None
) -> dict[str, Any]:
    """These members' values, and those of the keys in any that is a JSON object."""
    values = {}
    keys: dict[str, Any] = {}
    for extension in extensions:
        name, span = members.get(extension, ("", None))
        if span is None:
            continue
        if span[1] > MOST_LABEL_BYTES:
            raise FormatError(f"its member {name!r} is over the limit of 16 MiB for a label")
        is_json = extension.endswith("json")
        try:
            text = read_exactly(file, *span).decode(*codec_of(None if is_json else encoding)).strip()
            value = json.loads(text) if is_json else _plain_value(text)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"its member {name!r} is no label ({error})") from None
        if isinstance(value, dict):
            keys |= value
        else:
            values[extension] = value
    return keys | values


def _plain_value(text: str) -> Any:
    """A number or a list where it is one, and else a class's name."""
    if text.isdecimal():
        return int(text)
    with contextlib.suppress(ValueError):
        if text[:1] in "-[0123456789":
            return json.loads(text)
    return text or None


def _extension(column: object) -> str:
    if isinstance(column, str):
        return column.lower().lstrip(".")
    return ""


@dataclass(frozen=True, eq=False)
class _Tar(Block):
    """One tar, whose contents are looked up when it is opened if they are not known yet."""

    contents: Callable[[ReadAt], Contents]
    keeps_labels: bool  # whether the source may not know them

    def unpack(self, read_at: ReadAt) -> Unpacked:
        contents = self.contents(read_at)
        check_count(contents, self.samples)
        spans = contents.places.clip(0)  # a sample without an image has the offset -1
        return Unpacked(spans, json.loads(contents.values[0]) if self.keeps_labels else None)


class WebDataset(Container):
    """The fields are `image`, whichever its type; each extension; and each key of a `.json` member."""

    kind = "WebDataset"
    row_name = "sample"
    ids_name_images = False  # each tar may number its samples afresh

    def fields_of(self, file: File, read_at: ReadAt) -> list[Field]:
        stream = as_file(read_at, file.size)
        groups = _samples(stream, file.size, _PROBED_MEMBERS)
        samples = [members for group in groups for _, members in _parted_at_dots(*group)]
        if sum(map(len, samples)) > _PROBED_MEMBERS // 2:
            samples.pop()  # which may lack its last members
        extensions = list(dict.fromkeys(extension for members in samples for extension in members))
        if not extensions:
            return []
        texts = [extension for extension in extensions if extension in _TEXT_FILES or extension.endswith("json")]
        rows = [_values_of(stream, members, texts, self.request.options.encoding) for members in samples]
        names = dict.fromkeys(name for row in rows for name in row if name not in (IMAGE, _ID))
        fields = [Field(IMAGE, holds="images"), Field(_ID)]
        label_files = set(_LABEL_FILES).intersection(texts)
        for name in names:
            examples = [row.get(name) for row in rows]
            fields.append(Field(name, examples, is_label=name in label_files, is_member=name in texts))
        # Any other member may be asked for, as the image or as the label.
        others = [extension for extension in extensions if extension not in texts]
        return fields + [
            Field(name, (), "images" if _is_image(name) else "anything", is_member=True) for name in others
        ]

    def scan(self, file: File, read_at: ReadAt, wanted: Wanted) -> Contents:
        stream = as_file(read_at, file.size)
        encoding = self.request.options.encoding
        places: list[Span] = []
        columns: list[list[Any]] = [[] for _ in wanted.values]
        samples = _samples(stream, file.size)
        if wanted.image == IMAGE:  # an extension that the user names follows the first dot
            samples = (sample for group in samples for sample in _parted_at_dots(*group))
        for key, members in samples:
            image = _image_of(members, wanted.image)
            if image is None and not members.keys() & {*_LABEL_FILES, *wanted.values}:
                continue  # a README, say
            name, span = members.get(wanted.member or image or "", (key, None))
            if span and span[1] > MOST_IMAGE_BYTES:
                raise FormatError(f"its member {name!r} is over the limit of 1 GiB for an image")
            extensions = [field for field in wanted.values if field in members]
            if len(extensions) + (_ID in wanted.values) < len(wanted.values):
                extensions += [extension for extension in members if extension.endswith("json")]
            values = _values_of(stream, members, extensions, encoding) | {_ID: name}
            places.append(span or (-1, 0))
            for field, column in zip(wanted.values, columns, strict=True):
                column.append(values.get(field))
        first = next((read_exactly(stream, *place) for place in places if place[0] >= 0), b"")
        return Contents.of(len(places), places, columns, digest=digest(first))

    def blocks(self, file: File, samples: int, contents: Contents | None) -> list[Block]:
        find = functools.partial(self._contents, file, contents)
        keeps_labels = self.files.is_remote and bool(self.wanted.values)
        return [_Tar(samples, file.name, file.size, {}, None, file.name, find, keeps_labels, file=file)]

    def _contents(self, file: File, known: Contents | None, read_at: ReadAt) -> Contents:
        return known or self.contents_of(file, self.wanted, read_at)

    def source(self, columns: Columns, labels: Labels | None, rows: np.ndarray | None) -> Source:
        return ContainerSource(self, columns, labels, rows)


def _holds_samples(path: str, found: FileSet, request: Request) -> bool:
    """Whether a local tar holds samples, and not a tree of class folders or the images of one class."""
    base = os.path.basename(path)
    options = request.options
    numbered = _is_numbered(base)
    if not base.lower().endswith(".tar"):
        return numbered and len(found.names) > 1
    names: list[str] = []
    with contextlib.suppress(OSError, FormatError), open(path, "rb") as file:
        for member in itertools.islice(tar_members(file, 0, os.path.getsize(path)), _PROBED_MEMBERS // 4):
            names += [member.name] if member.kind == "file" else []
    if not names:
        return numbered  # whoever opens it says what is wrong
    parts = [part for part in map(_key_and_extension, names) if part[1]]
    extensions = {spelt for _, extension in parts for spelt in (extension, extension.rpartition(".")[2])}
    if extensions & {*_LABEL_FILES, _extension(options.label_column), _extension(options.image_column)}:
        return True
    is_flat = not any("/" in key for key, _ in parts)
    images = {key for key, extension in parts if _is_image(extension)}
    if any(key in images for key, extension in parts if extension == "json"):
        return numbered or is_flat or bool(options.label_column)
    kind = annotation_called(options.label_type)
    if kind and kind.stored_as != "objects" and (numbered or is_flat):
        return True
    may_be_a_class = base.partition(".")[0].isdecimal()
    return numbered and (not options.is_labelled or (is_flat and not may_be_a_class))


def _is_numbered(name: str) -> bool:
    """Whether it is named as one of a series of shards, and not, say, after a class."""
    return re.search(r"(^|[-_./])\d{3,}(-of-\d+)?\.[a-z.]+$", name) is not None


def _open(found: FileSet, request: Request) -> WebDataset:
    plain = [name for name in found.names if name.lower().endswith(".tar")]
    stems = {_SUFFIX.sub("", name) for name in plain}
    if packed := [name for name in found.names if _SUFFIX.sub("", name) not in stems]:
        raise ConfigError(
            f"{found.files.show(packed[0])} is compressed, so its samples cannot be read in any order. Unpack each "
            "such file to a plain tar with gunzip."
        )
    counts = [found.counts[name] for name in plain] if found.counts.keys() >= set(plain) else None
    return WebDataset(found.files, plain, request, counts)


FORMAT = Format("webdataset", _SUFFIX, open_files=_open, recognises=_holds_samples, has_info=True)
