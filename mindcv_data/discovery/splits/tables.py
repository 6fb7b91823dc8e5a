"""Whether a table, or which of its rows, is the split that was asked for."""

import os

import numpy as np

from ...base.errors import ConfigError, MissingSplitError, listing
from ...base.split_names import mentioning, split_in_name, split_kind
from ...formats.records import Records
from ...formats.request import Request, SplitTable
from .rows import SplitColumn


def named_for(path: str) -> str | None:
    """The kind of split of `val.csv`, or of `val/labels.csv`."""
    return split_in_name(os.path.basename(path)) or split_kind(os.path.basename(os.path.dirname(path)))


def is_own_table(records: Records, request: Request) -> bool:
    """Whether all its rows are the split's, unless a column says otherwise."""
    split = request.split
    if not split or records.is_the_split or isinstance(request.options.labels, SplitTable):
        return True
    named = named_for(records.path)
    if named and (named == "train") == (split_kind(split) == "train"):
        return True
    return bool(mentioning([os.path.basename(records.path)], split))


def rows_by_column(records: Records, request: Request, column: SplitColumn | None) -> np.ndarray | None:
    """A mask, or None where no column has a say."""
    split = request.split
    if not split:
        return None
    is_own = is_own_table(records, request)
    if column is None:
        if not is_own and split_kind(split) and (named := named_for(records.path)):
            raise no_split(records, split, f"it is named for {named}")
        return None
    if typo := column.misspelling_of(split):
        raise ConfigError(
            f"the column {column.name!r} of {records.path} has {typo!r}, which looks like {split!r} misspelt. Correct "
            "it, or give those rows a name of their own."
        )
    mask = column.rows_of(split, request.name)
    if mask.any():
        return mask
    if is_own and not any(map(split_kind, column.words)):
        return None
    raise no_split(records, split, f"its column {column.name!r} has {listing(map(repr, column.words))}")


def no_split(records: Records, split: str, why: str) -> MissingSplitError:
    return MissingSplitError(
        f"no split {split!r} in {records.path}: {why}. Give that split's own table (in YAML, val_label_file or "
        "test_label_file, or false for none), or pass split='' for all its rows, and carve out splits with "
        "split_dataset()."
    )
