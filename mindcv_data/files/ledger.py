"""How full the cache is and what to evict next, kept in its lock file so that a new shard needs no listing.

It is only a summary of the folder. It is made again when its queue runs out, after a crash, and whenever the folder
has been changed by anyone who did not update it.
"""

import contextlib
import io
import os
import re
import struct
from collections.abc import Iterator

from .locks import write_all

_OURS = re.compile(r"[0-9a-f]{32}\.(shard|part)")
_HEADER = struct.Struct("<qqq")  # the folder's modification time, the bytes used, the offset of the next entry
_ENTRY = struct.Struct("<38sq")  # a file's name and modification time
_UNSAVED = _HEADER.pack(-1, 0, 0)


class Ledger:
    """Use it only while holding `file`'s lock."""

    def __init__(self, file: io.FileIO, folder: str) -> None:
        self._file = file
        self._folder = folder
        changed, self.used, self._next = _HEADER.unpack((file.read(_HEADER.size) + _UNSAVED)[: _HEADER.size])
        self._write(0, _UNSAVED)
        self.now = os.fstat(file.fileno()).st_mtime  # by the file system's clock
        self.is_current = changed == os.stat(folder).st_mtime_ns

    def save(self) -> None:
        if self.is_current:
            self._write(0, _HEADER.pack(os.stat(self._folder).st_mtime_ns, self.used, self._next))

    def recount(self) -> None:
        files = []
        for name in filter(_OURS.fullmatch, os.listdir(self._folder)):
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(os.path.join(self._folder, name))
                files.append((name.endswith(".shard"), status.st_mtime_ns, name, status.st_size))
        self._file.truncate(_HEADER.size)
        self._write(_HEADER.size, b"".join(_ENTRY.pack(name.encode(), time) for _, time, name, _ in sorted(files)))
        self.used = sum(size for *_, size in files)
        self._next = _HEADER.size
        self.is_current = True

    def oldest(self) -> Iterator[tuple[str, os.stat_result]]:
        """Take files off the queue: downloads, then shards by their last use. Those used since are passed over."""
        while len(entry := os.pread(self._file.fileno(), _ENTRY.size, self._next)) == _ENTRY.size:
            self._next += _ENTRY.size
            padded, time = _ENTRY.unpack(entry)
            name = padded.rstrip(b"\0").decode("latin-1")
            path = os.path.join(self._folder, name)
            with contextlib.suppress(FileNotFoundError):
                if _OURS.fullmatch(name) and (status := os.stat(path)).st_mtime_ns == time:
                    yield path, status

    def _write(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        write_all(self._file, data)
