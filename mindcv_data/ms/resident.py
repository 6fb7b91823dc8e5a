"""A set that lives on the device. Only indices and the rows and columns to take are sent for each batch."""

import contextlib
import itertools

import mindspore as ms
import numpy as np

from ..errors import ConfigError, UnreadableImageError, unreadable
from ..loader.collation import INDEX, VALID
from ..loader.runner import Batches, Pass, ThreadedBatches
from ..sampling.draws import sample_keys, uniforms
from ..sampling.plan import as_array
from ..sampling.schedule import Bookmark
from ..sources.base import read_one
from ..sources.schema import IMAGE
from ..threads import ordered_map
from ..transforms.decode import Decode
from ..transforms.geometry import PadCrop, RandomHorizontalFlip, RandomVerticalFlip, ResizeCenterCrop
from ..transforms.normalize import HWC2CHW, Normalize
from ..transforms.program import Chain, Step

_MOVES = (PadCrop, RandomHorizontalFlip, RandomVerticalFlip)


class ResidentBatches(Batches):
    """The same batches as `host` gives, as Tensors."""

    def __init__(self, host: Batches, device: str) -> None:
        super().__init__(host.timeline, host.options, host.columns, None)
        if device != (target := ms.get_context("device_target")):
            raise ConfigError(f"to({device!r}) differs from MindSpore's device, {target!r}. Call set_device first.")
        if not isinstance(host, ThreadedBatches):
            raise _refused("MindSpore's operations, processes, or a dataset that is not straight from this library")
        if host.mixup or host.collation.label_ops or len(host.program.views) > 1:
            raise _refused("Mixup" if host.mixup else "target_transform" if host.collation.label_ops else "views")
        self._supply, self._device, steps = host.supply, device, host.program.views[0].chain.steps
        selection, self._column = host.supply.selection, host.program.columns[0]
        if selection.source.storage.array is None and not host.options.in_memory:
            raise ConfigError("to() needs a set that is in memory. Pass in_memory=True to create_loader.")
        fixed = list(itertools.takewhile(lambda step: isinstance(step.op, Decode | ResizeCenterCrop), steps))
        self._moves, self._normalize, self._planar = _read_steps(steps[len(fixed) :])
        images = self._prepared(Chain(fixed))
        self._size = images.shape[1] - 1, images.shape[2] - 1
        for op in (step.op for step in steps[len(fixed) :] if isinstance(step.op, ResizeCenterCrop)):
            if not self._size == op.size == op.scaled_size(*self._size):
                raise _refused(f"ResizeCenterCrop to {op.size} after a random operation")
        self._images = self._sent(images)
        self._targets = {
            column.name: self._sent(selection.column(column.name)) for column in selection.source.schema[1:]
        }
        if self._normalize:
            self._normalize.accept(images[0])
            self._mean, self._scale = (
                self._sent(np.array(values, np.float32))
                for values in (self._normalize.mean, 1 / np.array(self._normalize.std))
            )

    def _sent(self, values: np.ndarray) -> ms.Tensor:
        return ms.Tensor(np.ascontiguousarray(values)).move_to(self._device)

    def _prepared(self, fixed: Chain) -> np.ndarray:
        """Every image after the steps that draw nothing, with a black last row and column for padding to read."""
        source, held = self._supply.selection.source, self._supply.held or {}

        def prepare(index: int) -> np.ndarray:
            try:
                return fixed.run((held.get(index) or read_one(source.read, index))[IMAGE], 0)
            except UnreadableImageError as error:
                raise unreadable(source.locate(index), error) from None

        indices = self._supply.selection.indices().tolist()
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

    def open(self, start: Bookmark) -> Pass:
        schedule, plan, size = self._supply.schedule, self._supply.plan, self.options.batch_size
        positions, own = as_array(schedule.positions(start.offset)), schedule.samples(start).astype(np.int32)
        for step, first in enumerate(range(0, len(own), size), 1):
            here, index = positions[first : first + size], self._sent(own[first : first + size])
            batch = {name: ms.ops.gather(values, index, 0) for name, values in self._targets.items()}
            batch[self._column] = self._pixels(index, sample_keys(plan.seed, start.epoch, here))
            batch.setdefault(INDEX, index)
            if self.options.padded:
                batch[VALID] = self._sent(here < plan.size)
            after = start.next_epoch() if first + size >= len(own) else schedule.advance(start, step)
            yield tuple(batch[name] for name in self.columns), after

    def _pixels(self, index: ms.Tensor, keys: np.ndarray) -> ms.Tensor:
        images, (height, width) = ms.ops.gather(self._images, index, 0), self._size
        if self._moves:
            rows, columns = self._taken(keys)
            rows = self._sent((rows + np.arange(len(keys))[:, None] * (height + 1)).astype(np.int32)[:, :, None])
            places = rows * (width + 1) + self._sent(columns.astype(np.int32)[:, None, :])
            images = ms.ops.gather(images.reshape(-1, images.shape[3]), places, 0)
        else:
            images = images[:, :height, :width]
        if self._normalize:
            images = ((images.astype(ms.float32) - self._mean) * self._scale).astype(getattr(ms, self._normalize.dtype))
        return images.transpose(0, 3, 1, 2).contiguous() if self._planar else images

    def _taken(self, keys: np.ndarray) -> list[np.ndarray]:
        """For each sample, the stored row of each of its rows, and likewise its columns."""
        taken = [np.tile(np.arange(side), (len(keys), 1)) for side in self._size]
        for op, stream in self._moves:
            drawn = uniforms(keys ^ np.uint64(stream or 0), 2)
            for axis, side in enumerate(self._size):
                if isinstance(op, PadCrop):
                    padded = np.pad(taken[axis], ((0, 0), (op.padding,) * 2), constant_values=side)
                    firsts = (drawn[:, axis, None] * (2 * op.padding + 1)).astype(np.intp)
                    taken[axis] = np.take_along_axis(padded, firsts + np.arange(side), 1)
                elif axis == isinstance(op, RandomHorizontalFlip):
                    taken[axis] = np.where(drawn[:, :1] < op.prob, taken[axis][:, ::-1], taken[axis])
        return taken


def _read_steps(steps: list[Step]) -> tuple[list[Step], Normalize | None, bool]:
    """The crops and flips, the normalising, and whether channels come first."""
    ops = [step.op for step in steps]
    planar = bool(ops) and isinstance(ops[-1], HWC2CHW)
    body = ops[: len(ops) - planar]
    normalize = body.pop() if body and isinstance(body[-1], Normalize) else None
    if others := [op for op in body if not isinstance(op, (*_MOVES, ResizeCenterCrop))]:
        culprit = next((op for op in others if not isinstance(op, Normalize | HWC2CHW)), others[0])
        raise _refused(getattr(culprit, "__name__", type(culprit).__name__))
    return [step for step in steps if isinstance(step.op, _MOVES)], normalize, planar


def _refused(what: str) -> ConfigError:
    return ConfigError(
        f"to() cannot run {what} on the device, only padded crops, flips and normalising. Leave that out, or leave the "
        "loader on the host."
    )
