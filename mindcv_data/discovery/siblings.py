"""Finds the other splits of a root, whatever they are called or stored in."""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator
from typing import NamedTuple

from ..base.errors import DataError, DatasetNotFoundError
from ..base.split_names import split_in_name, split_kind, twin_paths
from ..formats import is_table_name
from ..formats.annotated_files import AnnotatedFiles
from ..formats.listing import archives, subfolders
from ..formats.request import Request, SplitTable
from .class_folders import FolderRecords
from .finding import find_split
from .split import Split
from .splits.folders import innermost, locate_split, outermost

_MOST_SIBLINGS = 20


class Candidate(NamedTuple):
    """Where another split may be."""

    request: Request
    is_twin: bool = False  # whether it is plainly of the same set, as `train.csv` is beside `val.csv`


class Siblings:
    """The splits beside one. Each is opened once, whoever asks.

    Attributes:
        place: The folder, archive or file that stands for this split in its parent.
        role: `train`, `val` or `test`, where a name says so.
    """

    def __init__(self, split: Split) -> None:
        self.split = split
        records = split.records
        self.is_table = records.is_table
        self.is_folder = isinstance(records, FolderRecords)
        self.is_layout = isinstance(records, AnnotatedFiles)
        self._request = split.request._replace(name="", training=None).with_options(download=False)
        if not self.is_layout:
            self._request = self._request.with_options(labels=None)
        self._opened: dict[str, Split | None] = {}

    @functools.cached_property
    def place(self) -> str:
        path = self.split.records.path
        if self._request.files.is_remote:
            return ""
        if self.is_folder:
            return outermost(self._request.disk, path)
        folder = os.path.dirname(path)
        return folder if not self.is_table and split_kind(os.path.basename(folder)) else path

    @property
    def role(self) -> str | None:
        name = "" if self.is_layout and not self.is_table else os.path.basename(self.place)
        role = split_in_name(name, rare_words=True) or split_in_name(self._request.split, rare_words=True)
        if self.is_table:
            return role or split_kind(os.path.basename(os.path.dirname(self.place)))
        return role

    @property
    def has_all_splits(self) -> bool:
        """Whether a column divides the records, and no files do."""
        return self.split.columns.split is not None and not self.split.records.is_the_split

    def open(self, candidate: Candidate, is_needed: bool = False) -> Split | None:
        """Finds a split, if it is there. With `is_needed`, a twin that is there and cannot be read is an error."""
        request, is_twin = candidate
        key = repr([request.root, request.split, request.options])
        if key not in self._opened:
            self._opened[key] = None
            with contextlib.suppress(DatasetNotFoundError if is_twin and is_needed else DataError):
                found = find_split(request)
                if isinstance(found, Split) and found.records.path != self.split.records.path:
                    self._opened[key] = found
        return self._opened[key]

    # The splits that are plainly of this set

    def twin(self, name: str) -> Split | None:
        """The split of this name in the same records, or in records that are stored as these are."""
        if self.has_all_splits:
            return self.split.in_same_table(name)
        if self.split.records.is_in_memory:
            return None
        candidates = itertools.chain(self.twins(name), self._only_table_for(name))
        return next(filter(None, map(self.open, candidates)), None)

    def trained_on(self) -> Iterator[Split]:
        """The splits with which this one may share no file. Class folders cannot, being apart."""
        asked = split_in_name(self._request.split, rare_words=True)
        role = asked if self.has_all_splits or asked == "train" else self.role
        if role not in ("val", "test") or self.is_folder:
            return
        found = self.twin("train")
        if not found and self.is_table and not self.is_layout:
            folders = filter(None, map(self.open, self._training_beside(self._above_splits())))
            found = next((one for one in folders if one.records.image_folder), None)
        yield from filter(None, [found, self.twin("trainval") if role == "test" else None])

    def twins(self, name: str) -> Iterator[Candidate]:
        request = self._request
        if self.is_table:
            for path in filter(request.disk.is_file, twin_paths(self.place, name)):
                yield Candidate(self._as_split(name, path), True)
        was_found_by_split = not self.is_table or (self.is_layout and not request.options.has_table)
        if request.split and was_found_by_split:
            yield Candidate(request._replace(split=name), True)

    def _only_table_for(self, name: str) -> Iterator[Candidate]:
        """The one table beside this that mentions the split, as `train_80.csv` does beside `val_20.csv`."""
        paths = self._tables() if self.is_table else []
        paths = [path for path in paths if split_in_name(os.path.basename(path)) == name]
        if len(paths) == 1:
            yield Candidate(self._as_split(name, paths[0]))

    def _as_split(self, name: str, table: str) -> Request:
        request = self._request
        roots = []
        if split_in_name(os.path.basename(request.root)) == self.role:  # then it holds this split's images alone
            roots = list(filter(request.disk.is_folder, twin_paths(request.root, name, is_folder=True)))
        twin = request._replace(root=next(iter(roots), request.root), split=name)
        return twin.with_options(labels=SplitTable(table), format=request.options.format if self.is_layout else None)

    # Those that may be its training split

    def surest_for_training(self) -> Iterator[Candidate]:
        request = self._request
        parent = os.path.dirname(self.place)
        if request.files.is_remote:
            yield Candidate(request._replace(split="train"), True)
            return
        if not self.is_folder:
            yield from self.twins("train")
        if self.is_layout:
            yield from self._only_table_for("train")
            return
        if not self.is_table and not self.is_folder:
            yield Candidate(request._replace(root=parent, split="train"), not request.split)
        yield from self._training_beside(self._above_splits() if self.is_table else parent)

    def mentioning_training(self) -> Iterator[Candidate]:
        if self._request.files.is_remote or self.is_layout:
            return
        for path in self._folders(with_archives=True):
            if split_in_name(os.path.basename(path)) == "train":
                yield Candidate(self._folder_request(path))
        for path in self._tables():
            if split_in_name(os.path.basename(path)) == "train":
                yield Candidate(self._table_request(path))

    def of_any_name(self) -> dict[str, Request]:
        """The neighbours that are stored as this split is, by their paths."""
        if self.is_table and self._request.split and not self.is_layout:
            return {path: self._table_request(path) for path in self._tables()}
        if not self.is_folder:
            return {}
        # Outside the root, a shared class says nothing: the neighbour may be another project's.
        paths = [path for path in self._folders() if self._request.split or split_in_name(os.path.basename(path))]
        return {path: self._folder_request(path) for path in paths}

    def _above_splits(self) -> str:
        root = self._request.root
        return os.path.dirname(root) if split_kind(os.path.basename(root)) else root

    def _training_beside(self, parent: str) -> Iterator[Candidate]:
        with contextlib.suppress(DataError):
            if folder := locate_split(self._request.disk, parent, "train"):
                is_twin = self.is_folder and split_kind(os.path.basename(outermost(self._request.disk, folder)))
                yield Candidate(self._folder_request(folder), bool(is_twin))
                return
        yield Candidate(self._plain(self._request._replace(root=parent, split="train")))

    def _folders(self, with_archives: bool = False) -> list[str]:
        disk = self._request.disk
        parent = os.path.dirname(self.place)
        names = subfolders(disk, parent) + (archives(disk, parent) if with_archives else [])
        names.sort(key=lambda name: not split_in_name(name))
        return [path for name in names[:_MOST_SIBLINGS] if (path := os.path.join(parent, name)) != self.place]

    def _tables(self) -> list[str]:
        entries = self._request.disk.entries(os.path.dirname(self.place))
        paths = [entry.path for entry in entries if not entry.is_dir()]
        if self.is_table:
            suffix = os.path.splitext(self.place)[1].lower()
            paths = [path for path in paths if path.lower().endswith(suffix) or is_table_name(path)]
        else:
            paths = list(filter(is_table_name, paths))
        paths.sort(key=lambda path: (not split_in_name(os.path.basename(path)), path))
        return [path for path in paths[:_MOST_SIBLINGS] if path != self.place]

    def _folder_request(self, folder: str) -> Request:
        with contextlib.suppress(DataError):
            folder = innermost(self._request.disk, folder)
        return self._plain(self._request._replace(root=folder, split=""))

    def _table_request(self, path: str) -> Request:
        request = self._request if self.is_table else self._plain(self._request)
        return request._replace(split="").with_options(labels=path)

    def _plain(self, request: Request) -> Request:
        """Takes out the options that say how to read this split's own format."""
        unset = dict.fromkeys(["format", "extensions", "image_column", "label_column", "split_column", "label_type"])
        return request.with_options(drop_duplicates=None, **unset)
