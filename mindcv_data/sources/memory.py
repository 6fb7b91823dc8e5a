"""A folder's files, kept in memory as they are stored."""

import contextlib
import os
from pathlib import Path

import numpy as np
import psutil

from ..bars import progress_bar
from ..checks import show_bytes
from ..errors import ConfigError, UnreadableImageError
from ..threads import ordered_map
from .base import Reader, Sample
from .folder import FolderSource

_OVERHEAD_BYTES = 300  # of the objects around each file
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    room = [psutil.virtual_memory().available]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            room.append(int(Path(path).read_text()) - psutil.Process().memory_info().rss)
    return min(room)


def hold_in_memory(source: FolderSource, indices: np.ndarray, workers: int, ranks: int) -> Reader:
    """Read these samples now. Up to 8 ranks are taken to share a host, each with a copy of its own."""
    allowed = available_memory() * 3 // 4 // min(ranks, 8)
    needed = 0
    for index in indices.tolist():
        with contextlib.suppress(OSError):
            needed += os.path.getsize(source.name(index)) + _OVERHEAD_BYTES
    if needed > allowed:
        raise ConfigError(
            f"in_memory=True needs {show_bytes(needed)} for {source.scan.folder}, and this rank may take "
            f"{show_bytes(allowed)}. Leave it out, or make the data smaller with `mindcv-data pack --short-side 256`."
        )
    held: dict[int, Sample] = {}

    def load(index: int) -> None:
        with contextlib.suppress(UnreadableImageError):  # it fails again in its turn, where on_error applies
            held[index] = source.read(index)

    with progress_bar("loading into memory", len(indices)) as bar:
        for _ in ordered_map(load, indices.tolist(), workers):
            bar.update()
    return Reader(lambda index: held.get(index) or source.read(index))
