"""From a name, a root and a split to a Source."""

import os
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .. import checks
from ..download.catalogue import get_dataset_download_root
from ..errors import ConfigError, DatasetNotFoundError
from ..launcher import is_scheduler
from ..names import CLASS_COUNTS, CLASS_NAMES, MNIST_FAMILY, SMALL_SETS, is_url, local_path
from ..storage.cache import Cache
from ..storage.locations import LocalLocation, remote_location
from ..storage.stores import LocalStore, RemoteStore, Store
from .arrays import ArraySource
from .base import Source
from .cifar import read_cifar
from .downloaders import DOWNLOADABLE, Mirrors, find_copy, obtain, resolve_root
from .folder import open_folder
from .layout import find_split, match_split
from .mnist import other_dataset_in, read_mnist
from .scan import subfolders
from .shards.manifest import Manifest, holds_shards, read_manifest
from .shards.source import ShardSource, find_remote_split


@dataclass(frozen=True)
class SourceOptions:
    download: bool = False
    mirrors: Mirrors = None
    class_map: Any = None
    class_indexing: Any = None
    extensions: Any = None
    cache_dir: Any = None
    cache_limit: Any = None
    storage_options: Any = None
    image_column: str | None = None
    label_column: str | None = None

    def refuse(self, kind: str, *names: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise ConfigError(f"{name} does not apply to {kind}. Leave it out.")


SOURCE_OPTIONS = tuple(option.name for option in fields(SourceOptions))


def open_source(name: str, root: Any, split: str, options: SourceOptions) -> Source:
    if not isinstance(split, str):
        raise checks.refuse("split", split, "a split's name, or '' for the root itself")
    limit = None if options.cache_limit is None else checks.byte_size("cache_limit", options.cache_limit)
    if is_scheduler():
        return _placeholder(name)
    if is_url(root):
        manifest = find_remote_split(remote_location(root, options.storage_options), split, name)
        folder = (
            get_dataset_download_root() if options.cache_dir is None else local_path("cache_dir", options.cache_dir)
        )
        return _shards(manifest, RemoteStore(manifest, Cache(folder, limit)), name, options)
    root = resolve_root(name, root)
    if local_manifest := _local_shards(root, split, name):
        return _shards(local_manifest, LocalStore(local_manifest), name, options)
    if name in DOWNLOADABLE:
        root = _known_folder(name, root, split, options)
    elif checks.flag("download", options.download) and not (os.path.isdir(root) and match_split(root, split)):
        raise ConfigError(
            f"{name or 'an image folder'} cannot be downloaded (these can: {', '.join(DOWNLOADABLE)}). Put it in "
            f"{root} yourself, as <split>/<class>/<image>."
        )
    if name in SMALL_SETS:
        options.refuse(name, "class_map", "class_indexing", "extensions", "image_column", "label_column")
        return (read_mnist if name in MNIST_FAMILY else read_cifar)(name, root, split)
    options.refuse("an image folder", "image_column", "label_column")
    return open_folder(
        root, find_split(root, split, name), options.class_map, options.class_indexing, options.extensions
    )


def _shards(manifest: Manifest, store: Store, name: str, options: SourceOptions) -> Source:
    options.refuse("shards", "class_indexing", "extensions")
    return ShardSource(manifest, store, name, options.class_map, options.image_column, options.label_column)


def _local_shards(root: str, split: str, name: str) -> Manifest | None:
    if not os.path.isdir(root):
        return None
    folder = match_split(root, split, name)
    if (
        folder is None
        and name in DOWNLOADABLE
        and any(holds_shards(os.path.join(root, sub)) for sub in subfolders(root))
    ):
        find_split(root, split, name)  # says what is there, where a download would add files of another kind
    return read_manifest(LocalLocation(folder)) if folder and holds_shards(folder) else None


def _known_folder(name: str, root: str, split: str, options: SourceOptions) -> str:
    if name not in SMALL_SETS and not split and os.path.isdir(root):
        return root
    if checks.flag("download", options.download) or name == "shapes":
        return obtain(name, root, options.mirrors)
    folder = find_copy(name, root)
    if folder is None:
        other = name in MNIST_FAMILY and os.path.isdir(root) and other_dataset_in(name, root)
        found = f": the files there are {other}'s" if other else ""
        raise DatasetNotFoundError(
            f"no {name} with a split {split!r} in {root}{found}. Pass download=True (in YAML, dataset_download), or "
            "give the folder that holds a copy. For an image folder, leave the name empty."
        )
    return folder


def _placeholder(name: str) -> Source:
    """msrun's scheduler runs the script but trains nothing, so it gets blank samples and touches no file."""
    count = 2**16
    labels = np.arange(count) % CLASS_COUNTS.get(name, 2)
    return ArraySource(np.zeros((count, 1, 1, 3), np.uint8), labels, CLASS_NAMES.get(name), "the scheduler")
