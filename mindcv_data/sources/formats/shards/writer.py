"""Write MDS version 2 shards: the image as `x`, the label as `y`, and any further columns."""

import hashlib
import json
import math
import os
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....base.errors import ConfigError
from ....files.compression import compress, parse_compression
from ....files.stores import new_hash
from ...schema import Column, Sample
from .encodings import target_encoding
from .index import MARKS_START
from .manifest import shards_digest
from .mds import INDEX_NAME
from .sidecar import ROSTER_NAME, SIDECAR_NAME, Roster, Sidecar, stored_name

MOST_SHARD_BYTES = 2**32 - 1
_MOST_WITH_MARKS = 2**31


class ShardWriter:
    """Holds one shard in memory. A sample larger than `size_limit` gets a shard of its own."""

    def __init__(
        self,
        folder: str,
        encoding: str,
        targets: Sequence[Column],
        size_limit: int,
        compression: str | None,
        hashes: list[str],
    ) -> None:
        self._folder = folder
        self._size_limit = size_limit
        self._compression = None if compression is None else parse_compression(compression)
        self._targets = targets
        self._hashes = hashes
        # mosaicml-streaming's own writer sorts the columns by name.
        fields = sorted([("x", encoding, None), *((stored_name(t), target_encoding(t)[0], t) for t in targets)])
        self._layout = [target and (target.name, target_encoding(target)[1]) for _, _, target in fields]
        self._shared = {
            "column_encodings": [encoding for _, encoding, _ in fields],
            "column_names": [name for name, _, _ in fields],
            "column_sizes": [t and target_encoding(t)[1].itemsize * math.prod(t.shape) for _, _, t in fields],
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

    def add(self, image: bytes, sample: Sample, marks: bytes = b"") -> None:
        fields = (np.array(sample[target[0]], target[1]).tobytes() if target else image for target in self._layout)
        record = b"".join([struct.pack("<I", len(image) & MOST_SHARD_BYTES), *fields])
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
        facts |= {"targets": list(self._targets), "roster_sha256": hashlib.sha256(listed).hexdigest()}
        self._write(SIDECAR_NAME, Sidecar(shards_sha256=digest, **facts).dump())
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
