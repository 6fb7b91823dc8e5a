"""Top-k accuracy and loss in which every sample counts once, over all ranks."""

from collections.abc import Sequence
from typing import Any

import mindspore as ms
import numpy as np

from ..base import checks
from ..base.errors import ConfigError
from ..base.launcher import current_world, data_world
from . import counting


def exact_metrics(
    network: ms.nn.Cell, loss_fn: ms.nn.Cell | None = None, *, top: Sequence[int] = (1, 5)
) -> dict[str, Any]:
    """The arguments of `Model` that make `eval` and `fit` exact over all ranks, with or without `pad_eval`.

    Args:
        network: Gives logits.
        loss_fn: The mean loss of logits and classes, called on the rows that count. The default is cross-entropy.
        top: The k of each top-k accuracy.

    Returns:
        Keyword arguments. `eval` then gives `top1`, `top5`, `loss` and `samples`, the same on every rank.

    Example:
        >>> model = Model(network, loss_fn, optimizer, **exact_metrics(network))
        >>> model.eval(create_loader(dataset, 64, transform=transform, pad_eval=True))["top1"]
    """
    tally = _Tally([checks.whole("top", k, 1) for k in top], loss_fn)
    metrics = {name: _Figure(tally, name) for name in tally.names}
    return {"eval_network": _Evaluation(network), "metrics": metrics, "eval_indexes": [0, 1, 2]}


class _Evaluation(ms.nn.Cell):
    """The network for `Model.eval`. It passes on which rows count."""

    def __init__(self, network: ms.nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self.network = network

    def construct(self, images: ms.Tensor, labels: ms.Tensor, *more: ms.Tensor) -> tuple[ms.Tensor, ...]:
        logits = self.network(images).astype(ms.float32)
        counted = labels
        if labels.ndim != 1 or labels.dtype not in (ms.int32, ms.int64):
            raise ValueError("exact_metrics needs one class a sample. Score other targets in a loop over the loader.")
        for column in more:
            if column.dtype == ms.bool_:
                counted = ms.ops.select(column, labels, ms.ops.zeros_like(labels) - 1)
        # `fit` shows this batch's loss as its own `eval_loss`.
        return ms.ops.cross_entropy(logits, counted, ignore_index=-1), logits, counted


class _Tally:
    """The sums over one evaluation, which all its metrics share."""

    def __init__(self, top: list[int], loss_fn: ms.nn.Cell | None) -> None:
        self._top = top
        self._loss_fn = loss_fn
        self.names = [*(f"top{k}" for k in top), "loss", "samples"]
        self.clear()

    def clear(self) -> None:
        self._sums = np.zeros(len(self.names))
        self._totals: np.ndarray | None = None

    def add(self, logits: np.ndarray, labels: np.ndarray) -> None:
        logits = logits[labels >= 0]
        labels = labels[labels >= 0]
        if not len(labels):
            return
        if labels.max() >= logits.shape[1]:
            raise ConfigError(f"the label {labels.max()} is beyond the network's {logits.shape[1]} classes. Add more.")
        places = (np.argsort(-logits, axis=1, kind="stable") == labels[:, None]).argmax(axis=1)
        if self._loss_fn is None:
            shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
            loss = np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(labels)), labels]
        else:
            loss = self._loss_fn(ms.Tensor(logits), ms.Tensor(labels)).asnumpy()
        self._sums += [*((places < k).sum() for k in self._top), loss.mean() * len(labels), len(labels)]

    def figure(self, name: str) -> float:
        if self._totals is None:
            self._totals = _summed_over_ranks(self._sums)
        total = self._totals[self.names.index(name)]
        samples = self._totals[-1]
        if name == "samples":
            return round(samples / _ranks_with_each_row())
        return total / samples


def _ranks_with_each_row() -> float:
    """The number of ranks whose outputs hold any one sample."""
    setting = ms.get_auto_parallel_context
    ranks = current_world().size
    if counting.is_graph_mode() and setting("parallel_mode") in ("semi_auto_parallel", "auto_parallel"):
        # A parallel graph cuts its outputs over all the ranks of a stage, however `dataset_strategy` cut its inputs.
        return ranks if setting("full_batch") else setting("pipeline_stages")
    return ranks / data_world().size


def _summed_over_ranks(values: np.ndarray) -> np.ndarray:
    if current_world().size == 1:
        return values
    # Collectives carry float32 everywhere, so each value goes as its nearest float32 and what that leaves.
    nearest = values.astype(np.float32)
    gathered = ms.ops.AllGather()(ms.Tensor(np.array([nearest, values - nearest], np.float32)))
    return gathered.asnumpy().sum(axis=0, dtype=np.float64)


class _Figure(ms.train.Metric):
    """One figure of a tally, as a MindSpore metric."""

    def __init__(self, tally: _Tally, name: str) -> None:
        super().__init__()
        self._tally = tally
        self._name = name

    def clear(self) -> None:
        self._tally.clear()

    def update(self, logits: ms.Tensor, labels: ms.Tensor) -> None:
        if self._name == "samples":  # one of the figures adds for all
            self._tally.add(logits.asnumpy(), labels.asnumpy())

    def eval(self) -> float:
        return self._tally.figure(self._name)
