"""Threads take a few rows each from the file to their place in the batch."""

import collections
import functools
import itertools
import math
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import kernel
from ..errors import ConfigError
from ..sampling.schedule import Bookmark
from ..sources.base import read_one
from ..sources.schema import IMAGE, Sample
from ..threads import ordered_map
from ..transforms.kernel_program import KernelProgram, Rest
from ..transforms.mixing import Mixup
from ..transforms.program import Program, View
from .collation import INDEX, Batch, Collation
from .options import LoaderOptions
from .supply import READ_FAULTS, Failure, Rows, Supply, Timeline

Pass = Generator[tuple[Batch, Bookmark], None, None]  # each batch with the bookmark after it
Read = Callable[[int], Sample]

_ROWS_A_TASK = 12  # a multiple of the usual numbers of repeats, so that copies share a task and a decode
_ROWS_A_KERNEL_TASK = 72  # more, since there the GIL is held as much for each task as for each row
_BYTES_A_CALL = 2**24  # of files or pixels; a task with more takes several calls of the kernel
_VALUES_A_TASK = 2**19  # for arrays
_BATCHES_AHEAD = 2
_KEYS_AT_ONCE = 2**13
_MOST_IDLE_BUFFERS = 4


class Batches(ABC):
    """The batches of an epoch, from any bookmark in it. It holds no progress, so loaders may share it."""

    def __init__(self, timeline: Timeline, options: LoaderOptions, columns: list[str], mixup: Mixup | None) -> None:
        self.timeline, self.options, self.columns, self.mixup = timeline, options, columns, mixup

    @abstractmethod
    def open(self, start: Bookmark) -> Pass: ...

    def peek(self, start: Bookmark) -> Pass:
        """Like `open`, without changing what a later `open` gives."""
        return self.open(start)

    def __deepcopy__(self, memo: object) -> "Batches":
        return self


class BufferPool:
    """Batch memory that is used again once nothing refers to it, which saves a page fault for every 4 kB."""

    def __init__(self) -> None:
        self._idle: collections.deque[np.ndarray] = collections.deque(maxlen=_MOST_IDLE_BUFFERS)

    def __reduce__(self) -> tuple[Any, ...]:
        return BufferPool, ()

    def take(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        try:
            memory = self._idle.pop()
        except IndexError:
            memory = None
        if memory is None or len(memory) < size:  # a short last batch fits a whole one's memory
            memory = np.empty(size, np.uint8)
        # Every view and Tensor of the batch keeps this array alive, because its own base is no array.
        owner = np.frombuffer(memory.data, dtype, math.prod(shape))
        weakref.finalize(owner, self._give_back, weakref.ref(self), memory).atexit = False
        return owner.reshape(shape)

    @staticmethod
    def _give_back(pool: "weakref.ref[BufferPool]", memory: np.ndarray) -> None:
        if alive := pool():
            alive._idle.append(memory)


class ThreadedBatches(Batches):
    def __init__(self, supply: Supply, program: Program, collation: Collation) -> None:
        super().__init__(supply, options := supply.options, collation.columns, collation.mixup)
        self.supply, self.program, self.collation, source = supply, program, collation, supply.selection.source
        self.buffers = {column: BufferPool() for column in program.columns}
        self.array = source.storage.array if options.in_memory is not False and program.all_ours else None
        self.compiled = KernelProgram.of(program)
        most_rows = _ROWS_A_KERNEL_TASK if self.compiled else _ROWS_A_TASK
        self.task_rows = min(most_rows, -(-options.batch_size // options.workers))
        if self.array is not None:
            pixels = program.most_pixels(self.array.shape[1:3])  # type: ignore[arg-type]
            if self.compiled and self.compiled.beats_arrays(pixels):
                self.array = None
            else:
                self.task_rows = max(1, _VALUES_A_TASK // pixels)
        # Where the kernel reads the files, no sample is read here, so the targets come from whole columns.
        reads_files = self.compiled and supply.held is None and source.storage.paths is not None
        self.file_targets = (
            {name: source.targets.values(name) for name, *_ in source.schema[1:]} if reads_files else None
        )
        # Each NumPy call hands the GIL over, which costs as much as a small batch's share of the work. So small batches
        # are made together, unless their labels are wide or may be.
        widths = [self.mixup.num_classes if self.mixup else 1, *(math.prod(column.shape) for column in source.schema)]
        together = 1 if collation.label_ops else min(self.task_rows, _VALUES_A_TASK // max(widths))
        self.assembly_rows = options.batch_size * max(1, together // options.batch_size)

    def open(self, start: Bookmark) -> Pass:
        work, options = _Work(self, Rows(self.supply, start)), self.options
        ahead = _BATCHES_AHEAD * -(-options.batch_size // self.task_rows) + options.workers
        done = ordered_map(work.fill, work.tasks(), options.workers, ahead, work.stop)
        try:
            step, steps = 0, self.supply.schedule.steps(start.offset)
            for assembly in filter(None, done):
                work.rows.report(assembly.failures)
                for batch in assembly.batches:
                    step += 1
                    if batch is not None:
                        yield batch, start.next_epoch() if step == steps else self.supply.advance(start, step)
        finally:
            done.close()
            work.stop()


class _Assembly:
    """One batch while several threads fill it, or several small batches of an array that one thread fills."""

    def __init__(self, first: int, keys: np.ndarray, valid: np.ndarray, targets: dict[str, np.ndarray]) -> None:
        self.first, self.keys, self.valid, self.targets = first, keys, valid, targets
        self.images: dict[str, np.ndarray] = {}  # each of parts x rows x an image's shape
        self.failures: list[Failure] = []
        self.batches: list[Batch | None] = []
        self.lock = threading.Lock()
        self.rows_left = len(keys)


class _Work:
    """One pass."""

    def __init__(self, owner: ThreadedBatches, rows: Rows) -> None:
        self._owner, self._program, self._source = owner, owner.program, owner.supply.selection.source
        self.rows, self._targets = rows, self._source.schema[1:]
        self._stopped = bytearray(1)  # which the kernel can read without the GIL
        self._thread = threading.local()

    def stop(self) -> None:
        self._stopped[0] = True
        self.rows.close()

    def tasks(self) -> Iterator[tuple[_Assembly, slice]]:
        size, step = self._owner.assembly_rows, self._owner.task_rows
        block = size * -(-_KEYS_AT_ONCE // size)
        for first in range(0, len(self.rows), size):
            if not first % block:
                keys, valid = self.rows.keys(slice(first, first + block)), self.rows.valid(slice(first, first + block))
            count, part = min(size, len(self.rows) - first), slice(first % block, first % block + size)
            targets = {name: np.empty((count, *shape), dtype) for name, _, dtype, shape in self._targets}
            if self._owner.options.with_index:
                targets[INDEX] = self.rows.own[first : first + size].astype(np.int32)
            assembly = _Assembly(first, keys[part], valid[part], targets)
            for start in range(0, count, step):
                yield assembly, slice(start, min(start + step, count))

    def fill(self, task: tuple[_Assembly, slice]) -> _Assembly | None:
        """Returns the assembly from its last task. Results are taken in order, so by then it is finished."""
        assembly, part = task
        indices = self.rows.indices[assembly.first + part.start : assembly.first + part.stop]
        if self._owner.array is not None:
            self._fill_together(assembly, part, indices, self._owner.array)
        elif self._owner.compiled:
            self._fill_by_kernel(assembly, part, indices, self._owner.compiled)
        else:
            self._fill_one_by_one(assembly, part.start, indices.tolist(), self.rows.read)
        with assembly.lock:
            assembly.rows_left -= len(indices)
            complete = not assembly.rows_left
        if complete and not self._stopped[0]:
            self._collate(assembly)
        return assembly if part.stop == len(assembly.keys) else None

    def _collate(self, assembly: _Assembly) -> None:
        size = self._owner.options.batch_size
        for first in range(0, len(assembly.keys), size):
            part = slice(first, first + size)
            batch = {name: images[:, part].reshape(-1, *images.shape[2:]) for name, images in assembly.images.items()}
            batch |= {name: values[part] for name, values in assembly.targets.items()}
            key = assembly.keys[first]
            assembly.batches.append(self._owner.collation(batch, assembly.valid[part], self.rows.epoch, key))

    def _fill_together(self, assembly: _Assembly, part: slice, indices: np.ndarray, array: np.ndarray) -> None:
        for column in self._targets:
            assembly.targets[column.name][part] = self._source.targets.values(column.name)[indices]
        images = self._program.shared.run_batch(array.take(indices, 0), assembly.keys[part])
        for view in self._program.views:
            view.chain.write_batch(images, assembly.keys[part], functools.partial(self._claim, assembly, view, part))

    def _fill_one_by_one(self, assembly: _Assembly, first: int, indices: list[int], read: Read) -> None:
        opened, image = -1, None
        for at, (index, key) in enumerate(
            zip(indices, assembly.keys[first : first + len(indices)].tolist(), strict=True)
        ):
            if self._stopped[0]:
                return
            try:
                sample = read(index)
                if index != opened:
                    image, opened = self._program.open(sample[IMAGE], index in indices[at + 1 : at + 2]), index
                self._write(assembly, first + at, key, image, sample)
            except READ_FAULTS as error:
                self._write_substitute(assembly, first + at, key, error)

    def _fill_by_kernel(self, assembly: _Assembly, part: slice, indices: np.ndarray, compiled: KernelProgram) -> None:
        def claim(view: View, row: int, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
            return self._claim(assembly, view, slice(part.start + row, part.stop), shape, dtype)

        numbers, keys, columns = indices.tolist(), assembly.keys[part], self._owner.file_targets
        for name, values in (columns or {}).items():
            assembly.targets[name][part] = values[indices]
        starts = [at for at, index in enumerate(numbers) if not at or index != numbers[at - 1]]
        runs = list(map(range, starts, [*starts[1:], len(numbers)]))  # the rows of each sample and its repeats
        read = self._read_files if columns is not None else functools.partial(self._read_samples, assembly, part.start)
        while runs and not self._stopped[0]:
            images, read_again = read(numbers, runs)
            results = compiled.run(list(zip(images, runs, strict=False)), keys, claim, self._stopped)
            for run, rests in zip(runs, results, strict=False):
                if rests is None:
                    self._fill_one_by_one(assembly, part.start + run.start, numbers[run.start : run.stop], read_again)
                for rest in rests or ():
                    self._finish(assembly, part.start + rest.row, rest)
            del runs[: len(images)]

    def _read_files(self, indices: list[int], runs: list[range]) -> tuple[list[np.ndarray | None], Read]:
        """The images of the first runs, and how Python reads one that the kernel leaves to it."""
        if not hasattr(self._thread, "room"):
            self._thread.room = np.empty(_BYTES_A_CALL, np.uint8)
        room, paths = self._thread.room, self._source.storage.paths([indices[run.start] for run in runs])  # type: ignore[misc]
        ends = itertools.accumulate(kernel.native.read_files(paths, room), initial=0)
        return [room[start:end] for start, end in itertools.pairwise(ends)], self.rows.read

    def _read_samples(
        self, assembly: _Assembly, first: int, indices: list[int], runs: list[range]
    ) -> tuple[list[np.ndarray | None], Read]:
        """As `_read_files`. Each row is read just once, since a reader counts them, and a user's may be slow."""
        images: list[np.ndarray | None] = []
        outcomes: dict[int, Sample | Exception] = {}
        size = 0
        for run in runs:
            index = indices[run.start]
            for _ in run:
                try:
                    outcomes[index] = self.rows.read(index)
                except READ_FAULTS as error:
                    outcomes[index] = error
            if isinstance(sample := outcomes[index], Exception):
                images.append(None)
                continue
            for row in run:
                self._write_targets(assembly, first + row, sample)
            images.append(sample[IMAGE])
            size += sample[IMAGE].nbytes
            if size > _BYTES_A_CALL or self._stopped[0]:
                break

        def read_again(index: int) -> Sample:
            if isinstance(outcome := outcomes[index], Exception):
                raise outcome
            return outcome

        return images, read_again

    def _finish(self, assembly: _Assembly, row: int, rest: Rest) -> None:
        if self._stopped[0]:
            return
        key, chain, view = int(assembly.keys[row]), rest.route.chain, rest.route.view
        try:
            if view:
                claim = functools.partial(self._claim, assembly, view, slice(row, row + 1))
                chain.write(rest.pixels, key, claim, rest.step)
            else:
                self._write_views(assembly, row, key, chain.run(rest.pixels, key, rest.step))
        except READ_FAULTS as error:
            self._write_substitute(assembly, row, key, error)

    def _write_substitute(self, assembly: _Assembly, row: int, key: int, error: Exception) -> None:
        def write(own: int, index: int) -> None:
            sample = read_one(self._source.read, index)
            self._write(assembly, row, key, self._program.open(sample[IMAGE]), sample)
            if self._owner.options.with_index:
                assembly.targets[INDEX][row] = own

        assembly.failures.extend(self.rows.substitute(assembly.first + row, error, write)[1])
        assembly.valid[row] = False

    def _write(self, assembly: _Assembly, row: int, key: int, image: Any, sample: Sample) -> None:
        self._write_views(assembly, row, key, self._program.shared.run(image, key))
        self._write_targets(assembly, row, sample)

    def _write_views(self, assembly: _Assembly, row: int, key: int, image: Any) -> None:
        for view in self._program.views:
            view.chain.write(image, key, functools.partial(self._claim, assembly, view, slice(row, row + 1)))

    def _write_targets(self, assembly: _Assembly, row: int, sample: Sample) -> None:
        for column in self._targets:
            assembly.targets[column.name][row] = sample[column.name]

    def _claim(
        self, assembly: _Assembly, view: View, rows: slice, shape: tuple[int, ...], dtype: DTypeLike
    ) -> np.ndarray:
        if view.column not in assembly.images:
            with assembly.lock:
                if view.column not in assembly.images:
                    whole = (self._program.parts, len(assembly.keys), *shape)
                    assembly.images[view.column] = self._owner.buffers[view.column].take(whole, dtype)
        images = assembly.images[view.column]
        if images.shape[2:] != shape or images.dtype != dtype:
            raise ConfigError(
                f"{self._source.locate(int(self.rows.indices[assembly.first + rows.start]))} came out as "
                f"{np.dtype(dtype)} of shape {shape}, and another image of its batch as {images.dtype} of shape "
                f"{images.shape[2:]}. Give a transform that brings all images to one size."
            )
        return images[view.part, rows]
