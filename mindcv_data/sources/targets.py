"""What is known of a source's samples beside their images."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..columns.class_map import ClassMap
from ..columns.kind import Kind, Schema
from ..columns.kinds.classes import OneClass
from ..columns.multi_hot import MultiHot, Values
from ..columns.schema import IMAGE, LABEL, Sample


class Targets:
    """The columns beside the image, each one's values, and the classes.

    Args:
        values: The columns that are at hand.
        load: Gives any other column, which may take a pass over the data.
        class_map: The classes, if they are known without such a pass.
        side_columns: Known of each sample, and not put in batches.
        stated_counts: The samples of each class, where the data states them.
        needs_download: Whether `load` fetches all the data.
    """

    def __init__(
        self,
        schema: Mapping[str, Kind] | None = None,
        values: Mapping[str, Values] | None = None,
        *,
        load: Callable[[str], Values] | None = None,
        class_map: ClassMap | None = None,
        side_columns: Mapping[str, np.ndarray] | None = None,
        stated_counts: Sequence[int] | None = None,
        needs_download: bool = False,
    ) -> None:
        self.schema: Schema = dict(schema or {})
        self.class_map = class_map
        self.side_columns = {} if side_columns is None else side_columns
        self.stated_counts = stated_counts
        self.needs_download = needs_download
        self.spatial_field: str | None = None  # that the label was read from, if it is named as boxes are
        # Where classes are bare numbers, another split of the root may have larger ones. This counts those.
        self.count_elsewhere: Callable[[], int] | None = None
        self.is_numbered_alone = False  # its names were numbered with no way to know of another split's
        self._values = dict(values or {})
        self._load = load

    @classmethod
    def of_classes(
        cls, labels: np.ndarray | None, names: Sequence[str] | None, **side_columns: np.ndarray
    ) -> "Targets":
        """The targets of a set that is known by name, whose labels need no check."""
        if labels is None:
            return cls()
        class_map = ClassMap.in_given_order(names, "the dataset") if names else None
        return cls(
            {LABEL: OneClass()}, {LABEL: labels.astype(np.int32)}, class_map=class_map, side_columns=side_columns
        )

    def with_columns(self, schema: Schema, load: Callable[[str], Values]) -> "Targets":
        """The same label, and these columns too."""
        targets = copy.copy(self)
        targets.schema = self.schema | schema
        targets._load = load
        return targets

    @property
    def label(self) -> Kind | None:
        return self.schema.get(LABEL)

    @property
    def label_type(self) -> str | None:
        return self.label.name if self.label else None

    @property
    def follow_pixels(self) -> bool:
        return any(kind.follows_pixels for kind in self.schema.values())

    @property
    def are_annotations(self) -> bool:
        return any(kind.varies for kind in self.schema.values())

    @property
    def has_classes(self) -> bool:
        return bool(self.label and self.label.has_classes)

    @property
    def class_names(self) -> Sequence[str] | None:
        return self.class_map.names if self.class_map else None

    def values(self, name: str) -> Values:
        """Every sample's value of a column. Of masks and objects, it is the classes that each sample shows."""
        if name not in self._values and self._load:
            self._values[name] = self._load(name)
        return self._values[name]

    def are_at_hand(self, name: str) -> bool:
        return name in self._values

    def samples(self, indices: Sequence[int], images: Sequence[object]) -> list[Sample]:
        """The images with their targets, all of which must be at hand."""
        samples: list[Sample] = [{IMAGE: image} for image in images]
        rows = np.asarray(indices, np.int64)
        for column in self.schema:
            for sample, value in zip(samples, self._values[column][rows], strict=True):
                sample[column] = value
        return samples

    def stated_classes(self) -> int | None:
        """The number of classes, if it is known without reading the samples."""
        if self.label and self.label.class_count:
            return self.label.class_count
        return self.class_map.count if self.class_map else None

    def num_classes(self) -> int | None:
        """The number of classes in all the splits of the root. None where `own_classes` is."""
        own = self.own_classes()
        return own and max(own, self._classes_elsewhere)

    @functools.cached_property
    def _classes_elsewhere(self) -> int:
        return self.count_elsewhere() if self.count_elsewhere else 0

    def own_classes(self) -> int | None:
        """The number of classes in this split, or None without classes and where only a whole download could tell."""
        if self.stated_classes() or self.needs_download:
            return self.stated_classes()
        if not self.has_classes:
            return None
        labels = self.values(LABEL)
        return labels.shape[1] if isinstance(labels, MultiHot) else int(labels.max()) + 1

    def states_counts_of(self, samples: int) -> bool:
        """Whether `class_counts` of so many samples reads no label."""
        return bool(self.stated_counts) and sum(self.stated_counts or ()) == samples

    def class_counts(self, indices: np.ndarray) -> np.ndarray | None:
        if not self.has_classes:
            return None
        if self.states_counts_of(len(indices)):
            counts = np.array(self.stated_counts)
        elif isinstance(labels := self.values(LABEL), MultiHot):
            counts = labels.counts(indices)
        else:
            counts = np.bincount(labels[indices])
        return np.pad(counts, (0, max((self.num_classes() or 0) - len(counts), 0)))
