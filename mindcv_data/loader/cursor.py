"""How far the caller has come. Batches that were only prefetched do not count."""

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from .. import checks
from ..sampling.schedule import Bookmark
from .collation import Batch
from .runner import Batches

Row = TypeVar("Row")


class Cursor:
    def __init__(self, epoch: int = 0) -> None:
        self.start = self.reached = Bookmark(epoch)  # where a new pass begins, and the end of what was handed over
        self.moves = 0  # counts the jumps, so that a pass under way can notice one
        self.sunk = False  # batches go straight to the device, unseen

    def move_to(self, bookmark: Bookmark) -> None:
        self.start = self.reached = bookmark
        self.moves += 1

    def set_epoch(self, epoch: int) -> None:
        """Naming the current epoch changes nothing, so the usual call at the top of a loop keeps a resumed place."""
        if checks.whole("epoch", epoch) != self.start.epoch:
            self.move_to(Bookmark(int(epoch)))

    def hand_over(self, bookmark: Bookmark) -> None:
        self.reached = bookmark
        if not bookmark.offset:
            self.start = bookmark


def one_pass(batches: Batches, cursor: Cursor) -> Iterator[Batch]:
    """The rest of the current epoch. After `set_epoch` or `load_state_dict` it goes on from the new place."""
    while True:
        start, moves = cursor.start, cursor.moves
        cursor.reached, cursor.sunk = start, False
        stream = batches.open(start)
        try:
            for batch, bookmark in stream:
                cursor.hand_over(bookmark)
                if not bookmark.offset:
                    stream.close()  # the caller may never ask again
                    yield batch
                    return
                yield batch
                if cursor.moves != moves:
                    break
            else:
                cursor.hand_over(start.next_epoch())
                return
        finally:
            stream.close()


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
            self._pass = one_pass(self._batches, self._cursor)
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
