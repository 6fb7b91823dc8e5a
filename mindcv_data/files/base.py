"""The one interface through which files are listed and read."""

import contextlib
import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple

from ..base.errors import CorruptDataError, DownloadError
from .http import FetchError, retrying
from .waits import waiting_for

Span = tuple[int, int]  # an offset and a size
ReadAt = Callable[[int, int], bytes]  # takes a Span

_SYSTEM_NAMES = frozenset(
    (
        *("__macosx", "__pycache__", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "icon\r"),
        *("system volume information", "lost+found", "@eadir", "@recycle", "@recently-snapshot", "@__thumb"),
        *("#recycle", "#snapshot", "~snapshot"),
    )
)
_MOST_INDEX_BYTES = 2**28


class FormatError(Exception):
    """What is wrong with some bytes. Whoever knows the file's name adds it."""


class File(NamedTuple):
    """A file as it was when it was looked at."""

    name: str
    size: int
    stamp: str  # changes when the file does; empty where a server gives none


class Member(NamedTuple):
    """An entry of an archive or a remote folder, with as much of `os.DirEntry` as a listing needs."""

    name: str
    path: str
    is_folder: bool

    def is_dir(self) -> bool:
        return self.is_folder

    def is_file(self) -> bool:
        return not self.is_folder

    def is_symlink(self) -> bool:
        return False


Entry = os.DirEntry[str] | Member


class Files(ABC):
    """The files under one folder, whether that is on a disk, in an archive or on a server.

    Paths are relative to the folder. On a disk they may also be absolute.
    """

    is_remote = True

    @abstractmethod
    def entries(self, folder: str) -> Iterable[Entry]:
        """What a folder holds. Many servers list nothing."""

    @abstractmethod
    def chunks(self, path: str, span: Span | None = None) -> Generator[bytes, None, None]:
        """A file's bytes, or only some where `serves_ranges`. This and `describe` fail with a FetchError."""

    @abstractmethod
    def describe(self, path: str) -> File: ...

    @abstractmethod
    def show(self, path: str = "") -> str:
        """A file's address without credentials."""

    @abstractmethod
    def child(self, folder: str) -> "Files": ...

    def serves_ranges(self, path: str) -> bool:
        return True

    def read_if_present(self, path: str, absences: list[FetchError] | None = None) -> bytes | None:
        """A small file such as an index. If there is none, the answer that says so is added to `absences`."""
        try:
            with waiting_for(self.show(path)) as wait:
                return retrying(lambda: join_index(self.chunks(path)), wait=wait)
        except FetchError as error:
            if not error.absent:
                raise
            if absences is not None:
                absences.append(error)
            return None

    @contextlib.contextmanager
    def naming(self, path: str) -> Iterator[None]:
        """Turns a fault in reading this file into an error for the user."""
        try:
            yield
        except FormatError as error:
            raise CorruptDataError(f"cannot use {self.show(path)}: {error}. Copy or write it again.") from None
        except FetchError as error:
            raise DownloadError(
                f"cannot read {self.show(path)}: {error}. Check the address and access to it."
            ) from None


def join_index(chunks: Iterable[bytes]) -> bytes:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > _MOST_INDEX_BYTES:
            raise FormatError("it is over the limit of 256 MiB")
    return bytes(data)


def is_system_name(name: str) -> bool:
    return name.lower() in _SYSTEM_NAMES


def is_hidden(name: str) -> bool:
    return name[0] == "." or name.lower() in _SYSTEM_NAMES


def suffix_of(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return suffix.lower() if stem else ""


def stays_inside(name: str) -> bool:
    """Whether a path from an index or an archive cannot lead out of its folder."""
    return not name.startswith("/") and ".." not in name.split("/") and "\\" not in name and "\0" not in name


class _RangeFile(io.RawIOBase):
    """A seekable file over a function that reads ranges."""

    def __init__(self, read_at: ReadAt, size: int) -> None:
        self._read_at = read_at
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        size = min(len(buffer), self._size - self._position)
        if size <= 0:
            return 0
        data = self._read_at(self._position, size)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def as_file(read_at: ReadAt, size: int, read_ahead: int = 2**14) -> io.BufferedReader:
    """For libraries that want a file. Small reads in a row cost one."""
    return io.BufferedReader(_RangeFile(read_at, size), read_ahead)
