"""Several sources end to end, with their classes merged by name."""

import bisect
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import ConfigError, listing
from .base import Reader, Source, digest
from .classes import ClassMap, composed
from .schema import LABEL, MultiHot, Sample, Values


class JoinedSource(Source):
    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources, self.starts = sources, [0, *itertools.accumulate(map(len, sources))]
        self.class_names = names = _merged_names(sources)
        numbers = {composed(name): label for label, name in enumerate(names or ())}
        self._new_labels = [
            None
            if not names or list(one.class_names or ()) == names
            else np.array([numbers[composed(name)] for name in one.class_names or ()])
            for one in sources
        ]
        schemas = [
            tuple(
                column._replace(shape=(len(names),)) if names and column.kind == "multilabel" else column
                for column in one.schema
            )
            for one in sources
        ]
        for number, schema in enumerate(schemas):
            if schema != schemas[0]:
                first, other = (listing(f"{c.name} ({c.kind})" for c in columns) for columns in (schemas[0], schema))
                raise ConfigError(
                    f"dataset 0 has the columns {first}, and dataset {number} {other}, or of other shapes. Give them "
                    "the same kind of target."
                )
        self.schema = schemas[0]
        self.class_map = sources[0].class_map if self._new_labels[0] is None else ClassMap(numbers, "the joined data")
        self.image_shape = sources[0].image_shape if len({one.image_shape for one in sources}) == 1 else None
        self.reads_anywhere = all(one.reads_anywhere for one in sources)
        self.labels_need_download = any(one.labels_need_download for one in sources)

    def __len__(self) -> int:
        return self.starts[-1]

    def regions(self) -> list[Sequence[int] | int]:
        return [region for one in self._sources for region in one.regions()]

    def require_room(self, blocks_at_once: int) -> None:
        for one in self._sources:  # they may share a cache
            one.require_room(blocks_at_once)

    def _find(self, index: int) -> tuple[int, int]:
        number = bisect.bisect_right(self.starts, index) - 1
        return number, index - self.starts[number]

    def _read(self, reads: Sequence[Callable[[int], Sample]], index: int) -> Sample:
        number, inner = self._find(index)
        sample, new = reads[number](inner), self._new_labels[number]
        if new is None:
            return sample
        if not np.ndim(sample[LABEL]):
            return sample | {LABEL: new[sample[LABEL]]}
        row = np.zeros(len(self.class_names or ()), np.float32)
        row[new] = sample[LABEL]
        return sample | {LABEL: row}

    def read(self, index: int) -> Sample:
        return self._read([one.read for one in self._sources], index)

    def reader(self, indices: np.ndarray) -> Reader:
        bounds = zip(self._sources, itertools.pairwise(self.starts), strict=True)
        readers = [one.reader(indices[(indices >= low) & (indices < high)] - low) for one, (low, high) in bounds]

        def close() -> None:
            for reader in readers:
                reader.close()

        return Reader(functools.partial(self._read, [reader.read for reader in readers]), close)

    def column(self, name: str) -> Values:
        parts: list[Any] = [one.column(name) for one in self._sources]
        maps = self._new_labels if name == LABEL else [None] * len(parts)
        stored = [part.classes if isinstance(part, MultiHot) else part for part in parts]
        values = np.concatenate([part if new is None else new[part] for part, new in zip(stored, maps, strict=True)])
        if not isinstance(parts[0], MultiHot):
            return values.astype(parts[0].dtype)
        return MultiHot(np.concatenate([np.diff(part.starts) for part in parts]), values, self.stated_classes() or 0)

    @functools.cached_property
    def side_columns(self) -> dict[str, np.ndarray]:  # type: ignore[override]
        names = [
            name for name in self._sources[0].side_columns if all(name in one.side_columns for one in self._sources)
        ]
        return {name: np.concatenate([one.side_columns[name] for one in self._sources]) for name in names}

    def locate(self, index: int) -> str:
        number, inner = self._find(index)
        return self._sources[number].locate(inner)

    def ids(self, indices: np.ndarray) -> list[Any]:
        found = np.empty(len(indices), object)
        for one, (low, high) in zip(self._sources, itertools.pairwise(self.starts), strict=True):
            if len(rows := np.flatnonzero((indices >= low) & (indices < high))):
                found[rows] = one.ids(indices[rows] - low)
        return found.tolist()

    def fingerprint(self) -> str:
        return digest(ascii([[one.fingerprint() for one in self._sources], self.class_names]).encode())


def _merged_names(sources: Sequence[Source]) -> list[str] | None:
    """The first list that has every class, so that its numbering stays; else all the names, sorted."""
    lists = [list(one.class_names) for one in sources if one.class_names]
    if lists and len(lists) < len(sources):
        number = next(number for number, one in enumerate(sources) if not one.class_names)
        raise ConfigError(f"classes are merged by name, and dataset {number} has no names. Give it class_names.")
    everything = {composed(name) for names in lists for name in names}
    return next((names for names in lists if set(map(composed, names)) == everything), sorted(everything) or None)
