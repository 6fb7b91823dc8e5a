"""Lists of operations, compiled once: each gets its random stream, and neighbours are fused.

Whoever runs a program, or any stretch of it, gets the same pixels for the same key.
"""

import collections
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .. import checks
from ..errors import ConfigError
from ..kernel import Instruction
from ..sampling.draws import Draws, derive_key
from .decode import Decode
from .erasing import RandomErasing
from .normalize import HWC2CHW, Normalize, store_instruction, write_planes
from .operation import Operation, Size, as_array

Op = Callable[..., Any]  # one of our operations, one of MindSpore's, or a user's function
Claim = Callable[[tuple[int, ...], DTypeLike], np.ndarray]  # an image's shape and dtype -> the rows to write to


class Step(NamedTuple):
    op: Any
    stream: int | None  # None for an operation that is not ours

    @property
    def is_ours(self) -> bool:
        """Whether it runs no code but ours."""
        return self.stream is not None and not self.op.runs_user_code


def is_mindspore_op(op: object) -> bool:
    return any(kind.__module__.partition(".")[0] == "mindspore" for kind in type(op).__mro__)


def as_operations(name: str, value: object) -> list[Op]:
    ops: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    for op in ops:
        if not callable(op) and not is_mindspore_op(op):
            hint = " Three lists need separate=True and is_training=True." if isinstance(op, list) else ""
            raise ConfigError(
                f"{name} holds a {type(op).__name__}: give a list of callables or MindSpore operations.{hint}"
            )
    return ops


def compile_chain(ops: Sequence[Op], branch: int | str = 0) -> "Chain":
    """An operation's draws depend on its kind and not on its place, so adding one leaves the others' as they were."""
    seen: collections.Counter[str] = collections.Counter()
    steps = []
    for op in ops:
        if isinstance(op, Operation):
            seen[op.stream] += 1
        steps.append(Step(op, derive_key(op.stream, seen[op.stream], branch) if isinstance(op, Operation) else None))
    return Chain(steps)


class Chain:
    """Steps in a row. Decoding is fused with a crop after it, and the last steps write straight into a batch."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps, self.ops = list(steps), [step.op for step in steps]
        self.all_ours = all(step.stream is not None for step in steps)
        ops, end = self.ops, len(steps)
        self._runners = [_runner(step, after) for step, after in zip(steps, [*ops[1:], None], strict=False)]
        while end and isinstance(ops[end - 1], RandomErasing):
            end -= 1
        self.erasers = self.steps[end:]
        self._fuses = end > 0 and isinstance(ops[end - 1], HWC2CHW)
        self._normalize = ops[end - 2] if self._fuses and end > 1 and isinstance(ops[end - 2], Normalize) else None
        self.tail_at = end - 1 - (self._normalize is not None) if self._fuses else len(ops)
        self.stored_dtype = self._normalize.dtype if self._normalize else "uint8"

    def __reduce__(self) -> tuple[Any, ...]:
        return Chain, (self.steps,)

    def sizes(self, size: Size) -> list[Size]:
        """The image's size before the first step and after each. All steps must be ours."""
        sizes = [size]
        for op in self.ops:
            sizes.append(op.output_size(sizes[-1]))
        return sizes

    def run(self, image: Any, key: int, first: int = 0, stop: int | None = None) -> np.ndarray:
        foreign = False
        for run, stream in self._runners[first:stop]:
            if stream is None:
                # The user's function may write to its input, which may be the dataset's own memory.
                image, foreign = run(image if foreign else np.array(image)), True
            else:
                image, foreign = run(as_array(image) if foreign else image, Draws(key ^ stream)), False
        return as_array(image) if foreign else image

    def run_batch(self, images: np.ndarray, keys: np.ndarray, stop: int | None = None) -> np.ndarray:
        for op, stream in self.steps[:stop]:
            images = op.run_batch(images, keys ^ np.uint64(stream or 0))
        return images

    def write(self, image: Any, key: int, claim: Claim, first: int = 0) -> None:
        self._finish(self.run(image, key, first, self.tail_at)[None], [key], claim)

    def write_batch(self, images: np.ndarray, keys: np.ndarray, claim: Claim) -> None:
        self._finish(self.run_batch(images, keys, self.tail_at), keys.tolist(), claim)

    def store_instruction(self, channels: int) -> Instruction | None:
        """How the kernel writes such an image into a batch, if the last steps are fused and made for its channels."""
        counts = [len(op.value) for op, _ in self.erasers] + [len(op.mean) for op in [self._normalize] if op]
        return store_instruction(self._normalize) if self._fuses and set(counts) <= {channels} else None

    def _finish(self, images: np.ndarray, keys: list[int], claim: Claim) -> None:
        normalize = self._normalize
        fits = images.ndim == 4 and images.dtype == np.uint8 and images.shape[3] in (1, 3)
        if not (self._fuses and fits) or (normalize and len(normalize.mean) != images.shape[3]):
            if self._fuses:
                images = np.stack([self.run(image, key, self.tail_at) for image, key in zip(images, keys, strict=True)])
            claim(images.shape[1:], batch_dtype(images))[...] = images
            return
        _, height, width, channels = images.shape
        out = claim((channels, height, width), self.stored_dtype)
        write_planes(images, out, normalize)
        for eraser, stream in self.erasers:
            eraser.accept(out[0])
            for image, key in zip(out, keys, strict=True):
                eraser.erase(image, eraser.params((height, width), Draws(key ^ (stream or 0))))


def batch_dtype(images: np.ndarray) -> DTypeLike:
    """NumPy widens floats on the way, and networks want 32 bits."""
    return np.float32 if images.dtype == np.float64 else images.dtype


def _runner(step: Step, following: object) -> tuple[Callable[..., Any], int | None]:
    if isinstance(step.op, Decode) and isinstance(following, Operation) and following.crops_while_decoding:
        return lambda image, draws: step.op.accept(image), 0
    return step.op if step.stream is None else step.op.run, step.stream


class View(NamedTuple):
    column: str
    part: int  # the views of one column lie one after another in its batch
    chain: Chain


class Program:
    """All that happens to a sample's image: a shared chain, and then a chain for each view."""

    def __init__(self, shared: Chain, views: Sequence[View]) -> None:
        self.shared, self.views = shared, list(views)
        self.columns = list(dict.fromkeys(view.column for view in views))
        self.parts = len(views) // len(self.columns)
        self.chains = [shared, *(view.chain for view in views)]
        self.all_ours = all(step.is_ours for chain in self.chains for step in chain.steps)
        firsts = [next(iter(shared.ops or view.chain.ops), None) for view in views]
        # With a decoder, a sample's file is opened once for all its views and repeats.
        ways = {(op.exif_transpose, op.value_range) if isinstance(op, Decode) else None for op in firsts}
        self.decoder: Decode | None = firsts[0] if len(ways) == 1 and None not in ways else None

    def open(self, image: np.ndarray, again: bool = False) -> Any:
        """A sample's image as the chains take it. With `again`, the next row is a repeat of it."""
        return (
            self.decoder.picture(image, again or (len(self.views) > 1 and not self.shared.steps))
            if self.decoder
            else image
        )

    def split(self) -> tuple[Chain, "Program"]:
        """The first steps, as far as they are ours and the same for all views, and the rest."""
        if self.decoder and len(self.views) > 1 and not self.shared.steps:
            return compile_chain([replace(self.decoder, channels=3)]), self
        alone = len(self.views) == 1 and not self.shared.steps
        steps = self.views[0].chain.steps if alone else self.shared.steps
        count = next((at for at, step in enumerate(steps) if not step.is_ours), len(steps))
        rest = Chain(steps[count:])
        return Chain(steps[:count]), Program(
            *((self.shared, [self.views[0]._replace(chain=rest)]) if alone else (rest, self.views))
        )

    def most_pixels(self, size: Size) -> int:
        """The largest image that is made on the way from one of this size."""
        shared = self.shared.sizes(size)
        return max(map(math.prod, [*shared, *(size for view in self.views for size in view.chain.sizes(shared[-1]))]))


def compile_program(transform: object, separate: bool = False, decode: bool = False) -> Program:
    """`decode` asks for pixels even where the list does not begin by decoding."""

    def decoding(ops: list[Op]) -> list[Op]:
        return [Decode(), *ops] if decode and not (ops and isinstance(ops[0], Decode)) else ops

    if isinstance(transform, Mapping) and not separate:
        if not transform or not all(isinstance(name, str) and name for name in transform):
            raise checks.refuse("transform", transform, "a list of operations for each view, under its column's name")
        chains = {name: compile_chain(decoding(as_operations(name, ops)), name) for name, ops in transform.items()}
        return Program(Chain([]), [View(name, 0, chain) for name, chain in chains.items()])
    if not separate:
        return Program(Chain([]), [View("image", 0, compile_chain(decoding(as_operations("transform", transform))))])
    if not isinstance(transform, tuple | list) or [isinstance(ops, list | tuple) for ops in transform] != [True] * 3:
        raise ConfigError("separate=True needs the three lists of create_transforms(is_training=True, separate=True).")
    geometry, augmentation, finish = (as_operations("transform", ops) for ops in transform)
    lists = [finish, augmentation + finish, augmentation + finish]
    views = [View("image", part, compile_chain(ops, part + 1)) for part, ops in enumerate(lists)]
    return Program(compile_chain(decoding(geometry)), views)
