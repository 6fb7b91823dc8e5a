"""Samples in MDS or Composer shards, local or remote."""

import bisect
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...bars import progress_bar
from ...errors import ConfigError, CorruptDataError, MissingSplitError, UnreadableImageError, listing
from ...names import CLASS_COUNTS, CLASS_NAMES, split_spellings
from ...storage.blocks import FormatError
from ...storage.locations import Location
from ...storage.prefetch import BlockReader, PassReader, RandomReader
from ...storage.stores import RemoteStore, Store
from ..base import Reader, Sample, Source, digest
from ..classes import ClassMap, composed
from .encodings import decode_image, decode_label, is_image_encoding, is_label_encoding
from .index import Shard
from .manifest import Manifest, read_manifest

_USUAL_COLUMNS = {"image_column": ("x", "image", "img"), "label_column": ("y", "label", "class")}


def find_remote_split(root: Location, split: str, dataset: str) -> Manifest:
    answers: list[str] = []
    for spelling in split_spellings(split, dataset):
        if manifest := read_manifest(root.child(spelling), answers):
            return manifest
    raise MissingSplitError(
        f"no index.json or index.mds under {root.show(split)} ({listing(sorted(set(answers)))}). Check the address, "
        "the split and access to them; a remote root must hold shards, as `mindcv-data pack` writes them."
    )


class ShardSource(Source):
    def __init__(
        self, manifest: Manifest, store: Store, dataset: str, class_map: Any, image_column: Any, label_column: Any
    ) -> None:
        self.manifest = manifest
        self.store, self._dataset = store, dataset
        self._location, self._shards, sidecar = manifest.location, manifest.blocks, manifest.sidecar
        self.shard_sizes = [shard.samples for shard in self._shards]
        self._starts = [0, *itertools.accumulate(self.shard_sizes)]
        for shard in {shard.columns: shard for shard in self._shards}.values():
            image_column = self._choose_column(shard, "image_column", image_column)
            label_column = self._choose_column(shard, "label_column", label_column)
        self._image_column, self._label_column = image_column, label_column
        self.image_shape = sidecar.image_shape if sidecar else None
        self.class_names = (sidecar and sidecar.class_names) or CLASS_NAMES.get(dataset)
        self._relabel: Sequence[int] | None = None
        if class_map is not None:
            labels = ClassMap.parse(class_map)
            if sidecar and sidecar.class_names:
                labels.require(sidecar.class_names, self._location.show())
                relabel = [labels.labels[composed(name)] for name in sidecar.class_names]
                self._relabel = None if relabel == list(range(len(labels.names()))) else relabel
            self.class_names = labels.names()
        self._stored_classes = len(self._relabel or self.class_names or ()) or 2**31
        self._random = RandomReader(store)
        self._labels: np.ndarray | None = None

    def _choose_column(self, shard: Shard, argument: str, wanted: Any) -> str:
        usable = is_image_encoding if argument == "image_column" else is_label_encoding
        for name in _USUAL_COLUMNS[argument] if wanted is None else [wanted]:
            if any(column.name == name and usable(column.encoding) for column in shard.columns):
                return name
        columns = listing(f"{column.name} ({column.encoding})" for column in shard.columns)
        raise ConfigError(
            f"{self._location.show(shard.name)} has no usable {argument}{'' if wanted is None else f'={wanted!r}'} (it "
            f"has: {columns}). Images may be jpeg, png, bytes, pil or ndarray, and labels integers. pkl is refused."
        )

    def __len__(self) -> int:
        return self._starts[-1]

    def _locate(self, index: int) -> tuple[int, int]:
        number = bisect.bisect_right(self._starts, index) - 1
        return number, index - self._starts[number]

    def name(self, index: int) -> str:
        number, row = self._locate(index)
        return f"sample {row} of {self._location.show(self._shards[number].stored_name)}"

    def read(self, index: int) -> Sample:
        return self._read(self._random, index)

    def reader(self, indices: np.ndarray) -> Reader:
        shards = self._pass_reader(indices)
        return Reader(functools.partial(self._read, shards), shards.close)

    def _pass_reader(self, indices: np.ndarray) -> PassReader:
        return PassReader(self.store, np.searchsorted(self._starts, indices, "right").astype(np.int32) - 1)

    def _read(self, shards: BlockReader, index: int) -> Sample:
        image, label = self._fields(shards, index)
        try:
            return decode_image(*image), label
        except FormatError as error:
            raise UnreadableImageError(str(error)) from None

    def _fields(self, shards: BlockReader, index: int) -> tuple[tuple[str, memoryview], int]:
        number, row = self._locate(index)
        try:
            fields = self._shards[number].fields(shards.read(number, row))
            label = decode_label(*fields[self._label_column])
        except FormatError as error:
            raise CorruptDataError(f"{self.name(index)} is damaged: {error}. Pack the split again.") from None
        if label >= self._stored_classes:
            raise CorruptDataError(
                f"{self.name(index)} has the label {label}, but there are {self._stored_classes} classes. Check the "
                "dataset's name, label_column and class_map."
            )
        return fields[self._image_column], self._relabel[label] if self._relabel else label

    def labels(self) -> np.ndarray:
        """This reads every shard, once."""
        if self._labels is None:
            labels, shards = np.empty(len(self), np.int32), self._pass_reader(np.arange(len(self)))
            try:
                with progress_bar("reading labels", len(self)) as bar:
                    for index in range(len(self)):
                        labels[index] = self._fields(shards, index)[1]
                        bar.update()
            finally:
                shards.close()
            self._labels = labels
        return self._labels

    def num_classes(self) -> int | None:
        """None where only a download of everything could tell."""
        sidecar = self.manifest.sidecar
        known = len(self.class_names or (sidecar and sidecar.class_counts) or ()) or CLASS_COUNTS.get(self._dataset)
        return known or (None if isinstance(self.store, RemoteStore) else super().num_classes())

    def class_counts(self) -> np.ndarray:
        sidecar = self.manifest.sidecar
        return np.array(sidecar.class_counts) if sidecar and not self._relabel else super().class_counts()

    def fingerprint(self) -> str:
        """Of the index; where that has no hashes, it cannot tell shards of equal sizes apart."""
        shards = [(shard.samples, shard.size, sorted(shard.hashes.items())) for shard in self._shards]
        return digest(ascii([shards, self._image_column, self._label_column, self._relabel]).encode())
