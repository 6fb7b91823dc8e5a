"""Stops where blocks are so sorted by class that a shuffled batch would hold few classes."""

import numpy as np

from ..base.errors import ConfigError
from ..columns.digests import spread
from ..columns.schema import LABEL
from ..sampling.draws import derive_key
from ..sampling.permutation import permute
from ..sampling.schedule import Position, Schedule
from ..sampling.selection import Selection
from ..sources.base import Source

_LEAST_SHARE = 0.25  # of the classes that a batch has after a full shuffle
_JUDGED_BATCHES = 16


def refuse_sorted_blocks(selection: Selection, schedule: Schedule) -> None:
    """Call it for a training pass. The order itself cannot change, since saved states depend on it."""
    source = selection.source
    label = source.targets.label
    storage = source.storage
    in_blocks = any(not isinstance(region, int) for region in storage.regions)
    if not (selection.plan.shuffle and in_blocks and label and label.has_one_class) or storage.was_shuffled:
        return
    judge = _by_all_labels if source.targets.are_at_hand(LABEL) else _by_one_batch
    found, expected = judge(selection, schedule)
    if found < _LEAST_SHARE * expected:
        raise ConfigError(
            f"the files that hold {source.locate(0)} and the rest are sorted by class, so a shuffled batch would hold "
            f"{found:.0f} of the classes, where a full shuffle gives {expected:.0f} or more. Mix them once with "
            "`mindcv-data pack`, and train on what that writes."
        )


def _by_all_labels(selection: Selection, schedule: Schedule) -> tuple[float, float]:
    """The classes in an average step, in this order and in a random one. Every rank comes to the same answer."""
    labels = selection.labels()
    size = min(schedule.global_batch, len(labels))
    steps = [np.arange(size) + step * size for step in spread(len(labels) // size, _JUDGED_BATCHES)]
    found = [len(np.unique(labels[selection.plan.samples(0, step)])) for step in steps]
    expected = [len(np.unique(labels[_at_random(selection, step)])) for step in steps]
    return float(np.mean(found)), float(np.mean(expected))


def _by_one_batch(selection: Selection, schedule: Schedule) -> tuple[float, float]:
    """The same for this rank's first batch, whose blocks it needs anyway. Others are read only if those look sorted."""
    source = selection.source
    indices = selection.indices(schedule.samples(Position())[: schedule.batch_size])
    labels = [_label_of(source, index) for index in indices.tolist()]
    found = len(set(labels))
    ends = np.cumsum(np.concatenate([np.ravel(region) for region in source.storage.regions]))
    pairs = set(zip(labels, np.searchsorted(ends, indices, "right").tolist(), strict=True))
    spans_blocks = len(pairs) >= 2 * found
    if spans_blocks or found >= _LEAST_SHARE * len(labels):
        return found, found
    seen = set()
    for index in selection.indices(_at_random(selection, np.arange(min(len(labels), len(selection))))).tolist():
        seen.add(_label_of(source, index))
        if found < _LEAST_SHARE * len(seen):
            break
    return found, len(seen)


def _label_of(source: Source, index: int) -> int:
    return int(source.read([index])[0].get(LABEL, -1))


def _at_random(selection: Selection, places: np.ndarray) -> np.ndarray:
    return permute(len(selection), derive_key("full shuffle"), places)
