"""How long the consumer waits for batches."""

import contextlib
import time
from typing import TypedDict

from .batches import Pass


class Stats(TypedDict):
    """What `loader.stats()` returns: a dict with these keys.

    Attributes:
        wait_share: The share of `seconds` that was spent waiting for a batch.
        images_per_second: `images` over `seconds`.
        images: The rows that were handed over.
        seconds: The time inside passes.
    """

    wait_share: float
    images_per_second: float
    images: int
    seconds: float


class Meter:
    """Adds up the time that a consumer spends in passes, and how much of it waiting."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._images = 0
        self._waited = 0.0
        self._seconds = 0.0

    def timed(self, stream: Pass) -> Pass:
        """Only time inside a pass counts, so evaluating or saving between epochs does not."""
        with contextlib.closing(stream):
            handed_over = asked = time.perf_counter()
            for batch, position in stream:
                now = time.perf_counter()
                self._images += len(batch[0]) if batch[0].ndim else 1
                self._waited += now - asked
                self._seconds = self._seconds + now - handed_over
                handed_over = now
                yield batch, position
                asked = time.perf_counter()

    def stats(self) -> Stats:
        seconds = self._seconds or float("inf")
        return Stats(
            wait_share=self._waited / seconds,
            images_per_second=self._images / seconds,
            images=self._images,
            seconds=self._seconds,
        )
