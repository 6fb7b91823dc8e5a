"""Sink mode: batches go to the device through a queue, and the trainer only says when it runs the network."""

import math
from collections.abc import Iterator
from typing import Any, Protocol

import mindspore as ms
import mindspore.dataset as ds
from mindspore.dataset.engine.datasets import TransferDataset

from ..base.errors import ConfigError
from ..batching.batches import Batches
from ..batching.cursor import Cursor
from ..sampling.schedule import Position
from . import counting, stack


class _Loader(Protocol):
    """What the queue uses of the Loader that makes it."""

    _batches: Batches
    _cursor: Cursor

    def _before_pass(self) -> None: ...

    def _recover_at(self, step: int) -> None: ...


class DeviceQueue(TransferDataset):
    """A loader's queue. It moves the loader as the device takes steps, so the next queue starts where this one ended.

    MindSpore copies the queue during `send`, so no attribute may be added after `__init__`.
    """

    def __init__(self, loader: _Loader, send_epoch_end: bool, create_data_info_queue: bool, queue_name: str) -> None:
        super().__init__(loader, send_epoch_end, create_data_info_queue, queue_name)
        self._loader = loader
        self._follows_shapes = create_data_info_queue  # MindSpore then compiles the graph for each batch's shape
        # Asked now, since MindSpore ends any iterator that the queue makes while a size is being worked out.
        self._ends_short = counting.is_graph_mode() and loader._batches.timeline.ends_short()
        self._epochs = -1
        self._head: Position | None = None  # the queue's next batch; None while it holds none
        self._in_use = False
        self.is_filling = False

    def send(self, num_epochs: int = -1) -> None:
        cursor = self._loader._cursor
        timeline = self._loader._batches.timeline
        helper = counting.sending_helper()
        self._epochs = num_epochs
        self._prepare_loader()
        self._fill()
        if helper is not None:
            counting.wrap_sinks(helper, self._count_sink)
        elif num_epochs > 0:
            cursor.begin_at(timeline.advance(cursor.start, num_epochs * timeline.steps()))
        else:
            cursor.is_lost = True

    def __deepcopy__(self, memo: dict[int, Any]) -> "DeviceQueue":
        """The engine's copy of the loader feeds the device, so its waits are the loader's own."""
        copied = self.__safe_deepcopy__(memo)
        copied._loader._cursor.meter = self._loader._cursor.meter
        return copied

    def release(self) -> None:
        self._head = None
        self._in_use = False
        super().release()

    def _reset(self, step: int, dataset_size: int) -> None:
        """Fault recovery goes back to this step of the run."""
        self._loader._recover_at(step)
        self._fill()

    def _prepare_loader(self) -> None:
        self._loader._before_pass()
        self._loader._cursor.hand_to_engine()

    def _fill(self) -> None:
        """Start the queue anew from the loader's place, as MindSpore does between two calls of `train`."""
        self.release()
        self.is_filling = True
        try:
            super().send(self._epochs)
        finally:
            self.is_filling = False
        self._head = self._loader._cursor.start

    def _count_sink(self, runs: list[Any], steps_per_run: int) -> Iterator[Any]:
        cursor = self._loader._cursor
        timeline = self._loader._batches.timeline
        if not self._in_use:  # after `Model.build`, the queue was started long before
            self._prepare_loader()
            self._require_one_shape()
        first = cursor.start
        steps = self._steps_to_take(len(runs) * steps_per_run, steps_per_run)
        try:
            for inputs in runs[: steps // steps_per_run]:
                self._follow_loader()
                self._head = timeline.advance(cursor.start, steps_per_run)
                cursor.begin_at(self._head)
                yield inputs
        except GeneratorExit:
            self._in_use = False
            if not self._loader._batches.options.is_training and cursor.start.offset:
                cursor.begin_at(first)  # an evaluation that failed starts again
            raise

    def _follow_loader(self) -> None:
        if self._head != self._loader._cursor.start:
            if self._in_use:
                raise ConfigError(
                    "the loader was moved while the device was taking batches from it. In sink mode call set_epoch, "
                    "load_state_dict or restore before train; within a run the epochs move on by themselves."
                )
            self._fill()
        self._in_use = True

    def _steps_to_take(self, sink_size: int, steps_per_run: int) -> int:
        """A whole sink, or after a resume inside one, the rest of it."""
        cursor = self._loader._cursor
        timeline = self._loader._batches.timeline
        if cursor.steps_of_run is not None:
            left = sink_size - cursor.steps_of_run % sink_size
        elif sink_size == timeline.steps():
            left = timeline.steps_left(cursor.start)
        else:
            return sink_size
        if left % steps_per_run == 0:
            return left
        if not cursor.is_restored:
            return sink_size
        fitting = math.gcd(left, sink_size)
        raise ConfigError(
            f"the run resumes {left} steps before the end of a sink of {sink_size}, which graph mode cannot shorten. "
            f"Pass sink_size={fitting} to restore and to train, with {sink_size // fitting} times as many epochs, or "
            "train without sink mode."
        )

    def _require_one_shape(self) -> None:
        training = self._loader._batches.options.is_training
        if not self._ends_short or self._follows_shapes or _takes_any_shape(training):
            return
        way_out = "drop_remainder=True" if training else "pad_eval=True"
        raise ConfigError(
            f"the last batch of an epoch is short, and sink mode compiles the graph for one shape. Pass {way_out}."
        )


def _takes_any_shape(training: bool) -> bool:
    """Whether the user has declared dynamic inputs. Outside `Model` we cannot see the network, and trust them."""
    call = stack.running(ms.train.Model, "dataset_sink_mode")
    if call is None or ds.config.get_dynamic_shape():
        return True
    if training:
        network = call["self"].train_network
    else:
        network = call["self"].eval_network
    if network:
        return any(cell.get_inputs() for _, cell in network.cells_and_names())
    return False
