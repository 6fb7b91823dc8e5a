"""Millions of short strings, in little more memory than their characters take."""

import array
import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

SEPARATOR = "\0"  # in no file name, and refused in a table
_SHIFT = 12
CHUNK = 1 << _SHIFT


def in_chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, CHUNK)):
        yield chunk


class Texts:
    """Each chunk is one string, so a pass over all of them can work a chunk at a time."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.joined: list[str] = []
        self._starts: list[array.array[int]] = []  # as if there were no separators
        self._length = 0
        for chunk in in_chunks(texts):
            self.add_chunk(chunk)

    def add_chunk(self, chunk: list[str]) -> None:
        """Only the last may be shorter than CHUNK."""
        self.joined.append(SEPARATOR.join(chunk))
        self._starts.append(array.array("I", itertools.accumulate(map(len, chunk), initial=0)))
        self._length += len(chunk)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> str:
        number = index >> _SHIFT
        row = index & (CHUNK - 1)
        starts = self._starts[number]
        return self.joined[number][starts[row] + row : starts[row + 1] + row]

    def chunks(self) -> Iterator[list[str]]:
        return (joined.split(SEPARATOR) for joined in self.joined)

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(self.chunks())
