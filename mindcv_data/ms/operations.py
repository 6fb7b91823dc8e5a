"""The same recipe on MindSpore's C++ operations, where it has them.

Decoding stays ours: the native one ignores EXIF, rejects WebP, and writes a file that fails to the working directory.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from mindspore.dataset import transforms, vision

from ..base.launcher import current_world
from ..transforms.chain import Op, with_each_operation
from ..transforms.colour import ColorJitter
from ..transforms.decode import Decode
from ..transforms.geometry import RandomFlip, RandomResizedCrop, ResizeCenterCrop
from ..transforms.normalize import HWC2CHW, Normalize
from ..transforms.operation import Operation

_MODES = {
    "bilinear": vision.Inter.BILINEAR,
    "bicubic": vision.Inter.BICUBIC,
    "nearest": vision.Inter.NEAREST,
    "area": vision.Inter.AREA,
}
_FLIPS = (vision.RandomVerticalFlip, vision.RandomHorizontalFlip)  # by axis


def to_native(stages: list[list[Operation]]) -> list[list[Op]]:
    decode = stages[0][0]
    choices = itertools.count(1)
    assert isinstance(decode, Decode)
    return [[new for op in ops for new in _convert(op, decode.channels, choices)] for ops in stages]


def without_native_randomness(transform: Any) -> Any:
    """With our random operations back in place of MindSpore's, which draw the same numbers on every rank."""
    return with_each_operation(transform, lambda op: getattr(op, "_stands_for", op))


def _independent(native: Op, ours: Operation, choices: Iterator[int]) -> Op:
    if current_world().size > 1:
        return ours
    # All random operations of one `map` share a seed. A choice among equal copies, of a count that no other has, puts
    # each on a stream of its own.
    count = next(choices)
    op: Any = native if count == 1 else transforms.RandomChoice([native] * count)
    op._stands_for = ours
    return op


def _convert(op: Operation, channels: int, choices: Iterator[int]) -> list[Op]:
    if isinstance(op, RandomResizedCrop | ResizeCenterCrop) and (op.antialias or op.interpolation not in _MODES):
        return [op]
    if isinstance(op, RandomResizedCrop):
        crop = vision.RandomResizedCrop(op.size, op.scale, op.ratio, _MODES[op.interpolation])
        return [_independent(crop, op, choices)]
    if isinstance(op, ResizeCenterCrop):
        scaled = op.scaled_size(1, 1)
        resize = vision.Resize(scaled[0] if op.keeps_aspect else scaled, _MODES[op.interpolation])
        return [resize, vision.CenterCrop(op.size)]
    if isinstance(op, RandomFlip):
        return [_independent(_FLIPS[op.axis](op.prob), op, choices)]
    if isinstance(op, ColorJitter) and channels == 3:
        return [_independent(vision.RandomColorAdjust(op.brightness, op.contrast, op.saturation, op.hue), op, choices)]
    if isinstance(op, Normalize) and op.dtype == "float32":
        return [vision.Normalize(op.mean, op.std)]
    if isinstance(op, HWC2CHW) and channels == 3:
        return [vision.HWC2CHW()]
    return [op]
