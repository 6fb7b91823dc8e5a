"""Memory that several processes can map. It has no name, so it is freed with its last user, however that ends."""

import ctypes
import io
import mmap
import os
import platform
import sys
import tempfile
import weakref
from typing import Any

import numpy as np

_MEMFD_CREATE = {"x86_64": 319, "aarch64": 279}  # the system call's numbers
_CLOSE_ON_EXEC = 1

shared_keys: set[int] = set()  # of the Segments that this process has made and still has


def memory_file() -> io.FileIO:
    """An empty file in memory. It does not lie in /dev/shm, of which a container has only 64 MB."""
    if hasattr(os, "memfd_create"):
        return io.FileIO(os.memfd_create("mindcv_data"), "r+")
    if sys.platform == "linux" and (number := _MEMFD_CREATE.get(platform.machine())):
        # A Python that was built on an old C library, as conda's is, lacks only the function.
        descriptor = ctypes.CDLL(None, use_errno=True).syscall(number, b"mindcv_data", _CLOSE_ON_EXEC)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return io.FileIO(descriptor, "r+")
    return tempfile.TemporaryFile(buffering=0)


class Segment(mmap.mmap):
    """The whole of a memory file, mapped.

    Attributes:
        key: The same in every process that maps this file.
        file: Open only in the process that made it, which alone can share it.
        is_spent: Whether someone may still read it who will never say when that is over.
    """

    file: io.FileIO | None = None
    key: int
    address: int
    is_spent = False

    @classmethod
    def to_share(cls, file: io.FileIO) -> "Segment":
        """Takes the file over."""
        segment = cls(file.fileno(), 0)
        segment.file = file
        segment.address = np.frombuffer(segment, np.uint8).ctypes.data
        segment.key = int.from_bytes(os.urandom(8), "little")
        shared_keys.add(segment.key)
        weakref.finalize(segment, _forget, segment.key, file).atexit = False
        return segment


def _forget(key: int, file: io.FileIO) -> None:
    shared_keys.discard(key)
    file.close()


def shared_bytes(size: int) -> np.ndarray:
    """Zeros in a Segment of their own."""
    file = memory_file()
    file.truncate(max(size, 1))
    return np.frombuffer(Segment.to_share(file), np.uint8, size)


def segment_of(array: np.ndarray) -> Segment | None:
    """The Segment in which an array lies, if it lies in one."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return owner if isinstance(owner, Segment) else None
