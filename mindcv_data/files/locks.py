"""File locks that die with their process, stay behind at a fork, and are taken from a process that has stopped."""

import contextlib
import errno
import fcntl
import io
import os
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Literal

from .http import Cancelled
from .waits import Wait, repeating

STALL_SECONDS = 20.0  # a holder that leaves its file untouched for this long has stopped

_lockable: weakref.WeakSet[io.FileIO] = weakref.WeakSet()
_no_fork = threading.RLock()


class NoLocksError(OSError):
    """The file system refuses flock, as Lustre without that mount option and NFS without its lock daemon do."""


def _disown_files() -> None:
    """A child shares its parent's locks and file offsets, so its copies are pointed at nothing."""
    _no_fork.release()
    with open(os.devnull, "r+b") as nothing:
        for file in _lockable:
            if not file.closed:
                os.dup2(nothing.fileno(), file.fileno(), inheritable=False)


os.register_at_fork(before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_disown_files)


def open_lockable(path: str, flags: int = 0, writable: bool = True) -> io.FileIO:
    """Open a file unbuffered, with further `os.open` flags. A forked child does not inherit it."""
    mode: Literal["r+b", "rb"] = "r+b" if writable else "rb"
    with _no_fork:
        file = open(path, mode, 0, opener=lambda name, usual: os.open(name, usual | flags, 0o666))  # noqa: SIM115
        _lockable.add(file)
    return file


def write_all(file: io.FileIO, data: bytes | memoryview) -> None:
    left = memoryview(data)
    while left:
        left = left[file.write(left) :]


def try_lock(file: io.FileIO, shared: bool = False) -> bool:
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise NoLocksError(error.errno, f"its file system has no file locks ({error.strerror})") from None
        raise
    return True


def is_held(path: str) -> bool:
    with contextlib.suppress(FileNotFoundError), open_lockable(path) as file:
        return not try_lock(file)
    return False


def has_its_name(file: io.FileIO) -> bool:
    """False once the file has been deleted or replaced."""
    with contextlib.suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
    return False


def heartbeat(file: io.FileIO) -> contextlib.AbstractContextManager[None]:
    """Show others that the file's holder is running, however slow its work is."""

    def beat() -> None:
        with contextlib.suppress(OSError, ValueError):  # ValueError: just closed
            os.utime(file.fileno())

    return repeating(beat, STALL_SECONDS / 10)


@contextlib.contextmanager
def _taking(file: io.FileIO, is_new: bool) -> Iterator[bool]:
    """Where there is no flock, the lock belongs to whoever made the file."""
    try:
        taken = try_lock(file)
        must_remove = False
    except NoLocksError:
        taken = must_remove = is_new
    try:
        yield taken
    finally:
        if must_remove and has_its_name(file):
            os.remove(file.name)


@contextlib.contextmanager
def locked(path: str, wait: Wait, cancel: threading.Event | None = None) -> Iterator[io.FileIO]:
    """Hold the lock file. A holder that stalls loses it and may wake later, so `has_its_name` must guard a commit."""
    cause = wait.cause
    started = time.monotonic()
    seen = None
    seen_at = 0.0
    while True:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        try:
            file = open_lockable(path, os.O_CREAT | os.O_EXCL)
            is_new = True
        except FileExistsError:
            file = open_lockable(path, os.O_CREAT)
            is_new = False
        with file, _taking(file, is_new) as taken:
            if taken and has_its_name(file):
                wait.cause = cause
                yield file
                return
            status = os.fstat(file.fileno())
            now = time.monotonic()
            if seen != (status.st_ino, status.st_mtime_ns):
                seen = (status.st_ino, status.st_mtime_ns)
                seen_at = now
            elif now - seen_at > STALL_SECONDS and has_its_name(file):
                with contextlib.suppress(FileNotFoundError):
                    os.remove(path)
        if now - started > STALL_SECONDS / 20:
            wait.cause = f"another process holds {path}, and loses it if it stops for {STALL_SECONDS:g} s"
        if (cancel or threading.Event()).wait(min(0.002 + (now - seen_at) / 10, 0.2)):
            raise Cancelled
