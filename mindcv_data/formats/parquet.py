"""Parquet: with a column of image files, as Hugging Face exports it, or as a table that names them."""

import contextlib
import functools
import io
import itertools
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..base.errors import ConfigError, DataError, DownloadError
from ..base.shared_memory import memory_file
from ..columns.digests import digest
from ..files.base import File, FormatError, ReadAt, Span, as_file
from ..files.blocks import Block, Unpacked
from ..files.locks import write_all
from ..sources.base import Source
from .container import MOST_SAMPLES, Container, Contents, Wanted
from .container_source import ContainerSource
from .records import EXAMPLE_ROWS, Columns, Field, Format, Labels

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

Result = TypeVar("Result")

MOST_GROUP_BYTES = 2**32  # of one column of a row group, once inflated
_MOST_FOOTER_BYTES = 2**27
_MOST_SMALL_COLUMN_BYTES = 2**29
_HELD_BYTES = 2**20  # a row group's images wait in memory up to this size, and else in a temporary file
_BATCH_BYTES = 2**29
_MOST_BATCH_ROWS = 4096
_MOST_PAGE_HEADER_BYTES = 2**14
_SAMPLED_BYTES = 2**13
_EXAMPLE_OBJECTS = 32
_MAGIC = b"PAR1"
_SUFFIX = re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE)


def _pyarrow() -> ModuleType:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise ConfigError(
            f"Parquet needs pyarrow before version 26 ({error}): install mindcv_data's 'parquet' extra."
        ) from None
    return pyarrow


@contextlib.contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (_pyarrow().ArrowException, OSError, ValueError, IndexError) as error:
        raise FormatError(f"{what} cannot be read ({str(error).strip().rstrip('.')})") from None


def _read_footer(read_at: ReadAt, size: int) -> bytes:
    tail = read_at(max(size - 2**14, 0), min(size, 2**14)) if size else b""
    length = int.from_bytes(tail[-8:-4], "little") + 8
    if tail[-4:] != _MAGIC or length > size:
        raise FormatError("it does not end as Parquet does, so it is cut short, encrypted or of another format")
    if length > _MOST_FOOTER_BYTES:
        raise FormatError("its footer is over the limit of 128 MiB")
    if length <= len(tail):
        return tail[-length:]
    return read_at(size - length, length)


@functools.lru_cache(16)
def _metadata(footer: bytes) -> "pq.FileMetaData":
    with _reading("its footer"):
        return _pyarrow().parquet.read_metadata(_pyarrow().BufferReader(_MAGIC + footer))


def _chunk(footer: bytes, group: int, column: str) -> "pq.ColumnChunkMetaData":
    """What the footer says of a column in a row group. A field of a struct is called `struct.field`."""
    metadata = _metadata(footer)
    with _reading("its footer"):
        leaves = [leaf for leaf, stored in enumerate(metadata.schema) if f"{stored.path}.".startswith(f"{column}.")]
        if not leaves:
            raise FormatError(f"it has no column {column}")
        return metadata.row_group(group).column(leaves[0])


def _span(chunk: "pq.ColumnChunkMetaData") -> Span:
    has_dictionary = chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < chunk.data_page_offset
    return chunk.dictionary_page_offset if has_dictionary else chunk.data_page_offset, chunk.total_compressed_size


def _arrays(
    read_at: ReadAt, size: int, footer: bytes, group: int, column: str, most_bytes: int
) -> Iterator["pa.Array"]:
    """A row group's values in a column, some at a time."""
    metadata = _metadata(footer)
    what = f"the column {column} of row group {group}"
    too_large = FormatError(f"{what} inflates past the limit of {most_bytes >> 20:,} MiB; use smaller row groups")
    stated = _chunk(footer, group, column).total_uncompressed_size
    if stated > most_bytes:
        raise too_large
    rows = metadata.row_group(group).num_rows
    # With a dictionary, every row may be as large as all that is stored.
    batch_rows = min(max(min(_BATCH_BYTES, rows * _HELD_BYTES) // max(stated, 1), 1), _MOST_BATCH_ROWS)
    count = inflated = 0
    with _reading(what):
        file = _pyarrow().parquet.ParquetFile(
            as_file(read_at, size, read_ahead=1),
            metadata=metadata,
            pre_buffer=False,
            buffer_size=2**20 * (stated > 2**25),
            page_checksum_verification=True,
        )
        for batch in file.iter_batches(batch_rows, [group], [column], use_threads=False):
            count += len(batch)
            inflated += batch.get_total_buffer_size()
            if inflated > most_bytes:
                raise too_large
            array = batch.column(0)
            is_inner = _struct_fields(array.type) and column != batch.schema.names[0]
            yield array.flatten()[0] if is_inner else array
    if count != rows:
        raise FormatError(f"{what} has {count:,} of its {rows:,} rows")


def _struct_fields(kind: "pa.DataType") -> dict[str, "pa.DataType"]:
    if _pyarrow().types.is_struct(kind):
        return {inner.name: inner.type for inner in kind}
    return {}


def _is_bytes(kind: "pa.DataType") -> bool:
    return "binary" in str(kind.value_type if _pyarrow().types.is_dictionary(kind) else kind).partition("<")[0]


def _is_plain(kind: "pa.DataType") -> bool:
    """Numbers, text, or lists of them."""
    if hasattr(kind, "value_type"):  # a list or a dictionary
        return _is_plain(kind.value_type)
    return _pyarrow().types.is_integer(kind) or "string" in str(kind) or str(kind) in ("bool", "float", "double")


def _holds_objects(kind: "pa.DataType") -> bool:
    """A struct, or a list of them, with a plain field."""
    inner = _struct_fields(getattr(kind, "value_type", kind)).values()
    return any(map(_is_plain, inner)) and "binary" not in str(kind)


def _class_labels(feature: Any) -> Iterator[list[str]]:
    """The names of each ClassLabel in one of Hugging Face's features."""
    if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and feature.get("names"):
        yield list(map(str, feature["names"]))
    elif isinstance(feature, dict | list):
        for inner in feature.values() if isinstance(feature, dict) else feature:
            yield from _class_labels(inner)


def _class_names(schema: "pa.Schema") -> dict[str, list[str]]:
    """By column, of those that have one ClassLabel at any depth."""
    found = {}
    with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError, RecursionError):
        for name, feature in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            if len(names := list(_class_labels(feature))) == 1:
                found[name] = names[0]
    return found


def _schema(footer: bytes) -> "pa.Schema":
    with _reading("its footer"):
        return _metadata(footer).schema.to_arrow_schema()


def _filled_groups(footer: bytes) -> dict[int, int]:
    """The rows of each row group that has some."""
    metadata = _metadata(footer)
    with _reading("its footer"):
        rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    if min(rows, default=0) < 0 or sum(rows) > MOST_SAMPLES:
        raise FormatError(f"it has more than the limit of {MOST_SAMPLES:,} rows")
    return {group: count for group, count in enumerate(rows) if count}


@dataclass(frozen=True, eq=False)
class _RowGroup(Block):
    """The images of one row group, which can only be unpacked whole."""

    footer: bytes
    number: int
    column: str
    cache_folder: str
    spans: list[Span] = field(default_factory=list, kw_only=True)  # of its images, once they were found in place

    @property
    def reads_anywhere(self) -> bool:
        return False

    def unpack(self, read_at: ReadAt) -> Unpacked:
        assert self.file
        first = self.start or 0

        def read(offset: int, size: int) -> bytes:
            if not first <= offset <= offset + size <= first + self.size:
                raise FormatError(f"its row group {self.number} lies outside it")
            return read_at(offset - first, size)

        unpacked = functools.partial(
            _arrays, read, self.file.size, self.footer, self.number, self.column, MOST_GROUP_BYTES
        )
        chunk = _chunk(self.footer, self.number, self.column)
        if not self.spans and chunk.compression == "UNCOMPRESSED" and not chunk.has_dictionary_page:
            self.spans[:] = _find_in_place(unpacked(), read, _span(chunk))
        if self.spans:
            return Unpacked(np.array(self.spans, np.int64) - (first, 0))
        return self._copied(unpacked())

    def _copied(self, arrays: Iterator["pa.Array"]) -> Unpacked:
        """The shuffle keeps up to 32 row groups in use. In a nameless file they cost only the system's page cache."""
        held = []
        size = 0
        while size <= _HELD_BYTES and (array := next(arrays, None)) is not None:
            held.append(array)
            size += array.get_total_buffer_size()
        try:
            with contextlib.ExitStack() as closing:
                copy = closing.enter_context(self._spool() if size > _HELD_BYTES else memory_file())
                ends = [0]
                for offsets, data in map(_joined, itertools.chain(held, arrays)):
                    ends += (offsets[1:] - offsets[0] + ends[-1]).tolist()
                    write_all(copy, data[offsets[0] : offsets[-1]])
                closing.pop_all()
        except DataError:
            raise
        except OSError as error:
            raise DownloadError(
                f"cannot unpack a row group of {self.name} in {self.cache_folder}: {error}. Free some space, or change "
                "cache_dir."
            ) from None
        return Unpacked.between(np.array(ends, np.int64), copy)

    def _spool(self) -> io.FileIO:
        os.makedirs(self.cache_folder, exist_ok=True)
        return tempfile.TemporaryFile(buffering=0, dir=self.cache_folder)


def _find_in_place(arrays: Iterator["pa.Array"], read_at: ReadAt, chunk: Span) -> list[Span]:
    """Where a plain column chunk stores each value, so that no copy need be kept. Empty if one is not found.

    pyarrow does not tell. But each value follows its length, and only a page's header may lie between two.
    """
    position = chunk[0]
    end = sum(chunk)
    spans = []
    for array in arrays:
        offsets, data = _joined(array)
        for start, stop in itertools.pairwise(offsets.tolist()):
            size = stop - start
            if size:
                stored = read_at(position, min(_MOST_PAGE_HEADER_BYTES + size, end - position))
                found = stored.find(size.to_bytes(4, "little") + data[start : start + min(size, 16)]) + 4
                if found < 4 or not stored.startswith(data[start:stop], found):
                    return []
                position += found + size
            spans.append((position - size, size))
    return spans


def _joined(array: "pa.Array") -> tuple[np.ndarray, memoryview]:
    """Where each value starts and the last one ends, in the array's own memory if it has them in a row."""
    if str(array.type) in ("binary", "large_binary") and not array.null_count:
        _, offsets, data = array.buffers()
        width = np.int32 if str(array.type) == "binary" else np.int64
        return np.frombuffer(offsets, width)[array.offset :][: len(array) + 1].astype(np.int64), memoryview(data)
    values = [value or b"" for value in array.to_pylist()]
    return np.cumsum([0, *map(len, values)]), memoryview(b"".join(values))


class Parquet(Container):
    """A block is a row group. Hugging Face's image is a struct, whose `path` is the field `<column>.path`."""

    kind = "Parquet"
    _last_footer: tuple[File, bytes] | None = None

    def _footer(self, file: File, read_at: ReadAt) -> bytes:
        """The first file's is needed twice, for its fields and for its scan, and is fetched once."""
        last = self._last_footer
        if last is None or last[0] != file:
            last = self._last_footer = file, _read_footer(read_at, file.size)
        return last[1]

    def fields_of(self, file: File, read_at: ReadAt) -> list[Field]:
        footer = self._footer(file, read_at)
        schema = _schema(footer)
        group = next(iter(_filled_groups(footer)), None)
        if group is None:
            return []

        def plain_field(name: str) -> Field:
            chunk = _chunk(footer, group, name)
            if chunk.total_uncompressed_size > _MOST_SMALL_COLUMN_BYTES:
                return Field(name, holds="nothing usable")
            arrays = _arrays(read_at, file.size, footer, group, name, _MOST_SMALL_COLUMN_BYTES)
            values = (value for array in arrays for value in array[:EXAMPLE_ROWS].to_pylist())
            if chunk.num_values > 64 * _filled_groups(footer)[group]:  # of long lists
                few = 4
            else:
                few = EXAMPLE_ROWS
            return Field(name, list(itertools.islice(values, few)), class_names=_class_names(schema).get(name))

        fields = []
        for column in schema:
            inner = _struct_fields(column.type)
            if str(inner.get("bytes")) == "null" and "path" in inner:  # pandas has no type for bytes that are all None
                fields.append(plain_field(f"{column.name}.path"))
            elif _is_bytes(inner.get("bytes", column.type)):
                stored = _chunk(footer, group, f"{column.name}.bytes" if inner else column.name)
                is_empty = stored.is_stats_set and stored.statistics.null_count == stored.num_values
                fields += [] if is_empty and "path" in inner else [Field(column.name, holds="images")]
                fields += [plain_field(f"{column.name}.path")] if "path" in inner else []
            elif _is_plain(column.type):
                fields.append(plain_field(column.name))
            elif _holds_objects(column.type):
                found = plain_field(column.name)
                fields.append(found._replace(holds="anything", examples=found.examples[:_EXAMPLE_OBJECTS]))
            else:
                fields.append(Field(column.name, holds="nothing usable"))
        return fields

    def scan(self, file: File, read_at: ReadAt, wanted: Wanted) -> Contents:
        """Reads the footer, the wanted values, and a few bytes of the images."""
        footer = self._footer(file, read_at)
        schema = _schema(footer)
        groups = _filled_groups(footer)
        columns = []
        for name in wanted.values:
            arrays = (_arrays(read_at, file.size, footer, group, name, _MOST_SMALL_COLUMN_BYTES) for group in groups)
            columns.append([value for array in itertools.chain.from_iterable(arrays) for value in array.to_pylist()])
        image: list[str] = []
        places = []
        sampled = b""
        if wanted.image:
            is_struct = wanted.image in schema.names and _struct_fields(schema.field(wanted.image).type)
            image = [wanted.image, "bytes"] if is_struct else [wanted.image]
            places = [(group, rows, *_span(_chunk(footer, group, ".".join(image)))) for group, rows in groups.items()]
            if any(start < 0 or size <= 0 or start + size > file.size for _, _, start, size in places):
                raise FormatError("its footer puts a row group outside it")
            if places:
                _, _, start, size = places[len(places) // 2]
                sampled = read_at(start + max(0, size - _SAMPLED_BYTES) // 2, min(size, _SAMPLED_BYTES))
        return Contents.of(
            sum(groups.values()),
            places,
            columns,
            footer,
            column=".".join(image),
            class_names=[_class_names(schema).get(name) for name in wanted.values],
            digest=digest(footer, ascii(image).encode()),
            images=digest(sampled),
        )

    @functools.cached_property
    def _by_ranges(self) -> bool:
        """Whether a row group is fetched alone, and not with its whole file."""
        name = self.described[0].name
        return self.files.is_remote and self.ask(name, lambda: self.files.serves_ranges(name))

    def with_bytes(self, file: File, work: Callable[[ReadAt], Result]) -> Result:
        _pyarrow()
        if not self._by_ranges:
            return super().with_bytes(file, work)

        def read_at(start: int, size: int) -> bytes:
            data = self.ask(file.name, lambda: b"".join(self.files.chunks(file.name, (start, size))))
            if len(data) != size:
                raise FormatError(f"it ends before its {file.size:,} bytes")
            return data

        result = work(read_at)
        if self.describe(file.name) != file:
            raise FormatError("it changed while it was being read")
        return result

    def blocks(self, file: File, samples: int, contents: Contents | None) -> list[Block]:
        assert contents
        _pyarrow()
        blocks: list[Block] = []
        for group, rows, start, size in contents.places.tolist():
            if not self._by_ranges:
                start = None
                size = file.size
            own: Any = contents.footer, group, contents.facts["column"], self.request.options.cache_folder
            blocks.append(_RowGroup(rows, file.name, size, {}, None, file.name, *own, file=file, start=start))
        return blocks

    def source(self, columns: Columns, labels: Labels | None, rows: np.ndarray | None) -> Source:
        return ContainerSource(self, columns, labels, rows)


class ParquetTable(Parquet):
    """One file that was given as `labels`, which may lie in an archive."""

    def describe(self, name: str) -> File:
        with self.request.disk.open(name) as file:
            return File(name, file.seek(0, os.SEEK_END), "")

    def with_bytes(self, file: File, work: Callable[[ReadAt], Result]) -> Result:
        with self.request.disk.open(file.name) as stream:

            def read_at(offset: int, size: int) -> bytes:
                stream.seek(offset)
                return stream.read(size)

            return work(read_at)

    def fields_of(self, file: File, read_at: ReadAt) -> list[Field]:
        fields = super().fields_of(file, read_at)
        if any(one.holds == "images" for one in fields):
            raise ConfigError(f"{self.path} holds the images itself. Give it as the root, and leave labels out.")
        return fields


FORMAT = Format(
    "parquet",
    _SUFFIX,
    open_table=lambda path, request: ParquetTable(request.files, [path], request),
    open_files=lambda found, request: Parquet(found.files, found.names, request),
)
