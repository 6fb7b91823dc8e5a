"""What becomes of the order when a dataset or loader goes through MindSpore's own operations and iterators.

Each iterator gets a copy of the dataset, so each would replay the same epoch. Here a finished pass moves the next one
on, and whatever still replays or leaks says so.
"""

import collections
import copy
import math
import warnings
from collections.abc import Callable
from typing import Any

import mindspore.dataset as ds
from mindspore.dataset.engine import datasets as engine

from ..errors import ConfigError, DataWarning
from ..loader.cursor import Replays
from ..sampling.plan import mindspore_seed
from . import private


class Lookout:
    """An attribute of our samplers, datasets and loaders, which learns from being copied that a pass begins."""

    def __init__(self) -> None:
        self.epochs_passed = 0  # on a copy: how far earlier passes have moved it on
        self._ledgers: dict[object, _Ledger] = collections.defaultdict(_Ledger)  # by the operations on top of it

    def __deepcopy__(self, memo: dict[Any, Any]) -> "Lookout":
        if private.locals_of("datasets.to_json"):
            raise ConfigError(
                "a dataset or loader of mindcv_data cannot be serialised, as its order is made in Python. Keep its "
                "YAML config and the loader's state_dict() instead."
            )
        if Lookout not in memo:  # the first of a tree's lookouts acts for all
            consumer = private.current_consumer()
            memo[Lookout] = self._begin(consumer) if consumer else 0
        copied = Lookout()
        copied.epochs_passed, copied._ledgers = memo[Lookout], copy.deepcopy(self._ledgers)
        return copied

    def _begin(self, consumer: private.Consumer) -> int:
        if consumer.queue is not None and hasattr(consumer.root, "_follow_sink"):
            consumer.root._follow_sink(consumer)
            return 0
        shape = tuple((type(node).__name__, getattr(node, "count", None)) for node in private.nodes(consumer.root))
        return self._ledgers[shape].begin(consumer)


class _Ledger:
    """The passes over one chain of operations. Each has its own, so a look at `loader.take(1)` moves nothing else."""

    def __init__(self) -> None:
        self._finished = 0
        self._settings: list[object] = []
        self._replays = Replays()
        self._said: set[str] = set()

    def begin(self, consumer: private.Consumer) -> int:
        nodes = private.nodes(consumer.root)
        owners: list[Any] = [owner for node in nodes for owner in (node, getattr(node, "sampler", None))]
        orders = [owner._order_setting() for owner in owners if hasattr(owner, "_order_setting")]
        if orders != self._settings:  # the user has said where to be
            self._finished, self._settings = 0, orders
            self._replays.forget()
        shuffled = any(shuffles for shuffles, *_ in orders)
        self._check(nodes, shuffled)
        if consumer.iterator is not None:
            private.watch(consumer.iterator, _Counter(self, consumer, shuffled, _replays_itself(nodes)))
        repeats = [node.count for node in nodes if isinstance(node, engine.RepeatDataset)]
        return self._finished * math.prod(max(1, count) for count in repeats)

    def _check(self, nodes: list[ds.Dataset], shuffled: bool) -> None:
        reshuffled = any(isinstance(node, engine.ShuffleDataset) for node in nodes)
        if shuffled and any(isinstance(node, engine.SkipDataset) for node in nodes):
            self.say(
                "skip, and split after another operation, leave out other samples in each epoch of shuffled data, so "
                "what was held out leaks in. Hold out with split_dataset first, and resume with load_state_dict."
            )
        joins = [node._sampler for node in nodes if isinstance(node, engine.ConcatDataset)]
        if shuffled and not reshuffled and any(not join.is_shuffled() for join in joins):
            self.say(
                "datasets joined by + or concat come one after the other, not shuffled together. Use concat_datasets."
            )
        drawn = reshuffled or any(node.sampler.is_shuffled() for node in nodes if getattr(node, "sampler", None))
        if drawn and not shuffled and self._finished and mindspore_seed() is not None:
            self.say(
                "under a seed, MindSpore's shuffle and samplers replay the same samples with each new iterator. Keep "
                "one iterator for all epochs, or shuffle with create_dataset(shuffle=True)."
            )

    def say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warnings.warn(message, DataWarning, stacklevel=1)


def _replays_itself(nodes: list[ds.Dataset]) -> bool:
    weighted = any(isinstance(getattr(node, "sampler", None), ds.WeightedRandomSampler) for node in nodes)
    return weighted and mindspore_seed() is not None


class _Counter:
    """Stands around one iterator's `__next__`."""

    def __init__(self, ledger: _Ledger, consumer: private.Consumer, shuffled: bool, replays_itself: bool) -> None:
        self._ledger, self._shuffled, self._replays_itself = ledger, shuffled, replays_itself
        self._epoch, self._settings, self._taken = ledger._finished, ledger._settings, 0
        self._length = consumer.root.get_dataset_size() if consumer.queue is not None else consumer.root.dataset_size
        self._sunk = consumer.queue is not None

    def __call__(self, iterator: Any, advance: Callable[[], Any]) -> Any:
        try:
            row = advance()
        except StopIteration:
            if not self._sunk:
                self._epoch, self._taken = self._epoch + 1, 0
                self._reach(self._epoch)
            raise
        if self._replays_itself and self._epoch:
            self._ledger.say(
                "under a seed, WeightedRandomSampler draws the same samples in every epoch. Pass weights= in its place."
            )
        self._taken += private.steps_a_run(iterator) if self._sunk else 1
        if self._sunk:  # the next run cannot begin inside an epoch, so it takes the one after
            self._reach(self._epoch + math.ceil(self._taken / self._length))
        elif self._shuffled and self._epoch == self._ledger._finished:
            self._ledger._replays.note(self._taken, lambda: self._length or 0)
        return row

    def _reach(self, epoch: int) -> None:
        if self._settings is self._ledger._settings and epoch > self._ledger._finished:
            self._ledger._finished = epoch
            self._ledger._replays.forget()
