"""The cores and the memory that this process may use."""

import contextlib
import os
from pathlib import Path

import psutil

from . import checks

_DEFAULT_WORKERS = 8
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def worker_count(requested: int | None) -> int:
    """The threads to use: what was asked for, but no more than this process has cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = _DEFAULT_WORKERS if requested is None else checks.whole("num_parallel_workers", requested)
    return max(1, min(wanted, cores))


def available_memory() -> int:
    room = [psutil.virtual_memory().available]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            room.append(int(Path(path).read_text()) - psutil.Process().memory_info().rss)
    return min(room)
