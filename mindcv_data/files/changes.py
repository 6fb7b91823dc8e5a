"""Notices when a large local file is written or replaced while its samples are being read."""

import os

import xxhash

_SPOTS = 32
_SPOT_BYTES = 2**12


def stamp_of(status: os.stat_result) -> str:
    """Differs once a file is written or replaced: unlike the modification time, ctime cannot be set back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


class Snapshot:
    """What an open file was like. Later descriptors of the same path are compared with it."""

    def __init__(self, descriptor: int) -> None:
        status = os.fstat(descriptor)
        self._written = status.st_size, status.st_mtime_ns
        self._changed = status.st_ctime_ns
        self._inode = status.st_ino
        self._spots = _spots(descriptor, status.st_size)

    def matches(self, descriptor: int) -> bool:
        now = os.fstat(descriptor)
        if (now.st_size, now.st_mtime_ns) != self._written:
            return False
        if now.st_ctime_ns == self._changed:  # some mounts renumber their inodes
            return True
        # chmod changes the ctime, and so does `cp -p` over the file. Only the bytes tell which it was.
        if now.st_ino != self._inode or _spots(descriptor, now.st_size) != self._spots:
            return False
        self._changed = now.st_ctime_ns
        return True


def _spots(descriptor: int, size: int) -> int:
    """A hash of a small file, or of pieces from all over a large one."""
    state = xxhash.xxh3_64()
    for offset in range(0, size, max(size // _SPOTS, _SPOT_BYTES)):
        state.update(os.pread(descriptor, _SPOT_BYTES, offset))
    return state.intdigest()
