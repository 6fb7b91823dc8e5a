"""The `create_dataset` call that opens a split with nothing left to guess."""

import os
from collections.abc import Mapping
from typing import Any

from ..columns.class_map import ClassMap, imagenet_wnids, is_word
from ..formats.request import SourceOptions, SplitTable, is_frame
from ..formats.shards.records import ShardRecords
from ..sources.base import Source
from .split import Split
from .splits.tables import is_own_table

_MOST_SHOWN_CLASSES = 20
_NOT_SHOWN = ("storage_options", "mirrors")  # which may hold credentials


def given_options(options: SourceOptions) -> dict[str, Any]:
    given = {}
    for name, declared in options.declarations().items():
        value = getattr(options, name)
        if name not in _NOT_SHOWN and value is not declared.default and not is_frame(value):
            given[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(class_map := given.get("class_map"), ClassMap):
        given["class_map"] = _as_argument(class_map)
    return given


def settled_options(split: Split, source: Source, fields: Mapping[str, Any]) -> dict[str, Any]:
    """What was guessed. `fields` says where the annotations are."""
    records = split.records
    targets = source.targets
    settled = dict(records.arguments)
    if targets.label and (targets.label.varies or not records.has_stated_labels):
        settled["label_type"] = targets.label_type
    if not records.has_stated_labels:
        image, labels, split_column, _ = split.columns
        names = [records.fields[place].name for place in labels]
        settled["image_column"] = records.fields[image].name
        settled["label_column"] = names[0] if len(names) == 1 else names or False
        settled |= fields
        if not isinstance(records, ShardRecords):
            settled["split_column"] = split_column is not None and records.fields[split_column].name
    options = split.request.options
    is_open = options.class_indexing is None and (
        options.class_map is None or is_word(options.class_map, "sorted", "numeric")
    )
    is_stated = records.classes or any(field.class_names == targets.class_names for field in records.fields)
    if is_open and targets.class_map and not (is_stated and records.has_all_classes):
        is_own = targets.class_map.origin == records.path and not split.kind
        settled["class_map"] = (options.class_map if is_own else None) or _as_argument(targets.class_map, is_own)
    as_printed = split.request.with_options(labels=None)
    if (
        records.is_table
        and split.columns.split is None
        and isinstance(options.labels, SplitTable)
        and not is_own_table(records, as_printed)
    ):
        settled["split"] = ""  # its name does not say that all its rows are the split's
    return settled


def _as_argument(class_map: ClassMap, is_own: bool = False) -> Any:
    """The value of `class_map` that states these classes. There is none without names, or with one name twice."""
    names = list(class_map.names or ())
    if len(class_map.labels) != len(names) or not names:
        return dict(class_map.labels) if len(class_map.labels) > len(names) else None
    if tuple(names) == imagenet_wnids():
        return "imagenet1k"
    return "sorted" if is_own and len(names) > _MOST_SHOWN_CLASSES and names == sorted(names) else names


def call_of(source: Source) -> str | None:
    """The call as Python text, or None for data that did not come from one root."""
    if source.found is None:
        return None
    arguments = source.found.arguments
    order = ["name", "root", "split", *SourceOptions.declarations()]
    shown = [name for name in order if arguments.get(name) is not None and (name != "name" or arguments[name])]
    return f"create_dataset({', '.join(f'{name}={arguments[name]!r}' for name in shown)})"
