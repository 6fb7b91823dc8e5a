"""What an index says of its shards, in terms that both formats share."""

import struct
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...files.base import FormatError, ReadAt
from ...files.blocks import Block, Unpacked

# After its columns, a sample of `pack`'s may have this and then its JPEG's marks. Other readers never look there.
MARKS_START = b"MRK1"


class Field(NamedTuple):
    """A column as a shard's index states it."""

    name: str
    encoding: str
    size: int | None = None


@dataclass(frozen=True, eq=False)
class Shard(Block):
    """A file of samples that lie one after another."""

    columns: tuple[Field, ...]

    @abstractmethod
    def offsets(self, read_at: ReadAt) -> np.ndarray:
        """Where each sample starts, and where the last one ends."""

    @abstractmethod
    def header(self) -> struct.Struct:
        """A sample's start: the length of each column that has no fixed size."""

    def unpack(self, read_at: ReadAt) -> Unpacked:
        return Unpacked.between(self.offsets(read_at))

    def splitter(self) -> Callable[[Any], list[memoryview]]:
        """A function from a sample to each column's bytes, and last its marks, which may be empty."""
        header = self.header()
        fixed = [column.size for column in self.columns]

        def split(sample: bytes) -> list[memoryview]:
            view = memoryview(sample)
            fields = []
            start = header.size
            if start <= len(sample):
                stored = iter(header.unpack_from(sample))
                for size in fixed:
                    fields.append(view[start : (start := start + (next(stored) if size is None else size))])
            if not fields or (start != len(sample) and not sample.startswith(MARKS_START, start)):
                raise FormatError(f"its columns do not add up to its {len(sample):,} bytes")
            fields.append(view[start + len(MARKS_START) :])
            return fields

        return split


class Cursor:
    """Reads little-endian values in turn, and refuses a count that the bytes cannot hold."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._data = data
        self.at = 0

    def array(self, dtype: str, count: int) -> np.ndarray:
        end = self.at + np.dtype(dtype).itemsize * count
        if count < 0 or end > len(self._data):
            raise FormatError(f"it ends after {len(self._data):,} bytes, before the {count:,} values that it announces")
        values = np.frombuffer(self._data, dtype, count, self.at)
        self.at = end
        return values

    def ints(self, dtype: str, count: int) -> list[int]:
        return self.array(dtype, count).tolist()

    def text(self, size: int) -> str:
        return self.array("u1", size).tobytes().decode(errors="replace")

    def expect_end(self) -> None:
        if self.at != len(self._data):
            raise FormatError(f"it has {len(self._data) - self.at:,} bytes too many")
