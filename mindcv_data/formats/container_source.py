"""The samples of a container, whichever its format."""

import functools
import json
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import UnreadableImageError
from ..base.names import CLASS_COUNTS
from ..columns.class_map import ClassMap
from ..columns.digests import digest
from ..columns.labels.reader import wrong_label
from ..columns.multi_hot import Values
from ..columns.schema import IMAGE, LABEL, Sample
from ..files.blocks import Record
from ..sources.base import Fingerprint, Storage
from ..sources.blocks import BlockSource
from ..sources.targets import Targets
from .container import Container, dumped
from .records import Columns, Labels
from .side_columns import SideColumns


class Column(NamedTuple):
    """A column as a fingerprint spells it. Saved states depend on these names."""

    name: str
    kind: str
    dtype: str
    shape: tuple[int, ...]


class ContainerSource(BlockSource):
    """Its labels are read when it opens, unless the files are remote, counted, and labelled with plain numbers."""

    shuffles_by_blocks = True

    def __init__(self, container: Container, columns: Columns, labels: Labels | None, rows: np.ndarray | None) -> None:
        super().__init__(container.store(container.all_blocks()), rows)
        self._container = container
        self._columns = columns
        self._reader = labels and labels.reader
        self._renumbering = labels and labels.reader.renumbering(labels.cells.values if labels.cells else [])
        side_columns = SideColumns(container, columns, rows)
        if labels is None:
            self.targets = Targets(side_columns=side_columns)
            return
        values = {}
        if labels.cells is not None:
            values[LABEL] = labels.reader.read_all(labels.cells, rows, container.locate)
        self.targets = Targets(
            {LABEL: labels.reader.kind},
            values,
            load=self._load_labels,
            class_map=with_usual_count(labels, container.request.name),
            side_columns=side_columns,
            needs_download=not values,
        )

    @property
    def storage(self) -> Storage:
        return replace(super().storage, may_repeat=self._container.ids_name_images and self._columns.id is not None)

    def origins(self) -> np.ndarray:
        ids = self.ids(np.arange(len(self))) if self.storage.may_repeat else None
        return self._origins_by_ids(self._container.path, ids)

    def parse(self, index: int, block: int, record: Record) -> Sample:
        image: Any = UnreadableImageError("it holds no image")
        if record.data:
            image = np.frombuffer(record.data, np.uint8)
        if self._reader is None:
            return {IMAGE: image}
        if self.targets.are_at_hand(LABEL):
            return {IMAGE: image, LABEL: self.targets.values(LABEL)[index]}
        try:
            return {IMAGE: image, LABEL: self._reader.read(record.label)}
        except ValueError as allowed:
            raise wrong_label(self.locate(index), record.label, allowed) from None

    def locate(self, index: int) -> str:
        return self._container.locate(self.number_of(index))

    def ids(self, indices: np.ndarray) -> list[Any]:
        numbers = list(map(self.number_of, indices.tolist()))
        if self._ids:
            return [self._ids[number] for number in numbers]
        return numbers

    def fingerprint(self) -> Fingerprint:
        """Of the blocks' sizes, and of each file's ids, labels and some of its bytes; where counted, of the first's."""
        container = self._container
        columns = self._columns
        scanned = container.scanned(1 if container.stated_counts else None)
        label_places: list[int | None] = [*columns.labels] or [None]
        parts = []
        for contents in scanned:
            parts.append(container.values_in(contents, columns.id))
            parts += [container.values_in(contents, place) for place in label_places]
            parts.append(contents.facts["digest"].encode())
        if self._numbers is not None:
            parts.append(dumped(self._numbers.tolist()))
        blocks = self.block_sizes if self.shuffles_by_blocks else None
        sizes = [file.size for file in container.described]
        schema = [Column(name, kind.name, kind.dtype, kind.shape) for name, kind in self.targets.schema.items()]
        stated = [blocks, sizes, (Column(IMAGE, "image", "uint8", ()), *schema), self._renumbering]
        data = digest(ascii(stated).encode(), *parts)
        images = "".join(contents.facts.get("images", "") for contents in scanned)
        return Fingerprint(data, images and digest(images.encode()))

    @functools.cached_property
    def _ids(self) -> list[Any] | None:
        scanned = self._container.scanned()
        ids = [name for one in scanned for name in json.loads(self._container.values_in(one, self._columns.id))]
        if set(map(type, ids)) in ({str}, {int}):
            return ids
        return None

    def _load_labels(self, name: str) -> Values:
        assert self._reader
        return self._reader.read_all(self._container.cells(self._columns.labels), None, self._container.locate)


def with_usual_count(labels: Labels, dataset: str) -> ClassMap | None:
    """Bare numbers under a known dataset's name have at least its classes."""
    class_map = labels.reader.class_map
    if not labels.reader.kind.has_one_class or dataset not in CLASS_COUNTS or (class_map and class_map.labels):
        return class_map
    return ClassMap({}, dataset, max(CLASS_COUNTS[dataset], class_map.count if class_map else 0))
