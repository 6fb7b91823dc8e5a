"""Visit samples in order, on threads, behind a progress bar."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from ..bars import progress_bar
from ..errors import UnreadableImageError, unreadable
from ..host import worker_count
from ..sources.base import Reader, Source
from ..sources.schema import Sample
from ..threads import ordered_map

Result = TypeVar("Result")

_SAMPLES_A_TASK = 8


def walk(
    source: Source,
    indices: np.ndarray,
    work: Callable[[int, Sample], Result],
    title: str,
    workers: int | None,
    *,
    on_unreadable: Callable[[int, str], Result] | None = None,
    reader: Reader | None = None,
) -> Iterator[Result]:
    """Yield `work(index, sample)` for each index."""
    threads = worker_count(workers)
    read, close = reader or source.reader(indices)

    def visit(index: int) -> Result:
        try:
            return work(index, read(index))
        except UnreadableImageError as error:
            if on_unreadable is None:
                raise unreadable(source.locate(index), error) from None
            return on_unreadable(index, str(error))

    tasks = (indices[first : first + _SAMPLES_A_TASK].tolist() for first in range(0, len(indices), _SAMPLES_A_TASK))
    done = ordered_map(lambda task: [visit(index) for index in task], tasks, threads, 2 * threads, close)
    with contextlib.closing(done), progress_bar(title, len(indices)) as bar:
        for results in done:
            yield from results
            bar.update(len(results))
