"""Fills some rows of a batch: reads their samples, runs their steps and moves their targets."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..base.errors import ConfigError
from ..images.picture import Picture
from ..sources.base import Source
from ..sources.schema import IMAGE, Sample
from ..transforms.program import Program, View
from ..transforms.steps.base import Step
from ..transforms.steps.running import READ_FAULTS, StopFlag
from .buffers import BatchBuffer
from .collation import INDEX
from .rows import Rows
from .targets import follow_pixels, target_of

_BYTES_AT_ONCE = 2**24  # of files and whole images that a thread holds. A task with more is filled in parts


class Task(NamedTuple):
    """The rows of a buffer that one thread fills."""

    buffer: BatchBuffer
    rows: range


class _OpenRow(NamedTuple):
    """A row whose samples have been read."""

    number: int  # in its buffer
    samples: Sequence[Sample]
    image: Any  # as the program takes it


class Filler:
    """Fills the tasks of one pass, on any thread."""

    def __init__(self, rows: Rows, source: Source, program: Program, stop: StopFlag) -> None:
        self._rows = rows
        self._source = source
        self._program = program
        self._stop = stop
        self._columns = source.targets.columns
        self._needs_steps = follow_pixels(self._columns)
        self._rows_a_read = 4  # follows the size of the samples

    def fill(self, task: Task) -> None:
        for rows in self._open(task):
            errors = self._write(task.buffer, rows)
            for number, error in sorted(errors.items()):
                self._substitute(task.buffer, number, error)

    def _write(self, buffer: BatchBuffer, rows: Sequence[_OpenRow]) -> dict[int, Exception]:
        """Returns the errors of unreadable files, by row."""
        numbers = [row.number for row in rows]

        claimed: dict[object, np.ndarray] = {}

        def claim(view: View, at: int, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
            kind = view, shape, dtype
            if kind not in claimed:
                claimed[kind] = claim_images(buffer, self._rows, self._source, view, numbers[at], shape, dtype)
            return claimed[kind][numbers[at]]

        histories: list[list[Step]] = [[] for _ in rows] if self._needs_steps else []
        errors = self._program.make([row.image for row in rows], buffer.keys[numbers], claim, self._stop, histories)
        for column in self._columns:
            values = buffer.targets[column.name]
            for at, row in enumerate(rows):
                if at not in errors:
                    values[row.number] = target_of(column, row.samples, histories[at] if histories else ())
        return {numbers[at]: error for at, error in errors.items()}

    def _open(self, task: Task) -> Iterator[list[_OpenRow]]:
        """The task's rows, as many at a time as memory allows. One that cannot be opened is dealt with here."""
        first_row = task.buffer.first_row
        indices = self._rows.source_indices[first_row + task.rows.start : first_row + task.rows.stop].tolist()
        opened: list[_OpenRow] = []
        held_bytes = 0
        last_opened = None
        image = None
        for at, samples in enumerate(self._read(indices)):
            if indices[at] != last_opened:  # or else it is a repeat, which shares the decode
                if held_bytes > _BYTES_AT_ONCE:
                    yield opened
                    opened = []
                    held_bytes = 0
                try:
                    image = self._open_images(samples, indices[at] in indices[at + 1 : at + 2])
                except READ_FAULTS as error:
                    self._substitute(task.buffer, task.rows[at], error)
                    continue
                last_opened = indices[at]
                held_bytes += self._memory_for(samples, image)
            opened.append(_OpenRow(task.rows[at], samples, image))
        if opened:
            yield opened

    def _read(self, indices: list[list[int]]) -> Iterator[Sequence[Sample]]:
        """Each row's samples."""
        width = self._program.samples_a_row
        done = 0
        while done < len(indices) and not self._stop[0]:
            rows = indices[done : done + self._rows_a_read]
            samples = self._rows.read([index for row in rows for index in row])
            largest = max(getattr(sample[IMAGE], "nbytes", 0) for sample in samples)
            self._rows_a_read = max(1, _BYTES_AT_ONCE // (width * largest + 1))
            for first in range(0, len(samples), width):
                yield samples[first : first + width]
            done += len(rows)

    def _open_images(self, samples: Sequence[Sample], is_repeated: bool = False) -> Any:
        for number, sample in enumerate(samples):
            if isinstance(sample[IMAGE], Exception):
                sample[IMAGE].sample_in_row = number
                raise sample[IMAGE]
        if len(samples) > 1:
            return tuple(sample[IMAGE] for sample in samples)
        return self._program.open(samples[0][IMAGE], is_repeated)

    def _memory_for(self, samples: Sequence[Sample], image: Any) -> int:
        stored = samples[0][IMAGE].nbytes * len(samples)
        if not isinstance(image, Picture):
            return 16 * stored  # a guess at what a user's own decoder makes of it
        if image.plain_jpeg is not None and self._program.resizes_while_decoding:
            return stored
        return max(stored, 3 * image.height * image.width)

    def _substitute(self, buffer: BatchBuffer, number: int, error: Exception) -> None:
        write = functools.partial(self._write_substitute, buffer, number)
        _, failures = self._rows.substitute(buffer.first_row + number, error, write)
        buffer.failures.extend(failures)
        buffer.valid[number] = False

    def _write_substitute(self, buffer: BatchBuffer, number: int, dataset_index: int, indices: list[int]) -> None:
        samples = self._source.read(indices)
        if errors := self._write(buffer, [_OpenRow(number, samples, self._open_images(samples))]):
            raise errors[number]
        if INDEX in buffer.targets and all(column.name != INDEX for column in self._columns):
            buffer.targets[INDEX][number] = dataset_index


class ArrayFiller:
    """For small images that are all in one array. Each operation takes a whole task at once, which is twice as fast."""

    def __init__(self, rows: Rows, source: Source, program: Program, stop: StopFlag) -> None:
        self._rows = rows
        self._source = source
        self._program = program

    def fill(self, task: Task) -> None:
        buffer = task.buffer
        part = slice(task.rows.start, task.rows.stop)
        indices = self._rows.source_indices[buffer.first_row :, 0][part]
        for column in self._source.targets.columns:
            buffer.targets[column.name][part] = self._source.targets.values(column.name)[indices]

        def claim(view: View, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
            return claim_images(buffer, self._rows, self._source, view, part.start, shape, dtype)[part]

        array = self._source.storage.array
        assert array is not None
        images = self._program.shared.run_batch(array.take(indices, 0), buffer.keys[part])
        for view in self._program.views:
            view.chain.run_batch(images, buffer.keys[part], functools.partial(claim, view))


def claim_images(
    buffer: BatchBuffer, rows: Rows, source: Source, view: View, number: int, shape: tuple[int, ...], dtype: DTypeLike
) -> np.ndarray:
    """A view's images in the buffer, if its row of this number, of this shape and type, fits among them."""
    images = buffer.images_for(view.column, shape, dtype)
    if images.shape[2:] != shape or images.dtype != dtype:
        where = source.locate(rows.source_indices.item(buffer.first_row + number, 0))
        raise ConfigError(
            f"{where} came out as {np.dtype(dtype)} of shape {shape}, and another image of its batch as "
            f"{images.dtype} of shape {images.shape[2:]}. Give a transform that brings all images to one size."
        )
    return images[view.part]
