"""Several sources end to end, with their classes merged by name."""

import bisect
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..base.errors import ConfigError, listing
from ..columns.class_map import ClassMap, nfc
from ..columns.digests import digest
from ..columns.kind import Schema
from ..columns.multi_hot import MultiHot, Values
from ..columns.schema import IMAGE, LABEL, Sample, original_of
from .base import Fingerprint, Read, Reader, Source, Storage
from .targets import Targets


class JoinedSource(Source):
    """`starts` has the index of each source's first sample, and then the length."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self.starts = [0, *itertools.accumulate(map(len, sources))]
        self._names = _merged_names(sources)
        self._new_labels = [_new_labels(source, self._names) for source in sources]
        self.targets = Targets(
            self._shared_schema(),
            load=self._load,
            class_map=self._class_map(),
            side_columns=_JoinedColumns(sources),
            needs_download=any(source.targets.needs_download for source in sources),
        )
        self.targets.count_elsewhere = None if self._names else self._most_classes
        self.targets.is_numbered_alone = all(source.targets.is_numbered_alone for source in sources)
        self.targets.spatial_field = next(filter(None, (source.targets.spatial_field for source in sources)), None)

    def _shared_schema(self) -> Schema:
        def shown(schema: Schema) -> str:
            return listing([IMAGE, *(f"{column} ({kind.name})" for column, kind in schema.items())], len(schema) + 1)

        shared, *others = schemas = [dict(source.targets.schema) for source in self._sources]
        for schema, new_labels in zip(schemas, self._new_labels, strict=True):
            if new_labels is not None:
                schema[LABEL] = schema[LABEL].renumbered(len(self._names or ()))
        for number, schema in enumerate(others, 1):
            if shown(schema) != shown(shared):
                raise ConfigError(
                    f"dataset 0 has the columns {shown(shared)}, and dataset {number} {shown(schema)}. Give them the "
                    "same kind of target."
                )
            shared = {column: kind.shared_with(schema[column], number) for column, kind in shared.items()}
        return shared

    def _class_map(self) -> ClassMap | None:
        if self._names and self._new_labels[0] is None:
            return self._sources[0].targets.class_map
        if self._names:
            return ClassMap.in_given_order(self._names, "the joined data")
        counts = [source.targets.stated_classes() or 0 for source in self._sources]
        if all(counts):
            return ClassMap({}, "the joined data", max(counts))
        return None

    @property
    def storage(self) -> Storage:
        storages = [source.storage for source in self._sources]
        regions = [one.regions or [len(source)] for one, source in zip(storages, self._sources, strict=True)]
        shapes = {one.image_shape for one in storages}
        return Storage(
            regions=list(itertools.chain(*regions)),
            stores=[store for one in storages for store in one.stores],
            reads_anywhere=all(one.reads_anywhere for one in storages),
            image_shape=shapes.pop() if len(shapes) == 1 else None,
            paths=self._paths if any(one.paths for one in storages) else None,
            may_repeat=True,
            original_sizes=lambda: self._original_sizes,
            lacks_original_sizes=next(filter(None, (one.lacks_original_sizes for one in storages)), None),
        )

    @functools.cached_property
    def _original_sizes(self) -> np.ndarray | None:
        parts = [source.storage.original_sizes() for source in self._sources]
        if all(part is None for part in parts):
            return None
        sizes = np.zeros((len(self), 2), np.int32)
        for part, start in zip(parts, self.starts, strict=False):
            if part is not None:
                sizes[start : start + len(part)] = part
        return sizes

    def origins(self) -> np.ndarray:
        return np.concatenate([source.origins() for source in self._sources])

    def _paths(self) -> Iterator[str]:
        for source in self._sources:
            if paths := source.storage.paths:
                yield from paths()

    def _most_classes(self) -> int:
        return max(source.targets.num_classes() or 0 for source in self._sources)

    def __len__(self) -> int:
        return self.starts[-1]

    def read(self, indices: Sequence[int]) -> list[Sample]:
        return self._read([source.read for source in self._sources], indices)

    def reader(self, order: np.ndarray) -> Reader:
        readers = [source.reader(order[rows] - start) for source, start, rows in self._by_source(order)]
        return Reader.over(readers, self._read)

    def ids(self, indices: np.ndarray) -> list[Any]:
        found = np.empty(len(indices), object)
        for source, start, rows in self._by_source(indices):
            if len(rows):
                found[rows] = source.ids(indices[rows] - start)
        return found.tolist()

    def locate(self, index: int) -> str:
        number = bisect.bisect_right(self.starts, index) - 1
        return self._sources[number].locate(index - self.starts[number])

    def fingerprint(self) -> Fingerprint:
        parts = [source.fingerprint() for source in self._sources]
        data = digest(ascii([[part.data for part in parts], self._names]).encode())
        return Fingerprint(data, "".join(part.images for part in parts))

    def _by_source(self, indices: np.ndarray) -> Iterator[tuple[Source, int, np.ndarray]]:
        """Each source, its first index, and the places in `indices` that are its own."""
        for source, (start, stop) in zip(self._sources, itertools.pairwise(self.starts), strict=True):
            yield source, start, np.flatnonzero((indices >= start) & (indices < stop))

    def _read(self, reads: Sequence[Read], indices: Sequence[int]) -> list[Sample]:
        wanted = np.asarray(indices, np.int64)
        samples: dict[int, Sample] = {}
        for number, (_, start, rows) in enumerate(self._by_source(wanted)):
            own = reads[number]((wanted[rows] - start).tolist()) if len(rows) else []
            samples |= {row: self._as_shared(sample, number) for row, sample in zip(rows.tolist(), own, strict=True)}
        return [samples[row] for row in range(len(indices))]

    def _as_shared(self, sample: Sample, number: int) -> Sample:
        sample = dict(sample)
        for column in self.targets.schema.keys() & sample.keys():
            sample[column] = self._adopted(sample[column], column, number)
            if (original := original_of(column)) in sample:
                sample[original] = functools.partial(self._adopted_later, sample[original], column, number)
        return sample

    def _adopted(self, value: Any, column: str, number: int) -> Any:
        """A value of the source `number`, in the terms of the whole."""
        new_labels = self._new_labels[number] if column == LABEL else None
        return self.targets.schema[column].adopted(value, self._sources[number].targets.schema[column], new_labels)

    def _adopted_later(self, read: Callable[[], Any], column: str, number: int) -> Any:
        return self._adopted(read(), column, number)

    def _load(self, name: str) -> Values:
        parts: list[Any] = [source.targets.values(name) for source in self._sources]
        stored = [part.classes if isinstance(part, MultiHot) else part for part in parts]
        if name == LABEL:
            stored = [part if new is None else new[part] for part, new in zip(stored, self._new_labels, strict=True)]
        values = np.concatenate(stored)
        if not isinstance(parts[0], MultiHot):
            return values.astype(parts[0].dtype)
        counts = np.concatenate([np.diff(part.starts) for part in parts])
        return MultiHot(counts, values, self.targets.stated_classes() or max(part.shape[1] for part in parts))


class _JoinedColumns(Mapping[str, np.ndarray]):
    """The side columns that all the sources have, each read when it is asked for."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._parts = [source.targets.side_columns for source in sources]
        self._names = [name for name in self._parts[0] if all(name in part for part in self._parts)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> np.ndarray:
        return np.concatenate([part[name] for part in self._parts])


def _merged_names(sources: Sequence[Source]) -> list[str] | None:
    """The first list that has every class, so that its numbering stays; else all the names, sorted."""
    lists = [list(source.targets.class_names or ()) for source in sources]
    if not any(lists):
        return None
    if not all(lists):
        raise ConfigError(
            f"classes are merged by name, and dataset {lists.index([])} has no names. Give it a class_map."
        )
    everything = {nfc(name) for names in lists for name in names}
    return next((names for names in lists if set(map(nfc, names)) == everything), sorted(everything))


def _new_labels(source: Source, names: list[str] | None) -> np.ndarray | None:
    """For each of a source's labels, that in the whole. None where they are the same."""
    own = list(source.targets.class_names or ())
    if not names or own == names:
        return None
    labels = {nfc(name): label for label, name in enumerate(names)}
    return np.array([labels[nfc(name)] for name in own])
