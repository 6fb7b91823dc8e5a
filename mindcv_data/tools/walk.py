"""Visit samples in order, on threads, behind a progress bar."""

import contextlib
from collections.abc import Callable, Generator
from typing import TypeVar

import numpy as np

from ..base.bars import progress_bar
from ..base.errors import CorruptDataError, DataError, DownloadError, UnreadableImageError, unreadable
from ..base.host import worker_count
from ..base.threads import ordered_map
from ..columns.schema import Sample
from ..images.limits import ImageMemoryError
from ..sources.base import Reader, Source, read_one

Result = TypeVar("Result")

_SAMPLES_A_TASK = 8


def walk(
    source: Source,
    indices: np.ndarray,
    work: Callable[[int, Sample], Result],
    title: str,
    workers: int | None,
    *,
    on_fault: Callable[[int, DataError], Result] | None = None,
    reader: Reader | None = None,
) -> Generator[Result, None, None]:
    """Yield `work(index, sample)` for each index, or `on_fault(index, error)` where the data is at fault."""
    threads = worker_count(workers)
    read, close, _ = reader or source.reader(indices)

    def visit(index: int) -> Result:
        try:
            return work(index, read_one(read, index))
        except (CorruptDataError, DownloadError, ImageMemoryError) as error:
            if on_fault is not None:
                return on_fault(index, error)
            if isinstance(error, ImageMemoryError):
                raise ImageMemoryError(f"cannot read {source.locate(index)}: {error}.") from None
            if isinstance(error, UnreadableImageError):
                raise unreadable(source.locate(index), error) from None
            raise

    tasks = (indices[first : first + _SAMPLES_A_TASK].tolist() for first in range(0, len(indices), _SAMPLES_A_TASK))
    done = ordered_map(lambda task: [visit(index) for index in task], tasks, threads, 2 * threads, close)
    with contextlib.closing(done), progress_bar(title, len(indices)) as bar:
        for results in done:
            yield from results
            bar.update(len(results))
