"""The samples of a user's items."""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..base import checks
from ..base.bars import progress_bar
from ..base.errors import ConfigError, DataWarning, UnreadableImageError
from ..columns.digests import digest, spread
from ..columns.labels.cells import plain
from ..columns.labels.reader import wrong_label
from ..columns.multi_hot import MultiHot, Values
from ..columns.schema import IMAGE, LABEL, Sample
from ..files.local import read_file
from ..sources.base import Fingerprint, Source, Storage, image_or_error, sampled_images
from ..sources.origins import file_origins
from ..sources.targets import Targets
from .item_values import take_file
from .items import PROBED_ITEMS, ItemTable
from .object_fields import flattened
from .records import Columns, Labels


class ItemSource(Source):
    """`stored` takes an item's number and keys to the annotation that comes with its image, where one does."""

    def __init__(self, records: ItemTable, labels: Labels | None, stored: Callable[[int, Any], Any] | None) -> None:
        self._records = records
        self._items = records.items
        self._stored = stored
        ids = records.options.ids
        self._ids = None if ids is None else list(ids.tolist() if hasattr(ids, "tolist") else ids)
        if self._ids is not None and (isinstance(ids, str) or len(self._ids) != len(self)):
            raise checks.refuse("ids", ids, f"one name or number for each of the {len(self):,} samples")
        self._id_key = records.id_key
        self._has_paths = isinstance(records.probes[0].image, str)
        self._reader = labels.reader if labels else None
        self._extras = records.extras
        self._labels_are_given = bool(labels and labels.cells)
        self.targets = Targets(self._extras, load=self._load)
        if labels:
            values = {LABEL: labels.reader.read_all(labels.cells, None, "sample {}".format)} if labels.cells else {}
            schema = {LABEL: labels.reader.kind, **self._extras}
            self.targets = Targets(schema, values, load=self._load, class_map=labels.reader.class_map)

    @property
    def storage(self) -> Storage:
        return Storage(may_repeat=self._has_paths and self._items.are_listed)

    def __len__(self) -> int:
        return self._items.size

    def read(self, indices: Sequence[int]) -> list[Sample]:
        return list(map(self._read, indices))

    def _read(self, index: int) -> Sample:
        try:
            image, fields = self._items.take(index)
        except UnreadableImageError as error:
            return {IMAGE: error}
        stored = {LABEL: self._stored(index, fields)} if self._stored else {}
        for column, (kind, key, _) in self._items.further.items():
            value = fields.get(key)
            is_a_file = kind.stored_as == "files"
            stored[column] = take_file(value, self._items.folder, f"the {key} of item {index}") if is_a_file else value
        return self._targets_in(index, fields) | stored | {IMAGE: self._loaded(image)}

    def _loaded(self, image: str | np.ndarray) -> np.ndarray | UnreadableImageError:
        if isinstance(image, str):
            return image_or_error(read_file, os.path.join(self._items.folder, image))
        return image

    def _targets_in(self, index: int, fields: dict[Any, Any]) -> Sample:
        sample = {}
        if self._labels_are_given:
            sample[LABEL] = self.targets.values(LABEL)[index]
        elif self._reader:
            try:
                sample[LABEL] = self._reader.read(self._records.label_in(fields))
            except ValueError as allowed:
                raise wrong_label(f"item {index}", self._records.label_in(fields), allowed) from None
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

    def origins(self) -> np.ndarray:
        paths = dict(self._paths()) if self.storage.may_repeat else {}
        origins = super().origins() if len(paths) < len(self) else np.empty(len(self), np.uint64)
        origins[list(paths)] = file_origins(paths.values())
        return origins

    def _paths(self) -> Iterator[tuple[int, str]]:
        """The items that name files, each with its file."""
        for index in range(len(self)):
            with contextlib.suppress(UnreadableImageError):
                if isinstance(image := self._items.take(index).image, str):
                    yield index, os.path.join(self._items.folder, image)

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
        for index in spread(len(self), PROBED_ITEMS):
            with contextlib.suppress(UnreadableImageError):
                values += map(np.asarray, self._targets_in(index, self._items.take(index).fields).values())
        return values


class ItemRecords(ItemTable):
    """Items that can be read as a Source."""

    def source(self, columns: Columns, labels: Labels | None, rows: np.ndarray | None) -> Source:
        return ItemSource(self, labels, None)

    def with_stored(self, name: str | None, is_a_file: bool) -> Source:
        """The images, each with this field, or with all, as its label.

        Both come from one look at the item, since a user's class may augment them together.
        """
        return ItemSource(self, None, functools.partial(self._stored, name, is_a_file))

    def _stored(self, name: str | None, is_a_file: bool, index: int, own: Mapping[Any, Any]) -> Any:
        try:
            annotations = self.annotations_of(index, own)
        except OSError as error:  # as loading a Pillow image raises
            return UnreadableImageError(str(error))
        value = flattened(annotations).get(name) if name else annotations
        return take_file(value, self.items.folder, f"the {name} of item {index}") if is_a_file else value
