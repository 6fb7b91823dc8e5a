"""A Source with columns that are fitted to their images, such as masks, objects and captions."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..base.bars import progress_bar
from ..base.errors import ConfigError, UnreadableImageError
from ..base.left_out import LeftOut
from ..columns.digests import digest, spread
from ..columns.kind import Schema
from ..columns.multi_hot import MultiHot, Values
from ..columns.reading import ColumnReader
from ..columns.schema import IMAGE, LABEL, Sample, original_of
from .base import Fingerprint, Read, Reader, Source, Storage
from .targets import Targets

_FINGERPRINTED_SAMPLES = 16


class AnnotatedSource(Source):
    """The samples of another source, with the columns that these readers give.

    A sample whose annotation is wrong counts as unreadable, so that `verify` lists it and `on_error` covers it.

    Args:
        files: For a column whose values are files, the source that has each sample's as its image.
    """

    def __init__(
        self,
        stored: Source,
        readers: Mapping[str, ColumnReader],
        files: Mapping[str, Source] | None = None,
        ids: Sequence[Any] | None = None,
    ) -> None:
        self._stored = stored
        self._readers = readers
        self._files = files or {}
        self._sources = [stored, *self._files.values()]
        self._ids = ids
        schema: Schema = {column: reader.kind for column, reader in readers.items()}
        present = {column: rows for column, reader in readers.items() if (rows := reader.classes_present())}
        if LABEL not in readers:
            self.targets = stored.targets.with_columns(schema, self._load)
            return
        self.targets = Targets(
            {LABEL: schema[LABEL]} | stored.targets.schema | schema,
            present,
            load=self._load,
            class_map=readers[LABEL].class_map,
            side_columns=stored.targets.side_columns,
            needs_download=not present and any(store.cached for store in self.storage.stores),
        )

    @property
    def storage(self) -> Storage:
        stored = self._stored.storage
        left_out = LeftOut.of_all(stored.left_out, *(reader.left_out for reader in self._readers.values()))
        stores = [store for source in self._sources for store in source.storage.stores]
        return replace(stored, stores=stores, array=None, native_reader=Storage.native_reader, left_out=left_out)

    def __len__(self) -> int:
        return len(self._stored)

    def read(self, indices: Sequence[int]) -> list[Sample]:
        return self._read([source.read for source in self._sources], indices)

    def reader(self, order: np.ndarray) -> Reader:
        return Reader.over([source.reader(order) for source in self._sources], self._read)

    def ids(self, indices: np.ndarray) -> list[Any]:
        if self._ids is None:
            return self._stored.ids(indices)
        return [self._ids[index] for index in indices.tolist()]

    def origins(self) -> np.ndarray:
        return self._stored.origins()

    def locate(self, index: int) -> str:
        return self._stored.locate(index)

    def fingerprint(self) -> Fingerprint:
        stored = self._stored.fingerprint()
        parts = [stored.data]
        for files in self._files.values():
            parts = [digest((parts[0] + files.fingerprint().data).encode())]
        for reader in self._readers.values():
            parts += [reader.kind.name, reader.digest()]
        if self.storage.reads_anywhere:  # or else each would cost a block
            indices = spread(len(self), _FINGERPRINTED_SAMPLES)
            for values in self._read([source.read for source in self._sources], indices, as_stated=True):
                parts += [one.kind.digest(values[column]) for column, one in self._readers.items() if column in values]
        return stored._replace(data=digest(ascii(parts).encode()))

    def _read(self, reads: Sequence[Read], indices: Sequence[int], as_stated: bool = False) -> list[Sample]:
        samples, *files = (read(indices) for read in reads)
        for column, own in zip(self._files, files, strict=True):
            samples = [sample | {column: file[IMAGE]} for sample, file in zip(samples, own, strict=True)]
        return [self._annotated(index, sample, as_stated) for index, sample in zip(indices, samples, strict=True)]

    def _annotated(self, index: int, stored: Sample, as_stated: bool) -> Sample:
        image = stored[IMAGE]
        if isinstance(image, UnreadableImageError):
            return {IMAGE: image}
        sample = dict(stored)
        for column, reader in self._readers.items():
            if (original := original_of(column)) in stored:
                sample[original] = functools.partial(reader.read_original, stored[original])
            read = reader.read_as_stated if as_stated else reader.read
            try:
                sample[column] = read(index, image, stored.get(column))
            except UnreadableImageError as error:
                return {IMAGE: error.with_traceback(None)}
        return sample

    def _load(self, column: str) -> Values:
        if column not in self._readers:
            return self._stored.targets.values(column)
        if not self._readers[column].kind.has_classes:
            raise ConfigError(f"the column {column!r} is too large to list. Take one at a time from info.target.")
        present = list(self._classes_of_each(column))
        classes = np.concatenate(present)
        width = self.targets.stated_classes() or int(classes.max(initial=0)) + 1
        return MultiHot(np.array(list(map(len, present))), classes, width)

    def _classes_of_each(self, column: str) -> Iterator[np.ndarray]:
        """A sample that cannot be read has none."""
        kind = self._readers[column].kind
        reader = self.reader(np.arange(len(self)))
        with contextlib.closing(reader), progress_bar("reading labels", len(self)) as bar:
            for index in range(len(self)):
                (sample,) = reader.read([index])
                yield kind.classes_in(sample[column]) if column in sample else np.empty(0, np.int32)
                bar.update()
