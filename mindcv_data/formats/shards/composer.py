"""Composer's version 1 format, which is only read."""

import struct
from dataclasses import dataclass

import numpy as np

from ...files.base import FormatError, ReadAt
from .index import Cursor, Field, Shard

INDEX_NAME = "index.mds"
_MAGIC = 0xDA7AD06E


@dataclass(frozen=True, eq=False)
class ComposerShard(Shard):
    """A shard in the format of Composer's first streaming datasets, whose index has each sample's size."""

    sample_sizes: np.ndarray

    def offsets(self, read_at: ReadAt) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.sample_sizes, dtype=np.int64)])

    def header(self) -> struct.Struct:
        return struct.Struct(f"<{len(self.columns)}Q")


def parse_index(data: bytes, compression: str | None) -> list[Shard]:
    cursor = Cursor(data)
    magic, version, shard_count = cursor.ints("<u4", 3)
    if (magic, version) != (_MAGIC, 1):
        raise FormatError("it is no Composer version 1 index")
    total, total_bytes = cursor.ints("<i8", 2)
    counts = cursor.ints("<i8", shard_count)
    sizes = cursor.ints("<i8", shard_count)
    (width,) = cursor.ints("<i4", 1)
    possible = all(0 <= 8 * count <= size < 2**32 for count, size in zip(counts, sizes, strict=True))
    if not possible or (sum(counts), sum(sizes)) != (total, total_bytes) or width not in (0, 1, 2, 4, 8):
        raise FormatError("its sample counts and sizes are impossible")
    if width:
        sample_sizes = cursor.array(f"<u{width}", total)
    else:
        sample_sizes = cursor.array("<u8", 1)
    if sample_sizes.max(initial=0) >= 2**32:
        raise FormatError("its sample sizes are impossible")
    names = [cursor.text(size) for size in cursor.ints("<i4", *cursor.ints("<i4", 1))]
    cursor.expect_end()
    if not 0 < len(set(names)) == len(names):
        raise FormatError("its field names are missing or repeated")

    columns = tuple(Field(name, "composer") for name in names)
    shards: list[Shard] = []
    first = 0
    for number, (count, size) in enumerate(zip(counts, sizes, strict=True)):
        name = f"{number:06}.mds"
        if width:
            own = sample_sizes[first : first + count]
        else:
            own = np.broadcast_to(sample_sizes, count)
        if (int(own.sum()) if width else count * int(sample_sizes[0])) != size:
            raise FormatError(f"the sample sizes of {name} do not add up to its {size:,} bytes")
        stored = f"{name}.{compression}" if compression else name
        shards.append(ComposerShard(count, name, size, {}, compression, stored, columns, own))
        first += count
    return shards
