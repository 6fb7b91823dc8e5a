"""A worker process, which fills one task after another."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...base.shared_memory import segment_of
from ..filling import ArrayFiller, Filler
from ..making import BatchMaker
from .channel import Channel
from .messages import SMALLEST_SHARED_BYTES, Borrow, Claim, Fill, Filled
from .reports import Raised, Warned, divert_warnings
from .seeding import Generators


class Worker:
    """It opens no block itself, and so each is fetched, inflated and checked once for a rank."""

    def __init__(self, dispatcher: Channel, maker: BatchMaker, generators: Generators | None) -> None:
        self._dispatcher = dispatcher
        self._maker = maker
        self._generators = generators
        self._reader = maker.rank_samples.reader(np.empty(0, np.int64))
        for number, blocks in enumerate(self._reader.blocks):
            blocks.lender = functools.partial(self._borrow, number)
        self._last: tuple[int, Filler | ArrayFiller] | None = None  # a pass's number, and its filler
        self._warnings: list[Warned] = []

    def run(self) -> None:
        divert_warnings(self._warnings.append)
        while True:
            self._dispatcher.send(self._filled(self._dispatcher.receive()))
            self._warnings.clear()

    def _filled(self, order: Fill) -> Filled:
        task = order.task
        raised = None
        try:
            self._fill(order)
        except BaseException as error:
            raised = Raised.of(error)
        unshared = {name: values for name, values in order.columns.items() if not segment_of(values)}
        return Filled(task.valid, task.targets, unshared, task.failures, self._warnings, raised)

    def _fill(self, order: Fill) -> None:
        task = order.task
        if self._last is None or self._last[0] != order.pass_number:
            self._last = order.pass_number, self._maker.filler(task.rows.epoch, self._reader.read, order.stop_flag)
        filler = self._last[1]

        def claim(part: slice, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
            if name not in order.columns:
                order.columns[name] = self._column(len(task.rows), Claim(name, shape, dtype))
            return order.columns[name][:, part]

        if self._generators is None:
            filler.fill(task, functools.partial(claim, slice(None)))
            return
        for row, key in enumerate(task.keys.tolist()):
            self._generators.seed(key)
            filler.fill(task[row : row + 1], functools.partial(claim, slice(row, row + 1)))

    def _column(self, rows: int, claim: Claim) -> np.ndarray:
        parts = self._maker.program.parts
        row_bytes = math.prod(claim.shape) * np.dtype(claim.dtype).itemsize
        if parts * self._maker.options.batch_size * row_bytes < SMALLEST_SHARED_BYTES:
            return np.empty((parts, rows, *claim.shape), claim.dtype)
        return self._ask(claim)

    def _borrow(self, reader: int, wanted: Any, again: bool) -> Any:
        return self._ask(Borrow(reader, wanted, again))

    def _ask(self, question: Claim | Borrow) -> Any:
        self._dispatcher.send(question)
        answer = self._dispatcher.receive()
        if isinstance(answer, Raised):
            raise answer.error()
        return answer
