"""Reads a tree of MindSpore's operations: which nodes it has, and what orders its rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import mindspore.dataset as ds
from mindspore.dataset.engine import datasets as engine

from ..base.launcher import Sharding

Path = tuple[ds.Dataset, ...]  # from the root down to a node

_WHOLE_SET_SAMPLERS = (ds.RandomSampler, ds.SequentialSampler, ds.WeightedRandomSampler)


class Order(NamedTuple):
    """What one of our samplers or loaders says of itself, through its method `_order`."""

    varies: bool  # from epoch to epoch
    is_training: bool
    setting: object  # changes whenever the user says where to be


def paths(dataset: ds.Dataset) -> Iterator[Path]:
    yield (dataset,)
    for child in dataset.children:
        for path in paths(child):
            yield (dataset, *path)


def nodes(dataset: ds.Dataset) -> list[ds.Dataset]:
    return [path[-1] for path in paths(dataset)]


def leaves(dataset: ds.Dataset) -> list[ds.Dataset]:
    return [node for node in nodes(dataset) if not node.children]


def samplers(node: ds.Dataset) -> Iterator[Any]:
    """A node's sampler, and those that it draws from."""
    sampler = getattr(node, "sampler", None)
    while sampler is not None:
        yield sampler
        sampler = sampler.child_sampler


def owners(dataset: ds.Dataset) -> list[Any]:
    """Our loaders and samplers in the tree."""
    candidates = [candidate for leaf in leaves(dataset) for candidate in (leaf, *samplers(leaf))]
    return [candidate for candidate in candidates if hasattr(candidate, "_order")]


def orders(dataset: ds.Dataset) -> list[Order]:
    return [owner._order() for owner in owners(dataset)]


def reshuffles(node: ds.Dataset) -> bool:
    """Whether this node, by itself, gives another order in each epoch."""
    if isinstance(node, engine.ShuffleDataset):
        return bool(node.reshuffle_each_epoch)
    if isinstance(node, engine.ConcatDataset):
        return bool(node._sampler.is_shuffled())
    if node.children:
        return False
    if hasattr(node, "_order"):
        return bool(node._order().varies)
    if not isinstance(node, engine.MappableDataset):
        return bool(node.is_shuffled())
    return any(map(_draws_anew, samplers(node)))


def _draws_anew(sampler: Any) -> bool:
    if hasattr(sampler, "_order"):
        return bool(sampler._order().varies)
    return sampler.is_shuffled() and getattr(sampler, "reshuffle_each_epoch", True)


def varies(dataset: ds.Dataset) -> bool:
    return any(map(reshuffles, nodes(dataset)))


def spreads_copies(dataset: ds.Dataset) -> bool:
    """Whether the repeats of a sample go to different ranks."""
    return any(owner.plan.spreads_copies for owner in owners(dataset) if hasattr(owner, "plan"))


def knows_its_length(dataset: ds.Dataset) -> bool:
    """Whether `get_dataset_size` answers without a pass over the data."""
    if any(isinstance(node, engine.FilterDataset | engine.BucketBatchByLengthDataset) for node in nodes(dataset)):
        return False
    generators = [leaf for leaf in leaves(dataset) if isinstance(leaf, ds.GeneratorDataset)]
    return all(hasattr(leaf, "_order") or hasattr(leaf.source, "__len__") for leaf in generators)


def shardings(dataset: ds.Dataset) -> list[Sharding]:
    """How the tree's data is divided between ranks. A user's own generator or sampler may do that unseen."""
    return [sharding for sharding in map(_sharding, leaves(dataset)) if sharding]


def _sharding(leaf: ds.Dataset) -> Sharding | None:
    chain = [getattr(sampler, "original", sampler) for sampler in samplers(leaf)]
    for sampler in chain:
        if isinstance(sampler, ds.DistributedSampler):
            return Sharding(sampler.num_shards)
    for owner in (leaf, *chain):
        if hasattr(owner, "sharding"):
            return owner.sharding
    if not isinstance(leaf, engine.MappableDataset):  # here, no num_shards and num_shards=1 look alike
        if getattr(leaf, "num_shards", 1) > 1:
            return Sharding(leaf.num_shards)
        return None
    if isinstance(leaf, ds.GeneratorDataset) and not hasattr(leaf.source, "__getitem__"):
        return None
    if all(type(sampler) in _WHOLE_SET_SAMPLERS for sampler in chain):
        return Sharding()
    return None
