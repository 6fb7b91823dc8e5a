"""The fork server's own side: a new interpreter that holds a job, and forks crews for it."""

import contextlib
import functools
import gc
import os
import signal
import socket
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import psutil

from ..making import BatchMaker
from .channel import Channel, Hangup
from .dispatcher import Dispatcher
from .messages import Fork, Surroundings
from .reports import Raised
from .seeding import Generators
from .worker import Worker

_WATCH_SECONDS = 0.2


def serve(trainer: int, descriptor: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # or else there would be no exit codes
    warnings.simplefilter("ignore")  # the trainer has had those of importing
    cv2.setNumThreads(1)
    os.set_inheritable(descriptor, False)
    _end_with(trainer)
    server = _ForkServer(Channel(socket.socket(fileno=descriptor)))
    try:
        with contextlib.suppress(Hangup):
            server.run()
    finally:
        server.dismiss()
    _end_all()


class _ForkServer:
    """It lasts as long as its loader, so that a user's modules are imported once."""

    def __init__(self, trainer: Channel) -> None:
        self._trainer = trainer
        self._maker: BatchMaker | None = None
        self._generators: Generators | None = None
        self._crew: list[int] = []

    def run(self) -> None:
        while True:
            request = self._trainer.receive()
            if isinstance(request, Surroundings):
                self._trainer.send(_attempt(self._load, request))
            elif isinstance(request, Fork):
                self._trainer.send(_attempt(self._fork_crew, Channel.over(request.socket)))
            else:
                self._trainer.send(self.dismiss())

    def dismiss(self) -> list[int]:
        crew, self._crew = self._crew, []
        for child in crew:
            os.kill(child, signal.SIGKILL)
        return [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in crew]

    def _load(self, surroundings: Surroundings) -> None:
        self._maker = self._generators = None
        gc.unfreeze()
        gc.collect()
        sys.path[:] = surroundings.path
        os.environ.clear()
        os.environ.update(surroundings.environment)
        os.chdir(surroundings.folder)
        if surroundings.cores:
            os.sched_setaffinity(0, surroundings.cores)
        self._maker, has_users_code = self._trainer.receive()
        self._generators = Generators() if has_users_code else None
        gc.freeze()  # a collection in a child would write to every object's page, and so copy it

    def _fork_crew(self, control: Channel) -> None:
        maker = self._maker
        assert maker
        server = os.getpid()
        workers: list[Channel] = []

        def work(end: socket.socket) -> None:
            Worker(Channel(end), maker, self._generators).run()

        def dispatch() -> None:
            _end_with(server)
            Dispatcher(workers, maker, self._generators).run(control)

        for _ in range(maker.options.workers):
            channel, other_end = Channel.pair()
            workers.append(channel)
            with other_end:
                self._fork(functools.partial(work, other_end), [control, *workers])
        self._fork(dispatch, [])

    def _fork(self, main: Callable[[], None], not_its_own: Sequence[Channel]) -> None:
        """A child closes the channels of others, whose deaths would else go unnoticed."""
        if child := os.fork():
            self._crew.append(child)
            return
        code = 1
        try:
            for channel in (self._trainer, *not_its_own):
                channel.socket.close()
            if self._generators:
                _reopen_files()
            main()
        except Hangup:
            code = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)


def _attempt(action: Callable[[Any], None], argument: object) -> Raised | None:
    try:
        action(argument)
    except Exception as error:
        return Raised.of(error)
    return None


def _reopen_files() -> None:
    """A file that a user's module has opened for reading would share its offset with all the workers."""
    for file in psutil.Process().open_files():
        if getattr(file, "mode", None) in ("r", "r+"):
            with contextlib.suppress(OSError):
                own = os.open(file.path, file.flags & os.O_ACCMODE)
                os.lseek(own, file.position, os.SEEK_SET)
                os.dup2(own, file.fd, inheritable=False)
                os.close(own)


def _end_with(parent: int) -> None:
    """Watches the parent's pid, since its other children may keep its sockets open."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
        _end_all()

    threading.Thread(target=watch, daemon=True).start()


def _end_all() -> None:
    """The server leads a process group, which has its crew and whatever a user's code has started."""
    os.killpg(0, signal.SIGKILL)
