"""Chooses the objects of a canvas that are pasted into it once more, mirrored left to right."""

from dataclasses import dataclass

import numpy as np

from ...sampling.draws import Draws

_MOST_COVERED_SHARE = 0.3  # of any other box


@dataclass(frozen=True)
class CopyPaste:
    """Tries this share of the objects at random. `is_sorted` takes that share of those that fit, the best first."""

    share: float
    is_sorted: bool = False

    def most_objects(self, own: int) -> int:
        return own + round(self.share * own)

    def choose(self, boxes: np.ndarray, width: int, draws: Draws) -> np.ndarray:
        """Which of the objects are pasted, as a mask."""
        mirrored = np.column_stack([width - boxes[:, 2], boxes[:, 1], width - boxes[:, 0], boxes[:, 3]])
        most_covered = _covered_shares(mirrored, boxes).max(axis=1, initial=0)
        fits = most_covered < _MOST_COVERED_SHARE
        chosen = np.zeros(len(boxes), bool)
        if self.is_sorted:
            chosen[np.argsort(most_covered, kind="stable")[: round(self.share * fits.sum())]] = True
            return chosen
        clashes = _covered_shares(boxes, boxes) >= _MOST_COVERED_SHARE  # as their mirrored copies would
        untried = list(range(len(boxes)))
        for _ in range(round(self.share * len(boxes))):
            number = untried.pop(draws.below(len(untried)))
            chosen[number] = fits[number] and not clashes[number, chosen].any()
        return chosen


def _covered_shares(covers: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Covers x boxes."""
    left, top, right, bottom = covers.T[:, :, None]
    across = np.minimum(right, boxes[:, 2]) - np.maximum(left, boxes[:, 0])
    down = np.minimum(bottom, boxes[:, 3]) - np.maximum(top, boxes[:, 1])
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    return np.maximum(across, 0) * np.maximum(down, 0) / areas
