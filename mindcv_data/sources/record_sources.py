"""From a format's records to a Source of images with classes, floats or no labels."""

import os
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from ..base.errors import ConfigError
from ..columns.labels.reader import AskOtherSplits, SharedClasses
from .annotations.fields import AnnotationFields, spatial_label
from .base import Source
from .columns import LABEL_NAMES, ColumnChooser, bare
from .finding import find_records
from .labelling import label_reader
from .named_files import NamedFilesOpener, read_cells
from .records import Columns, Field, ImageRecords, Labels, Records
from .request import Request, is_frame
from .splits.rows import SplitColumn
from .splits.siblings import Sibling, Siblings
from .splits.tables import is_own_table, no_split, rows_by_column


def open_labelled(records: Records, request: Request) -> Source:
    columns = choose_columns(records, request)
    ask = asking_other_splits(records, columns, request, _own_classes)
    if isinstance(records, ImageRecords) and records.fields[columns.image].holds == "images":
        rows = rows_of_split(records, columns, request)
        source = records.source(columns, _labels(records, columns, request, ask, may_wait=rows is None), rows)
    else:
        source = files_opener(records, columns, request).open(ask)
    names = [records.fields[place].name for place in columns.labels]
    source.targets.spatial_field = spatial_label(names, source.targets.label)
    return source


def files_opener(records: Records, columns: Columns, request: Request) -> NamedFilesOpener:
    if request.files.is_remote:
        raise ConfigError(f"{records.path} holds only the images' paths, which are read from a disk alone. Copy it.")
    tops = [*records.folders, request.root, *([] if records.has_all_classes else [os.path.dirname(records.path)])]
    tops = [top for top in dict.fromkeys(tops) if top and request.disk.is_folder(top)]
    return NamedFilesOpener(records, columns, request._replace(root=tops[0]), tops)


def asking_other_splits(
    records: Records, columns: Columns, request: Request, own_classes: Callable[[Request], Sibling]
) -> AskOtherSplits:
    def ask(own: Collection[str]) -> SharedClasses:
        has_all_splits = columns.split is not None and not records.is_the_split
        if records.has_all_classes or is_frame(request.options.labels) or has_all_splits:
            return SharedClasses()
        return Siblings(records, request, own_classes).shared_classes(own)

    return ask


def choose_columns(records: Records, request: Request) -> Columns:
    records.refuse_useless(request.options)
    if records.has_labels:
        wishes = request.options
    else:
        wishes = replace(request.options, label_column=False)

    def refuse_unread_annotations(labels: list[Field]) -> None:
        if wishes.is_labelled and wishes.label_type is None:
            AnnotationFields(records.fields, records.path, wishes.label_column).refuse_unread(labels)

    try:
        columns = ColumnChooser(records.fields, records.path, wishes, records.has_header).of_records()
    except ConfigError:
        values = [field for field in records.fields if field.holds == "values"]
        refuse_unread_annotations([field for field in values if bare(field.name) in LABEL_NAMES])
        raise
    refuse_unread_annotations([records.fields[place] for place in columns.labels])
    records.use(columns)
    return columns


def rows_of_split(records: Records, columns: Columns, request: Request) -> np.ndarray | None:
    column = None
    if columns.split is not None and request.split:
        column = SplitColumn(records.fields[columns.split].name, records.cells([columns.split]))
    mask = rows_by_column(records, request, column)
    if mask is None and not is_own_table(records, request):
        raise no_split(records, request.split, "it has no column of splits")
    if mask is None or mask.all():
        return None
    return np.flatnonzero(mask)


def _labels(
    records: ImageRecords, columns: Columns, request: Request, ask: AskOtherSplits, may_wait: bool
) -> Labels | None:
    if not columns.labels:
        return None
    if (values := records.fields[columns.labels[0]].all_values) is not None:
        return Labels(label_reader(records, columns, request, values, len(values), ask), None)
    if may_wait and (known_labels := records.known_labels(columns)) is not None:
        return Labels(label_reader(records, columns, request, known_labels, None, ask), None)
    cells = records.cells(columns.labels)
    return Labels(label_reader(records, columns, request, cells.values, len(cells.codes), ask), cells)


def _own_classes(request: Request) -> Sibling:
    """The classes of a split that is only consulted. No file of it is looked for."""
    records, request = find_records(request)
    columns = choose_columns(records, request)

    def as_training_split(own: Collection[str]) -> SharedClasses:
        return SharedClasses(has_training_split=True)

    if not columns.labels:
        return Sibling(records, None, "class")
    field = records.fields[columns.labels[0]]
    if field.class_names and not field.kind and not any(isinstance(value, list) for value in field.examples):
        reader = label_reader(records, columns, request, [], None, as_training_split)
    elif isinstance(records, ImageRecords):
        labels = _labels(records, columns, request, as_training_split, may_wait=True)
        assert labels
        reader = labels.reader
    else:
        cells = read_cells(records, columns).labels
        assert cells
        reader = label_reader(records, columns, request, cells.values, len(cells.codes), as_training_split)
    return Sibling(records, reader.class_map, reader.kind.name)
