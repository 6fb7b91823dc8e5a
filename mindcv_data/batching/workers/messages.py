"""What the processes say to each other."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...files.prefetch import Row
from ...sampling.schedule import Position
from ..buffers import Task
from ..collation import Batch
from ..failures import Failure
from ..rows import Rows
from .reports import Raised, Warned

SMALLEST_SHARED_BYTES = 2**18  # a smaller column of a batch goes in the messages

# The trainer and the fork server


class Surroundings(NamedTuple):
    """What workers take over from the trainer. The job follows it."""

    path: list[str]
    folder: str
    environment: dict[str, str]
    cores: list[int]


class Fork(NamedTuple):
    """Asks for a crew, whose dispatcher is to listen at this socket."""

    socket: Any


class Dismiss(NamedTuple):
    """Asks to end the crew. The answer has the exit code of each of its processes."""


# The trainer and the dispatcher


class Open(NamedTuple):
    """Begins a pass, which has this socket to itself. Hanging up ends it."""

    start: Position
    socket: Any


class Made(NamedTuple):
    """Some batches, and what came up in making them."""

    batches: Sequence[Batch | None]
    failures: list[Failure]
    warnings: Sequence[Warned] = ()
    number: int = 0  # by which the trainer gives their memory back

    def warn(self) -> None:
        for warning in self.warnings:
            warning.issue()


class Returned(NamedTuple):
    """A column that the trainer has finished with. A list of these asks for the next batch."""

    number: int
    place: int
    is_reusable: bool


class Logged(NamedTuple):
    """A line for the trainer's log."""

    level: int
    text: str


class Died(NamedTuple):
    """The worker that had these rows is gone. Without rows, the dispatcher is."""

    rows: Rows | None


# The dispatcher and a worker


class Fill(NamedTuple):
    """Gives a worker a task."""

    task: Task
    columns: dict[str, np.ndarray]  # the task's rows of the shared ones that have been claimed so far
    stop_flag: np.ndarray
    pass_number: int


class Claim(NamedTuple):
    """Asks for the task's rows of a column."""

    name: str
    shape: tuple[int, ...]
    dtype: Any


class Borrow(NamedTuple):
    """Asks where some records lie, as `BlockReader.lend` does."""

    reader: int
    wanted: Sequence[Row]
    again: bool


class Filled(NamedTuple):
    """What a worker has made and shared memory does not hold."""

    valid: np.ndarray
    targets: dict[str, np.ndarray]
    columns: dict[str, np.ndarray]  # the task's rows of those that are too small to share, or hold text
    failures: list[Failure]
    warnings: list[Warned]
    error: Raised | None
