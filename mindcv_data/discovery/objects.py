"""Opens a split whose label is some objects: finds their fields, and numbers their classes."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..columns.class_map import ClassMap, nfc
from ..columns.drawn_masks import DrawnMasks, with_background
from ..columns.labels.reader import LabelReader
from ..columns.object_reading import ListedObjects, ObjectFormat, RereadObjects, with_labels
from ..columns.object_table import ObjectTable
from ..columns.reading import ColumnReader
from ..columns.schema import LABEL
from ..formats.annotated_files import AnnotatedFiles, StatedObjects
from ..formats.item_source import ItemRecords
from ..formats.object_fields import ObjectFields
from ..sources.annotated import AnnotatedSource
from ..sources.base import Source
from .label_guess import AskOtherSplits, LabelHints, SharedClasses, reader_for
from .split import Images, Split

_NO_IMAGE = "annotation files without an image"


def open_objects(split: Split, ask: AskOtherSplits) -> tuple[Source, dict[str, Any]]:
    """The source, and the arguments that state which fields it was read from."""
    records = split.records
    fields = _object_fields(split)
    images = split.images.source
    stated = _stated_objects(split, fields)
    labels = _numbering(split, stated, ask)
    table = _by_image(with_labels(stated.table, labels, records.locate), split.images)
    how = stated.format._replace(category_ids=_category_ids(stated, labels.class_map, ask))
    locate = functools.partial(records.locate_sample, images)
    options = split.request.options
    class_map = labels.class_map
    are_drawn = options.label_type != how.kind
    if are_drawn:
        class_map, new_labels = with_background(class_map, int(table.codes.max(initial=0)) + 1)
        table = replace(table, codes=new_labels[table.codes].astype(np.int32))
    objects = ListedObjects(table, class_map, how, options, locate)
    for path in stated.without_image:
        objects.left_out.add(_NO_IMAGE, path)
    reader: ColumnReader = DrawnMasks(objects, options) if are_drawn else objects
    if fields and isinstance(records, ItemRecords) and not records.are_settled:
        reader = RereadObjects(objects, labels, fields.objects_in)
        images = records.with_stored(None, is_a_file=False)
    source = AnnotatedSource(images, {LABEL: reader}, ids=records.ids)
    source.targets.is_numbered_alone = labels.is_sorted_alone and split.stands_alone
    return source, {"label_column": fields.classes or False, "box_format": fields.box_format} if fields else {}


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
    """The fields that describe the objects, or None where the format has them in files of their own."""
    if isinstance(split.records, AnnotatedFiles):
        return None
    return split.annotation_fields().objects(split.request.options)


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
