"""Weighted epochs: how often each sample comes.

Samples of equal standing form a group. A group gets its expected number of draws, rounded up or down, and deals them
round its members, going on in each epoch where the last one stopped.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..base import checks
from ..base.errors import ConfigError
from ..columns.digests import digest
from ..columns.multi_hot import MultiHot
from ..columns.schema import LABEL
from ..sources.base import Source
from .draws import derive_key
from .permutation import shuffled_range

POWERS = {"balanced": 1.0, "sqrt": 0.5}  # a sample's weight is its class's size to minus this power
_GOLDEN_STEP = 0x9E3779B97F4A7C15  # offsets this far apart spread most evenly
_EPOCHS_A_CYCLE = 2**20


class Weights(NamedTuple):
    """What was asked for, by a dataset's own index."""

    given: str | np.ndarray | None = None  # a key of POWERS, or a number a sample
    parts: np.ndarray | None = None  # which of several joined datasets each sample is from
    shares: np.ndarray | None = None  # of an epoch, for each of them

    def narrowed(self, own: np.ndarray) -> "Weights":
        if isinstance(self.given, np.ndarray):
            given = self.given[own]
        else:
            given = self.given
        return Weights(given, None if self.parts is None else self.parts[own], self.shares)


def read_numbers(name: str, value: Any, count: int) -> np.ndarray:
    try:
        numbers = np.array(value, np.float64)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape != (count,):
        raise checks.refuse(name, value, f"{count:,} numbers, one for each")
    if len(wrong := np.flatnonzero(~((numbers >= 0) & (numbers < np.inf)))):
        raise checks.refuse(f"{name}[{wrong[0]}]", float(numbers[wrong[0]]), "a finite number of 0 or more")
    return numbers


class Weighting:
    """How often each sample comes in a weighted epoch."""

    def __init__(self, weights: Weights, source: Source, indices: np.ndarray, seed: int) -> None:
        if isinstance(weights.given, str):
            groups, counts = _class_sizes(weights.given, source, indices)
            values = (1 / counts if POWERS[weights.given] == 1 else 1 / np.sqrt(counts))[groups]
        elif weights.given is None:
            groups = np.zeros(len(indices), np.int64)
            values = np.ones(len(indices))
        else:
            groups = np.unique(weights.given, return_inverse=True)[1]
            values = weights.given / (weights.given.max() or 1)
        if weights.parts is not None and weights.shares is not None:
            totals = np.bincount(weights.parts, values, len(weights.shares))
            if len(empty := np.flatnonzero((totals == 0) & (weights.shares > 0))):
                raise ConfigError(f"dataset {empty[0]} has a share, and no sample with a weight. Give it the share 0.")
            values = values * (weights.shares / np.where(totals, totals, 1))[weights.parts]
            groups = np.unique(weights.parts * (groups.max() + 1) + groups, return_inverse=True)[1]
        if not values.any():
            raise ConfigError(f"the weights of all {len(values):,} samples are 0. Give some of them a weight above 0.")
        self.values = values
        self._groups = groups
        self._seed = seed
        self._sizes = np.bincount(groups)
        ends = np.cumsum(np.bincount(groups, values))
        self._ends = np.append(0, ends / ends[-1])  # of each group's share of an epoch

    def __deepcopy__(self, memo: object) -> "Weighting":
        return self

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest(self.values.astype("<f8"), self._groups.astype("<i8"))

    @functools.cached_property
    def _seats(self) -> np.ndarray:
        """Each sample's place in its group's round."""
        order = shuffled_range(len(self._groups), derive_key("seats", self._seed))
        sizes = self._sizes
        order = order[np.argsort(self._groups[order].astype(np.min_scalar_type(len(sizes))), kind="stable")]
        seats = np.empty(len(order), np.int32)
        seats[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        return seats

    def counts(self, epoch: int, draws: int) -> np.ndarray:
        """How many of the epoch's draws each sample gets: its expected number, rounded up or down."""
        sizes = self._sizes
        ends = self._ends * draws
        whole = ends.astype(np.int64)
        fraction = ends - whole
        # A group's end is rounded up in the epochs whose offset is below its fraction.
        turns = np.arange(epoch % _EPOCHS_A_CYCLE + 1, dtype=np.uint64) * np.uint64(_GOLDEN_STEP)
        offsets = ((turns + np.uint64(derive_key("offset", self._seed))) >> np.uint64(11)) * 2.0**-53
        now = np.diff(whole + (offsets[-1] < fraction))
        before = np.diff((len(offsets) - 1) * whole + np.searchsorted(np.sort(offsets[:-1]), fraction))
        each, spare = np.divmod(now, sizes)
        return each[self._groups] + ((self._seats - before[self._groups]) % sizes[self._groups] < spare[self._groups])


def _class_sizes(name: str, source: Source, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's group, and each group's class size. A sample with several labels goes by its rarest."""
    counts = source.targets.class_counts(indices)
    if counts is None:
        raise ConfigError(f"weights={name!r} needs classes, and this data has none. Give a number for each sample.")
    labels = source.targets.values(LABEL)
    if isinstance(labels, MultiHot):
        by_rarity = np.argsort(counts, kind="stable")
        rarest = np.full(len(labels), len(counts))  # no label at all counts as one more class
        np.minimum.at(
            rarest, np.repeat(np.arange(len(labels)), np.diff(labels.starts)), np.argsort(by_rarity)[labels.classes]
        )
        labels = rarest
        counts = np.append(counts[by_rarity], np.count_nonzero(rarest[indices] == len(counts)))
    present = np.bincount(labels[indices], minlength=len(counts)) > 0
    return (np.cumsum(present) - 1)[labels[indices]], counts[present]
