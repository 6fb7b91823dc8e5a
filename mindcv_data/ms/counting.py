"""Counts what a consumer has taken. MindSpore reads far ahead and reports nothing, so its iterators are wrapped."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import mindspore as ms

from . import stack


def wrap_rows(iterator: Any, counted: Callable[[Callable[[], Any]], Any]) -> None:
    """From now on `next(iterator)` calls `counted` with the original `__next__`."""
    _wrap(iterator, "__next__", lambda iterator, original: counted(original))


def wrap_sinks(helper: ms.DatasetHelper, counted: Callable[[list[Any], int], Iterator[Any]]) -> None:
    """From now on a loop over the helper, which is one sink, goes through `counted`.

    That gets the inputs of each run of the network, and the steps that one run takes.
    """

    def one_sink(helper: ms.DatasetHelper, original: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        if stack.is_building():
            return original()
        # In graph mode one run of the network is a compiled loop of many steps.
        steps_per_run = helper.sink_size() if is_graph_mode() else 1
        return counted(list(original()), steps_per_run)

    _wrap(helper, "__iter__", one_sink)


def sending_helper() -> ms.DatasetHelper | None:
    """The helper that is starting a queue. There is none under `ms.data_sink` or a direct `send`."""
    call = stack.running(ms.DatasetHelper, "dataset")
    if call is None and stack.running(ms.train.Model, "dataset_sink_mode"):
        raise stack.unsupported("Model sends batches to the device without a DatasetHelper")
    return call and call["self"]


def is_graph_mode() -> bool:
    return ms.get_context("mode") == ms.GRAPH_MODE


def _wrap(instance: Any, method: str, wrapper: Callable[[Any, Callable[[], Any]], Any]) -> None:
    # Python looks such methods up on the class, so the instance gets a subclass.
    if not hasattr(instance, "_mindcv_data_wrapper"):
        instance.__class__ = _wrapping_subclass(instance.__class__, method)
    instance._mindcv_data_wrapper = wrapper


@functools.cache
def _wrapping_subclass(kind: type, method: str) -> type:
    def wrapped(self: Any) -> Any:
        return self._mindcv_data_wrapper(self, functools.partial(getattr(kind, method), self))

    return type(kind.__name__, (kind,), {method: wrapped})
