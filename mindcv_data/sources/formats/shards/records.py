"""Finds a split's shards, and says what columns they have."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ....base.bars import progress_bar
from ....base.errors import ConfigError, MissingSplitError, listing
from ....columns.class_map import ClassMap
from ....columns.kind import Annotation
from ....columns.labels.cells import plain
from ....columns.schema import LABEL
from ....files.base import is_hidden
from ....files.http import FetchError
from ....files.local import DISK, LocalFiles
from ....files.texts import CHUNK
from ...annotated import AnnotatedSource
from ...base import Source
from ...listing import subfolders
from ...records import Columns, Field, ImageRecords, Labels
from ...request import Request, SourceOptions
from ...splits.folders import missing_split, split_folder
from ...splits.names import split_kind, split_spellings
from ..known import DOWNLOADABLE
from . import index
from .encodings import is_image_encoding, is_text_encoding, kind_of
from .journal import has_leftovers, swapping
from .manifest import Manifest, holds_shards, read_manifest
from .packed import PackedColumn
from .sidecar import SIDECAR_NAME, stored_name, stored_original
from .source import ShardFields, ShardSource

_USUAL_IMAGES = ("x", "image", "img")


class ShardRecords(ImageRecords):
    """The columns that every shard has. A number is read with its image, and text takes a pass beforehand."""

    is_the_split = True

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
        if options.class_map is not None and may_be_ours and not manifest.sidecar:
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
        return AnnotatedSource(source, {column: self._reader(kind) for column, kind in annotations.items()})

    def _reader(self, kind: Annotation) -> PackedColumn:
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


def find(request: Request) -> ShardRecords | None:
    if request.files.is_remote:
        manifest = _remote_manifest(request)
    else:
        manifest = _local_manifest(request)
    if manifest:
        return ShardRecords(manifest, request)
    return None


def _remote_manifest(request: Request) -> Manifest | None:
    if request.root or "." in request.split:  # it names files of another format
        return None
    answers: list[FetchError] = []
    for spelling in split_spellings(request.split, request.name):
        if manifest := read_manifest(request.files.child(spelling), answers):
            return manifest
    error = MissingSplitError(
        f"no index.json or index.mds under {request.files.show(request.split)} "
        f"({listing(sorted({str(answer).partition(':')[0] for answer in answers}))}). Check the address, the split and "
        "access to them. A remote root holds shards, WebDataset or Parquet; where it cannot be listed, name the files, "
        "as in .../train-{0000..0146}.tar."
    )
    error.may_be_forbidden = any(answer.forbidden for answer in answers)
    raise error


def _local_manifest(request: Request) -> Manifest | None:
    root = request.root
    split = request.split
    if not os.path.isdir(root):
        return None
    folder = split_folder(DISK, root, split, request.name)
    swap = swapping(folder) if folder else None
    if folder and (swap.committed if swap else holds_shards(folder)):
        return read_manifest(swap or LocalFiles(folder))
    if swap or _is_unfinished(root, folder):
        raise MissingSplitError(
            f"packing into {folder or root} was interrupted, or is still running, and it has no shards of the split "
            f"{split!r}. Run the same pack again to finish."
        )
    if folder or request.name not in DOWNLOADABLE:
        others = []
    else:
        others = subfolders(DISK, root)
    if any(holds_shards(os.path.join(root, child)) for child in others):
        raise missing_split(DISK, root, split, request.name)  # a download would add files of another kind
    return None


def _is_unfinished(root: str, folder: str | None) -> bool:
    """Whether all that stands in a split's place is what a pack left."""
    if not has_leftovers(root) and not (folder and has_leftovers(folder)):
        return False
    if folder:
        return all(is_hidden(name) or ".mds" in name for name in os.listdir(folder))
    return all(is_hidden(name) or split_kind(name) for name in os.listdir(root))
