"""What a format is asked to open."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from .. import checks
from ..download.catalogue import get_dataset_download_root
from ..errors import ConfigError
from ..names import local_path
from ..options import Options, option
from ..storage.blocks import Listing
from ..storage.cache import Cache
from ..storage.stores import RemoteStore
from .classes import ClassMap
from .schema import LABEL_TYPES

ClassMapLike = Sequence[str] | Mapping[str, int] | str | os.PathLike[str] | ClassMap
Mirrors = str | Sequence[str] | None


class SplitTable(str):
    """The path of a table that was given for one split, so that all its rows are that split's whatever it is called."""


def _column_names(name: str, value: object) -> str:
    """Several are joined by line breaks, as a name may hold a comma."""
    names = value if isinstance(value, list | tuple) else [value]
    if not names or not all(isinstance(item, str | int) for item in names):
        raise checks.refuse(name, value, "a column's name, or a list of them")
    return "\n".join(map(str, names))


def _labels(name: str, value: object) -> object:
    if value is not False and not (isinstance(value, str | os.PathLike) and os.fspath(value)):
        raise checks.refuse(name, value, "a table's path, or False for none. For labels in memory, use from_samples")
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@dataclass(frozen=True)
class SourceOptions(Options):
    hints: ClassVar[Mapping[str, str]] = {"usage": " Use split."}

    download: bool = option(False, checks.flag, key="dataset_download")
    mirrors: Mirrors = option(form="texts")
    cache_dir: str | os.PathLike[str] | None = option(form="path")
    cache_limit: int | None = option(None, checks.byte_size)
    outage_seconds: float | None = option(None, checks.number)
    storage_options: Mapping[str, Any] | None = option(form="mapping")
    inflate_tar: bool = option(False, checks.flag)
    class_map: ClassMapLike | None = option(form="path or values")
    class_indexing: ClassMapLike | None = option(form="path or values")
    extensions: Sequence[str] | None = option(form="texts")
    image_column: str | None = option(form="text")
    label_column: str | None = option(None, _column_names, form="path or values")
    labels: str | os.PathLike[str] | Literal[False] | None = option(None, _labels, key=None)
    label_type: str | None = option(None, checks.choice, LABEL_TYPES)

    def allow_only(self, kind: str, *names: str) -> None:
        """Refuse those that say how to read the data and that this kind of data has no use for."""
        declared = list(self.declarations())
        for name in declared[declared.index("class_map") :]:
            if name not in names and getattr(self, name) is not None:
                raise ConfigError(f"{name} does not apply to {kind}. Leave it out.")

    @property
    def cache_folder(self) -> str:
        return get_dataset_download_root() if self.cache_dir is None else local_path("cache_dir", self.cache_dir)

    def remote_store(self, listing: Listing) -> RemoteStore:
        return RemoteStore(listing, Cache(self.cache_folder, self.cache_limit), self.outage_seconds)


class Request(NamedTuple):
    name: str
    root: str  # an absolute path or a URL
    split: str
    options: SourceOptions
