"""The global order of an epoch, and a rank's place in it.

position   0  1  2  3  4  5  6  7  8
sample     7  7  7  2  2  2  5  5  5      shuffled, 3 repeats
rank       0  1  0  1  0  1  0  1  0      position mod 2
"""

import sys
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import checks
from ..launcher import World
from .arrangement import Arrangement
from .draws import derive_key
from .lanes import Lanes
from .permutation import permute
from .weights import Weighting

_MINDSPORE_UNSEEDED = 5489


def resolve_seed(seed: Any, sharded: bool = False) -> int:
    """A given seed; else MindSpore's, unless sharded, where `set_seed(seed + rank)` would make shards overlap."""
    if seed is not None:
        return checks.whole("seed", seed)
    return 0 if sharded else mindspore_seed() or 0


def mindspore_seed() -> int | None:
    dataset = sys.modules.get("mindspore.dataset")
    current = _MINDSPORE_UNSEEDED if dataset is None else int(dataset.config.get_seed())
    return None if current == _MINDSPORE_UNSEEDED else current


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
        return self.arrangement.weighting if self.arrangement else None

    @property
    def varies(self) -> bool:
        """Whether epochs differ in their order."""
        return self.shuffle or self.repeats > 1 or self.weighting is not None

    def for_evaluation(self) -> "Plan":
        """Each sample once."""
        return replace(self, repeats=1, arrangement=self.arrangement and self.arrangement.unweighted())

    @property
    def slot(self) -> int:
        """This rank takes the positions that leave this remainder by the world size."""
        return self.lanes.slot(self.world.rank, self.world.size) if self.lanes else self.world.rank

    def positions(self, start: int, stop: int) -> range:
        """This rank's positions from start up to stop."""
        return range(start + (self.slot - start) % self.world.size, stop, self.world.size)

    def samples(self, epoch: int, positions: np.ndarray) -> np.ndarray:
        """The samples at these positions. A position past the end is padding, and wraps round."""
        places = positions % self.size // self.repeats
        seen, key = -(-self.size // self.repeats), derive_key("order", self.seed, epoch)
        if self.arrangement and (self.shuffle or self.weighting):
            return self.arrangement.samples(epoch, seen, key if self.shuffle else None, places)
        if not self.shuffle:
            # Without moving on, unshuffled repeats would never reach most of the samples.
            return (places + epoch * seen % self.size) % self.size
        return self.lanes.permute(key, places) if self.lanes else permute(self.size, key, places)

    def following(self, epoch: int, position: int, distance: int) -> int:
        """The sample so far after a position's, not counting repeats, in the same lane: its shards are at hand."""
        place = position // self.repeats + distance * (self.lanes.count if self.lanes else 1)
        plan, place = (self, place * self.repeats) if self.weighting else (replace(self, repeats=1), place)
        return int(plan.samples(epoch, np.array([place]))[0])


def as_array(positions: range) -> np.ndarray:
    return np.arange(positions.start, positions.stop, positions.step)
