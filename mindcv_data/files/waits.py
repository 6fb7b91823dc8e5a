"""Say what a long wait is for: one line in ten seconds, however many threads are waiting."""

import contextlib
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ..base.errors import printable

NOTICE_SECONDS = 10.0

_log = logging.getLogger("mindcv_data")
_waits: set["Wait"] = set()
_last_notice = -math.inf
os.register_at_fork(after_in_child=_waits.clear)


@dataclass(eq=False)
class Wait:
    """Something that a thread is waiting for, to be reported if it takes long."""

    what: str
    background: bool  # nobody is held up yet, so it is mentioned only once it has a cause
    cause: str = ""
    since: float = field(default_factory=time.monotonic)


@contextlib.contextmanager
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call `action` at this interval, on another thread, until the block ends."""
    ended = threading.Event()

    def run() -> None:
        while not ended.wait(seconds):
            action()

    threading.Thread(target=run, name="mindcv_data-timer", daemon=True).start()
    try:
        yield
    finally:
        ended.set()


@contextlib.contextmanager
def waiting_for(what: str, background: bool = False) -> Iterator[Wait]:
    wait = Wait(what, background)
    try:
        _waits.add(wait)
        with repeating(_give_notice, NOTICE_SECONDS / 10):
            yield wait
    finally:
        _waits.discard(wait)


def _give_notice() -> None:
    global _last_notice
    waits = [wait for wait in _waits.copy() if wait.cause or not wait.background]
    now = time.monotonic()
    if waits and now - max(_last_notice, min(wait.since for wait in waits)) >= NOTICE_SECONDS:
        _last_notice = now
        wait = min(waits, key=lambda wait: (not wait.cause, wait.since))
        cause = f": {wait.cause}" if wait.cause else ""
        _log.warning("mindcv_data has waited %.0f s for %s.", now - wait.since, printable(wait.what + cause))
