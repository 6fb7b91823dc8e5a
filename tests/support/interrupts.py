"""Stop a piece of work at each of its file operations in turn, to show that it is a transaction.

    for _ in each_stop(work, how, reset):  # `how` is one of STOPS
        assert the old or the new files are whole
        work()
        assert the new files are whole

`work` runs in a forked child, so a server's threads stay alive in the test's process. A file operation is an open for
writing, a write, a truncation, a sync, a rename, a link, or the making or removal of a file or folder, on any thread.
Calls made from C, such as MindSpore's own, are not seen.
"""

import builtins
import errno
import io
import itertools
import os
import pickle
import signal
import sys
import time
import traceback

from mindcv_data.base.errors import DataError

STOPS = ("interrupt", "error", "kill", "full disk")  # Ctrl-C; one EIO; SIGKILL; ENOSPC from then on
_EVENTS = ("os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.link", "os.symlink", "os.truncate")
_NEED_ROOM = ("open", "write", "mkdir", "sync", "link", "symlink")


class Child:
    """Runs `work` in a forked process."""

    def __init__(self, work):
        self._reader, writer = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                try:
                    outcome = work(), None
                except BaseException:
                    outcome = None, traceback.format_exc()
                os.write(writer, pickle.dumps(outcome))  # it must fit the pipe: 64 KiB
            finally:
                os._exit(0)
        os.close(writer)

    def stops_itself(self):
        """Wait until it is stopped (True) or has ended (False)."""
        return os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code == os.CLD_STOPPED

    def result(self, timeout=60):
        """Wake it and return what `work` did, or None if it was killed. An error or a hang fails the test."""
        os.kill(self.pid, signal.SIGCONT)
        deadline = time.monotonic() + timeout
        while not os.waitpid(self.pid, os.WNOHANG)[0]:
            if time.monotonic() > deadline:
                os.kill(self.pid, signal.SIGKILL)
                os.waitpid(self.pid, 0)
                raise AssertionError("the child hangs")
            time.sleep(0.002)
        with open(self._reader, "rb", 0) as pipe:
            data = pipe.read(2**16)
        value, error = pickle.loads(data) if data else (None, None)
        assert error is None, error
        return value


def watch_files(before):
    """Call `before(kind, *paths)` ahead of each file operation. It cannot be undone: use it in a Child."""

    def audit(event, arguments):
        if event in _EVENTS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            paths = [str(path) for path in arguments[: 2 if event == "os.rename" else 1]]
            if "__pycache__" not in paths[0] and paths[0] != os.devnull:
                before(event.removeprefix("os."), *paths)

    def watched_sync(descriptor):
        number = descriptor if isinstance(descriptor, int) else descriptor.fileno()
        before("sync", os.readlink(f"/proc/self/fd/{number}"))
        real_sync(number)

    def watched_open(*arguments, **options):
        file = real_open(*arguments, **options)
        if file.writable():
            write, name = file.write, str(file.name)
            file.write = lambda data: before("write", name) or write(data)
        return file

    real_sync, real_open = os.fsync, io.open
    os.fsync = os.fdatasync = watched_sync
    builtins.open = io.open = watched_open
    sys.addaudithook(audit)


def file_operations(work):
    """Run `work` to its end in a Child, and list its operations as (kind, path) or ("rename", source, target)."""

    def record():
        operations = []
        watch_files(lambda *operation: operations.append(operation))
        work()
        return operations

    return Child(record).result()


def start_and_stop_at(number, how, work):
    """A Child whose operation `number`, from 0, meets one of STOPS, or "pause" for SIGSTOP.

    Its result is False if `work` had fewer operations. `work` may raise only once it has met a fault.
    """
    turns, met = itertools.count(), []

    def before(kind, *paths):
        if next(turns) == number:
            met.append(kind)
            if how in ("kill", "pause"):
                os.kill(os.getpid(), signal.SIGKILL if how == "kill" else signal.SIGSTOP)
            elif how != "full disk":
                raise KeyboardInterrupt if how == "interrupt" else OSError(errno.EIO, os.strerror(errno.EIO))
        if met and how == "full disk" and kind in _NEED_ROOM:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def run():
        watch_files(before)
        try:
            work()
        except (KeyboardInterrupt, OSError, DataError):
            if not met or how == "pause":
                raise
        return bool(met)

    return Child(run)


def each_stop(work, how, reset):
    """For each operation: call `reset`, run `work` and stop it there, then yield the operation's number."""
    for number in itertools.count():
        reset()
        if start_and_stop_at(number, how, work).result() is False:
            assert number, "the work made no file operation"
            return
        yield number
