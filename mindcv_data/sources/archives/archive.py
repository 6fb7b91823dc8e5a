"""One archive, whose members any thread or process may read by name."""

import array
import bisect
import functools
import os
import weakref
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import xxhash

from ...errors import CorruptDataError, DatasetNotFoundError, UnreadableImageError
from .index import build_index, cached_index, stamp_of
from .inflating import inflated_copy, is_compressed, no_random_access
from .members import BROKEN_LINK, RECORD, read_member


class Member(NamedTuple):
    """As much of `os.DirEntry` as a scan needs."""

    name: str
    path: str
    is_folder: bool

    def is_dir(self) -> bool:
        return self.is_folder

    def is_file(self) -> bool:
        return not self.is_folder

    def is_symlink(self) -> bool:
        return False


def _key(name: str) -> int:
    return xxhash.xxh3_64_intdigest(name.encode("utf-8", "surrogatepass"))


class Archive:
    """No file stays open between reads, as a set may have more archives than a process may open."""

    def __init__(self, file: BinaryIO, path: str, cache_folder: str) -> None:
        self.path, self.stamp, self._cache_folder = path, stamp_of(os.fstat(file.fileno())), cache_folder
        self._compressed = is_compressed(file)
        index = build_index(self._copy, path) if self._compressed else cached_index(file, path, cache_folder)
        self._names, self._records = index
        keys = np.fromiter(map(_key, self._names), np.uint64, len(self._names))
        order = np.argsort(keys)
        self._keys, self._rows = array.array("Q", keys[order].tobytes()), array.array("q", order.tobytes())

    @functools.cached_property
    def _copy(self) -> BinaryIO:
        copy = inflated_copy(self.path, self._cache_folder)
        weakref.finalize(self, copy.close)
        return copy

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_copy"}

    def _record(self, name: str) -> tuple[int, ...] | None:
        key = _key(name)
        at = bisect.bisect_left(self._keys, key)
        while at < len(self._keys) and self._keys[at] == key:
            if self._names[self._rows[at]] == name:
                return RECORD.unpack_from(self._records, self._rows[at] * RECORD.size)
            at += 1
        return None

    def has_file(self, name: str) -> bool:
        record = self._record(name)
        return record is not None and record[0] != BROKEN_LINK

    def has_folder(self, name: str) -> bool:
        at = bisect.bisect_left(self._names, name + "/")
        return not name or (at < len(self._names) and self._names[at].startswith(name + "/"))

    def entries(self, folder: str) -> Iterator[Member]:
        prefix = folder and folder + "/"
        at = bisect.bisect_left(self._names, prefix)
        while at < len(self._names) and (name := self._names[at]).startswith(prefix):
            child, slash, _ = name[len(prefix) :].partition("/")
            # "0" comes next after "/", so this passes all that the folder holds.
            at = bisect.bisect_left(self._names, f"{prefix}{child}0", at) if slash else at + 1
            if child and not (slash and self.has_file(prefix + child)):  # an inner tar is shown as the file that it is
                yield Member(child, f"{self.path}/{prefix}{child}", bool(slash))

    def read(self, name: str) -> np.ndarray:
        record = self._record(name)
        if record is None:
            raise UnreadableImageError("the archive has no such member")
        if self._compressed:
            return read_member(self._copy.fileno(), *record)
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                return read_member(descriptor, *record)
            except CorruptDataError as error:
                if isinstance(error, UnreadableImageError) and stamp_of(os.fstat(descriptor)) == self.stamp:
                    raise
                raise CorruptDataError(
                    f"cannot read {name}: {self.path} has changed since it was opened. Make the dataset again."
                ) from None
            finally:
                os.close(descriptor)
        except OSError as error:
            raise UnreadableImageError(str(error.strerror)) from None


_in_use: weakref.WeakValueDictionary[tuple[str, str], Archive] = weakref.WeakValueDictionary()


def open_archive(path: str, cache_folder: str, inflate: bool) -> Archive:
    """The splits of one archive share it."""
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise DatasetNotFoundError(f"cannot open {path}: {error.strerror}. Check its permissions.") from None
    with file:
        if not inflate and is_compressed(file):
            raise no_random_access(path)
        archive = _in_use.get((path, stamp_of(os.fstat(file.fileno())))) or Archive(file, path, cache_folder)
    _in_use[path, archive.stamp] = archive
    return archive
