"""The global order of an epoch, and a rank's place in it.

position   0  1  2  3  4  5  6  7  8
sample     7  7  7  2  2  2  5  5  5      shuffled, 3 repeats
rank       0  1  0  1  0  1  0  1  0      position mod 2
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..base import checks
from ..base.launcher import World
from ..base.mindspore_settings import mindspore_seed
from .arrangement import Arrangement
from .draws import derive_key, keys_at
from .lanes import Lanes
from .permutation import permute
from .weights import Weighting

_PARTNER_REACH = 256  # in sharded data, so that a partner seldom needs another shard


def resolve_seed(seed: Any, sharded: bool = False) -> int:
    """A given seed; else MindSpore's, unless sharded, where `set_seed(seed + rank)` would make shards overlap."""
    if seed is not None:
        return checks.whole("seed", seed)
    return 0 if sharded else mindspore_seed() or 0


@dataclass(frozen=True)
class Plan:
    """An epoch has `size` positions. Repeats are adjacent, so with R of them an epoch sees 1/R of the samples."""

    size: int
    seed: int = 0
    shuffle: bool = True
    repeats: int = 1
    world: World = field(default_factory=World)
    lanes: Lanes | None = None
    arrangement: Arrangement | None = None  # where a permutation or lanes alone cannot give the order

    @property
    def weighting(self) -> Weighting | None:
        if self.arrangement:
            return self.arrangement.weighting
        return None

    @property
    def varies(self) -> bool:
        """Whether epochs differ in their order."""
        return self.shuffle or self.repeats > 1 or self.weighting is not None

    @property
    def spreads_copies(self) -> bool:
        """Whether the repeats of a sample go to different ranks."""
        return self.repeats > 1 and self.world.size > 1

    def for_evaluation(self) -> "Plan":
        """Each sample once."""
        return replace(self, repeats=1, arrangement=self.arrangement and self.arrangement.unweighted())

    @property
    def slot(self) -> int:
        """This rank takes the positions that leave this remainder by the world size."""
        if self.lanes:
            return self.lanes.slot(self.world.rank, self.world.size)
        return self.world.rank

    def positions(self, start: int, stop: int) -> range:
        """This rank's positions from start up to stop."""
        return range(start + (self.slot - start) % self.world.size, stop, self.world.size)

    def samples(self, epoch: int, positions: np.ndarray) -> np.ndarray:
        """The samples at these positions. A position past the end is padding, and wraps round."""
        places = positions % self.size // self.repeats
        seen = -(-self.size // self.repeats)
        key = derive_key("order", self.seed, epoch)
        if self.arrangement and (self.shuffle or self.weighting):
            return self.arrangement.samples(epoch, seen, key if self.shuffle else None, places)
        if not self.shuffle:
            # Without moving on, unshuffled repeats would never reach most of the samples.
            return (places + epoch * seen % self.size) % self.size
        if self.lanes:
            return self.lanes.permute(key, places)
        return permute(self.size, key, places)

    def following(self, epoch: int, positions: np.ndarray, distances: np.ndarray | int) -> np.ndarray:
        """The samples so far after these positions', not counting repeats, in the same lane: its shards are at hand."""
        places = positions // self.repeats + distances * (self.lanes.count if self.lanes else 1)
        if self.weighting:
            return self.samples(epoch, places * self.repeats)
        return replace(self, repeats=1).samples(epoch, places)

    def partners(self, epoch: int, positions: np.ndarray, number: int, attempt: int = 0) -> np.ndarray:
        """A further sample for each position, for rows of several. It depends on no rank."""
        reach = _PARTNER_REACH if self.lanes or self.arrangement else self.size
        keys = keys_at(derive_key("partner", self.seed, epoch, number, attempt), positions)
        return self.following(epoch, positions, 1 + (keys % np.uint64(reach)).astype(np.int64))


def as_array(positions: range) -> np.ndarray:
    return np.arange(positions.start, positions.stop, positions.step)
