"""A block that is open, and the reading of its records in this process or another."""

import os
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

from .base import FormatError
from .blocks import Block, Record
from .changes import Snapshot


class Truncated(FormatError):
    """The file has changed since it was opened, as a cached one does when it is evicted."""

    def __init__(self, message: str = "it has changed since it was opened") -> None:
        super().__init__(message)


class OpenFile:
    """The file closes with the last reference, so no thread reads from a closed one."""

    def __init__(self, file: BinaryIO, snapshot: Snapshot | None = None) -> None:
        self.file = file
        self.snapshot = snapshot

    def __del__(self) -> None:
        self.file.close()

    def read_unchecked(self, offset: int, size: int) -> bytes:
        data = os.pread(self.file.fileno(), size, offset)
        if len(data) != size:
            raise Truncated
        return data

    def read_at(self, offset: int, size: int) -> bytes:
        data = self.read_unchecked(offset, size)
        if self.has_changed():
            raise Truncated
        return data

    def has_changed(self) -> bool:
        return self.snapshot is not None and not self.snapshot.matches(self.file.fileno())


class Place(NamedTuple):
    """Where one record lies, and its label if it has one."""

    file: OpenFile
    offset: int
    size: int
    label: Any


def read_records(places: Sequence[Place]) -> list[Record]:
    records = [Record(file.read_unchecked(offset, size), label) for file, offset, size, label in places]
    if any(file.has_changed() for file in {place.file for place in places}):
        raise Truncated
    return records


class OpenBlock:
    """A block's bytes, and the places of its records. With a snapshot, a read fails unless the file still matches."""

    def __init__(self, block: Block, file: BinaryIO, snapshot: Snapshot | None = None) -> None:
        self.content = OpenFile(file, snapshot)
        self._size = block.size
        spans, self._labels, copy = block.unpack(self.content.read_at)
        self._spans = spans.ravel().data  # which gives Python's numbers, and quickly
        self._records = OpenFile(copy) if copy else self.content

    def place(self, row: int) -> Place:
        return Place(self._records, self._spans[2 * row], self._spans[2 * row + 1], self._labels and self._labels[row])

    def is_lost(self) -> bool:
        return self.content.has_changed() or os.fstat(self.content.file.fileno()).st_size < self._size
