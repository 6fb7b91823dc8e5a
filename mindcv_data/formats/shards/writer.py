"""Write MDS version 2 shards: the image as `x`, the label as `y`, and any further columns."""

import hashlib
import json
import math
import os
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...base.errors import ConfigError
from ...columns.kind import Annotation, Kind, Schema
from ...columns.schema import IMAGE, Sample, original_of
from ...files.compression import compress, parse_compression
from ...files.stores import new_hash
from .encodings import array_encoding
from .index import MARKS_START
from .manifest import shards_digest
from .mds import INDEX_NAME
from .sidecar import ROSTER_NAME, SIDECAR_NAME, Roster, Sidecar, stored_name, stored_original

MOST_SHARD_BYTES = 2**32 - 1
_MOST_WITH_MARKS = 2**31


class _Field(NamedTuple):
    """A column of the shards. One without a type and a size varies in length."""

    name: str
    encoding: str
    column: str  # of the sample
    dtype: np.dtype | None = None
    size: int | None = None

    def bytes_of(self, sample: Sample) -> bytes:
        if self.size is None:
            return sample[self.column]
        return np.array(sample[self.column], self.dtype).tobytes()


def _field_of(column: str, kind: Kind) -> _Field:
    if isinstance(kind, Annotation):
        return _Field(stored_name(column), kind.encoding, column)
    encoding, dtype = array_encoding(kind)
    return _Field(stored_name(column), encoding, column, dtype, dtype.itemsize * math.prod(kind.shape))


class ShardWriter:
    """Holds one shard in memory. A sample larger than `size_limit` gets a shard of its own."""

    def __init__(
        self,
        folder: str,
        encoding: str,
        schema: Schema,
        size_limit: int,
        compression: str | None,
        hashes: list[str],
        with_originals: Sequence[str] = (),
    ) -> None:
        self._folder = folder
        self._size_limit = size_limit
        self._compression = None if compression is None else parse_compression(compression)
        self._schema = schema
        self._hashes = hashes
        fields = [_Field("x", encoding, IMAGE), *map(_field_of, schema, schema.values())]
        fields += [_Field(stored_original(column), "bytes", original_of(column)) for column in with_originals]
        self._fields = sorted(fields)  # as mosaicml-streaming's own writer does
        self._shared = {
            "column_encodings": [field.encoding for field in self._fields],
            "column_names": [field.name for field in self._fields],
            "column_sizes": [field.size for field in self._fields],
            "compression": self._compression and "{}:{}".format(*self._compression),
            "format": "mds",
            "hashes": hashes,
            "size_limit": size_limit,
            "version": 2,
        }
        self._description = json.dumps(self._shared, sort_keys=True).encode()
        self._entries: list[dict[str, Any]] = []
        self._samples: list[bytes] = []
        self._size = self._empty_size = 8 + len(self._description)

    def add(self, image: bytes, targets: Sample, marks: bytes = b"") -> None:
        """An annotation comes as its bytes."""
        values = [field.bytes_of(targets | {IMAGE: image}) for field in self._fields]
        sizes = [len(value) for field, value in zip(self._fields, values, strict=True) if field.size is None]
        record = b"".join([*(struct.pack("<I", size & MOST_SHARD_BYTES) for size in sizes), *values])
        size = 4 + len(record)  # with its offset
        if self._empty_size + size > MOST_SHARD_BYTES:
            raise ConfigError(f"an image of {len(image):,} bytes does not fit a shard. Pack with short_side.")
        if self._size + size > self._size_limit:
            self._flush()
        # Marks do not count towards the size, so the shards, and with them the order, are the same without the kernel.
        if marks and self._size_limit < _MOST_WITH_MARKS:
            record += MARKS_START + marks
        self._samples.append(record)
        self._size += size

    def finish(self, roster: Roster, **facts: Any) -> None:
        """Write the sidecar with these facts, and the index last: without it the folder is no dataset."""
        self._flush()
        digest = shards_digest(entry["raw_data"]["hashes"]["sha256"] for entry in self._entries)
        self._write(ROSTER_NAME, listed := roster.dump())
        facts |= {"shards_sha256": digest, "roster_sha256": hashlib.sha256(listed).hexdigest()}
        self._write(SIDECAR_NAME, Sidecar.of_columns(self._schema, **facts).dump())
        self._write(INDEX_NAME, json.dumps({"shards": self._entries, "version": 2}, sort_keys=True).encode())

    def _flush(self) -> None:
        if not self._samples:
            return
        count = len(self._samples)
        offsets = np.cumsum([4 * (count + 2) + len(self._description), *map(len, self._samples)]).astype("<u4")
        data = b"".join([struct.pack("<I", count), offsets.tobytes(), self._description, *self._samples])
        self._samples = []
        self._size = self._empty_size
        name = f"shard.{len(self._entries):05}.mds"
        entry = {**self._shared, "samples": count, "raw_data": self._describe(name, data), "zip_data": None}
        if self._compression:
            name = f"{name}.{self._compression[0]}"
            data = compress(data, *self._compression)
            entry["zip_data"] = self._describe(name, data)
        self._write(name, data)
        self._entries.append(entry)

    def _write(self, name: str, data: bytes) -> None:
        with open(os.path.join(self._folder, name), "wb") as file:
            file.write(data)

    def _describe(self, name: str, data: bytes) -> dict[str, Any]:
        hashes = {algorithm: new_hash(algorithm, data).hexdigest() for algorithm in self._hashes}
        return {"basename": name, "bytes": len(data), "hashes": hashes}
