"""Runs MindSpore's own sink-mode code on a CPU, where it otherwise falls back to feeding batches from Python.

Only the device is faked: its name, its memory, and the graph that takes batches from there. MindSpore's real queue is
built, sends and is released. A CPU throws away what is sent, so the batches are copied on their way into the queue.

What the queue does only for a device follows `DataQueueOp` in MindSpore's `data_queue_op.cc`.
"""

import collections
import contextlib
import importlib
import threading
from types import SimpleNamespace

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.dataset.engine import datasets
from mindspore.train import dataset_helper, model

_CAPACITY = 3
_DRY_AFTER_SECONDS = 30
_memories = {}  # by the queue's name
_queues = {}  # by name


class _AscendContext:
    def __getattr__(self, name):
        return getattr(ms.context, name)

    def get_context(self, key):
        return "Ascend" if key == "device_target" else ms.get_context(key)


class _DeviceMemory:
    """The batches that have been sent and not yet taken."""

    def __init__(self, limit):
        self._left = limit or float("inf")  # the real queue applies `__total_batch__` after the point where we copy
        self._batches = collections.deque()
        self._infos = collections.deque()  # a queue of its own, which `take` does not shorten
        self._refusal = None
        self._changed = threading.Condition()
        self._closed = False

    def put(self, *batch):
        with self._changed:
            self._changed.wait_for(lambda: self._closed or len(self._batches) < _CAPACITY)
            columns = [np.array(column) for column in batch]
            if any(column.dtype.kind not in "biuf" for column in columns):
                self._refusal = "Invalid datatype, cannot send string, or Python dict to device."
            elif self._left and not self._closed:
                self._left -= 1
                self._batches.append(columns)
                self._infos.append(([column.dtype for column in columns], [list(column.shape) for column in columns]))
            self._changed.notify_all()
        return True

    def take(self):
        return [ms.Tensor(column) for column in self._pop(self._batches)]

    def take_info(self):
        return self._pop(self._infos)

    def _pop(self, queue):
        with self._changed:
            self._changed.wait_for(lambda: queue or self._closed or self._refusal, _DRY_AFTER_SECONDS)
            if self._refusal:
                raise RuntimeError(self._refusal)
            assert queue, "the device would time out: the queue is dry"
            self._changed.notify_all()
            return queue.popleft()

    def close(self):
        with self._changed:
            self._closed = True
            self._batches.clear()
            self._infos.clear()
            self._changed.notify_all()


class _Queue(datasets._ToDevice):
    """The real queue. What it would ask of a device, it asks of the faked memory."""

    def __init__(self, transfer, epochs):
        if transfer.queue_name in _queues:
            _queues[transfer.queue_name].release()
        # Left to the garbage collector, a queue could end on a thread that feeds it, and wait for that thread for ever.
        _queues[transfer.queue_name] = self
        self._has_infos = transfer._create_data_info_queue
        self._memory = _DeviceMemory(getattr(transfer.children[0], "__total_batch__", None))
        _memories[transfer.queue_name] = self._memory
        super().__init__(transfer, epochs)

    def get_data_info(self):
        if not self._has_infos:
            raise RuntimeError("DataInfo queue is not created.")
        return self._memory.take_info()

    def release(self):
        self._memory.close()
        super().release()


def _parse_with_copy(parse):
    def parse_queue(transfer, children):
        copier = ds.GeneratorDataset([0], ["unused"]).filter(_memories[transfer.queue_name].put, None, 1)
        return parse(transfer, [copier.post_parse(copier.parse(children))])

    return parse_queue


class _GetNext:
    def __init__(self, types, shapes, count, queue_name):
        self._shapes, self._queue_name = [list(shape) for shape in shapes], queue_name

    def __call__(self):
        batch = _memories[self._queue_name].take()
        shapes = [list(column.shape) for column in batch]
        if not all(map(_fits, shapes, self._shapes)):
            raise RuntimeError(f"GetNext was compiled for {self._shapes}, and got {shapes}")
        return batch


def _fits(shape, compiled):
    """A length of -1 stands for any length, and the shape [-2] for any shape."""
    if compiled == [-2]:
        return True
    return len(shape) == len(compiled) and all(b in (a, -1) for a, b in zip(shape, compiled, strict=True))


def _run_graph(wrapper):
    """In graph mode the device loops over the steps that it was set up for."""
    graph = ms.get_context("mode") == ms.GRAPH_MODE
    for _ in range(_loop_sizes[wrapper.get_next._queue_name] if graph else 1):
        result = wrapper.construct()
    return result


_loop_sizes = {}  # by the queue's name


def _set_up_device(queue_name, loop_size, *args, **kwargs):
    _loop_sizes[queue_name] = loop_size
    return True


@contextlib.contextmanager
def fake_device(graph):
    data_sink = importlib.import_module("mindspore.train.data_sink")
    mode = ms.get_context("mode")
    with pytest.MonkeyPatch.context() as patch:
        for module in (model, dataset_helper, data_sink):
            patch.setattr(module, "context", _AscendContext())
        patch.setattr(dataset_helper._cell_graph_executor, "init_dataset", _set_up_device)
        patch.setattr(dataset_helper, "P", SimpleNamespace(GetNext=_GetNext))
        patch.setattr(dataset_helper._DataWrapper, "__call__", _run_graph)
        patch.setattr(dataset_helper._DataWrapper, "compile", lambda wrapper: None)
        patch.setattr(data_sink, "ops", SimpleNamespace(GetNext=_GetNext))
        patch.setattr(data_sink, "_set_dataset_mode_config", lambda mode: None)  # it would outlast the test
        patch.setattr(datasets, "_ToDevice", _Queue)
        patch.setattr(datasets.TransferDataset, "parse", _parse_with_copy(datasets.TransferDataset.parse))
        ms.set_context(mode=ms.GRAPH_MODE if graph else ms.PYNATIVE_MODE)
        try:
            yield
        finally:
            ms.set_context(mode=mode)
            while _queues:
                _queues.popitem()[1].release()
            _memories.clear()
