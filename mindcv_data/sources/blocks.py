"""What all sources share whose samples lie in blocks: finding a sample's block, and reading ahead."""

import bisect
import collections
import contextlib
import functools
import itertools
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..base.errors import CorruptDataError, UnreadableImageError
from ..columns.digests import digest
from ..columns.schema import IMAGE, LABEL, Sample
from ..files.base import FormatError
from ..files.blocks import Record
from ..files.prefetch import BlockReader, PassReader, RandomReader
from ..files.stores import Store
from .base import Reader, Source, Storage
from .origins import numbered_origins


class BlockSource(Source):
    """The records of a store's blocks, or only some of them. A record's number counts over all the blocks."""

    def __init__(self, store: Store, numbers: np.ndarray | None = None) -> None:
        self.store = store
        self._numbers = numbers
        self._starts = [0, *itertools.accumulate(block.samples for block in store.listing.blocks)]
        if numbers is None:
            bounds = np.array(self._starts)
        else:
            bounds = np.searchsorted(numbers, self._starts)
        self.block_sizes = [size for size in np.diff(bounds).tolist() if size]

    @abstractmethod
    def parse(self, index: int, block: int, record: Record) -> Sample:
        """The sample in a record of this block. A FormatError means that the record is damaged."""

    @property
    def storage(self) -> Storage:
        blocks = self.store.listing.blocks
        reads_anywhere = not self.store.cached and all(block.reads_anywhere for block in blocks)
        return Storage([self.block_sizes], [self.store], reads_anywhere)

    def __len__(self) -> int:
        if self._numbers is None:
            return self._starts[-1]
        return len(self._numbers)

    def read(self, indices: Sequence[int]) -> list[Sample]:
        return self._read(self._random_reader, indices)

    def reader(self, order: np.ndarray) -> Reader:
        numbers = order if self._numbers is None else self._numbers[order]
        blocks = PassReader(self.store, np.searchsorted(self._starts, numbers, "right").astype(np.int32) - 1)
        return Reader(functools.partial(self._read, blocks), blocks.close, [blocks])

    def locate(self, index: int) -> str:
        block, row = self.find(index)
        listing = self.store.listing
        return f"sample {row} of {listing.files.show(listing.blocks[block].stored_name)}"

    def _origins_by_ids(self, place: str, ids: Sequence[Any] | None) -> np.ndarray:
        """Samples show one image if they have the same id, class and bytes. Only those that may are read."""
        origins = numbered_origins(place, np.arange(len(self)) if self._numbers is None else self._numbers)
        if ids is None or len(set(ids)) == len(ids):
            return origins
        keys = ids
        if self.targets.label and self.targets.label.has_one_class:  # an export of class folders repeats its names
            keys = list(zip(ids, np.asarray(self.targets.values(LABEL)).tolist(), strict=True))
        counts = collections.Counter(keys)
        suspects = [index for index, key in enumerate(keys) if counts[key] > 1]
        firsts: dict[object, int] = {}
        with contextlib.closing(self.reader(np.array(suspects, np.int64))) as reader:
            for index in suspects:
                image = reader.read([index])[0][IMAGE]
                if not isinstance(image, UnreadableImageError):
                    origins[index] = origins[firsts.setdefault((keys[index], digest(image)), index)]
        return origins

    def number_of(self, index: int) -> int:
        if self._numbers is None:
            return index
        return self._numbers.item(index)

    def find(self, index: int) -> tuple[int, int]:
        """A sample's block, and its row there."""
        number = self.number_of(index)
        block = bisect.bisect_right(self._starts, number) - 1
        return block, number - self._starts[block]

    @functools.cached_property
    def _random_reader(self) -> RandomReader:
        return RandomReader(self.store)

    def _read(self, blocks: BlockReader, indices: Sequence[int]) -> list[Sample]:
        samples = []
        rows = list(map(self.find, indices))
        for index, (block, _), record in zip(indices, rows, blocks.read(rows), strict=True):
            try:
                samples.append(self.parse(index, block, record))
            except FormatError as error:
                raise damaged(self.locate(index), error) from None
        return samples


def damaged(where: str, why: object) -> CorruptDataError:
    return CorruptDataError(f"{where} is damaged: {why}. Copy or write it again.")
