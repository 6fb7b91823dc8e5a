"""Sink mode: batches go to the device through a queue, and the trainer only says when it runs the network."""

import warnings
from collections.abc import Callable
from typing import Any

from mindspore.dataset.engine.datasets import TransferDataset

from ..errors import ConfigError, DataWarning
from ..loader.cursor import Cursor
from ..loader.runner import Batches
from ..sampling.schedule import Bookmark
from . import private


class DeviceQueue(TransferDataset):
    """MindSpore's queue, which tells its loader when it is released or reset."""

    def release(self) -> None:
        if follower := self.children[0]._follower:
            follower._release()

    def _reset(self, step: int, dataset_size: int) -> None:
        if follower := self.children[0]._follower:
            follower._reset(step, dataset_size)


class SinkFollower:
    """Moves a loader's cursor as the device takes steps, so that the next queue starts where this one was left."""

    def __init__(self, batches: Batches, cursor: Cursor, consumer: private.Consumer) -> None:
        self._timeline, self._cursor, self.meter = batches.timeline, cursor, cursor.meter
        self._queue, self._epochs = consumer.queue, consumer.epochs
        self._head: Bookmark | None = cursor.start  # the queue's next batch; None once it is released
        self._used = self.refilling = False
        self._runs_left: int | None = None
        if cursor.blind:
            _warn(
                "the loader could not count the steps of its last sink, so it replays them. Call set_init_step(steps) "
                "first."
            )
        cursor.blind = consumer.iterator is None
        if consumer.iterator is not None:
            private.watch(consumer.iterator, self._around)
        if private.is_graph_mode() and self._timeline.ends_short():
            way_out = "drop_remainder=True" if batches.options.is_training else "pad_eval=True"
            _warn(
                f"the last batch of an epoch is short, and sink mode compiles the graph for one shape. Pass {way_out}."
            )

    def __deepcopy__(self, memo: object) -> "SinkFollower":
        return self

    def _release(self) -> None:
        self._head = None
        TransferDataset.release(self._queue)

    def _reset(self, step: int, dataset_size: int) -> None:
        """Fault recovery goes back to this step of the run."""
        self._cursor.move_to(self._timeline.advance(Bookmark(), step))
        self._refill()

    def _refill(self) -> None:
        # As MindSpore does between two calls of `train`.
        self._release()
        self.refilling = True
        try:
            self._queue.send(self._epochs)
        finally:
            self.refilling = False
        self._head, self._used = self._cursor.start, False

    def _around(self, iterator: Any, advance: Callable[[], Any]) -> Any:
        if not iterator.index:
            self._runs_left = self._short_first_sink(iterator)
        if self._runs_left == iterator.index:
            raise StopIteration
        inputs = advance()
        if self._head != self._cursor.start:
            if self._used and self._head is not None:
                raise ConfigError(
                    "the loader was moved while the device was taking batches from it. In sink mode call set_epoch, "
                    "load_state_dict or restore before train; within a run the epochs move on by themselves."
                )
            self._refill()
        self._head, self._used = self._timeline.advance(self._cursor.start, private.steps_a_run(iterator)), True
        self._cursor.begin_at(self._head)
        return inputs

    def _short_first_sink(self, iterator: Any) -> int | None:
        """After a resume inside one of the trainer's epochs, the runs of the network that finish it."""
        per_run, start = private.steps_a_run(iterator), self._cursor.start
        size, left = per_run * iterator.sink_count, None
        if self._cursor.inside_sink:
            left = size - self._cursor.inside_sink % size
        elif size == self._timeline.steps() and start.offset:
            left = self._timeline.steps_left(start)
        if left is not None and left % per_run:
            if not self._used:
                _warn(
                    f"the run goes on {left} steps before the end of a sink of {size}, which graph mode cannot "
                    f"shorten. The batches are right, but the run is {size - left} steps longer. Choose a sink_size "
                    "that divides the steps done."
                )
            return None
        return left and left // per_run


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=1)
