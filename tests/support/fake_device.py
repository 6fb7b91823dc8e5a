"""Runs MindSpore 2.10's own sink-mode code on a CPU, where it otherwise falls back to feeding batches from Python.

Only the device is faked. Its queue is the engine's iterator over the same dataset tree, and GetNext takes from it.
"""

import contextlib
import importlib
from types import SimpleNamespace

import mindspore as ms
import pytest
from mindspore.dataset.engine import datasets, iterators
from mindspore.train import _utils, dataset_helper, model

needs_2_10 = pytest.mark.skipif(not ms.__version__.startswith("2.10"), reason="the faked device follows MindSpore 2.10")
_queues = {}


class _AscendContext:
    def __getattr__(self, name):
        return getattr(ms.context, name)

    def get_context(self, key):
        return "Ascend" if key == "device_target" else ms.get_context(key)


class _Queue:
    """Like the real one it holds a batch ahead, and sends no more than `__total_batch__`."""

    def __init__(self, transfer, epochs):
        self._left = getattr(transfer.children[0], "__total_batch__", None) or float("inf")
        self._rows = iterators.TupleIterator(transfer.children[0], None, epochs, True)
        _queues[transfer.queue_name] = self
        self._fill()

    def _fill(self):
        self._head = None
        for _ in range(2 if self._left else 0):  # the first try may meet the end of an epoch
            try:
                self._head, self._left = next(self._rows), self._left - 1
                return
            except StopIteration:
                pass
            except RuntimeError as error:
                if "EOF" not in str(error):
                    raise
                return

    def pop(self):
        batch = self._head
        assert batch is not None, "GetNext would time out: the queue is dry"
        self._fill()
        return [ms.Tensor(column) for column in batch]

    def send(self):
        pass

    stop_send = continue_send = send

    def release(self):
        self._head = None
        self._rows.stop()

    def get_mbuf_queue_size(self):
        return 1

    def get_data_info(self):
        return [column.dtype for column in self._head], [list(column.shape) for column in self._head]

    def __deepcopy__(self, memo):
        return self


class _GetNext(dataset_helper._DataWrapper):
    def compile(self, *args):
        pass

    def __call__(self):
        graph = ms.get_context("mode") == ms.GRAPH_MODE
        for _ in range(self.steps if graph else 1):
            batch = _queues[self.queue].pop()
            shapes = [list(column.shape) for column in batch]
            if graph and shapes != [list(shape) for shape in self.info[1]]:
                raise RuntimeError(f"GetNext was compiled for {self.info[1]}, and got {shapes}")
            result = self.network(*batch)
        return result


def _with_get_next(network, helper, queue):
    wrapper = _GetNext(network, *helper.types_shapes(), queue)
    wrapper.queue, wrapper.steps = queue, helper.sink_size()
    return wrapper


@contextlib.contextmanager
def fake_device(graph):
    data_sink, before = importlib.import_module("mindspore.train.data_sink"), ms.get_context("mode")
    executor = SimpleNamespace(
        init_dataset=lambda *args, **kwargs: True, get_queue_name=lambda phase: None, set_queue_name=lambda name: None
    )
    with pytest.MonkeyPatch.context() as patch:
        for module in (model, dataset_helper, data_sink):
            patch.setattr(module, "context", _AscendContext())
        for module in (_utils, dataset_helper):
            patch.setattr(module, "_cell_graph_executor", executor)
        patch.setattr(dataset_helper, "offload", SimpleNamespace(check_add_offload_sink_mode=lambda *given: given[2]))
        patch.setattr(dataset_helper, "_generate_network_with_dataset", _with_get_next)
        patch.setattr(data_sink, "ops", SimpleNamespace(GetNext=lambda *given: lambda: _queues[given[3]].pop()))
        patch.setattr(data_sink, "_set_dataset_mode_config", lambda mode: None)
        patch.setattr(datasets, "_ToDevice", _Queue)
        ms.set_context(mode=ms.GRAPH_MODE if graph else ms.PYNATIVE_MODE)
        try:
            yield
        finally:
            ms.set_context(mode=before)
            while _queues:
                _queues.popitem()[1].release()
