"""Loaders over MindSpore datasets that we did not make, or that have been changed since."""

import copy
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import mindspore.dataset as ds
import numpy as np

from ..errors import ConfigError
from ..launcher import current_world
from ..loader.collation import Batch, Collation
from ..loader.options import LoaderOptions
from ..sampling.draws import derive_key
from ..sampling.plan import resolve_seed
from ..sampling.schedule import Bookmark
from ..sources.schema import IMAGE, LABEL
from ..transforms.program import compile_program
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
        return int(batched.get_dataset_size())

    def steps(self) -> int:
        return self._steps

    def advance(self, start: Bookmark, steps: int) -> Bookmark:
        return Bookmark(start.epoch, start.offset + steps)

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
        self._dataset, self._label = dataset, LABEL if LABEL in names else "fine_label"
        self._keyed = next((name for name in names if name != IMAGE), IMAGE)
        stored = [LABEL if name == self._label else name for name in names if name != "coarse_label"]
        self._program = compile_program(options.transform, options.separate and options.is_training)
        self._collation = Collation(options, self._program, stored, lambda by_reading: _num_classes(dataset))
        super().__init__(_OwnOrder(dataset, options), options, self._collation.columns, self._collation.mixup)
        self.samplers, self._seed = list(_our_samplers(dataset)), resolve_seed(None)

    def build(self, start: Bookmark) -> tuple[ds.Dataset, None]:
        for sampler in self.samplers:
            sampler.set_epoch(start.epoch)
        ranks = [current_world().rank, *(sampler.plan.world.rank for sampler in self.samplers)]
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


def _needs_our_dataset(what: str) -> ConfigError:
    return ConfigError(
        f"{what} needs a dataset straight from create_dataset, from_samples, from_arrays or split_dataset, and a fixed "
        "batch_size. Pass your own operations in transform, not through map."
    )


def _add_key(stream: int, counter: Iterator[int], value: np.ndarray) -> Batch:
    return value, np.array(derive_key(stream, next(counter)), np.uint64)


def _our_samplers(dataset: ds.Dataset) -> Iterator[PlanSampler]:
    if isinstance(getattr(dataset, "sampler", None), PlanSampler):
        yield dataset.sampler
    for child in dataset.children:
        yield from _our_samplers(child)


def _num_classes(dataset: ds.Dataset) -> int | None:
    """MindSpore's operations forget what a dataset of ours knew."""
    below = dataset
    while not hasattr(below, "info") and len(below.children) == 1:
        below = below.children[0]
    return (below if hasattr(below, "info") else dataset).num_classes()
