"""Holds the labels to the `num_classes` that the user gave. On a device, a loss takes a larger one in silence."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..base.errors import ConfigError
from ..columns.multi_hot import MultiHot
from ..columns.schema import LABEL
from ..sampling.selection import Selection
from ..sources.base import Source
from .options import LoaderOptions

Locate = Callable[[int], str]  # names a row of a batch


def in_a_batch(row: int) -> str:
    return f"row {row} of a batch"


class LabelRange(NamedTuple):
    """Checks a batch's labels as the caller will get them."""

    num_classes: int | None
    most_dimensions: int = 1  # of a column that holds classes
    ignored: tuple[int, ...] = ()

    @classmethod
    def of_source(cls, options: LoaderOptions, source: Source) -> "LabelRange":
        label = source.targets.label
        if label is None or not label.has_classes:
            return cls(None)
        return cls(options.num_classes, 4 if label.follows_pixels else 1, label.void_labels)

    def check(self, labels: np.ndarray, locate: Locate) -> None:
        if not self.num_classes or labels.dtype.kind not in "iu" or labels.ndim > self.most_dimensions:
            return
        is_beyond = labels >= _limit(self.num_classes)
        for label in self.ignored:
            is_beyond &= labels != label
        if is_beyond.any():
            place = np.unravel_index(is_beyond.argmax(), labels.shape)
            raise _beyond(self.num_classes, labels[place], locate(int(place[0])))


def check_stored_labels(selection: Selection, options: LoaderOptions) -> None:
    """Stops before the first batch, where the labels are at hand and reach the caller as they are."""
    targets = selection.source.targets
    if not options.num_classes or options.target_transform is not None or options.mixes:
        return
    if not targets.has_classes or not targets.are_at_hand(LABEL):
        return
    labels = targets.values(LABEL)
    indices = selection.indices()
    if isinstance(labels, MultiHot):
        rows = labels.taken(indices)
        labels, indices = rows.classes, np.repeat(indices, np.diff(rows.starts))
    else:
        labels = labels[indices]
    if labels.max(initial=0) >= _limit(options.num_classes):
        raise _beyond(options.num_classes, labels.max(), selection.source.locate(int(indices[labels.argmax()])))


def _limit(num_classes: int) -> int:
    """A network with one output tells the labels 0 and 1 apart."""
    return max(num_classes, 2)


def _beyond(num_classes: int, label: object, place: str) -> ConfigError:
    return ConfigError(
        f"num_classes={num_classes} is too small: {place} has the label {label}. Raise it, or leave it out. If the "
        "labels do not count from 0, renumber them with class_map."
    )
