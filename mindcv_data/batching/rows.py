"""Some of a rank's rows: which samples each has, and the key of its draws."""

from dataclasses import dataclass

import numpy as np

from ..sampling.draws import sample_keys
from ..sampling.plan import as_array


@dataclass(frozen=True)
class Rows:
    """Rows of one epoch.

    Attributes:
        positions: Each row's number in the epoch's global order.
        dataset_indices: Each row's sample, as `info.ids` counts them.
        source_indices: Rows x samples a row, as the Source counts them. They differ for a part of a split.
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

    def keys(self) -> np.ndarray:
        return sample_keys(self.seed, self.epoch, as_array(self.positions))
