"""What all sources share whose samples lie in blocks: finding a sample, reading ahead, and renumbering classes."""

import bisect
import contextlib
import functools
import itertools
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..bars import progress_bar
from ..errors import ConfigError, CorruptDataError
from ..storage.blocks import FormatError
from ..storage.prefetch import BlockReader, PassReader, RandomReader
from ..storage.stores import Store
from .base import Reader, Source
from .classes import ClassMap, composed
from .schema import CLASS_COLUMN, LABEL, MultiHot, Sample, Values


class BlockSource(Source):
    def __init__(self, store: Store) -> None:
        self._store, self.location = store, store.listing.location
        self.blocks = [block.samples for block in store.listing.blocks]
        self._starts = [0, *itertools.accumulate(self.blocks)]
        self.reads_anywhere = not store.cached and all(block.reads_anywhere for block in store.listing.blocks)
        self.labels_need_download = store.cached
        self.new_labels: list[int] | None = None  # for each stored one, where a class map changes them
        self._columns: dict[str, Values] = {}

    @abstractmethod
    def parse(self, number: int, record: Any, with_image: bool) -> Sample:
        """The sample in a record of this block. A FormatError means that the record is damaged."""

    def renumber(self, class_map: ClassMap, stored_names: Sequence[str] | None) -> None:
        """Without stored names, the class map only names the stored labels."""
        if stored_names:
            class_map.require(stored_names, self.location.show())
            labels = [class_map.labels[composed(name)] for name in stored_names]
            self.new_labels = None if labels == list(range(len(class_map.names()))) else labels
        if self.label != CLASS_COLUMN and (self.new_labels or not stored_names):
            raise ConfigError(f"{self.location.show()} has no single class a sample to renumber. Leave class_map out.")
        self.class_names = class_map.names()

    def share_classes(self) -> None:
        """Splits that were written apart may have numbered their classes differently."""
        labels = {composed(name): label for label, name in enumerate(self.class_names or ())}
        if labels and len(labels) == len(self.class_names or ()):
            self.class_map = ClassMap(labels, self.location.show())

    def __len__(self) -> int:
        return self._starts[-1]

    def _find(self, index: int) -> tuple[int, int]:
        number = bisect.bisect_right(self._starts, index) - 1
        return number, index - self._starts[number]

    def locate(self, index: int) -> str:
        number, row = self._find(index)
        return f"sample {row} of {self.location.show(self._store.listing.blocks[number].stored_name)}"

    def require_room(self, blocks_at_once: int) -> None:
        self._store.require_room(blocks_at_once)

    @functools.cached_property
    def _random(self) -> RandomReader:
        return RandomReader(self._store)

    @functools.cached_property
    def _classes(self) -> int:
        """How many stored labels there may be; 0 where that is open."""
        return len(self.new_labels or self.class_names or ()) if CLASS_COLUMN in self.schema else 0

    def read(self, index: int) -> Sample:
        return self._read(self._random, True, index)

    def reader(self, indices: np.ndarray, with_image: bool = True) -> Reader:
        blocks = PassReader(self._store, np.searchsorted(self._starts, indices, "right").astype(np.int32) - 1)
        return Reader(functools.partial(self._read, blocks, with_image), blocks.close)

    def _read(self, blocks: BlockReader, with_image: bool, index: int) -> Sample:
        number = bisect.bisect_right(self._starts, index) - 1
        try:
            sample = self.parse(number, blocks.read(number, index - self._starts[number]), with_image)
        except FormatError as error:
            raise CorruptDataError(f"{self.locate(index)} is damaged: {error}. Copy or write it again.") from None
        if classes := self._classes:
            if sample[LABEL] >= classes:
                raise CorruptDataError(
                    f"{self.locate(index)} has the label {sample[LABEL]}, but there are {classes} classes. Check the "
                    "dataset's name, label_column and class_map."
                )
            if self.new_labels:
                sample[LABEL] = self.new_labels[sample[LABEL]]
        return sample

    def column(self, name: str) -> Values:
        """This reads every block, once."""
        if name not in self._columns:
            _, kind, dtype, shape = next(column for column in self.schema if column.name == name)
            values, reader = np.empty((len(self), *shape), dtype), self.reader(np.arange(len(self)), False)
            with contextlib.closing(reader), progress_bar("reading labels", len(self)) as bar:
                for index in range(len(self)):
                    values[index] = reader.read(index)[name]
                    bar.update()
            self._columns[name] = MultiHot.of_rows(values) if kind == "multilabel" else values
        return self._columns[name]
