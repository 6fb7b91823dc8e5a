"""The same recipe on MindSpore's C++ operations, where it has them.

Decoding stays ours: the native one ignores EXIF, rejects WebP, and writes a file that fails to the working directory.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from mindspore.dataset import transforms, vision

from .base import Transform
from .decode import Decode
from .geometry import RandomHorizontalFlip, RandomResizedCrop, RandomVerticalFlip, ResizeCenterCrop
from .jitter import ColorJitter
from .normalize import HWC2CHW, Normalize

_MODES = {
    "bilinear": vision.Inter.BILINEAR,
    "bicubic": vision.Inter.BICUBIC,
    "nearest": vision.Inter.NEAREST,
    "area": vision.Inter.AREA,
}


def to_native(stages: list[list[Transform]]) -> list[list[Any]]:
    first = stages[0][0]
    assert isinstance(first, Decode)
    choices = itertools.count(1)
    converted = [[new for op in ops for new in _convert(op, first.channels, choices)] for ops in stages]
    if not isinstance(converted[0][0], Decode):
        converted[0].insert(0, Decode(channels=first.channels, exif_transpose=first.exif_transpose))
    return converted


def _independent(op: Any, choices: Iterator[int]) -> Any:
    # All random operations of one `map` share a seed. A choice among equal copies, of a count that no other has, puts
    # each on a stream of its own.
    count = next(choices)
    return op if count == 1 else transforms.RandomChoice([op] * count)


def _convert(op: Transform, channels: int, choices: Iterator[int]) -> list[Any]:
    if isinstance(op, RandomResizedCrop | ResizeCenterCrop) and (op.antialias or op.interpolation not in _MODES):
        return [op]
    if isinstance(op, RandomResizedCrop):
        return [_independent(vision.RandomResizedCrop(op.size, op.scale, op.ratio, _MODES[op.interpolation]), choices)]
    if isinstance(op, ResizeCenterCrop):
        scaled = op.scaled_size(1, 1)
        keeps_aspect = not op.squash and op.size[0] == op.size[1]
        return [
            vision.Resize(scaled[0] if keeps_aspect else scaled, _MODES[op.interpolation]),
            vision.CenterCrop(op.size),
        ]
    if isinstance(op, RandomHorizontalFlip):
        return [_independent(vision.RandomHorizontalFlip(op.prob), choices)]
    if isinstance(op, RandomVerticalFlip):
        return [_independent(vision.RandomVerticalFlip(op.prob), choices)]
    if isinstance(op, ColorJitter) and channels == 3:
        return [_independent(vision.RandomColorAdjust(op.brightness, op.contrast, op.saturation, op.hue), choices)]
    if isinstance(op, Normalize) and op.dtype == "float32":
        return [vision.Normalize(op.mean, op.std)]
    return [vision.HWC2CHW()] if isinstance(op, HWC2CHW) and channels == 3 else [op]
