"""Run a list of operations on a sample's own draws, with the last ones writing straight into a batch."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import ConfigError
from ..sampling.draws import Draws, derive_key
from .base import Transform
from .erasing import RandomErasing
from .normalize import HWC2CHW, Normalize, write_planes

Claim = Callable[[tuple[int, ...], Any], np.ndarray]  # an image's shape and dtype -> the rows to write to


def is_mindspore_op(op: Any) -> bool:
    return any(kind.__module__.partition(".")[0] == "mindspore" for kind in type(op).__mro__)


def as_operations(name: str, value: Any) -> list[Any]:
    ops = list(value) if isinstance(value, list | tuple) else [value]
    for op in ops:
        if not callable(op) and not is_mindspore_op(op):
            hint = " Three lists need separate=True and is_training=True." if isinstance(op, list) else ""
            raise ConfigError(
                f"{name} holds a {type(op).__name__}: give a list of callables or MindSpore operations.{hint}"
            )
    return ops


class Chain:
    """An operation's draws depend on its kind and not on its place, so adding one leaves the others' as they were."""

    def __init__(self, ops: Sequence[Any], branch: int = 0) -> None:
        seen: collections.Counter[str] = collections.Counter()
        self._steps: list[tuple[Any, int | None]] = []
        for op in ops:
            kind = type(op).__name__
            seen[kind] += 1
            self._steps.append((op, derive_key(kind, seen[kind], branch) if isinstance(op, Transform) else None))
        self.takes_batches = all(slot is not None for _, slot in self._steps)

        end = len(ops)
        while end and isinstance(ops[end - 1], RandomErasing):
            end -= 1
        self._erasers = [(op, slot or 0) for op, slot in self._steps[end:]]
        self._fuses = end > 0 and isinstance(ops[end - 1], HWC2CHW)
        self._normalize = ops[end - 2] if self._fuses and end > 1 and isinstance(ops[end - 2], Normalize) else None
        start = end - 1 - (self._normalize is not None) if self._fuses else len(ops)
        self._body, self._tail = self._steps[:start], self._steps[start:]

    def run(self, image: Any, key: int) -> Any:
        return _run(self._steps, image, key)

    def run_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return _run_batch(self._steps, images, keys)

    def write(self, image: Any, key: int, claim: Claim) -> None:
        self._finish(_run(self._body, image, key)[None], [key], claim)

    def write_batch(self, images: np.ndarray, keys: np.ndarray, claim: Claim) -> None:
        self._finish(_run_batch(self._body, images, keys), keys.tolist(), claim)

    def _finish(self, images: np.ndarray, keys: list[int], claim: Claim) -> None:
        normalize = self._normalize
        fits = images.ndim == 4 and images.dtype == np.uint8 and images.shape[3] in (1, 3)
        if not (self._fuses and fits) or (normalize and len(normalize.mean) != images.shape[3]):
            if self._tail:
                images = np.stack([_run(self._tail, image, key) for image, key in zip(images, keys, strict=True)])
            claim(images.shape[1:], np.float32 if images.dtype == np.float64 else images.dtype)[...] = images
            return
        _, height, width, channels = images.shape
        out = claim((channels, height, width), normalize.dtype if normalize else np.uint8)
        write_planes(images, out, normalize)
        for eraser, slot in self._erasers:
            for image, key in zip(out, keys, strict=True):
                eraser.erase(image, Draws(key ^ slot))


def _run(steps: list[tuple[Any, int | None]], image: Any, key: int) -> Any:
    foreign = False
    for op, slot in steps:
        if slot is None:
            # The user's function may write to its input, which may be the dataset's own memory.
            image, foreign = op(image if foreign else np.array(image)), True
        else:
            image, foreign = op.apply(_as_array(image) if foreign else image, Draws(key ^ slot)), False
    return _as_array(image) if foreign else image


def _as_array(result: Any) -> np.ndarray:
    array = np.asarray(result[0] if isinstance(result, tuple) and len(result) == 1 else result)
    if array.dtype == object:
        raise ConfigError(f"a transform returned {type(result).__name__}. Return one array or Pillow image.")
    return array


def _run_batch(steps: list[tuple[Any, int | None]], images: np.ndarray, keys: np.ndarray) -> np.ndarray:
    for op, slot in steps:
        images = op.apply_batch(images, keys ^ np.uint64(slot or 0))
    return images
