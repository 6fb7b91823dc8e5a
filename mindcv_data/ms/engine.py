"""Passes that go through MindSpore's engine."""

import collections
import contextlib
import functools
import operator
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator
from typing import Any

import mindspore.dataset as ds
import numpy as np

from ..batching.batches import Batches, Pass
from ..batching.collation import Batch
from ..batching.meter import Meter
from ..sampling.schedule import Position

Row = dict[str, np.ndarray]


class Feed:
    """A source that the engine calls once an epoch. It keeps an error, which the engine would turn into text."""

    def __init__(self, rows: Callable[[Position], Iterator[Batch]], start: Position) -> None:
        self._rows = rows
        self._start = start
        self.error: Exception | None = None
        self.positions: collections.deque[Position] = collections.deque()  # where its rows are whole batches

    def __call__(self) -> Iterator[Batch]:
        try:
            yield from self._rows(self._start)
        except Exception as error:
            self.error = error
            raise
        self._start = self._start.next_epoch()

    def dataset(self, columns: list[str]) -> ds.Dataset:
        return ds.GeneratorDataset(self, columns, shuffle=False, python_multiprocessing=False)


def plain_batches(
    batches: Batches, start: Position, note: Callable[[Position], None] | None = None, meter: Meter | None = None
) -> Generator[Batch, None, None]:
    with contextlib.closing((meter or Meter()).timed(batches.open(start))) as stream:
        for batch, position in stream:
            if note:
                note(position)
            yield batch


class EngineBatches(Batches):
    """It keeps one iterator from pass to pass: a new one would replay a seeded engine's order and random numbers."""

    _kept: tuple[Position, Any, Feed | None] | None = None

    @abstractmethod
    def build(self, start: Position) -> tuple[ds.Dataset, Feed | None]:
        """The dataset must not refer to `self`: the engine's references are hidden from the garbage collector."""

    @abstractmethod
    def batch(self, row: Row, epoch: int) -> Batch | None: ...

    def after(self, start: Position, steps: int) -> Position:
        return self.timeline.advance(start, steps)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": None}

    def peek(self, start: Position) -> Pass:
        return self.open(start, keep=False)

    def open(self, start: Position, keep: bool = True) -> Pass:
        kept = vars(self).pop("_kept", None) if keep else None
        if kept and kept[0] == start:
            _, iterator, feed = kept
        else:
            dataset, feed = self.build(start)
            # The engine takes an initial step only in a run of a stated length.
            epochs = 2**31 - 1 if dataset.get_init_step() else -1
            iterator = dataset.create_dict_iterator(num_epochs=epochs, output_numpy=True)
        del kept
        try:
            step = 0
            following = next(iterator, None)
            while (row := following) is not None:
                step = step + 1
                following = next(iterator, None)
                if feed and feed.positions:
                    after = feed.positions.popleft()
                else:
                    after = self.after(start, step)
                if following is None and keep:
                    self._kept = start.next_epoch(), iterator, feed
                if (batch := self.batch(row, start.epoch)) is not None:
                    yield batch, start.next_epoch() if following is None else after
        except RuntimeError:
            if feed and feed.error:
                raise feed.error from None
            raise
        finally:
            if not (self._kept and self._kept[1] is iterator):
                iterator.stop()


class DerivedBatches(EngineBatches):
    """A loader's batches after an operation that keeps their number and order."""

    def __init__(self, inner: Batches, operation: operator.methodcaller) -> None:
        self.inner = inner
        self._operation = operation
        super().__init__(inner.timeline, inner.options, self.build(Position())[0].get_col_names(), inner.mixup)

    def build(self, start: Position) -> tuple[ds.Dataset, Feed]:
        positions: collections.deque[Position] = collections.deque()
        feed = Feed(functools.partial(plain_batches, self.inner, note=positions.append), start)
        feed.positions = positions
        return self._operation(feed.dataset(self.inner.columns)), feed

    def batch(self, row: Row, epoch: int) -> Batch:
        return tuple(row[name] for name in self.columns)
