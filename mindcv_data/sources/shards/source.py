"""Samples in MDS or Composer shards, local or remote."""

import functools
import os
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...download.http import FetchError, retrying
from ...errors import (
    ConfigError,
    CorruptDataError,
    DataWarning,
    MissingSplitError,
    UnreadableImageError,
    listing,
    printable,
)
from ...names import CLASS_COUNTS, CLASS_NAMES, is_url, split_kind, split_spellings
from ...storage.blocks import FormatError
from ...storage.locations import LocalLocation, remote_location
from ...storage.stores import LocalStore, Store
from ..base import digest
from ..blocks import BlockSource
from ..classes import ClassMap
from ..known import DOWNLOADABLE
from ..layout import find_split, match_split
from ..request import Request
from ..scan import is_hidden, subfolders
from ..schema import CLASS_COLUMN, IMAGE, IMAGE_COLUMN, LABEL, Column, Sample, Values
from .encodings import decode_image, is_image_encoding, target_column, target_decoder
from .index import Field
from .journal import has_leftovers, swapping
from .manifest import Manifest, holds_shards, read_manifest
from .sidecar import ROSTER_NAME, SIDECAR_NAME, Roster, parse_roster, stored_name

_USUAL_COLUMNS = {"image_column": ("x", "image", "img"), "label_column": ("y", "label", "class")}
_MOST_ROSTER_BYTES = 2**32


class _Parser(NamedTuple):
    split: Callable[[bytes], list[memoryview]]
    targets: list[tuple[str, int, Callable[[memoryview], Any]]]  # each one's name, place and decoder
    image: int
    encoding: str


class NoIndexError(MissingSplitError):
    """A remote root has no shards of this split, and may hold another format."""


def open_shards(request: Request) -> "ShardSource | None":
    name, root, split, options = request
    if is_url(root):
        answers: list[str] = []
        location = remote_location(root, options.storage_options)
        for spelling in split_spellings(split, name):
            if manifest := read_manifest(location.child(spelling), answers):
                return ShardSource(manifest, options.remote_store(manifest), request)
        raise NoIndexError(
            f"no index.json or index.mds under {location.show(split)} ({listing(sorted(set(answers)))}). Check the "
            "address, the split and access to them. A remote root holds shards, WebDataset or Parquet; where it cannot "
            "be listed, name the files, as in .../train-{0000..0146}.tar."
        )
    if not os.path.isdir(root):
        return None
    folder = match_split(root, split, name)
    swap = swapping(folder) if folder else None
    if folder and (swap.committed if swap else holds_shards(folder)):
        manifest = read_manifest(swap or LocalLocation(folder))
        return ShardSource(manifest, LocalStore(manifest), request) if manifest else None
    if swap or _is_unfinished(root, folder):
        raise MissingSplitError(
            f"packing into {folder or root} was interrupted, or is still running, and it has no shards of the split "
            f"{split!r}. Run the same pack again to finish."
        )
    if not folder and name in DOWNLOADABLE and any(holds_shards(os.path.join(root, sub)) for sub in subfolders(root)):
        find_split(root, split, name)  # says what is there, where a download would add files of another kind
    return None


def _is_unfinished(root: str, folder: str | None) -> bool:
    """Whether all that stands in a split's place is what a pack left."""
    marked = has_leftovers(root) or (folder is not None and has_leftovers(folder))
    names = os.listdir(folder or root) if marked else []
    return marked and all(is_hidden(name) or (".mds" in name if folder else split_kind(name)) for name in names)


class ShardSource(BlockSource):
    was_shuffled = True

    def __init__(self, manifest: Manifest, store: Store, request: Request) -> None:
        super().__init__(store)
        options, sidecar = request.options, manifest.sidecar
        options.allow_only("shards", "class_map", "image_column", "label_column")
        self._shards, self._sidecar, self._dataset = manifest.blocks, sidecar, request.name
        self._image_field = self._choose("image_column", options.image_column).name
        if sidecar and options.label_column in (None, "y"):
            self._targets = {stored_name(column): column for column in map(Column._make, sidecar.targets)}
            for name in self._targets:
                self._choose("label_column", name)
        else:
            field = self._choose("label_column", options.label_column)
            self._targets = {field.name: target_column(LABEL, field.encoding) or CLASS_COLUMN}
        self.schema = (IMAGE_COLUMN, *self._targets.values())
        self.image_shape = sidecar.image_shape if sidecar else None
        stored_names = sidecar.class_names if sidecar else None
        self.class_names = stored_names or (CLASS_NAMES.get(request.name) if self.label == CLASS_COLUMN else None)
        if options.class_map is not None:
            self.renumber(ClassMap.parse(options.class_map, names=stored_names or ()), stored_names)
            if not sidecar and self.class_names != list(CLASS_NAMES.get(request.name, ())):
                warnings.warn(
                    printable(
                        f"{self.location.show(SIDECAR_NAME)} cannot be read ({manifest.sidecar_absence}), so class_map "
                        "only names the stored labels, and renumbers none. If the shards were packed with that file, "
                        "copy it beside them and allow access to it."
                    ),
                    DataWarning,
                    stacklevel=1,
                )
        self.share_classes()
        self._listed: Roster | None = None
        self._lists_classes = bool(sidecar and sidecar.roster_sha256) and self._targets.get("y") == CLASS_COLUMN
        self.labels_need_download = store.cached and not self._lists_classes

    def _choose(self, argument: str, wanted: str | None) -> Field:
        """The column that every shard has."""
        for shard in {shard.columns: shard for shard in self._shards}.values():
            usable = {
                field.name: field
                for field in shard.columns
                if (
                    is_image_encoding(field.encoding)
                    if argument == "image_column"
                    else target_column("", field.encoding)
                )
            }
            found = [usable[name] for name in ([wanted] if wanted else _USUAL_COLUMNS[argument]) if name in usable]
            if not found:
                columns = listing(f"{field.name} ({field.encoding})" for field in shard.columns)
                raise ConfigError(
                    f"{self.location.show(shard.name)} has no usable {argument}{f'={wanted!r}' if wanted else ''} "
                    f"(it has: {columns}). Images may be jpeg, png, bytes, pil or ndarray, and labels numbers. pkl is "
                    "refused."
                )
            # A class comes before other numbers, whatever its name.
            chosen = min(found, key=lambda field: target_column(LABEL, field.encoding) != CLASS_COLUMN)
            wanted = chosen.name
        return chosen

    @functools.cached_property
    def _parsers(self) -> list[_Parser]:
        """One for each shard. All that the columns decide is settled here, and not for every sample."""
        made = {}
        for columns, shard in {shard.columns: shard for shard in self._shards}.items():
            places = {field.name: place for place, field in enumerate(columns)}
            targets = [
                (column.name, places[name], target_decoder(column, columns[places[name]].encoding))
                for name, column in self._targets.items()
            ]
            image = places[self._image_field]
            made[columns] = _Parser(shard.splitter(), targets, image, columns[image].encoding)
        return [made[shard.columns] for shard in self._shards]

    def parse(self, number: int, record: bytes, with_image: bool) -> Sample:
        split, targets, image, encoding = self._parsers[number]
        fields, sample = split(record), {}
        for name, place, decode in targets:
            sample[name] = decode(fields[place])
        try:
            if with_image:
                sample[IMAGE] = decode_image(encoding, fields[image])
            return sample
        except FormatError as error:
            raise UnreadableImageError(str(error)) from None

    def _roster(self) -> Roster | None:
        if self._listed is None and self._sidecar and self._sidecar.roster_sha256:
            try:
                self._listed = parse_roster(retrying(self._fetch_roster), self._sidecar, len(self))
            except (FetchError, FormatError) as error:
                where = self.location.show(ROSTER_NAME)
                raise CorruptDataError(
                    f"cannot use {where}: {error}. Copy it with the shards, or pack again."
                ) from None
        return self._listed

    def _fetch_roster(self) -> bytes:
        data = bytearray()
        for chunk in self.location.chunks(ROSTER_NAME):
            data += chunk
            if len(data) > _MOST_ROSTER_BYTES:
                raise FormatError("it is over the limit of 4 GiB")
        return bytes(data)

    def ids(self, indices: np.ndarray) -> list[str] | list[int]:
        roster = self._roster()
        return [roster.ids[index] for index in indices.tolist()] if roster else indices.tolist()

    def column(self, name: str) -> Values:
        roster = self._roster() if name == LABEL and self._lists_classes else None
        if roster is None or roster.classes is None:
            return super().column(name)
        return np.array(self.new_labels, np.int32)[roster.classes] if self.new_labels else roster.classes

    def stated_classes(self) -> int | None:
        counted = len(self._sidecar.class_counts) if self._sidecar else CLASS_COUNTS.get(self._dataset)
        return super().stated_classes() or (counted if self.label == CLASS_COLUMN else None) or None

    def counts_are_stated(self, samples: int) -> bool:
        return bool(self._sidecar and self._sidecar.class_counts) and not self.new_labels and samples == len(self)

    def class_counts(self, indices: np.ndarray) -> np.ndarray | None:
        stated = self.counts_are_stated(len(indices))
        return np.array(self._sidecar.class_counts) if self._sidecar and stated else super().class_counts(indices)

    def fingerprint(self) -> str:
        """Of the index; where that has no hashes, it cannot tell shards of equal sizes apart."""
        shards = [(shard.samples, shard.size, sorted(shard.hashes.items())) for shard in self._shards]
        return digest(ascii([shards, self._image_field, *self._targets, self.new_labels]).encode())
