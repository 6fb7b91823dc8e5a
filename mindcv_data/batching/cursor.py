"""How far the caller has come. Batches that were only prefetched do not count."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from ..base import checks
from ..base.errors import ConfigError
from ..sampling.schedule import Position
from .batches import Batches, Pass
from .collation import Batch
from .meter import Meter

Row = TypeVar("Row")

_MOST_ROWS_OF_A_LOOK = 16


def is_a_look(taken: int, epoch_length: float) -> bool:
    """Whether a pass that was left after so many rows only looked at the data, and did not train on it."""
    return taken <= max(1, min(_MOST_ROWS_OF_A_LOOK, epoch_length / 10))


def ranks_may_differ() -> ConfigError:
    return ConfigError(
        "a second pass over this epoch was left unfinished. Starting again would repeat its samples, and going on "
        "could put this rank elsewhere than the others. Call set_epoch(epoch) before each pass, or keep one iterator."
    )


def uncounted_steps(way_out: str) -> ConfigError:
    return ConfigError(
        "batches went to the device through data_sink, where the data cannot count how many were used. Keep the count "
        f"yourself, and call {way_out} before you go on."
    )


class _Abandoned(NamedTuple):
    """The training passes that were left unfinished since the last finished one."""

    passes: int = 0
    next_start: Position | None = None  # None if the next pass starts where the last one did
    on_one_of_several_ranks: bool = False


class Cursor:
    """A loader's place in its run. Each finished pass moves it to the next epoch."""

    def __init__(self, epoch: int = 0) -> None:
        self.start = Position(epoch)  # where a new pass begins
        self.reached = self.start  # the end of what was handed over
        self.moves = 0  # counts the jumps, so that a pass under way can notice one
        self.settings = 0  # counts every call that said where to be
        self.is_restored = False  # it has not moved since the last jump
        self.has_loaded_state = False
        self.is_lost = False  # batches go to the device, and nothing tells how many it has used
        self.steps_of_run: int | None = None  # after a restore, the steps that the trainer had run
        self.meter = Meter()
        self._abandoned = _Abandoned()
        self._live: dict[object, Position] = {}  # where each unfinished pass over this epoch is

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"meter": Meter(), "_live": {}}

    def move_to(self, position: Position) -> None:
        """Jump to where the user says."""
        self.begin_at(position)
        self.is_restored = True
        self.moves += 1
        self._note_setting()

    def begin_at(self, position: Position) -> None:
        self.start = self.reached = position
        self.is_restored = False
        self.steps_of_run = None
        self._abandoned = self._abandoned._replace(next_start=None)
        self._live.clear()

    def set_epoch(self, epoch: int) -> None:
        """Naming the current epoch changes nothing, so the usual call at the top of a loop keeps a resumed place."""
        if checks.whole("epoch", epoch) != self.start.epoch:
            self.move_to(Position(int(epoch)))
        self._note_setting()

    def _note_setting(self) -> None:
        self.settings += 1
        self.is_lost = False
        self._abandoned = _Abandoned()

    def require_count(self) -> None:
        if self.is_lost:
            raise uncounted_steps("set_init_step(steps)")

    def require_place(self) -> None:
        """Stop unless it is known where the next pass begins."""
        self.require_count()
        if self._abandoned.passes > 1 and self._abandoned.on_one_of_several_ranks:
            raise ranks_may_differ()

    def start_of_next_pass(self) -> Position:
        """An abandoned pass uses up its epoch, since going on with it would make a pass that spans two."""
        return self._abandoned.next_start or self.start

    def hand_to_engine(self) -> None:
        self.require_place()
        if self._abandoned.next_start:
            self.begin_at(self._abandoned.next_start)
        self._abandoned = _Abandoned()

    def one_pass(self, batches: Batches) -> Iterator[Batch]:
        """The batches from the start of the next pass to the end of its epoch."""
        self.require_place()
        with contextlib.closing(self._to_epoch_end(self.start_of_next_pass(), batches)) as stream:
            for taken, (batch, position) in enumerate(stream, 1):
                is_last = not position.offset
                if is_last:
                    self._abandoned = _Abandoned()
                before = (self.start, self.settings)
                abandoned = self._abandoned
                try:
                    yield batch
                except GeneratorExit:
                    if not is_last and position.epoch >= self.start.epoch and before == (self.start, self.settings):
                        self._abandon(batches, position, taken)
                    raise
                if before == (self.start, self.settings):
                    self._abandoned = abandoned  # passes that came and went during this one were looks

    def _abandon(self, batches: Batches, position: Position, taken: int) -> None:
        if not batches.options.is_training:
            return  # an evaluation needs all its samples, so it starts again
        shared = any(sharding.has_several_ranks() for sharding in batches.timeline.shardings())
        count = self._abandoned.passes + 1
        is_first_look = count == 1 and is_a_look(taken, batches.timeline.known_steps())
        next_start = None if is_first_look or shared else position.next_epoch()
        self._abandoned = _Abandoned(count, next_start, shared)

    def _to_epoch_end(self, start: Position, batches: Batches) -> Pass:
        """After a jump it goes on from the new place.

        Once another pass has finished its epoch, it still gives its batches, but no longer moves the cursor.
        """
        while True:
            moves = self.moves
            this_pass = object()
            self._live[this_pass] = start
            stream = self.meter.timed(batches.open(start))
            try:
                for batch, position in stream:
                    self._hand_over(this_pass, position)
                    if not position.offset:
                        stream.close()  # the caller may never ask again
                        yield batch, position
                        return
                    yield batch, position
                    if self.moves != moves:
                        break
                else:
                    return self._hand_over(this_pass, start.next_epoch())
            finally:
                self._live.pop(this_pass, None)
                stream.close()
            start = self.start

    def _hand_over(self, this_pass: object, position: Position) -> None:
        if this_pass in self._live:
            self._live[this_pass] = position
            self.reached = max(self._live.values())
            if not position.offset:
                self.begin_at(position)


class LoaderIterator(Generic[Row]):
    """As MindSpore's iterators do, it stops at the end of each epoch and can then be iterated again.

    It runs in the caller's thread, so errors keep their type and Ctrl-C works.
    """

    def __init__(self, batches: Batches, cursor: Cursor, epochs: int, convert: Callable[[Batch], Row]) -> None:
        self._batches = batches
        self._cursor = cursor
        self._epochs_left = epochs
        self._convert = convert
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
