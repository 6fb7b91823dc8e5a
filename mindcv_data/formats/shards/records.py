"""Says what columns a split's shards have."""

import contextlib
from collections.abc import Iterator, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from ...base.bars import progress_bar
from ...base.errors import ConfigError, listing
from ...columns.class_map import ClassMap
from ...columns.kind import Annotation
from ...columns.labels.cells import plain
from ...columns.schema import LABEL
from ...files.texts import CHUNK
from ...sources.annotated import AnnotatedSource
from ...sources.base import Source
from ..records import Columns, Field, ImageRecords, Labels
from ..request import Request, SourceOptions
from . import index
from .encodings import is_image_encoding, is_text_encoding, kind_of
from .manifest import Manifest
from .packed import PackedColumn
from .sidecar import SIDECAR_NAME, stored_name, stored_original
from .source import ShardFields, ShardSource

_USUAL_IMAGES = ("x", "image", "img")


class ShardRecords(ImageRecords):
    """The columns that every shard has. A number is read with its image, and text takes a pass beforehand."""

    is_the_split = True
    arguments = MappingProxyType({"format": "shards"})

    def __init__(self, manifest: Manifest, request: Request) -> None:
        self.path = manifest.files.show()
        self._manifest = manifest
        self._request = request
        self._store = request.options.store(manifest)
        layouts = list({shard.columns for shard in manifest.blocks})
        shared = [one for one in manifest.blocks[0].columns if all(_has(layout, one.name) for layout in layouts)]
        self._encodings = {one.name: one.encoding for one in shared}
        self._packed = manifest.sidecar.columns if manifest.sidecar else {}
        self.fields = [self._field(one) for one in shared]
        if manifest.sidecar and request.options.label_column is None:
            self.has_stated_labels = True
            label = self._packed.get(LABEL)
            self.has_labels = bool(label and not label.varies)
            self.stated_kind = label.name if label and label.varies else None

    def _field(self, stored: index.Field) -> Field:
        name = stored.name
        sidecar = self._manifest.sidecar
        if sidecar and LABEL in self._packed and name == stored_name(LABEL):
            return Field(name, class_names=sidecar.class_names, is_label=True, kind=self._packed[LABEL])
        annotations = [column for column, kind in self._packed.items() if kind.varies]
        if name in [*map(stored_name, annotations), *map(stored_original, annotations)]:
            return Field(name, holds="nothing usable")
        kind = kind_of(stored.encoding)
        is_named_image = name == self._request.options.image_column or name in _USUAL_IMAGES
        if is_image_encoding(stored.encoding) and (is_named_image or not kind):
            return Field(name, holds="images")
        if kind or is_text_encoding(stored.encoding):
            return Field(name, kind=kind)
        return Field(name, holds="nothing usable")

    def refuse_useless(self, options: SourceOptions) -> None:
        options.allow_only("shards", "class_map", "labels", "image_column", "label_column", "label_type")
        self._require_images(options.image_column)
        if self.stated_kind and options.label_type not in (None, self.stated_kind):
            raise ConfigError(f"{self.path} was packed with label_type={self.stated_kind!r}. Leave label_type out.")
        manifest = self._manifest
        may_be_ours = "x" in self._encodings and self._encodings.get("y") == "int"
        if self._request.given_classes is not None and may_be_ours and not manifest.sidecar:
            raise ConfigError(
                f"{manifest.files.show(SIDECAR_NAME)} cannot be read ({manifest.sidecar_absence}), so class_map cannot "
                "tell which class a stored label is. Copy that file beside the shards and allow access to it, or leave "
                "class_map out."
            )

    def _require_images(self, wanted: str | None) -> None:
        if not any(field.holds == "images" and wanted in (None, field.name) for field in self.fields):
            found = listing(f"{name} ({encoding})" for name, encoding in self._encodings.items())
            raise ConfigError(
                f"{self.path} has no usable image_column{f'={wanted!r}' if wanted else ''} (it has: {found}). Images "
                "may be jpeg, png, bytes, pil or ndarray. pkl is refused."
            )

    def known_labels(self, columns: Columns) -> list[Any] | None:
        kind = self.fields[columns.labels[0]].kind
        if len(columns.labels) > 1 or kind is None:
            return None
        return [] if kind.has_classes else [plain(np.full(kind.shape, 0.5))]

    def chunks(self, places: Sequence[int]) -> Iterator[Sequence[list[Any]]]:
        fields = ShardFields(self._store, [self.fields[place].name for place in places])
        rows = np.arange(len(fields))
        with contextlib.closing(fields.reader(rows)) as reader, progress_bar("reading labels", len(rows)) as bar:
            for start in range(0, len(rows), CHUNK):
                samples = reader.read(rows[start : start + CHUNK].tolist())
                yield [[sample[self.fields[place].name] for sample in samples] for place in places]
                bar.update(len(samples))

    def locate(self, row: int) -> str:
        return ShardFields(self._store, []).locate(row)

    def source(self, columns: Columns, labels: Labels | None, rows: np.ndarray | None) -> Source:
        options = self._request.options
        has_label = bool(labels or (self.stated_kind and options.is_labelled))
        source = ShardSource(self._manifest, self._store, self, columns, labels, self._request.name, has_label)
        annotations = {column: kind for column, kind in source.targets.schema.items() if isinstance(kind, Annotation)}
        if not annotations:
            return source
        return AnnotatedSource(source, {column: self._reader(column, kind) for column, kind in annotations.items()})

    def _reader(self, column: str, kind: Annotation) -> PackedColumn:
        if column != LABEL:
            return PackedColumn(kind, None, None)
        options = self._request.options
        sidecar = self._manifest.sidecar
        assert sidecar
        stored = None
        if sidecar.class_names:
            stored = ClassMap.in_given_order(sidecar.class_names, self.path)
        elif sidecar.class_counts:
            stored = ClassMap({}, self.path, len(sidecar.class_counts))
        wanted = None if options.class_map is None else ClassMap.parse(options.class_map, encoding=options.encoding)
        return PackedColumn(kind.with_options(options), stored, wanted)

    def files_in(self, place: int, rows: np.ndarray | None) -> Source:
        if not is_image_encoding(self._encodings[self.fields[place].name]):
            return super().files_in(place, rows)
        return ShardFields(self._store, [], self.fields[place].name)


def _has(layout: Sequence[index.Field], name: str) -> bool:
    return any(stored.name == name for stored in layout)
