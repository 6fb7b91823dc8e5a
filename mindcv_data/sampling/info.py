"""`dataset.info`."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..base import checks
from ..base.errors import UnreadableImageError, unreadable
from ..base.tensors import as_numpy
from ..columns.schema import IMAGE
from ..images.header import header_of
from ..sources.base import original_size, original_value, read_one
from .selection import Selection


class Ids(Sequence[Any]):
    """Each sample's id, looked up when it is asked for. An array, list or Tensor of indices gives a list."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection

    def __len__(self) -> int:
        return len(self._selection)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            index = np.arange(*index.indices(len(self)))
        own = as_numpy(index)
        if own.size and (own.dtype.kind not in "iu" or not -len(self) <= own.min() <= own.max() < len(self)):
            raise IndexError(f"the dataset has {len(self):,} samples, and no index {index!r}")
        found = self._selection.source.ids(self._selection.indices(own.ravel().astype(np.int64) % len(self)))
        return found if own.ndim else found[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self[:])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self[:] == list(other)

    def __repr__(self) -> str:
        return f"Ids({len(self):,}, from {self[0]!r} to {self[-1]!r})"


class DatasetInfo:
    """What a dataset holds, over all ranks and by its own index, which is what `with_index` puts in a batch."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._source = selection.source

    @property
    def num_samples(self) -> int:
        """How many samples there are, over all ranks."""
        return len(self._selection)

    @property
    def num_classes(self) -> int | None:
        """None without classes, and for remote data that records none. Masks without named classes are all read."""
        return self._source.targets.num_classes()

    @property
    def class_names(self) -> list[str] | None:
        """In label order; None where the classes have no names."""
        if self._source.targets.class_names is None:
            return None
        return list(self._source.targets.class_names)

    @property
    def class_indexing(self) -> dict[str, int]:
        """From each name to its label."""
        class_map = self._source.targets.class_map
        return dict(class_map.labels) if class_map else {}

    @property
    def class_counts(self) -> list[int] | None:
        """How many samples have each class, in label order; None without classes."""
        counts = self._selection.class_counts()
        return None if counts is None else counts.tolist()

    @property
    def ids(self) -> Ids:
        """A file's path within its split, an id that was given, or else the sample's number in the whole data."""
        return Ids(self._selection)

    @functools.cached_property
    def labels(self) -> np.ndarray | None:
        """Every sample's label, read-only and in the order of `ids`.

        None without labels, and for annotations, which `target` gives one at a time.
        """
        if self._source.targets.label is None or self._source.targets.label.varies:
            return None
        labels = self._selection.labels()
        labels.flags.writeable = False
        return labels

    def target(self, index: int) -> dict[str, Any]:
        """One sample's targets by their columns' names, in the upright original's pixels and before any transform.

        Boxes are `xyxy` and are not clipped. Those of crowds, which no batch has, are among them, and the flags
        `crowd` and `difficult` come too. Captions are a list.
        """
        own = checks.whole(
            "index", index.item() if hasattr(index, "item") else index, -len(self.ids), len(self.ids) - 1
        )
        source_index = self._selection.indices(np.array([own % len(self.ids)])).item()
        try:
            sample = read_one(self._source.read, source_index)
        except UnreadableImageError as error:
            raise unreadable(self._source.locate(source_index), error) from None
        size = original_size(self._source.storage.original_sizes(), source_index)
        columns: dict[str, Any] = {}
        for column, kind in self._source.targets.schema.items():
            columns |= kind.untouched(column, original_value(sample, column, kind, size))
        return columns

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """Every original file's height and width, once upright. The first use reads all the files."""
        indices = self._selection.indices()
        order = np.argsort(indices, kind="stable")
        sizes = np.empty((len(indices), 2), np.int32)
        originals = self._source.storage.original_sizes()
        with contextlib.closing(self._source.reader(indices[order])) as reader:
            for own in order.tolist():
                index = indices.item(own)
                try:
                    image = read_one(reader.read, index)[IMAGE]
                    sizes[own] = original_size(originals, index) or header_of(image).upright_size
                except UnreadableImageError as error:
                    raise unreadable(self._source.locate(index), error) from None
        sizes.flags.writeable = False
        return sizes

    @property
    def category_ids(self) -> list[int] | None:
        """For each label, the id that a COCO file gives its class. None for other data."""
        ids = getattr(self._source.targets.label, "category_ids", None)
        return None if ids is None else list(ids)

    @property
    def ignore_label(self) -> int | None:
        """Of the pixels of a mask that a loss must leave out. None for other data."""
        return getattr(self._source.targets.label, "ignore_label", None)

    def column(self, name: str) -> np.ndarray:
        """Every sample's value of a target, or of a further column such as a table has. `ids` has the images'."""
        return self._selection.column(name)

    @property
    def image_shape(self) -> tuple[int, ...] | None:
        """Height, width and channels; None where sizes vary or are not known without decoding."""
        return self._source.storage.image_shape

    def __deepcopy__(self, memo: object) -> "DatasetInfo":
        return self

    def __repr__(self) -> str:
        classes = self._source.targets.stated_classes()
        return f"DatasetInfo(num_samples={self.num_samples}, num_classes={classes}, image_shape={self.image_shape})"
