"""How an epoch's positions fall into steps. A step is one global batch, whatever the world size."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..base.errors import ConfigError
from .plan import Plan, as_array


class Position(NamedTuple):
    """How far a run has come: `offset` samples into `epoch`, counted over all ranks."""

    epoch: int = 0
    offset: int = 0

    def next_epoch(self) -> "Position":
        return Position(self.epoch + 1)


@dataclass(frozen=True)
class Schedule:
    """Which positions of a Plan this rank takes in each step, with any padding."""

    plan: Plan
    batch_size: int
    training: bool
    drop_remainder: bool = False
    pad_eval: bool = False

    def __post_init__(self) -> None:
        if self.drop_remainder and self.plan.size < self.global_batch:
            raise ConfigError(
                f"drop_remainder leaves no step: {self.plan.size:,} samples do not fill one global batch of "
                f"{self.batch_size:,} x {self.plan.world.size:,} rank(s). Lower batch_size, or turn drop_remainder off."
            )

    @property
    def global_batch(self) -> int:
        return self.batch_size * self.plan.world.size

    def global_steps(self, offset: int = 0) -> int:
        left = self.plan.size - offset
        if self.drop_remainder:
            return left // self.global_batch
        return -(-left // self.global_batch)

    def positions(self, offset: int = 0) -> range:
        """This rank's positions from `offset` to the end of the epoch. Those from `plan.size` on are padding."""
        steps = self.global_steps(offset)
        padded = self.plan.positions(offset, offset + steps * self.global_batch)
        if self.pad_eval:
            return padded
        rows = len(self.plan.positions(offset, min(padded.stop, self.plan.size)))
        if self.training and steps:
            # A rank with no row in the last step would leave the others waiting for its gradients.
            rows = max(rows, (steps - 1) * self.batch_size + 1)
        return padded[:rows]

    def steps(self, offset: int = 0) -> int:
        """This rank's steps. They are the same on all ranks, except in evaluation without padding."""
        return -(-len(self.positions(offset)) // self.batch_size)

    def samples(self, start: Position) -> np.ndarray:
        positions = as_array(self.positions(start.offset))
        # Padding repeats a sample of the step before, whose shard is still at hand.
        positions[(positions >= self.plan.size) & (positions >= self.global_batch)] -= self.global_batch
        return self.plan.samples(start.epoch, positions)

    def advance(self, start: Position, steps: int) -> Position:
        """The position that `steps` more steps lead to."""
        left = self.steps(start.offset)
        if steps < left:
            return Position(start.epoch, start.offset + steps * self.global_batch)
        epochs, steps = divmod(steps - left, self.steps() or 1)
        return Position(start.epoch + 1 + epochs, steps * self.global_batch)
