"""The cores and the memory that this process may use."""

import contextlib
import functools
import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from . import checks

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_LIST = Path("/proc/self/cgroup")
_DEFAULT_WORKERS = 8
_HELD_MEMORY = ("anon", "shmem", "total_rss", "total_shmem")  # in either version of cgroups
_data_cores: set[int] = set()


def reserve_data_cores(cores: set[int]) -> None:
    """Our workers are to run on these, whichever cores the thread that starts them is bound to."""
    _data_cores.update(cores)


def enter_data_cores() -> None:
    if _data_cores:
        os.sched_setaffinity(0, _data_cores)  # of the calling thread alone


def data_cores() -> set[int]:
    """The cores for workers that this thread starts. It is empty on a system that does not say."""
    return _data_cores or (os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set())


def worker_count(requested: int | None) -> int:
    """The workers to use: what was asked for, but no more than there are cores for."""
    cores = len(data_cores()) or os.cpu_count() or 1
    if requested is None:
        wanted = _DEFAULT_WORKERS
    else:
        wanted = checks.whole("num_parallel_workers", requested)
    return max(1, min(wanted, cores, *_cpu_quotas()))


def available_memory() -> int:
    room = [psutil.virtual_memory().available]
    for folder in _cgroups("memory"):
        with contextlib.suppress(ValueError, IndexError):  # "max", or no such file
            limit = int(_words(folder, "memory.max", "memory.limit_in_bytes")[0])
            stat = _words(folder, "memory.stat")
            # Not the group's whole usage, most of which is page cache that would give way.
            used = [int(value) for name, value in itertools.pairwise(stat) if name in _HELD_MEMORY]
            room.append(limit - (sum(used) or psutil.Process().memory_info().rss))
    return max(0, min(room))


@functools.cache
def _cpu_quotas() -> list[int]:
    quotas = []
    for folder in _cgroups("cpu"):
        with contextlib.suppress(ValueError):
            quota, period = map(int, _words(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
            quotas += [math.ceil(quota / period)] if quota > 0 else []
    return quotas


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's groups and all above them, in either version of cgroups. A limit on any of them applies."""
    for line in _words(CGROUP_LIST.parent, CGROUP_LIST.name):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (CGROUP_ROOT / (controllers and controller) / part for part in (group, *group.parents))


def _words(folder: Path, *names: str) -> list[str]:
    words = []
    for name in names:
        with contextlib.suppress(OSError):
            words += (folder / name).read_text().split()
    return words
