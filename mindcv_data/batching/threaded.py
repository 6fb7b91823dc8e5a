"""Batches from our own threads: an epoch is cut into tasks, which threads fill and the caller takes in order."""

import collections
import contextlib
import copy
import functools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .. import kernel
from ..base.launcher import World
from ..base.threads import ordered_map
from ..sampling.schedule import Position, Schedule
from ..steps.running import NEVER_STOP
from ..transforms.program import Program
from .batches import Batches, Pass
from .buffers import BatchBuffer, BufferPool
from .collation import INDEX, Collation
from .filling import ArrayFiller, Filler, Task
from .rank_samples import RankSamples
from .rows import Rows
from .targets import TargetPlan

_ROWS_A_TASK = 12  # a multiple of the usual numbers of repeats, so that copies share a task and a decode
_ROWS_A_KERNEL_TASK = 72  # more, since there the GIL is held as much for each task as for each row
_VALUES_AN_ARRAY_TASK = 2**19
_MOST_ARRAY_PIXELS = 64 * 64
_BATCHES_AHEAD = 2
_KEYS_AT_ONCE = 2**13


class ThreadedBatches(Batches):
    """The usual Batches: of one of our datasets, with operations that need no engine."""

    def __init__(self, rank_samples: RankSamples, program: Program, plan: TargetPlan) -> None:
        options = rank_samples.options
        self.rank_samples = rank_samples
        self.program = program
        self.plan = plan
        self._source = rank_samples.selection.source
        self._pools: dict[str, BufferPool] = collections.defaultdict(BufferPool)
        if plan.names is None:
            plan.names = self._names_by_trying(rank_samples)
        self.collation = Collation.of_source(options, program, self._source, plan)
        super().__init__(rank_samples, options, self.collation.columns, self.collation.mixup)
        self._filler: type[Filler | ArrayFiller] = Filler
        most_rows = _ROWS_A_TASK
        if not kernel.absence and program.resizes_while_decoding:
            most_rows = _ROWS_A_KERNEL_TASK
        self._task_rows = min(most_rows, math.ceil(options.batch_size / options.workers))
        self._buffer_rows = options.batch_size
        if pixels := self._array_pixels():
            self._filler = ArrayFiller
            self._task_rows = _VALUES_AN_ARRAY_TASK // pixels
            self._buffer_rows *= self._batches_made_together()

    def _names_by_trying(self, rank_samples: RankSamples) -> list[str]:
        """The columns that a function of the whole sample gives for the epoch's first row, on every rank."""
        alone = copy.copy(rank_samples)
        alone.plan = replace(rank_samples.plan, world=World())
        alone.schedule = Schedule(alone.plan, 1, False, False)
        alone.held = None
        with contextlib.closing(Rows(alone, Position(), self.program.samples_a_row, most=1)) as rows:
            filler = Filler(rows, self._source, self.program, self.plan, NEVER_STOP)
            buffer = BatchBuffer(0, rows.keys(slice(1)), np.ones(1, bool), {}, self._pools, self.program.parts)
            filler.fill(Task(buffer, range(1)))
        return filler.names_made or []

    def _array_pixels(self) -> int | None:
        """Of the largest image on the way, where the array path applies."""
        array = self._source.storage.array
        program = self.program
        if array is None or self.options.in_memory is False or self.plan.goes_with_image or program.samples_a_row > 1:
            return None
        if not program.all_ours or not all(chain.runs_on_arrays for chain in program.chains):
            return None
        pixels = program.most_pixels((array.shape[1], array.shape[2]))
        return pixels if pixels <= _MOST_ARRAY_PIXELS else None

    def _batches_made_together(self) -> int:
        """Each NumPy call hands the GIL over, which costs as much as a small batch's share of the work."""
        if self.collation.label_ops:  # which may make labels wide
            return 1
        widths = [1, *(math.prod(kind.shape) for kind in self._source.targets.schema.values())]
        if self.mixup:
            widths.append(self.mixup.num_classes)
        rows = min(self._task_rows, _VALUES_AN_ARRAY_TASK // max(widths))
        return max(1, rows // self.options.batch_size)

    def open(self, start: Position) -> Pass:
        program = self.program.in_epoch(start.epoch)
        rows = Rows(self.rank_samples, start, program.samples_a_row)
        stop_flag = bytearray(1)

        def stop() -> None:
            stop_flag[0] = True
            rows.close()

        filler = self._filler(rows, self._source, program, self.plan, stop_flag)
        run = functools.partial(self._run, filler, rows, stop_flag)
        workers = self.options.workers
        ahead = _BATCHES_AHEAD * math.ceil(self.options.batch_size / self._task_rows) + workers
        buffers = ordered_map(run, self._tasks(rows), workers, ahead, stop)
        try:
            step = 0
            steps = self.rank_samples.steps_left(start)
            for buffer in filter(None, buffers):
                rows.report(buffer.failures)
                for batch in buffer.batches:
                    step += 1
                    if batch is not None:
                        yield batch, start.next_epoch() if step == steps else self.rank_samples.advance(start, step)
        finally:
            buffers.close()
            stop()

    def _tasks(self, rows: Rows) -> Iterator[Task]:
        for buffer in self._buffers(rows):
            for first in range(0, len(buffer), self._task_rows):
                yield Task(buffer, range(first, min(first + self._task_rows, len(buffer))))

    def _buffers(self, rows: Rows) -> Iterator[BatchBuffer]:
        size = self._buffer_rows
        block_size = size * math.ceil(_KEYS_AT_ONCE / size)  # hashing keys costs more by the call than by the key
        for block_start in range(0, len(rows), block_size):
            block = slice(block_start, block_start + block_size)
            keys = rows.keys(block)
            valid = rows.valid(block)
            for first in range(0, len(keys), size):
                part = slice(first, first + size)
                count = len(keys[part])
                targets = {column: kind.empty(count) for column, kind in self.plan.copied.items()}
                if self.options.with_index:
                    targets[INDEX] = rows.dataset_indices[block][part].astype(np.int32)
                yield BatchBuffer(
                    block_start + first, keys[part], valid[part], targets, self._pools, self.program.parts
                )

    def _run(self, filler: Filler | ArrayFiller, rows: Rows, stop_flag: bytearray, task: Task) -> BatchBuffer | None:
        """Returns the buffer from its last task. Results are taken in order, so by then it is collated."""
        buffer = task.buffer
        filler.fill(task)
        if buffer.count_filled(len(task.rows)) and not stop_flag[0]:
            self._collate(buffer, rows)
        return buffer if task.rows.stop == len(buffer) else None

    def _collate(self, buffer: BatchBuffer, rows: Rows) -> None:
        size = self.options.batch_size
        for first in range(0, len(buffer), size):
            part = slice(first, first + size)
            batch = {name: values[:, part].reshape(-1, *values.shape[2:]) for name, values in buffer.of_views.items()}
            batch |= {name: values[part] for name, values in buffer.targets.items()}
            locate = functools.partial(rows.locate, range(buffer.first_row, buffer.first_row + len(buffer))[part])
            buffer.batches.append(self.collation(batch, buffer.valid[part], rows.epoch, buffer.keys[first], locate))
