"""How far the caller has come. Batches that were only prefetched do not count."""

from typing import Any

from .. import checks
from ..sampling.schedule import Place


class Progress:
    def __init__(self, epoch: int = 0) -> None:
        self.start = self.reached = Place(epoch)  # where a new pass begins, and the end of the last batch handed over
        self.moves = 0  # counts the jumps, so that a pass under way can notice one
        self.sunk = False  # batches go straight to the device, unseen

    def move_to(self, place: Place) -> None:
        self.start = self.reached = place
        self.moves += 1

    def set_epoch(self, epoch: int) -> None:
        """Naming the current epoch changes nothing, so the usual call at the top of a loop keeps a resumed place."""
        if checks.whole("epoch", epoch) != self.start.epoch:
            self.move_to(Place(int(epoch)))

    def hand_over(self, place: Place) -> None:
        self.reached = place
        if not place.offset:
            self.start = place

    def __deepcopy__(self, memo: Any) -> "Progress":
        return self
