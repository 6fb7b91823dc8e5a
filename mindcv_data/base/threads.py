"""An ordered, bounded map on threads that stop with their consumer."""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable
from typing import Any, Generic, TypeVar

from .errors import DataError
from .host import enter_data_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

# A worker finishes its current item first. One that is stuck in a read is left to die with the process.
_JOIN_SECONDS = 2.0
_running: set["_Pool[Any, Any]"] = set()
os.register_at_fork(after_in_child=_running.clear)


class Process:
    """The process in which this was made, for an object that owns threads or locks."""

    def __init__(self) -> None:
        # Kept here because a generator may be closed at shutdown, after the modules have been emptied.
        self._getpid = os.getpid
        self._is_finalizing = sys.is_finalizing
        self._id = os.getpid()

    def has_forked(self) -> bool:
        return self._getpid() != self._id

    def has_lost_threads(self) -> bool:
        """After a fork or at shutdown other threads are gone, and may have taken locks with them."""
        return self.has_forked() or self._is_finalizing()

    def refuse_child(self) -> None:
        if self.has_forked():
            raise DataError(
                "this iterator was started before the process forked, and its threads stayed in the parent. Make a "
                "new iterator in the child."
            )


def join_all(threads: Iterable[threading.Thread]) -> None:
    deadline = time.monotonic() + _JOIN_SECONDS
    for thread in threads:
        if thread is not threading.current_thread():  # the garbage collector can close a pass from a worker
            thread.join(max(0.0, deadline - time.monotonic()))


class _Pool(Generic[Item, Result]):
    """The threads of one `ordered_map`, and the results that wait for their turn."""

    def __init__(self, work: Callable[[Item], Result], items: Iterable[Item], workers: int, ahead: int) -> None:
        self._work = work
        self._items = iter(items)
        self._ahead = ahead
        self._lock = threading.RLock()
        self._room = threading.Condition(self._lock)
        self._ready = threading.Condition(self._lock)
        self._done: dict[int, tuple[Any, BaseException | None]] = {}
        self._started = self._taken = 0
        self._stopped = self._closed = False
        self.process = Process()
        self.threads = [threading.Thread(target=self._run, name="mindcv_data", daemon=True) for _ in range(workers)]

    def _run(self) -> None:
        enter_data_cores()
        while True:
            with self._lock:
                self._room.wait_for(lambda: self._stopped or self._started - self._taken < self._ahead)
                if self._stopped:
                    return
                turn = self._started
                self._started += 1
                try:
                    item = next(self._items)
                except BaseException as error:  # StopIteration too: the consumer meets it in its turn
                    self._stopped = True
                    self._room.notify_all()
                    self._finish(turn, None, error)
                    return
            try:
                self._finish(turn, self._work(item), None)
            except StopIteration as error:
                self._finish(turn, None, RuntimeError(f"a transform raised {error!r}"))
            except BaseException as error:
                self._finish(turn, None, error)
            del item  # an idle worker must not keep a batch alive

    def _finish(self, turn: int, result: Any, error: BaseException | None) -> None:
        with self._lock:
            self._done[turn] = (result, error)
            if turn == self._taken:
                self._ready.notify()

    def __iter__(self) -> "_Pool[Item, Result]":
        return self

    def __next__(self) -> Result:
        self.process.refuse_child()
        with self._lock:
            self._ready.wait_for(lambda: self._closed or self._taken in self._done)
            if self._closed:  # at exit, with one of MindSpore's threads still asking
                raise RuntimeError("the interpreter is shutting down")
            result, error = self._done.pop(self._taken)
            self._taken += 1
            self._room.notify()
        if error is not None:
            raise error
        return result

    def stop(self) -> None:
        with self._lock:
            self._stopped = self._closed = True
            self._room.notify_all()
            self._ready.notify_all()


def ordered_map(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int,
    ahead: int | None = None,
    on_stop: Callable[[], None] = lambda: None,
) -> Generator[Result, None, None]:
    """Yield `work(item)` in order, with at most `ahead` items started and not yet taken.

    An error is raised in its item's turn. Closing the generator calls `on_stop`, which should wake any worker that
    waits, and then joins the threads. Unlike an executor's, they never hold up the interpreter's exit. In a
    forked child, an inherited generator raises, and closing it does nothing.
    """
    pool = _Pool(work, items, workers, ahead or 4 * workers)
    _running.add(pool)
    try:
        for thread in pool.threads:
            thread.start()
        yield from pool
    finally:
        if not pool.process.has_lost_threads():
            pool.stop()
            on_stop()
            if pool in _running:
                _running.discard(pool)
                join_all(thread for thread in pool.threads if thread.ident)


@atexit.register
def _stop_all() -> None:
    # A thread that returns from OpenCV while the interpreter shuts down aborts the process.
    pools = list(_running)
    _running.clear()
    for pool in pools:
        pool.stop()
    join_all(thread for pool in pools for thread in pool.threads if thread.ident)
