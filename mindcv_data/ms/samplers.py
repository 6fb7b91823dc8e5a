"""MindSpore samplers, each a view of a Plan."""

from collections.abc import Iterator

import mindspore.dataset as ds
import numpy as np

from .. import checks
from ..errors import ConfigError
from ..launcher import resolve_world
from ..sampling.plan import Plan, as_array, resolve_seed


class PlanSampler(ds.Sampler):
    """This rank's share of the first `length` positions. Each pass moves to the next epoch.

    MindSpore copies a sampler into each iterator, so call `set_epoch` before making one.
    """

    def __init__(self, plan: Plan, length: int, members: np.ndarray | None = None) -> None:
        self.plan, self.epoch = plan, 0
        self._positions = plan.positions(0, length)
        self._members = members
        super().__init__()

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[int]:
        return iter(self._next_epoch().tolist())

    def set_epoch(self, epoch: int) -> None:
        self.epoch = checks.whole("epoch", epoch)

    def _next_epoch(self) -> np.ndarray:
        samples = self.plan.samples(self.epoch, as_array(self._positions))
        self.epoch += 1
        return samples if self._members is None else self._members[samples]

    def get_indices(self) -> np.ndarray:
        # The engine calls this; the inherited one walks `__iter__` in Python.
        indices = self._next_epoch()
        if 0 < self.dataset_size < self.plan.size:  # a native reader would drop the indices past its end
            raise ConfigError(
                f"the sampler was given dataset_size={self.plan.size:,}, but the dataset has {self.dataset_size:,} "
                "samples. Give the size of the whole dataset."
            )
        self.batch_sizes.append([0] * len(indices))  # the engine reads these next; 0 means a single index
        return indices

    def is_shuffled(self) -> bool:
        return self.plan.shuffle

    def is_sharded(self) -> bool:
        return self.plan.world.size > 1


def padded_length(plan: Plan) -> int:
    """The positions that give all ranks equally many."""
    return -(-plan.size // plan.world.size) * plan.world.size


def _make_plan(
    size: int, num_shards: int | str | None, rank: int | None, shuffle: bool, seed: int, repeats: int
) -> Plan:
    return Plan(
        checks.whole("dataset_size", size, 1),
        resolve_seed(seed, num_shards is not None),
        checks.flag("shuffle", shuffle),
        max(1, checks.whole("num_repeats", repeats)),
        resolve_world(num_shards, rank, "rank_id"),
    )


class DistributedSampler(PlanSampler):
    """One rank's shard of a seeded order. Shards are disjoint and complete, whatever each rank's global seed.

    Args:
        dataset_size: Of the whole dataset.
        num_shards, rank_id, shuffle, seed: As in `create_dataset`.
        pad: Up to `num_shards - 1` samples come twice, so that all shards are equally long.

    Example:
        >>> dataset = ds.GeneratorDataset(source, ["image", "label"], sampler=DistributedSampler(len(source), "auto"))
    """

    def __init__(
        self,
        dataset_size: int,
        num_shards: int | str | None = None,
        rank_id: int | None = None,
        shuffle: bool = True,
        *,
        seed: int = 0,
        pad: bool = True,
    ) -> None:
        plan = _make_plan(dataset_size, num_shards, rank_id, shuffle, seed, 1)
        super().__init__(plan, padded_length(plan) if checks.flag("pad", pad) else plan.size)


class RepeatAugSampler(PlanSampler):
    """Repeated augmentation: each chosen sample comes `num_repeats` times in a row of the global order.

    Args:
        dataset_size, num_shards, rank_id, shuffle, seed: As for `DistributedSampler`.
        num_repeats: An epoch is as long as without them.
        selected_round: Rounds an epoch down to a multiple, unless nothing would be left.

    Example:
        >>> dataset = ds.ImageFolderDataset(folder, sampler=RepeatAugSampler(1_281_167, "auto"))
    """

    def __init__(
        self,
        dataset_size: int,
        num_shards: int | str | None = None,
        rank_id: int | None = None,
        shuffle: bool = True,
        num_repeats: int = 3,
        selected_round: int = 0,
        *,
        seed: int = 0,
    ) -> None:
        plan = _make_plan(dataset_size, num_shards, rank_id, shuffle, seed, num_repeats)
        multiple = checks.whole("selected_round", selected_round)
        per_rank = plan.size // multiple * multiple // plan.world.size if multiple else 0
        super().__init__(plan, per_rank * plan.world.size or padded_length(plan))
