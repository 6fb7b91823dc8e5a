"""One numbering of classes for all the splits of a root, whatever they are called or stored in.

The training split decides, so its labels never move. Another split is known by its name, or by a shared class.
"""

import contextlib
import os
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from ...base.errors import ConfigError, DataError, DatasetNotFoundError
from ...columns.class_map import ClassMap, imagenet_wnids, is_word
from ...columns.labels.numbering import sorted_classes
from ...columns.labels.reader import SharedClasses
from ..listing import archives, subfolders
from ..records import Records
from ..registry import is_table_name
from ..request import Request
from .folders import innermost, locate_split, outermost
from .names import split_in_name, split_kind, with_train_in_place_of_split

_MOST_SIBLINGS = 20


class Sibling(NamedTuple):
    """Another split's own classes."""

    records: Records
    class_map: ClassMap | None
    kind: str


class Siblings:
    """The splits beside some records. `open_split` gives a request's classes, without asking its own siblings."""

    def __init__(self, records: Records, request: Request, open_split: Callable[[Request], Sibling]) -> None:
        self._records = records
        self._open_split = open_split
        self._is_table = request.options.has_table
        self._is_folder = any(field.all_values is not None for field in records.fields)
        self._split = request.split
        self._request = request._replace(name="").with_options(download=False, labels=None)
        self._place = records.path if self._is_table else self._own_place()

    def _own_place(self) -> str:
        """The folder, archive or file that stands for this split in its parent."""
        request = self._request
        if request.files.is_remote:
            return ""
        if self._is_folder:
            return outermost(request.disk, self._records.path)
        folder = os.path.dirname(self._records.path)
        if split_kind(os.path.basename(folder)):
            return folder
        return self._records.path

    def shared_classes(self, own: Collection[str]) -> SharedClasses:
        name = os.path.basename(self._place)
        role = split_in_name(name, rare_words=True) or split_in_name(self._split, rare_words=True)
        if self._is_table:
            role = role or split_kind(os.path.basename(os.path.dirname(self._place)))
        is_training = split_kind(self._split) == "train" or split_kind(name) == "train"
        if (is_training and role == "train") or (self._is_table and role == "train"):
            return SharedClasses(has_training_split=True)
        if not role and not self._split:
            return SharedClasses()
        if training := self._training_split(own, may_be_mentioned=role != "train"):
            return SharedClasses(training.class_map, training.kind, has_training_split=True)
        if role == "train":
            return SharedClasses(has_training_split=True)
        return SharedClasses(self._classes_of_all(own))

    # With a training split

    def _training_split(self, own: Collection[str], may_be_mentioned: bool) -> Sibling | None:
        for request, is_twin in self._surest_requests():
            sibling = self._open(request, is_twin)
            if sibling and self._applies(sibling, own, is_twin):
                return sibling
        opened: list[Sibling | None] = []
        if may_be_mentioned:
            opened = list(map(self._open, self._requests_that_mention_training()))
        fitting = [sibling for sibling in opened if sibling and self._applies(sibling, own, False)]
        numberings = [sibling.class_map.labels for sibling in fitting if sibling.class_map]
        if any(numbering != numberings[0] for numbering in numberings):
            raise self._ambiguous([sibling.records.path for sibling in fitting])
        return fitting[0] if fitting else None

    def _applies(self, training: Sibling, own: Collection[str], is_twin: bool) -> bool:
        """Beside an obvious twin, a class that training lacks is an error. Any other must share a class."""
        names = training.class_map.labels.keys() if training.class_map else set()
        if not own:  # bare numbers
            return is_twin or (bool(names) and names <= set(imagenet_wnids()))
        return (is_twin and bool(names)) or not names.isdisjoint(own)

    def _surest_requests(self) -> Iterator[tuple[Request, bool]]:
        request = self._request
        parent, name = os.path.split(self._place)
        if request.files.is_remote:
            yield request._replace(split="train"), True
        elif self._is_table:
            above, folder = os.path.split(parent)
            if split_kind(folder):
                folders = with_train_in_place_of_split(folder)
            else:
                folders = [folder] * 4
            for twin_folder, twin in zip(folders, with_train_in_place_of_split(name), strict=True):
                if (path := os.path.join(above, twin_folder, twin)) != self._place and request.disk.is_file(path):
                    yield request._replace(split="").with_options(labels=path), True
            if split_kind(os.path.basename(request.root)):
                root = os.path.dirname(request.root)
            else:
                root = request.root
            yield from self._training_beside(root)
        elif self._is_folder:
            yield from self._training_beside(parent)
        else:
            if self._split:
                yield request._replace(split="train"), True
            yield request._replace(root=parent, split="train"), not self._split
            yield from self._training_beside(parent)

    def _training_beside(self, parent: str) -> Iterator[tuple[Request, bool]]:
        with contextlib.suppress(DataError):
            if folder := locate_split(self._request.disk, parent, "train"):
                is_twin = self._is_folder and split_kind(os.path.basename(outermost(self._request.disk, folder)))
                yield self._folder_request(folder), bool(is_twin)
                return
        yield self._plain(self._request._replace(root=parent, split="train")), False

    def _requests_that_mention_training(self) -> Iterator[Request]:
        if self._request.files.is_remote:
            return
        for path in self._folders(with_archives=True):
            if split_in_name(os.path.basename(path)) == "train":
                yield self._folder_request(path)
        for path in self._tables():
            if split_in_name(os.path.basename(path)) == "train":
                yield self._table_request(path)

    # Without one

    def _classes_of_all(self, own: Collection[str]) -> ClassMap | None:
        others = self._other_splits()
        members = {self._place: set(own)}
        for _ in others:  # until no more join
            everything = set().union(*members.values())
            members |= {
                path: names
                for path, names in others.items()
                if (self._is_folder and split_kind(os.path.basename(path))) or names & everything
            }
        everything = set().union(*members.values())
        if everything == set(own):
            return None
        # One without a split's name may be the training set, whose labels must stay as they are.
        has_unnamed = any(not split_in_name(os.path.basename(path), rare_words=True) for path in members)
        if has_unnamed and everything not in members.values():
            raise self._ambiguous(list(members))
        if is_word(self._request.options.class_map, "sorted", "numeric"):
            return ClassMap.in_sorted_order(everything, os.path.dirname(self._place))
        return sorted_classes(everything, os.path.dirname(self._place), has_training_split=False)

    def _other_splits(self) -> dict[str, set[str]]:
        if self._is_table and self._split:
            requests = {path: self._table_request(path) for path in self._tables()}
        elif self._is_folder:
            # Outside the root, a shared class says nothing: the neighbour may be another project's.
            paths = [path for path in self._folders() if self._split or split_in_name(os.path.basename(path))]
            requests = {path: self._folder_request(path) for path in paths}
        else:
            return {}
        # Their names are wanted, even where they could not be numbered alone.
        opened = {path: self._open(request.with_options(class_map="sorted")) for path, request in requests.items()}
        return {path: set(found.class_map.labels) for path, found in opened.items() if found and found.class_map}

    def _ambiguous(self, paths: list[str]) -> ConfigError:
        return ConfigError(
            f"{' and '.join(paths[:3])} share some classes but not all, and none is plainly the training split. Pass "
            "the training set's classes, in order, as class_map."
        )

    # Opening them

    def _folders(self, with_archives: bool = False) -> list[str]:
        disk = self._request.disk
        parent = os.path.dirname(self._place)
        names = subfolders(disk, parent) + (archives(disk, parent) if with_archives else [])
        names.sort(key=lambda name: not split_in_name(name))
        return [path for name in names[:_MOST_SIBLINGS] if (path := os.path.join(parent, name)) != self._place]

    def _tables(self) -> list[str]:
        entries = self._request.disk.entries(os.path.dirname(self._place))
        paths = [entry.path for entry in entries if not entry.is_dir()]
        if self._is_table:
            suffix = os.path.splitext(self._place)[1].lower()
            paths = [path for path in paths if path.lower().endswith(suffix) or is_table_name(path)]
        else:
            paths = list(filter(is_table_name, paths))
        paths.sort(key=lambda path: (not split_in_name(os.path.basename(path)), path))
        return [path for path in paths[:_MOST_SIBLINGS] if path != self._place]

    def _folder_request(self, folder: str) -> Request:
        with contextlib.suppress(DataError):
            folder = innermost(self._request.disk, folder)
        return self._plain(self._request._replace(root=folder, split=""))

    def _table_request(self, path: str) -> Request:
        request = self._request if self._is_table else self._plain(self._request)
        return request._replace(split="").with_options(labels=path)

    def _plain(self, request: Request) -> Request:
        """Without the options that say how to read this split's own format."""
        unset = dict.fromkeys(["format", "extensions", "image_column", "label_column", "split_column", "label_type"])
        return request.with_options(drop_duplicates=None, **unset)

    def _open(self, request: Request, is_twin: bool = False) -> Sibling | None:
        """None where there is no such split. A twin that is there and cannot be read is an error."""
        with contextlib.suppress(DatasetNotFoundError if is_twin else DataError):
            sibling = self._open_split(request)
            if sibling.records.path != self._records.path:
                return sibling
            return None
        return None
