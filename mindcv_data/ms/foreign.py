"""Loaders over MindSpore datasets that we did not make, or that have been changed since."""

import contextlib
import copy
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import mindspore.dataset as ds
import numpy as np

from ..base.errors import ConfigError
from ..base.launcher import Sharding, data_rank
from ..base.mindspore_settings import mindspore_seed
from ..batching.batches import Pass
from ..batching.collation import Batch, Collation
from ..batching.options import LoaderOptions
from ..columns.schema import IMAGE, LABEL
from ..sampling.draws import derive_key
from ..sampling.plan import resolve_seed
from ..sampling.schedule import Position
from ..transforms.modes import refuse_training_list
from ..transforms.program import compile_program
from . import tree
from .engine import EngineBatches, Row
from .mapping import KEY_COLUMN, collate_row, map_and_batch
from .reseeding import reseeded
from .samplers import DistributedSampler, EpochSampler, PlanSampler
from .tree_checks import check_targets_follow, check_tree


class _OwnOrder:
    """The Timeline of a dataset whose order we do not know. A position's offset counts steps."""

    def __init__(self, dataset: ds.Dataset, options: LoaderOptions) -> None:
        self._dataset = dataset
        self._options = options

    @functools.cached_property
    def _steps(self) -> int:
        batched = _detached(self._dataset).batch(self._options.batch_size, self._options.drop_remainder)
        if _is_empty(self._dataset):
            return 0
        return int(batched.get_dataset_size())

    def steps(self) -> int:
        return self._steps

    def known_steps(self) -> float:
        if "_steps" in vars(self) or tree.knows_its_length(self._dataset):
            return self._steps
        return math.inf

    def varies(self) -> bool:
        return tree.varies(self._dataset)

    def spreads_copies(self) -> bool:
        return tree.spreads_copies(self._dataset)

    def shardings(self) -> list[Sharding]:
        return tree.shardings(self._dataset)

    def advance(self, start: Position, steps: int) -> Position:
        epochs, offset = divmod(start.offset + steps, self.steps())
        return Position(start.epoch + epochs, offset)

    def steps_left(self, start: Position) -> int:
        return self.steps() - start.offset

    def ends_short(self) -> bool:
        size = self._options.batch_size
        return not self._options.drop_remainder and (callable(size) or self._dataset.get_dataset_size() % size > 0)

    def identity(self) -> dict[str, Any]:
        raise _needs_our_dataset("saving or restoring a place")


class ForeignBatches(EngineBatches):
    """Batches of any MindSpore dataset, which the engine reads in that dataset's own order."""

    def __init__(self, dataset: ds.Dataset, options: LoaderOptions) -> None:
        for name in ("in_memory", "padded", "with_index", "with_geometry", "pad_boxes", "box_format", "on_error"):
            if getattr(options, name) not in (None, False, "raise"):
                raise _needs_our_dataset("pad_eval" if name == "padded" else name)
        names = dataset.get_col_names()
        if IMAGE not in names:
            raise ConfigError(f"the dataset has the columns {names}. Rename one to 'image', and any target to 'label'.")
        check_tree(dataset)
        if not options.is_training and any(
            one.plan.repeats > 1 or one.plan.weighting for one in _our_samplers(dataset)
        ):
            refuse_training_list(options.transform, "the dataset's repeats or weights")
        dataset = _with_new_weighted_draws(dataset if options.is_training else _each_once(dataset))
        self._dataset = dataset
        self._label = LABEL if LABEL in names else "fine_label"
        self._keyed = next((name for name in names if name != IMAGE), IMAGE)
        stored = [LABEL if name == self._label else name for name in names if name != "coarse_label"]
        self._program = compile_program(options.transform, options.separate and options.is_training)
        if self._program.takes_whole_samples or self._program.samples_a_row > 1:
            raise _needs_our_dataset("a mosaic, like seeded(sample=True),")
        check_targets_follow(dataset, self._program.ops)
        self._collation = Collation(options, self._program, stored, lambda by_reading: _num_classes(dataset))
        super().__init__(_OwnOrder(dataset, options), options, self._collation.columns, self._collation.mixup)
        self._seed = resolve_seed(None)

    def open(self, start: Position, keep: bool = True) -> Pass:
        if _is_empty(self._dataset):
            return
        with contextlib.closing(super().open(Position(start.epoch), keep)) as stream:
            yield from itertools.islice(stream, start.offset, None)

    def after(self, start: Position, steps: int) -> Position:
        return Position(start.epoch, steps)  # `advance` would need the number of steps, and so perhaps a whole pass

    def build(self, start: Position) -> tuple[ds.Dataset, None]:
        ranks = [data_rank(), *(sampler.plan.world.rank for sampler in _our_samplers(self._dataset))]
        stream = derive_key(self._seed, start.epoch, *ranks, getattr(self._dataset, "shard_id", None) or 0)
        add_key = functools.partial(_add_key, stream, itertools.count())
        keyed = _detached(self._dataset).map(add_key, [self._keyed], [self._keyed, KEY_COLUMN], num_parallel_workers=1)
        batches = map_and_batch(keyed, self._program, self.options, self.options.drop_remainder)
        if start.epoch and _replays_in_a_new_iterator(self._dataset):
            batches.set_init_step(start.epoch * self.timeline.steps())
        samplers = [owner for owner in tree.owners(self._dataset) if isinstance(owner, EpochSampler)]
        for sampler in samplers:
            sampler.set_epoch(0 if batches.get_init_step() else start.epoch)
        return batches, None

    def batch(self, row: Row, epoch: int) -> Batch | None:
        if self._label in row:
            row[LABEL] = row.pop(self._label)
        return collate_row(self._program, self._collation, row, epoch)


def _detached(dataset: ds.Dataset) -> ds.Dataset:
    top = copy.copy(dataset)
    top.parent = []  # a node may have one parent only, and the user's stays theirs
    return top


def _independent_copy(dataset: ds.Dataset) -> ds.Dataset:
    copied = copy.deepcopy(_detached(dataset))
    for node in tree.nodes(copied):
        node.dataset_size = None
    return copied


def _population(leaf: ds.Dataset) -> int:
    """The number of samples that a dataset's sampler draws from."""
    whole = _independent_copy(leaf)
    whole.sampler = whole.sampler.child_sampler or ds.SequentialSampler()
    return int(whole.get_dataset_size())


def _replays_in_a_new_iterator(dataset: ds.Dataset) -> bool:
    """Whether MindSpore's own randomness decides the order, and starts from the same seed for each iterator."""
    random_nodes = [node for node in tree.nodes(dataset) if tree.reshuffles(node)]
    if any(tree.owners(node) for node in random_nodes if not node.children):
        return False
    always_seeded = any(isinstance(getattr(node, "sampler", None), ds.DistributedSampler) for node in random_nodes)
    return always_seeded or (bool(random_nodes) and mindspore_seed() is not None)


def _with_new_weighted_draws(dataset: ds.Dataset) -> ds.Dataset:
    """Under a seed, `WeightedRandomSampler` draws the same samples in every epoch, even of one iterator."""

    def weighted(root: ds.Dataset) -> list[ds.Dataset]:
        leaves = tree.leaves(root)
        return [leaf for leaf in leaves if isinstance(getattr(leaf, "sampler", None), ds.WeightedRandomSampler)]

    if not weighted(dataset):
        return dataset
    dataset = _independent_copy(dataset)
    for leaf in weighted(dataset):
        leaf.sampler = reseeded(leaf.sampler, _population(leaf))
    return dataset


def _each_once(dataset: ds.Dataset) -> ds.Dataset:
    """For evaluation: without the padding and the repeats that samplers add for training."""
    pads = any(copy.copy(sampler).each_once() for sampler in _our_samplers(dataset))
    if not pads and not any(map(_unpadded_sampler, tree.leaves(dataset))):
        return dataset
    dataset = _independent_copy(dataset)
    for sampler in _our_samplers(dataset):
        sampler.each_once()
    for leaf in tree.leaves(dataset):
        leaf.sampler = _unpadded_sampler(leaf) or getattr(leaf, "sampler", None)
    return dataset


def _unpadded_sampler(leaf: ds.Dataset) -> DistributedSampler | None:
    """Ours in place of MindSpore's `DistributedSampler`, where that would repeat samples to even out the ranks."""
    sampler = getattr(leaf, "sampler", None)
    sampler = getattr(sampler, "original", sampler)
    if not isinstance(sampler, ds.DistributedSampler) or sampler.offset != -1 or sampler.num_samples:
        return None
    if isinstance(leaf, ds.GeneratorDataset) and not hasattr(leaf.source, "__getitem__"):
        return None  # the engine gives such a source no sampler
    size = _population(leaf)
    if size % sampler.num_shards == 0:
        return None
    if isinstance(leaf, ds.MindDataset):  # it takes no sampler that is written in Python
        raise ConfigError(
            f"MindDataset would repeat some of its {size:,} samples to fill {sampler.num_shards} shards, so evaluation "
            "would count them twice. Open the files with create_dataset."
        )
    unpadded = DistributedSampler(size, sampler.num_shards, sampler.shard_id, sampler.is_shuffled(), pad=False)
    unpadded.child_sampler = leaf.sampler.child_sampler
    return unpadded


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
    samplers = (getattr(leaf, "sampler", None) for leaf in tree.leaves(dataset))
    return [sampler for sampler in samplers if isinstance(sampler, PlanSampler)]


def _num_classes(dataset: ds.Dataset) -> int | None:
    """MindSpore's operations forget what a dataset of ours knew."""
    below = dataset
    while not hasattr(below, "info") and len(below.children) == 1:
        below = below.children[0]
    return (below if hasattr(below, "info") else dataset).num_classes()
