"""A set that lives on the device. Only indices and the rows and columns to take are sent for each batch."""

import contextlib
import itertools

import mindspore as ms
import numpy as np

from ..base.errors import ConfigError, UnreadableImageError, unreadable
from ..base.threads import ordered_map
from ..batching.batches import Batches, Pass
from ..batching.collation import INDEX, VALID
from ..batching.own_batches import OwnBatches
from ..columns.schema import IMAGE
from ..sampling.draws import sample_keys
from ..sampling.plan import as_array
from ..sampling.schedule import Position
from ..sources.base import read_one
from ..steps.base import Size, matrix_of
from ..transforms.chain import Chain, Stage
from ..transforms.decode import Decode
from ..transforms.geometry import Rearranging, ResizeCenterCrop
from ..transforms.normalize import HWC2CHW, Normalize


class _Move:
    """A random crop or flip, as the input row of each output row under each of its outcomes, and likewise columns."""

    def __init__(self, stage: Stage, size: Size) -> None:
        self._op: Rearranging = stage.op
        self._stream = np.uint64(stage.stream or 0)
        outcomes = [self._op.outcome(size, number) for number in range(self._op.outcome_count)]
        inverses = np.linalg.inv([matrix_of(steps) for steps in outcomes])
        if inverses[:, 0, 1].any() or inverses[:, 1, 0].any():  # rows would not stay rows
            raise _refused(type(self._op).__name__)
        self._tables = []
        for length, axis in zip(size, (1, 0), strict=True):  # a matrix has x first
            centres = np.arange(length) + 0.5
            table = np.floor(inverses[:, axis, axis, None] * centres + inverses[:, axis, 2, None]).astype(np.intp)
            table[(table < 0) | (table >= length)] = length  # the black row or column
            self._tables.append(table)

    def after(self, taken: list[np.ndarray], keys: np.ndarray) -> list[np.ndarray]:
        """`taken` has each sample's stored rows, and then its stored columns, so far."""
        chosen = self._op.choose_all(keys ^ self._stream)
        moved = []
        for so_far, table in zip(taken, self._tables, strict=True):
            with_black = np.pad(so_far, ((0, 0), (0, 1)), constant_values=so_far.shape[1])
            moved.append(np.take_along_axis(with_black, table[chosen], 1))
        return moved


class ResidentBatches(Batches):
    """The same batches as `host` gives, as Tensors."""

    def __init__(self, host: Batches, device: str) -> None:
        super().__init__(host.timeline, host.options, host.columns, None)
        if device != (target := ms.get_context("device_target")):
            raise ConfigError(f"to({device!r}) differs from MindSpore's device, {target!r}. Call set_device first.")
        host = _supported(host)
        self._rank_samples = host.maker.rank_samples
        self._device = device
        self._column = host.maker.program.columns[0]
        stages = host.maker.program.views[0].chain.stages
        fixed = list(itertools.takewhile(lambda stage: isinstance(stage.op, Decode | ResizeCenterCrop), stages))
        rest = stages[len(fixed) :]
        self._normalize, self._planar = _read_last_operations([stage.op for stage in rest])
        images = self._prepared(Chain(fixed))
        self._size = images.shape[1] - 1, images.shape[2] - 1
        for op, _ in rest:
            if isinstance(op, ResizeCenterCrop) and not op.changes_nothing(self._size):
                raise _refused(f"ResizeCenterCrop to {op.size} after a random operation")
        self._moves = [_Move(stage, self._size) for stage in rest if isinstance(stage.op, Rearranging)]
        self._images = self._sent(images)
        selection = host.maker.rank_samples.selection
        names = list(selection.source.targets.schema)
        self._targets = {name: self._sent(selection.column(name)) for name in names}
        if self._normalize:
            self._normalize.accept(images[0])
            self._mean = self._sent(self._normalize.step.shift)
            self._scale = self._sent(self._normalize.step.scale)

    def _sent(self, values: np.ndarray) -> ms.Tensor:
        return ms.Tensor(np.ascontiguousarray(values)).move_to(self._device)

    def _prepared(self, fixed: Chain) -> np.ndarray:
        """Every image after the steps that draw nothing, with a black last row and column for padding to read."""
        source = self._rank_samples.selection.source
        read = (self._rank_samples.held or source).read

        def prepare(index: int) -> np.ndarray:
            try:
                return fixed.run(read_one(read, index)[IMAGE], 0)
            except UnreadableImageError as error:
                raise unreadable(source.locate(index), error) from None

        indices = self._rank_samples.selection.indices().tolist()
        shape = prepare(indices[0]).shape
        if len(shape) != 3:
            raise _refused("files that the list does not decode")
        images = np.zeros((len(indices), shape[0] + 1, shape[1] + 1, shape[2]), np.uint8)
        with contextlib.closing(
            ordered_map(prepare, indices, 1 if source.storage.array is not None else self.options.workers, 64)
        ) as done:
            for place, image in zip(images, done, strict=True):
                if image.shape != shape:
                    raise _refused(f"images of several sizes, such as {shape} and {image.shape}")
                place[:-1, :-1] = image
        return images

    def open(self, start: Position) -> Pass:
        schedule = self._rank_samples.schedule
        plan = self._rank_samples.plan
        size = self.options.batch_size
        positions = as_array(schedule.positions(start.offset))
        own = schedule.samples(start).astype(np.int32)
        for step, first in enumerate(range(0, len(own), size), 1):
            here = positions[first : first + size]
            index = self._sent(own[first : first + size])
            batch = {name: ms.ops.gather(values, index, 0) for name, values in self._targets.items()}
            batch[self._column] = self._pixels(index, sample_keys(plan.seed, start.epoch, here))
            batch.setdefault(INDEX, index)
            if self.options.padded:
                batch[VALID] = self._sent(here < plan.size)
            if first + size >= len(own):
                after = start.next_epoch()
            else:
                after = schedule.advance(start, step)
            yield tuple(batch[name] for name in self.columns), after

    def _pixels(self, index: ms.Tensor, keys: np.ndarray) -> ms.Tensor:
        images = ms.ops.gather(self._images, index, 0)
        height, width = self._size
        if self._moves:
            rows, columns = self._taken(keys)
            rows = self._sent((rows + np.arange(len(keys))[:, None] * (height + 1)).astype(np.int32)[:, :, None])
            places = rows * (width + 1) + self._sent(columns.astype(np.int32)[:, None, :])
            images = ms.ops.gather(images.reshape(-1, images.shape[3]), places, 0)
        else:
            images = images[:, :height, :width]
        if self._normalize:
            images = ((images.astype(ms.float32) - self._mean) * self._scale).astype(getattr(ms, self._normalize.dtype))
        if self._planar:
            return images.transpose(0, 3, 1, 2).contiguous()
        return images

    def _taken(self, keys: np.ndarray) -> list[np.ndarray]:
        """For each sample, the stored row of each of its rows, and likewise its columns."""
        taken = [np.tile(np.arange(side), (len(keys), 1)) for side in self._size]
        for move in self._moves:
            taken = move.after(taken, keys)
        return taken


def _supported(host: Batches) -> OwnBatches:
    if not isinstance(host, OwnBatches):
        raise _refused("MindSpore's operations, or a dataset that is not straight from this library")
    if host.maker.plan.goes_with_image or any(kind.varies for kind in host.maker.plan.copied.values()):
        raise _refused("masks, boxes, captions, with_geometry and functions of the whole sample")
    if host.mixup:
        raise _refused("Mixup")
    if host.maker.collation.label_ops:
        raise _refused("target_transform")
    if len(host.maker.program.views) > 1:
        raise _refused("views")
    if host.maker.rank_samples.selection.source.storage.array is None and not host.options.in_memory:
        raise ConfigError("to() needs a set that is in memory. Pass in_memory=True to create_loader.")
    return host


def _read_last_operations(ops: list[object]) -> tuple[Normalize | None, bool]:
    """The normalising, and whether channels come first. All before those must be crops and flips."""
    planar = bool(ops) and isinstance(ops[-1], HWC2CHW)
    body = ops[: len(ops) - planar]
    normalize = None
    if body and isinstance(body[-1], Normalize):
        normalize = body[-1]
        del body[-1]
    if others := [op for op in body if not isinstance(op, Rearranging | ResizeCenterCrop)]:
        culprit = next((op for op in others if not isinstance(op, Normalize | HWC2CHW)), others[0])
        raise _refused(getattr(culprit, "__name__", type(culprit).__name__))
    return normalize, planar


def _refused(what: str) -> ConfigError:
    return ConfigError(
        f"to() cannot run {what} on the device, only padded crops, flips and normalising. Leave that out, or leave the "
        "loader on the host."
    )
