"""A Source gives samples by their index. It knows nothing of randomness, ranks or MindSpore."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import UnreadableImageError
from ..base.left_out import LeftOut
from ..columns.digests import digest, spread
from ..columns.kind import Annotation, Kind
from ..columns.schema import IMAGE, Sample, original_of
from ..files.prefetch import BlockReader
from ..files.stores import Store
from ..images.header import header_of
from ..steps.base import Size, affine
from .origins import file_origins, numbered_origins
from .targets import Targets

Read = Callable[[Sequence[int]], list[Sample]]
Region = Sequence[int] | int  # the samples in each of some blocks, or so many samples that can be read anywhere

_FINGERPRINTED_SAMPLES = 16


class Reader(NamedTuple):
    """Reads one pass over a source, and may fetch ahead for it."""

    read: Read
    close: Callable[[], None] = lambda: None
    blocks: Sequence[BlockReader] = ()  # through which it reads, in an order that depends only on the source

    @classmethod
    def over(
        cls, readers: Sequence["Reader"], read: Callable[[Sequence[Read], Sequence[int]], list[Sample]]
    ) -> "Reader":
        """A reader that makes its samples of those of several others."""

        def close() -> None:
            for reader in readers:
                reader.close()

        blocks = [own for reader in readers for own in reader.blocks]
        return cls(functools.partial(read, [reader.read for reader in readers]), close, blocks)


class NativeReader(NamedTuple):
    """How to make one of MindSpore's own readers, where it gives the same rows."""

    class_name: str
    arguments: dict[str, Any]


class Fingerprint(NamedTuple):
    """How a saved state knows its data, wherever that is stored."""

    data: str
    images: str = ""  # where `data` covers no image


@dataclass(frozen=True)
class Storage:
    """How a source's images are stored, for those who choose an order or a faster way to read."""

    regions: Sequence[Region] = ()  # stretches that are shuffled apart; none for one that can be read anywhere
    stores: Sequence[Store] = ()  # that hold its blocks
    reads_anywhere: bool = True  # False where one sample costs as much as its block
    was_shuffled: bool = False  # whether `pack` has mixed the samples
    image_shape: tuple[int, ...] | None = None
    array: np.ndarray | None = None  # all the images, where they are held in one
    paths: Callable[[], Iterable[str]] | None = None  # of the images, where they are files of their own
    folder: str | None = None  # that holds all those files, if one is known to
    may_repeat: bool = False  # whether two samples may show one stored image
    # The height and width of each sample's original file, where `pack` has shrunk it, and else zeros.
    original_sizes: Callable[[], np.ndarray | None] = lambda: None
    lacks_original_sizes: str | None = None  # the place of shards that may have been shrunk, and do not say
    native_reader: Callable[[bool], NativeReader | None] = lambda decode: None
    left_out: LeftOut | None = None


class Found(NamedTuple):
    """What discovery has settled about a split."""

    place: str  # the table, the list, the folder or the first file that defines it
    arguments: Mapping[str, Any]  # with which `create_dataset` has nothing left to guess


class Source(ABC):
    """The samples of one split. It never changes, and any thread may read from it."""

    targets: Targets
    found: Found | None = None  # None for data that did not come from a root

    @property
    def storage(self) -> Storage:
        return Storage()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, indices: Sequence[int]) -> list[Sample]:
        """Where an image cannot be read, its sample holds the UnreadableImageError in its place."""

    def reader(self, order: np.ndarray) -> Reader:
        """Prepares to read each of these once, in about this order."""
        return Reader(self.read)

    def ids(self, indices: np.ndarray) -> list[Any]:
        """What the samples are called, wherever the data is stored."""
        return indices.tolist()

    def origins(self) -> np.ndarray:
        """A number for each sample that says which stored image it shows. It is the same in every source."""
        if paths := self.storage.paths:
            return file_origins(paths())
        return numbered_origins(self.fingerprint().data, np.arange(len(self)))

    @abstractmethod
    def locate(self, index: int) -> str:
        """Where a person can find the sample."""

    @abstractmethod
    def fingerprint(self) -> Fingerprint: ...

    def __deepcopy__(self, memo: object) -> "Source":
        return self  # MindSpore copies a dataset's attributes for each iterator

    def __getstate__(self) -> dict[str, Any]:
        """Open files and locks are cached properties, which a copy in another process makes anew."""

        def is_cached(name: str) -> bool:
            return isinstance(getattr(type(self), name, None), functools.cached_property)

        return {name: value for name, value in vars(self).items() if not is_cached(name)}


def original_size(sizes: np.ndarray | None, index: int) -> tuple[int, int] | None:
    """Looks into a Storage's `original_sizes`. An image that is stored at its original size has none."""
    if sizes is None or not sizes[index].all():
        return None
    height, width = sizes[index].tolist()
    return height, width


def read_one(read: Read, index: int) -> Sample:
    """One sample, or its UnreadableImageError."""
    (sample,) = read([index])
    if isinstance(sample[IMAGE], UnreadableImageError):
        raise sample[IMAGE]
    return sample


def image_or_error(read: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray | UnreadableImageError:
    try:
        return read(*arguments)
    except UnreadableImageError as error:
        return error.with_traceback(None)


def sampled_images(source: Source) -> list[str]:
    """Digests of a few images, for a fingerprint: reading them all would take an epoch."""
    images = [read[IMAGE] for index in spread(len(source), _FINGERPRINTED_SAMPLES) for read in source.read([index])]
    return [digest(image) for image in images if not isinstance(image, UnreadableImageError)]


def original_value(sample: Sample, column: str, kind: Kind, size: Size | None) -> Any:
    """A sample's value as it was for the original file, which had this size if `pack` has shrunk it."""
    if original_of(column) in sample:
        return sample[original_of(column)]()
    if size is None:
        return sample[column]
    return resized(sample[column], kind, header_of(sample[IMAGE]).upright_size, size)


def resized(value: Any, kind: Kind, before: Size, after: Size) -> Any:
    """A sample's value for its whole image at another size."""
    if not isinstance(kind, Annotation) or not kind.follows_pixels or before == after:
        return value
    return kind.resized(value, affine(after[1] / before[1], 0, after[0] / before[0], 0), after)
