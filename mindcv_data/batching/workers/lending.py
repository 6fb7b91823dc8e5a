"""Hands a crew's memory to the caller, and gives it back once nothing refers to it."""

import collections
import contextlib
import os
import weakref

import numpy as np

from ...base.shared_memory import segment_of
from .messages import Made, Returned

_MOST_LENT = 64  # columns in the whole process, since each takes a file descriptor. Any more are copied

_lent: set[object] = set()
_forks = [0]


def _count_fork() -> None:
    _forks[0] += 1


os.register_at_fork(before=_count_fork)


class Loans:
    """The columns that came from one crew."""

    def __init__(self) -> None:
        self._returned: collections.deque[Returned] = collections.deque()

    def accept(self, made: Made) -> Made:
        (batch,) = made.batches
        columns = batch and tuple(self._column(made.number, place, column) for place, column in enumerate(batch))
        return made._replace(batches=[columns])

    def returned(self) -> list[Returned]:
        """Those that have been dropped since this was last asked."""
        found = []
        with contextlib.suppress(IndexError):
            while True:
                found.append(self._returned.popleft())
        return found

    def _column(self, number: int, place: int, column: np.ndarray) -> np.ndarray:
        if not segment_of(column):
            return column
        if len(_lent) >= _MOST_LENT:
            copy = column.copy()
            self._returned.append(Returned(number, place, True))
            return copy
        _lent.add(loan := object())
        weakref.finalize(column, _give_back, self._returned, loan, number, place, _forks[0]).atexit = False
        return column


def _give_back(returned: collections.deque[Returned], loan: object, number: int, place: int, forks: int) -> None:
    _lent.discard(loan)
    # A child that was forked meanwhile sees the same memory, and may still be reading it.
    returned.append(Returned(number, place, is_reusable=forks == _forks[0]))
