"""Divide a selection into seeded parts that are disjoint and complete."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..base import checks
from ..base.errors import ConfigError
from ..base.split_names import split_kind
from ..columns.multi_hot import MultiHot
from ..columns.schema import LABEL
from .draws import derive_key, keys_at
from .grouping import deal_groups
from .permutation import shuffled_range
from .selection import Selection


def is_training_part(name: object) -> bool:
    return split_kind(str(name)) not in ("val", "test")


def split_selection(
    selection: Selection, fractions: object, seed: int, stratify: bool, groups: object = None
) -> dict[str, Selection]:
    if not isinstance(fractions, Mapping) or not fractions:
        raise checks.refuse("fractions", fractions, "a dict such as {'train': 0.9, 'val': 0.1}, or folds in its place")
    shares = {name: checks.number(f"fractions[{name!r}]", share, 0, 1) for name, share in fractions.items()}
    if not math.isclose(sum(shares.values()), 1, abs_tol=1e-6) or 0 in shares.values():
        raise checks.refuse("fractions", dict(fractions), "shares above 0 that add up to 1")
    names = sorted(shares, key=lambda name: (name != "train", -shares[name], str(name)))
    wanted = np.array([shares[name] for name in names])

    def by_class(labels: np.ndarray) -> np.ndarray:
        sizes = _apportion(np.bincount(labels), wanted)
        parts = np.empty(len(labels), np.int64)
        parts[_by_class(labels, seed)] = np.repeat(np.tile(np.arange(len(names)), len(sizes)), sizes.ravel())
        return parts

    labels = _strata(selection, stratify)
    if groups is None:
        parts = _with_copies_together(selection, labels, by_class)
    else:
        parts = _by_groups(selection, groups, labels, wanted, seed)
    for name, size in zip(names, np.bincount(parts, minlength=len(names)), strict=True):
        if not size:
            if groups is not None:
                cause = "whole groups"
            else:
                cause = f"each class has given one to {names[0]!r}"
            raise ConfigError(
                f"the part {name!r} would be empty: {shares[name]} of {len(selection):,} samples, after {cause}. Give "
                "it a larger share, or pass stratify=False."
            )
    return {name: _part(selection, name, parts == names.index(name)) for name in fractions}


def fold_selection(
    selection: Selection, folds: object, fold: object, seed: int, stratify: bool, groups: object = None
) -> dict[str, Selection]:
    """Over all values of `fold`, each sample is in `val` once."""
    count = checks.whole("folds", folds, 2, max(2, len(selection)))
    chosen = checks.whole("fold", fold, 0, count - 1)
    labels = _strata(selection, stratify)
    if groups is None:
        parts = _with_copies_together(selection, labels, lambda own: np.argsort(_by_class(own, seed)) % count)
    else:
        parts = _by_groups(selection, groups, labels, np.ones(count), seed)
    if len(np.unique(parts)) < count:
        raise ConfigError(f"with folds={count}, one of them would be empty. Give fewer.")
    return {"train": _part(selection, "train", parts != chosen), "val": _part(selection, "val", parts == chosen)}


def _with_copies_together(
    selection: Selection, labels: np.ndarray, divide: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Each sample's part. `divide` gets the labels of the distinct files, and a file's copies follow it."""
    originals = selection.originals()
    if originals is None:
        return divide(labels)
    distinct, places = np.unique(originals, return_inverse=True)
    return divide(np.unique(labels[distinct], return_inverse=True)[1])[places]


def _part(selection: Selection, name: object, mask: np.ndarray) -> Selection:
    if is_training_part(name):
        return selection.narrowed(np.flatnonzero(mask))
    return selection.unweighted().narrowed(np.flatnonzero(mask), shuffle=False, repeats=1)


def _strata(selection: Selection, stratify: bool) -> np.ndarray:
    """Each sample's class, where every one has just one. A column for each class may give that too."""
    targets = selection.source.targets
    if checks.flag("stratify", stratify) and targets.label and targets.has_classes and not targets.label.varies:
        labels = targets.values(LABEL)
        if not isinstance(labels, MultiHot):
            return np.unique(labels[selection.indices()], return_inverse=True)[1]
        rows = labels.taken(selection.indices())
        if (np.diff(rows.starts) == 1).all():
            return np.unique(rows.classes, return_inverse=True)[1]
    return np.zeros(len(selection), np.int64)


def _by_class(labels: np.ndarray, seed: int) -> np.ndarray:
    return np.lexsort((keys_at(derive_key("split", checks.whole("seed", seed)), np.arange(len(labels))), labels))


def _by_groups(selection: Selection, groups: Any, labels: np.ndarray, shares: np.ndarray, seed: int) -> np.ndarray:
    if isinstance(groups, str):
        values = selection.column(groups, "groups")
    else:
        values = np.asarray(groups)
    if values.shape != labels.shape:
        raise checks.refuse("groups", groups, f"a column's name, or one value for each of the {len(labels):,} samples")
    # A sample of no known group might belong to any, and so could leak.
    unknown = (value is None or value != value or value == "" for value in values.tolist())
    if (index := next((index for index, missing in enumerate(unknown) if missing), None)) is not None:
        where = selection.source.locate(int(selection.indices()[index]))
        raise ConfigError(f"groups has no value for {where}. Give it one, or leave it out with subset_dataset.")
    numbers = np.unique(values.astype(str) if values.dtype == object else values, return_inverse=True)[1]
    originals = selection.originals()
    if originals is not None and (apart := np.flatnonzero(numbers != numbers[originals])).size:
        where = selection.source.locate(int(selection.indices()[apart[0]]))
        raise ConfigError(f"{where} comes twice, in two groups, so it could lie in two parts. Give it one group.")
    if numbers.max() + 1 < len(shares):
        raise ConfigError(f"{numbers.max() + 1} group(s) cannot fill {len(shares)} parts. Ask for fewer.")
    return deal_groups(numbers, labels, shares, checks.whole("seed", seed))[numbers]


def cut_selection(selection: Selection, sizes: object, randomize: bool) -> list[Selection]:
    """Parts of these counts or shares, as MindSpore's `split` takes them. Each keeps the whole's order and sharding."""
    given = np.array(sizes if isinstance(sizes, list | tuple) else [])
    total = len(selection)
    counts = given
    if given.dtype.kind == "f" and math.isclose(given.sum(), 1, abs_tol=1e-5):
        counts = np.rint(given * total).astype(int)
        counts[np.argmax(counts + total - counts.sum() > 0)] += total - counts.sum()
    if counts.dtype.kind != "i" or counts.sum() != total or counts.min() < 1:
        raise checks.refuse(
            "sizes", sizes, f"a list of counts that add up to {total:,}, or of shares; none may be empty"
        )
    if randomize:
        order = shuffled_range(total, derive_key("cut", selection.plan.seed))
    else:
        order = np.arange(total)
    parts = np.empty(total, np.int64)
    parts[order] = np.repeat(np.arange(len(counts)), counts)
    if (originals := selection.originals()) is not None:
        parts = parts[originals]  # a file's copies follow it, so the counts hold only roughly
    if len(np.unique(parts)) < len(counts):
        raise checks.refuse("sizes", sizes, "larger parts, as a file's copies stay together")
    return [selection.narrowed(np.flatnonzero(parts == number)) for number in range(len(counts))]


def _apportion(class_sizes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each class's count in each part: its share, rounded down or up. The first part gets one of every class.

    What rounding owes a part is carried from class to class, so many tiny classes still fill the small parts.
    """
    sizes = np.zeros((len(class_sizes), len(shares)), np.int64)
    owed = np.zeros(len(shares))
    for row in np.argsort(class_sizes, kind="stable"):
        exact = class_sizes[row] * shares / shares.sum()
        counts = np.floor(exact + 1e-9).astype(np.int64)
        claims = np.where(exact - counts > 1e-9, owed + exact - counts, -np.inf)
        if not counts[0]:
            claims[0] = np.inf
        counts[np.argsort(-claims, kind="stable")[: class_sizes[row] - counts.sum()]] += 1
        owed += exact - counts
        sizes[row] = counts
    return sizes
