"""What happens when a row's sample cannot be read."""

import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from ..base.errors import CorruptDataError, DataWarning, UnreadableImageError, listing, printable, unreadable
from ..images.limits import ImageMemoryError
from .rank_samples import RankSamples
from .rows import Rows

Result = TypeVar("Result")

_ALWAYS_ALLOWED = 10
_ALLOWED_SHARE = 0.01


class Failure(NamedTuple):
    """A sample that cannot be read."""

    source_index: int
    reason: str


class Failures:
    """Replaces the unreadable samples of one pass, and counts them."""

    def __init__(self, rank_samples: RankSamples) -> None:
        self._rank_samples = rank_samples
        self._plan = rank_samples.plan
        self._source = rank_samples.selection.source
        share = int(_ALLOWED_SHARE * self._plan.size / self._plan.world.size)
        self._most = min(max(_ALWAYS_ALLOWED, share), self._plan.size // 2)
        self._failed: set[int] = set()

    def substitute(self, row: Rows, error: Exception, use: Callable[[Rows], Result]) -> tuple[Result, list[Failure]]:
        """Calls `use` on one row with the samples that follow in the epoch, until they can be read.

        So the choice depends on no rank or worker.
        """
        failures = [_failure(row, error)]
        where = self._source.locate(failures[0].source_index)
        if isinstance(error, ImageMemoryError):
            raise ImageMemoryError(f"cannot read {where}: {error}.") from None
        if self._rank_samples.options.on_error == "raise":
            raise unreadable(where, error, "Mend or remove it, or pass on_error='replace'") from None
        for distance in range(1, self._plan.size + 1):
            distinct = {failure.source_index for failure in failures}  # a weighted sample may come many times
            if len(distinct) > self._most:
                break
            following = self._rank_samples.following(row, distance)
            try:
                return use(following), failures
            except UnreadableImageError as further:
                failures.append(_failure(following, further))
        raise self._too_many(failure.source_index for failure in failures) from None

    def report(self, failures: list[Failure]) -> None:
        """Call this in the caller's process, in batch order."""
        for index, why in sorted(failures):
            self._failed.add(index)
            if len(self._failed) > self._most:
                raise self._too_many(sorted(self._failed))
            if index not in self._rank_samples.warned:
                self._rank_samples.warned.add(index)
                message = f"cannot read {self._source.locate(index)}: {why}. It is passed over."
                warnings.warn(printable(message), DataWarning, stacklevel=1)

    def _too_many(self, indices: Iterable[int]) -> CorruptDataError:
        return CorruptDataError(
            f"more than {self._most:,} samples of this epoch cannot be read, the limit for on_error='replace' "
            f"({listing(map(self._source.locate, indices), 3)}). `mindcv-data verify` lists them all."
        )


def _failure(row: Rows, error: Exception) -> Failure:
    return Failure(row.source_indices.item(0, getattr(error, "sample_in_row", 0)), str(error))
