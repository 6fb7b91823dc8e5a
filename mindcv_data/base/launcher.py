"""Which rank this process is, as its launcher tells it."""

import os
from typing import Any, NamedTuple

from . import checks
from .errors import ConfigError
from .mindspore_settings import dataset_repeats_to_the_right, is_initialised, parallel_settings, size_and_rank

# msrun and rank-table jobs set the first pair, mpirun the second.
_VARIABLES = (("RANK_SIZE", "RANK_ID"), ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"))


class World(NamedTuple):
    """How many ranks there are, and which one this is."""

    size: int = 1
    rank: int = 0


def is_scheduler() -> bool:
    """msrun runs the script once more, in a process that only introduces the workers to each other."""
    return os.environ.get("MS_ROLE") == "MS_SCHED"


def current_world() -> World:
    """Ask `mindspore.communication` if it is initialised, else the launcher's variables, else assume one rank."""
    if is_scheduler():
        return World()
    if is_initialised():
        return World(*size_and_rank())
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


class Layout(NamedTuple):
    """How the ranks divide the network and the batch between them."""

    stages: int = 1
    batch_slices: int | None = None  # within a stage; None for one a rank
    repeats_right: bool = False  # neighbouring ranks take the same slice, where otherwise they take the slices in turn

    def group_size(self, ranks: int) -> int:
        """How many ranks take different samples."""
        return self.batch_slices or max(1, ranks // self.stages)

    def neighbours(self, ranks: int) -> int:
        """How many ranks in a row take the same samples."""
        if not self.repeats_right:
            return 1
        return max(1, ranks // self.stages // self.group_size(ranks))

    def share(self, world: World) -> World:
        """The number of shares of the data, and which of them this rank takes."""
        size = self.group_size(world.size)
        return World(size, world.rank // self.neighbours(world.size) % size)

    def arguments(self, ranks: int) -> str:
        """The arguments that give each rank its share, for an error's way out."""
        size = self.group_size(ranks)
        neighbours = self.neighbours(ranks)
        rank = "get_rank()" if neighbours == 1 else f"get_rank() // {neighbours}"
        return f"num_shards={size}, shard_id={rank} % {size}"


def parallel_layout() -> Layout | None:
    """None for a strategy that does not cut every column by rows alone."""
    layouts = {_layout_of(*settings) for settings in parallel_settings()} - {Layout()}
    if len(layouts) > 1:
        return None
    return next(iter(layouts), Layout())


def _layout_of(stages: int, strategy: Any) -> Layout | None:
    if isinstance(strategy, str) or not strategy:
        return Layout(stages, 1 if strategy == "full_batch" else None)
    by_rows = all(isinstance(cuts, list | tuple) and set(cuts[1:]) <= {1} for cuts in strategy)
    if not by_rows or len({cuts[0] for cuts in strategy}) > 1:
        return None
    return Layout(stages, strategy[0][0], dataset_repeats_to_the_right())


def data_world() -> World:
    """The ranks that take different samples. Those that split the network between them take the same."""
    world = current_world()
    if world.size == 1:
        return world
    layout = parallel_layout()
    if layout is None:
        raise ConfigError(
            "num_shards='auto' cannot follow these parallel settings: there must be one dataset_strategy, which cuts "
            "every column by rows alone. Give num_shards and shard_id yourself."
        )
    return layout.share(world)


def data_rank() -> int:
    """A number that differs between ranks that take different samples, and where we can tell, only between those."""
    world = current_world()
    layout = parallel_layout() if world.size > 1 else None
    if layout:
        return layout.share(world).rank
    return world.rank


class Sharding(NamedTuple):
    """What the user said of how a dataset is divided between ranks."""

    num_shards: int | None = None
    is_auto: bool = False
    shard_id: int = -1  # or -1 where it is not known

    @classmethod
    def of(cls, num_shards: object, world: World) -> "Sharding":
        return cls(None if num_shards is None else world.size, num_shards == "auto", world.rank)

    def has_several_ranks(self) -> bool:
        """Whether other processes must stay in step with this one. A script may take one shard all by itself."""
        if is_initialised():
            return current_world().size > 1
        return (self.num_shards or 1) > 1 and _launcher_of_several() is not None

    def check(self, training: bool) -> None:
        """Stop if the ranks would get other batches than the parallel settings need."""
        if not self.is_auto and not is_initialised():
            return
        world = current_world()
        ranks = world.size
        layout = parallel_layout() if ranks > 1 else None
        if layout is None:
            return
        group, share = layout.share(world)
        if self.num_shards is None:
            if training and group > 1:
                raise ConfigError(
                    f"{group} ranks train together, and this dataset has no num_shards, so all would take the same "
                    "batches. Make it with num_shards='auto', or with num_shards=1 if each rank is to read all of it."
                )
        elif self.is_auto and self.num_shards != group:
            raise ConfigError(
                f"num_shards='auto' gave {self.num_shards} shard(s), but the parallel layout has changed since, "
                f"and needs {group}. Make the dataset after init(), set_auto_parallel_context, and AutoParallel with "
                f"its pipeline and dataset_strategy; or give {layout.arguments(ranks)}."
            )
        elif group < self.num_shards <= ranks:
            raise ConfigError(
                f"the dataset has {self.num_shards} shards, but only {group} of the {ranks} ranks may take different "
                f"batches under these parallel settings. Give {layout.arguments(ranks)}."
            )
        elif layout.batch_slices and self.num_shards == group < ranks and self.shard_id not in (-1, share):
            raise ConfigError(
                f"rank {world.rank} has shard {self.shard_id}, but under this dataset_strategy and repeat_dim_direct "
                f"it needs shard {share}. Give {layout.arguments(ranks)}, or make the dataset with num_shards='auto' "
                "after the network."
            )


def _launcher_of_several() -> str | None:
    """The variable, with its value, by which any launcher says that this process is one of several."""
    names = [*(size for size, _ in _VARIABLES), "MS_WORKER_NUM", "WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"]
    # A batch script has the job's variables too, but is one process until it calls srun.
    if "SLURM_STEP_ID" in os.environ or os.environ.get("SLURM_PROCID", "0") != "0":
        names += [] if "SLURM_STEP_NUM_TASKS" in os.environ else ["SLURM_NTASKS", "SLURM_NPROCS"]
    for name in names:
        size = os.environ.get(name, "").strip()
        if size.isdecimal() and int(size) > 1:
            return f"{name}={size}"
    return None


def _refuse_other_launchers() -> None:
    """Without `init()` the processes share no gradients, so neither sharding nor reading everything is right."""
    if variable := _launcher_of_several():
        raise ConfigError(
            f"{variable} says that this process is one of several, but MindSpore knows of one. Call "
            "mindspore.communication.init() before making the dataset, or give num_shards=1 if it works alone."
        )


def resolve_world(num_shards: Any, shard_id: Any, id_name: str = "shard_id") -> World:
    if num_shards == "auto":
        if shard_id is not None:
            raise ConfigError(f"num_shards='auto' finds the rank itself: leave out {id_name}={shard_id!r}.")
        if current_world().size == 1 and not is_scheduler() and not is_initialised():
            _refuse_other_launchers()
        return data_world()
    if num_shards in (None, 1) and shard_id is None:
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
