"""A bounded folder of shards that all the processes of a node share.

The files are the only state. `<key>.part` is being downloaded and already has its final size; `<key>.shard` is whole
and ends with a checksum. Whoever uses a file holds a shared `flock` on it, which dies with the process. Files are
claimed and evicted under one short lock.
"""

import contextlib
import fcntl
import os
import re
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import BinaryIO

import filelock
import xxhash

from ..checks import show_bytes
from ..download.http import Cancelled
from ..errors import DataError, DataWarning, DownloadError

CHECKSUM_BYTES = 8
WAIT_SECONDS = 1800.0
# How long a needed shard waits before it takes the room of one fetched ahead, and of one that is being read.
_SHORT_PATIENCE_SECONDS, _LONG_PATIENCE_SECONDS = 0.1, 2.0
_POLL_SECONDS = 0.02
_OURS = re.compile(r"[0-9a-f]{32}\.(shard|part)")
_UNREAD = 0  # the modification time of a shard that was fetched ahead

Download = Callable[[], Iterator[bytes]]


class Cache:
    def __init__(self, folder: str, limit: int | None) -> None:
        self.folder, self.limit = os.path.join(folder, "mindcv_data-cache-v1"), limit
        self._crowded = False

    def open(self, key: str, size: int, download: Download, cancel: threading.Event, ahead: bool) -> BinaryIO | None:
        """The shard, checked and held until the file is closed. With `ahead`, None if there is no free room."""
        path = os.path.join(self.folder, key)
        started = time.monotonic()
        try:
            while (waited := time.monotonic() - started) < WAIT_SECONDS:
                with self._locked():
                    file = self._hold(f"{path}.shard", "rb") if os.path.exists(f"{path}.shard") else None
                    busy = file is None and _is_held(f"{path}.part")
                    if not file and not busy:
                        if self._make_room(size + CHECKSUM_BYTES, ahead, waited):
                            file = self._hold(f"{path}.part", "w+b")
                            file.truncate(size + CHECKSUM_BYTES)
                        elif ahead:
                            return None
                if file is None:
                    started = time.monotonic() if busy and _grew_lately(f"{path}.part") else started
                    if cancel.wait(_POLL_SECONDS):
                        raise Cancelled
                elif self._complete(file, path, size, download):
                    _touch(file, _UNREAD if ahead else None)
                    return file
        except DataError:
            raise
        except OSError as error:
            raise DownloadError(
                f"cannot use the cache in {self.folder}: {error}. Free some space, or change cache_dir or cache_limit."
            ) from None
        raise DownloadError(
            f"waited {WAIT_SECONDS:g} s for another process that holds files in {self.folder}. Stop it, or give this "
            "job a cache_dir of its own."
        )

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        os.makedirs(self.folder, exist_ok=True)
        with filelock.FileLock(os.path.join(self.folder, "lock")).acquire(WAIT_SECONDS, poll_interval=0.002):
            yield

    @staticmethod
    def _hold(path: str, mode: str) -> BinaryIO:
        file = open(path, mode)  # noqa: SIM115
        fcntl.flock(file, fcntl.LOCK_SH)
        return file  # type: ignore[return-value]

    def _complete(self, file: BinaryIO, path: str, size: int, download: Download) -> bool:
        """Fill a claimed file or check a cached one. One that is not whole afterwards is removed."""
        whole = False
        try:
            if file.name.endswith(".part"):
                _fill(file, download)
                with self._locked():
                    os.rename(file.name, f"{path}.shard")
                whole = True
            else:
                whole = _is_intact(file, size)
        finally:
            if not whole:
                with self._locked(), contextlib.suppress(OSError), file:
                    if os.path.samestat(os.fstat(file.fileno()), os.stat(file.name)):
                        _evict(file.name)
        return whole

    def _make_room(self, size: int, ahead: bool, waited: float) -> bool:
        if self.limit is None:
            return True
        with os.scandir(self.folder) as entries:
            files = [(entry.stat(), entry.path) for entry in entries if _OURS.fullmatch(entry.name)]
        excess = sum(status.st_size for status, _ in files) + size - self.limit
        victims, held = [], []
        for status, path in sorted(files, key=lambda file: (file[1].endswith(".shard"), file[0].st_mtime)):
            if excess <= 0:
                break
            if not _is_held(path):
                victims.append(path)
                excess -= status.st_size
            elif path.endswith(".shard"):
                held.append((status, path))
        for status, path in held:
            in_use = status.st_mtime != _UNREAD
            patience = _LONG_PATIENCE_SECONDS if in_use and not self._crowded else _SHORT_PATIENCE_SECONDS
            if excess <= 0 or ahead or waited < patience:
                break
            if in_use and not self._crowded:
                self._crowded = True
                warnings.warn(
                    f"cache_limit={show_bytes(self.limit)} is too small for all the jobs that share {self.folder}, "
                    "so shards in use are fetched again. Raise it.",
                    DataWarning,
                    stacklevel=1,
                )
            victims.append(path)
            excess -= status.st_size
        if excess <= 0:
            for path in victims:
                _evict(path)
        return excess <= 0


def mark_read(file: BinaryIO) -> None:
    _touch(file, None)


def release(file: BinaryIO) -> None:
    """Let others evict a shard that stays open; a read then comes back short."""
    fcntl.flock(file, fcntl.LOCK_UN)


def _touch(file: BinaryIO, when: int | None) -> None:
    with contextlib.suppress(PermissionError):  # another user's file: only the order of eviction suffers
        os.utime(file.fileno(), None if when is None else (when, when))


def _is_held(path: str) -> bool:
    try:
        with open(path, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _grew_lately(path: str) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return time.time() - os.path.getmtime(path) < 1
    return True


def _evict(path: str) -> None:
    os.truncate(path, 0)  # removing alone frees nothing while another process has the file open
    os.remove(path)


def _fill(file: BinaryIO, download: Download) -> None:
    checksum = xxhash.xxh3_64()
    for chunk in download():
        file.write(chunk)
        checksum.update(chunk)
    file.write(checksum.digest())
    file.flush()


def _is_intact(file: BinaryIO, size: int) -> bool:
    checksum = xxhash.xxh3_64()
    for start in range(0, size, 2**20):
        checksum.update(file.read(min(2**20, size - start)))
    return file.read() == checksum.digest()
