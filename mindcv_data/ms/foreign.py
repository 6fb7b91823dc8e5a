"""Loaders over MindSpore datasets that we did not make, or that have been changed since."""

import contextlib
import copy
import functools
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import mindspore.dataset as ds
import numpy as np

from ..errors import ConfigError, DataWarning
from ..launcher import data_world
from ..loader.collation import Batch, Collation
from ..loader.options import LoaderOptions
from ..loader.runner import Pass
from ..sampling.draws import derive_key
from ..sampling.plan import resolve_seed
from ..sampling.schedule import Bookmark
from ..sources.schema import IMAGE, LABEL
from ..transforms.program import compile_program
from . import private
from .engine import EngineBatches, Row
from .mapping import KEY_COLUMN, collate_row, map_and_batch
from .samplers import PlanSampler


class _OwnOrder:
    """The Timeline of a dataset whose order we do not know. A bookmark's offset counts steps."""

    def __init__(self, dataset: ds.Dataset, options: LoaderOptions) -> None:
        self._dataset, self._options = dataset, options

    @functools.cached_property
    def _steps(self) -> int:
        batched = _detached(self._dataset).batch(self._options.batch_size, self._options.drop_remainder)
        return 0 if _is_empty(self._dataset) else int(batched.get_dataset_size())

    def steps(self) -> int:
        return self._steps

    def advance(self, start: Bookmark, steps: int) -> Bookmark:
        epochs, offset = divmod(start.offset + steps, self.steps())
        return Bookmark(start.epoch + epochs, offset)

    def steps_left(self, start: Bookmark) -> int:
        return self.steps() - start.offset

    def ends_short(self) -> bool:
        size = self._options.batch_size
        return not self._options.drop_remainder and (callable(size) or self._dataset.get_dataset_size() % size > 0)

    def identity(self) -> dict[str, Any]:
        raise _needs_our_dataset("saving or restoring a place")


class ForeignBatches(EngineBatches):
    def __init__(self, dataset: ds.Dataset, options: LoaderOptions) -> None:
        for name in ("in_memory", "padded", "with_index", "on_error"):
            if getattr(options, name) not in (None, False, "raise"):
                raise _needs_our_dataset("pad_eval" if name == "padded" else name)
        names = dataset.get_col_names()
        if IMAGE not in names:
            raise ConfigError(f"the dataset has the columns {names}. Rename one to 'image', and any target to 'label'.")
        dataset = dataset if options.is_training else _each_once(dataset)
        self._dataset, self._label = dataset, LABEL if LABEL in names else "fine_label"
        self._keyed = next((name for name in names if name != IMAGE), IMAGE)
        stored = [LABEL if name == self._label else name for name in names if name != "coarse_label"]
        self._program = compile_program(options.transform, options.separate and options.is_training)
        self._collation = Collation(options, self._program, stored, lambda by_reading: _num_classes(dataset))
        super().__init__(_OwnOrder(dataset, options), options, self._collation.columns, self._collation.mixup)
        self.samplers, self._seed = _our_samplers(dataset), resolve_seed(None)

    def open(self, start: Bookmark, keep: bool = True) -> Pass:
        if _is_empty(self._dataset):
            return
        with contextlib.closing(super().open(Bookmark(start.epoch), keep)) as stream:
            yield from itertools.islice(stream, start.offset, None)

    def after(self, start: Bookmark, steps: int) -> Bookmark:
        return Bookmark(start.epoch, steps)  # `advance` would need the number of steps, and so perhaps a whole pass

    def build(self, start: Bookmark) -> tuple[ds.Dataset, None]:
        for sampler in self.samplers:
            sampler.set_epoch(start.epoch)
        ranks = [data_world().rank, *(sampler.plan.world.rank for sampler in self.samplers)]
        stream = derive_key(self._seed, start.epoch, *ranks, getattr(self._dataset, "shard_id", None) or 0)
        add_key = functools.partial(_add_key, stream, itertools.count())
        keyed = _detached(self._dataset).map(add_key, [self._keyed], [self._keyed, KEY_COLUMN], num_parallel_workers=1)
        return map_and_batch(keyed, self._program, self.options, self.options.drop_remainder), None

    def batch(self, row: Row, epoch: int) -> Batch | None:
        if self._label in row:
            row[LABEL] = row.pop(self._label)
        return collate_row(self._program, self._collation, row, epoch)


def _detached(dataset: ds.Dataset) -> ds.Dataset:
    top = copy.copy(dataset)
    top.parent = []  # a node may have one parent only, and the user's stays theirs
    return top


def _each_once(dataset: ds.Dataset) -> ds.Dataset:
    """For evaluation: without the padding and the repeats that our samplers add for training."""
    for node in private.nodes(dataset):
        sampler = getattr(node, "sampler", None)
        if isinstance(sampler, ds.DistributedSampler) and sampler.num_shards > 1:
            message = "MindSpore's sharding may repeat samples to even out ranks. For exact evaluation use our own."
            warnings.warn(f"{message} from_samples and create_dataset take num_shards.", DataWarning, stacklevel=1)
    if not any(copy.copy(sampler).each_once() for sampler in _our_samplers(dataset)):
        return dataset
    dataset = copy.deepcopy(_detached(dataset))
    for node in private.nodes(dataset):
        node.dataset_size = None
    for sampler in _our_samplers(dataset):
        sampler.each_once()
    return dataset


def _is_empty(dataset: ds.Dataset) -> bool:
    """The engine refuses a sampler that gives nothing."""
    lengths = list(map(len, _our_samplers(dataset)))
    return bool(lengths) and not any(lengths)


def _needs_our_dataset(what: str) -> ConfigError:
    return ConfigError(
        f"{what} needs a dataset straight from create_dataset, from_samples, from_arrays or split_dataset, and a fixed "
        "batch_size. Pass your own operations in transform, not through map."
    )


def _add_key(stream: int, counter: Iterator[int], value: np.ndarray) -> Batch:
    return value, np.array(derive_key(stream, next(counter)), np.uint64)


def _our_samplers(dataset: ds.Dataset) -> list[PlanSampler]:
    samplers = (getattr(node, "sampler", None) for node in private.nodes(dataset))
    return [sampler for sampler in samplers if isinstance(sampler, PlanSampler)]


def _num_classes(dataset: ds.Dataset) -> int | None:
    """MindSpore's operations forget what a dataset of ours knew."""
    below = dataset
    while not hasattr(below, "info") and len(below.children) == 1:
        below = below.children[0]
    return (below if hasattr(below, "info") else dataset).num_classes()
