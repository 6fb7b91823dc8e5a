"""Write MDS version 2 shards with the columns `x` and `y`."""

import hashlib
import json
import os
import struct
from typing import Any

import numpy as np

from ...errors import ConfigError
from ...storage.compression import compress, parse_compression
from .manifest import shards_digest
from .mds import INDEX_NAME
from .sidecar import SIDECAR_NAME, Sidecar

MOST_SHARD_BYTES = 2**32 - 1


class ShardWriter:
    """Holds one shard in memory. A sample larger than `size_limit` gets a shard of its own."""

    def __init__(self, folder: str, encoding: str, size_limit: int, compression: str | None) -> None:
        self._folder, self._size_limit = folder, size_limit
        self._compression = None if compression is None else parse_compression(compression)
        self._shared = {
            "column_encodings": [encoding, "int"],
            "column_names": ["x", "y"],
            "column_sizes": [None, 8],
            "compression": self._compression and "{}:{}".format(*self._compression),
            "format": "mds",
            "hashes": ["sha256"],
            "size_limit": size_limit,
            "version": 2,
        }
        self._description = json.dumps(self._shared, sort_keys=True).encode()
        self._entries: list[dict[str, Any]] = []
        self._samples: list[bytes] = []
        self._size = self._empty_size = 8 + len(self._description)

    def add(self, image: bytes, label: int) -> None:
        size = 4 + 4 + len(image) + 8  # its offset, the image's length, the image, the label
        if self._empty_size + size > MOST_SHARD_BYTES:
            raise ConfigError(f"an image of {len(image):,} bytes does not fit a shard. Pack with short_side.")
        if self._size + size > self._size_limit:
            self._flush()
        self._samples.append(struct.pack("<I", len(image)) + image + struct.pack("<q", label))
        self._size += size

    def finish(self, **facts: Any) -> None:
        """Write the sidecar with these facts, and the index last: without it the folder is no dataset."""
        self._flush()
        digest = shards_digest(entry["raw_data"]["hashes"]["sha256"] for entry in self._entries)
        self._write(SIDECAR_NAME, Sidecar(shards_sha256=digest, **facts).dump())
        self._write(INDEX_NAME, json.dumps({"shards": self._entries, "version": 2}, sort_keys=True).encode())

    def _flush(self) -> None:
        if not self._samples:
            return
        count = len(self._samples)
        offsets = np.cumsum([4 * (count + 2) + len(self._description), *map(len, self._samples)]).astype("<u4")
        data = b"".join([struct.pack("<I", count), offsets.tobytes(), self._description, *self._samples])
        self._samples, self._size = [], self._empty_size
        name = f"shard.{len(self._entries):05}.mds"
        entry = {**self._shared, "samples": count, "raw_data": _describe(name, data), "zip_data": None}
        if self._compression:
            name, data = f"{name}.{self._compression[0]}", compress(data, *self._compression)
            entry["zip_data"] = _describe(name, data)
        self._write(name, data)
        self._entries.append(entry)

    def _write(self, name: str, data: bytes) -> None:
        with open(os.path.join(self._folder, name), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())


def _describe(name: str, data: bytes) -> dict[str, Any]:
    return {"basename": name, "bytes": len(data), "hashes": {"sha256": hashlib.sha256(data).hexdigest()}}
