"""Anything with a length and an index: a list of paths, a torch-style class, a Hugging Face dataset."""

import contextlib
import functools
import os
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import checks
from ..bars import progress_bar
from ..errors import ConfigError, DataError, DataWarning, UnreadableImageError, listing
from ..options import Options, option
from .base import Source, digest, spread
from .items import read_file, take_image
from .labels import LabelReader, plain, read_class_names, read_labels, wrong_label
from .schema import IMAGE, IMAGE_COLUMN, LABEL, LABEL_TYPES, Column, MultiHot, Sample, Values

_PROBES = 5
_IMAGE_KEYS = ("image", "img", "x", "jpg", "jpeg", "png", "path", "file", "file_name", "filename", "data")
_LABEL_KEYS = ("label", "labels", "y", "class", "cls", "target", "fine_label")
_ID_KEYS = ("id", "image_id", "file_name", "filename", "path", "name", "__key__")
_WIDEST = {"b": "bool", "i": "int64", "u": "int64", "f": "float32"}


class Indexable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


@dataclass(frozen=True)
class ItemOptions(Options):
    label_type: str | None = option(None, checks.choice, LABEL_TYPES)
    image_column: str | None = option()
    label_column: str | None = option()
    columns: Sequence[str] | None = option()
    thread_safe: bool = option(False, checks.flag)


class _Item(NamedTuple):
    image: str | np.ndarray
    fields: dict[Any, Any]  # the rest, as plain values


class SamplesSource(Source):
    def __init__(self, samples: Any, labels: Any, class_names: Any, ids: Any, options: ItemOptions) -> None:
        if isinstance(samples, str | bytes | os.PathLike | Mapping) or not hasattr(samples, "__getitem__"):
            raise checks.refuse("samples", samples, "a list of images, or another object with a length and an index")
        if hasattr(samples, "iloc"):  # pandas indexes by its labels, and a frame by its columns
            samples = samples.to_dict("records") if hasattr(samples, "columns") else samples.tolist()
        if not hasattr(samples, "__len__") or not len(samples):
            raise checks.refuse("samples", samples, "at least one sample, in an object that has a length")
        self._samples: Any = list(samples) if type(samples) is list else samples  # the caller may go on changing theirs
        self._size, self._folder, self._thread_safe = len(samples), os.getcwd(), options.thread_safe
        self._image_key: Any = options.image_column
        self._columns: dict[str, Values] = {}
        self._ids = None if ids is None else plain(ids if hasattr(ids, "tolist") else list(ids))
        if self._ids is not None and (isinstance(ids, str) or len(self._ids) != self._size):
            raise checks.refuse("ids", ids, f"one name or number for each of the {self._size:,} samples")
        features = self._leave_decoding_to_us()
        probes = self._probe()
        fields = probes[0].fields
        self._label_key = _pick("label_column", options.label_column, _LABEL_KEYS, fields)
        self._id_key = _pick("ids", None, _ID_KEYS, fields)
        self._has_names = self._id_key is not None or isinstance(probes[0].image, str)
        self._labels: LabelReader | None = None
        names = read_class_names(class_names)
        if labels is not None and labels is not False:
            self._labels, self._columns[LABEL] = read_labels(labels, self._size, names, options.label_type)
        elif labels is None and self._label_key is not None:
            feature = features.get(self._label_key)
            names = names or getattr(getattr(feature, "feature", feature), "names", None)
            self._labels = self._label_reader(probes, names, options.label_type)
        self.class_names = self._labels.class_names if self._labels else None
        self._extras = self._extra_columns(probes, options.columns)
        self.schema = (IMAGE_COLUMN, *([self._labels.column] if self._labels else []), *self._extras)
        self._labels_given = LABEL in self._columns

    def _leave_decoding_to_us(self) -> Mapping[str, Any]:
        """A Hugging Face dataset's features. It would decode whole images, and one at a time."""
        features = getattr(self._samples, "features", None)
        if not hasattr(self._samples, "cast_column") or not isinstance(features, Mapping):
            return {}
        for name, feature in features.items():
            if type(feature).__name__ == "Image" and self._samples.format["type"] is None:
                self._samples = self._samples.cast_column(name, type(feature)(decode=False))
                self._image_key = self._image_key or name
        return features

    def _probe(self) -> list[_Item]:
        probes, fault = [], None
        for index in spread(self._size, _PROBES):
            try:
                probes.append(self._item(index))
            except UnreadableImageError as error:
                fault = f"item {index}: {error}"
        if not probes:
            raise UnreadableImageError(f"none of the items that were tried can be read ({fault}). Check the samples.")
        return probes

    def _label_reader(self, probes: list[_Item], names: list[str] | None, label_type: str | None) -> LabelReader:
        if type(self._samples) not in (list, tuple):
            return LabelReader([probe.fields.get(self._label_key) for probe in probes], names, label_type, False)
        labels = [self._parts(index, item)[1].get(self._label_key) for index, item in enumerate(self._samples)]
        reader, self._columns[LABEL] = read_labels(labels, self._size, names, label_type)
        return reader

    def _extra_columns(self, probes: list[_Item], wanted: Sequence[str] | None) -> list[Column]:
        """A mapping's further numbers. Text and lists of changing length cannot go into a batch."""
        found = {}
        for name in (name for name in probes[0].fields if name not in (self._label_key, LABEL, IMAGE)):
            with contextlib.suppress(ValueError):
                values = np.array([probe.fields.get(name) for probe in probes])
                if values.dtype.kind in _WIDEST and isinstance(name, str):
                    found[name] = Column(name, "other", _WIDEST[values.dtype.kind], values.shape[1:])
        if wanted is None:
            return [column for name, column in found.items() if name != self._id_key]
        if isinstance(wanted, str) or not set(wanted) <= found.keys():
            raise checks.refuse("columns", wanted, f"a list from the items' further numbers ({listing(found)})")
        return [found[name] for name in wanted]

    @functools.cached_property
    def _turns(self) -> dict[int, threading.Lock]:
        return {}

    def _parts(self, index: int, item: Any) -> tuple[Any, dict[Any, Any]]:
        if isinstance(item, Mapping) and item.keys() != {"bytes", "path"}:
            if self._image_key not in item:
                self._image_key = _pick("image_column", self._image_key, _IMAGE_KEYS, item, needed=True)
            return item[self._image_key], {key: plain(item[key]) for key in item if key != self._image_key}
        if not isinstance(item, tuple | list):
            return item, {}
        if len(item) not in (1, 2):
            raise ConfigError(f"item {index} has {len(item)} parts. Give an image, a pair with its label, or a dict.")
        return item[0], dict(zip([LABEL], plain(item[1:]), strict=False))

    def _item(self, index: int) -> _Item:
        # A lock for each process, since a forked child may inherit a held one.
        with contextlib.nullcontext() if self._thread_safe else self._turns.setdefault(os.getpid(), threading.Lock()):
            try:
                image, fields = self._parts(index, self._samples[index])
                try:
                    return _Item(take_image(image), fields)
                except DataError:
                    raise
                except ValueError as error:
                    raise ConfigError(f"cannot use item {index}: {error}.") from None
            except OSError as error:  # as opening or decoding a file raises
                raise UnreadableImageError(str(error)) from error

    def __len__(self) -> int:
        return self._size

    def read(self, index: int) -> Sample:
        image, fields = self._item(index)
        sample = self._targets(index, fields)
        sample[IMAGE] = read_file(os.path.join(self._folder, image)) if isinstance(image, str) else image
        return sample

    def _targets(self, index: int, fields: dict[Any, Any]) -> Sample:
        sample = {}
        if self._labels:
            value = fields.get(self._label_key)
            try:
                sample[LABEL] = self._columns[LABEL][index] if self._labels_given else self._labels.read(value)
            except ValueError as allowed:
                raise wrong_label(f"item {index}", value, allowed) from None
        for name, _, dtype, shape in self._extras:
            sample[name] = value = np.array(fields.get(name))
            if value.shape != shape or not np.can_cast(value.dtype, dtype, "same_kind"):
                raise ConfigError(
                    f"item {index} has {name}={checks.brief(fields.get(name))}, and the others {dtype} of shape "
                    f"{shape}. Make them alike, or name the columns to keep in columns."
                )
        return sample

    def column(self, name: str) -> Values:
        """This reads every item, once. One that cannot be read counts as zeros."""
        if name not in self._columns:
            _, kind, dtype, shape = next(column for column in self.schema if column.name == name)
            values = np.zeros((self._size, *shape), dtype)
            with progress_bar("reading labels", self._size) as bar:
                for index in range(self._size):
                    with contextlib.suppress(UnreadableImageError):
                        values[index] = self._targets(index, self._item(index).fields)[name]
                    bar.update()
            self._columns[name] = MultiHot.of_rows(values) if kind == "multilabel" else values
        return self._columns[name]

    def stated_classes(self) -> int | None:
        counted = LABEL in self._columns and self.schema[1].kind == "class" and not self.class_names
        return int(np.max(self._columns[LABEL])) + 1 if counted else super().stated_classes()  # type: ignore[arg-type]

    def ids(self, indices: np.ndarray) -> list[Any]:
        return [self._id(index) for index in indices.tolist()]

    def _id(self, index: int) -> Any:
        if self._ids is not None:
            return os.fspath(self._ids[index]) if isinstance(self._ids[index], os.PathLike) else self._ids[index]
        if self._has_names:
            with contextlib.suppress(UnreadableImageError):
                image, fields = self._item(index)
                return fields.get(self._id_key, image if isinstance(image, str) else index)
        return index

    def locate(self, index: int) -> str:
        return f"item {index}" + ("" if (name := self._id(index)) == index else f" ({name})")

    def fingerprint(self) -> str:
        """Of a few items, and of the labels and file names where those are at hand."""
        contents = self.sampled_contents()
        if contents != self.sampled_contents():
            message = (
                "the samples give other pixels each time they are read, so a run cannot be repeated or resumed "
                "exactly. Leave the augmentation to create_transforms."
            )
            warnings.warn(message, DataWarning, stacklevel=1)
            contents = []
        listed = self._ids is not None or (self._has_names and type(self._samples) in (list, tuple))
        names = [os.path.basename(str(name)) for name in self.ids(np.arange(self._size))] if listed else []
        labels = [self._columns[LABEL]] if self._labels_given else []
        for index in spread(self._size, _PROBES) if not labels else ():
            with contextlib.suppress(UnreadableImageError):
                labels += [np.asarray(value) for value in self._targets(index, self._item(index).fields).values()]
        return digest(ascii([self._size, contents, names]).encode(), *labels)


def _pick(argument: str, wanted: Any, usual: Iterable[str], fields: Mapping[Any, Any], needed: bool = False) -> Any:
    """The key that was asked for, or else the first usual one in any case."""
    lowered = {str(key).lower(): key for key in fields}
    found = next((lowered[key] for key in usual if key in lowered), None) if wanted is None else wanted
    if found not in fields and (needed or wanted is not None):
        raise ConfigError(f"the items have the keys {listing(map(repr, fields))}. Name one of them as {argument}.")
    return found
