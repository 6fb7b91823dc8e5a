"""What a format is asked to open."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, cast

from ..base import checks
from ..base.errors import ConfigError
from ..base.options import option
from ..columns.class_map import ClassMap
from ..columns.further import FurtherColumn, further_columns
from ..columns.kinds import check_label_type
from ..columns.options import AnnotationOptions, ClassMapLike
from ..files.base import Files
from ..files.blocks import Listing
from ..files.cache import Cache
from ..files.local import LocalFiles
from ..files.stores import LocalStore, RemoteStore, Store

Mirrors = str | Sequence[str] | None


class SplitTable(str):
    """The path of a table that was given for one split, so that all its rows are that split's whatever it is called."""


class Training(NamedTuple):
    """A config has opened the training split, so it need not be looked for. The config compares the files itself."""

    classes: ClassMap | None  # which this split is to follow


def is_frame(value: object) -> bool:
    """A DataFrame of pandas or polars."""
    return hasattr(value, "columns") and hasattr(value, "dtypes") and hasattr(value, "to_numpy")


def check_columns(name: str, value: object) -> object:
    if value is False:
        return value
    names = value if isinstance(value, list | tuple) else [value]
    if not names or not all(isinstance(item, str | int) and item is not True for item in names):
        raise checks.refuse(name, value, "a column's name, a list of them, or False for none")
    if names is value:
        return list(map(str, names))
    return str(value)


def _labels(name: str, value: object) -> object:
    if value is False or is_frame(value):
        return value
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        allowed = "a table's path, a DataFrame, or False for none. For a list of labels, use from_samples"
        raise checks.refuse(name, value, allowed)
    return os.fspath(value)


def _further_columns(name: str, value: Any) -> object:
    further_columns(name, value)
    return value


@dataclass(frozen=True)
class SourceOptions(AnnotationOptions):
    """Where the data is, and how to read it."""

    download: bool = option(False, checks.flag, key="dataset_download")
    mirrors: Mirrors = option(form="texts")
    cache_limit: int | None = option(None, checks.byte_size)
    outage_seconds: float | None = option(None, checks.number)
    storage_options: Mapping[str, Any] | None = option(form="mapping")
    format: str | None = option(key="dataset_format", form="text")
    allow_overlap: bool = option(False, checks.flag)
    columns: Mapping[str, Any] | None = option(None, _further_columns, key="extra_columns")
    # Each kind of data has a use for only some of the rest, and of class_map.
    class_indexing: ClassMapLike | None = option(form="path or values")
    extensions: Sequence[str] | None = option(form="texts")
    labels: Any = option(None, _labels, key=None)  # a table's path, a DataFrame, or False
    image_column: str | None = option(form="text")
    label_column: str | list[str] | Literal[False] | None = option(None, check_columns, form="columns")
    split_column: str | Literal[False] | None = option(None, check_columns, form="columns")
    label_type: str | None = option(None, check_label_type)
    drop_duplicates: bool | None = option(None, checks.flag)

    def allow_only(self, kind: str, *names: str) -> None:
        """Refuse those that say how to read the data and that this kind of data has no use for."""
        declared = list(self.declarations())
        for name in ["class_map", *declared[declared.index("class_indexing") :]]:
            if name not in names and getattr(self, name) is not None:
                raise ConfigError(f"{name} does not apply to {kind}. Leave it out.")

    @property
    def further_columns(self) -> dict[str, FurtherColumn]:
        return further_columns("columns", self.columns)

    @property
    def has_table(self) -> bool:
        return self.labels is not None and self.labels is not False

    @property
    def is_labelled(self) -> bool:
        return self.labels is not False and self.label_column is not False

    def store(self, listing: Listing) -> Store:
        if not listing.files.is_remote:
            return LocalStore(listing)
        return RemoteStore(listing, Cache(self.cache_folder, self.cache_limit), self.outage_seconds)


class Request(NamedTuple):
    """One split of the data under a root."""

    name: str  # of a known dataset, or anything
    files: Files
    root: str  # on a disk, an absolute path. On a server, "" or the name or pattern of some files
    split: str
    options: SourceOptions
    training: Training | None = None

    @property
    def given_classes(self) -> ClassMapLike | None:
        """The numbering that this split must follow, if it has one."""
        return (self.training and self.training.classes) or self.options.class_map

    @property
    def disk(self) -> LocalFiles:
        """`files`, for the formats that are read from a disk alone."""
        return cast(LocalFiles, self.files)

    def with_options(self, **changes: Any) -> "Request":
        return self._replace(options=replace(self.options, **changes))
