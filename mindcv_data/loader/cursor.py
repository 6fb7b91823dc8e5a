"""How far the caller has come. Batches that were only prefetched do not count."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from .. import checks
from ..errors import DataWarning
from ..sampling.schedule import Bookmark
from .collation import Batch
from .meter import Meter
from .runner import Batches

Row = TypeVar("Row")

_LONGEST_PEEK = 32


class Replays:
    """Tells a loop that keeps leaving an epoch unfinished from a look at its first rows."""

    def __init__(self) -> None:
        self._passes = self._furthest = 0  # in this epoch, of the passes that took more than a row
        self._warned = False

    def forget(self) -> None:
        self._passes = self._furthest = 0

    def note(self, taken: int, epoch_length: Callable[[], int]) -> None:
        """Call this for each row of a pass, with how many the pass has taken."""
        if taken == 2:
            self._passes += 1
            peek = min(_LONGEST_PEEK, epoch_length() // 10) if self._passes == 2 else 0
            if self._furthest > peek and not self._warned:
                self._warned = True
                warnings.warn(
                    "the last pass was left unfinished, so this one replays the same samples. To move on, call "
                    "set_epoch(epoch) before each pass, or keep one iterator.",
                    DataWarning,
                    stacklevel=1,
                )
        if taken > 1:
            self._furthest = max(self._furthest, taken)


class Cursor:
    def __init__(self, epoch: int = 0) -> None:
        self.start = self.reached = Bookmark(epoch)  # where a new pass begins, and the end of what was handed over
        self.moves = 0  # counts the jumps, so that a pass under way can notice one
        self.settings = 0  # counts every call that said where to be
        self.blind = False  # batches go to the device, and nothing tells how many it has used
        self.inside_sink = 0  # after a restore, the steps done of one of the trainer's epochs
        self.replays, self.meter = Replays(), Meter()
        self._live: dict[object, Bookmark] = {}  # where each unfinished pass over this epoch is

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"replays": Replays(), "meter": Meter(), "_live": {}}

    def move_to(self, bookmark: Bookmark) -> None:
        self.begin_at(bookmark)
        self.moves += 1
        self.settings += 1

    def begin_at(self, bookmark: Bookmark) -> None:
        self.start = self.reached = bookmark
        self.blind, self.inside_sink = False, 0
        self._live.clear()
        self.replays.forget()

    def set_epoch(self, epoch: int) -> None:
        """Naming the current epoch changes nothing, so the usual call at the top of a loop keeps a resumed place."""
        if checks.whole("epoch", epoch) != self.start.epoch:
            self.move_to(Bookmark(int(epoch)))
        self.settings += 1
        self.replays.forget()

    def one_pass(self, batches: Batches) -> Iterator[Batch]:
        """The rest of the current epoch. After a jump it goes on from the new place.

        Once another pass has finished its epoch, it still gives its batches, but no longer moves the cursor.
        """
        while True:
            start, moves, me = self.start, self.moves, object()
            self._live[me], self.blind = start, False
            stream = self.meter.timed(batches.open(start))
            try:
                for taken, (batch, bookmark) in enumerate(stream, 1):
                    if me in self._live and batches.options.is_training:
                        self.replays.note(taken, batches.timeline.steps)
                    self._hand_over(me, bookmark)
                    if not bookmark.offset:
                        stream.close()  # the caller may never ask again
                        yield batch
                        return
                    yield batch
                    if self.moves != moves:
                        break
                else:
                    return self._hand_over(me, start.next_epoch())
            finally:
                self._live.pop(me, None)
                stream.close()

    def _hand_over(self, me: object, bookmark: Bookmark) -> None:
        if me in self._live:
            self._live[me] = bookmark
            self.reached = max(self._live.values())
            if not bookmark.offset:
                self.begin_at(bookmark)


class LoaderIterator(Generic[Row]):
    """As MindSpore's iterators do, it stops at the end of each epoch and can then be iterated again.

    It runs in the caller's thread, so errors keep their type and Ctrl-C works.
    """

    def __init__(self, batches: Batches, cursor: Cursor, epochs: int, convert: Callable[[Batch], Row]) -> None:
        self._batches, self._cursor, self._epochs_left, self._convert = batches, cursor, epochs, convert
        self._pass: Iterator[Batch] | None = None

    def __iter__(self) -> "LoaderIterator[Row]":
        return self

    def __next__(self) -> Row:
        if self._pass is None:
            if self._epochs_left == 0:
                raise RuntimeError("this iterator has given all its num_epochs. Make a new one, or pass num_epochs=-1.")
            self._pass = self._cursor.one_pass(self._batches)
        try:
            return self._convert(next(self._pass))
        except BaseException as error:
            self._pass = None
            self._epochs_left -= isinstance(error, StopIteration)
            raise

    def get_col_names(self) -> list[str]:
        return list(self._batches.columns)

    def stop(self) -> None:
        self._pass = None

    release = stop
