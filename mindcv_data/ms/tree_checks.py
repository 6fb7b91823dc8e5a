"""Refuses the trees of MindSpore's operations that would leak held-out samples, or mix up labels or order."""

import itertools
from collections.abc import Sequence

import mindspore.dataset as ds
from mindspore.dataset.engine import datasets as engine

from ..base.errors import ConfigError, listing
from ..base.mindspore_settings import mindspore_seed
from ..columns.schema import IMAGE, LABEL
from ..transforms.functions import refuse_undeclared_functions
from ..transforms.traits import moves_pixels
from . import tree
from .randomness import refuse_equal_copies

_HOLD_OUT = "Hold samples out first, with split_dataset or subset_dataset, and resume with load_state_dict."


def check_tree(root: ds.Dataset) -> None:
    for path in tree.paths(root):
        node = path[-1]
        if isinstance(node, engine.SkipDataset) and node.count and tree.varies(node):
            raise ConfigError(
                f"skip({node.count}) would leave out other samples in each epoch of shuffled data, so what was held "
                f"out would be trained on. {_HOLD_OUT}"
            )
        if isinstance(node, engine.MapDataset) and list(node.input_columns or [IMAGE]) == [IMAGE]:
            check_targets_follow(node, node.operations)
        if isinstance(node, engine.MapDataset) and tree.spreads_copies(node):
            refuse_equal_copies(node.operations)
        if isinstance(node, engine.ConcatDataset):
            _check_classes(node)
            _check_mixing(path)


def check_targets_follow(dataset: ds.Dataset, ops: Sequence[object]) -> None:
    """For operations that the engine applies to the image alone."""
    infos = [leaf.info for leaf in tree.leaves(dataset) if getattr(leaf, "info", None)]
    if not any(info._source.targets.follow_pixels for info in infos):
        return
    if any(map(moves_pixels, ops)):
        raise ConfigError(
            "these operations would crop or flip the image and not its mask or boxes. Give them as the transform of "
            "create_loader, with the dataset as it was before any map."
        )
    refuse_undeclared_functions(ops)


def check_split(dataset: ds.Dataset, randomize: bool) -> None:
    """MindSpore's `split` cuts each part out of its own copy, so all copies must have one order for good."""
    if tree.varies(dataset) or (randomize and mindspore_seed() is None):
        raise ConfigError(
            "split after another operation, or on a loader, would cut each part out of another order, so the parts "
            f"would share samples. {_HOLD_OUT}"
        )


def check_added_sampler(dataset: ds.Dataset, sampler: object) -> None:
    """An added sampler counts places in the order beneath it."""
    picks_places = isinstance(sampler, ds.SubsetSampler | ds.WeightedRandomSampler)
    if (picks_places or getattr(sampler, "start_index", None)) and tree.varies(dataset):
        raise ConfigError(
            f"add_sampler would give {type(sampler).__name__} other samples in each epoch of shuffled data. Call "
            "use_sampler, or make the dataset with shuffle=False."
        )


def _check_classes(joined: engine.ConcatDataset) -> None:
    numberings = [path[-1].info.class_indexing for path in tree.paths(joined) if _keeps_our_labels(path)]
    for first, second in itertools.permutations(numberings, 2):
        taken = set(first.values())
        moved = [name for name, label in second.items() if first.get(name, label) != label]
        colliding = [name for name, label in second.items() if name not in first and label in taken]
        if moved or colliding:
            raise ConfigError(
                f"the joined datasets number their classes differently ({listing(moved + colliding)}). Join them "
                "before any other operation, with + or concat_datasets, or give each the same class_map."
            )


def _keeps_our_labels(path: tree.Path) -> bool:
    if path[-1].children or getattr(path[-1], "info", None) is None:
        return False
    return not any(isinstance(node, engine.MapDataset) and LABEL in node.input_columns for node in path)


def _check_mixing(path: Sequence[ds.Dataset]) -> None:
    shuffled_for_training = any(order.varies and order.is_training for order in tree.orders(path[-1]))
    if shuffled_for_training and not any(map(tree.reshuffles, path)):
        raise ConfigError(
            "datasets that are joined after another operation, or joined loaders, come one after the other and not "
            "shuffled together. Join the datasets first, with + or concat_datasets, or call shuffle on the sum."
        )
