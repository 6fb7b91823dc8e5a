"""Annotations in a user's own items, or in a list beside them."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...base import checks
from ...base.bars import progress_bar
from ...base.errors import ConfigError, UnreadableImageError
from ...columns.class_map import ClassMap
from ...columns.kind import Schema
from ...columns.kinds import refuse_useless
from ...columns.kinds.text import ListedCaptions, StoredCaptions, captions_in
from ...columns.labels.cells import plain
from ...columns.mask_reading import Masks
from ...columns.object_reading import ListedObjects, ObjectFormat, RereadObjects, number_classes
from ...columns.object_table import ObjectTable, RawObjects
from ...columns.schema import LABEL, Sample
from ...images.stored_values import StoredValues
from ..annotated import AnnotatedSource
from ..base import Source
from ..columns import ColumnChooser
from ..given_labels import label_hints
from ..items import take_annotation
from ..records import Field
from ..samples import Item, ItemOptions, SamplesSource
from ..targets import Targets
from .fields import AnnotationFields, flattened
from .masks import masked_source


class AnnotatedItems(SamplesSource):
    """Items whose label is an annotation as the user gave it. `annotated` gives the Source that reads those."""

    def __init__(self, samples: Any, labels: Any, class_names: Any, ids: Any, options: ItemOptions) -> None:
        self._options = options
        self._kind = str(options.label_type)
        self._class_names = class_names
        self._given = labels.tolist() if hasattr(labels, "iloc") else labels
        super().__init__(samples, labels, class_names, ids, options)

    def annotated(self) -> Source:
        if self._kind == "mask":
            names = label_hints(len(self), self._class_names, self._options).class_names
            stated = ClassMap.in_given_order(names, "class_names") if names else None
            return masked_source(self, Masks(self._options, self._options.class_map, stated))
        if self._kind != "text":
            return AnnotatedSource(self, {LABEL: self._objects()})
        if not self._are_at_hand:
            return AnnotatedSource(self, {LABEL: StoredCaptions()})
        return AnnotatedSource(self, {LABEL: ListedCaptions(map(self._captions, range(len(self)), self._all_fields()))})

    @property
    def _are_at_hand(self) -> bool:
        """Whether all annotations can be had without taking an item of the user's own class."""
        return self._given is not None or self._items.are_listed

    # Opening

    def _choose_keys(self, probes: list[Item], options: ItemOptions) -> tuple[list[Any], Any]:
        keys = list(probes[0].fields)
        fields = [Field(str(key), [plain(probes[0].fields[key])]) for key in keys]
        _, id_place = ColumnChooser(fields, "an item", replace(options, label_column=False)).labels_and_id_of_items()
        return [], None if id_place is None else keys[id_place]

    def _extra_columns(self, probes: list[Item], wanted: Any) -> Schema:
        """None unless they are asked for, since most describe the objects."""
        return {} if wanted is None else super()._extra_columns(probes, wanted)

    def _read_targets(self, probes: list[Item], labels: Any, class_names: Any, options: ItemOptions) -> Targets:
        refuse_useless(self._kind, vars(options))
        is_list = hasattr(labels, "__len__") and not isinstance(labels, str | Mapping)
        if labels is not None and not (is_list and len(labels) == len(self)):
            raise checks.refuse("labels", labels, f"one {self._kind} entry for each of the {len(self):,} samples")
        rows = [probe.fields for probe in probes]
        if self._kind in ("boxes", "keypoints") and self._are_at_hand:
            rows = list(self._all_fields())  # the first ones may have no objects
        elif labels is not None:
            rows = [self._fields_of(0, {})]
        names = dict.fromkeys(name for row in rows for name in flattened(row))
        fields = [Field(name, class_names=self._class_names_of(name)) for name in names]
        chooser = AnnotationFields(fields, "an item", options.label_column)
        if self._kind == "mask":
            self._name = chooser.mask().name
        elif self._kind == "text":
            self._name = chooser.text().name
        else:
            self._object_fields = chooser.objects(self._kind, options.box_format)
        return Targets(self._extras, load=self._load)

    def _objects(self) -> ListedObjects:
        fields = self._object_fields
        table = ObjectTable.of(map(fields.objects_in, self._all_fields()), _item)
        hints = label_hints(
            len(self), fields.class_names if self._class_names is None else self._class_names, self._options
        )
        reader, table = number_classes(table, hints, _item)
        arguments = table, reader.class_map, ObjectFormat(self._kind, fields.box_format)
        if self._are_at_hand:
            return ListedObjects(*arguments, self._options, _item)
        objects = RereadObjects(*arguments, self._options, _item)
        objects.reader = reader
        return objects

    def _captions(self, index: int, fields: dict[Any, Any]) -> tuple[str, ...]:
        try:
            return captions_in(plain(flattened(fields).get(self._name)))
        except ValueError as error:
            raise ConfigError(f"item {index} has {error}.") from None

    def _all_fields(self) -> Iterator[dict[Any, Any]]:
        if self._given is not None:
            yield from (self._fields_of(index, {}) for index in range(len(self)))
            return
        if self._items.are_listed:
            yield from self._items.listed_fields()
            return
        with progress_bar("reading labels", len(self)) as bar:
            for index in range(len(self)):
                fields = {}
                with contextlib.suppress(UnreadableImageError):  # which is reported when it is used
                    fields = self._items.take(index).fields
                yield fields
                bar.update()

    # Reading

    def _fields_of(self, index: int, own: dict[Any, Any]) -> dict[Any, Any]:
        if self._given is None:
            return own
        return {LABEL: take_annotation(self._given[index])}

    def _stored_annotation(self, index: int, fields: dict[Any, Any]) -> Sample:
        if self._kind == "mask":
            try:
                return {LABEL: self._mask(index, flattened(self._fields_of(index, fields)).get(self._name))}
            except OSError as error:  # as loading a Pillow image raises
                return {LABEL: UnreadableImageError(str(error))}
        if self._are_at_hand:
            return {}
        if self._kind == "text":
            return {LABEL: self._captions(index, fields)}
        objects: RawObjects = self._object_fields.objects_in(fields)
        return {LABEL: objects}

    def _mask(self, index: int, mask: Any) -> Any:
        if isinstance(mask, Mapping):  # as Hugging Face stores an image
            mask = mask["bytes"] or mask["path"]
        if isinstance(mask, str | os.PathLike):
            found = self._loaded(os.fsdecode(mask))
            return UnreadableImageError(f"{mask}: {found}") if isinstance(found, Exception) else found
        if isinstance(mask, bytes | bytearray | memoryview):
            return np.frombuffer(bytes(mask), np.uint8)
        if isinstance(mask, StoredValues):
            return mask
        if mask is None:
            return UnreadableImageError("it is None")
        return StoredValues(_mask_array(index, mask))


def _mask_array(index: int, mask: Any) -> np.ndarray:
    try:
        array = np.asarray(mask)
    except ValueError:  # its rows differ in length
        array = np.asarray(mask, object)
    if array.ndim == 3 and len(array) == 1 and array.shape[2] > 4:  # channels first
        array = array[0]
    if (
        array.dtype.kind not in "biuf"
        or not array.size
        or not (array.ndim == 2 or array.shape[2:] in [(1,), (3,), (4,)])
    ):
        raise ConfigError(
            f"the mask of item {index} is {array.dtype} of shape {array.shape}. Give a path, a file's bytes, a Pillow "
            "image, or an array of height x width labels."
        )
    return array.astype(np.uint8) if array.dtype == bool else array


def _item(index: int) -> str:
    return f"item {index}"
