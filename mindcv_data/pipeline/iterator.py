"""A loader's iterator. It runs in the caller's thread, so errors keep their type and Ctrl-C works."""

from collections.abc import Callable, Iterator
from typing import Any

from .batches import Batch, Batches
from .progress import Progress


def one_pass(batches: Batches, progress: Progress) -> Iterator[Batch]:
    """The rest of the current epoch. After `set_epoch` or `load_state_dict` it goes on from the new place."""
    while True:
        start, moves = progress.start, progress.moves
        progress.reached, progress.sunk = start, False
        stream = batches.open(start)
        try:
            for batch, place in stream:
                progress.hand_over(place)
                if not place.offset:
                    stream.close()  # the caller may never ask again
                    yield batch
                    return
                yield batch
                if progress.moves != moves:
                    break
            else:
                progress.hand_over(start.next_epoch())
                return
        finally:
            stream.close()


class LoaderIterator:
    """As MindSpore's iterators do, it stops at the end of each epoch and can then be iterated again."""

    def __init__(self, batches: Batches, progress: Progress, epochs: int, convert: Callable[[Batch], Any]) -> None:
        self._batches, self._progress, self._epochs_left, self._convert = batches, progress, epochs, convert
        self._pass: Iterator[Batch] | None = None

    def __iter__(self) -> "LoaderIterator":
        return self

    def __next__(self) -> Any:
        if self._pass is None:
            if self._epochs_left == 0:
                raise RuntimeError("this iterator has given all its num_epochs. Make a new one, or pass num_epochs=-1.")
            self._pass = one_pass(self._batches, self._progress)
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
