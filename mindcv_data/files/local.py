"""Files on a disk. A path may lead through an archive as through a folder: `pets.zip/train/cat/1.jpg`."""

import contextlib
import copy
import io
import os
import sys
import time
from collections.abc import Generator, Iterator, Sequence
from typing import BinaryIO

import numpy as np

from .. import kernel
from ..base.errors import CorruptDataError, DatasetNotFoundError, UnreadableImageError
from .archives import ARCHIVE_SUFFIX, ArchiveOptions
from .archives.archive import Archive, open_archive
from .base import Entry, File, Files, Span
from .changes import stamp_of
from .http import FetchError
from .limits import require_readable_size


def read_file(path: str) -> np.ndarray:
    """An image file's bytes."""
    # `open().read()` makes twice the system calls, and each one hands the GIL over.
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            size = os.lseek(descriptor, 0, os.SEEK_END)
            require_readable_size(size)
            data = os.pread(descriptor, size, 0)
            while len(data) < size and (more := os.pread(descriptor, size - len(data), len(data))):
                data += more
        finally:
            os.close(descriptor)
    except OSError as error:
        raise UnreadableImageError(str(error.strerror)) from None
    return np.frombuffer(data, np.uint8)


def local_file(name: str, status: os.stat_result) -> File:
    return File(name, status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}")


class LocalFiles(Files):
    """Without `archives`, an archive is a file like any other."""

    is_remote = False

    def __init__(self, folder: str = "/", archives: ArchiveOptions | None = None) -> None:
        self._folder = folder
        self.archives = archives
        self._opened: dict[str, Archive] = {}

    def show(self, path: str = "") -> str:
        if path:
            return os.path.join(self._folder, path)
        return self._folder

    def child(self, folder: str) -> "LocalFiles":
        child = copy.copy(self)
        child._folder = self.show(folder)
        return child

    def entries(self, folder: str) -> Iterator[Entry]:
        folder = self.show(folder)
        if inside := self._enter(folder):
            archive, name = inside
            if not archive.has_folder(name) and archive.has_file(name):
                raise DatasetNotFoundError(f"{folder} is an archive within an archive. Unpack {archive.path}.")
            yield from archive.entries(name)
            return
        try:
            with os.scandir(folder) as entries:
                yield from entries
        except OSError as error:
            message = f"cannot list {folder}: {error.strerror}. Check the path and its permissions."
            raise DatasetNotFoundError(message) from None

    def chunks(self, path: str, span: Span | None = None) -> Generator[bytes, None, None]:
        start, left = span or (0, sys.maxsize)
        with _as_fetch_error(), open(self.show(path), "rb") as file:
            file.seek(start)
            while left and (chunk := file.read(min(left, 2**20))):
                left -= len(chunk)
                yield chunk

    def describe(self, path: str) -> File:
        with _as_fetch_error():
            status = os.stat(self.show(path))
        # A second write within one tick of the file system's clock would not show, so that tick must be over.
        tick = 0.02 if status.st_ctime_ns % 10**9 else 2.0
        age = time.time() - status.st_ctime
        if 0 <= age < tick:
            time.sleep(tick - age)
        return local_file(path, status)

    # What only a disk offers. These take absolute paths.

    @property
    def has_entered_archives(self) -> bool:
        return bool(self._opened)

    def archive_of(self, path: str) -> str | None:
        """The archive on disk that a path names or leads through. It is not opened."""
        if self.archives is None:
            return None
        for match in ARCHIVE_SUFFIX.finditer(path):
            start = path[: match.end()]
            if start in self._opened or os.path.isfile(start):
                return start
        return None

    def is_folder(self, path: str) -> bool:
        inside = self._enter(path)
        if inside:
            return inside[0].has_folder(inside[1])
        return os.path.isdir(path)

    def is_file(self, path: str) -> bool:
        if os.path.isfile(path):
            return True
        inside = self._enter(path)
        return inside is not None and inside[0].has_file(inside[1])

    def read(self, path: str) -> np.ndarray:
        """An image file's bytes."""
        inside = self._enter(path) if self._opened else None
        if inside:
            return inside[0].read(inside[1])
        return read_file(path)

    def read_many(self, paths: Sequence[str]) -> list[np.ndarray | UnreadableImageError]:
        """Each image file's bytes, or why it cannot be read. The kernel reads plain files without the GIL."""
        distinct = list(dict.fromkeys(paths))
        by_kernel: Sequence[bytes | None] = [None] * len(distinct)
        if not kernel.absence and not self._opened:
            by_kernel = kernel.native.read_files(distinct)
        found: dict[str, np.ndarray | UnreadableImageError] = {}
        for path, data in zip(distinct, by_kernel, strict=True):
            try:
                found[path] = self.read(path) if data is None else np.frombuffer(data, np.uint8)
            except UnreadableImageError as error:
                found[path] = error.with_traceback(None)
        return [found[path] for path in paths]

    def open(self, path: str) -> BinaryIO:
        """For files other than images."""
        try:
            if inside := self._enter(path):
                return io.BytesIO(inside[0].read(inside[1]).data)
            return open(path, "rb")
        except UnreadableImageError as error:
            raise CorruptDataError(f"cannot read {path}: {error}.") from None
        except OSError as error:
            raise DatasetNotFoundError(f"cannot read {path}: {error.strerror or error}. Check the path.") from None

    def stamp(self, path: str) -> str | None:
        """Differs once the file, or the archive that holds it, has changed."""
        start = self.archive_of(path) or path
        if os.path.exists(start):
            return stamp_of(os.stat(start))
        return None

    def _enter(self, path: str) -> tuple[Archive, str] | None:
        """The archive that a path leads through, and the rest of the path."""
        start = self.archive_of(path)
        if start is None or self.archives is None:
            return None
        if start not in self._opened:
            self._opened[start] = open_archive(start, self.archives)
        return self._opened[start], path[len(start) + 1 :].rstrip("/")


DISK = LocalFiles()


@contextlib.contextmanager
def _as_fetch_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        absent = isinstance(error, FileNotFoundError | NotADirectoryError)
        forbidden = isinstance(error, PermissionError)
        raise FetchError(str(error.strerror), again=False, absent=absent, forbidden=forbidden) from None
