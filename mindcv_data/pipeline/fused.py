"""The fast path: threads take a few rows each from the file to their place in the batch."""

import functools
import math
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import ConfigError, UnreadableImageError
from ..sampling.draws import sample_keys
from ..sampling.plan import as_array
from ..sampling.schedule import Place
from ..sampling.selection import Selection
from ..sources.arrays import ArraySource
from ..threads import ordered_map
from ..transforms.chain import Chain
from ..transforms.decode import Decode
from .batches import Batch, Pass, PlannedBatches
from .buffers import BufferPool
from .failures import Failure
from .finishing import finish_batch
from .settings import LoaderSettings

_ROWS_A_TASK = 12  # a multiple of the usual numbers of repeats, so that copies share a task and a decode
_PIXELS_A_TASK = 2**19  # for arrays
_BATCHES_AHEAD = 2
_KEYS_AT_ONCE = 2**13


class _Assembly:
    """One batch while several threads fill it, or several small batches of an array that one thread fills."""

    def __init__(self, positions: np.ndarray, indices: np.ndarray, keys: np.ndarray, size: int, tasks: int) -> None:
        self.positions, self.indices, self.keys = positions, indices, keys
        self.labels = np.empty(len(indices), np.int32)
        self.valid = positions < size
        self.images: np.ndarray | None = None
        self.failures: list[Failure] = []
        self.results: list[Batch | None] = []
        self.lock = threading.Lock()
        self.tasks_left = tasks


def _batches_together(settings: LoaderSettings, task_rows: int) -> int:
    """Each NumPy call hands the GIL over, which costs as much as a small batch's share of the work."""
    if settings.label_ops:  # their rows may be of any width
        return 1
    label_width = settings.mixup.num_classes if settings.mixup else 1
    return max(1, min(task_rows, _PIXELS_A_TASK // label_width) // settings.batch_size)


class FusedBatches(PlannedBatches):
    def __init__(self, selection: Selection, settings: LoaderSettings) -> None:
        super().__init__(selection, settings)
        self.shared = Chain(settings.shared_ops) if settings.shared_ops else None
        split = len(settings.view_ops) > 1
        self.views = [Chain(ops, view + split) for view, ops in enumerate(settings.view_ops)]
        first = next(iter(settings.image_ops), None)
        self.decoder = first if isinstance(first, Decode) and (self.shared or not split) else None
        source = selection.source
        chains = [self.shared, *self.views] if self.shared else self.views
        self.buffers = BufferPool()
        self.array: np.ndarray | None = None
        self.task_rows = min(_ROWS_A_TASK, -(-settings.batch_size // settings.workers))
        if isinstance(source, ArraySource) and settings.in_memory is not False and all(c.takes_batches for c in chains):
            sizes = [source.images.shape[1:3], *(op.size for op in settings.image_ops if hasattr(op, "size"))]
            self.array, self.task_rows = source.images, max(1, _PIXELS_A_TASK // max(map(math.prod, sizes)))
        self.assembly_rows = settings.batch_size * _batches_together(settings, self.task_rows)

    def open(self, place: Place) -> Pass:
        work = _FusedPass(self, place)
        ahead = _BATCHES_AHEAD * -(-self.settings.batch_size // self.task_rows) + self.settings.workers
        done = ordered_map(work.fill, work.tasks(), self.settings.workers, ahead, work.stop)
        try:
            step, steps = 0, self.schedule.steps(place.offset)
            for batch in done:
                if batch is None:
                    continue
                work.failures.report(batch.failures)
                for result in batch.results:
                    step += 1
                    if result is not None:
                        yield result, place.next_epoch() if step == steps else self.advance(place, step)
        finally:
            done.close()
            work.stop()


class _FusedPass:
    def __init__(self, owner: FusedBatches, place: Place) -> None:
        self._owner, self._source, self._epoch = owner, owner.selection.source, place.epoch
        self._positions, self._indices, self._reader, self.failures = owner.begin(place)
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True
        self._reader.close()

    def tasks(self) -> Iterator[tuple[_Assembly, range]]:
        plan, size, rows = self._owner.schedule.plan, self._owner.assembly_rows, self._owner.task_rows
        block = size * -(-_KEYS_AT_ONCE // size)
        for first in range(0, len(self._positions), size):
            if not first % block:
                positions = as_array(self._positions[first : first + block])
                keys = sample_keys(plan.seed, self._epoch, positions)
            indices, part = self._indices[first : first + size], slice(first % block, first % block + size)
            starts = range(0, len(indices), rows)
            batch = _Assembly(positions[part], indices, keys[part], plan.size, len(starts))
            for start in starts:
                yield batch, range(start, min(start + rows, len(indices)))

    def fill(self, task: tuple[_Assembly, range]) -> _Assembly | None:
        """Returns the batch from its last task. Results are taken in order, so by then it is finished."""
        batch, rows = task
        if self._owner.array is None:
            self._fill_one_by_one(batch, rows)
        else:
            self._fill_together(batch, rows, self._owner.array)
        with batch.lock:
            batch.tasks_left -= 1
            complete = not batch.tasks_left
        if complete and batch.images is not None and not self._stopped:
            self._finish(batch, batch.images)
        return batch if rows.stop == len(batch.indices) else None

    def _finish(self, batch: _Assembly, views: np.ndarray) -> None:
        settings = self._owner.settings
        for first in range(0, len(batch.indices), settings.batch_size):
            part = slice(first, first + settings.batch_size)
            images, labels = views[:, part].reshape(-1, *views.shape[2:]), batch.labels[part]
            batch.results.append(
                finish_batch(settings, images, labels, batch.valid[part], self._epoch, batch.keys[first])
            )

    def _fill_together(self, batch: _Assembly, rows: range, array: np.ndarray) -> None:
        part = slice(rows.start, rows.stop)
        indices, keys = batch.indices[part], batch.keys[part]
        images, batch.labels[part] = array.take(indices, 0), self._source.labels().take(indices)
        if self._owner.shared:
            images = self._owner.shared.run_batch(images, keys)
        for view, chain in enumerate(self._owner.views):
            chain.write_batch(images, keys, functools.partial(self._claim, batch, view, part))

    def _fill_one_by_one(self, batch: _Assembly, rows: range) -> None:
        indices, keys = (values[rows.start : rows.stop].tolist() for values in (batch.indices, batch.keys))
        decoder, picture, pictured = self._owner.decoder, None, -1
        for at, (row, index, key) in enumerate(zip(rows, indices, keys, strict=True)):
            if self._stopped:
                return
            try:
                image, label = self._reader.read(index)
                if decoder and index != pictured and index in indices[at + 1 : at + 2]:
                    picture, pictured = decoder.picture(image, reused=True), index
                self._write(batch, row, key, picture if index == pictured else image, label)
            except UnreadableImageError as error:
                self._write_substitute(batch, row, key, (index, str(error)))

    def _write_substitute(self, batch: _Assembly, row: int, key: int, failure: Failure) -> None:
        def write(index: int) -> None:
            self._write(batch, row, key, *self._source.read(index))

        batch.failures.extend(self.failures.substitute(int(batch.positions[row]), failure, write)[1])
        batch.valid[row] = False

    def _write(self, batch: _Assembly, row: int, key: int, image: Any, label: int) -> None:
        if self._owner.shared:
            image = self._owner.shared.run(image, key)
        for view, chain in enumerate(self._owner.views):
            chain.write(image, key, functools.partial(self._claim, batch, view, slice(row, row + 1)))
        batch.labels[row] = label

    def _claim(self, batch: _Assembly, view: int, rows: slice, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        if batch.images is None:
            with batch.lock:
                if batch.images is None:
                    batch.images = self._owner.buffers.take((len(self._owner.views), len(batch.indices), *shape), dtype)
        if batch.images.shape[2:] != shape or batch.images.dtype != dtype:
            raise ConfigError(
                f"{self._source.name(int(batch.indices[rows.start]))} came out as {np.dtype(dtype)} of shape "
                f"{shape}, and another image of its batch as {batch.images.dtype} of shape {batch.images.shape[2:]}. "
                "Give a transform that brings all images to one size."
            )
        return batch.images[view, rows]
