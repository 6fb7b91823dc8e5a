"""The shuffled order of a dataset in shards, which keeps few shards in use at a time.

The shards are shuffled, laid end to end and cut into lanes of equal length. Each lane is shuffled within windows of a
few shards, and the global order takes one sample from each lane in turn. None of this depends on the cluster.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .draws import derive_key
from .permutation import permute, shuffled_range

_MOST_LANES = 8
_WIDEST_WINDOW = 4

_Piece = tuple[int, int]  # the first sample and the length of a run inside one shard


class Lanes:
    """The shuffle of one dataset in shards, with as many lanes and as wide a window as their number allows."""

    def __init__(self, shard_sizes: Sequence[int]) -> None:
        self._sizes = np.array([size for size in shard_sizes if size], np.int64)
        # All windows together hold at most a quarter of the shards.
        quarter = max(1, len(self._sizes) // 4)
        self.count = min(_MOST_LANES, 1 << quarter.bit_length() - 1)
        self.window = min(_WIDEST_WINDOW, quarter // self.count)

    def resized(self, shard_sizes: Sequence[int]) -> "Lanes":
        """As many lanes and as wide a window, over other numbers of samples."""
        other = Lanes(shard_sizes)
        other.count = self.count
        other.window = self.window
        return other

    @property
    def shards_in_use(self) -> int:
        return self.count * self.window

    def slot(self, rank: int, world_size: int) -> int:
        """The positions, modulo the world size, that a rank takes: neighbours, who share a disk, get the same lanes."""
        groups = math.gcd(world_size, self.count)
        group, within = divmod(rank, world_size // groups)
        return group + groups * within

    def permute(self, key: int, places: np.ndarray) -> np.ndarray:
        result = np.empty(len(places), np.int64)
        lanes = places % self.count
        for lane, pieces in self._cut(key):
            rows = np.flatnonzero(lanes == lane)
            rows = rows[np.argsort(places[rows], kind="stable")]
            offsets = places[rows] // self.count
            start = 0
            for first in range(0, len(pieces), self.window):
                firsts, lengths = np.array(pieces[first : first + self.window]).T
                ends = np.cumsum(lengths)
                low, high = np.searchsorted(offsets, [start, start + ends[-1]])
                if low < high:
                    drawn = permute(int(ends[-1]), derive_key(key, lane, first), offsets[low:high] - start)
                    result[rows[low:high]] = drawn + (firsts - ends + lengths)[np.searchsorted(ends, drawn, "right")]
                start += ends[-1]
        return result

    def _cut(self, key: int) -> Iterator[tuple[int, list[_Piece]]]:
        total = int(self._sizes.sum())
        firsts = np.cumsum(self._sizes) - self._sizes
        waiting = [(int(firsts[i]), int(self._sizes[i])) for i in shuffled_range(len(self._sizes), key)]
        width = self.count.bit_length() - 1
        for turn in range(self.count):
            # Bit-reversed, so that the lanes of one rank lie side by side and share the shards that a cut divides.
            lane = int(f"{turn:0{width}b}"[::-1], 2)
            missing = len(range(lane, total, self.count))
            pieces = []
            while missing:
                first, length = waiting.pop()
                if length > missing:
                    waiting.append((first + missing, length - missing))
                    length = missing
                pieces.append((first, length))
                missing -= length
            # Every other lane runs backwards, so that both halves of a divided shard are wanted at the same time.
            yield lane, pieces[::-1] if turn % 2 else pieces
