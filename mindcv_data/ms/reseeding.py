"""Gives MindSpore's random samplers a new order in each epoch.

Under a seed they draw alike for every new iterator, and `WeightedRandomSampler` even within one.
"""

from typing import Any

import mindspore.dataset as ds
import numpy as np

from ..base.mindspore_settings import mindspore_seed
from ..sampling.draws import derive_key, keys_at, uniforms
from ..sampling.permutation import shuffled_range
from .samplers import EpochSampler
from .tree import Order

_RANDOM_SAMPLERS = (ds.RandomSampler, ds.SubsetRandomSampler, ds.DistributedSampler, ds.WeightedRandomSampler)


def reseeded(sampler: Any, population: int) -> Any:
    """`population` is the number of samples that the sampler draws from."""
    is_random = type(sampler) in _RANDOM_SAMPLERS and sampler.is_shuffled()
    if is_random and getattr(sampler, "reshuffle_each_epoch", True):
        return ReseededSampler(sampler, population)
    return sampler


class ReseededSampler(EpochSampler):
    """Stands in for one of MindSpore's samplers. It leaves the drawing to that one wherever that would not replay."""

    def __init__(self, original: Any, population: int) -> None:
        super().__init__()
        self.original = original
        self.population = population
        self.child_sampler = original.child_sampler

    def _order(self) -> Order:
        return Order(varies=True, is_training=True, setting=self.settings)

    def is_shuffled(self) -> bool:
        return True

    def is_sharded(self) -> bool:
        return bool(self.original.is_sharded() or super().is_sharded())

    def get_num_samples(self) -> int | None:
        return self.num_samples or self.original.get_num_samples()

    def parse(self) -> Any:
        # The engine calls this on its own copy.
        self.original.child_sampler = self.child_sampler
        if not self._would_replay():
            return self.original.parse()
        self.num_samples = len(self.indices(0))
        return super().parse()

    def _would_replay(self) -> bool:
        is_seeded = mindspore_seed() is not None or isinstance(self.original, ds.DistributedSampler)
        is_first = self.epoch + self._iterator_hook.epochs_passed == 0
        return is_seeded and (not is_first or isinstance(self.original, ds.WeightedRandomSampler))

    def indices(self, epoch: int) -> np.ndarray:
        sampler = self.original
        if isinstance(sampler, ds.DistributedSampler):
            return self._shard(derive_key("reseeded", sampler.seed, epoch))
        key = derive_key("reseeded", mindspore_seed() or 0, epoch)
        if isinstance(sampler, ds.SubsetRandomSampler):
            return np.array(sampler.indices)[shuffled_range(len(sampler.indices), key)][: sampler.num_samples or None]
        count = min(sampler.num_samples or self.population, self.population)  # as the engine cuts it
        if isinstance(sampler, ds.WeightedRandomSampler):
            return _weighted_draws(np.array(sampler.weights, float), count, sampler.replacement, key)
        if sampler.replacement:
            return _weighted_draws(np.ones(self.population), count, True, key)
        return shuffled_range(self.population, key)[:count]

    def _shard(self, key: int) -> np.ndarray:
        sampler = self.original
        padded = -(-self.population // sampler.num_shards) * sampler.num_shards
        order = np.resize(shuffled_range(self.population, key), padded)
        return order[sampler.shard_id :: sampler.num_shards][: sampler.num_samples or None]


def _weighted_draws(weights: np.ndarray, count: int, replacement: bool, key: int) -> np.ndarray:
    chances = uniforms(keys_at(key, np.arange(count if replacement else len(weights))), 1)[:, 0]
    if replacement:
        return np.searchsorted(np.cumsum(weights), chances * weights.sum(), side="right").clip(max=len(weights) - 1)
    # Efraimidis and Spirakis: the samples whose exponential clocks ring first.
    with np.errstate(divide="ignore"):
        return np.argsort(-np.log1p(-chances) / weights)[:count]
