"""The rows of one pass: which samples each has, and what happens when one cannot be read."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ..base.errors import CorruptDataError, DataWarning, UnreadableImageError, listing, printable, unreadable
from ..columns.schema import Sample
from ..images.limits import ImageMemoryError
from ..sampling.draws import sample_keys
from ..sampling.plan import as_array
from ..sampling.schedule import Position
from ..sources.base import Reader
from .rank_samples import RankSamples

Result = TypeVar("Result")

_ALWAYS_ALLOWED = 10
_ALLOWED_SHARE = 0.01


class Failure(NamedTuple):
    """A sample that cannot be read."""

    source_index: int
    reason: str


class Rows:
    """This rank's rows from a position to the end of its epoch.

    Attributes:
        positions: Each row's number in the epoch's global order.
        dataset_indices: Each row's sample, as `info.ids` counts them.
        source_indices: Rows x samples a row, as the Source counts them. They differ for a part of a split.
    """

    def __init__(
        self, rank_samples: RankSamples, start: Position, samples_a_row: int = 1, most: int | None = None
    ) -> None:
        self._rank_samples = rank_samples
        self._samples_a_row = samples_a_row
        self._plan = rank_samples.plan
        self._source = rank_samples.selection.source
        self.epoch = start.epoch
        self.positions = rank_samples.schedule.positions(start.offset)[:most]
        self.dataset_indices = rank_samples.schedule.samples(start)[:most]
        self.source_indices = self._with_partners(self.dataset_indices, self.positions)
        if rank_samples.held is None:
            self._reader = self._source.reader(self.source_indices.ravel())
        else:
            self._reader = Reader(self._read_held)
        share = int(_ALLOWED_SHARE * self._plan.size / self._plan.world.size)
        self._most_failures = min(max(_ALWAYS_ALLOWED, share), self._plan.size // 2)
        self._failed: set[int] = set()

    def __len__(self) -> int:
        return len(self.positions)

    def _with_partners(self, dataset_indices: np.ndarray, positions: range, attempt: int = 0) -> np.ndarray:
        columns = [dataset_indices]
        for number in range(1, self._samples_a_row):
            columns.append(self._plan.partners(self.epoch, as_array(positions), number, attempt))
        return np.stack([self._rank_samples.selection.indices(column) for column in columns], axis=1)

    def keys(self, rows: slice) -> np.ndarray:
        return sample_keys(self._plan.seed, self.epoch, as_array(self.positions[rows]))

    def valid(self, rows: slice) -> np.ndarray:
        """False for padding."""
        return as_array(self.positions[rows]) < self._plan.size

    def locate(self, batch: range, row: int) -> str:
        """Names the samples of a row in the batch of these rows. With several parts, a batch repeats them."""
        return " or ".join(map(self._source.locate, self.source_indices[batch[row % len(batch)]].tolist()))

    def read(self, source_indices: Sequence[int]) -> list[Sample]:
        """Ask once for each of a row's samples, since a reader that fetches ahead counts them."""
        return self._reader.read(source_indices)

    def _read_held(self, source_indices: Sequence[int]) -> list[Sample]:
        held = self._rank_samples.held or {}
        return [held.get(index) or self._source.read([index])[0] for index in source_indices]

    def close(self) -> None:
        self._reader.close()

    def substitute(
        self, row: int, error: Exception, use: Callable[[int, list[int]], Result]
    ) -> tuple[Result, list[Failure]]:
        """Calls `use(dataset index, source indices)` on the samples that follow in the epoch, until they can be read.

        So the choice depends on no rank or thread.
        """
        failures = [_failure(self.source_indices[row].tolist(), error)]
        where = self._source.locate(failures[0].source_index)
        if isinstance(error, ImageMemoryError):
            raise ImageMemoryError(f"cannot read {where}: {error}.") from None
        if self._rank_samples.options.on_error == "raise":
            raise unreadable(where, error, "Mend or remove it, or pass on_error='replace'") from None
        position = self.positions[row : row + 1]
        for distance in range(1, self._plan.size + 1):
            distinct = {failure.source_index for failure in failures}  # a weighted sample may come many times
            if len(distinct) > self._most_failures:
                break
            following = self._plan.following(self.epoch, as_array(position), distance)
            source_indices = self._with_partners(following, position, distance)[0].tolist()
            try:
                return use(following.item(), source_indices), failures
            except UnreadableImageError as further:
                failures.append(_failure(source_indices, further))
        raise self._too_many([failure.source_index for failure in failures]) from None

    def report(self, failures: list[Failure]) -> None:
        """Call this in batch order."""
        for index, why in sorted(failures):
            self._failed.add(index)
            if len(self._failed) > self._most_failures:
                raise self._too_many(sorted(self._failed))
            if index not in self._rank_samples.warned:
                self._rank_samples.warned.add(index)
                message = f"cannot read {self._source.locate(index)}: {why}. It is passed over."
                warnings.warn(printable(message), DataWarning, stacklevel=1)

    def _too_many(self, indices: list[int]) -> CorruptDataError:
        return CorruptDataError(
            f"more than {self._most_failures:,} samples of this epoch cannot be read, the limit for on_error='replace' "
            f"({listing(map(self._source.locate, indices), 3)}). `mindcv-data verify` lists them all."
        )


def _failure(source_indices: list[int], error: Exception) -> Failure:
    return Failure(source_indices[getattr(error, "sample_in_row", 0)], str(error))
