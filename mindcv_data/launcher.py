"""Which rank this process is, as its launcher tells it."""

import os
import sys
import warnings
from typing import Any, NamedTuple

from . import checks
from .errors import ConfigError, DataWarning

# msrun and rank-table jobs set the first pair, mpirun the second.
_VARIABLES = (("RANK_SIZE", "RANK_ID"), ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"))

_OTHER_SIZES = ("WORLD_SIZE", "SLURM_NTASKS", "SLURM_NPROCS", "PMI_SIZE")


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


def parallel_layout() -> tuple[int, int | None]:
    """The pipeline's stages, and the slices of a batch within one; None for one a rank."""
    mindspore = sys.modules.get("mindspore")
    if mindspore is None or mindspore.get_auto_parallel_context("parallel_mode") == "data_parallel":
        return 1, None
    stages, strategy = map(mindspore.get_auto_parallel_context, ("pipeline_stages", "dataset_strategy"))
    if isinstance(strategy, str) or not strategy:
        return stages, 1 if mindspore.get_auto_parallel_context("full_batch") else None
    by_rows = all(isinstance(cuts, list | tuple) and set(cuts[1:]) <= {1} for cuts in strategy)
    if not by_rows or len({cuts[0] for cuts in strategy}) > 1:
        raise ConfigError(
            f"num_shards='auto' cannot follow dataset_strategy={checks.brief(strategy)}, which does not cut every "
            "column by rows alone. Give num_shards and shard_id yourself."
        )
    return stages, strategy[0][0]


def data_world() -> World:
    """The ranks that take different samples. Those that split the network between them take the same."""
    world = current_world()
    if world.size == 1:
        return world
    stages, slices = parallel_layout()
    size = slices or max(1, world.size // stages)
    return World(size, world.rank % size)


def _warn_of_other_launchers() -> None:
    for name in _OTHER_SIZES:
        if (size := os.environ.get(name, "").strip()).isdecimal() and int(size) > 1:
            # Not sharded: without `init()` the processes share no gradients, so each would learn from a part only.
            warnings.warn(
                f"{name}={size} says that this process is one of several, but MindSpore knows of one, so it reads all "
                "the data. Call mindspore.communication.init() first, or give num_shards and shard_id.",
                DataWarning,
                stacklevel=1,
            )
            return


def resolve_world(num_shards: Any, shard_id: Any, id_name: str = "shard_id") -> World:
    if num_shards == "auto":
        if shard_id is not None:
            raise ConfigError(f"num_shards='auto' finds the rank itself: leave out {id_name}={shard_id!r}.")
        if current_world().size == 1 and not is_scheduler():
            _warn_of_other_launchers()
        return data_world()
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
