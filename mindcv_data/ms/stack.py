"""Finds out which of MindSpore's calls is running, where it offers no override and no callback.

A call is known by the type of its `self` and the names of its arguments, never by the name of its function. If no
method of that type takes those arguments, this MindSpore is one that we cannot follow, and the run stops.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

import mindspore as ms

from ..base.errors import ConfigError

Locals = dict[str, Any]


def unsupported(what: str) -> ConfigError:
    return ConfigError(
        f"mindcv_data cannot follow MindSpore {ms.__version__}: {what}. It could replay an epoch, so it stops. "
        "Upgrade mindcv_data, or use MindSpore 2.7 to 2.10."
    )


def running(kind: type, *arguments: str) -> Locals | None:
    """The variables of the innermost running method of `kind` that takes these arguments."""
    _require_method(kind, arguments)
    for frame in _callers():
        if _takes(frame.f_code, arguments) and isinstance(frame.f_locals.get("self"), kind):
            return frame.f_locals
    return None


def running_function(function: Callable[..., Any]) -> Locals | None:
    """The variables of the innermost running call of one of MindSpore's public functions."""
    code = inspect.unwrap(function).__code__
    for frame in _callers():
        if frame.f_code is code:
            return frame.f_locals
    return None


def mindspore_caller() -> Locals | None:
    """The variables of whoever called the calling function, if that is MindSpore's own code."""
    caller = sys._getframe(2)
    package = caller.f_globals.get("__name__", "").partition(".")[0]
    if package == "mindspore":
        return caller.f_locals
    return None


def training_call(dataset: object) -> Locals | None:
    """The variables of `Model.train` or `Model.fit`, while it takes its batches from this dataset."""
    call = running(ms.train.Model, "train_dataset", "initial_epoch", "callbacks")
    if call is None or call["train_dataset"] is not dataset:
        return None
    in_callback = running(ms.train.Callback, "run_context")
    return None if in_callback else call


def steps_of_an_epoch(call: Locals) -> int:
    """What `epoch` and `initial_epoch` count in a training call: sinks, or passes over the dataset."""
    if not call.keys() >= {"dataset_sink_mode", "sink_size"}:
        raise unsupported("Model.train has no dataset_sink_mode and sink_size")
    if call["dataset_sink_mode"] and call["sink_size"] > 0:
        return int(call["sink_size"])
    return int(call["train_dataset"].get_dataset_size())


def is_building() -> bool:
    """Whether `Model.build` is running. It takes batches only to compile the network."""
    return running(ms.train.Model, "sink_mode") is not None


def _callers() -> Iterator[FrameType]:
    """The frames above the function that asks, innermost first."""
    frame: FrameType | None = sys._getframe(2)
    while frame:
        yield frame
        frame = frame.f_back


def _takes(code: CodeType, arguments: tuple[str, ...]) -> bool:
    return {"self", *arguments} <= set(code.co_varnames[: code.co_argcount])


@functools.cache
def _require_method(kind: type, arguments: tuple[str, ...]) -> None:
    methods = [inspect.unwrap(method) for _, method in inspect.getmembers(kind, inspect.isfunction)]
    if not any(_takes(method.__code__, arguments) for method in methods):
        raise unsupported(f"no method of {kind.__name__} takes {' and '.join(arguments)}")
