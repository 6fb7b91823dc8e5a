"""The memory of batches."""

import collections
import math
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..base.shared_memory import segment_of
from .collation import Batch
from .failures import Failure
from .rows import Rows

# Given the name, shape and type of a column that has a value for each view, its parts x a task's rows x that shape.
ClaimColumn = Callable[[str, tuple[int, ...], DTypeLike], np.ndarray]

_MOST_IDLE_BUFFERS = 4


def _private_bytes(size: int) -> np.ndarray:
    return np.empty(size, np.uint8)


class BufferPool:
    """Batch memory that is used again once nothing refers to it, which saves a page fault for every 4 kB."""

    def __init__(self, allocate: Callable[[int], np.ndarray] = _private_bytes) -> None:
        self._allocate = allocate
        self._idle: collections.deque[np.ndarray] = collections.deque(maxlen=_MOST_IDLE_BUFFERS)

    def __reduce__(self) -> tuple[Any, ...]:
        return BufferPool, ()

    def take(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        if np.dtype(dtype) == object:  # text
            return np.empty(shape, object)
        size = math.prod(shape) * np.dtype(dtype).itemsize
        try:
            memory = self._idle.pop()
        except IndexError:
            memory = None
        if memory is None or len(memory) < size:  # a short last batch fits a whole one's memory
            memory = self._allocate(size)
        # Every view and Tensor of the batch keeps this array alive, because its own base is no array.
        owner = np.frombuffer(memory.data, dtype, math.prod(shape))
        weakref.finalize(owner, self._give_back, weakref.ref(self), memory).atexit = False
        return owner.reshape(shape)

    @staticmethod
    def _give_back(pool: "weakref.ref[BufferPool]", memory: np.ndarray) -> None:
        segment = segment_of(memory)
        if (alive := pool()) and not (segment and segment.is_spent):
            alive._idle.append(memory)


@dataclass(slots=True)
class Task:
    """Some rows of a batch, which one worker fills.

    Attributes:
        keys: Of each row's draws.
        valid: False for padding, and for a row whose sample was replaced.
        targets: An array to fill for each column that all views share.
    """

    rows: Rows
    keys: np.ndarray
    valid: np.ndarray
    targets: dict[str, np.ndarray]
    failures: list[Failure]

    def __getitem__(self, part: slice) -> "Task":
        """Some of the rows, which share this task's memory."""
        targets = {name: values[part] for name, values in self.targets.items()}
        return Task(self.rows[part], self.keys[part], self.valid[part], targets, self.failures)


class BatchBuffer:
    """One batch while several workers fill it, or several small batches that one thread fills.

    Args:
        whole: All its rows.
        pools: By the name of each column that has a value for each view.
        parts: How many views share such a column.
    """

    def __init__(self, whole: Task, pools: Mapping[str, BufferPool], parts: int) -> None:
        self.whole = whole
        self.of_views: dict[str, np.ndarray] = {}  # the images and their own targets, each parts x rows x a shape
        self.batches: list[Batch | None] = []  # once it is collated
        self.warnings: list[Any] = []  # that came up in other processes
        self._pools = pools
        self._parts = parts
        self._lock = threading.Lock()
        self._rows_left = len(self)

    def __len__(self) -> int:
        return len(self.whole.rows)

    def claim(self, part: slice, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """These rows of a column that has a value for each view. The first to ask decides its shape and type."""
        with self._lock:
            if name not in self.of_views:
                self.of_views[name] = self._pools[name].take((self._parts, len(self), *shape), dtype)
        return self.of_views[name][:, part]

    def count_filled(self, rows: int) -> bool:
        """Whether these were the last."""
        with self._lock:
            self._rows_left -= rows
            return not self._rows_left
