"""The splits that a config describes, opened without MindSpore."""

import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ...base.errors import (
    ConfigError,
    DataError,
    DatasetNotFoundError,
    DataWarning,
    MissingSplitError,
    SplitsDisagreeError,
)
from ...base.names import SMALL_SETS, is_url
from ...columns.class_map import ClassMap
from ...columns.kinds import KINDS, annotation_called
from ...columns.schema import LABEL
from ...discovery.opening import open_source
from ...discovery.overlap import may_lie_in, refuse_shared_files
from ...formats.request import SourceOptions, SplitTable, Training
from ...sampling.combining import join_selections, subset_selection
from ...sampling.selection import SamplingOptions, Selection, select
from ...sampling.splitting import fold_selection, split_selection
from ...sampling.weights import POWERS
from ...sources.base import Source
from .recipe import Config, extra_configs
from .spelling import misspelt

Opener = Callable[[str, str, str, SourceOptions, Training | None], Source]


def open_splits(
    config: Config, on_fault: Callable[[str, DataError], None] | None = None, opener: Opener = open_source
) -> dict[str, Selection]:
    """`train`, `val` and `test`, where present. A split that the config names must be."""
    splits: dict[str, Selection] = {}
    absent: list[DataError] = []
    forbidden: dict[str, DataError] = {}
    unlabelled: tuple[type[DataError], ...] = (DatasetNotFoundError,)
    if not on_fault:
        unlabelled = (DatasetNotFoundError, ConfigError)
    with config.naming_errors():
        for name in ("val", "test"):
            if config[f"{name}_fraction"] and config[f"{name}_label_file"] is not None:
                raise ConfigError(f"{name}_fraction and {name}_label_file both give that split. Keep one of them.")
        for name in ("train", "val", "test"):
            try:
                if name not in splits:
                    splits |= _open(config, name, splits, opener)
            except DataError as error:
                stated = config.states(f"{name}_split") or (name == "val" and config.val_data_dir)
                stated = stated or config[f"{name}_label_file"] is not None
                if isinstance(error, MissingSplitError) and not stated:
                    absent.append(
                        MissingSplitError(f"{error} In a config, split is {name}_split and root is data_dir.")
                    )
                    if error.may_be_forbidden:
                        forbidden[name] = error
                elif (
                    name == "test"
                    and not stated
                    and isinstance(error, unlabelled)
                    and not isinstance(error, SplitsDisagreeError)
                ):
                    # ImageNet's test/, like many, has no labels.
                    warnings.warn(f"the test split is not used: {error}", DataWarning, stacklevel=1)
                elif on_fault and splits:
                    on_fault(name, error)
                else:
                    raise
        if not splits or (
            absent and "train" not in splits and (config.val_fraction or config.test_fraction or config.cv_folds)
        ):
            raise absent[0] if absent else ConfigError("train_split and val_split are both none. Give one of them.")
        for name, refusal in forbidden.items():
            advice = f"{refusal} If there is no such split, set {name}_split to none."
            if name != "test":
                raise MissingSplitError(f"the {name} split is missing or withheld: {advice}")
            warnings.warn(f"going on without test: {advice}", DataWarning, stacklevel=1)
        for selection in splits.values():
            targets = selection.source.targets
            # Counting the classes of masks would decode them all.
            is_costly = targets.label and targets.label.varies and not targets.are_at_hand(LABEL)
            found = config.num_classes and (targets.stated_classes() if is_costly else targets.own_classes())
            if found and config.num_classes < found:
                raise ConfigError(
                    f"num_classes={config.num_classes} is smaller than the {found:,} classes of the data. Raise it, "
                    "leave it out, or pick classes with class_indexing."
                )
    return splits


def distinct(splits: dict[str, Selection]) -> dict[str, Selection]:
    """Without `val` where it is only another name for `test`."""
    return {name: part for name, part in splits.items() if name != "val" or part is not splits.get("test")}


def _open(config: Config, name: str, opened: dict[str, Selection], opener: Opener) -> dict[str, Selection]:
    split = config[f"{name}_split"]
    if name == "test" and not config.states("test_split"):
        split = "test"
    if name == "val" and config.val_data_dir:
        root = config.val_data_dir
    else:
        root = config.data_dir
    only_classes = config.train_split == "" and root == config.data_dir and name != "train"
    has_own_table = config[f"{name}_label_file"]
    if split is None or (only_classes and not config.states(f"{name}_split") and not has_own_table):
        return {}
    train = opened["train"].source if "train" in opened else None
    labels = _labels(config, name, root)

    def open_with(split: str, labels: str | Literal[False] | None) -> Source:
        options = _source_options(config, labels, train)
        training = None if train is None else Training(_classes_to_follow(config, options, train))
        return opener(config.dataset, root, split, options, training)

    try:
        source = open_with(split, labels)
    except MissingSplitError as missing:
        if root != config.data_dir and not config.states("val_split") and (is_url(root) or os.path.exists(root)):
            source = open_with("", labels)  # val_data_dir may be the split itself
        elif labels and labels == config.label_file:
            try:  # a split that the table lacks may have class folders
                source = open_with(split, None)
            except DataError:
                raise missing from None
        else:
            raise
    if (
        name == "test"
        and "val" in opened
        and opened["val"].source.locate(0) == source.locate(0)
        and len(opened["val"].source) == len(source)
        and config.val_label_file == config.test_label_file
        and not (config.val_fraction or config.cv_folds)
    ):
        return {"test": opened["val"]}  # as for MNIST and CIFAR, whose val is their test set
    if "train" in opened:
        _refuse_shared_files(config, name, source, opened["train"])
    changes: dict[str, object] = {"num_samples": None}
    if name != "train":
        changes |= {"shuffle": config.eval_shuffle, "num_aug_repeats": 0, "weights": None}
    if config.distribute and config.num_shards is None:
        changes["num_shards"] = "auto"
    selection = select(source, SamplingOptions.from_keys(config, **changes), config.dataset)
    if name == "train":
        return _training_parts(config, selection, opener)
    return {name: selection}


def _labels(config: Config, name: str, root: str) -> str | Literal[False] | None:
    labels = config[f"{name}_label_file"]
    if labels:
        in_data_dir = os.path.join(config.data_dir, labels)
        is_elsewhere = root != config.data_dir and not os.path.exists(os.path.join(root, labels))
        labels = SplitTable(os.path.abspath(in_data_dir) if is_elsewhere and os.path.exists(in_data_dir) else labels)
    elif labels is None:
        labels = config.label_file
        if labels and root != config.data_dir and (os.path.isabs(labels) or not os.path.exists(f"{root}/{labels}")):
            labels = None  # data_dir's table says nothing of another root's files
    return labels


def _source_options(config: Config, labels: str | Literal[False] | None, train: Source | None) -> SourceOptions:
    """The options that apply to a split's kind of labels. It has the training split's kind."""
    options = SourceOptions.from_keys(config, labels=labels)
    has_tables = any(config[f"{split}label_file"] for split in ("", "train_", "val_", "test_"))
    if not labels and has_tables and not annotation_called(options.label_type):
        options = replace(options, image_column=None, label_column=None, label_type=None, split_column=None)
        options = replace(options, drop_duplicates=None)
    if labels is False:
        of_kinds = {name for kind in KINDS.values() for name in kind.options} & options.declarations().keys()
        about_labels = ("class_map", "class_indexing", "label_column", "label_type", "columns", *of_kinds)
        unset: dict[str, Any] = dict.fromkeys(about_labels)
        return replace(options, **unset)
    if not options.is_labelled or train is None or config.dataset in SMALL_SETS:
        return options
    label = train.targets.label
    class_map = train.targets.class_map
    if label and label.varies:
        follows_training = train.targets.class_names and options.class_map is None
        # Evaluation crops nothing, and so needs no outlines where the batch has none.
        label_type = "boxes" if label.name == "instances" and config.mask_format == "none" else label.name
        return replace(options, label_type=label_type, class_map=class_map if follows_training else options.class_map)
    if labels and label:
        return replace(options, label_type=options.label_type or label.name)
    return options


def _classes_to_follow(config: Config, options: SourceOptions, train: Source) -> ClassMap | None:
    """The training split's, unless the config gives every split its numbering or there are only bare numbers."""
    label = train.targets.label
    class_map = train.targets.class_map
    is_open = options.class_indexing is None and options.class_map in (None, "numeric", "sorted")
    if not (is_open and label and class_map and options.is_labelled) or label.varies or config.dataset in SMALL_SETS:
        return None
    return class_map if class_map.labels or (options.has_table and label.class_count) else None


def _refuse_shared_files(config: Config, name: str, source: Source, train: Selection) -> None:
    """A config that names one place twice has said that it means to, and `trainval` holds val by its name."""
    is_meant = config.allow_overlap or (name == "val" and config.train_split == "trainval")
    if is_meant or not train.source.storage.paths or not may_lie_in(source.storage, train.source.storage.folder):
        return
    own, trained = source.found, train.source.found
    if own and trained and own.place == trained.place and np.array_equal(source.origins(), train.source.origins()):
        return
    refuse_shared_files(source, train.origins(), f"the {name} split", "the train split")


def _training_parts(config: Config, train: Selection, opener: Opener) -> dict[str, Selection]:
    """`train`, and the splits that are carved out of it. Extra datasets go to `train` alone."""
    if isinstance(config.get("weights"), str) and config["weights"] in train.source.targets.side_columns:
        raise misspelt("weights", "sample_weights")
    if config.subset_indices is not None:
        train = subset_selection(train, _indices(config.subset_indices), {})
    extras = [_open(extra, "train", {}, opener)["train"] for extra in extra_configs(config)]
    if extras:  # first, so that every part has the merged classes
        joined = join_selections([train, *(extra.replanned(world=train.plan.world) for extra in extras)], None, {})
        ends = np.cumsum([len(train), *map(len, extras)])
        first, *extras = (joined.unweighted().taken(own) for own in np.split(np.arange(ends[-1]), ends[:-1]))
        train = replace(first, weights=train.weights).replanned()
    parts = _carve(config, train)
    held_out = [part.origins() for name, part in parts.items() if name != "train" and extras]
    if held_out:
        extras = [_without(extra, np.concatenate(held_out)) for extra in extras]
    if extras:
        by_class = {}
        if str(config.sample_weights) in POWERS:
            by_class = {"weights": config.sample_weights}
        parts["train"] = join_selections(
            [parts["train"], *extras], config.dataset_shares, {"shuffle": config.shuffle, **by_class}
        )
    if config.num_samples:
        parts["train"] = parts["train"].subset(config.num_samples * train.plan.world.size, config.seed)
    return parts


def _without(extra: Selection, origins: np.ndarray) -> Selection:
    """An extra dataset without the images that were carved out of the main one."""
    kept = np.flatnonzero(~np.isin(extra.origins(), origins))
    if not len(kept):
        raise ConfigError("every image of one of extra_datasets is held out for val or test. Leave that one out.")
    return extra if len(kept) == len(extra) else extra.narrowed(kept)


def _indices(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        return np.loadtxt(os.path.expanduser(value), np.int64, ndmin=1, encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot read subset_indices from {value}: {error}. Give a whole number a line.") from None


def _carve(config: Config, train: Selection) -> dict[str, Selection]:
    shares = {name: config[f"{name}_fraction"] for name in ("val", "test") if config[f"{name}_fraction"]}
    # Not the config's seed: runs with different seeds must be judged on the same samples.
    parts = {"train": train}
    how = (0, config.stratify, config.split_groups)
    if shares:
        parts = split_selection(train, {"train": 1 - sum(shares.values()), **shares}, *how)
    if config.cv_folds:
        parts |= fold_selection(parts["train"], config.cv_folds, config.cv_fold, *how)
    return {
        name: part if name == "train" else part.replanned(shuffle=config.eval_shuffle) for name, part in parts.items()
    }
