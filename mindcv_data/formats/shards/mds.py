"""MDS version 2, the format of mosaicml-streaming: its index, and the layout of a shard."""

import struct
from typing import Annotated, Literal

import msgspec
import numpy as np

from ...files.base import FormatError, ReadAt, stays_inside
from .index import Cursor, Field, Shard

INDEX_NAME = "index.json"

_Size = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class _File(msgspec.Struct):
    """A shard's file in `index.json`."""

    basename: str
    bytes: _Size
    hashes: dict[str, str]


class _Entry(msgspec.Struct):
    """A shard in `index.json`."""

    format: Literal["mds"]
    column_names: list[str]
    column_encodings: list[str]
    column_sizes: list[_Size | None]
    compression: str | None
    samples: _Size
    raw_data: _File
    zip_data: _File | None


class _Index(msgspec.Struct):
    """MDS's `index.json`."""

    version: Literal[2]
    shards: list[_Entry]


class MdsShard(Shard):
    """An MDS shard, which starts with the offsets of its samples."""

    def offsets(self, read_at: ReadAt) -> np.ndarray:
        header = Cursor(read_at(0, 4 * (self.samples + 2)))
        (count,) = header.ints("<u4", 1)
        offsets = header.array("<u4", self.samples + 1).astype(np.int64)
        if count != self.samples:
            raise FormatError(f"it holds {count:,} samples, and the index says {self.samples:,}")
        if offsets[0] < header.at or offsets[-1] != self.size or (np.diff(offsets) < 0).any():
            raise FormatError("its sample offsets are impossible")
        return offsets

    def header(self) -> struct.Struct:
        return struct.Struct(f"<{sum(column.size is None for column in self.columns)}I")


def parse_index(data: bytes) -> list[Shard]:
    try:
        index = msgspec.json.decode(data.decode("utf-8-sig", "replace"), type=_Index)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FormatError(f"it is no MDS version 2 index ({error})") from None
    return [_shard(entry) for entry in index.shards]


def _shard(entry: _Entry) -> Shard:
    raw = entry.raw_data
    stored = entry.zip_data if entry.compression else raw
    if stored is None:
        raise FormatError(f"{raw.basename!r} is compressed but has no zip_data")
    for name in (raw.basename, stored.basename):
        if not name or not stays_inside(name):
            raise FormatError(f"the shard {name!r} is outside the index's folder")
    if (
        not 0
        < len(set(entry.column_names))
        == len(entry.column_names)
        == len(entry.column_encodings)
        == len(entry.column_sizes)
    ):
        raise FormatError(f"the column lists of {raw.basename!r} do not match")
    if raw.bytes < 4 * (entry.samples + 2):
        raise FormatError(f"{raw.basename!r} cannot hold {entry.samples:,} samples in {raw.bytes:,} bytes")
    columns = tuple(map(Field, entry.column_names, entry.column_encodings, entry.column_sizes))
    family = entry.compression.partition(":")[0] if entry.compression else None
    return MdsShard(entry.samples, raw.basename, raw.bytes, raw.hashes, family, stored.basename, columns)
