"""Batch memory that is used again once nothing refers to it, which saves a page fault for every 4 kB."""

import collections
import math
import weakref
from typing import Any

import numpy as np

_MOST_IDLE = 4


class BufferPool:
    def __init__(self) -> None:
        self._idle: collections.deque[np.ndarray] = collections.deque(maxlen=_MOST_IDLE)

    def take(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        try:
            memory = self._idle.pop()
        except IndexError:
            memory = None
        if memory is None or len(memory) < size:  # a short last batch fits a whole one's memory
            memory = np.empty(size, np.uint8)
        # Every view and Tensor of the batch keeps this array alive, because its own base is no array.
        owner = np.frombuffer(memory.data, dtype, math.prod(shape))
        weakref.finalize(owner, _give_back, weakref.ref(self), memory).atexit = False
        return owner.reshape(shape)


def _give_back(pool: "weakref.ref[BufferPool]", memory: np.ndarray) -> None:
    if alive := pool():
        alive._idle.append(memory)
