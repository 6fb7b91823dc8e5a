"""Anything with a length and an index: a list of paths, a torch-style class, a Hugging Face dataset."""

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..base import checks
from ..base.bars import progress_bar
from ..base.errors import ConfigError, DataError, UnreadableImageError
from ..base.names import local_path
from ..base.options import Options, option
from ..columns.class_map import ClassMap
from ..columns.digests import spread
from ..columns.further import FurtherColumn
from ..columns.kind import Annotation, Schema
from ..columns.labels.cells import Cells, CellsBuilder, plain
from ..columns.schema import IMAGE, LABEL
from ..sources.base import Source
from .frames import categories_of, frame_categories, frame_columns
from .item_values import take_annotation, take_image
from .object_fields import flattened
from .records import Columns, Field, ImageRecords
from .request import is_frame

FindImage = Callable[[Mapping[Any, Any], Mapping[str, Any]], Any]

PROBED_ITEMS = 5
_ITEMS_AT_ONCE = 16  # since each may hold masks


class Indexable(Protocol):
    """What `from_samples` takes."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


def _class_names(name: str, value: object) -> list[str]:
    if isinstance(value, str) or not isinstance(value, Sequence | np.ndarray) or not len(value):
        raise checks.refuse(name, value, "a list of names")
    return [str(item) for item in value]


@dataclass(frozen=True)
class ItemOptions(Options):
    """Those arguments of `from_samples` that `create_dataset` does not have."""

    labels: Any = option()
    class_names: Any = option(None, _class_names)
    ids: Any = option()
    root: str | None = option(None, local_path)
    split: str | None = option()
    columns: Sequence[str] | None = option()  # those of numbers
    thread_safe: bool = option(False, checks.flag)


class Item(NamedTuple):
    """A path, a file's bytes or pixels, and the item's other fields as plain values."""

    image: str | np.ndarray
    fields: dict[Any, Any]


class Items:
    """A user's samples, taken one at a time and copied.

    Args:
        find_image: Says which key of a dict has the image, given Hugging Face's features if there are any.
        kind: Of the label, if it is an annotation. Then arrays and dicts among an item's values are kept as they are.
        further: The columns that are read from keys of their own.
    """

    def __init__(
        self,
        samples: Any,
        options: ItemOptions,
        find_image: FindImage,
        kind: type[Annotation] | None,
        further: Mapping[str, FurtherColumn],
    ) -> None:
        if isinstance(samples, str | bytes | os.PathLike | Mapping) or not hasattr(samples, "__getitem__"):
            raise checks.refuse("samples", samples, "a list of images, or another object with a length and an index")
        if not hasattr(samples, "__len__") or not len(samples):
            raise checks.refuse("samples", samples, "at least one sample, in an object that has a length")
        if hasattr(samples, "iloc"):  # pandas indexes by its own labels
            samples = samples.tolist()
        self._samples: Any = list(samples) if type(samples) is list else samples  # the caller may go on changing theirs
        self._options = options
        self.take_label: Callable[[Any], Any] = functools.partial(take_annotation, kind) if kind else plain
        self.further = further
        self._takers = {one.field: functools.partial(take_annotation, one.kind) for one in further.values()}
        self._find_image = find_image
        self._locks: dict[int, threading.Lock] = {}  # one for each process, since a forked child may inherit a held one
        self.size = len(samples)
        self.folder = options.root or os.getcwd()  # where their paths start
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

    def listed_fields(self) -> Iterator[dict[Any, Any]]:
        """Of every item of a list, without its image and its further columns."""
        return (self._parts(index, item, self._takers)[1] for index, item in enumerate(self._samples))

    def _parts(self, index: int, item: Any, skipped: Container[Any] = ()) -> tuple[Any, dict[Any, Any]]:
        if isinstance(item, Mapping) and item.keys() != {"bytes", "path"}:
            if self.image_key not in item:
                self.image_key = self._find_image(item, self.features)
            keys = [key for key in item if key != self.image_key and key not in skipped]
            return item[self.image_key], {key: self._takers.get(key, self.take_label)(item[key]) for key in keys}
        if not isinstance(item, tuple | list):
            return item, {}
        if len(item) not in (1, 2):
            raise ConfigError(f"item {index} has {len(item)} parts. Give an image, a pair with its label, or a dict.")
        return item[0], {LABEL: self.take_label(item[1])} if len(item) == 2 else {}


class ItemTable(ImageRecords):
    """A row for each item, and a field for each of its keys. Labels that were given beside the items replace those.

    Opening reads about 20 items, to find the columns and identify the data. The rest are read during the epoch.

    Attributes:
        probes: A few items, from the first to the last.
        extras: The further keys that become columns.
    """

    path = "the samples"
    is_the_split = True
    is_in_memory = True
    has_all_classes = True

    def __init__(self, items: Items, options: ItemOptions) -> None:
        self.items = items
        self.options = options
        self.given = None if options.labels is False else options.labels
        self.are_settled = self.given is not None or items.are_listed
        self.probes = self._probe()
        self.extras: Schema = {}
        self.id_key: Any = None
        self.keys: dict[str, Any] = {}  # by the name of each field that is one
        self.fields = [Field(IMAGE, holds="images")]

    def _probe(self) -> list[Item]:
        probes = []
        fault = None
        for index in spread(self.items.size, PROBED_ITEMS):
            try:
                probes.append(self.items.take(index))
            except UnreadableImageError as error:
                fault = f"item {index}: {error}"
        if not probes:
            raise UnreadableImageError(f"none of the items that were tried can be read ({fault}). Check the samples.")
        return probes

    def add_labels(self, keys: Sequence[Any], categories: Mapping[str, list[str] | None]) -> None:
        """Makes fields of the labels that were given, or else of these keys, of which some may have `categories`."""
        names = self.options.class_names
        self.names_own_classes = False
        if self.given is None:
            self.keys = {str(key): key for key in keys}
            columns = list(self.keys)
            if keys and not names:
                names = self.class_names_of(keys[0])
                self.names_own_classes = not self.items.are_listed
        elif is_frame(self.given):
            columns = list(map(str, self.given.columns))
            categories = frame_categories(self.given)
        else:
            columns = [LABEL]
            categories = {LABEL: categories_of(getattr(self.given, "dtype", None))}
        labels = [Field(name, class_names=names, is_label=True, categories=categories.get(name)) for name in columns]
        self.fields = [*self.fields, *labels]

    def add_annotations(self, categories: Mapping[str, list[str]], searches_all: bool) -> None:
        """Makes a field of each key, and of each key inside one. `searches_all` looks beyond the first few items."""
        rows: Iterable[Mapping[Any, Any]] = [self.annotations_of(0, probe.fields) for probe in self.probes]
        if searches_all and self.are_settled:
            rows = self._all_annotations()
        names = dict.fromkeys(name for row in rows for name in flattened(row))
        given = self.options.class_names
        self.classes = ClassMap.in_given_order(given, "class_names") if given else None
        for name in names:
            field = Field(name, class_names=given or self.class_names_of(name), categories=categories.get(name))
            self.fields = [*self.fields, field]

    def class_names_of(self, key: Any) -> list[str] | None:
        """`objects.category` is a feature inside another."""
        feature: Any = self.items.features
        for part in [key] if key in feature else str(key).split("."):
            feature = feature.get(part) if isinstance(feature, Mapping) else None
            feature = feature[0] if isinstance(feature, list) else getattr(feature, "feature", feature)
        return getattr(feature, "names", None)

    def label_in(self, fields: Mapping[Any, Any]) -> Any:
        values = tuple(fields.get(key) for key in self.keys.values())
        return values[0] if len(values) == 1 else values

    def annotations_of(self, index: int, own: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """`own` has the item's other keys."""
        return own if self.given is None else {LABEL: self.items.take_label(self.given[index])}

    def known_labels(self, columns: Columns) -> list[Any] | None:
        if self.given is not None or (self.items.are_listed and len(self.keys) == 1):
            return None
        return [self.label_in(probe.fields) for probe in self.probes]

    def cells(self, places: Sequence[int]) -> Cells:
        if not is_frame(self.given):
            return Cells.of(list(map(self.label_in, self.items.listed_fields())) if self.given is None else self.given)
        cells = CellsBuilder()
        cells.add_columns([values for _, values in frame_columns(self.given)])
        return cells.done()

    def chunks(self, places: Sequence[int]) -> Iterator[Sequence[list[Any]]]:
        names = [self.fields[place].name for place in places]
        picked = ([row.get(name) for name in names] for row in map(flattened, self._all_annotations()))
        while rows := list(itertools.islice(picked, _ITEMS_AT_ONCE)):
            yield list(map(list, zip(*rows, strict=True)))

    def _all_annotations(self) -> Iterator[Mapping[Any, Any]]:
        if self.given is not None:
            yield from (self.annotations_of(index, {}) for index in range(self.items.size))
        elif self.items.are_listed:
            yield from self.items.listed_fields()
        else:
            with progress_bar("reading labels", self.items.size) as bar:
                for index in range(self.items.size):
                    fields = {}
                    with contextlib.suppress(UnreadableImageError):  # which is reported when it is used
                        fields = self.items.take(index).fields
                    yield fields
                    bar.update()

    def locate(self, row: int) -> str:
        return f"item {row}"

    def locate_sample(self, images: Source, index: int) -> str:
        return self.locate(index)
