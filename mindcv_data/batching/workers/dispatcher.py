"""The process that runs a loader's passes. Its threads hand their tasks to the workers, and only wait."""

import collections
import contextlib
import functools
import itertools
import logging
import queue
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...base.shared_memory import segment_of, shared_bytes
from ...sampling.draws import derive_key
from ...sampling.schedule import Position
from ..buffers import BatchBuffer, BufferPool
from ..filling import fitting_column
from ..making import BatchMaker, Making
from .channel import Channel, Hangup
from .messages import SMALLEST_SHARED_BYTES, Borrow, Claim, Died, Fill, Filled, Logged, Made, Returned
from .reports import Raised, Warned, divert_warnings
from .seeding import Generators

# Each task costs this one process a few messages, and so they are larger than those of threads.
_BATCHES_AT_WORK = 2
_FEWEST_ROWS_A_TASK = 6


def _allocate(size: int) -> np.ndarray:
    return shared_bytes(size) if size >= SMALLEST_SHARED_BYTES else np.empty(size, np.uint8)


class _Ending(Exception):
    """What ends a pass. It is raised in its task's turn, so that the batches before it are still handed over."""

    def __init__(self, message: Died | Raised) -> None:
        self.message = message


class Dispatcher(logging.Handler):
    """It is also the handler of this process's log, whose lines it sends to the trainer."""

    def __init__(self, workers: Sequence[Channel], maker: BatchMaker, generators: Generators | None) -> None:
        super().__init__()
        self.maker = maker
        self.generators = generators
        self.seeding = threading.Lock()
        self.pools: dict[str, BufferPool] = collections.defaultdict(functools.partial(BufferPool, _allocate))
        self.numbers = itertools.count()
        self.idle: queue.SimpleQueue[Channel] = queue.SimpleQueue()
        for worker in workers:
            worker.is_the_only = True
            self.idle.put(worker)
        self._passes: list[Channel] = []
        self._lent: dict[tuple[int, int], np.ndarray] = {}  # by the batch's number and the column's place
        self._warnings: collections.deque[Warned] = collections.deque()

    def run(self, trainer: Channel) -> None:
        divert_warnings(self._warnings.append)
        logging.getLogger("mindcv_data").addHandler(self)
        while True:
            start, socket = trainer.receive()
            threading.Thread(target=self._serve, args=(start, Channel.over(socket))).start()

    def emit(self, record: logging.LogRecord) -> None:
        for trainer in self._passes[-1:]:
            with contextlib.suppress(Hangup):
                trainer.send(Logged(record.levelno, record.getMessage()))

    def _serve(self, start: Position, trainer: Channel) -> None:
        self._passes.append(trainer)
        try:
            with contextlib.suppress(Hangup):
                if ending := self._send_batches(start, trainer):
                    trainer.send(ending)
        finally:
            self._passes.remove(trainer)
            trainer.hang_up()

    def _send_batches(self, start: Position, trainer: Channel) -> Died | Raised | None:
        try:
            making = _RemoteMaking(self, start)
            answers: queue.SimpleQueue[bool] = queue.SimpleQueue()
            threading.Thread(target=self._listen, args=(trainer, answers, making)).start()
            with contextlib.closing(making.buffers()) as buffers:
                for buffer in buffers:
                    if making.stop_flag[0] or not self._lend(buffer, trainer, answers):
                        break
        except _Ending as ending:
            return ending.message
        except BaseException as error:
            return Raised.of(error)
        return None

    def _lend(self, buffer: BatchBuffer, trainer: Channel, answers: "queue.SimpleQueue[bool]") -> bool:
        """Sends a batch, and waits until the trainer has taken it. False if it never will."""
        number = next(self.numbers)
        (batch,) = buffer.batches
        shared = {(number, place): column for place, column in enumerate(batch or ()) if segment_of(column)}
        self._lent.update(shared)
        own_warnings = [self._warnings.popleft() for _ in range(len(self._warnings))]
        with contextlib.suppress(Hangup):
            trainer.send(Made(buffer.batches, buffer.whole.failures, buffer.warnings + own_warnings, number))
        if answers.get():
            return True
        for key in shared:
            self._lent.pop(key, None)
        return False

    def _listen(self, trainer: Channel, answers: "queue.SimpleQueue[bool]", making: Making) -> None:
        with contextlib.suppress(Hangup):
            while True:
                for returned in trainer.receive():
                    self._take_back(returned)
                answers.put(True)
        making.stop()
        answers.put(False)

    def _take_back(self, returned: Returned) -> None:
        column = self._lent.pop((returned.number, returned.place), None)
        if column is not None and not returned.is_reusable and (segment := segment_of(column)):
            segment.is_spent = True


class _RemoteMaking(Making):
    """A pass whose tasks are filled by the workers."""

    def __init__(self, dispatcher: Dispatcher, start: Position) -> None:
        super().__init__(dispatcher.maker, start, dispatcher.pools, shared_bytes(1))
        self.task_rows = max(self.maker.task_rows_for(_BATCHES_AT_WORK), _FEWEST_ROWS_A_TASK)
        self._dispatcher = dispatcher
        self._number = next(dispatcher.numbers)

    def fill(self, buffer: BatchBuffer, part: slice) -> None:
        task = buffer.whole[part]
        claimed = {name: values[:, part] for name, values in buffer.of_views.copy().items() if segment_of(values)}
        worker = self._dispatcher.idle.get()
        try:
            worker.send(Fill(replace(task, failures=[]), claimed, self.stop_flag, self._number))
            while not isinstance(message := worker.receive(), Filled):
                worker.send(self._answer(message, buffer, part))
        except Hangup:
            raise _Ending(Died(task.rows)) from None
        finally:
            self._dispatcher.idle.put(worker)
        if message.error:
            raise _Ending(message.error)
        task.valid[:] = message.valid
        task.failures.extend(message.failures)
        buffer.warnings += message.warnings
        for name, values in message.targets.items():
            task.targets[name][:] = values
        claim = functools.partial(buffer.claim, part)
        first = task.rows.source_indices.item(0)
        for name, values in message.columns.items():
            fitting_column(claim, self.maker.source, first, name, values.shape[2:], values.dtype)[...] = values

    def _answer(self, question: Claim | Borrow, buffer: BatchBuffer, part: slice) -> Any:
        try:
            if isinstance(question, Claim):
                return buffer.claim(part, *question)
            return self.reader.blocks[question.reader].lend(question.wanted, question.again)
        except Exception as error:
            return Raised.of(error)

    def collate(self, buffer: BatchBuffer) -> None:
        generators = self._dispatcher.generators
        if generators is None or not self.maker.collation.label_ops:
            return super().collate(buffer)
        with self._dispatcher.seeding:
            generators.seed(derive_key("labels", buffer.whole.keys.item(0)))
            return super().collate(buffer)
