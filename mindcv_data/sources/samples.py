"""Anything with a length and an index: a list of paths, a torch-style class, a Hugging Face dataset."""

import contextlib
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..base import checks
from ..base.bars import progress_bar
from ..base.errors import ConfigError, DataError, DataWarning, UnreadableImageError, listing
from ..base.names import local_path
from ..base.options import option
from ..columns.digests import digest, spread
from ..columns.kind import Schema
from ..columns.kinds import annotation_called, refuse_useless
from ..columns.kinds.other import Other
from ..columns.labels.cells import plain
from ..columns.labels.reader import LabelReader, wrong_label
from ..columns.multi_hot import MultiHot, Values
from ..columns.schema import IMAGE, LABEL, Sample
from ..files.local import read_file
from .annotations.fields import AnnotationFields, flattened, spatial_label
from .base import Fingerprint, Source, Storage, image_or_error, sampled_images
from .columns import PATH_NAMES, PIXEL_NAMES, ColumnChooser, bare
from .given_labels import LabelOptions, label_hints, read_given_labels
from .items import take_annotation, take_image
from .records import Field
from .request import check_columns
from .targets import Targets

_PROBES = 5
_WIDEST = {"b": "bool", "i": "int64", "u": "int64", "f": "float32"}


class Indexable(Protocol):
    """What `from_samples` takes."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


@dataclass(frozen=True)
class ItemOptions(LabelOptions):
    """How to read a user's items."""

    root: str | None = option(None, local_path)
    image_column: str | None = option()
    label_column: Any = option(None, check_columns)
    split: str | None = option()
    split_column: Any = option(None, check_columns)
    columns: Sequence[str] | None = option()
    thread_safe: bool = option(False, checks.flag)

    @property
    def is_labelled(self) -> bool:
        return self.label_column is not False


class Item(NamedTuple):
    """A path, a file's bytes or pixels, and the item's other fields as plain values."""

    image: str | np.ndarray
    fields: dict[Any, Any]


class Items:
    """A user's samples, taken one at a time and copied."""

    def __init__(self, samples: Any, options: ItemOptions) -> None:
        if isinstance(samples, str | bytes | os.PathLike | Mapping) or not hasattr(samples, "__getitem__"):
            raise checks.refuse("samples", samples, "a list of images, or another object with a length and an index")
        if not hasattr(samples, "__len__") or not len(samples):
            raise checks.refuse("samples", samples, "at least one sample, in an object that has a length")
        if hasattr(samples, "iloc"):  # pandas indexes by its own labels
            samples = samples.tolist()
        self._samples: Any = list(samples) if type(samples) is list else samples  # the caller may go on changing theirs
        self._options = options
        self._take_value = take_annotation if annotation_called(options.label_type) else plain
        self._locks: dict[int, threading.Lock] = {}  # one for each process, since a forked child may inherit a held one
        self.size = len(samples)
        self.are_listed = type(samples) in (list, tuple)
        self.image_key: Any = None
        self.features = self._leave_decoding_to_us()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_locks": {}}

    def _leave_decoding_to_us(self) -> Mapping[str, Any]:
        """A Hugging Face dataset's features. It would decode whole images, and one at a time."""
        features = getattr(self._samples, "features", None)
        if not hasattr(self._samples, "cast_column") or not isinstance(features, Mapping):
            return {}
        for name, feature in features.items():
            if type(feature).__name__ == "Image" and self._samples.format["type"] is None:
                self._samples = self._samples.cast_column(name, type(feature)(decode=False))
        return features

    def take(self, index: int) -> Item:
        turn = self._locks.setdefault(os.getpid(), threading.Lock())
        with contextlib.nullcontext() if self._options.thread_safe else turn:
            try:
                image, fields = self._parts(index, self._samples[index])
                try:
                    return Item(take_image(image), fields)
                except DataError:
                    raise
                except ValueError as error:
                    raise ConfigError(f"cannot use item {index}: {error}.") from None
            except OSError as error:  # as opening or decoding a file raises
                raise UnreadableImageError(str(error)) from error

    def first_values(self) -> dict[str, Any]:
        """Of the first item if it is a dict, and of the dicts in it."""
        with contextlib.suppress(OSError):
            if isinstance(item := self._samples[0], Mapping):
                return flattened(item)
        return {}

    def listed_fields(self) -> list[dict[Any, Any]]:
        """Of every item of a list, without its image."""
        return [self._parts(index, item)[1] for index, item in enumerate(self._samples)]

    def _parts(self, index: int, item: Any) -> tuple[Any, dict[Any, Any]]:
        if isinstance(item, Mapping) and item.keys() != {"bytes", "path"}:
            if self.image_key not in item:
                self.image_key = self._find_image(item)
            return item[self.image_key], {key: self._take_value(item[key]) for key in item if key != self.image_key}
        if not isinstance(item, tuple | list):
            return item, {}
        if len(item) not in (1, 2):
            raise ConfigError(f"item {index} has {len(item)} parts. Give an image, a pair with its label, or a dict.")
        return item[0], {LABEL: self._take_value(item[1])} if len(item) == 2 else {}

    def _find_image(self, item: Mapping[Any, Any]) -> Any:
        fields = []
        for key, value in item.items():
            is_feature = type(self.features.get(key)).__name__ == "Image"
            is_pixels = not isinstance(value, str | os.PathLike | int | float | np.generic)
            holds_images = is_feature or (bare(str(key)) in (*PIXEL_NAMES, *PATH_NAMES) and is_pixels)
            examples = [os.fspath(value) if isinstance(value, os.PathLike) else value]
            fields.append(Field(str(key), holds="images") if holds_images else Field(str(key), examples))
        return list(item)[ColumnChooser(fields, "an item", self._options).image_of_items()]


class SamplesSource(Source):
    """Opening reads about 20 items, to find the columns and identify the data. The rest are read during the epoch."""

    def __init__(self, samples: Any, labels: Any, class_names: Any, ids: Any, options: ItemOptions) -> None:
        self._items = Items(samples, options)
        self._folder = options.root or os.getcwd()
        if ids is None:
            self._ids = None
        else:
            self._ids = list(ids.tolist() if hasattr(ids, "tolist") else ids)
        if self._ids is not None and (isinstance(ids, str) or len(self._ids) != len(self)):
            raise checks.refuse("ids", ids, f"one name or number for each of the {len(self):,} samples")
        probes = self._probe()
        self._label_keys, self._id_key = self._choose_keys(probes, options)
        self._has_paths = isinstance(probes[0].image, str)
        self._reader: LabelReader | None = None
        self._labels_are_given = False
        self._extras = self._extra_columns(probes, options.columns)
        self.targets = self._read_targets(probes, labels, class_names, options)

    def _read_targets(self, probes: list[Item], labels: Any, class_names: Any, options: ItemOptions) -> Targets:
        refuse_useless(options.label_type, vars(options))
        if labels is None and options.label_type is None and options.columns is None:
            self._refuse_dropped_annotations(probes, options)
        values = {}
        if labels is not None and labels is not False:
            self._reader, values[LABEL] = read_given_labels(labels, len(self), class_names, options)
        elif labels is None and self._label_keys:
            self._reader, own = self._own_labels(probes, class_names, options)
            values = {} if own is None else {LABEL: own}
        self._labels_are_given = LABEL in values
        schema = {LABEL: self._reader.kind} if self._reader else {}
        class_map = self._reader.class_map if self._reader else None
        targets = Targets(schema | self._extras, values, load=self._load, class_map=class_map)
        if labels is None:
            targets.spatial_field = spatial_label(list(map(str, self._label_keys)), targets.label)
        return targets

    def _refuse_dropped_annotations(self, probes: list[Item], options: ItemOptions) -> None:
        """Those that become columns are refused by a loader that would crop the image without them."""
        kept = [*self._extras, *self._label_keys]
        dropped = [Field(name, [value]) for name, value in self._items.first_values().items() if name not in kept]
        labels = [Field(str(key), [probe.fields.get(key) for probe in probes]) for key in self._label_keys]
        AnnotationFields(dropped, "an item", options.label_column).refuse_unread(labels)

    def _probe(self) -> list[Item]:
        probes = []
        fault = None
        for index in spread(len(self), _PROBES):
            try:
                probes.append(self._items.take(index))
            except UnreadableImageError as error:
                fault = f"item {index}: {error}"
        if not probes:
            raise UnreadableImageError(f"none of the items that were tried can be read ({fault}). Check the samples.")
        return probes

    def _choose_keys(self, probes: list[Item], options: ItemOptions) -> tuple[list[Any], Any]:
        """Of the label and of the id."""
        keys = list(probes[0].fields)
        fields = [
            Field(str(key), [probe.fields.get(key) for probe in probes], class_names=self._class_names_of(key))
            for key in keys
        ]
        labels, id_place = ColumnChooser(fields, "an item", options).labels_and_id_of_items()
        return [keys[place] for place in labels], None if id_place is None else keys[id_place]

    def _class_names_of(self, key: Any) -> list[str] | None:
        """`objects.category` is a feature inside another."""
        feature: Any = self._items.features
        for part in [key] if key in feature else str(key).split("."):
            feature = feature.get(part) if isinstance(feature, Mapping) else None
            feature = feature[0] if isinstance(feature, list) else getattr(feature, "feature", feature)
        return getattr(feature, "names", None)

    def _own_labels(
        self, probes: list[Item], class_names: Any, options: ItemOptions
    ) -> tuple[LabelReader, Values | None]:
        """The items' labels: all of a list's, and of any other object none yet."""
        stated = None
        if class_names is None:
            stated = self._class_names_of(self._label_keys[0])
        if self._items.are_listed and len(self._label_keys) == 1:
            labels = list(map(self._label_in, self._items.listed_fields()))
            return read_given_labels(labels, len(self), class_names, options)
        hints = label_hints(len(self), stated or class_names, options)
        hints = hints._replace(is_complete=False, lists_are_classes=bool(stated), rows=max(len(self), 2**24))
        if len(self._label_keys) > 1:
            hints = hints._replace(column_names=list(map(str, self._label_keys)))
        return LabelReader([self._label_in(probe.fields) for probe in probes], hints), None

    def _label_in(self, fields: dict[Any, Any]) -> Any:
        values = tuple(fields.get(key) for key in self._label_keys)
        return values[0] if len(values) == 1 else values

    def _extra_columns(self, probes: list[Item], wanted: Sequence[str] | None) -> Schema:
        """A mapping's further numbers. Text and lists of changing length cannot go into a batch."""
        found: Schema = {}
        for name in (name for name in probes[0].fields if name not in (*self._label_keys, LABEL, IMAGE)):
            with contextlib.suppress(ValueError):
                values = np.array([probe.fields.get(name) for probe in probes])
                if values.dtype.kind in _WIDEST and isinstance(name, str):
                    found[name] = Other(_WIDEST[values.dtype.kind], values.shape[1:])
        if wanted is None:
            return {name: kind for name, kind in found.items() if name != self._id_key}
        if isinstance(wanted, str) or not set(wanted) <= found.keys():
            raise checks.refuse("columns", wanted, f"a list from the items' further numbers ({listing(found)})")
        return {name: found[name] for name in wanted}

    @property
    def storage(self) -> Storage:
        return Storage(file_numbers=self._file_numbers)

    def __len__(self) -> int:
        return self._items.size

    def read(self, indices: Sequence[int]) -> list[Sample]:
        return list(map(self._read, indices))

    def _read(self, index: int) -> Sample:
        try:
            image, fields = self._items.take(index)
        except UnreadableImageError as error:
            return {IMAGE: error}
        return self._targets_in(index, fields) | self._stored_annotation(index, fields) | {IMAGE: self._loaded(image)}

    def _loaded(self, image: str | np.ndarray) -> np.ndarray | UnreadableImageError:
        if isinstance(image, str):
            return image_or_error(read_file, os.path.join(self._folder, image))
        return image

    def _stored_annotation(self, index: int, fields: dict[Any, Any]) -> Sample:
        return {}

    def _targets_in(self, index: int, fields: dict[Any, Any]) -> Sample:
        sample = {}
        if self._labels_are_given:
            sample[LABEL] = self.targets.values(LABEL)[index]
        elif self._reader:
            try:
                sample[LABEL] = self._reader.read(self._label_in(fields))
            except ValueError as allowed:
                raise wrong_label(f"item {index}", self._label_in(fields), allowed) from None
        for name, kind in self._extras.items():
            dtype, shape = kind.dtype, kind.shape
            sample[name] = value = np.array(fields.get(name))
            if value.shape != shape or not np.can_cast(value.dtype, dtype, "same_kind"):
                raise ConfigError(
                    f"item {index} has {name}={checks.brief(fields.get(name))}, and the others {dtype} of shape "
                    f"{shape}. Make them alike, or name the columns to keep in columns."
                )
        return sample

    def _load(self, name: str) -> Values:
        """This reads every item, once. One that cannot be read counts as zeros."""
        kind = self.targets.schema[name]
        values = np.zeros((len(self), *kind.shape), kind.dtype)
        with progress_bar("reading labels", len(self)) as bar:
            for index in range(len(self)):
                with contextlib.suppress(UnreadableImageError):
                    values[index] = self._targets_in(index, self._items.take(index).fields)[name]
                bar.update()
        if kind.class_count:
            return MultiHot.of_rows(values)
        return values

    def _file_numbers(self) -> np.ndarray | None:
        if not (self._has_paths and self._items.are_listed):
            return None
        numbers: dict[object, int] = {}
        return np.array([numbers.setdefault(self._path_or_index(index), len(numbers)) for index in range(len(self))])

    def _path_or_index(self, index: int) -> str | int:
        with contextlib.suppress(UnreadableImageError):
            if isinstance(image := self._items.take(index).image, str):
                return os.path.normpath(os.path.join(self._folder, image))
        return index

    def ids(self, indices: np.ndarray) -> list[Any]:
        return [self._id(index) for index in indices.tolist()]

    def _id(self, index: int) -> Any:
        if self._ids is not None:
            given = self._ids[index]
            if isinstance(given, os.PathLike):
                return os.fspath(given)
            return plain(given)
        if self._id_key is not None or self._has_paths:
            with contextlib.suppress(UnreadableImageError):
                image, fields = self._items.take(index)
                return fields.get(self._id_key, image if isinstance(image, str) else index)
        return index

    def locate(self, index: int) -> str:
        name = self._id(index)
        if name == index:
            return f"item {index}"
        return f"item {index} ({name})"

    def fingerprint(self) -> Fingerprint:
        """Of a few items, and of the labels and file names where those are at hand."""
        images = sampled_images(self)
        if images != sampled_images(self):
            message = (
                "the samples give other pixels each time they are read, so a run cannot be repeated or resumed "
                "exactly. Leave the augmentation to create_transforms."
            )
            warnings.warn(message, DataWarning, stacklevel=1)
            images = []
        has_names = self._ids is not None or (self._items.are_listed and (self._id_key is not None or self._has_paths))
        names = []
        if has_names:
            names = [os.path.basename(str(name)) for name in self.ids(np.arange(len(self)))]
        if self._labels_are_given:
            labels = [self.targets.values(LABEL)]
        else:
            labels = self._probed_targets()
        return Fingerprint(digest(ascii([len(self), images, names]).encode(), *labels))

    def _probed_targets(self) -> list[Values]:
        values: list[Values] = []
        for index in spread(len(self), _PROBES):
            with contextlib.suppress(UnreadableImageError):
                values += map(np.asarray, self._targets_in(index, self._items.take(index).fields).values())
        return values
