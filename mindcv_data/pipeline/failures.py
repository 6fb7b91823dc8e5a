"""What happens when a sample cannot be read: an error that names it, or another sample in its place."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ..errors import CorruptDataError, DataWarning, UnreadableImageError, listing, printable
from ..sampling.plan import Plan
from ..sampling.selection import Selection

Result = TypeVar("Result")
Failure = tuple[int, str]  # an index in the source, and why

_ALWAYS_ALLOWED = 10
_ALLOWED_SHARE = 0.01


def unreadable(name: str, why: object, advice: str = "Mend or remove it") -> UnreadableImageError:
    return UnreadableImageError(f"cannot read {name}: {why}. {advice}; `mindcv-data verify` lists all such files.")


class Failures:
    """The bad samples of one pass. `warned` lasts as long as the loader."""

    def __init__(self, selection: Selection, plan: Plan, epoch: int, replace_bad: bool, warned: set[int]) -> None:
        self._selection, self._plan, self._epoch = selection, plan, epoch
        self._replace, self._warned = replace_bad, warned
        self._limit = min(max(_ALWAYS_ALLOWED, int(_ALLOWED_SHARE * plan.size / plan.world.size)), plan.size // 2)
        self._seen: set[int] = set()

    def substitute(self, position: int, first: Failure, use: Callable[[int], Result]) -> tuple[Result, list[Failure]]:
        """Try the samples that follow in the epoch's order, so that the choice depends on no rank or thread."""
        if not self._replace:
            raise unreadable(
                self._selection.source.name(first[0]), first[1], "Mend or remove it, or pass on_error='replace'"
            ) from None
        unrepeated = replace(self._plan, repeats=1)
        stride = self._plan.lanes.count if self._plan.lanes else 1  # the same lane has its shards at hand
        failures = [first]
        while len(failures) <= self._limit:
            following = np.array([position // self._plan.repeats + len(failures) * stride])
            index = int(self._selection.indices(unrepeated.samples(self._epoch, following))[0])
            try:
                return use(index), failures
            except UnreadableImageError as error:
                failures.append((index, str(error)))
        raise self._too_many([index for index, _ in failures]) from None

    def report(self, failures: list[Failure]) -> None:
        """Call this in batch order."""
        for index, why in sorted(failures):
            self._seen.add(index)
            if len(self._seen) > self._limit:
                raise self._too_many(sorted(self._seen))
            if index not in self._warned:
                self._warned.add(index)
                message = f"cannot read {self._selection.source.name(index)}: {why}. It is passed over."
                warnings.warn(printable(message), DataWarning, stacklevel=1)

    def _too_many(self, indices: list[int]) -> CorruptDataError:
        return CorruptDataError(
            f"more than {self._limit:,} samples of this epoch cannot be read, the limit for on_error='replace' "
            f"({listing(map(self._selection.source.name, indices), 3)}). `mindcv-data verify` lists them all."
        )
