"""The trainer's hold on a fork server."""

import contextlib
import os
import signal
import subprocess
import sys
import weakref
from typing import Any

from ...base.threads import Process
from .channel import Attached, Channel, Mappings
from .job import Job
from .lending import Loans
from .messages import Dismiss, Fork
from .reports import Raised

# With `-c`, the script is not run again, and so needs no `__main__` guard.
_MAIN = (
    "import sys; sys.path[:] = sys.argv[3:]; from mindcv_data.batching.workers.fork_server import serve; "
    "serve(*map(int, sys.argv[1:3]))"
)
_EXIT_SECONDS = 1.0


class Crew:
    """A dispatcher and its workers, as the trainer knows them."""

    def __init__(self, control: Channel) -> None:
        self.control = control
        self.mappings: Mappings = {}
        self.loans = Loans()


class ServerHandle:
    """The server ends when this is dropped. A request raises Hangup if the server has died."""

    def __init__(self, job: Job) -> None:
        if getattr(sys, "frozen", False) or not sys.executable:
            raise OSError("this program has no Python interpreter to start")
        self._channel, other_end = Channel.pair()
        with other_end:
            flags = ["-u", "-X", f"utf8={sys.flags.utf8_mode}"]
            arguments = [str(os.getpid()), str(other_end.fileno()), *job.surroundings.path]
            # In a session of its own, Ctrl-C does not reach it.
            self._child = subprocess.Popen(
                [sys.executable, *flags, "-c", _MAIN, *arguments],
                stdin=subprocess.DEVNULL,
                env=job.surroundings.environment,
                pass_fds=[other_end.fileno()],
                start_new_session=True,
            )
        self.close = weakref.finalize(self, _end, self._child, self._channel, Process())

    def load(self, job: Job) -> None:
        self._channel.send(job.surroundings)
        self._channel.send_packed(job.data, job.files)
        self._answer()

    def fork(self) -> Crew:
        control, other_end = Channel.pair()
        with other_end:
            self._channel.send(Fork(Attached(other_end)))
        self._answer()
        return Crew(control)

    def dismiss(self) -> list[int]:
        """Ends the crew, and returns its exit codes."""
        self._channel.send(Dismiss())
        return self._answer()

    def kill(self) -> int:
        """Ends the server in whatever it is doing, and returns its exit code."""
        _kill(self._child)
        self.close()
        return self._child.returncode

    def _answer(self) -> Any:
        answer = self._channel.receive()
        if isinstance(answer, Raised):
            raise answer.error()
        return answer


def _end(child: subprocess.Popen[bytes], channel: Channel, owner: Process) -> None:
    """Given the time, the server waits for its crew. A container may have no init process to do that."""
    if owner.has_forked():
        return
    channel.hang_up()
    try:
        child.wait(_EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        _kill(child)


def _kill(child: subprocess.Popen[bytes]) -> None:
    if child.returncode is None:  # until it is waited for, no other process can have its number
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
