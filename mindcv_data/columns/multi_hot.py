"""The classes that each of many samples has."""

import numpy as np


class MultiHot:
    """Rows of 0 and 1 that store only their classes. It is indexed like the float32 array that it stands for."""

    def __init__(self, counts: np.ndarray, classes: np.ndarray, width: int) -> None:
        self.starts = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        self.classes = classes.astype(np.int32, copy=False)
        self.shape = (len(counts), width)

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> "MultiHot":
        return cls(np.count_nonzero(rows, axis=1), np.nonzero(rows)[1], rows.shape[1])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int | np.ndarray) -> np.ndarray:
        rows = np.zeros((np.size(index), self.shape[1]), np.float32)
        for row, number in zip(rows, np.ravel(index).tolist(), strict=True):
            row[self.classes[self.starts[number] : self.starts[number + 1]]] = 1
        return rows if np.ndim(index) else rows[0]

    def taken(self, rows: np.ndarray) -> "MultiHot":
        """These rows, in this order."""
        counts = np.diff(self.starts)[rows]
        ends = np.cumsum(counts)
        places = np.repeat(self.starts[rows] - (ends - counts), counts) + np.arange(ends[-1] if len(ends) else 0)
        return MultiHot(counts, self.classes[places], self.shape[1])

    def merged(self, groups: np.ndarray) -> "MultiHot":
        """A row for each group, with the classes of all its rows. Groups are numbered from 0."""
        pairs = np.unique(np.repeat(groups.astype(np.int64), np.diff(self.starts)) * self.shape[1] + self.classes)
        rows, classes = np.divmod(pairs, self.shape[1])
        return MultiHot(np.bincount(rows, minlength=groups.max() + 1), classes, self.shape[1])

    def counts(self, indices: np.ndarray) -> np.ndarray:
        """How many of these samples have each class."""
        weights = np.repeat(np.bincount(indices, minlength=len(self)), np.diff(self.starts))
        return np.bincount(self.classes, weights, self.shape[1]).astype(np.int64)


Values = np.ndarray | MultiHot  # a whole column
