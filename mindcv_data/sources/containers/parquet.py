"""Parquet files with a column of image files, as Hugging Face exports them. A block is a row group."""

import contextlib
import functools
import io
import itertools
import json
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...errors import ConfigError, DataError, DownloadError
from ...storage.blocks import Block, File, FormatError, ReadAt
from ..base import digest
from .contents import (
    MOST_SAMPLES,
    USUAL_IMAGES,
    USUAL_LABELS,
    Columns,
    Contents,
    Window,
    choose_column,
    id_column,
)
from .parquet_pages import plain_values
from .source import Container, Record

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

MOST_GROUP_BYTES = 2**32  # of one column of a row group, once inflated
_MOST_FOOTER_BYTES, _MOST_SMALL_COLUMN_BYTES = 2**27, 2**29
_HELD_BYTES = 2**20  # a row group's images wait in memory up to this size, and else in a temporary file
_BATCH_BYTES, _MOST_BATCH_ROWS = 2**29, 4096
_READ_AHEAD = 2**14
_MAGIC = b"PAR1"


def _pyarrow() -> ModuleType:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise ConfigError(
            f"Parquet needs pyarrow before version 26 ({error}): install mindcv_data's 'parquet' extra."
        ) from None
    return pyarrow


class _Stream(io.RawIOBase):
    """A file for pyarrow, which may wrap an error of ours beyond recognition."""

    def __init__(self, read: ReadAt, size: int) -> None:
        self._read, self.size, self._at = read, size, 0
        self.error: Exception | None = None

    def read(self, size: int = -1) -> bytes:
        try:
            data = self._read(self._at, max(0, min(size, self.size - self._at)))
        except Exception as error:
            self.error = error
            raise
        self._at += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self.size)[whence]
        return self._at

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._at


@contextlib.contextmanager
def _reading(what: str, stream: _Stream | None = None) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (_pyarrow().ArrowException, OSError, ValueError) as error:
        if stream and stream.error:
            raise stream.error from None
        raise FormatError(f"{what} cannot be read ({str(error).strip().rstrip('.')})") from None


@functools.lru_cache(16)
def _metadata(footer: bytes) -> "pq.FileMetaData":
    with _reading("its footer"):
        return _pyarrow().parquet.read_metadata(_pyarrow().BufferReader(_MAGIC + footer))


def _arrays(
    stream: _Stream, footer: bytes, group: int, path: list[str], stated: int, most_bytes: int
) -> Iterator["pa.Array"]:
    """A row group's values in a column, or in a field of one, some at a time. `stated` is their size in the footer."""
    metadata, count, inflated = _metadata(footer), 0, 0
    rows = metadata.row_group(group).num_rows
    what = f"the column {'.'.join(path)} of row group {group}"
    too_large = FormatError(f"{what} inflates past the limit of {most_bytes >> 20:,} MiB; use smaller row groups")
    with _reading(what, stream):
        if stated > most_bytes:
            raise too_large
        file = _pyarrow().parquet.ParquetFile(
            stream,
            metadata=metadata,
            pre_buffer=False,
            buffer_size=2**20 * (stated > 2**25),
            page_checksum_verification=True,
        )
        # With a dictionary, every row may be as large as all that is stored.
        batch_rows = max(min(_BATCH_BYTES, rows * _HELD_BYTES) // max(stated, 1), 1)
        batch_rows = min(batch_rows, _MOST_BATCH_ROWS)
        for batch in file.iter_batches(batch_rows, [group], [".".join(path)], use_threads=False):
            count, inflated = count + len(batch), inflated + batch.get_total_buffer_size()
            if inflated > most_bytes:
                raise too_large
            yield batch.column(path[0]).flatten()[0] if path[1:] else batch.column(path[0])
    if count != rows:
        raise FormatError(f"{what} has {count:,} of its {rows:,} rows")


class _Chunk(NamedTuple):
    start: int
    size: int
    inflated: int
    is_compressed: bool
    is_nullable: bool


def _chunk(metadata: "pq.FileMetaData", file_size: int, group: int, path: list[str]) -> _Chunk:
    """Where a row group has a column.

    Asking pyarrow about a damaged one aborts the process, but reading it raises. So a read is begun first.
    """
    asked, name = [], ".".join(path)

    def refuse(start: int, size: int) -> bytes:
        asked.append((start, size))
        raise EOFError

    leaves = [leaf for leaf, column in enumerate(metadata.schema) if f"{column.path}.".startswith(f"{name}.")]
    with contextlib.suppress(EOFError):
        file = _pyarrow().parquet.ParquetFile(_Stream(refuse, file_size), metadata=metadata, pre_buffer=False)
        file.read_row_group(group, [name], use_threads=False)
    if len(leaves) != 1 or len(asked) != 1 or not asked[0][1]:
        raise FormatError(f"its row group {group} has no column {name} that can be read")
    stored, levels = metadata.row_group(group).column(leaves[0]), metadata.schema.column(leaves[0]).max_definition_level
    return _Chunk(*asked[0], stored.total_uncompressed_size, stored.compression != "UNCOMPRESSED", levels > 0)


def _plain(kind: "pa.DataType") -> "pa.DataType":
    return kind.value_type if _pyarrow().types.is_dictionary(kind) else kind


def _is_bytes(kind: "pa.DataType") -> bool:
    return "binary" in str(_plain(kind)).partition("<")[0]


def _is_label(kind: "pa.DataType") -> bool:
    if hasattr(kind, "value_type"):  # a list or a dictionary
        return _is_label(kind.value_type)
    return _is_id(kind) or str(kind) in ("bool", "float", "double")


def _is_id(kind: "pa.DataType") -> bool:
    return _pyarrow().types.is_integer(_plain(kind)) or str(_plain(kind)) in ("string", "large_string", "string_view")


def _fields(kind: "pa.DataType") -> dict[str, "pa.DataType"]:
    return {field.name: field.type for field in kind} if _pyarrow().types.is_struct(kind) else {}


def _class_names(schema: "pa.Schema") -> dict[str, list[str]]:
    """By column, from Hugging Face's features: a ClassLabel, or a list of them."""
    found = {}
    with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError, RecursionError):
        for name, feature in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            inner = feature[0] if isinstance(feature, list) and feature else feature.get("feature", feature)
            if isinstance(inner, dict) and inner.get("_type") == "ClassLabel" and inner.get("names"):
                found[name] = list(map(str, inner["names"]))
    return found


def _choose(schema: "pa.Schema", columns: Columns) -> tuple[list[str], list[str] | None, str | None]:
    """The paths of the image's bytes and of the id, and the label's column."""
    kinds = {field.name: field.type for field in schema}
    present = [f"{name} ({str(kind).partition('<')[0]})" for name, kind in kinds.items()]
    images = [name for name, kind in kinds.items() if _is_bytes(_fields(kind).get("bytes", kind))]
    image = choose_column("image_column", columns.image, USUAL_IMAGES, images, present, _sole(images))
    inner, label = _fields(kinds[image]), None
    if columns.labelled:
        usable = [name for name, kind in kinds.items() if _is_label(kind)]
        named = _sole([name for name in _class_names(schema) if name in usable])
        label = choose_column("label_column", columns.label, USUAL_LABELS, usable, present, named)
    own_id = id_column({name: kind for name, kind in kinds.items() if _is_id(kind)})
    ids = [own_id] if own_id else [image, "path"] if "path" in inner and _is_id(inner["path"]) else None
    return [image, "bytes"] if inner else [image], ids, label


def _sole(names: list[str]) -> str:
    return names[0] if len(names) == 1 else ""


def scan(read_at: ReadAt, size: int, columns: Columns) -> Contents:
    """Reads the footer, the ids and the labels, and no image."""
    read = Window(read_at, size, _READ_AHEAD)
    tail = read(max(size - _READ_AHEAD, 0), min(size, _READ_AHEAD))[-8:]  # and so a short footer too
    length = int.from_bytes(tail[:4], "little") + 8
    if tail[4:] != _MAGIC or length > size:
        raise FormatError("it does not end as Parquet does, so it is cut short, encrypted or of another format")
    if length > _MOST_FOOTER_BYTES:
        raise FormatError("its footer is over the limit of 128 MiB")
    footer = read(size - length, length)
    metadata, stream = _metadata(footer), _Stream(read, size)
    places, ids, labels = [], list[Any](), list[Any]()
    with _reading("its footer"):
        schema = metadata.schema.to_arrow_schema()
        image, id_path, label = _choose(schema, columns)
        for group in range(metadata.num_row_groups):
            if not 0 <= (rows := metadata.row_group(group).num_rows) <= MOST_SAMPLES - len(ids):
                raise FormatError(f"it has more than the limit of {MOST_SAMPLES:,} rows")
            places.append((rows, *(_chunk(metadata, size, group, image) if rows else [0] * len(_Chunk._fields))))
            for path, values in ((id_path, ids), ([label] if label else None, labels)):
                if not (path and rows):
                    values += [None] * rows
                    continue
                stated = _chunk(metadata, size, group, path).inflated
                for array in _arrays(stream, footer, group, path, stated, _MOST_SMALL_COLUMN_BYTES):
                    values += array.to_pylist()
    facts = {
        "image": image,
        "class_names": _class_names(schema).get(label or ""),
        "digest": digest(footer, ascii(image).encode()),
    }
    return Contents.of(places, ids, labels, footer, **facts)


@dataclass(frozen=True, eq=False)
class _RowGroup(Block):
    footer: bytes
    number: int
    path: list[str]
    chunk: _Chunk
    cache_folder: str

    @property
    def reads_anywhere(self) -> bool:
        return False

    def unpack(self, read_at: ReadAt) -> Callable[[int], Record]:
        assert self.file
        chunk, first = self.chunk, self.start or 0

        def read(offset: int, size: int) -> bytes:
            if not first <= offset <= offset + size <= first + self.size:
                raise FormatError(f"its row group {self.number} lies outside it")
            return read_at(offset - first, size)

        in_place = not chunk.is_compressed and chunk.inflated <= MOST_GROUP_BYTES
        if spans := in_place and plain_values(read, chunk.start, chunk.size, self.samples, chunk.is_nullable):
            return lambda row: Record(row, read(*spans[row]) or None)
        stream = _Stream(read, self.file.size)
        arrays = _arrays(stream, self.footer, self.number, self.path, chunk.inflated, MOST_GROUP_BYTES)
        held, size = [], 0
        for array in arrays:
            held.append(array)
            if (size := size + array.get_total_buffer_size()) > _HELD_BYTES:
                return self._spooled(itertools.chain(held, arrays))
        images = [image for array in held for image in array.to_pylist()]
        return lambda row: Record(row, images[row] or None)

    def _spooled(self, arrays: Iterator["pa.Array"]) -> Callable[[int], Record]:
        """The shuffle keeps up to 32 row groups in use. In a nameless file they cost only the system's page cache."""

        def record(row: int) -> Record:
            return Record(row, os.pread(spool.fileno(), ends[row + 1] - ends[row], ends[row]) or None)

        ends = [0]
        try:
            os.makedirs(self.cache_folder, exist_ok=True)
            spool = tempfile.TemporaryFile(dir=self.cache_folder)  # noqa: SIM115
            weakref.finalize(record, spool.raw.close)
            for array in arrays:
                offsets, data = _joined(array)
                ends += (offsets[1:] - offsets[0] + ends[-1]).tolist()
                spool.write(data[offsets[0] : offsets[-1]])
            spool.flush()
        except DataError:
            raise
        except OSError as error:
            raise DownloadError(
                f"cannot unpack a row group of {self.name} in {self.cache_folder}: {error}. Free some space, or change "
                "cache_dir."
            ) from None
        return record


def _joined(array: "pa.Array") -> tuple[np.ndarray, memoryview]:
    """Where each value starts and the last one ends, in the array's own memory if it has them in a row."""
    if str(array.type) in ("binary", "large_binary") and not array.null_count:
        _, offsets, data = array.buffers()
        width = np.int32 if str(array.type) == "binary" else np.int64
        return np.frombuffer(offsets, width)[array.offset :][: len(array) + 1].astype(np.int64), memoryview(data)
    values = [value or b"" for value in array.to_pylist()]
    return np.cumsum([0, *map(len, values)]), memoryview(b"".join(values))


class Parquet(Container):
    kind = "Parquet"

    @functools.cached_property
    def _by_ranges(self) -> bool:
        """Whether a row group is fetched alone, and not with its whole file."""
        name = self.files[0].name
        return self.remote and self.ask(name, lambda: self.location.serves_ranges(name))

    def scan(self, file: File, read_at: ReadAt) -> Contents:
        return scan(read_at, file.size, self.columns)

    def read_contents(self, file: File) -> Contents:
        _pyarrow()
        if not self._by_ranges:
            return super().read_contents(file)

        def read_at(start: int, size: int) -> bytes:
            data = self.ask(file.name, lambda: b"".join(self.location.chunks(file.name, (start, size))))
            if len(data) != size:
                raise FormatError(f"it ends before its {file.size:,} bytes")
            return data

        contents = self.scan(file, read_at)
        if self.describe(file.name) != file:
            raise FormatError("it changed while it was being read")
        return contents

    def blocks(self, file: File, samples: int, contents: Contents | None) -> list[Block]:
        assert contents
        _pyarrow()
        folder, path, blocks = self.request.options.cache_folder, contents.facts["image"], list[Block]()
        for number, (rows, *place) in enumerate(contents.places.tolist()):
            chunk = _Chunk(*place)
            start, size = (chunk.start, chunk.size) if self._by_ranges else (None, file.size)
            own = contents.footer, number, path, chunk, folder
            blocks.append(_RowGroup(rows, file.name, size, {}, None, file.name, *own, file=file, start=start))
        return blocks
