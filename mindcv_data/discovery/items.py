"""Says what the keys of a user's items are, for `from_samples` and `from_arrays`."""

import contextlib
import functools
import os
from collections.abc import Mapping
from collections.abc import Set as AbstractSet
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ..base import checks
from ..base.errors import ConfigError, listing
from ..columns.kind import Annotation, Schema
from ..columns.kinds import annotation_called
from ..columns.kinds.other import Other
from ..columns.labels.cells import plain
from ..columns.schema import IMAGE, LABEL
from ..formats.column_names import PATH_NAMES, PIXEL_NAMES, bare
from ..formats.frames import FrameRecords, frame_categories, frame_columns
from ..formats.item_source import ItemRecords
from ..formats.items import ItemOptions, Items
from ..formats.records import Columns, Field
from ..formats.request import Request, SourceOptions, is_frame
from ..images.stored_values import StoredValues
from ..sources.arrays import ArraySource, checked_images
from ..sources.base import Source
from .annotation_columns import WIDEST_OBJECT, AnnotationFields
from .columns import ColumnChooser
from .opening import open_split
from .split import Split

_WIDEST = {"b": "bool", "i": "int64", "u": "int64", "f": "float32"}


def open_samples(samples: Any, given: ItemOptions, options: SourceOptions) -> Source:
    """A DataFrame of paths is a table. One that holds the images, or comes with more, is a list of dicts."""
    if not is_frame(samples):
        return _open_items(samples, given, options)
    first = [values[0] for _, values in frame_columns(samples[:1]) if values]
    holds_images = any(
        not isinstance(plain(value), str | int | float | tuple | None) or getattr(value, "ndim", 0) > 1
        for value in first
    )
    has_labels_beside = given.labels is not None and given.labels is not False
    if not (holds_images or has_labels_beside or given.ids is not None or given.columns is not None):
        return _open_frame(samples, given, options)
    names, columns = zip(*frame_columns(samples), strict=True)
    rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    return _open_items(rows, given, options, frame_categories(samples))


def open_arrays(images: ArrayLike, given: ItemOptions, options: SourceOptions) -> Source:
    pixels = checked_images(images)
    items = _open_items(pixels, given, options)
    if annotation_called(options.label_type):
        return items
    return ArraySource(pixels, items.targets, "the arrays")


def _open_frame(frame: Any, given: ItemOptions, options: SourceOptions) -> Source:
    """It is of no split, unless the user names one."""
    options = replace(options, labels=frame, class_map=given.class_names or options.class_map)
    if given.labels is False:
        options = replace(options, label_column=False)
    request = Request("", options.local_files(), given.root or os.getcwd(), given.split or "", options)
    split = Split(FrameRecords(frame), request)
    column = split.table.cells.split
    if given.split is None and column and {0, 1} <= set(column.kinds().tolist()):
        raise ConfigError(
            f"the DataFrame's column {column.name!r} puts its rows in {listing(column.words)}. Pass one as split, or "
            "split='' for all the rows."
        )
    return open_split(split)


def _open_items(
    samples: Any, given: ItemOptions, options: SourceOptions, categories: Mapping[str, list[str]] | None = None
) -> Source:
    """`categories` has the classes of some keys, where the items were a DataFrame's rows."""
    if given.split is not None or options.split_column is not None:
        raise ConfigError("split and split_column apply to a DataFrame of paths. Pass only the samples that you want.")
    kind = annotation_called(options.label_type)
    items = Items(samples, given, functools.partial(_find_image, options), kind, options.further_columns)
    records = ItemRecords(items, _with_checked_labels(given, items.size, kind))
    further = _further_keys(options)
    keys = [key for key in records.probes[0].fields if key not in further]
    for key in further - records.probes[0].fields.keys():
        raise ConfigError(f"columns names {key!r}, and the items have only {listing(map(repr, keys))}. Correct it.")
    examples = {key: [probe.fields.get(key) for probe in records.probes] for key in keys}
    fields = [Field(str(key), examples[key], class_names=records.class_names_of(key)) for key in keys]
    wishes = replace(options, label_column=False) if kind else options
    places, id_place = ColumnChooser(fields, "an item", wishes).labels_and_id_of_items()
    label_keys = [keys[place] for place in places]
    records.id_key = None if id_place is None else keys[id_place]
    if kind:
        # The first items may have no objects.
        records.add_annotations(categories or {}, searches_all=kind.stored_as == "objects")
    elif given.labels is not False:
        records.add_labels(label_keys, categories or {})
    records.stated_columns = Columns(0, () if kind else range(1, len(records.fields)))
    split = Split(records, Request("", options.local_files(), given.root or "", "", options))
    if given.labels is None and options.label_type is None and given.columns is None and not further:
        _refuse_unread_annotations(records, label_keys, options)
    taken = [*label_keys, *further, *_annotation_keys(split)]
    records.extras = _extra_columns(records, taken, has_annotations=bool(kind))
    source = open_split(split)
    source.found = None
    return source


def _with_checked_labels(given: ItemOptions, count: int, kind: type[Annotation] | None) -> ItemOptions:
    labels = given.labels
    if labels is None or (labels is False and not kind):
        return given
    if isinstance(labels, str | Mapping | AbstractSet) or not hasattr(labels, "__len__") or len(labels) != count:
        what = f"{kind.name} entry" if kind else "label"
        raise checks.refuse("labels", labels, f"one {what} for each of the {count:,} samples, in their order")
    if is_frame(labels) and not len(labels.columns):
        raise ConfigError("labels is a DataFrame without columns. Give one with the labels, or one for each class.")
    return replace(given, labels=labels.tolist()) if kind and hasattr(labels, "iloc") else given


def _find_image(options: SourceOptions, item: Mapping[Any, Any], features: Mapping[str, Any]) -> Any:
    fields = []
    further = _further_keys(options)
    item = {key: value for key, value in item.items() if key not in further and key != options.label_column}
    for key, value in item.items():
        is_feature = type(features.get(key)).__name__ == "Image"
        is_pixels = not isinstance(value, str | os.PathLike | int | float | np.generic)
        holds_images = is_feature or (bare(str(key)) in (*PIXEL_NAMES, *PATH_NAMES) and is_pixels)
        examples = [os.fspath(value) if isinstance(value, os.PathLike) else value]
        fields.append(Field(str(key), holds="images") if holds_images else Field(str(key), examples))
    return list(item)[ColumnChooser(fields, "an item", options).image_of_items()]


def _further_keys(options: SourceOptions) -> set[str]:
    return {column.field for column in options.further_columns.values()}


def _annotation_keys(split: Split) -> list[str]:
    """The item's own keys that its label is read from."""
    if split.kind is None or cast(ItemRecords, split.records).given is not None:
        return []
    if split.kind.stored_as != "objects":
        return [split.annotation_fields().column_of(split.kind).name]
    fields = split.annotation_fields().objects(split.request.options)
    return [field.name for field in split.records.fields if fields.uses(field)]


def _refuse_unread_annotations(records: ItemRecords, label_keys: list[Any], options: SourceOptions) -> None:
    """Those that become columns are refused by a loader that would crop the image without them."""
    kept = [*_numbers(records), *label_keys]
    dropped = [Field(name, [value]) for name, value in records.items.first_values().items() if name not in kept]
    labels = [Field(str(key), [probe.fields.get(key) for probe in records.probes]) for key in label_keys]
    AnnotationFields(dropped, "an item", options.label_column).refuse_unread(labels)


def _numbers(records: ItemRecords) -> Schema:
    """The keys whose values are numbers of one shape. Text and lists of changing length cannot go into a batch."""
    found: Schema = {}
    for name in records.probes[0].fields:
        with contextlib.suppress(ValueError):
            values = np.array([probe.fields.get(name) for probe in records.probes])
            if values.dtype.kind in _WIDEST and isinstance(name, str) and name not in (LABEL, IMAGE):
                found[name] = Other(_WIDEST[values.dtype.kind], values.shape[1:])
    return found


def _extra_columns(records: ItemRecords, taken: list[Any], has_annotations: bool) -> Schema:
    """An item's further numbers. Beside annotations they must be asked for, since most describe the objects."""
    found = {name: kind for name, kind in _numbers(records).items() if name not in taken}
    wanted = records.options.columns
    if wanted is not None:
        if isinstance(wanted, str) or not set(wanted) <= found.keys():
            allowed = f"a list from the items' further numbers that all have one shape ({listing(found)})"
            raise checks.refuse("columns", wanted, allowed)
        return {name: found[name] for name in wanted}
    kept = {} if has_annotations else {name: kind for name, kind in found.items() if name != records.id_key}
    for name, value in records.probes[0].fields.items():
        if name not in (*taken, *kept, LABEL) and _has_a_value_for_each_pixel(value):
            raise ConfigError(
                f"the items have {name!r}, with a value for each pixel, and it would be left out of the batches. To "
                f"read it, give it a kind, as in columns={{{name!r}: 'mask'}}. To do without it, pass "
                f"columns={list(kept)}."
            )
    return kept


def _has_a_value_for_each_pixel(value: Any) -> bool:
    if isinstance(value, StoredValues):
        return True
    with contextlib.suppress(ValueError):
        array = np.asarray(value)
        return array.dtype.kind in _WIDEST and array.ndim > 1 and sorted(array.shape)[-2] > WIDEST_OBJECT
    return False
