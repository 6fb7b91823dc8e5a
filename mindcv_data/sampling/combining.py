"""New selections from old: a subset of one, and several joined."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..base import checks
from ..base.errors import ConfigError
from ..sources.joined import JoinedSource
from .selection import Selection
from .weights import Weights, read_numbers


def subset_selection(selection: Selection, indices: Any, changes: Mapping[str, Any]) -> Selection:
    own = np.asarray(list(indices) if isinstance(indices, set | frozenset) else indices)
    size = len(selection)
    if own.dtype == bool and own.shape == (size,):
        own = np.flatnonzero(own)
    if own.ndim != 1 or own.dtype.kind not in "iu" or not len(own):
        raise checks.refuse(
            "indices", indices, f"at least one index, or a boolean mask of {size:,} values that keeps one"
        )
    for index in (own.min(), own.max()):
        checks.whole("an index", int(index), 0, size - 1)
    if (counts := np.bincount(own := own.astype(np.int64))).max() > 1:
        raise ConfigError(
            f"indices has {counts.argmax()} more than once. Give a mask as booleans, and repeat samples with weights."
        )
    return selection.taken(own).resampled(changes)


def join_selections(selections: Sequence[Selection], shares: Any, changes: Mapping[str, Any]) -> Selection:
    """It is sharded, seeded and repeated as the first is, unless `changes` says otherwise."""
    first = selections[0]
    if "num_shards" not in changes and any(one.plan.world != first.plan.world for one in selections):
        raise ConfigError("the datasets are sharded in different ways. Give num_shards here, or the same to each.")
    sources = list(dict.fromkeys(one.source for one in selections))
    joined = JoinedSource(sources)
    members = np.concatenate([joined.starts[sources.index(one.source)] + one.indices() for one in selections])
    given = [one.weights.given if one.weights else None for one in selections]
    weights = Weights(given[0])
    if any(one.weights and one.weights.shares is not None for one in selections) or not all(
        isinstance(kind, str | None) and kind == given[0] for kind in given
    ):
        weights = Weights(np.concatenate([one.expected_draws() for one in selections]))
    if shares is not None:
        parts = np.repeat(np.arange(len(selections)), list(map(len, selections)))
        weights = Weights(weights.given, parts, read_numbers("shares", shares, len(selections)))
    whole = replace(first, source=joined if len(sources) > 1 else first.source, members=members, weights=weights)
    return whole.replanned(size=len(members), shuffle=True).resampled(changes)
