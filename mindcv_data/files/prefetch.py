"""Which blocks are open: those that a known order needs now and next, or else those read last."""

import collections
import contextlib
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from ..base.errors import CorruptDataError, DataError, DownloadError
from ..base.threads import Process, join_all
from . import cache
from .base import ReadAt
from .blocks import Record
from .open_blocks import OpenBlock, Place, Truncated, read_records
from .stores import Store
from .waits import waiting_for

Result = TypeVar("Result")
Row = tuple[int, int]  # a block's number, and a row in it
Lend = Callable[[Sequence[Row], bool], list[Place]]

_FETCHERS = 4
_MOST_LENT = 128  # records at a time, since a message to another process can carry only 253 files
_REOPENINGS = 20
_MOST_RECENT = 40  # more than the widest shuffle window


class BlockReader(ABC):
    """Reads records from the blocks of a Store, keeping some of the blocks open."""

    _gives_up = False  # whether a block that failed when it was needed is never tried again
    lender: Lend | None = None  # in a worker process, the `lend` of the reader that has the blocks

    def __init__(self, store: Store) -> None:
        self._store = store
        self._cached = store.cached
        self._open: dict[int, OpenBlock] = {}
        self._opening: dict[int, threading.Lock] = collections.defaultdict(threading.Lock)
        self._changed = threading.Condition()
        self._cancel = threading.Event()
        self._failures: dict[int, tuple[float, type[DataError], str]] = {}  # until when each holds, and what it was
        self._process = Process()

    @abstractmethod
    def _after_fork(self) -> None: ...

    @abstractmethod
    def _used(self, number: int, block: OpenBlock) -> None: ...

    def _is_wanted(self, number: int) -> bool:
        return True

    def read(self, wanted: Sequence[Row]) -> list[Record]:
        records: list[Record] = []
        lend = self.lender or self.lend
        while len(records) < len(wanted):
            rest = wanted[len(records) : len(records) + _MOST_LENT]
            places = lend(rest, False)
            try:
                records += read_records(places)
            except Truncated:
                records += [self._read_again(lend, row) for row in rest[: len(places)]]
            del places  # which hold their blocks in the cache
        return records

    def lend(self, wanted: Sequence[Row], again: bool) -> list[Place]:
        """The places of the first record, and of those after it that need no waiting while their blocks are held.

        `again` says that these have been lent and counted before, and could not be read.
        """
        first = self._block(wanted[0][0], again)
        places: list[Place] = []
        with self._changed:
            for number, row in wanted:
                block = self._open.get(number) if places else first
                if block is None:
                    break
                places.append(block.place(row))
                if not again:
                    self._used(number, block)
        return places

    def with_bytes(self, number: int, work: Callable[[ReadAt], Result]) -> Result:
        return self._insisting(number, lambda: work(self._block(number, again=True).content.read_at))

    def _read_again(self, lend: Lend, row: Row) -> Record:
        return self._insisting(row[0], lambda: read_records(lend([row], True))[0])

    def _block(self, number: int, again: bool) -> OpenBlock:
        def attempt() -> OpenBlock:
            with waiting_for(self._show(number)):
                if block := self._get(number, ahead=False):
                    return block
            raise Truncated

        if self._process.has_forked():
            self._after_fork()
        with self._changed:
            if again and number in self._open and self._open[number].is_lost():
                del self._open[number]
        return self._open.get(number) or self._insisting(number, attempt)

    def _insisting(self, number: int, attempt: Callable[[], Result]) -> Result:
        for _ in range(_REOPENINGS):
            with contextlib.suppress(Truncated):
                return attempt()
        raise CorruptDataError(
            f"{self._show(number)} keeps vanishing while it is read. If it is cached, raise cache_limit."
        )

    def _show(self, number: int) -> str:
        return self._store.listing.files.show(self._store.listing.blocks[number].stored_name)

    def _get(self, number: int, ahead: bool) -> OpenBlock | None:
        asked = time.monotonic()
        with self._changed:
            opening = self._opening[number]
        with opening:  # its holder has deadlines of its own
            block = self._open.get(number)
            if block is None and (self._is_wanted(number) or not ahead):
                until, kind, why = self._failures.get(number, (asked, DataError, ""))
                if until > asked:  # or each waiting thread would sit out the outage again
                    raise kind(why)
                try:
                    block = self._store.open(number, self._cancel, ahead)
                except (DownloadError, CorruptDataError) as error:
                    final = self._gives_up and not ahead
                    self._failures[number] = math.inf if final else time.monotonic(), type(error), str(error)
                    raise
                with self._changed:
                    if block and self._is_wanted(number) and not self._cancel.is_set():
                        self._open[number] = block
            return block


class RandomReader(BlockReader):
    """Serves any order. It holds nothing against eviction, as it never learns when its user is done."""

    def __reduce__(self) -> tuple[type, tuple[Store]]:
        return RandomReader, (self._store,)

    def _after_fork(self) -> None:
        BlockReader.__init__(self, self._store)  # the parent's threads may hold the locks, and its files stay with it

    def _used(self, number: int, block: OpenBlock) -> None:
        if self._cached:
            cache.release(block.content.file)
        self._open[number] = self._open.pop(number, block)
        while len(self._open) > _MOST_RECENT:
            del self._open[next(iter(self._open))]


class PassReader(BlockReader):
    """Serves each sample of one order once. It opens blocks ahead of need, and drops each after its last sample."""

    _gives_up = True

    def __init__(self, store: Store, numbers: np.ndarray) -> None:
        super().__init__(store)
        used, firsts, counts = np.unique(numbers, return_index=True, return_counts=True)
        lasts = len(numbers) - 1 - np.unique(numbers[::-1], return_index=True)[1]
        at_once = (np.arange(1, len(used) + 1) - np.searchsorted(np.sort(lasts), np.sort(firsts))).max(initial=0)
        self._left = dict(zip(used.tolist(), counts.tolist(), strict=True))
        self._coming = collections.deque(used[np.argsort(firsts)].tolist())
        self._unread = set(self._coming)
        self._fetching: set[int] = set()
        self._most_open = int(at_once) + (max(int(at_once), 1) if self._cached else 1)
        fetchers = min(_FETCHERS if self._cached else 1, len(used))
        self._threads = [threading.Thread(target=self._fetch, name="mindcv_data", daemon=True) for _ in range(fetchers)]
        for thread in self._threads:
            thread.start()

    def _after_fork(self) -> None:
        self._process.refuse_child()

    def close(self) -> None:
        if self._process.has_lost_threads():
            return
        with self._changed:
            self._cancel.set()
            self._open.clear()
            self._changed.notify_all()
        threads = self._threads
        self._threads = []
        join_all(threads)

    def _is_wanted(self, number: int) -> bool:
        return self._left[number] > 0

    def _used(self, number: int, block: OpenBlock) -> None:
        if number in self._unread:
            self._unread.remove(number)
            if self._cached:
                cache.mark_read(block.content.file)
        self._left[number] -= 1
        if not self._left[number]:
            self._open.pop(number, None)
            self._changed.notify_all()

    def _may_go_on(self) -> bool:
        return self._cancel.is_set() or len(self._fetching | self._open.keys()) < self._most_open

    def _fetch(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(self._may_go_on)
                if self._cancel.is_set() or not self._coming:
                    return
                number = self._coming.popleft()
                self._fetching.add(number)
            # Whoever needs the block meets the same fault, in its turn.
            with contextlib.suppress(Exception):
                while number in self._unread and not self._get(number, ahead=True) and not self._cancel.wait(0.05):
                    pass
            with self._changed:
                self._fetching.remove(number)
                self._changed.notify_all()
