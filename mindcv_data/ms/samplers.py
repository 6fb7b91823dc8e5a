"""MindSpore samplers, each a view of a Plan."""

from collections.abc import Iterator

import mindspore.dataset as ds
import numpy as np
from mindspore.dataset.engine.datasets import ConcatDataset

from ..base import checks
from ..base.errors import ConfigError
from ..base.launcher import Sharding, resolve_world
from ..sampling.draws import derive_key, keys_at
from ..sampling.plan import Plan, as_array, resolve_seed
from . import stack
from .iterator_hook import IteratorHook
from .tree import Order


class EpochSampler(ds.Sampler):
    """A sampler of ours. Each pass moves to the next epoch, also from one iterator to the next."""

    def __init__(self) -> None:
        self.epoch = 0
        self.settings = 0  # counts the calls of `set_epoch`
        self._iterator_hook = IteratorHook()
        super().__init__()

    def set_epoch(self, epoch: int) -> None:
        """For the iterators that are made from now on."""
        self.epoch = checks.whole("epoch", epoch)
        self.settings += 1

    def indices(self, epoch: int) -> np.ndarray:
        raise NotImplementedError

    def __iter__(self) -> Iterator[int]:
        return iter(self._next_epoch().tolist())

    def get_indices(self) -> np.ndarray:
        # The engine calls this; the inherited one walks `__iter__` in Python.
        indices = self._next_epoch()
        self.batch_sizes.append([0] * len(indices))  # the engine reads these next; 0 means a single index
        return indices

    def _next_epoch(self) -> np.ndarray:
        epoch = self.epoch + self._iterator_hook.epochs_passed
        self.epoch += 1
        indices = self.indices(epoch)
        if window := self._iterator_hook.shuffle_window:
            places = np.arange(len(indices))
            return indices[np.lexsort((keys_at(derive_key("window", epoch), places), places // window))]
        return indices


class PlanSampler(EpochSampler):
    """This rank's share of the first `length` positions of a Plan."""

    def __init__(
        self, plan: Plan, length: int, sharding: Sharding, members: np.ndarray | None = None, is_training: bool = True
    ) -> None:
        self.plan = plan
        self.sharding = sharding
        self._positions = plan.positions(0, length)
        self._members = members
        self._is_training = is_training
        super().__init__()

    def each_once(self) -> bool:
        """Drop the padding, repeats and weights, for evaluation. Returns whether there were any."""
        had = self._positions.stop > self.plan.size or self.plan.repeats > 1 or self.plan.weighting is not None
        if had:
            self.plan = self.plan.for_evaluation()
            self._positions = self.plan.positions(0, self.plan.size)
            self.num_samples = len(self)
        return had

    def _order(self) -> Order:
        return Order(self.plan.varies, self._is_training, self.settings)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self._positions)

    def indices(self, epoch: int) -> np.ndarray:
        if 0 < self.dataset_size < self.plan.size:  # a native reader would drop the indices past its end
            raise ConfigError(
                f"the sampler was given dataset_size={self.plan.size:,}, but the dataset has {self.dataset_size:,} "
                "samples. Give the size of the whole dataset."
            )
        samples = self.plan.samples(epoch, as_array(self._positions))
        if self._members is None:
            return samples
        return self._members[samples]

    def get_num_samples(self) -> int | None:
        if not stack.running(ConcatDataset, "sampler"):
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
        num_shards: How many ranks share it, or `"auto"` to ask the launcher.
        rank_id: This rank, counted from 0.
        shuffle: Another order in each epoch.
        seed: Of the order. Give every rank the same.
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
        length = padded_length(plan) if checks.flag("pad", pad) else plan.size
        super().__init__(plan, length, Sharding.of(num_shards, plan.world), is_training=pad)


class RepeatAugSampler(PlanSampler):
    """Repeated augmentation: each chosen sample comes `num_repeats` times in a row of the global order.

    Args:
        dataset_size: Of the whole dataset.
        num_shards: How many ranks share it, or `"auto"` to ask the launcher.
        rank_id: This rank, counted from 0.
        shuffle: Another order in each epoch.
        num_repeats: An epoch is as long as without them.
        selected_round: Rounds an epoch down to a multiple, unless nothing would be left.
        seed: Of the order. Give every rank the same.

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
        per_rank = 0
        if multiple:
            per_rank = plan.size // multiple * multiple // plan.world.size
        length = per_rank * plan.world.size or padded_length(plan)
        super().__init__(plan, length, Sharding.of(num_shards, plan.world))
