"""Files by their paths, which may lead through an archive as through a folder: `pets.zip/train/cat/1.jpg`."""

import io
import os
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from ..errors import CorruptDataError, DatasetNotFoundError, UnreadableImageError
from .archives import ARCHIVE_SUFFIX
from .archives.archive import Archive, Member, open_archive
from .archives.index import stamp_of
from .items import read_file

Entry = os.DirEntry[str] | Member


class Tree:
    """Paths are absolute and normalised. Without a cache folder, an archive is a file like any other."""

    def __init__(self, cache_folder: str | None = None, inflate: bool = False) -> None:
        self.cache_folder, self._inflate = cache_folder, inflate
        self._archives: dict[str, Archive] = {}

    @property
    def is_disk_alone(self) -> bool:
        """No path so far has led through an archive."""
        return not self._archives

    def archive_of(self, path: str) -> str | None:
        """The archive on disk that a path names or leads through. It is not opened."""
        for match in ARCHIVE_SUFFIX.finditer(path) if self.cache_folder else ():
            if (start := path[: match.end()]) in self._archives or os.path.isfile(start):
                return start
        return None

    def _enter(self, path: str) -> tuple[Archive, str] | None:
        if (start := self.archive_of(path)) is None:
            return None
        if start not in self._archives:
            self._archives[start] = open_archive(start, str(self.cache_folder), self._inflate)
        return self._archives[start], path[len(start) + 1 :].rstrip("/")

    def is_folder(self, path: str) -> bool:
        inside = self._enter(path)
        return inside[0].has_folder(inside[1]) if inside else os.path.isdir(path)

    def is_file(self, path: str) -> bool:
        if os.path.isfile(path):
            return True
        inside = self._enter(path)
        return inside is not None and inside[0].has_file(inside[1])

    def entries(self, folder: str) -> Iterator[Entry]:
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
            raise DatasetNotFoundError(
                f"cannot list {folder}: {error.strerror}. Check the path and its permissions."
            ) from None

    def read(self, path: str) -> np.ndarray:
        inside = None if self.is_disk_alone else self._enter(path)
        return inside[0].read(inside[1]) if inside else read_file(path)

    def open(self, path: str) -> BinaryIO:
        """For files other than images."""
        try:
            return io.BytesIO(inside[0].read(inside[1]).data) if (inside := self._enter(path)) else open(path, "rb")
        except UnreadableImageError as error:
            raise CorruptDataError(f"cannot read {path}: {error}.") from None
        except OSError as error:
            raise DatasetNotFoundError(f"cannot read {path}: {error.strerror or error}. Check the path.") from None

    def stamp(self, path: str) -> str | None:
        """Differs once the file has changed."""
        start = self.archive_of(path) or path
        return stamp_of(os.stat(start)) if os.path.exists(start) else None


DISK = Tree()
