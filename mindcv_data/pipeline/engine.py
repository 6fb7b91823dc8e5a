"""Passes that go through MindSpore's engine."""

import contextlib
import functools
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator
from typing import Any

import mindspore.dataset as ds
import numpy as np

from ..sampling.schedule import Place
from .batches import Batch, Batches, Pass

Row = dict[str, np.ndarray]


class Feed:
    """A source that the engine calls once an epoch. It keeps an error, which the engine would turn into text."""

    def __init__(self, rows: Callable[[Place], Generator[Batch, None, None]], place: Place) -> None:
        self._rows, self._place = rows, place
        self.error: Exception | None = None

    def __call__(self) -> Iterator[Batch]:
        try:
            yield from self._rows(self._place)
        except Exception as error:
            self.error = error
            raise
        self._place = self._place.next_epoch()

    def dataset(self, columns: list[str]) -> Any:
        return ds.GeneratorDataset(self, columns, shuffle=False, python_multiprocessing=False)


def plain_batches(batches: Batches, place: Place) -> Generator[Batch, None, None]:
    with contextlib.closing(batches.open(place)) as stream:
        for batch, _ in stream:
            yield batch


class Engine:
    """Keeps one iterator from pass to pass: a new one would replay a seeded engine's order and random numbers."""

    def __init__(self) -> None:
        self._kept: tuple[Place, Any, Feed | None] | None = None

    def rows(
        self, place: Place, build: Callable[[Place], tuple[Any, Feed | None]]
    ) -> Generator[tuple[Row, bool], None, None]:
        """The rows of one pass, each with whether it is the last."""
        kept, self._kept = self._kept, None
        if kept and kept[0] == place:
            _, iterator, feed = kept
        else:
            dataset, feed = build(place)
            iterator = dataset.create_dict_iterator(num_epochs=-1, output_numpy=True)
        del kept
        try:
            row = next(iterator, None)
            while row is not None:
                following = next(iterator, None)
                if following is None:
                    self._kept = place.next_epoch(), iterator, feed
                yield row, following is None
                row = following
        except RuntimeError:
            if feed and feed.error:
                raise feed.error from None
            raise
        finally:
            if not (self._kept and self._kept[1] is iterator):
                iterator.stop()


class EngineBatches(Batches):
    """Subclasses say how to build the engine's dataset, and what to make of its rows."""

    @abstractmethod
    def _build(self, place: Place) -> tuple[Any, Feed | None]:
        """The dataset must not refer to `self`: the engine's references are hidden from the garbage collector."""

    @abstractmethod
    def _batch(self, row: Row, epoch: int) -> Batch | None: ...

    @functools.cached_property
    def _engine(self) -> Engine:
        return Engine()

    def open(self, place: Place) -> Pass:
        return self._through(self._engine, place)

    def peek(self, place: Place) -> Pass:
        return self._through(Engine(), place)

    def _through(self, engine: Engine, place: Place) -> Pass:
        with contextlib.closing(engine.rows(place, self._build)) as rows:
            for step, (row, last) in enumerate(rows, 1):
                if (batch := self._batch(row, place.epoch)) is not None:
                    yield batch, place.next_epoch() if last else self.advance(place, step)


class DerivedBatches(EngineBatches):
    """A loader's batches after an operation that keeps their number and order."""

    def __init__(self, inner: Batches, operation: Callable[[Any], Any]) -> None:
        self._inner, self._operation, self.settings = inner, operation, inner.settings
        self.columns = self._build(Place())[0].get_col_names()

    def _build(self, place: Place) -> tuple[Any, Feed]:
        feed = Feed(functools.partial(plain_batches, self._inner), place)
        return self._operation(feed.dataset(self._inner.columns)), feed

    def _batch(self, row: Row, epoch: int) -> Batch:
        return tuple(row[name] for name in self.columns)

    def steps(self) -> int:
        return self._inner.steps()

    def advance(self, place: Place, steps: int) -> Place:
        return self._inner.advance(place, steps)

    def identity(self) -> dict[str, Any]:
        return self._inner.identity()
