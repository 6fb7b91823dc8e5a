"""Operations that change from one epoch of a run to another."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..base.errors import ConfigError
from ..sampling.draws import Draws
from ..steps.base import Size, Step
from .operation import Operation


@dataclass(eq=False)
class Staged(Operation):
    """Stands for other operations from each of some epochs on. A Chain puts those in its place."""

    takes = ()

    by_epoch: Mapping[int, list[Operation]]

    def __post_init__(self) -> None:
        self._all = [op for ops in self.by_epoch.values() for op in ops]
        first = self.by_epoch[0]
        vars(self)["stream"] = first[0].stream if first else ""
        vars(self)["samples_a_row"] = max(op.samples_a_row for op in self._all)

    def in_epoch(self, epoch: int) -> list[Operation]:
        return self.by_epoch[max(first for first in self.by_epoch if first <= epoch)]

    def most_objects(self, of_an_image: int) -> int:
        return max(op.most_objects(of_an_image) for op in self._all)

    def antialiased_reduction(self, size: Size) -> float:
        return max(op.antialiased_reduction(size) for op in self._all)

    def steps(self, size: Any, draws: Draws) -> list[Step]:
        raise ConfigError(
            "a transform with stages takes the epoch from the loader. Give create_loader one of our datasets and this "
            "list, or leave out stages and mosaic_off_epoch."
        )


def staged(by_epoch: Mapping[int, list[Operation]]) -> list[Operation]:
    """One list for all epochs. What they all begin or end with stays as it is, so that users can add to the list."""
    texts = [list(map(repr, ops)) for ops in by_epoch.values()]
    first = by_epoch[0]
    if all(own == texts[0] for own in texts):
        return first
    start = _shared_length(texts)
    end = _shared_length([own[start:][::-1] for own in texts])
    middle = Staged({epoch: ops[start : len(ops) - end] for epoch, ops in by_epoch.items()})
    return [*first[:start], middle, *first[len(first) - end :]]


def _shared_length(lists: list[list[str]]) -> int:
    """How many entries they all begin with."""
    return len(list(itertools.takewhile(lambda entries: len(set(entries)) == 1, zip(*lists, strict=False))))
