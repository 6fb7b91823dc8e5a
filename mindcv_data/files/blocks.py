"""A block is a file of many samples that is best read whole: a shard, a tar. Its format supplies `unpack`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from .base import File, Files, ReadAt


class Unpacked(NamedTuple):
    """Where a block's records lie. One process finds that out, and then any can read them."""

    spans: np.ndarray  # each row's offset and size
    labels: Sequence[Any] | None = None  # as they are stored, where nothing but the block has them
    copy: BinaryIO | None = None  # the file that has the records, where the block's own bytes do not show them

    @classmethod
    def between(cls, offsets: np.ndarray, copy: BinaryIO | None = None) -> "Unpacked":
        """For records that lie end to end. `offsets` has where each starts, and where the last one ends."""
        return cls(np.column_stack([offsets[:-1], np.diff(offsets)]), copy=copy)


class Record(NamedTuple):
    """One row of a block."""

    data: bytes | memoryview
    label: Any = None


@dataclass(frozen=True, eq=False)
class Block:
    """Where a block is stored, and what its bytes must be."""

    samples: int
    name: str
    size: int  # like `hashes`, of the plain file
    hashes: Mapping[str, str]
    compression: str | None
    stored_name: str  # the compressed file's, if there is one
    file: File | None = field(default=None, kw_only=True)  # what it must still be, where no index describes it
    start: int | None = field(default=None, kw_only=True)  # where it is only a part of a remote file

    @property
    def reads_anywhere(self) -> bool:
        """False where one sample costs as much as all."""
        return not self.compression

    def unpack(self, read_at: ReadAt) -> Unpacked:
        """Finds the records. A plain Block has none, and is only read as bytes."""
        return Unpacked(np.empty((0, 2), np.int64))


@dataclass(frozen=True)
class Listing:
    """The blocks in a folder, and the index file that lists them, if one does."""

    files: Files
    index_name: str
    index_sha256: str
    blocks: Sequence[Block]  # none is empty
