"""What an index says of its shards, in terms that both formats share."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...storage.blocks import Block, FormatError, ReadAt


class Field(NamedTuple):
    name: str
    encoding: str
    size: int | None = None


@dataclass(frozen=True, eq=False)
class Shard(Block):
    columns: tuple[Field, ...]

    @abstractmethod
    def offsets(self, read_at: ReadAt) -> np.ndarray:
        """Where each sample starts, and where the last one ends."""

    @abstractmethod
    def field_sizes(self, sample: bytes) -> tuple[int, list[int]]:
        """The length of a sample's header, and of each of its columns."""

    def unpack(self, read_at: ReadAt) -> Callable[[int], bytes]:
        offsets = self.offsets(read_at)

        def record(row: int) -> bytes:
            start, end = offsets[row : row + 2].tolist()
            return read_at(start, end - start)

        return record

    def fields(self, sample: bytes) -> dict[str, tuple[str, memoryview]]:
        """Each column's encoding and bytes."""
        start, sizes = self.field_sizes(sample)
        if min(sizes) < 0 or start + sum(sizes) != len(sample):
            raise FormatError(f"its columns do not add up to its {len(sample):,} bytes")
        view, fields = memoryview(sample), {}
        for column, size in zip(self.columns, sizes, strict=True):
            fields[column.name] = column.encoding, view[start : start + size]
            start += size
        return fields


class Cursor:
    """Reads little-endian values in turn, and refuses a count that the bytes cannot hold."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._data, self.at = data, 0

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
