"""The one numbering of classes for all the splits of a root.

The training split decides, so its labels never move. Another split is known by its name, or by a shared class.
"""

import contextlib
import functools
import os
from collections.abc import Collection
from typing import Any

from ..base.errors import ConfigError, DataError, DatasetNotFoundError
from ..base.split_names import split_in_name, split_kind
from ..columns.class_map import ClassMap, imagenet_wnids, is_word
from ..formats.records import Labels, Records
from ..formats.request import Request
from ..sources.base import Source
from .annotations import open_annotated
from .class_names import sorted_classes
from .further_columns import with_further_columns
from .label_guess import SharedClasses
from .labels import settled_labels
from .objects import own_object_classes
from .siblings import Candidate, Siblings
from .split import Split


def read_split(siblings: Siblings) -> tuple[Source, dict[str, Any]]:
    """The split's source, and the arguments that state which fields its annotations were read from."""
    split = siblings.split
    ask = _Numbering(siblings).shared_classes
    if split.kind:
        source, fields = open_annotated(split, ask)
        return with_further_columns(split, split.images._replace(source=source)), fields
    return with_further_columns(split, split.open_labelled(ask)), {}


def count_over_root(split: Split, source: Source) -> None:
    """Where classes are bare numbers, has `num_classes` look at the other splits too. It does so when first asked."""
    targets = source.targets
    if not targets.has_classes or split.request.files.is_remote:
        return
    is_fixed = targets.class_names or (targets.label and targets.label.class_count) or split.records.classes
    if split.request.options.class_map is None and not is_fixed:
        # Not the Split, which holds all the cells of a table.
        targets.count_elsewhere = functools.partial(_most_classes, split.records, split.request)


def _most_classes(records: Records, request: Request) -> int:
    split = Split(records, request)
    if split.columns.labels and not records.has_stated_labels:  # a table without that column has no labels
        names = [records.fields[place].name for place in split.columns.labels]
        split = Split(records, request.with_options(label_column=names))
    siblings = Siblings(split)
    counts = [0]
    for name in {"train", "val", "test"} - {split_kind(request.split)}:
        with contextlib.suppress(DataError):  # as a test split without labels raises
            if twin := siblings.twin(name):
                counts.append(_own_count(twin) or 0)
    return max(counts)


def _own_count(split: Split) -> int | None:
    if split.kind:
        return open_annotated(split, _as_training)[0].targets.own_classes()
    if split.embedded:
        return split.open_labelled(_as_training).source.targets.own_classes()
    class_map = _own_classes(split).class_map  # for which no file need be looked for
    return class_map.count if class_map else None


def _as_training(own: Collection[str]) -> SharedClasses:
    return SharedClasses(has_training_split=True)


def _own_classes(split: Split) -> SharedClasses:
    """The classes of a split that is only consulted. No file of it is looked for."""
    if split.kind:
        return own_object_classes(split, _as_training) if split.reads_objects else SharedClasses()
    if not split.columns.labels:
        return SharedClasses(None, "class")
    field = split.records.fields[split.columns.labels[0]]
    if field.class_names and not field.kind and not any(isinstance(value, list) for value in field.examples):
        labels: Labels | None = settled_labels(split.records, split.columns, split.request, [], _as_training)
    else:
        labels = split.labels(_as_training)
    assert labels
    return SharedClasses(labels.reader.class_map, labels.reader.kind.name)


class _Numbering:
    """Asks the other splits which classes one split is to have."""

    def __init__(self, siblings: Siblings) -> None:
        self._siblings = siblings
        self._request = siblings.split.request

    def shared_classes(self, own: Collection[str]) -> SharedClasses:
        siblings = self._siblings
        if siblings.split.records.has_all_classes or siblings.has_all_splits:
            return SharedClasses()
        role = siblings.role
        is_training = "train" in (split_kind(self._request.split), split_kind(os.path.basename(siblings.place)))
        if role == "train" and (is_training or siblings.is_table):
            return SharedClasses(has_training_split=True)
        if not role and not self._request.split:
            return SharedClasses()
        if training := self._training_split(own, may_be_mentioned=role != "train"):
            return training._replace(has_training_split=True)
        if role == "train":
            return SharedClasses(has_training_split=True)
        return SharedClasses(self._classes_of_all(own), is_held_out=bool(role))

    def _classes_in(self, candidate: Candidate) -> SharedClasses | None:
        """The classes of another split, if it is there. A twin that is there and cannot be read is an error."""
        split = self._siblings.open(candidate, is_needed=True)
        with contextlib.suppress(DatasetNotFoundError if candidate.is_twin else DataError):
            return _own_classes(split) if split else None
        return None

    # With a training split

    def _training_split(self, own: Collection[str], may_be_mentioned: bool) -> SharedClasses | None:
        for candidate in self._siblings.surest_for_training():
            found = self._classes_in(candidate)
            if found and self._applies(found, own, candidate.is_twin):
                return found
        fitting = {}
        for candidate in self._siblings.mentioning_training() if may_be_mentioned else ():
            found = self._classes_in(candidate)
            if found and self._applies(found, own, False):
                fitting[candidate.request.options.labels or candidate.request.root] = found
        numberings = [found.class_map.labels for found in fitting.values() if found.class_map]
        if any(numbering != numberings[0] for numbering in numberings):
            raise _ambiguous(list(fitting))
        return next(iter(fitting.values()), None)

    def _applies(self, training: SharedClasses, own: Collection[str], is_twin: bool) -> bool:
        """Beside a twin, a class that training lacks is an error. Any other split must share a class.

        So must a twin under `sorted`, which is how a user says that a split has only new classes.
        """
        names = training.class_map.labels.keys() if training.class_map else set()
        if not own:  # bare numbers
            return is_twin or (bool(names) and names <= set(imagenet_wnids()))
        may_stand_apart = not is_twin or is_word(self._request.options.class_map, "sorted")
        return not names.isdisjoint(own) or (bool(names) and not may_stand_apart)

    # Without one

    def _classes_of_all(self, own: Collection[str]) -> ClassMap | None:
        place = self._siblings.place
        others = self._other_splits()
        is_sorted = is_word(self._request.options.class_map, "sorted")
        members = {place: set(own)}
        for _ in others:  # until no more join
            everything = set().union(*members.values())
            for path, names in others.items():
                role = split_kind(os.path.basename(path)) if self._siblings.is_folder else None
                if names & everything or (role and role != "train"):
                    members[path] = names
        everything = set().union(*members.values())
        if everything == set(own):
            return None
        # One without a split's name may be the training set, whose labels must stay as they are.
        has_unnamed = any(not split_in_name(os.path.basename(path), rare_words=True) for path in members)
        if has_unnamed and everything not in members.values():
            raise _ambiguous(list(members))
        if is_sorted or is_word(self._request.options.class_map, "numeric"):
            return ClassMap.in_sorted_order(everything, os.path.dirname(place))
        return sorted_classes(everything, os.path.dirname(place), has_training_split=False)

    def _other_splits(self) -> dict[str, set[str]]:
        """Their names are wanted, even where they could not be numbered alone."""
        others = {}
        for path, request in self._siblings.of_any_name().items():
            found = self._classes_in(Candidate(request.with_options(class_map="sorted")))
            if found and found.class_map:
                others[path] = set(found.class_map.labels)
        return others


def _ambiguous(paths: list[str]) -> ConfigError:
    return ConfigError(
        f"{' and '.join(paths[:3])} share some classes but not all, and none is plainly the training split. Pass the "
        "training set's classes, in order, as class_map."
    )
