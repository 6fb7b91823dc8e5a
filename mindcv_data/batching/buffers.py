"""The memory of batches."""

import collections
import math
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .collation import Batch
from .rows import Failure

_MOST_IDLE_BUFFERS = 4


class BufferPool:
    """Batch memory that is used again once nothing refers to it, which saves a page fault for every 4 kB."""

    def __init__(self) -> None:
        self._idle: collections.deque[np.ndarray] = collections.deque(maxlen=_MOST_IDLE_BUFFERS)

    def __reduce__(self) -> tuple[Any, ...]:
        return BufferPool, ()

    def take(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        try:
            memory = self._idle.pop()
        except IndexError:
            memory = None
        if memory is None or len(memory) < size:  # a short last batch fits a whole one's memory
            memory = np.empty(size, np.uint8)
        # Every view and Tensor of the batch keeps this array alive, because its own base is no array.
        owner = np.frombuffer(memory.data, dtype, math.prod(shape))
        weakref.finalize(owner, self._give_back, weakref.ref(self), memory).atexit = False
        return owner.reshape(shape)

    @staticmethod
    def _give_back(pool: "weakref.ref[BufferPool]", memory: np.ndarray) -> None:
        if alive := pool():
            alive._idle.append(memory)


class BatchBuffer:
    """One batch while several threads fill it, or several small batches that one thread fills.

    Args:
        first_row: Its place among the rows of the pass.
        keys: Of each row's draws.
        valid: False for padding, and for a row whose sample was replaced.
        targets: An array to fill for each column but the images.
        pools: One for each column of images.
        parts: How many views share such a column.
    """

    def __init__(
        self,
        first_row: int,
        keys: np.ndarray,
        valid: np.ndarray,
        targets: dict[str, np.ndarray],
        pools: Mapping[str, BufferPool],
        parts: int,
    ) -> None:
        self.first_row = first_row
        self.keys = keys
        self.valid = valid
        self.targets = targets
        self.images: dict[str, np.ndarray] = {}  # each of parts x rows x an image's shape
        self.failures: list[Failure] = []
        self.batches: list[Batch | None] = []  # once it is collated
        self._pools = pools
        self._parts = parts
        self._lock = threading.Lock()
        self._rows_left = len(keys)

    def __len__(self) -> int:
        return len(self.keys)

    def images_for(self, column: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """The column's images. The first to ask decides their shape and type."""
        if column not in self.images:
            with self._lock:
                if column not in self.images:
                    self.images[column] = self._pools[column].take((self._parts, len(self), *shape), dtype)
        return self.images[column]

    def count_filled(self, rows: int) -> bool:
        """Whether these were the last."""
        with self._lock:
            self._rows_left -= rows
            return not self._rows_left
