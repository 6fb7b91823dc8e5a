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
        targets: An array to fill for each column that all views share.
        pools: By the name of each column that has a value for each view.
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
        self.of_views: dict[str, np.ndarray] = {}  # the images and their own targets, each parts x rows x a shape
        self.failures: list[Failure] = []
        self.batches: list[Batch | None] = []  # once it is collated
        self._pools = pools
        self._parts = parts
        self._lock = threading.Lock()
        self._rows_left = len(keys)

    def __len__(self) -> int:
        return len(self.keys)

    def column_for(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """A column that has a value for each view. The first to ask decides its shape and type."""
        if name not in self.of_views:
            with self._lock:
                if name not in self.of_views:
                    whole = self._parts, len(self), *shape
                    is_text = np.dtype(dtype) == object
                    self.of_views[name] = np.empty(whole, object) if is_text else self._pools[name].take(whole, dtype)
        return self.of_views[name]

    def count_filled(self, rows: int) -> bool:
        """Whether these were the last."""
        with self._lock:
            self._rows_left -= rows
            return not self._rows_left
