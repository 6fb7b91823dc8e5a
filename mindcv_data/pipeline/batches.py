"""What a loader draws on: the batches of an epoch, from any place in it."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import ConfigError
from ..sampling.schedule import Place, Schedule
from ..sampling.selection import Selection
from ..sources.arrays import ArraySource
from ..sources.base import Reader
from ..sources.folder import FolderSource
from ..sources.memory import hold_in_memory
from .failures import Failures
from .settings import LoaderSettings

Batch = tuple[np.ndarray, ...]
Pass = Generator[tuple[Batch, Place], None, None]  # each batch with the place after it


class Batches(ABC):
    columns: list[str]
    settings: LoaderSettings

    @abstractmethod
    def open(self, place: Place) -> Pass: ...

    @abstractmethod
    def steps(self) -> int:
        """This rank's steps in a whole epoch."""

    @abstractmethod
    def advance(self, place: Place, steps: int) -> Place: ...

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """All that the order depends on."""

    def peek(self, place: Place) -> Pass:
        """Like `open`, for a look that must leave no trace."""
        return self.open(place)

    def __deepcopy__(self, memo: Any) -> "Batches":
        return self


class PlannedBatches(Batches):
    """Batches of one of our datasets, whose every position is known beforehand."""

    def __init__(self, selection: Selection, settings: LoaderSettings) -> None:
        self.selection, self.settings = selection, settings
        plan = selection.plan if settings.training else replace(selection.plan, repeats=1)
        self.schedule = Schedule(
            plan, settings.batch_size, settings.training, settings.drop_remainder, settings.pad_eval
        )
        self.columns = ["image", "label", "valid"] if settings.pad_eval else ["image", "label"]
        self._warned: set[int] = set()
        self._held: Reader | None = None
        source = selection.source
        if settings.in_memory and isinstance(source, FolderSource):
            fixed = not plan.shuffle and plan.repeats == 1
            needed = np.unique(selection.indices(self.schedule.samples(Place()) if fixed else None))
            self._held = hold_in_memory(source, needed, settings.workers, plan.world.size)
        elif settings.in_memory and not isinstance(source, ArraySource):
            raise ConfigError("in_memory=True does not apply to shards, which the system caches itself. Leave it out.")

    def begin(self, place: Place) -> tuple[range, np.ndarray, Reader, Failures]:
        """This rank's positions from `place` on, their indices in the source, and the means to read them."""
        indices = self.selection.indices(self.schedule.samples(place))
        failures = Failures(self.selection, self.schedule.plan, place.epoch, self.settings.replace_bad, self._warned)
        return (
            self.schedule.positions(place.offset),
            indices,
            self._held or self.selection.source.reader(indices),
            failures,
        )

    def steps(self) -> int:
        return self.schedule.steps()

    def advance(self, place: Place, steps: int) -> Place:
        return self.schedule.advance(place, steps)

    def identity(self) -> dict[str, Any]:
        plan = self.schedule.plan
        return {
            "num_samples": plan.size,
            "data_fingerprint": self.selection.fingerprint,
            "seed": plan.seed,
            "shuffle": plan.shuffle,
            "num_aug_repeats": plan.repeats,
        }
