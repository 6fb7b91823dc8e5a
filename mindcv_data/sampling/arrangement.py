"""The order of an epoch that is weighted, or whose samples lie in the blocks of several sources."""

import itertools
from collections.abc import Sequence

import numpy as np

from .draws import derive_key
from .lanes import Lanes
from .permutation import permute, shuffled_range
from .weights import Weighting

Region = Sequence[int] | int  # a source's samples: so many in each block, or so many that can be read anywhere


class Arrangement:
    """An epoch's draws are listed in the order of storage. Each region's are shuffled as suits it, and interleaved."""

    def __init__(self, regions: Sequence[Region], stored: np.ndarray, weighting: Weighting | None) -> None:
        """`stored` lists the dataset's own indices in the order of storage."""
        self._regions = regions
        self._stored = stored
        self.weighting = weighting
        self._listed: tuple[tuple[int, int], np.ndarray, np.ndarray] | None = None

    def __deepcopy__(self, memo: object) -> "Arrangement":
        return self

    def unweighted(self) -> "Arrangement":
        return Arrangement(self._regions, self._stored, None)

    def _draws(self, epoch: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The draws, and how many come before each stored sample."""
        if self.weighting is None:
            return self._stored, np.arange(len(self._stored) + 1)
        listed = self._listed
        if listed is None or listed[0] != (epoch, count):
            counts = self.weighting.counts(epoch, count)[self._stored]
            self._listed = listed = (epoch, count), np.repeat(self._stored, counts), np.append(0, np.cumsum(counts))
        return listed[1:]

    def samples(self, epoch: int, count: int, key: int | None, places: np.ndarray) -> np.ndarray:
        """The samples at these places of an epoch of `count` draws, shuffled by `key` if there is one."""
        draws, before = self._draws(epoch, count)
        if key is None:
            return np.sort(draws)[places]
        edges = before[np.cumsum([0, *(np.sum(region) for region in self._regions)])]
        if len(self._regions) == 1:
            turns = None
        else:
            turns = shuffled_range(len(draws), derive_key(key, "regions"))
        result = np.empty(len(places), np.int64)
        first = 0
        for number, (region, (low, high)) in enumerate(zip(self._regions, itertools.pairwise(edges), strict=True)):
            rows = np.arange(len(places))
            inside = places
            own_key = key
            if turns is not None:
                its_turns = (turns >= low) & (turns < high)
                rows = np.flatnonzero(its_turns[places])
                own_key = derive_key(key, number)
                inside = np.cumsum(its_turns)[places[rows]] - 1
            if len(rows) and isinstance(region, int):
                result[rows] = draws[low + permute(int(high - low), own_key, inside)]
            elif len(rows) and not isinstance(region, int):
                lanes = Lanes(region).resized(np.diff(before[first + np.cumsum([0, *region])]).tolist())
                result[rows] = draws[low + lanes.permute(own_key, inside)]
            first += int(np.sum(region))
        return result
