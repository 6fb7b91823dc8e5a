"""Opens a split whose label is an Annotation. Every format comes this way."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..base.errors import ConfigError
from ..columns.class_map import ClassMap, nfc
from ..columns.labels.reader import LabelReader
from ..columns.object_reading import ListedObjects, ObjectFormat, RereadObjects, with_labels
from ..columns.object_table import ObjectTable
from ..columns.reading import ListedCells, Stored
from ..columns.schema import IMAGE, LABEL
from ..formats.annotated_files import AnnotatedFiles, StatedObjects
from ..formats.item_source import ItemRecords
from ..formats.object_fields import ObjectFields
from ..sources.annotated import AnnotatedSource, PairedSource
from ..sources.base import Source
from .label_guess import AskOtherSplits, LabelHints, SharedClasses, reader_for
from .split import Images, Split


def open_annotated(split: Split, ask: AskOtherSplits) -> tuple[Source, dict[str, Any]]:
    """The source, and the arguments that state which fields it was read from."""
    kind = split.kind
    assert kind
    if split.request.options.class_map is not None and not kind.has_classes:
        raise ConfigError(f"class_map does not apply to {kind.summary}. Leave it out.")
    if kind.stored_as == "objects":
        return _open_objects(split, ask)
    records = split.records
    layout = records if isinstance(records, AnnotatedFiles) else None
    field = records.fields[-1] if layout else split.annotation_fields().column_of(kind)
    if field.name not in [other.name for other in records.fields]:
        raise ConfigError(
            f"in {records.path}, the {kind.summary} {field.name!r} lie inside a column. Give them their own."
        )
    place = [other.name for other in records.fields].index(field.name)
    images = split.images.source
    cells = None
    locate_file = None
    is_a_file = kind.stored_as == "files" or (field.is_member and not field.name.endswith("json"))
    if isinstance(records, ItemRecords) and (is_a_file or not records.are_settled):
        images = records.with_stored(field.name, is_a_file)
    elif is_a_file:
        files = split.files_in(place)
        images = PairedSource(images, files)
        locate_file = files.locate
    else:
        values = [value for (chunk,) in records.chunks([place]) for value in chunk]
        cells = ListedCells(values, _rows_of_each(split.images), records.locate)
    classes = layout.classes if layout and kind.has_classes else None
    if field.class_names and not layout:
        classes = ClassMap.in_given_order(field.class_names, records.path)
    peek = functools.partial(_peek, images)
    stored = Stored(
        len(images),
        cells,
        peek,
        images.storage.reads_anywhere,
        images.locate,
        locate_file,
        classes,
        layout.renumbering if layout else None,
    )
    source = AnnotatedSource(
        images, {LABEL: kind.reader(stored, split.request.options)}, layout.ids if layout else None
    )
    return source, {"label_column": field.name}


def _peek(source: Source, index: int) -> Any:
    (sample,) = source.read([index])
    return sample.get(LABEL, sample[IMAGE])  # which is the error, where the whole sample is unreadable


def _rows_of_each(images: Images) -> list[list[int]]:
    rows: list[list[int]] = [[] for _ in range(len(images.source))]
    for row, sample in zip(images.rows.tolist(), images.samples.tolist(), strict=True):
        rows[sample].append(row)
    return rows


def _open_objects(split: Split, ask: AskOtherSplits) -> tuple[Source, dict[str, Any]]:
    records = split.records
    options = split.request.options
    fields = _object_fields(split)
    images = split.images
    stated = _stated_objects(split, fields)
    reader = _numbering(split, stated, ask)
    table = _by_image(with_labels(stated.table, reader, records.locate), images)
    how = stated.format._replace(category_ids=_category_ids(stated, reader.class_map, ask))
    arguments = table, reader.class_map, how, options, functools.partial(records.locate_sample, images.source)
    source = images.source
    objects = ListedObjects(*arguments) if records.are_settled else RereadObjects(*arguments)
    if isinstance(objects, RereadObjects) and isinstance(records, ItemRecords) and fields:
        objects.reader = reader
        objects.objects_in = fields.objects_in
        source = records.with_stored(None, is_a_file=False)
    for path in stated.without_image:
        objects.left_out.add(_NO_IMAGE, path)
    source = AnnotatedSource(source, {LABEL: objects}, records.ids if isinstance(records, AnnotatedFiles) else None)
    source.targets.is_numbered_alone = reader.is_sorted_alone and split.stands_alone
    return source, {"label_column": fields.classes or False, "box_format": fields.box_format} if fields else {}


_NO_IMAGE = "annotation files without an image"


def own_object_classes(split: Split, ask: AskOtherSplits) -> SharedClasses:
    """The classes of a split that is only consulted. Its objects are read only if it does not state them."""
    if isinstance(split.records, AnnotatedFiles):
        classes, ids = split.records.stated_classes()
        return SharedClasses(classes, "class", category_ids=ids)
    fields = _object_fields(split)
    assert fields
    if fields.class_names and split.request.options.class_map is None:
        return SharedClasses(ClassMap.in_given_order(fields.class_names, split.records.path), "class")
    return SharedClasses(_numbering(split, _stated_objects(split, fields), ask).class_map, "class")


def _object_fields(split: Split) -> ObjectFields | None:
    """None where the format has the objects in files of their own."""
    if isinstance(split.records, AnnotatedFiles):
        return None
    options = split.request.options
    return split.annotation_fields().objects(str(options.label_type), options.box_format)


def _stated_objects(split: Split, fields: ObjectFields | None) -> StatedObjects:
    """The objects of every row, whichever its split, so that all the splits of a table have the same classes."""
    records = split.records
    if fields is None:
        return cast(AnnotatedFiles, records).objects()
    places = [place for place, field in enumerate(records.fields) if fields.uses(field)]
    names = [records.fields[place].name for place in places]
    rows = (dict(zip(names, row, strict=True)) for chunk in records.chunks(places) for row in zip(*chunk, strict=True))
    table = ObjectTable.of(map(fields.objects_in, rows), records.locate)
    how = ObjectFormat(str(split.request.options.label_type), fields.box_format)
    return StatedObjects(table, how, fields.class_names, records.is_typed)


def _numbering(split: Split, stated: StatedObjects, ask: AskOtherSplits) -> LabelReader:
    options = split.request.options
    hints = LabelHints(
        split.records.path,
        max(len(stated.table.codes), 1),
        is_typed=stated.is_typed,
        is_a_table=True,
        class_names=stated.class_names,
        label_type="class",
        class_map=stated.class_map if options.class_map is None else options.class_map,
        encoding=options.encoding,
    )
    return reader_for(stated.table.classes, hints, ask)


def _by_image(by_row: ObjectTable, images: Images) -> ObjectTable:
    """The objects of the split's rows, with those of each image together."""
    if len(images.source) == len(by_row):  # then each row is its own image
        return by_row
    order = np.argsort(images.samples, kind="stable")
    table = by_row.of_images(images.rows[order])
    firsts = np.searchsorted(images.samples[order], np.arange(len(images.source) + 1))
    return replace(table, starts=table.starts[firsts], sizes=table.sizes[firsts[:-1]])


def _category_ids(stated: StatedObjects, class_map: ClassMap | None, ask: AskOtherSplits) -> Sequence[int] | None:
    """The id of each label. For a class that this split's file does not list, it is that in the training split's."""
    own = stated.format.category_ids
    if own is None or class_map is None or class_map.names == stated.class_names:
        return own
    by_name = dict(zip(map(nfc, stated.class_names or ()), own, strict=True))
    if not by_name.keys() >= class_map.labels.keys():
        by_name = {**(ask(by_name).category_ids or {}), **by_name}
    ids = {class_map.labels[name]: number for name, number in by_name.items() if name in class_map.labels}
    return [ids[label] for label in range(class_map.count)] if len(ids) == class_map.count else None
