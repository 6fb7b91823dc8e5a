"""Which rank this process is, as its launcher tells it."""

import os
import sys
from typing import Any, NamedTuple

from . import checks
from .errors import ConfigError

# msrun and rank-table jobs set the first pair, mpirun the second.
_VARIABLES = (("RANK_SIZE", "RANK_ID"), ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"))


class World(NamedTuple):
    size: int = 1
    rank: int = 0


def is_scheduler() -> bool:
    """msrun runs the script once more, in a process that only introduces the workers to each other."""
    return os.environ.get("MS_ROLE") == "MS_SCHED"


def current_world() -> World:
    """Ask `mindspore.communication` if it is initialised, else the launcher's variables, else assume one rank."""
    if is_scheduler():
        return World()
    communication = sys.modules.get("mindspore.communication")
    if communication is not None and communication.GlobalComm.INITED:
        return World(communication.get_group_size(), communication.get_rank())
    for size_name, rank_name in _VARIABLES:
        size, rank = (os.environ.get(name, "").strip() for name in (size_name, rank_name))
        if size.isdecimal() and rank.isdecimal() and int(rank) < int(size):
            return World(int(size), int(rank))
        if size not in ("", "1") or rank not in ("", "0"):
            raise ConfigError(
                f"the launcher's {size_name}={size!r} and {rank_name}={rank!r} do not name a rank. Call "
                "mindspore.communication.init() first, or give num_shards and shard_id yourself."
            )
    if os.environ.get("MS_WORKER_NUM", "1") != "1":
        raise ConfigError("msrun has not given this process its rank yet. Call mindspore.communication.init() first.")
    return World()


def resolve_world(num_shards: Any, shard_id: Any, id_name: str = "shard_id") -> World:
    if num_shards == "auto":
        if shard_id is not None:
            raise ConfigError(f"num_shards='auto' finds the rank itself: leave out {id_name}={shard_id!r}.")
        return current_world()
    if num_shards is None and shard_id is None:
        return World()
    if num_shards is None or shard_id is None:
        raise ConfigError(
            f"num_shards={num_shards!r} with {id_name}={shard_id!r}: give both, neither, or num_shards='auto'."
        )
    size = checks.whole("num_shards", num_shards, 1)
    return World(size, checks.whole(id_name, shard_id, 0, size - 1))


def is_first_rank() -> bool:
    try:
        return current_world().rank == 0 and not is_scheduler()
    except ConfigError:
        return True
