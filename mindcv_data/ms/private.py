"""What MindSpore has no public way to tell: who is about to consume a dataset, and how much they take.

It copies a dataset for each consumer and reads far ahead, and calls nothing back. So while it copies one of ours, we
find the consumer on the call stack and watch its `__next__`. Where none is found, nothing is watched.
"""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import mindspore as ms
import mindspore.dataset as ds
import numpy as np

from ..host import reserve_data_cores

_PACKAGE = os.path.dirname(ms.__file__) + os.sep


class Consumer(NamedTuple):
    root: ds.Dataset  # the user's own, not a copy
    iterator: Any  # of rows; in sink mode, of runs of the network. None under `ms.data_sink`
    queue: Any = None  # in sink mode, what sends batches to the device
    epochs: int = -1  # that the queue was asked for


def _frames() -> Iterator[tuple[str, FrameType]]:
    """MindSpore's functions on the stack, the innermost first, as `file.function`."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_filename.startswith(_PACKAGE):
            yield f"{os.path.basename(frame.f_code.co_filename)[:-3]}.{frame.f_code.co_name}", frame
        frame = frame.f_back


def locals_of(*functions: str) -> dict[str, Any] | None:
    """Of the innermost of these that is running."""
    return next((frame.f_locals for name, frame in _frames() if name in functions), None)


def current_consumer() -> Consumer | None:
    builder = next((frame.f_back for name, frame in _frames() if name == "datasets.create_ir_tree"), None)
    if builder is None or builder.f_code.co_name != "__init__":  # a copy of the user's, or a question such as the size
        return None
    if sending := locals_of("datasets.send"):
        helper = locals_of("dataset_helper.__init__") or {}
        return Consumer(sending["self"].children[0], helper.get("self"), sending["self"], sending["num_epochs"])
    making = locals_of("iterators.__init__")
    return Consumer(making["dataset"], making["self"]) if making else None


def watch(iterator: Any, around: Callable[[Any, Callable[[], Any]], Any]) -> None:
    """From now on `next(iterator)` is `around(iterator, the original next)`."""
    if not hasattr(iterator, "_mindcv_data_around"):
        iterator.__class__ = _watched(iterator.__class__)
    iterator._mindcv_data_around = around


@functools.cache
def _watched(kind: Any) -> type:
    def advance(self: Any) -> Any:
        return self._mindcv_data_around(self, functools.partial(kind.__next__, self))

    return type(kind.__name__, (kind,), {"__next__": advance})


def is_graph_mode() -> bool:
    return ms.get_context("mode") == ms.GRAPH_MODE


def steps_a_run(sink_iterator: Any) -> int:
    """In graph mode one run of the network is a compiled loop of many steps."""
    return int(sink_iterator.get_sink_size()) if is_graph_mode() else 1


def nodes(dataset: ds.Dataset) -> list[ds.Dataset]:
    return [dataset, *(node for child in dataset.children for node in nodes(child))]


def has_split_parameters(network: ms.nn.Cell) -> bool:
    """Whether ranks hold different parts of the network, or may."""
    setting = ms.get_auto_parallel_context
    if setting("pipeline_stages") > 1:
        return True
    if setting("parallel_mode") not in ("semi_auto_parallel", "auto_parallel"):
        return False
    layouts = network.parameter_layout_dict.values()  # devices, the axis of each dimension, ..., the optimiser's group
    return not layouts or any(
        layout[5] or any(axis != -1 and (isinstance(axis, list) or layout[0][-1 - axis] > 1) for axis in layout[1])
        for layout in layouts
    )


def follow_core_binding() -> None:
    if ms._c_expression.RuntimeConf.get_instance().is_thread_bind_core_configured():
        reserve_data_cores(_engine_cores())


@functools.cache
def _engine_cores() -> set[int]:
    """The binding is set once and cannot be read back, so ask one of the engine's threads where it runs."""

    def cores() -> Iterator[tuple[np.ndarray]]:
        yield (np.array(list(os.sched_getaffinity(0))),)

    probe = ds.GeneratorDataset(cores, ["cores"], shuffle=False).create_tuple_iterator(num_epochs=1, output_numpy=True)
    return {int(core) for (row,) in probe for core in row}
