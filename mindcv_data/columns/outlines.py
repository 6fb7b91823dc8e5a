"""The outlines of an image's objects, as straight edges. A bitmap's are the borders of its pixels."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..steps.base import Size, moved_points


@dataclass(slots=True, eq=False)
class Outlines:
    """An object is the union of its parts. A point lies in a part if a ray from it crosses an odd number of its edges.

    It is never changed.

    Attributes:
        edges: Each one's two ends, as x and y.
        parts: Each edge's part. They ascend.
        owners: Each edge's object. They ascend too.
        count: Of the objects, some of which may have no edges.
    """

    edges: np.ndarray
    parts: np.ndarray
    owners: np.ndarray
    count: int

    @classmethod
    def of_parts(cls, parts: Sequence[np.ndarray], owners: Sequence[int], count: int) -> "Outlines":
        """Takes each part's edges and its object."""
        lengths = list(map(len, parts))
        edges = np.concatenate([np.empty((0, 2, 2)), *parts])
        return cls(edges, np.arange(len(parts)).repeat(lengths), np.array(owners, np.intp).repeat(lengths), count)

    @classmethod
    def joined(cls, groups: Sequence["Outlines"]) -> "Outlines":
        parts = []
        owners = []
        first_part = count = 0
        for group in groups:
            parts.append(group.parts + first_part)
            owners.append(group.owners + count)
            first_part += group.parts.item(-1) + 1 if len(group.parts) else 0
            count += group.count
        edges = np.concatenate([group.edges for group in groups])
        return cls(edges, np.concatenate(parts), np.concatenate(owners), count)

    def keeping(self, kept: np.ndarray) -> "Outlines":
        """Keeps only the objects where the mask is true."""
        own = kept[self.owners]
        numbers = np.cumsum(kept) - 1
        edges = self.edges.compress(own, axis=0)
        return Outlines(edges, self.parts[own], numbers[self.owners[own]], np.count_nonzero(kept))

    def moved(self, matrix: np.ndarray) -> "Outlines":
        return Outlines(moved_points(self.edges, matrix), self.parts, self.owners, self.count)

    def extents(self) -> np.ndarray:
        """Each object's left, top, right and bottom. They are zeros for one without edges."""
        boxes = np.zeros((self.count, 4))
        lengths = np.bincount(self.owners, minlength=self.count)
        present = np.flatnonzero(lengths)
        firsts = 2 * (np.cumsum(lengths) - lengths)[present]
        points = self.edges.reshape(-1, 2)
        boxes[present, :2] = np.minimum.reduceat(points, firsts)
        boxes[present, 2:] = np.maximum.reduceat(points, firsts)
        return boxes

    def cut_to(self, size: Size) -> "Outlines":
        """What lies within an image of this size."""
        outlines = self
        for axis, length in enumerate(size[::-1]):
            outlines = outlines._cut(axis, 0, 1)._cut(axis, length, -1)
        return outlines

    def _cut(self, axis: int, border: float, direction: int) -> "Outlines":
        """What lies beyond a line in this direction. Each part is closed again along the line."""
        depths = (self.edges[:, :, axis] - border) * direction
        if depths.min(initial=0) >= 0:
            return self
        first_in, second_in = (depths > 0).T
        crossing = np.flatnonzero(first_in != second_in)
        ends = self.edges[crossing]
        share = depths[crossing, 0] / (depths[crossing, 0] - depths[crossing, 1])
        meetings = ends[:, 0] + share[:, None] * (ends[:, 1] - ends[:, 0])
        meetings[:, axis] = border
        # Along the line, a part's inside lies between its first meeting and its second, its third and its fourth.
        along = np.lexsort((meetings[:, 1 - axis], self.parts[crossing]))
        edges = np.concatenate([self.edges, meetings[along].reshape(-1, 2, 2)])
        edges[crossing, first_in[crossing].astype(np.intp)] = meetings
        sources = np.concatenate([np.arange(len(self.edges)), crossing[along[::2]]])
        kept = np.flatnonzero(np.concatenate([first_in | second_in, np.ones(len(crossing) // 2, bool)]))
        kept = kept[np.argsort(self.parts[sources[kept]], kind="stable")]
        return Outlines(edges.take(kept, axis=0), self.parts[sources[kept]], self.owners[sources[kept]], self.count)

    def polygons(self) -> list[list[np.ndarray]]:
        """Each object's polygons, as rows of x and y. A hole is a polygon of its own."""
        found: list[list[np.ndarray]] = [[] for _ in range(self.count)]
        firsts = np.unique(self.parts, return_index=True)[1]
        for owner, edges in zip(self.owners[firsts].tolist(), np.split(self.edges, firsts[1:]), strict=False):
            found[owner] += _rings(edges)
        return found


def polygon_edges(points: np.ndarray) -> np.ndarray:
    edges = np.empty((len(points), 2, 2))
    edges[:, 0] = points
    edges[:-1, 1] = points[1:]
    edges[-1:, 1] = points[:1]
    return edges


def bitmap_edges(bitmap: np.ndarray) -> np.ndarray:
    """The borders between the pixels that are true and the others."""
    rows = np.flatnonzero(bitmap.any(axis=1))
    columns = np.flatnonzero(bitmap.any(axis=0))
    if not len(rows):
        return np.empty((0, 2, 2))
    padded = np.pad(bitmap[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 1)
    edges = np.concatenate([_level_borders(padded), _level_borders(padded.T)[:, :, ::-1]])
    return edges + np.array([columns[0], rows[0]], float)


def _level_borders(padded: np.ndarray) -> np.ndarray:
    """Those that run from left to right, each as long as the same side is inside."""
    sides = np.diff(padded.astype(np.int8), axis=0)
    changes = sides[:, 1:] != sides[:, :-1]
    y, starts = np.nonzero(changes & (sides[:, 1:] != 0))
    _, stops = np.nonzero(changes & (sides[:, :-1] != 0))
    return np.stack([starts, y, stops, y], axis=1).reshape(-1, 2, 2)


def _rings(edges: np.ndarray) -> list[np.ndarray]:
    """Joins edges end to end. An uncut polygon comes back as it was given."""
    ends = [(tuple(first), tuple(second)) for first, second in edges.tolist()]
    touching = collections.defaultdict(list)
    for number, pair in enumerate(ends):
        for point in pair:
            touching[point].append(number)
    unused = set(range(len(ends)))
    rings = []
    for start in range(len(ends)):
        ring = []
        point = ends[start][0]
        edge = start if start in unused else None
        while edge is not None:
            unused.remove(edge)
            ring.append(point)
            point = ends[edge][ends[edge][0] == point]
            edge = next((other for other in touching[point] if other in unused), None)
        if ring:
            rings.append(np.array(ring, np.float32))
    return rings
