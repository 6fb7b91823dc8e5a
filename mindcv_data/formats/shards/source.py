"""Samples in MDS or Composer shards, local or remote."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ... import kernel
from ...base.errors import ConfigError, CorruptDataError, UnreadableImageError
from ...columns.class_map import ClassMap
from ...columns.digests import digest
from ...columns.kind import Kind, Schema, losing_by_shrinking
from ...columns.labels.cells import Cells
from ...columns.labels.reader import wrong_label
from ...columns.multi_hot import MultiHot, Values
from ...columns.schema import IMAGE, LABEL, Sample, original_of
from ...files.base import FormatError
from ...files.blocks import Record
from ...files.http import FetchError, retrying
from ...files.stores import Store
from ...sources.base import Fingerprint, Storage
from ...sources.blocks import BlockSource
from ...sources.targets import Targets
from ..container_source import with_usual_count
from ..records import Columns, Labels, Records
from ..side_columns import SideColumns
from .encodings import decode_image, value_decoder
from .index import Shard
from .manifest import Manifest
from .sidecar import ROSTER_NAME, Roster, parse_roster, stored_name, stored_original

_MOST_ROSTER_BYTES = 2**32


class _Layout(NamedTuple):
    """How to take one shard's samples apart. All that the columns decide is settled here, and not for every sample."""

    split: Callable[[Any], list[memoryview]]
    decoders: list[tuple[str, int, Callable[[memoryview], Any]]]  # each one's name, place and decoder


class ShardFields(BlockSource):
    """Some of the shards' columns as they are stored, under their stored names."""

    def __init__(self, store: Store, names: Sequence[str], image: str | None = None) -> None:
        super().__init__(store)
        self._names = names
        self._image = image

    @functools.cached_property
    def _layouts(self) -> list[_Layout]:
        shards: Sequence[Any] = self.store.listing.blocks
        layouts = {columns: self._layout(shard) for columns, shard in {one.columns: one for one in shards}.items()}
        return [layouts[shard.columns] for shard in shards]

    def _layout(self, shard: Shard) -> _Layout:
        stored = {field.name: (place, field.encoding) for place, field in enumerate(shard.columns)}
        if lacking := [name for name in self._names if name not in stored]:
            raise FormatError(f"it lacks the column {lacking[0]}")
        decoders = [(name, stored[name][0], value_decoder(name, stored[name][1])) for name in self._names]
        if self._image:
            place, encoding = stored[self._image]
            decoders.append((IMAGE, place, functools.partial(_image_or_error, encoding)))
        return _Layout(shard.splitter(), decoders)

    def parse(self, index: int, block: int, record: Record) -> Sample:
        split, decoders = self._layouts[block]
        fields = split(record.data)
        if fields[-1] and not kernel.absence:
            kernel.native.remember(fields[-1], kernel.book)
        return {name: decode(fields[place]) for name, place, decode in decoders}

    def fingerprint(self) -> Fingerprint:
        return Fingerprint(digest(ascii([self._shard_facts(), *self._names]).encode()))

    def _shard_facts(self) -> list[object]:
        """Where the index has no hashes, they cannot tell shards of equal sizes apart."""
        return [(shard.samples, shard.size, sorted(shard.hashes.items())) for shard in self.store.listing.blocks]


def _image_or_error(encoding: str, data: memoryview) -> np.ndarray | UnreadableImageError:
    try:
        return decode_image(encoding, data)
    except FormatError as error:
        return UnreadableImageError(str(error))


class ShardSource(ShardFields):
    """The samples, with the targets that the sidecar lists or else with the chosen label."""

    def __init__(
        self,
        manifest: Manifest,
        store: Store,
        records: Records,
        columns: Columns,
        labels: Labels | None,
        name: str,
        has_label: bool,
    ) -> None:
        """An annotation is given as it is stored. Without `has_label`, the sidecar's label is left out."""
        self._sidecar = manifest.sidecar
        self._records = records
        self._reader = labels and labels.reader
        self._label_fields = [records.fields[place].name for place in columns.labels]
        self._stored, schema = self._stored_targets(labels, has_label)
        values = {}
        if labels and labels.cells is not None:
            values[LABEL] = labels.reader.read_all(labels.cells, None, records.locate)
        names = [] if values else list(self._stored)
        if self._sidecar and self._sidecar.is_shrunk:
            names += map(stored_original, losing_by_shrinking(schema))
        super().__init__(store, names, records.fields[columns.image].name)
        self._new_labels = self._renumbered(records, columns, schema.get(LABEL))
        has_roster = bool(self._sidecar and self._sidecar.roster_sha256)
        self._lists_classes = has_roster and "y" in self._stored and schema[LABEL].has_one_class
        self._listed: Roster | None = None
        self._known_labels: dict[int, int] = {}
        self.targets = Targets(
            schema,
            values,
            load=self._load,
            class_map=self._class_map(labels, schema.get(LABEL), name),
            side_columns=SideColumns(records, columns, None),
            stated_counts=self._sidecar.class_counts if self._sidecar and not self._new_labels else None,
            needs_download=store.cached and not self._lists_classes and not values,
        )

    def _stored_targets(self, labels: Labels | None, has_label: bool) -> tuple[dict[str, str], Schema]:
        """Each target's column by its name in the shards, and the schema."""
        if self._sidecar and self._label_fields in ([], ["y"]):
            schema = {column: kind for column, kind in self._sidecar.columns.items() if has_label or column != LABEL}
            return {stored_name(column): column for column in schema}, schema
        if labels:
            return {self._label_fields[0]: LABEL}, {LABEL: labels.reader.kind}
        return {}, {}

    def _renumbered(self, records: Records, columns: Columns, label: Kind | None) -> list[int] | None:
        """For each of the sidecar's classes its label, if that is not its place."""
        names = None
        if columns.labels:
            names = records.fields[columns.labels[0]].class_names
        class_map = self._reader and self._reader.class_map
        if not names or not self._reader or not class_map or class_map.names == list(names):
            return None
        if label and not label.has_one_class:
            raise ConfigError(
                f"{records.path} has rows of labels whose classes are not those of {class_map.origin}. Pack the splits "
                "with one class_map, or give this one's own."
            )
        new_labels = dict(self._reader.renumbering([]))
        return [new_labels.get(label, label) for label in range(len(names))]

    def _class_map(self, labels: Labels | None, label: Kind | None, dataset: str) -> ClassMap | None:
        if labels is None or label is None or not label.has_classes:
            return None
        if labels.reader.class_map or not self._sidecar:
            return with_usual_count(labels, dataset)
        count = label.class_count or len(self._sidecar.class_counts)
        return ClassMap({}, self._records.path, count)

    @property
    def storage(self) -> Storage:
        storage = super().storage
        if self._sidecar is None:
            return storage
        return replace(
            storage,
            was_shuffled=True,
            image_shape=self._sidecar.image_shape,
            may_repeat=bool(self._sidecar.roster_sha256),
            original_sizes=self._original_sizes,
            lacks_original_sizes=self._records.path if self._sidecar.is_shrunk is None else None,
        )

    def _original_sizes(self) -> np.ndarray | None:
        roster = self._roster() if self._sidecar and self._sidecar.is_shrunk else None
        return roster.original_sizes if roster else None

    def parse(self, index: int, block: int, record: Record) -> Sample:
        stored = super().parse(index, block, record)
        sample = {IMAGE: stored[IMAGE]}
        for name, column in self._stored.items():
            kind = self.targets.schema[column]
            if name not in stored:
                sample[column] = self.targets.values(column)[index]
            elif kind.varies:
                sample[column] = stored[name]
                if len(original := stored.get(stored_original(column), ())):
                    sample[original_of(column)] = original
            elif kind.has_one_class:
                sample[column] = self._class(index, stored[name])
            else:
                sample[column] = np.asarray(stored[name], kind.dtype).reshape(kind.shape)
        return sample

    def _class(self, index: int, stored: Any) -> int:
        assert self._reader
        if stored not in self._known_labels:
            try:
                self._known_labels[stored] = self._reader.read(stored)
            except ValueError as allowed:
                raise CorruptDataError(str(wrong_label(self.locate(index), stored, allowed))) from None
        return self._known_labels[stored]

    def ids(self, indices: np.ndarray) -> list[Any]:
        roster = self._roster()
        if roster:
            return [roster.ids[index] for index in indices.tolist()]
        return indices.tolist()

    def origins(self) -> np.ndarray:
        roster = self._roster()
        if roster and roster.origins is not None:
            return roster.origins
        return self._origins_by_ids(self._records.path, roster.ids if roster else None)

    def fingerprint(self) -> Fingerprint:
        return Fingerprint(digest(ascii([self._shard_facts(), self._image, *self._stored, self._new_labels]).encode()))

    def _load(self, name: str) -> Values:
        """This reads every block, unless the roster has the classes."""
        roster = self._roster() if name == LABEL and self._lists_classes else None
        if roster and roster.classes is not None:
            return self._read_classes(Cells.of(roster.classes))
        stored = next(stored for stored, column in self._stored.items() if column == name)
        kind = self.targets.schema[name]
        places = [[field.name for field in self._records.fields].index(stored)]
        if kind.has_one_class:
            return self._read_classes(self._records.cells(places))
        chunks = [np.array(chunk[0], kind.dtype).reshape(-1, *kind.shape) for chunk in self._records.chunks(places)]
        values = np.concatenate(chunks)
        if kind.has_classes:
            return MultiHot.of_rows(values)
        return values

    def _read_classes(self, cells: Cells) -> Values:
        assert self._reader
        try:
            return self._reader.read_all(cells, None, self.locate)
        except ConfigError as error:
            raise CorruptDataError(str(error)) from None

    def _roster(self) -> Roster | None:
        if self._listed is None and self._sidecar and self._sidecar.roster_sha256:
            try:
                self._listed = parse_roster(retrying(self._fetch_roster), self._sidecar, len(self))
            except (FetchError, FormatError) as error:
                where = self.store.listing.files.show(ROSTER_NAME)
                raise CorruptDataError(
                    f"cannot use {where}: {error}. Copy it with the shards, or pack again."
                ) from None
        return self._listed

    def _fetch_roster(self) -> bytes:
        data = bytearray()
        for chunk in self.store.listing.files.chunks(ROSTER_NAME):
            data += chunk
            if len(data) > _MOST_ROSTER_BYTES:
                raise FormatError("it is over the limit of 4 GiB")
        return bytes(data)
