"""A block is a file of many samples that is best read whole: a shard, a tar. Its format supplies `unpack`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .base import File, Files, ReadAt


@dataclass(frozen=True, eq=False)
class Block(ABC):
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

    @abstractmethod
    def unpack(self, read_at: ReadAt) -> Callable[[int], Any]:
        """A function from a row to its record, which any thread may call."""


@dataclass(frozen=True)
class Listing:
    """The blocks in a folder, and the index file that lists them, if one does."""

    files: Files
    index_name: str
    index_sha256: str
    blocks: Sequence[Block]  # none is empty
