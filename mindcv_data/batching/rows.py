"""Some of a rank's rows: which samples each has, and the key of its draws."""

from dataclasses import dataclass, replace

import numpy as np

from ..sampling.draws import sample_keys
from ..sampling.plan import as_array

UNUSED = -1


@dataclass(frozen=True)
class Rows:
    """Rows of one epoch.

    Attributes:
        positions: Each row's number in the epoch's global order.
        dataset_indices: Each row's sample, as `info.ids` counts them.
        source_indices: Rows x samples a row, as the Source counts them. They differ for a part of a split.
            A row that needs fewer samples than others ends in UNUSED.
    """

    seed: int
    epoch: int
    positions: range
    dataset_indices: np.ndarray
    source_indices: np.ndarray

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, part: slice) -> "Rows":
        return Rows(self.seed, self.epoch, self.positions[part], self.dataset_indices[part], self.source_indices[part])

    def samples_of(self, row: int) -> list[int]:
        return [index for index in self.source_indices[row].tolist() if index != UNUSED]

    def all_samples(self) -> np.ndarray:
        return self.source_indices[self.source_indices != UNUSED]

    def with_only(self, counts: np.ndarray) -> "Rows":
        """The rows, each with so many of its samples."""
        is_used = np.arange(self.source_indices.shape[1]) < counts[:, None]
        return replace(self, source_indices=np.where(is_used, self.source_indices.astype(np.int64), UNUSED))

    def keys(self) -> np.ndarray:
        return sample_keys(self.seed, self.epoch, as_array(self.positions))
