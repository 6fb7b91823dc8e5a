"""MindSpore samplers, each a view of a Plan."""

from collections.abc import Iterator

import mindspore.dataset as ds
import numpy as np

from .. import checks
from ..errors import ConfigError
from ..launcher import resolve_world
from ..sampling.plan import Plan, as_array, resolve_seed
from . import private
from .habits import Lookout


class PlanSampler(ds.Sampler):
    """This rank's share of the first `length` positions. Each pass moves to the next epoch."""

    def __init__(self, plan: Plan, length: int, members: np.ndarray | None = None) -> None:
        self.plan, self.epoch = plan, 0
        self._positions, self._members = plan.positions(0, length), members
        self._lookout, self._settings = Lookout(), 0
        super().__init__()

    def each_once(self) -> bool:
        """Drop the padding, repeats and weights, for evaluation. Returns whether there were any."""
        had = self._positions.stop > self.plan.size or self.plan.repeats > 1 or self.plan.weighting is not None
        if had:
            self.plan = self.plan.for_evaluation()
            self._positions = self.plan.positions(0, self.plan.size)
            self.num_samples = len(self)
        return had

    def _order_setting(self) -> tuple[object, ...]:
        return self.plan.shuffle, self._settings

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[int]:
        return iter(self._next_epoch().tolist())

    def set_epoch(self, epoch: int) -> None:
        """For the iterators that are made from now on."""
        self.epoch = checks.whole("epoch", epoch)
        self._settings += 1

    def _next_epoch(self) -> np.ndarray:
        samples = self.plan.samples(self.epoch + self._lookout.epochs_passed, as_array(self._positions))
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

    def get_num_samples(self) -> int | None:
        if not private.locals_of("datasets.use_sampler"):
            return len(self)
        if self.is_sharded():
            raise ConfigError("use_sampler would shard joined datasets that are sharded already. Use concat_datasets.")
        return None  # a concatenation takes any number for a limit that it cannot keep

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
