"""MindRecord, read without MindSpore.

A file is a JSON header and then pages of one size. A row has a record in a raw page, which is its scalar fields as
MessagePack, and one in a blob page, which is its bytes and arrays. The SQLite file beside it says where both are.
"""

import contextlib
import functools
import io
import os
import posixpath
import re
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, cast
from urllib.parse import quote

import msgpack
import msgspec
import numpy as np

from ..base.errors import ConfigError
from ..columns.digests import digest
from ..columns.schema import Sample
from ..files.base import File, FormatError, ReadAt, Span, as_file
from ..files.blocks import Block, Record
from ..files.limits import MOST_IMAGE_BYTES
from ..files.open_blocks import Truncated
from ..files.stores import LocalStore
from ..sources.base import Reader, Source, Storage
from ..sources.blocks import damaged
from .container import MOST_LABEL_BYTES, MOST_SAMPLES, Container, Contents, Wanted, read_exactly
from .container_source import ContainerSource
from .records import EXAMPLE_ROWS, Columns, Field, FileSet, Format, Labels
from .request import Request

# A number may follow, or `_test`, as MindSpore's own converters write.
_SUFFIX = re.compile(r"\.(mindrecord|mr)(?=[-_]?(\d*|\{.*\}|\*|(train|test|val)\d*)$)", re.IGNORECASE)
_MOST_HEADER_BYTES = 2**27
_NUMBERS = ("int32", "int64", "float32", "float64")
_ROWS = (
    "SELECT ROW_ID, PAGE_ID_RAW, PAGE_OFFSET_RAW, PAGE_OFFSET_RAW_END, PAGE_ID_BLOB, PAGE_OFFSET_BLOB, "
    "PAGE_OFFSET_BLOB_END FROM INDEXES ORDER BY ROW_ID LIMIT ?"
)

_Size = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Field(msgspec.Struct):
    """A field of the schema."""

    type: str
    shape: list[int] | None = None


class _Schema(msgspec.Struct):
    """The fields, and which of them lie in the blob."""

    blob_fields: list[str]
    fields: dict[str, _Field] = msgspec.field(name="schema")


class _Page(msgspec.Struct):
    """A page of rows."""

    end_row_id: Annotated[int, msgspec.Meta(ge=0, le=MOST_SAMPLES)]


class _Header(msgspec.Struct):
    """The JSON at the start of a file."""

    header_size: _Size
    page_size: _Size
    page: list[_Page] | None
    shard_addresses: list[str]
    schemas: tuple[_Schema] = msgspec.field(name="schema")


def _read_header(file: io.BufferedReader, size: int) -> _Header:
    if size > 7 and read_exactly(file, size - 7, 7) == b"ENCRYPT":
        raise FormatError("it is encrypted, which only MindDataset reads")
    length = int.from_bytes(read_exactly(file, 0, 8), "little")
    if length > min(_MOST_HEADER_BYTES, size):
        raise FormatError("it does not start with a MindRecord header")
    try:
        return msgspec.json.decode(read_exactly(file, 8, length).decode(errors="replace"), type=_Header)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FormatError(f"it has no MindRecord header ({error})") from None


def _places(index_path: str, header: _Header, size: int) -> np.ndarray:
    """For each row, the offset and size of its raw record and of its blob, each with its 8 bytes of length."""
    count = max((page.end_row_id for page in header.page or ()), default=0)
    name = os.path.basename(index_path)
    try:
        # Immutable, so that SQLite takes no lock and writes nothing beside the data.
        address = f"file:{quote(os.fsencode(index_path))}?mode=ro&immutable=1"
        with contextlib.closing(sqlite3.connect(address, uri=True)) as index:
            if index.execute("SELECT type FROM sqlite_master WHERE name = 'INDEXES'").fetchall() != [("table",)]:
                raise ValueError("it has no table of rows")
            rows: np.ndarray = np.fromiter(index.execute(_ROWS, [count + 1]), np.dtype((np.int64, 7)))
    except (sqlite3.Error, ValueError, TypeError, OverflowError, MemoryError) as error:
        raise FormatError(f"its index {name} cannot be read ({error})") from None
    if not np.array_equal(rows[:, 0], np.arange(count)) or (rows < 0).any() or (rows >= 2**31).any():
        raise FormatError(f"its index {name} does not list its {count:,} rows")
    pages, starts, ends = (rows[:, [column, column + 3]] for column in (1, 2, 3))
    offsets = header.header_size + pages * header.page_size + starts
    sizes = ends - starts
    for wrong, why in (
        ((sizes < 8) | (ends > header.page_size), f"its index {name} gives an impossible place for row"),
        (offsets + sizes > size, "it is cut short, and lacks row"),
        (sizes > [MOST_LABEL_BYTES, MOST_IMAGE_BYTES], "it passes the limit of 1 GiB, or 16 MiB of scalars, in row"),
    ):
        if wrong.any():
            raise FormatError(f"{why} {wrong.any(axis=1).argmax()}")
    return np.column_stack([offsets[:, 0], sizes[:, 0], offsets[:, 1], sizes[:, 1]])


def _span(read: ReadAt, start: int, size: int, place: int = 0, count: int = 1) -> Span:
    """Where a record has one of its fields. Several each have a big-endian length in front."""
    if int.from_bytes(read(start, 8), "little") != size - 8:
        raise FormatError("its length is not the one in the .db file")
    end = start + size
    start += 8
    if count == 1:
        return start, end - start
    size = 0
    for _ in range(place + 1):
        start += size
        size = int.from_bytes(read(start, 8), "big")
        start += 8
        if start + size > end:
            raise FormatError("its fields do not fit it")
    return start, size


def _array(data: bytes, field: _Field) -> Any:
    """Integers are stored as a count, 2 bits each for their widths, and then each in as few bytes as it needs."""
    if field.type.startswith("float"):
        values = np.frombuffer(data, np.dtype(field.type).newbyteorder("<")).tolist()
    else:
        count = int.from_bytes(data[:4], "big")
        position = 4 + -(-count // 4)
        values = []
        for number in range(count if position + count <= len(data) else 0):
            width = 1 << (data[4 + number // 4] >> (6 - number % 4 * 2) & 3)
            values.append(int.from_bytes(data[position : position + width], "little", signed=True))
            position += width
        if position != len(data) or len(values) != count:
            raise ValueError("its integers do not fill their field")
    if values:
        return np.reshape(values, field.shape or -1).tolist()
    return values


class _OpenFile:
    """One file with its index, whose rows can be read."""

    def __init__(self, read_at: ReadAt, size: int, index_path: str) -> None:
        file = as_file(read_at, size, 2**16)
        header = _read_header(file, size)
        self._read_raw = functools.partial(read_exactly, file)
        self.read_blob = functools.partial(read_exactly, as_file(read_at, size, 2**12))
        self.fields = header.schemas[0].fields
        self.blob_fields = header.schemas[0].blob_fields
        self.places = _places(index_path, header, size)

    def holds_values(self, name: str) -> bool:
        return name in self.fields and (name not in self.blob_fields or self.fields[name].type in _NUMBERS)

    def rows(self, names: Sequence[str], count: int | None = None) -> Iterator[list[Any]]:
        if lacking := [name for name in names if not self.holds_values(name)]:
            raise FormatError(f"it lacks the field {lacking[0]}")
        for row, place in enumerate(self.places[:count]):
            try:
                yield self._values(names, *place.tolist())
            except Truncated:
                raise
            except (FormatError, ValueError, KeyError, TypeError, IndexError, msgpack.UnpackException) as error:
                raise FormatError(f"row {row} cannot be read ({error})") from None

    def _values(self, names: Sequence[str], raw_start: int, raw_size: int, start: int, size: int) -> list[Any]:
        raw = self._read_raw(*_span(self._read_raw, raw_start, raw_size))
        scalars = msgpack.unpackb(raw, unicode_errors="surrogateescape")
        values = []
        for name in names:
            if name in self.blob_fields:
                span = _span(self.read_blob, start, size, self.blob_fields.index(name), len(self.blob_fields))
                if span[1] > MOST_LABEL_BYTES:
                    raise ValueError(f"its {name} is over the limit of 16 MiB")
                values.append(_array(self.read_blob(*span), self.fields[name]))
            elif isinstance(scalars[name], int | float | str | None):
                values.append(scalars[name])
            else:
                raise ValueError("a field has the wrong type")
        return values


@dataclass(frozen=True, eq=False)
class _Pages(Block):
    """One file."""

    contents: Contents

    def record(self, read_at: ReadAt, row: int) -> Record:
        blob = read_at(*self.contents.places[row].tolist())
        start, size = _span(lambda at, size: blob[at : at + size], 0, len(blob), *self.contents.facts["image"])
        return Record(memoryview(blob)[start : start + size])


class MindRecord(Container):
    """A set of files, each with its `.db`."""

    kind = "MindRecord"

    def describe(self, name: str) -> File:
        if self.files.is_remote:
            raise ConfigError(
                f"{self.files.show(name)} is MindRecord, which is read from a disk only. Copy it to one, and to "
                "stream it convert it with `mindcv-data pack`."
            )
        return super().describe(name)

    def companions(self, file: File) -> list[File]:
        return [self.describe(f"{file.name}.db")]

    def fields_of(self, file: File, read_at: ReadAt) -> list[Field]:
        opened = self._open(file, read_at)
        scalars = [name for name in opened.fields if name not in opened.blob_fields]
        rows = list(opened.rows(scalars, EXAMPLE_ROWS))
        fields = [Field(name, [row[place] for row in rows]) for place, name in enumerate(scalars)]
        for name in filter(opened.fields.__contains__, opened.blob_fields):
            if opened.holds_values(name):
                fields.append(Field(name, [values for (values,) in opened.rows([name], 1)]))
            else:
                fields.append(Field(name, holds="images" if opened.fields[name].type == "bytes" else "nothing usable"))
        return fields if rows else []

    def scan(self, file: File, read_at: ReadAt, wanted: Wanted) -> Contents:
        opened = self._open(file, read_at)
        rows = list(opened.rows(wanted.values))
        columns = [[row[place] for row in rows] for place in range(len(wanted.values))]
        if wanted.image and wanted.image not in opened.blob_fields:
            raise FormatError(f"it lacks the field {wanted.image}")
        blobs = opened.places[:, 2:]
        first = opened.read_blob(*blobs[0].tolist()) if rows else b""
        image = wanted.image and [opened.blob_fields.index(wanted.image), len(opened.blob_fields)]
        return Contents.of(len(rows), blobs, columns, image=image, digest=digest(first, (wanted.image or "").encode()))

    def blocks(self, file: File, samples: int, contents: Contents | None) -> list[Block]:
        assert contents
        return [_Pages(samples, file.name, file.size, {}, None, file.name, contents, file=file)]

    def source(self, columns: Columns, labels: Labels | None, rows: np.ndarray | None) -> Source:
        return MindRecordSource(self, columns, labels, rows)

    def _open(self, file: File, read_at: ReadAt) -> _OpenFile:
        return _OpenFile(read_at, file.size, self.files.show(f"{file.name}.db"))


class MindRecordSource(ContainerSource):
    """Shuffled as a whole, like a folder: the files are often few, and sorted by class. So none is kept open."""

    shuffles_by_blocks = False

    @property
    def storage(self) -> Storage:
        return replace(super().storage, regions=())

    def read(self, indices: Sequence[int]) -> list[Sample]:
        store = cast(LocalStore, self.store)
        samples = []
        for index in indices:
            number, row = self.find(index)
            block = cast(_Pages, store.listing.blocks[number])
            try:
                samples.append(self.parse(index, number, block.record(functools.partial(store.read_once, block), row)))
            except FormatError as error:
                raise damaged(self.locate(index), error) from None
        return samples

    def reader(self, order: np.ndarray) -> Reader:
        return Reader(self.read)


def _is_mindrecord(path: str, found: FileSet, request: Request) -> bool:
    if found.is_spelt_out:
        return True
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return ".mindrecord" in os.path.basename(path).lower() or file.read(10)[4:] == b'\0\0\0\0{"'
    return False


def _whole_set(folder: str, names: list[str]) -> list[str]:
    """With the others that were written with these, as MindDataset finds them. Renamed ones are taken as found."""
    found: dict[str, None] = {}
    for name in (name for name in names if name not in found):
        others = []
        with contextlib.suppress(OSError, FormatError), open(os.path.join(folder, name), "rb") as file:
            written = _read_header(file, os.fstat(file.fileno()).st_size).shard_addresses
            others = [posixpath.join(posixpath.dirname(name), posixpath.basename(path)) for path in written]
        found |= dict.fromkeys(others if name in others and "\0" not in "".join(others) else [name])
    return list(found)


def _open(found: FileSet, request: Request) -> MindRecord:
    is_pattern = found.is_spelt_out and len(found.names) > 1
    if request.files.is_remote or is_pattern:
        return MindRecord(found.files, found.names, request)
    return MindRecord(found.files, _whole_set(found.files.show(), found.names), request)


FORMAT = Format("mindrecord", _SUFFIX, open_files=_open, recognises=_is_mindrecord, companion=".db")
