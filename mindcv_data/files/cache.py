"""A bounded folder of shards that all the processes of a node share.

The files are the only state. `<key>.part` is being downloaded and already has its final size; `<key>.shard` is whole
and ends with a checksum. Whoever uses a file holds a shared `flock` on it, which dies with the process. Files are
claimed and evicted under one short lock. Any of them may be taken from a process that has stopped, or be deleted.
"""

import contextlib
import fcntl
import io
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import BinaryIO

import xxhash

from ..base.checks import show_bytes
from ..base.errors import DataError, DataWarning, DownloadError
from . import locks
from .http import Cancelled
from .ledger import Ledger
from .waits import Wait, waiting_for

CHECKSUM_BYTES = 8
# How long a needed shard waits before it takes the room of one fetched ahead, and of one that is being read.
_SHORT_PATIENCE_SECONDS = 0.1
_LONG_PATIENCE_SECONDS = 2.0
_POLL_SECONDS = 0.02
_MOST_LOSSES = 100  # of the folder or a file, while one shard is opened
_UNREAD = 0  # the modification time of a shard that was fetched ahead

Download = Callable[[], Iterator[bytes]]


class Cache:
    """A folder of fetched files within a size limit, which a node's processes share."""

    def __init__(self, folder: str, limit: int | None) -> None:
        self.folder = os.path.join(folder, "mindcv_data-cache-v1")
        self.limit = limit
        self._crowded = False

    def open(self, key: str, size: int, download: Download, cancel: threading.Event, ahead: bool) -> BinaryIO | None:
        """The shard, checked and held until the file is closed. With `ahead`, None if there is no free room."""
        path = os.path.join(self.folder, key)
        started = time.monotonic()
        losses = 0
        with waiting_for(f"the cache in {self.folder}", background=True) as wait:
            while True:
                try:
                    with self._locked(wait, cancel) as ledger:
                        file = _hold_shard(ledger, f"{path}.shard")
                        busy = not file and _is_being_fetched(ledger, f"{path}.part")
                        if file or busy:
                            started = time.monotonic()
                        elif self._make_room(ledger, size + CHECKSUM_BYTES, ahead, time.monotonic() - started):
                            file = _claim(ledger, f"{path}.part", size + CHECKSUM_BYTES)
                        elif ahead:
                            return None
                    wait.cause = ""
                    if file and self._complete(file, size, download, wait):
                        _touch(file, _UNREAD if ahead else None)
                        return file
                except DataError:
                    raise
                except locks.NoLocksError as error:
                    raise DownloadError(
                        f"cannot use the cache in {self.folder}: {error.strerror}. Set cache_dir to a folder on the "
                        "node's own disk."
                    ) from None
                except OSError as error:
                    losses += 1
                    if isinstance(error, FileNotFoundError | FileExistsError) and losses < _MOST_LOSSES:
                        continue
                    raise DownloadError(
                        f"cannot use the cache in {self.folder}: {error}. Free some space, or change cache_dir or "
                        "cache_limit."
                    ) from None
                if not file and not ahead:
                    if busy:
                        wait.cause = "another process is fetching the shard"
                    else:
                        wait.cause = "downloads fill cache_limit"
                if cancel.wait(_POLL_SECONDS):
                    raise Cancelled

    @contextlib.contextmanager
    def _locked(self, wait: Wait, cancel: threading.Event | None = None) -> Iterator[Ledger]:
        with locks.locked(os.path.join(self.folder, "lock"), wait, cancel) as file:
            ledger = Ledger(file, self.folder)
            yield ledger
            with contextlib.suppress(FileNotFoundError):
                ledger.save()

    def _complete(self, file: io.FileIO, size: int, download: Download, wait: Wait) -> bool:
        """Fill a claimed file or check a cached one. One that is not whole afterwards is removed."""
        path = str(file.name)
        whole = False
        try:
            if path.endswith(".part"):
                with locks.heartbeat(file):
                    _fill(file, download)
                    with contextlib.suppress(FileNotFoundError, FileExistsError), self._locked(wait):
                        if locks.has_its_name(file):
                            os.rename(path, path.removesuffix(".part") + ".shard")
                            whole = True
            # A download that lost its name is still of use if the cache was deleted, but not if it was evicted.
            whole = whole or _is_intact(file, size)
        finally:
            if not whole:
                with file, contextlib.suppress(OSError), self._locked(wait) as ledger:
                    if locks.has_its_name(file):
                        _evict(ledger, path)
        return whole

    def _make_room(self, ledger: Ledger, size: int, ahead: bool, waited: float) -> bool:
        if self.limit is None:
            return True
        if ledger.is_current:
            victims, held, excess = _choose_victims(ledger, self.limit - size)
        if not ledger.is_current or excess > 0:
            ledger.recount()
            victims, held, excess = _choose_victims(ledger, self.limit - size)
        for path, status in held:
            in_use = status.st_mtime != _UNREAD
            if in_use and not self._crowded:
                patience = _LONG_PATIENCE_SECONDS
            else:
                patience = _SHORT_PATIENCE_SECONDS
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
                _evict(ledger, path)
        return excess <= 0


def mark_read(file: BinaryIO) -> None:
    _touch(file, None)


def release(file: BinaryIO) -> None:
    """Let others evict a shard that stays open; a read then comes back short."""
    fcntl.flock(file, fcntl.LOCK_UN)


def _touch(file: BinaryIO, when: int | None) -> None:
    with contextlib.suppress(PermissionError):  # another user's file: only the order of eviction suffers
        os.utime(file.fileno(), None if when is None else (when, when))


def _hold_shard(ledger: Ledger, path: str) -> io.FileIO | None:
    if not os.path.exists(path):
        return None
    file = locks.open_lockable(path, writable=False)
    if locks.try_lock(file, shared=True):
        return file
    file.close()
    _evict(ledger, path)  # a process was stopped while it tested the lock
    return None


def _claim(ledger: Ledger, path: str, size: int) -> io.FileIO:
    file = locks.open_lockable(path, os.O_CREAT | os.O_EXCL)
    try:
        locks.try_lock(file, shared=True)
        file.truncate(size)
    except OSError:
        file.close()
        os.remove(path)
        raise
    ledger.used += size
    return file


def _is_being_fetched(ledger: Ledger, path: str) -> bool:
    """Removes a download whose process has died or stopped."""
    if not os.path.exists(path):
        return False
    if _is_wanted(ledger, path, os.stat(path)):
        return True
    _evict(ledger, path)
    return False


def _is_wanted(ledger: Ledger, path: str, status: os.stat_result) -> bool:
    stalled = path.endswith(".part") and abs(ledger.now - status.st_mtime) > locks.STALL_SECONDS
    return not stalled and locks.is_held(path)


def _choose_victims(ledger: Ledger, most_bytes: int) -> tuple[list[str], list[tuple[str, os.stat_result]], int]:
    """Files that nobody wants, the held shards that were passed over, and the bytes that would still be too many."""
    victims = []
    held = []
    excess = ledger.used - most_bytes
    oldest = ledger.oldest()
    while excess > 0 and (candidate := next(oldest, None)):
        path, status = candidate
        if not _is_wanted(ledger, path, status):
            victims.append(path)
            excess -= status.st_size
        elif path.endswith(".shard"):
            held.append(candidate)
    return victims, held, excess


def _evict(ledger: Ledger, path: str) -> None:
    with locks.open_lockable(path) as file:
        os.remove(path)
        ledger.used -= os.fstat(file.fileno()).st_size
        # Removing frees nothing while another process has the file open. It comes first so that a stopped download
        # that wakes up never finds its file both cut and named.
        file.truncate(0)


def _fill(file: io.FileIO, download: Download) -> None:
    checksum = xxhash.xxh3_64()
    for chunk in download():
        locks.write_all(file, chunk)
        checksum.update(chunk)
    locks.write_all(file, checksum.digest())


def _is_intact(file: io.FileIO, size: int) -> bool:
    checksum = xxhash.xxh3_64()
    file.seek(0)
    for start in range(0, size, 2**20):
        checksum.update(file.read(min(2**20, size - start)))
    return file.read() == checksum.digest()
