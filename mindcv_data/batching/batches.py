"""What a loader needs of whatever makes its batches."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import Any, Protocol

from ..base.launcher import Sharding
from ..sampling.schedule import Position
from ..transforms.mixing import Mixup
from .collation import Batch
from .options import LoaderOptions

Pass = Generator[tuple[Batch, Position], None, None]  # each batch with the position after it


class Timeline(Protocol):
    """How steps lead from one position to the next."""

    def steps(self) -> int:
        """This rank's steps in a whole epoch."""

    def known_steps(self) -> float:
        """As `steps`, but infinite where only a whole pass could tell."""

    def varies(self) -> bool:
        """Whether epochs differ in their order."""

    def spreads_copies(self) -> bool:
        """Whether the repeats of a sample go to different ranks."""

    def shardings(self) -> list[Sharding]: ...

    def advance(self, start: Position, steps: int) -> Position: ...

    def steps_left(self, start: Position) -> int: ...

    def ends_short(self) -> bool:
        """Whether an epoch's last batch is smaller than the others."""

    def identity(self) -> dict[str, Any]:
        """All that the order depends on."""


class Batches(ABC):
    """The batches of an epoch, from any position in it. It holds no progress, so loaders may share it."""

    def __init__(self, timeline: Timeline, options: LoaderOptions, columns: list[str], mixup: Mixup | None) -> None:
        self.timeline = timeline
        self.options = options
        self.columns = columns
        self.mixup = mixup

    @abstractmethod
    def open(self, start: Position) -> Pass: ...

    def peek(self, start: Position) -> Pass:
        """Like `open`, without changing what a later `open` gives."""
        return self.open(start)

    def __deepcopy__(self, memo: object) -> "Batches":
        return self
