"""A loader's worker processes, as the trainer uses them. Its thread only waits for one message a batch."""

import collections
import contextlib
import logging
import signal
import threading
from collections.abc import Generator, Iterator

import numpy as np

from ...base.errors import DataError, listing
from ...base.threads import Process
from ...sampling.schedule import Position
from ..making import BatchMaker
from ..rows import Rows
from .channel import Attached, Channel, Hangup
from .job import Job, UsersCode, pack_job
from .messages import Died, Logged, Made, Open
from .reports import Raised
from .server_handle import Crew, ServerHandle

_MOST_CRASHES = 2
_MOST_KILLS = 5
_MOST_NAMED = 72  # samples, which is a whole task
_NO_CRASH = (0, -signal.SIGKILL, -signal.SIGTERM)  # as exit codes

_log = logging.getLogger("mindcv_data")


class NotStarted(DataError):
    """The workers cannot be started, or cannot be sent the job."""


class WorkersKeepDying(DataError):
    """Whoever makes some rows dies of it."""


class Team:
    """It keeps a crew from pass to pass, for as long as the job stays the same. Several passes may share it."""

    def __init__(self, maker: BatchMaker) -> None:
        self.process = Process()
        self.has_delivered = False
        self._maker = maker
        self._server: ServerHandle | None = None
        self._crew: Crew | None = None
        self._identity: int | None = None  # of the job that the server holds
        self._lock = threading.RLock()

    def made(self, start: Position) -> Generator[Made, None, None]:
        """The batches from a position to the end of its epoch. After a death, a new crew goes on with the same ones."""
        timeline = self._maker.rank_samples
        steps = timeline.steps_left(start)
        step = 0
        deaths: dict[range | int, list[int]] = collections.defaultdict(list)
        crew = self._crew_for(self._job())
        while step < steps:
            with contextlib.closing(self._messages(crew, timeline.advance(start, step))) as messages:
                while step < steps and isinstance(message := next(messages), Made):
                    step += 1
                    self.has_delivered = True
                    yield message
                    self.process.refuse_child()
            if isinstance(message, Raised):
                raise message.error()
            if isinstance(message, Died):
                if (code := self._dismiss(crew)) is not None:
                    codes = deaths[step if message.rows is None else message.rows.positions]
                    codes.append(code)
                    self._refuse_too_many(codes, message.rows, timeline.advance(start, step))
                crew = self._crew_for(None)

    def _messages(self, crew: Crew, start: Position) -> Generator[Made | Raised | Died, None, None]:
        channel, other_end = Channel.pair(crew.mappings)
        try:
            with other_end, contextlib.suppress(Hangup):  # which the first message will show too
                crew.control.send(Open(start, Attached(other_end)))
            while True:
                yield _next_message(crew, channel)
        finally:
            if not self.process.has_lost_threads():
                channel.hang_up()

    # The server

    def _job(self) -> Job:
        try:
            return pack_job(self._maker)
        except UsersCode:
            raise
        except Exception as error:  # pickling a user's object can raise anything
            raise NotStarted(f"the data cannot be sent to them ({error})") from None

    def _crew_for(self, job: Job | None) -> Crew:
        """None stands for the job that the server already holds."""
        with self._lock:
            if job and (job.identity is None or job.identity != self._identity):
                self._dismiss(self._crew)
            elif self._server:
                job = None
            for _ in range(_MOST_KILLS):
                with contextlib.suppress(Hangup), self._asking():
                    self._crew = self._crew or self._new_crew(job)
                    return self._crew
            raise NotStarted(f"their process has ended {_MOST_KILLS} times while it started")

    def _new_crew(self, job: Job | None) -> Crew:
        if self._server is None:
            job = job or self._job()
            self._server = ServerHandle(job)
        elif not self._server.close.alive:  # at exit, with one of MindSpore's threads still asking
            raise RuntimeError("the interpreter is shutting down")
        if job:
            self._server.load(job)
            self._identity = job.identity
        return self._server.fork()

    def _dismiss(self, crew: Crew | None) -> int | None:
        """Ends a crew, and returns the exit code that tells most. None if another pass has ended it already."""
        with self._lock:
            if crew is None or crew is not self._crew or self._server is None:
                return None
            self._crew = None
            codes = []
            if self._server.close.alive:
                with contextlib.suppress(Hangup), self._asking():
                    codes = self._server.dismiss()
            return next((code for code in codes if code not in _NO_CRASH), -signal.SIGKILL)

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        """After any fault, even Ctrl-C, the server may be halfway through a message, and so it is not used again."""
        try:
            yield
        except BaseException as error:
            server, self._server = self._server, None
            code = server.kill() if server else 0
            if not isinstance(error, Exception) or (isinstance(error, Hangup) and code <= 0):
                raise
            why = f"their interpreter has exited with the code {code}" if isinstance(error, Hangup) else repr(error)
            raise NotStarted(f"they do not start ({why})") from None

    def _refuse_too_many(self, codes: list[int], rows: Rows | None, place: Position) -> None:
        crashes = [code for code in codes if code not in _NO_CRASH]
        if len(crashes) < _MOST_CRASHES and len(codes) < _MOST_KILLS:
            return
        maker = self._maker
        rows = rows or maker.rows(place)[: maker.options.batch_size]
        names = listing(map(maker.source.locate, np.unique(rows.all_samples()).tolist()), _MOST_NAMED)
        if len(crashes) < _MOST_CRASHES:
            raise WorkersKeepDying(
                f"a worker process has been killed {len(codes)} times while it made {names}. The host may be out of "
                "memory: lower num_parallel_workers or batch_size, and look for a huge image among these."
            )
        how = signal.strsignal(-crashes[-1]) if crashes[-1] < 0 else f"exit code {crashes[-1]}"
        raise WorkersKeepDying(
            f"{len(crashes)} worker processes have crashed ({how}) while they made {names}. Check these files, and any "
            "code of your own that runs on them. batch_size=1 tells which it is."
        )


def _next_message(crew: Crew, channel: Channel) -> Made | Raised | Died:
    try:
        while isinstance(message := channel.receive(), Logged):
            _log.log(message.level, "%s", message.text)
        if isinstance(message, Made):
            message = crew.loans.accept(message)
            channel.send(crew.loans.returned())
        return message
    except Hangup:
        return Died(None)
