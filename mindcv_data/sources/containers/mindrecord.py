"""MindRecord, read without MindSpore.

A file is a JSON header and then pages of one size. A row has a record in a raw page, which is its scalar fields as
MessagePack, and one in a blob page, which is its bytes and arrays. The SQLite file beside it says where both are.
"""

import contextlib
import functools
import os
import posixpath
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, cast
from urllib.parse import quote

import msgpack
import numpy as np
import pydantic

from ...errors import ConfigError, CorruptDataError
from ...storage.blocks import Block, File, FormatError, ReadAt
from ...storage.stores import LocalStore, Truncated
from ..base import Reader, digest
from ..schema import Sample
from ..shards.mds import first_complaint
from .contents import (
    MOST_IMAGE_BYTES,
    MOST_LABEL_BYTES,
    MOST_SAMPLES,
    USUAL_IMAGES,
    USUAL_LABELS,
    Columns,
    Contents,
    Window,
    choose_column,
    id_column,
)
from .source import Container, ContainerSource, Record

_MOST_HEADER_BYTES = 2**27
_NUMBERS = ("int32", "int64", "float32", "float64")
_ROWS = (
    "SELECT ROW_ID, PAGE_ID_RAW, PAGE_OFFSET_RAW, PAGE_OFFSET_RAW_END, PAGE_ID_BLOB, PAGE_OFFSET_BLOB, "
    "PAGE_OFFSET_BLOB_END FROM INDEXES ORDER BY ROW_ID LIMIT ?"
)

_Size = Annotated[int, pydantic.Field(ge=0, lt=2**31)]


class _Field(pydantic.BaseModel):
    type: str
    shape: list[int] | None = None


class _Schema(pydantic.BaseModel):
    blob_fields: list[str]
    fields: dict[str, _Field] = pydantic.Field(alias="schema")


class _Page(pydantic.BaseModel):
    end_row_id: Annotated[int, pydantic.Field(ge=0, le=MOST_SAMPLES)]


class _Header(pydantic.BaseModel):
    header_size: _Size
    page_size: _Size
    page: list[_Page] | None
    schemas: tuple[_Schema] = pydantic.Field(alias="schema")
    shard_addresses: list[str]


def _read_header(read: Window) -> _Header:
    if read.size > 7 and read(read.size - 7, 7) == b"ENCRYPT":
        raise FormatError("it is encrypted, which only MindDataset reads")
    length = int.from_bytes(read(0, 8), "little")
    if length > min(_MOST_HEADER_BYTES, read.size):
        raise FormatError("it does not start with a MindRecord header")
    try:
        return _Header.model_validate_json(read(8, length).decode(errors="replace"))
    except pydantic.ValidationError as error:
        raise FormatError(f"it has no MindRecord header ({first_complaint(error)})") from None


def _places(index_path: str, header: _Header, size: int) -> np.ndarray:
    """For each row, the offset and size of its raw record and of its blob, each with its 8 bytes of length."""
    count, name = max((page.end_row_id for page in header.page or ()), default=0), os.path.basename(index_path)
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
    offsets, sizes = header.header_size + pages * header.page_size + starts, ends - starts
    for wrong, why in (
        ((sizes < 8) | (ends > header.page_size), f"its index {name} gives an impossible place for row"),
        (offsets + sizes > size, "it is cut short, and lacks row"),
        (sizes > [MOST_LABEL_BYTES, MOST_IMAGE_BYTES], "it passes the limit of 1 GiB, or 16 MiB of scalars, in row"),
    ):
        if wrong.any():
            raise FormatError(f"{why} {wrong.any(axis=1).argmax()}")
    return np.column_stack([offsets[:, 0], sizes[:, 0], offsets[:, 1], sizes[:, 1]])


def _span(read: Callable[[int, int], bytes], start: int, size: int, place: int = 0, count: int = 1) -> tuple[int, int]:
    """Where a record has one of its fields. Several each have a big-endian length in front."""
    if int.from_bytes(read(start, 8), "little") != size - 8:
        raise FormatError("its length is not the one in the .db file")
    start, end, size = start + 8, start + size, size - 8
    for number in range(place + 1 if count > 1 else 0):
        start += size if number else 0
        start, size = start + 8, int.from_bytes(read(start, 8), "big")
        if start + size > end:
            raise FormatError("its fields do not fit it")
    return start, size


def _array(data: bytes, field: _Field) -> Any:
    """Integers are stored as a count, 2 bits each for their widths, and then each in as few bytes as it needs."""
    if field.type.startswith("float"):
        values = np.frombuffer(data, np.dtype(field.type).newbyteorder("<")).tolist()
    else:
        count, values = int.from_bytes(data[:4], "big"), []
        at = 4 + -(-count // 4)
        for number in range(count if at + count <= len(data) else 0):
            width = 1 << (data[4 + number // 4] >> (6 - number % 4 * 2) & 3)
            values.append(int.from_bytes(data[at : (at := at + width)], "little", signed=True))
        if at != len(data) or len(values) != count:
            raise ValueError("its integers do not fill their field")
    return np.reshape(values, field.shape or -1).tolist() if values else values


def scan(read_at: ReadAt, size: int, index_path: str, columns: Columns) -> Contents:
    read, blobs = Window(read_at, size, 2**16), Window(read_at, size, 2**12)
    header = _read_header(read)
    fields, blob_fields = header.schemas[0].fields, header.schemas[0].blob_fields
    present = [f"{name} ({field.type})" for name, field in fields.items()]
    images = [name for name in blob_fields if name in fields and fields[name].type == "bytes"]
    image = choose_column(
        "image_column", columns.image, USUAL_IMAGES, images, present, images[0] if len(images) == 1 else ""
    )
    scalars = {name: field for name, field in fields.items() if name not in blob_fields}
    usable = [name for name, field in fields.items() if name in scalars or field.type in _NUMBERS]
    label = choose_column("label_column", columns.label, USUAL_LABELS, usable, present) if columns.labelled else None
    id_name = id_column({name: field for name, field in scalars.items() if not field.type.startswith("float")})
    places, ids, labels = _places(index_path, header, size), [], []
    for row, (raw_start, raw_size, start, blob_size) in enumerate(map(np.ndarray.tolist, places)):
        try:
            values = msgpack.unpackb(read(*_span(read, raw_start, raw_size)), unicode_errors="surrogateescape")
            name, value = values[id_name] if id_name else None, values[label] if label in scalars else None
            if not isinstance(name, int | str | None) or not isinstance(value, int | float | str | None):
                raise ValueError("a field has the wrong type")
            if label in blob_fields:
                span = _span(blobs, start, blob_size, blob_fields.index(label), len(blob_fields))
                if span[1] > MOST_LABEL_BYTES:
                    raise ValueError("its label is over the limit of 16 MiB")
                value = _array(blobs(*span), fields[label])
        except Truncated:
            raise
        except (FormatError, ValueError, KeyError, TypeError, IndexError, msgpack.UnpackException) as error:
            raise FormatError(f"row {row} cannot be read ({error})") from None
        ids.append(name)
        labels.append(value)
    first = digest(blobs(*places[0, 2:].tolist()) if ids else b"", image.encode())
    return Contents.of(places[:, 2:], ids, labels, image=[blob_fields.index(image), len(blob_fields)], digest=first)


def is_mindrecord(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return ".mindrecord" in os.path.basename(path).lower() or file.read(10)[4:] == b'\0\0\0\0{"'
    return False


def whole_set(folder: str, names: list[str]) -> list[str]:
    """With the others that were written with these, as MindDataset finds them. Renamed ones are taken as found."""
    found = dict[str, None]()
    for name in (name for name in names if name not in found):
        others = []
        with contextlib.suppress(OSError, FormatError), open(os.path.join(folder, name), "rb") as file:
            read = Window(lambda at, size: os.pread(file.fileno(), size, at), os.fstat(file.fileno()).st_size, 0)
            beside = posixpath.dirname(name)
            others = [posixpath.join(beside, posixpath.basename(path)) for path in _read_header(read).shard_addresses]
        found |= dict.fromkeys(others if name in others and "\0" not in "".join(others) else [name])
    return list(found)


@dataclass(frozen=True, eq=False)
class _Pages(Block):
    contents: Contents

    def record(self, read_at: ReadAt, row: int) -> Record:
        blob = read_at(*self.contents.places[row].tolist())
        start, size = _span(lambda at, size: blob[at : at + size], 0, len(blob), *self.contents.facts["image"])
        return Record(row, memoryview(blob)[start : start + size])

    def unpack(self, read_at: ReadAt) -> Callable[[int], Record]:
        return functools.partial(self.record, read_at)


class MindRecord(Container):
    kind = "MindRecord"

    def describe(self, name: str) -> File:
        if self.remote:
            raise ConfigError(
                f"{self.location.show(name)} is MindRecord, which is read from a disk only. Copy it to one, and to "
                "stream it convert it with `mindcv-data pack`."
            )
        return super().describe(name)

    def companions(self, file: File) -> list[File]:
        return [self.describe(f"{file.name}.db")]

    def scan(self, file: File, read_at: ReadAt) -> Contents:
        return scan(read_at, file.size, self.location.show(f"{file.name}.db"), self.columns)

    def blocks(self, file: File, samples: int, contents: Contents | None) -> list[Block]:
        assert contents
        return [_Pages(samples, file.name, file.size, {}, None, file.name, contents, file=file)]


class MindRecordSource(ContainerSource):
    """Shuffled as a whole, like a folder: the files are often few, and sorted by class. So none is kept open."""

    shuffles_by_blocks = False

    def read(self, index: int) -> Sample:
        (number, row), store = self._find(index), cast(LocalStore, self._store)
        block = cast(_Pages, store.listing.blocks[number])
        try:
            return self.parse(number, block.record(functools.partial(store.read_once, block), row), True)
        except FormatError as error:
            raise CorruptDataError(f"{self.locate(index)} is damaged: {error}. Copy or write it again.") from None

    def reader(self, indices: np.ndarray, with_image: bool = True) -> Reader:
        return Reader(self.read)
