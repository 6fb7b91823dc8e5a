"""Samples in MDS or Composer shards, local or remote."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .... import kernel
from ....base.errors import ConfigError, CorruptDataError, UnreadableImageError
from ....files.base import FormatError
from ....files.http import FetchError, retrying
from ....files.stores import Store
from ...base import Fingerprint, Storage, digest
from ...blocks import BlockSource
from ...labels.cells import Cells
from ...labels.classes import ClassMap
from ...labels.reader import wrong_label
from ...records import Columns, Labels, Records
from ...schema import CLASS_COLUMN, IMAGE, LABEL, ORIGINAL_LABEL, Column, MultiHot, Sample, Values
from ...side_columns import SideColumns
from ...targets import Targets
from ..container_source import with_usual_count
from .encodings import decode_image, value_decoder
from .index import Shard
from .manifest import Manifest
from .sidecar import ORIGINAL_MASK, ROSTER_NAME, Roster, parse_roster, stored_name

_MOST_ROSTER_BYTES = 2**32


class _Layout(NamedTuple):
    """How to take one shard's samples apart. All that the columns decide is settled here, and not for every sample."""

    split: Callable[[bytes], list[memoryview]]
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

    def parse(self, index: int, block: int, record: bytes) -> Sample:
        split, decoders = self._layouts[block]
        fields = split(record)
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
        annotation: Column | None = None,
    ) -> None:
        """With `annotation`, the label is that as it is stored."""
        self._sidecar = manifest.sidecar
        self._annotation = annotation
        self._records = records
        self._reader = labels and labels.reader
        self._label_fields = [records.fields[place].name for place in columns.labels]
        self._stored = self._stored_targets(records, columns, labels)
        values = {}
        if labels and labels.cells is not None:
            values[LABEL] = labels.reader.read_all(labels.cells, None, records.locate)
        names = [] if values else list(self._stored)
        if annotation and annotation.kind == "mask" and self._sidecar and self._sidecar.is_shrunk:
            names.append(ORIGINAL_MASK)
        super().__init__(store, names, records.fields[columns.image].name)
        self._new_labels = self._renumbered(records, columns)
        self._lists_classes = (
            bool(self._sidecar and self._sidecar.roster_sha256) and self._stored.get("y") == CLASS_COLUMN
        )
        self._listed: Roster | None = None
        self._known_labels: dict[int, int] = {}
        self.targets = Targets(
            list(self._stored.values()),
            values,
            load=self._load,
            class_map=self._class_map(labels, name),
            side_columns=SideColumns(records, columns, None),
            stated_counts=self._sidecar.class_counts if self._sidecar and not self._new_labels else None,
            needs_download=store.cached and not self._lists_classes and not values,
        )

    def _stored_targets(self, records: Records, columns: Columns, labels: Labels | None) -> Mapping[str, Column]:
        """Each target by the name of its column in the shards."""
        if self._sidecar and self._label_fields in ([], ["y"]):
            targets = map(Column._make, self._sidecar.targets)
            has_label = labels or self._annotation
            return {stored_name(target): target for target in targets if has_label or target.name != LABEL}
        if labels:
            return {self._label_fields[0]: labels.reader.column}
        return {}

    def _renumbered(self, records: Records, columns: Columns) -> list[int] | None:
        """For each of the sidecar's classes its label, if that is not its place."""
        names = None
        if columns.labels:
            names = records.fields[columns.labels[0]].class_names
        class_map = self._reader and self._reader.class_map
        if not names or not self._reader or not class_map or class_map.names == list(names):
            return None
        if self._stored["y"] != CLASS_COLUMN:
            raise ConfigError(
                f"{records.path} has rows of labels whose classes are not those of {class_map.origin}. Pack the splits "
                "with one class_map, or give this one's own."
            )
        new_labels = dict(self._reader.renumbering([]))
        return [new_labels.get(label, label) for label in range(len(names))]

    def _class_map(self, labels: Labels | None, dataset: str) -> ClassMap | None:
        label = next((column for column in self._stored.values() if column.name == LABEL), None)
        if labels is None or label is None or label.kind == "float":
            return None
        if labels.reader.class_map or not self._sidecar:
            return with_usual_count(labels, dataset)
        count = label.shape[0] if label.shape else len(self._sidecar.class_counts)
        return ClassMap({}, self._records.path, count)

    @property
    def storage(self) -> Storage:
        storage = replace(super().storage, was_shuffled=True)
        if self._sidecar is None:
            return storage
        return replace(
            storage,
            image_shape=self._sidecar.image_shape,
            original_sizes=self._original_sizes,
            lacks_original_sizes=self._records.path if self._sidecar.is_shrunk is None else None,
        )

    def _original_sizes(self) -> np.ndarray | None:
        roster = self._roster() if self._sidecar and self._sidecar.is_shrunk else None
        return roster.original_sizes if roster else None

    def parse(self, index: int, block: int, record: bytes) -> Sample:
        stored = super().parse(index, block, record)
        sample = {IMAGE: stored[IMAGE]}
        for name, column in self._stored.items():
            if name not in stored:
                sample[LABEL] = self.targets.values(LABEL)[index]
            elif column.varies:
                sample[LABEL] = stored[name]
                if len(stored.get(ORIGINAL_MASK, ())):
                    sample[ORIGINAL_LABEL] = stored[ORIGINAL_MASK]
            elif column.kind == "class":
                sample[LABEL] = self._class(index, stored[name])
            else:
                sample[column.name] = np.asarray(stored[name], column.dtype).reshape(column.shape)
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

    def fingerprint(self) -> Fingerprint:
        data = digest(ascii([self._shard_facts(), self._image, *self._stored, self._new_labels]).encode())
        choices = [f"the labels are in {name!r}; label_column and class_map read others" for name in self._label_fields]
        return Fingerprint(data, "", choices)

    def _load(self, name: str) -> Values:
        """This reads every block, unless the roster has the classes."""
        roster = self._roster() if name == LABEL and self._lists_classes else None
        if roster and roster.classes is not None:
            return self._read_classes(Cells.of(roster.classes))
        stored, column = next(pair for pair in self._stored.items() if pair[1].name == name)
        places = [[field.name for field in self._records.fields].index(stored)]
        if column.kind == "class":
            return self._read_classes(self._records.cells(places))
        chunks = [np.array(chunk[0], column.dtype).reshape(-1, *column.shape) for chunk in self._records.chunks(places)]
        values = np.concatenate(chunks)
        if column.kind == "multilabel":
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
