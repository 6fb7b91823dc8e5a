"""Fills some rows of a batch: reads their samples, runs their steps and moves their targets."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..base.errors import ConfigError, UnreadableImageError, listing
from ..columns.schema import IMAGE, Sample
from ..images.picture import Picture
from ..sources.base import Read, Source
from ..steps.running import READ_FAULTS, StopFlag
from ..transforms.program import Program, View
from ..transforms.row_targets import RowTargets
from .buffers import ClaimColumn, Task
from .collation import INDEX
from .failures import Failures
from .rank_samples import RankSamples
from .rows import Rows
from .targets import TargetPlan, view_column

_BYTES_AT_ONCE = 2**24  # of files and whole images that a thread holds. A task with more is filled in parts


class _OpenRow(NamedTuple):
    """A row whose samples have been read."""

    number: int  # in its task
    source_index: int  # of its first sample
    samples: Sequence[Sample]
    image: Any  # as the program takes it


class Filler:
    """Fills the tasks of one pass, on any thread and in any process."""

    def __init__(self, samples: RankSamples, read: Read, program: Program, plan: TargetPlan, stop: StopFlag) -> None:
        self._failures = Failures(samples)
        self._source = samples.selection.source
        self._read_samples = read
        self._program = program
        self._plan = plan
        self._stop = stop
        self.names_made: list[str] | None = None  # of the targets that went with the first image
        self._rows_a_read = 4  # follows the size of the samples

    def fill(self, task: Task, columns: ClaimColumn) -> None:
        for rows in self._open(task, columns):
            errors = self._write(task, columns, rows)
            for number, error in sorted(errors.items()):
                self._substitute(task, columns, number, error)

    def _write(self, task: Task, columns: ClaimColumn, rows: Sequence[_OpenRow]) -> dict[int, Exception]:
        """Returns the errors of unreadable files, by row."""
        numbers = [row.number for row in rows]
        keys = task.keys[numbers]
        plan = self._plan
        claimed: dict[object, np.ndarray] = {}

        def claim(view: View, at: int, shape: tuple[int, ...], dtype: DTypeLike, name: str = "") -> np.ndarray:
            kind = view, name, shape, dtype
            if kind not in claimed:
                column = view_column(view.column, name) if name else view.column
                claimed[kind] = fitting_column(columns, self._source, rows[at].source_index, column, shape, dtype)
            return claimed[kind][view.part, numbers[at], ...]

        targets: list[RowTargets | None] = [None] * len(rows)
        if plan.goes_with_image:
            targets = [
                plan.start(row.samples, row.source_index, key) for row, key in zip(rows, keys.tolist(), strict=True)
            ]
        views = self._program.make([row.image for row in rows], targets, keys, claim, self._stop)
        errors = {at: work.error for works in views for at, work in enumerate(works) if work.error}
        sound = [] if self._stop[0] else [at for at in range(len(rows)) if at not in errors]
        for column, kind in plan.copied.items():
            values = task.targets[column]
            for at in sound:
                value = rows[at].samples[0][column]
                values[numbers[at]] = plan.first_value(kind, value, keys.item(at)) if kind.varies else value
        if plan.goes_with_image:
            for (view, works), at in itertools.product(zip(self._program.views, views, strict=True), sound):
                try:
                    own = self._columns_of(works[at].targets)
                except READ_FAULTS as error:  # a second image is only decoded here
                    errors[at] = error
                    continue
                for name, value in own.items():
                    dtype = object if isinstance(value, str) else value.dtype
                    claim(view, at, np.shape(value), dtype, name)[...] = value
        return {numbers[at]: error for at, error in errors.items()}

    def _columns_of(self, targets: RowTargets) -> dict[str, Any]:
        columns = self._plan.finish(targets)
        names = [name for name in columns if name not in self._plan.geometry]
        self.names_made = self.names_made or names
        if self._plan.names is not None and set(names) != set(self._plan.names):
            raise ConfigError(
                f"a seeded function returned the columns {listing(names)} for one sample, and "
                f"{listing(self._plan.names)} for another. Return the same ones every time, in every view."
            )
        return columns

    def _open(self, task: Task, columns: ClaimColumn) -> Iterator[list[_OpenRow]]:
        """The task's rows, as many at a time as memory allows. One that cannot be opened is dealt with here."""
        indices = task.rows.source_indices.tolist()
        if self._program.samples_a_row > 1:
            indices = list(map(task.rows.samples_of, range(len(indices))))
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
                    self._substitute(task, columns, at, error)
                    continue
                last_opened = indices[at]
                held_bytes += self._memory_for(samples, image)
            opened.append(_OpenRow(at, indices[at][0], samples, image))
        if opened:
            yield opened

    def _read(self, indices: list[list[int]]) -> Iterator[Sequence[Sample]]:
        """Each row's samples."""
        width = self._program.samples_a_row
        done = 0
        while done < len(indices) and not self._stop[0]:
            rows = indices[done : done + self._rows_a_read]
            samples = self._read_samples([index for row in rows for index in row])
            largest = max(map(_bytes_of, samples))
            self._rows_a_read = max(1, _BYTES_AT_ONCE // (width * largest + 1))
            for first, end in itertools.pairwise([0, *itertools.accumulate(map(len, rows))]):
                yield samples[first:end]
            done += len(rows)

    def _open_images(self, samples: Sequence[Sample], is_repeated: bool = False) -> Any:
        images = []
        for number, sample in enumerate(samples):
            try:
                if isinstance(sample[IMAGE], Exception):
                    raise sample[IMAGE]
                images.append(self._program.open(sample[IMAGE], is_repeated))
            except UnreadableImageError as error:
                error.sample_in_row = number
                raise
        return images if self._program.samples_a_row > 1 else images[0]

    def _memory_for(self, samples: Sequence[Sample], image: Any) -> int:
        stored = sum(map(_bytes_of, samples))
        if not isinstance(image, Picture):
            return 16 * stored  # a guess at what a mosaic, or a user's own decoder, makes of it
        if image.plain_jpeg is not None and self._program.resizes_while_decoding:
            return stored
        return max(stored, 3 * image.height * image.width)

    def _substitute(self, task: Task, columns: ClaimColumn, number: int, error: Exception) -> None:
        write = functools.partial(self._write_substitute, task, columns, number)
        _, failures = self._failures.substitute(task.rows[number : number + 1], error, write)
        task.failures.extend(failures)
        task.valid[number] = False

    def _write_substitute(self, task: Task, columns: ClaimColumn, number: int, row: Rows) -> None:
        indices = row.source_indices[0].tolist()
        samples = self._source.read(indices)
        if errors := self._write(task, columns, [_OpenRow(number, indices[0], samples, self._open_images(samples))]):
            raise errors[number]
        if INDEX in task.targets and INDEX not in self._source.targets.schema:
            task.targets[INDEX][number] = row.dataset_indices.item()


class ArrayFiller:
    """For small images that are all in one array. Each operation takes a whole task at once, which is twice as fast."""

    def __init__(self, source: Source, program: Program) -> None:
        self._source = source
        self._program = program

    def fill(self, task: Task, columns: ClaimColumn) -> None:
        indices = task.rows.source_indices[:, 0]
        for column in self._source.targets.schema:
            task.targets[column][:] = self._source.targets.values(column)[indices]

        def claim(view: View, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
            return fitting_column(columns, self._source, indices.item(0), view.column, shape, dtype)[view.part]

        array = self._source.storage.array
        assert array is not None
        images = self._program.shared.run_batch(array.take(indices, 0), task.keys)
        for view in self._program.views:
            view.chain.run_batch(images, task.keys, functools.partial(claim, view))


def fitting_column(
    columns: ClaimColumn, source: Source, index: int, name: str, shape: tuple[int, ...], dtype: DTypeLike
) -> np.ndarray:
    """A column, if the sample of this index, which has come to this shape and type, fits in it."""
    column = columns(name, shape, dtype)
    if column.shape[2:] != shape or column.dtype != dtype:
        raise ConfigError(
            f"the {name} of {source.locate(index)} came out as {np.dtype(dtype)} of shape {shape}, and another of its "
            f"batch as {column.dtype} of shape {column.shape[2:]}. Give a transform that brings all to one size and "
            "type, or pass batch_size=1."
        )
    return column


def _bytes_of(sample: Sample) -> int:
    """The bytes that a sample's image and its other arrays take."""
    return sum(getattr(value, "nbytes", 0) for value in sample.values())
