"""A Source is a length and an index. It knows nothing of randomness, ranks or MindSpore."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash

Sample = tuple[np.ndarray, int]


class Reader(NamedTuple):
    read: Callable[[int], Sample]
    close: Callable[[], None] = lambda: None


class Source(ABC):
    class_names: Sequence[str] | None = None
    image_shape: tuple[int, ...] | None = None
    shard_sizes: Sequence[int] | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, index: int) -> Sample:
        """An image file's bytes (one dimension) or read-only height x width x channels pixels, and the label."""

    @abstractmethod
    def name(self, index: int) -> str:
        """Where a person can find the sample."""

    @abstractmethod
    def labels(self) -> np.ndarray: ...

    @abstractmethod
    def fingerprint(self) -> str:
        """The same for the same data, wherever it is stored."""

    def num_classes(self) -> int | None:
        return len(self.class_names) if self.class_names else int(self.labels().max()) + 1

    def class_counts(self) -> np.ndarray:
        return np.bincount(self.labels(), minlength=self.num_classes() or 0)

    def reader(self, indices: np.ndarray) -> Reader:
        """For reading each of these once, in about this order, from any threads."""
        return Reader(self.read)

    def __deepcopy__(self, memo: Any) -> "Source":
        return self  # MindSpore copies a dataset's attributes for each iterator


def digest(*parts: Any) -> str:
    """A short hash of byte strings and contiguous arrays."""
    state = xxhash.xxh3_64()
    for part in parts:
        state.update(xxhash.xxh3_64_digest(part))
    return state.hexdigest()
