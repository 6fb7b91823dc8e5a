"""An epoch is cut into tasks, which workers fill and whose batches come out in order."""

import collections
import copy
import functools
import math
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace

import numpy as np

from .. import kernel
from ..base.launcher import World
from ..base.threads import ordered_map
from ..sampling.schedule import Position, Schedule
from ..sources.base import Read
from ..steps.running import NEVER_STOP, StopFlag
from ..transforms.program import Program
from .buffers import BatchBuffer, BufferPool, Task
from .collation import INDEX, Collation
from .filling import ArrayFiller, Filler
from .rank_samples import RankSamples
from .rows import Rows
from .targets import TargetPlan

_ROWS_A_TASK = 12  # a multiple of the usual numbers of repeats, so that copies share a task and a decode
_ROWS_A_KERNEL_TASK = 72  # more, since there the GIL is held as much for each task as for each row
_VALUES_AN_ARRAY_TASK = 2**19
_MOST_ARRAY_PIXELS = 64 * 64
_BATCHES_AHEAD = 2
_KEYS_AT_ONCE = 2**13


class BatchMaker:
    """All that a loader's batches are made from. With a copy of it, any process makes the same ones."""

    def __init__(self, rank_samples: RankSamples, program: Program, plan: TargetPlan) -> None:
        self.program = program
        self.options = rank_samples.options
        self.plan = plan
        self.rank_samples = rank_samples
        self.source = rank_samples.selection.source
        if plan.names is None:
            plan.names = self._names_by_trying()
        self.collation = Collation.of_source(self.options, program, self.source, plan)
        self.task_rows = self.task_rows_for(1)
        self.buffer_rows = self.options.batch_size
        pixels = self._array_pixels()
        self.fills_arrays = bool(pixels)
        if pixels:
            self.task_rows = _VALUES_AN_ARRAY_TASK // pixels
            self.buffer_rows *= self._batches_made_together()

    def task_rows_for(self, batches: int) -> int:
        """The rows of a task, if all the workers together are to have about so many batches in hand."""
        most = _ROWS_A_KERNEL_TASK if not kernel.absence and self.program.resizes_while_decoding else _ROWS_A_TASK
        size = self.options.batch_size
        return min(most, size, math.ceil(batches * size / self.options.workers))

    def rows(self, start: Position) -> Rows:
        """The rank's rows from this position to the end of its epoch."""
        program = self.program.in_epoch(start.epoch)
        rows = self.rank_samples.rows(start, program.samples_a_row)
        return rows.with_only(program.samples_needed(rows.keys())) if program.samples_a_row > 1 else rows

    def filler(self, epoch: int, read: Read, stop: StopFlag) -> Filler | ArrayFiller:
        program = self.program.in_epoch(epoch)
        if self.fills_arrays:
            return ArrayFiller(self.source, program)
        return Filler(self.rank_samples, read, program, self.plan, stop)

    def _names_by_trying(self) -> list[str]:
        """The columns that a function of the whole sample gives for the epoch's first row, on every rank."""
        alone = copy.copy(self.rank_samples)
        alone.plan = replace(alone.plan, world=World())
        alone.schedule = Schedule(alone.plan, 1, False, False)
        program = self.program.in_epoch(0)
        row = alone.rows(Position(), program.samples_a_row)[:1]
        filler = Filler(alone, self.source.read, program, self.plan, NEVER_STOP)
        task = Task(row, row.keys(), np.ones(1, bool), {}, [])
        buffer = BatchBuffer(task, collections.defaultdict(BufferPool), self.program.parts)
        filler.fill(task, functools.partial(buffer.claim, slice(1)))
        return filler.names_made or []

    def _array_pixels(self) -> int | None:
        """Of the largest image on the way, where the array path applies."""
        array = self.source.storage.array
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
        widths = [1, *(math.prod(kind.shape) for kind in self.source.targets.schema.values())]
        if self.collation.mixup:
            widths.append(self.collation.mixup.num_classes)
        rows = min(self.task_rows, _VALUES_AN_ARRAY_TASK // max(widths))
        return max(1, rows // self.options.batch_size)


class Making:
    """One pass, from a position to the end of its epoch. Its threads fill the tasks themselves."""

    def __init__(self, maker: BatchMaker, start: Position, pools: Mapping[str, BufferPool], stop: StopFlag) -> None:
        self.maker = maker
        self.task_rows = maker.task_rows
        self.stop_flag = stop
        self._rows = maker.rows(start)
        self.reader = maker.rank_samples.reader(self._rows.all_samples())
        self._filler = maker.filler(start.epoch, self.reader.read, stop)
        self._pools = pools

    def buffers(self) -> Generator[BatchBuffer, None, None]:
        """Each buffer, once its batches are collated."""
        options = self.maker.options
        ahead = _BATCHES_AHEAD * math.ceil(options.batch_size / self.task_rows) + options.workers
        done = ordered_map(self._run, self._parts(), options.workers, ahead, self.stop)
        try:
            yield from filter(None, done)
        finally:
            done.close()
            self.stop()

    def stop(self) -> None:
        self.stop_flag[0] = True
        self.reader.close()

    def fill(self, buffer: BatchBuffer, part: slice) -> None:
        self._filler.fill(buffer.whole[part], functools.partial(buffer.claim, part))

    def collate(self, buffer: BatchBuffer) -> None:
        size = self.maker.options.batch_size
        for first in range(0, len(buffer), size):
            part = slice(first, first + size)
            task = buffer.whole[part]
            batch = {name: values[:, part].reshape(-1, *values.shape[2:]) for name, values in buffer.of_views.items()}
            locate = functools.partial(self._locate, task.rows)
            collated = self.maker.collation(batch | task.targets, task.valid, task.rows.epoch, task.keys[0], locate)
            buffer.batches.append(collated)

    def _locate(self, rows: Rows, row: int) -> str:
        """Names the samples of a row in the batch of these rows. With several parts, a batch repeats them."""
        return " or ".join(map(self.maker.source.locate, rows.samples_of(row % len(rows))))

    def _run(self, item: tuple[BatchBuffer, slice]) -> BatchBuffer | None:
        """Returns the buffer from its last task. Results are taken in order, so by then it is collated."""
        buffer, part = item
        self.fill(buffer, part)
        if buffer.count_filled(part.stop - part.start) and not self.stop_flag[0]:
            self.collate(buffer)
        return buffer if part.stop == len(buffer) else None

    def _parts(self) -> Iterator[tuple[BatchBuffer, slice]]:
        for buffer in self._empty_buffers():
            for first in range(0, len(buffer), self.task_rows):
                yield buffer, slice(first, min(first + self.task_rows, len(buffer)))

    def _empty_buffers(self) -> Iterator[BatchBuffer]:
        maker = self.maker
        size = maker.buffer_rows
        block_size = size * math.ceil(_KEYS_AT_ONCE / size)  # hashing keys costs more by the call than by the key
        for block_start in range(0, len(self._rows), block_size):
            block = self._rows[block_start : block_start + block_size]
            keys = block.keys()
            valid = maker.rank_samples.valid(block)
            for first in range(0, len(block), size):
                part = slice(first, first + size)
                rows = block[part]
                targets = {column: kind.empty(len(rows)) for column, kind in maker.plan.copied.items()}
                if maker.options.with_index:
                    targets[INDEX] = rows.dataset_indices.astype(np.int32)
                yield BatchBuffer(Task(rows, keys[part], valid[part], targets, []), self._pools, maker.program.parts)
