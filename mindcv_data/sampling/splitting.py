"""Divide a selection into seeded parts that are disjoint and complete."""

import math
from collections.abc import Mapping

import numpy as np

from .. import checks
from ..errors import ConfigError
from ..names import split_kind
from ..sources.schema import CLASS_COLUMN
from .draws import derive_key, keys_at
from .permutation import shuffled_range
from .selection import Selection


def is_training_part(name: object) -> bool:
    return split_kind(str(name)) == "train"


def split_selection(selection: Selection, fractions: object, seed: int, stratify: bool) -> dict[str, Selection]:
    if not isinstance(fractions, Mapping) or not fractions:
        raise checks.refuse("fractions", fractions, "a dict such as {'train': 0.9, 'val': 0.1}")
    shares = {name: checks.number(f"fractions[{name!r}]", share, 0, 1) for name, share in fractions.items()}
    if not math.isclose(sum(shares.values()), 1, abs_tol=1e-6) or 0 in shares.values():
        raise checks.refuse("fractions", dict(fractions), "shares above 0 that add up to 1")
    names = sorted(shares, key=lambda name: (name != "train", -shares[name], str(name)))
    stratified = checks.flag("stratify", stratify) and selection.source.label == CLASS_COLUMN
    labels = selection.labels() if stratified else np.zeros(len(selection), np.int32)
    order = np.lexsort((keys_at(derive_key("split", checks.whole("seed", seed)), np.arange(len(labels))), labels))
    sizes = _apportion(np.unique(labels, return_counts=True)[1], np.array([shares[name] for name in names]))
    parts = np.repeat(np.tile(np.arange(len(names)), len(sizes)), sizes.ravel())
    for name, size in zip(names, sizes.sum(axis=0), strict=True):
        if not size:
            raise ConfigError(
                f"the part {name!r} would be empty: {shares[name]} of {len(selection):,} samples, after each class "
                f"has given one to {names[0]!r}. Give it a larger share, or pass stratify=False."
            )
    plain = {"shuffle": False, "repeats": 1}
    return {
        name: selection.narrowed(order[parts == names.index(name)], **({} if is_training_part(name) else plain))
        for name in fractions
    }


def cut_selection(selection: Selection, sizes: object, randomize: bool) -> list[Selection]:
    """Parts of these counts or shares, as MindSpore's `split` takes them. Each keeps the whole's order and sharding."""
    given, total = np.array(sizes if isinstance(sizes, list | tuple) else []), len(selection)
    counts = given
    if given.dtype.kind == "f" and math.isclose(given.sum(), 1, abs_tol=1e-5):
        counts = np.rint(given * total).astype(int)
        counts[np.argmax(counts + total - counts.sum() > 0)] += total - counts.sum()
    if counts.dtype.kind != "i" or counts.sum() != total or counts.min() < 1:
        raise checks.refuse(
            "sizes", sizes, f"a list of counts that add up to {total:,}, or of shares; none may be empty"
        )
    order = shuffled_range(total, derive_key("cut", selection.plan.seed)) if randomize else np.arange(total)
    return [selection.narrowed(part) for part in np.split(order, np.cumsum(counts)[:-1])]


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
