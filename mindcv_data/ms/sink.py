"""Sink mode: batches go to the device through a queue, and the trainer only says when it runs the network."""

import math
from collections.abc import Iterator, Sequence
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
        require_numbers(loader)
        super().__init__(loader, send_epoch_end, create_data_info_queue, queue_name)
        self._loader = loader
        self._reports_shapes = create_data_info_queue  # through `get_data_info`, once for each batch
        # Asked now, since MindSpore ends any iterator that the queue makes while a size is being worked out.
        self._ends_short = loader._batches.timeline.ends_short()
        self._epochs = -1
        self._head: Position | None = None  # the queue's next batch; None while it holds none
        self._in_use = False
        self._is_counted = False
        self.is_filling = False

    def send(self, num_epochs: int = -1) -> None:
        cursor = self._loader._cursor
        timeline = self._loader._batches.timeline
        helper = counting.sending_helper()
        if call := stack.running_function(ms.data_sink):
            self._check_data_sink(call["input_signature"])
        self._epochs = num_epochs
        self._is_counted = helper is not None
        self._prepare_loader()
        self._fill()
        if helper is not None:
            counting.wrap_sinks(helper, self._count_sink)
        elif num_epochs > 0:
            cursor.begin_at(timeline.advance(cursor.start, num_epochs * timeline.steps()))
        else:
            cursor.is_lost = True

    def get_data_info(self) -> Any:
        """The types and shapes of the next batch. MindSpore asks before a sink of one step, to choose its graph."""
        if self._is_counted:
            # A queue that was refilled after this answer would give each shape one step late.
            self._follow_loader()
            self._expect_short_batch()
        return super().get_data_info()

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
        self._check_connected_network()
        self._follow_loader()
        first = cursor.start
        steps = self._steps_to_take(len(runs) * steps_per_run, steps_per_run)
        try:
            for inputs in runs[: steps // steps_per_run]:
                self._follow_loader()
                self._in_use = True
                self._head = timeline.advance(cursor.start, steps_per_run)
                cursor.begin_at(self._head)
                yield inputs
        except GeneratorExit:
            self._in_use = False
            self._head = None  # the device may or may not have taken the last batch
            if not self._loader._batches.options.is_training and cursor.start.offset:
                cursor.begin_at(first)  # an evaluation that failed starts again
            raise

    def _follow_loader(self) -> None:
        """Make the loader's next batch the queue's next batch."""
        if not self._in_use:  # after `Model.build`, the queue was started long before
            self._prepare_loader()
        if self._head == self._loader._cursor.start:
            return
        if self._in_use:
            raise ConfigError(
                "the loader was moved while the device was taking batches from it. In sink mode call set_epoch, "
                "load_state_dict or restore before train; within a run the epochs move on by themselves."
            )
        self._fill()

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

    def _expect_short_batch(self) -> None:
        """Let a run begin at the short batch.

        MindSpore compiles for the reported shape only where it has noted another before, and else for a full batch.
        """
        steps_left = self._loader._batches.timeline.steps_left(self._loader._cursor.start)
        connection = getattr(self._loader, "__network_aux__", None)
        if self._ends_short and steps_left == 1 and connection is not None:
            vars(connection).setdefault("__shape_type__", "")

    def _check_connected_network(self) -> None:
        """Check the cell in which MindSpore has joined the network to the queue. A user's own `GetNext` is trusted."""
        connection = getattr(self._loader, "__network_aux__", None)
        joined = getattr(connection, "__sink_network__", None)
        if joined is None:
            return
        has_a_graph_for_each_shape = self._reports_shapes and not joined.network.get_inputs()
        if not has_a_graph_for_each_shape:
            _, shapes = joined.info
            self._require_fit(shapes)

    def _check_data_sink(self, signature: Sequence[ms.Tensor | None] | None) -> None:
        if self._reports_shapes:
            return
        self._require_fit([getattr(declared, "shape", None) for declared in signature or [None]])

    def _require_fit(self, shapes: Sequence[Sequence[int] | None]) -> None:
        """Stop unless every batch fits the shapes that the device expects. None is the shape of a full batch."""
        takes_any_rows = all(shape is not None and all(rows < 0 for rows in shape[:1]) for shape in shapes)
        if takes_any_rows or not self._ends_short:
            return
        way_out = "drop_remainder=True" if self._loader._batches.options.is_training else "pad_eval=True"
        raise ConfigError(
            "the last batch of an epoch is short, and this sink takes a fixed number of rows. Pass "
            f"{way_out} to create_loader, or do without sink mode."
        )


def require_numbers(dataset: ds.Dataset) -> None:
    """Stop if a column cannot go to the device. The queue would fail on its own thread, without naming the column."""
    for name, dtype in zip(dataset.get_col_names(), dataset.output_types(), strict=False):
        if dtype.kind in "SU":
            raise ConfigError(
                f"the column {name!r} holds text, and sink mode sends only numbers to the device. Turn it into numbers "
                "with map or with create_loader's target_transform, or leave it out with project."
            )
