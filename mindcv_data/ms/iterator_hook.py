"""Moves a dataset to its next epoch from one of MindSpore's iterators to the next.

Each iterator works on a deep copy of the dataset, so by itself each would replay the same epoch.
"""

import collections
import copy
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import mindspore as ms
import mindspore.dataset as ds
from mindspore.dataset.engine import datasets as engine
from mindspore.dataset.engine import iterators

from ..base.errors import ConfigError, NotSerialisableError
from ..base.mindspore_settings import mindspore_seed
from ..batching.cursor import is_a_look, ranks_may_differ, uncounted_steps
from . import counting, stack, tree
from .sink import DeviceQueue, require_numbers
from .tree_checks import check_split, check_tree

# These give the same rows whatever the order of their input.
_ORDER_BLIND = (
    *(engine.MapDataset, engine.FilterDataset, engine.ProjectDataset, engine.RenameDataset),
    *(engine.ConcatDataset, engine.RepeatDataset, engine.ShuffleDataset),
)


class IteratorHook:
    """An attribute of our datasets, samplers and loaders. Its `__deepcopy__` detects a new iterator."""

    def __init__(self) -> None:
        # For the engine's copy: how far earlier iterators have moved it on, and how far it must shuffle by itself.
        self.epochs_passed = 0
        self.shuffle_window = 0
        # One for each chain of operations, so that a pass over `loader.take(1)` moves nothing else.
        self._histories: dict[object, _History] = collections.defaultdict(_History)

    def __deepcopy__(self, memo: dict[Any, Any]) -> "IteratorHook":
        if IteratorHook not in memo:  # the first of a tree's hooks acts for all
            memo[IteratorHook] = self._on_copy()
        copied = IteratorHook()
        copied.epochs_passed, windows = memo[IteratorHook]
        copied.shuffle_window = windows.get(self, 0)
        copied._histories = copy.deepcopy(self._histories)
        return copied

    def _on_copy(self) -> tuple[int, dict["IteratorHook", int]]:
        _refuse_unsafe_copies()
        consumer = _current_consumer()
        # `_begin` may ask for the dataset's size, for which MindSpore makes one more copy.
        if consumer is None or stack.running(IteratorHook, "consumer"):
            return 0, {}
        return self._begin(consumer)

    def _begin(self, consumer: "_Consumer") -> tuple[int, dict["IteratorHook", int]]:
        nodes = tree.nodes(consumer.root)
        chain = tuple((type(node).__name__, getattr(node, "count", None)) for node in nodes)
        passes = self._histories[chain].begin(consumer)
        repeats = [max(1, node.count) for node in nodes if isinstance(node, engine.RepeatDataset)]
        return passes * math.prod(repeats), _shuffle_windows(consumer.root) if passes else {}


class _Consumer(NamedTuple):
    """Who is about to take rows: an iterator, or else a queue to the device."""

    root: ds.Dataset
    iterator: iterators.Iterator | None = None
    queued_epochs: int = 0


def _current_consumer() -> _Consumer | None:
    """None for a copy of the user's, for a question such as the size, and for a loader's queue, which counts itself."""
    if sending := stack.running(engine.TransferDataset, "num_epochs"):
        queue = sending["self"]
        if not isinstance(queue, DeviceQueue):
            return _Consumer(queue.children[0], queued_epochs=sending["num_epochs"])
        if not queue.is_filling:
            raise stack.unsupported("it starts a queue without calling send")
        return None
    making = stack.running(iterators.Iterator, "dataset")
    if making:
        return _Consumer(making["dataset"], making["self"])
    return None


def _refuse_unsafe_copies() -> None:
    if stack.running(ds.Dataset, "filename"):
        raise NotSerialisableError(
            "a dataset or loader of mindcv_data cannot be serialised, as its order is made in Python. Keep its YAML "
            "config and the loader's state_dict() instead."
        )
    if splitting := stack.running(ds.Dataset, "sizes", "randomize"):
        check_split(splitting["self"], splitting["randomize"])


def _shuffle_windows(root: ds.Dataset) -> dict[IteratorHook, int]:
    """Under a seed, MindSpore's `shuffle` permutes alike for each new iterator, so its input must change."""
    if mindspore_seed() is None:
        return {}
    windows = {}
    for path in tree.paths(root):
        shuffles = [node for node in path if isinstance(node, engine.ShuffleDataset | engine.ConcatDataset)]
        shuffle = next(filter(tree.reshuffles, reversed(shuffles)), None)
        leaf = path[-1]
        if shuffle is None or leaf.children or tree.reshuffles(leaf) or not tree.owners(leaf):
            continue
        between = path[path.index(shuffle) : -1]
        if hasattr(leaf, "_order") or not all(isinstance(node, _ORDER_BLIND) for node in between):
            raise ConfigError(
                "under a seed, shuffle would give this iterator the same order as the last. Keep one iterator for all "
                "epochs, or make the dataset with shuffle=True."
            )
        if isinstance(shuffle, engine.ShuffleDataset):
            window = shuffle.buffer_size
        else:
            window = leaf.get_dataset_size()
        windows[tree.owners(leaf)[0]._iterator_hook] = window
    return windows


class _Progress(NamedTuple):
    """Where an iterator is."""

    epoch: int = 0
    taken: int = 0  # rows of that epoch
    abandoned: int = 0  # passes before this one, since the last that was finished


class _History:
    """The passes over one chain of operations."""

    def __init__(self) -> None:
        self._settings: list[object] = []  # what the user had set when the counting began
        self._finished = 0
        self._latest = _Progress()  # of the iterator that took a row last
        self._is_lost = False

    def begin(self, consumer: _Consumer) -> int:
        """The epoch that a new consumer starts in."""
        root = consumer.root
        check_tree(root)
        if consumer.iterator is None:
            require_numbers(copy.copy(root))  # asking adds attributes, and the root is in the middle of being copied
        self._follow_settings(root)
        if self._is_lost and consumer.queued_epochs >= 0:
            raise uncounted_steps("set_epoch")
        self._follow_trainer(root)
        self._leave_abandoned_pass(root)
        start = self._latest
        if consumer.iterator is not None:
            counting.wrap_rows(consumer.iterator, _RowCounter(self, start))
        elif (helper := counting.sending_helper()) is not None:
            counting.wrap_sinks(helper, _SinkCounter(self, root, start.epoch))
        elif consumer.queued_epochs > 0:
            self.report(_Progress(start.epoch + consumer.queued_epochs), self._settings)
        else:
            self._is_lost = True
        return start.epoch

    def report(self, progress: _Progress, settings: list[object]) -> None:
        if settings is self._settings and progress.epoch >= self._finished:
            self._latest = progress
            if not progress.taken:
                self._finished = progress.epoch

    def _restart_at(self, epoch: int) -> None:
        self._finished = epoch
        self._latest = _Progress(epoch)
        self._is_lost = False

    def _follow_settings(self, root: ds.Dataset) -> None:
        settings = [order.setting for order in tree.orders(root)]
        if settings != self._settings:
            self._settings = settings
            self._restart_at(0)

    def _follow_trainer(self, root: ds.Dataset) -> None:
        call = stack.training_call(root)
        for sharding in tree.shardings(root):
            sharding.check(training=call is not None)
        if root.children and root.get_init_step() and any(hasattr(leaf, "_order") for leaf in tree.leaves(root)):
            raise ConfigError("set_init_step would skip in the wrong epoch here. Call it on the loader itself.")
        if call is None:
            return
        if _tolerates_faults(call) and self._latest != _Progress():
            raise _cannot_recover()
        if epoch := _initial_epoch(call):
            self._restart_at(epoch)

    def _leave_abandoned_pass(self, root: ds.Dataset) -> None:
        epoch, taken, abandoned = self._latest
        if not taken:
            return
        if tree.knows_its_length(root):
            length = root.get_dataset_size()
        else:
            length = math.inf
        sharded = any(sharding.has_several_ranks() for sharding in tree.shardings(root))
        if 1 < taken == length:  # a loop over `range(len(dataset))` never asks for the row after the last
            self._restart_at(epoch + 1)
        elif not tree.varies(root):
            self._latest = _Progress(epoch)
        elif not abandoned and (sharded or is_a_look(taken, length)):
            self._latest = _Progress(epoch, abandoned=1)
        elif sharded:
            raise ranks_may_differ()
        else:
            self._latest = _Progress(epoch + 1, abandoned=abandoned + 1)


def _initial_epoch(call: stack.Locals) -> int:
    """The epoch that `Model.train(initial_epoch=...)` stands for, or 0 if the user has said where to be."""
    root = call["train_dataset"]
    if not call["initial_epoch"] or root.get_init_step() or any(order.setting for order in tree.orders(root)):
        return 0
    # The engine cannot begin inside an epoch, so it takes the one after.
    return math.ceil(call["initial_epoch"] * stack.steps_of_an_epoch(call) / root.get_dataset_size())


def _tolerates_faults(call: stack.Locals) -> bool:
    if isinstance(call["callbacks"], list):
        callbacks = call["callbacks"]
    else:
        callbacks = [call["callbacks"]]
    return any(isinstance(callback, ms.train.TrainFaultTolerance) for callback in callbacks)


def _cannot_recover() -> ConfigError:
    return ConfigError(
        "this run goes back to an earlier step, which MindSpore's operations on top of the data cannot follow. Give "
        "Model.train what create_loader returns, or do without Model.build."
    )


class _RowCounter:
    """Wraps one iterator's `__next__` to count rows."""

    def __init__(self, history: _History, start: _Progress) -> None:
        self._report = functools.partial(history.report, settings=history._settings)
        self._progress = start

    def __call__(self, next_row: Callable[[], Any]) -> Any:
        try:
            row = next_row()
        except StopIteration:
            self._move(_Progress(self._progress.epoch + 1))
            raise
        self._move(self._progress._replace(taken=self._progress.taken + 1))
        return row

    def _move(self, progress: _Progress) -> None:
        self._progress = progress
        self._report(progress)


class _SinkCounter:
    """Wraps one helper's sinks to count steps."""

    def __init__(self, history: _History, root: ds.Dataset, epoch: int) -> None:
        self._report = functools.partial(history.report, settings=history._settings)
        self._root = root
        self._epoch = epoch
        self._init_step = root.get_init_step()
        self._steps = 0

    def __call__(self, runs: list[Any], steps_per_run: int) -> Iterator[Any]:
        call = stack.training_call(self._root)
        # After `Model.build`, the queue was filled before anyone knew where the run would start.
        starts_elsewhere = call and not self._steps and _initial_epoch(call) not in (0, self._epoch)
        if starts_elsewhere or self._root.get_init_step() != self._init_step:
            raise _cannot_recover()
        for inputs in runs:
            self._steps += steps_per_run
            # The next queue cannot begin inside an epoch, so it takes the one after.
            self._report(_Progress(self._epoch + math.ceil(self._steps / self._root.get_dataset_size())))
            yield inputs
