"""One archive, whose members any thread or process may read by name."""

import array
import bisect
import functools
import os
import weakref
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import xxhash

from ...base.errors import CorruptDataError, DatasetNotFoundError, UnreadableImageError
from ..base import Member
from ..changes import Snapshot, stamp_of
from ..limits import require_readable_size
from . import ArchiveOptions
from .index import BROKEN_LINK, FOLDER, IN_TAR, RECORD, build_index, cached_index
from .inflating import inflated_copy, is_compressed, no_random_access
from .zips import read_zip_member


class Archive:
    """A zip or a tar. No file stays open between reads, as a set may have more archives than a process may open."""

    def __init__(self, file: BinaryIO, path: str, options: ArchiveOptions) -> None:
        self.path = path
        self._options = options
        self._snapshot = Snapshot(file.fileno())
        self._is_compressed = is_compressed(file)
        if self._is_compressed:
            self._names, self._records = build_index(self._inflated, path, options.encoding)
        else:
            self._names, self._records = cached_index(file, path, options)
        # A search among hashes is several times faster than one among the names.
        hashes = np.fromiter(map(_hash, self._names), np.uint64, len(self._names))
        order = np.argsort(hashes)
        self._hashes = array.array("Q", hashes[order].tobytes())
        self._rows = array.array("q", order.tobytes())

    @functools.cached_property
    def _inflated(self) -> BinaryIO:
        copy = inflated_copy(self.path, self._options.cache_folder)
        weakref.finalize(self, copy.close)
        return copy

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_inflated"}

    def has_file(self, name: str) -> bool:
        record = self._record(name)
        return record is not None and record[0] != BROKEN_LINK

    def has_folder(self, name: str) -> bool:
        row = bisect.bisect_left(self._names, name + "/")
        return not name or (row < len(self._names) and self._names[row].startswith(name + "/"))

    def entries(self, folder: str) -> Iterator[Member]:
        prefix = folder and folder + "/"
        row = bisect.bisect_left(self._names, prefix)
        while row < len(self._names) and (name := self._names[row]).startswith(prefix):
            child, slash, _ = name[len(prefix) :].partition("/")
            if slash:  # "0" comes next after "/", so this passes all that the folder holds
                row = bisect.bisect_left(self._names, f"{prefix}{child}0", row)
            else:
                row += 1
            is_inner_tar = slash and self.has_file(prefix + child)  # which is shown as the file that it is
            if child and not is_inner_tar:
                yield Member(child, f"{self.path}/{prefix}{child}", bool(slash))

    def read(self, name: str) -> np.ndarray:
        record = self._record(name)
        if record is None:
            raise UnreadableImageError("the archive has no such member")
        if self._is_compressed:
            return _read_member(self._inflated.fileno(), *record)
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                return self._read_unchanged(descriptor, name, record)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise UnreadableImageError(str(error.strerror)) from None

    def _read_unchanged(self, descriptor: int, name: str, record: tuple[int, ...]) -> np.ndarray:
        is_vouched_for = False
        try:
            data = _read_member(descriptor, *record)
            is_vouched_for = record[0] != IN_TAR  # by a zip's checksum
            return data
        finally:
            if not is_vouched_for and not self._snapshot.matches(descriptor):
                raise CorruptDataError(
                    f"cannot read {name}: {self.path} has changed since it was opened. Make the dataset again."
                )

    def _record(self, name: str) -> tuple[int, ...] | None:
        wanted = _hash(name)
        place = bisect.bisect_left(self._hashes, wanted)
        while place < len(self._hashes) and self._hashes[place] == wanted:
            row = self._rows[place]
            if self._names[row] == name:
                return RECORD.unpack_from(self._records, row * RECORD.size)
            place += 1
        return None


def _hash(name: str) -> int:
    return xxhash.xxh3_64_intdigest(name.encode("utf-8", "surrogatepass"))


def _read_member(descriptor: int, kind: int, offset: int, stored: int, size: int, checksum: int) -> np.ndarray:
    if kind in (FOLDER, BROKEN_LINK):
        raise UnreadableImageError("it is a link that cannot be followed in the archive. Unpack the archive")
    require_readable_size(max(size, stored))
    if kind == IN_TAR:
        return np.frombuffer(os.pread(descriptor, size, offset), np.uint8)
    return read_zip_member(descriptor, kind, offset, stored, size, checksum)


_in_use: weakref.WeakValueDictionary[object, Archive] = weakref.WeakValueDictionary()


def open_archive(path: str, options: ArchiveOptions) -> Archive:
    """The splits of one archive share it."""
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise DatasetNotFoundError(f"cannot open {path}: {error.strerror}. Check its permissions.") from None
    with file:
        if not options.inflate and is_compressed(file):
            raise no_random_access(path)
        key = path, stamp_of(os.fstat(file.fileno())), options.encoding
        archive = _in_use.get(key) or Archive(file, path, options)
    _in_use[key] = archive
    return archive
