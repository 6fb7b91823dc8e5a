"""Chooses, for each pass, whether threads or worker processes make the batches."""

import collections
import contextlib
import os
import warnings
from collections.abc import Generator
from typing import Any

from ..base import checks
from ..base.errors import DataWarning, printable
from ..sampling.schedule import Position
from .batches import Batches, Pass
from .buffers import BufferPool
from .failures import Failures
from .making import BatchMaker, Making
from .workers.job import UsersCode
from .workers.messages import Made
from .workers.team import NotStarted, Team, WorkersKeepDying

_VARIABLE = "MINDCV_DATA_WORKERS"
_FEWEST_ROWS_FOR_PROCESSES = 256

Stream = Generator[Made, None, None]


class OwnBatches(Batches):
    """The usual Batches: of one of our datasets, with operations that need no engine."""

    def __init__(self, maker: BatchMaker) -> None:
        super().__init__(maker.rank_samples, maker.options, maker.collation.columns, maker.collation.mixup)
        self.maker = maker
        self._pools: dict[str, BufferPool] = collections.defaultdict(BufferPool)
        self._team: Team | None = None
        self._stays_on_threads = False

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnBatches, (self.maker,)

    def open(self, start: Position) -> Pass:
        may_use_processes = self._may_use_processes() and self.timeline.steps_left(start)
        return self._handed_over(self._in_processes(start) if may_use_processes else self._on_threads(start), start)

    def peek(self, start: Position) -> Pass:
        return self._handed_over(self._on_threads(start), start)

    def _handed_over(self, stream: Stream, start: Position) -> Pass:
        failures = Failures(self.maker.rank_samples)
        steps = self.timeline.steps_left(start)
        step = 0
        with contextlib.closing(stream):
            for made in stream:
                made.warn()
                failures.report(made.failures)
                for batch in made.batches:
                    step += 1
                    if batch is not None:
                        yield batch, start.next_epoch() if step == steps else self.timeline.advance(start, step)

    def _may_use_processes(self) -> bool:
        maker = self.maker
        wanted = checks.choice(_VARIABLE, os.environ.get(_VARIABLE) or "auto", ("auto", "threads", "processes"))
        if wanted == "threads" or self._stays_on_threads or maker.fills_arrays:
            return False
        if self.options.python_multiprocessing:
            return True
        is_worth_it = (
            wanted == "processes" or len(maker.rank_samples.schedule.positions()) >= _FEWEST_ROWS_FOR_PROCESSES
        )
        return is_worth_it and maker.program.all_ours and not maker.collation.label_ops

    def _on_threads(self, start: Position) -> Stream:
        with contextlib.closing(Making(self.maker, start, self._pools, bytearray(1)).buffers()) as buffers:
            for buffer in buffers:
                yield Made(buffer.batches, buffer.whole.failures)

    def _in_processes(self, start: Position) -> Stream:
        """Threads take over if the processes fail before they have ever made a batch, as in-process files make them."""
        if self._team is None or self._team.process.has_forked():
            self._team = Team(self.maker)
        team = self._team
        with contextlib.closing(team.made(start)) as stream:
            try:
                first = [next(stream)]
            except Exception as error:
                is_the_datas = team.has_delivered and not isinstance(error, UsersCode | NotStarted)
                if is_the_datas or isinstance(error, WorkersKeepDying):
                    raise
                fault = None if isinstance(error, UsersCode) else str(error) or repr(error)
            else:
                yield first.pop()
                yield from stream
                return
        self._team = None
        yield from self._taking_over(start, fault)

    def _taking_over(self, start: Position, fault: str | None) -> Stream:
        """An error that threads meet too is the data's own, and is raised from here."""
        with contextlib.closing(self._on_threads(start)) as stream:
            for made in stream:
                if fault and not self._stays_on_threads:
                    message = (
                        f"threads make this loader's batches, which is slower beside a busy trainer, since worker "
                        f"processes cannot: {fault.rstrip('.')}. Set {_VARIABLE}=threads if that is meant."
                    )
                    warnings.warn(printable(message), DataWarning, stacklevel=1)
                self._stays_on_threads = True
                yield made
