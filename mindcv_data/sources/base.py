"""A Source is a length, a schema and `read`. It knows nothing of randomness, ranks or MindSpore."""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash

from ..errors import UnreadableImageError
from .classes import ClassMap
from .scan import LeftOut
from .schema import CLASS_COLUMN, IMAGE, IMAGE_COLUMN, LABEL, Column, MultiHot, Sample, Values

_FINGERPRINTED_SAMPLES = 16


class Reader(NamedTuple):
    read: Callable[[int], Sample]
    close: Callable[[], None] = lambda: None


class NativeReader(NamedTuple):
    """How to make one of MindSpore's own readers, where it gives the same rows."""

    class_name: str
    arguments: dict[str, Any]


class Source(ABC):
    """It never changes, and any thread may read from it."""

    schema: tuple[Column, ...] = (IMAGE_COLUMN, CLASS_COLUMN)  # the image comes first
    side_columns: Mapping[str, np.ndarray] = {}  # known of each sample, and not put in batches
    class_names: Sequence[str] | None = None
    class_map: ClassMap | None = None  # for other splits to number their classes by
    image_shape: tuple[int, ...] | None = None
    array: np.ndarray | None = None  # all the images, where they are held in one
    blocks: Sequence[int] | None = None  # the samples in each, where they are best read a block at a time
    reads_anywhere = True  # False where one sample costs as much as its block
    was_shuffled = False  # whether the format's writers mix the samples
    labels_need_download = False
    left_out: LeftOut | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, index: int) -> Sample: ...

    @abstractmethod
    def column(self, name: str) -> Values:
        """Every sample's value of a column other than the image."""

    @abstractmethod
    def locate(self, index: int) -> str:
        """Where a person can find the sample."""

    @abstractmethod
    def fingerprint(self) -> str:
        """The same for the same data, wherever it is stored."""

    def ids(self, indices: np.ndarray) -> list[str] | list[int]:
        """What the samples are called, wherever the data is stored."""
        return indices.tolist()

    def reader(self, indices: np.ndarray) -> Reader:
        """For reading each of these once, in about this order."""
        return Reader(self.read)

    def regions(self) -> list[Sequence[int] | int]:
        """Stretches that are shuffled apart: the samples in each block, or so many that can be read anywhere."""
        return [len(self) if self.blocks is None else self.blocks]

    def files(self, indices: list[int]) -> list[str] | None:
        """The images' paths, for the kernel to read, if `read` gives just their bytes and the values of `column`."""
        return None

    def require_room(self, blocks_at_once: int) -> None:  # noqa: B027
        """Refuse an order that keeps more blocks in use than can be held."""

    def native_reader(self, decode: bool) -> NativeReader | None:
        return None

    @property
    def label(self) -> Column | None:
        return next((column for column in self.schema if column.name == LABEL), None)

    def stated_classes(self) -> int | None:
        """The number of classes, if it is known without reading the samples."""
        if self.label and self.label.kind == "multilabel":
            return self.label.shape[0]
        return len(self.class_names or ()) or None

    def num_classes(self) -> int | None:
        """None without classes, and where only a download of everything could tell."""
        if self.stated_classes() or self.label != CLASS_COLUMN or self.labels_need_download:
            return self.stated_classes()
        return int(np.max(self.column(LABEL))) + 1  # type: ignore[arg-type]

    def counts_are_stated(self, samples: int) -> bool:
        """Whether `class_counts` of so many samples reads no label."""
        return False

    def class_counts(self, indices: np.ndarray) -> np.ndarray | None:
        if self.label is None or self.label.kind == "float":
            return None
        labels = self.column(LABEL)
        if isinstance(labels, MultiHot):
            return labels.counts(indices)
        return np.bincount(labels[indices], minlength=self.num_classes() or 0)

    def sampled_contents(self) -> list[str]:
        """Digests of a few images, for a fingerprint: reading them all would take an epoch."""
        contents = []
        for index in spread(len(self), _FINGERPRINTED_SAMPLES):
            with contextlib.suppress(UnreadableImageError):
                contents.append(digest(self.read(index)[IMAGE]))
        return contents

    def __deepcopy__(self, memo: object) -> "Source":
        return self  # MindSpore copies a dataset's attributes for each iterator

    def __getstate__(self) -> dict[str, Any]:
        """Open files and locks are cached properties, which a copy in another process makes anew."""
        kind = type(self)
        return {
            k: v for k, v in vars(self).items() if not isinstance(getattr(kind, k, None), functools.cached_property)
        }


def spread(size: int, count: int) -> list[int]:
    """Up to `count` indices, from the first to the last."""
    return np.unique(np.linspace(0, size - 1, count).astype(int)).tolist()


def digest(*parts: bytes | Values) -> str:
    """A short hash of byte strings and arrays."""
    state = xxhash.xxh3_64()
    for part in parts:
        for piece in (part.starts, part.classes) if isinstance(part, MultiHot) else [part]:
            state.update(xxhash.xxh3_64_digest(piece if isinstance(piece, bytes) else np.ascontiguousarray(piece).data))
    return state.hexdigest()
