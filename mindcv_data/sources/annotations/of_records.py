"""Annotations in a table or a container."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...base.errors import ConfigError
from ...columns.class_map import ClassMap
from ...columns.kinds import annotation_called, refuse_useless
from ...columns.kinds.text import ListedCaptions, StoredCaptions, captions_in
from ...columns.labels.reader import AskOtherSplits, LabelHints, SharedClasses
from ...columns.mask_reading import Masks
from ...columns.object_reading import ListedObjects, ObjectFormat, number_classes
from ...columns.object_table import ObjectTable
from ...columns.schema import LABEL
from ..annotated import AnnotatedSource, PairedSource
from ..base import Source
from ..columns import ColumnChooser
from ..finding import find_records
from ..record_sources import asking_other_splits, choose_columns, files_opener, rows_of_split
from ..records import Columns, Field, ImageRecords, Records
from ..request import Request
from ..splits.siblings import Sibling
from .fields import AnnotationFields, ObjectFields, listed_in
from .masks import masked_source

_LIST_OF_TEXTS = re.compile(r"""\s*\[\s*["']""")  # as pandas writes a list into a CSV


def open_annotated(records: Records, request: Request) -> Source:
    options = request.options
    refuse_useless(options.label_type, vars(options))
    if options.labels is False:
        raise ConfigError(f"labels=False and label_type={options.label_type!r} contradict each other. Keep one.")
    request = _with_image_column(records, request)
    if options.label_type == "mask":
        return _open_masks(records, request)
    if options.label_type == "text":
        return _open_captions(records, request)
    return _open_objects(records, request)


def without_annotations(request: Request) -> Request:
    """The request for the images alone."""
    if not annotation_called(request.options.label_type):
        return request
    return request.with_options(label_type=None, label_column=False, class_map=None)


class _Images:
    """The images of a split, and the rows that describe them. In a table, an image may have several rows."""

    def __init__(self, records: Records, request: Request) -> None:
        self._records = records
        self._request = without_annotations(request)
        self.columns = choose_columns(records, self._request)
        self._embedded = None
        self.source: Source
        if isinstance(records, ImageRecords) and records.fields[self.columns.image].holds == "images":
            self._embedded = records
            self._chosen_rows = rows_of_split(records, self.columns, self._request)
            self.source = records.source(self.columns, None, self._chosen_rows)
            self.samples = np.arange(len(self.source))
            self.rows = self.samples if self._chosen_rows is None else self._chosen_rows
        else:
            self.source, self.rows, self.samples = files_opener(records, self.columns, self._request).open_once_each()

    def paired_with(self, field: Field) -> PairedSource:
        """With the file that each sample has in another field."""
        place = [other.name for other in self._records.fields].index(field.name)
        if self._embedded:
            return PairedSource(self.source, self._embedded.files_in(place, self._chosen_rows))
        if len(self.rows) > len(self.source):
            twice = int(np.argmax(np.bincount(self.samples)))
            raise ConfigError(f"{self._records.path} has several rows for {self.source.locate(twice)}. Keep one.")
        paired = PairedSource(
            self.source, files_opener(self._records, Columns(place), self._request).open_rows(self.rows)
        )
        if paired.locate_label(0) == paired.locate(0):
            raise ConfigError(
                f"in {self._records.path}, {field.name!r} names the image itself ({paired.locate(0)}). Write each "
                "mask's path from the root."
            )
        return paired

    def rows_of_each(self) -> list[list[int]]:
        rows: list[list[int]] = [[] for _ in range(len(self.source))]
        for row, sample in zip(self.rows.tolist(), self.samples.tolist(), strict=True):
            rows[sample].append(row)
        return rows


def _with_image_column(records: Records, request: Request) -> Request:
    """Names the image's field, where the usual rules could take a mask or a coordinate for it."""
    options = request.options
    if options.image_column is not None:
        return request
    files = [field for field in records.fields if field.holds == "images"]
    files = [field for field in files if field.is_member] or files
    if options.label_type == "mask" and len(files) == 2:
        mask = AnnotationFields(files, records.path, options.label_column).mask()
        return request.with_options(image_column=next(field.name for field in files if field.name != mask.name))
    coordinates = AnnotationFields(records.fields, records.path, None).coordinate_names()
    if coordinates and not files:
        others = [field for field in records.fields if field.name not in coordinates]
        return request.with_options(image_column=others[_image_place(others, records, request)].name)
    return request


def _image_place(fields: Sequence[Field], records: Records, request: Request) -> int:
    wishes = without_annotations(request).options
    return ColumnChooser(fields, records.path, wishes, records.has_header).of_records().image


def _other_fields(records: Records, request: Request) -> AnnotationFields:
    image = _image_place(records.fields, records, request)
    others = [field for place, field in enumerate(records.fields) if place != image]
    return AnnotationFields(others, records.path, request.options.label_column)


def _rows(records: Records, fields: Sequence[Field]) -> Iterator[dict[str, Any]]:
    names = [field.name for field in fields]
    places = [[field.name for field in records.fields].index(name) for name in names]
    for chunk in records.chunks(places):
        for values in zip(*chunk, strict=True):
            yield dict(zip(names, values, strict=True))


def _open_masks(records: Records, request: Request) -> Source:
    options = request.options
    field = _other_fields(records, request).mask()
    paired = _Images(records, request).paired_with(field)
    masks = Masks(options, options.class_map, locate=paired.locate_label, encoding=options.encoding)
    return masked_source(paired, masks)


def _open_captions(records: Records, request: Request) -> Source:
    if request.options.class_map is not None:
        raise ConfigError("class_map does not apply to captions. Leave it out.")
    field = _other_fields(records, request).text()
    images = _Images(records, request)
    if field.is_member and not field.name.endswith("json"):
        return AnnotatedSource(images.paired_with(field), {LABEL: StoredCaptions(request.options.encoding)})
    if field.name not in [other.name for other in records.fields]:
        raise ConfigError(f"in {records.path}, the captions {field.name!r} lie inside a column. Give them their own.")
    values = [row[field.name] for row in _rows(records, [field])]

    def captions_of(row: int) -> tuple[str, ...]:
        try:
            value = values[row]
            return captions_in(listed_in(value) if isinstance(value, str) and _LIST_OF_TEXTS.match(value) else value)
        except ValueError as error:
            raise ConfigError(f"{records.locate(row)} has {error}.") from None

    captions = (list(itertools.chain.from_iterable(map(captions_of, rows))) for rows in images.rows_of_each())
    return AnnotatedSource(images.source, {LABEL: ListedCaptions(captions)})


def _open_objects(records: Records, request: Request) -> Source:
    options = request.options
    fields = _object_fields(records, request)
    images = _Images(records, request)
    ask = asking_other_splits(records, images.columns, request, _own_classes)
    by_row, class_map = _numbered_objects(records, request, fields, ask)
    order = np.argsort(images.samples, kind="stable")
    table = by_row.of_images(images.rows[order])
    firsts = np.searchsorted(images.samples[order], np.arange(len(images.source) + 1))
    table = replace(table, starts=table.starts[firsts], sizes=table.sizes[firsts[:-1]])
    stated = ObjectFormat(str(options.label_type), fields.box_format)
    locate = functools.partial(_objects_of, records.path, images.source)
    return AnnotatedSource(images.source, {LABEL: ListedObjects(table, class_map, stated, options, locate)})


def _object_fields(records: Records, request: Request) -> ObjectFields:
    return _other_fields(records, request).objects(str(request.options.label_type), request.options.box_format)


def _numbered_objects(
    records: Records, request: Request, fields: ObjectFields, ask: AskOtherSplits
) -> tuple[ObjectTable, ClassMap | None]:
    """Of every row, whichever its split, so that all splits have the same classes."""
    rows = _rows(records, list(filter(fields.uses, records.fields)))
    table = ObjectTable.of(map(fields.objects_in, rows), records.locate)
    hints = LabelHints(
        records.path,
        len(table),
        is_typed=records.is_typed,
        class_names=fields.class_names,
        class_map=request.options.class_map,
        encoding=request.options.encoding,
        ask_other_splits=ask,
    )
    reader, table = number_classes(table, hints, records.locate)
    return table, reader.class_map


def _own_classes(request: Request) -> Sibling:
    """The classes of a split that is only consulted."""
    records, request = find_records(request)
    request = _with_image_column(records, request)
    fields = _object_fields(records, request)
    if fields.class_names and request.options.class_map is None:
        return Sibling(records, ClassMap.in_given_order(fields.class_names, records.path), "class")
    choose_columns(records, without_annotations(request))
    _, class_map = _numbered_objects(records, request, fields, lambda own: SharedClasses(has_training_split=True))
    return Sibling(records, class_map, "class")


def _objects_of(path: str, images: Source, index: int) -> str:
    return f"{path} (for {images.ids(np.array([index]))[0]})"
