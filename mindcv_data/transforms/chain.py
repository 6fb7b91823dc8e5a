"""A list of operations, made ready to run: each has its random stream, and they are grouped into segments."""

import collections
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import ConfigError
from ..sampling.draws import Draws, derive_key
from ..steps.base import Size, Step
from ..steps.running import NEVER_STOP, READ_FAULTS, Claim, StopFlag, Work, batch_dtype, run_steps
from .decode import Decode
from .functions import PlainFunctions
from .normalize import HWC2CHW, Normalize, NormalizeToPlanes
from .operation import Operation
from .stages import Staged
from .traits import is_mindspore_op, refuse_albumentations

Op = Callable[..., Any]  # one of our operations, one of MindSpore's, or a user's function


class Stage(NamedTuple):
    """An operation at its place in a list. A sample's key, xor the stream, is the key of the operation's draws."""

    op: Any
    stream: int | None  # None for what is not an Operation

    @property
    def is_ours(self) -> bool:
        """Whether it runs no code but ours."""
        return self.stream is not None and not self.op.runs_user_code


def as_operations(name: str, value: object) -> list[Op]:
    ops: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    for op in ops:
        refuse_albumentations(op)
        if not callable(op) and not is_mindspore_op(op):
            hint = ""
            if isinstance(op, list):
                hint = " Three lists need separate=True and is_training=True."
            raise ConfigError(
                f"{name} holds a {type(op).__name__}: give a list of callables or MindSpore operations.{hint}"
            )
    return ops


def with_each_operation(transform: Any, replacement: Callable[[Any], Any]) -> Any:
    """A transform of the same shape, be it a list, several lists or a dict of them, with every operation replaced."""
    if isinstance(transform, Mapping):
        return {name: with_each_operation(ops, replacement) for name, ops in transform.items()}
    if isinstance(transform, list | tuple):
        return [with_each_operation(op, replacement) for op in transform]
    return replacement(transform)


def operations_in(transform: object) -> list[Op]:
    """Every entry of a transform of any shape."""
    found: list[Op] = []
    with_each_operation(transform, found.append)
    return found


def compile_chain(ops: Sequence[Op], branch: int | str = 0) -> "Chain":
    """An operation's draws depend on its kind and not on its place, so adding one leaves the others' as they were."""
    return _compiled([(op, _stream_name(op)) for op in ops], branch)


def _stream_name(op: Op) -> str | None:
    return op.stream if isinstance(op, Operation) else None


def _compiled(named: Sequence[tuple[Op, str | None]], branch: int | str) -> "Chain":
    """Takes each operation with the name of its stream."""
    seen: collections.Counter[str] = collections.Counter()
    stages = []
    for op, name in named:
        if name is not None:
            seen[name] += 1
        stages.append(Stage(op, None if name is None else derive_key(name, seen[name], branch)))
    return Chain(stages, branch)


class Segment:
    """Operations in a row that can all draw before any pixel is made. A recipe of ours is one segment."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        ops = [stage.op for stage in stages]
        self.resizes_while_decoding = len(ops) > 1 and isinstance(ops[0], Decode) and ops[1].resizes_first

    def draw(self, works: Sequence[Work], keys: np.ndarray) -> None:
        """Gives each work its steps."""
        if not self.stages:
            return
        first = self.stages[0].op
        stages = [(op, op.draws_for(keys ^ np.uint64(stream or 0))) for op, stream in self.stages]
        for row, work in enumerate(works):
            if work.error:
                continue
            try:
                work.image = first.accept(work.image)
                _draw_steps(work, first.size_of(work.image), stages, row)
            except READ_FAULTS as error:
                work.error = error
                continue
            if self.resizes_while_decoding:
                resize: Any = work.steps[0]
                resize.shrink = resize.shrink_for(work.image.picture)

    def finish(self, works: Sequence[Work]) -> None:
        """Once the steps have run. What a user's function does to the targets is only known then."""
        if self.stages and self.stages[0].op.runs_user_code:
            for work in works:
                if work.targets is not None and not work.error:
                    work.targets = self.stages[0].op.targets_after(work.targets, work.image)


def _draw_steps(work: Work, size: Any, stages: Sequence[tuple[Operation, Sequence[Draws]]], row: int) -> None:
    steps: list[Step] = []
    for op, draws in stages:
        if work.targets is None:
            drawn = op.steps(size, draws[row])
        else:
            drawn, work.targets = op.steps_and_targets(size, draws[row], work.targets)
        for step in drawn:
            steps.append(step)
            size = step.output_size(size)
    work.steps = steps


def _segments(stages: Sequence[Stage]) -> list[Segment]:
    groups: list[list[Stage]] = []
    for stage in _fused(stages):
        if groups and groups[-1][-1].op.gives in stage.op.takes:
            groups[-1].append(stage)
        else:
            groups.append([stage])
    return [Segment(group) for group in groups or [[]]]


def _fused(stages: Sequence[Stage]) -> list[Stage]:
    """With neighbouring functions as one Operation, and likewise Normalize and HWC2CHW."""
    fused: list[Stage] = []
    for are_functions, group in itertools.groupby(stages, lambda stage: stage.stream is None):
        if are_functions:
            fused.append(Stage(PlainFunctions([stage.op for stage in group]), 0))
            continue
        for stage in group:
            if isinstance(stage.op, HWC2CHW) and fused and isinstance(fused[-1].op, Normalize):
                stage = Stage(NormalizeToPlanes(fused.pop().op), 0)
            fused.append(stage)
    return fused


class Chain:
    """Operations in a row. Whoever runs it, or any stretch of it, gets the same pixels for the same key."""

    def __init__(self, stages: Sequence[Stage], branch: int | str = 0) -> None:
        self._branch = branch
        self.has_stages = any(isinstance(stage.op, Staged) for stage in stages)
        self.stages = list(stages)
        self.ops = [stage.op for stage in stages]
        self.segments = _segments(stages)

    def __reduce__(self) -> tuple[Any, ...]:
        return Chain, (self.stages, self._branch)

    def in_epoch(self, epoch: int) -> "Chain":
        """The chain with this epoch's operations. The first of each stage draws from the first stage's stream."""
        if not self.has_stages:
            return self
        named: list[tuple[Op, str | None]] = []
        for op in self.ops:
            if not isinstance(op, Staged):
                named.append((op, _stream_name(op)))
            elif own := op.in_epoch(epoch):
                named.append((own[0], op.stream or own[0].stream))
                named += [(other, other.stream) for other in own[1:]]
        return _compiled(named, self._branch)

    def run(self, image: Any, key: int) -> np.ndarray:
        """For one image, whose error is raised."""
        work = Work(image)
        run_chains([ChainRun(self, [work])], np.array([key], np.uint64))
        if work.error:
            raise work.error
        return work.image

    @property
    def runs_on_arrays(self) -> bool:
        """Whether `run_batch` can take it."""
        if len(self.segments) > 1:
            return False
        return all(isinstance(op, Decode) or "pixels" in op.takes for op, _ in self.segments[0].stages[:1])

    def example_steps(self, size: Size) -> list[Step]:
        """One draw of a chain that `runs_on_arrays`."""
        steps: list[Step] = []
        for op, _ in self.segments[0].stages:
            for step in op.steps(size, Draws(0)):
                steps.append(step)
                size = step.output_size(size)
        return steps

    def run_batch(self, images: np.ndarray, keys: np.ndarray, claim: Claim | None = None) -> np.ndarray:
        """The array path: small images of one size, hundreds at a time. `claim` is given the shape of one."""
        for op, stream in self.segments[0].stages:
            if claim and isinstance(op, HWC2CHW) and images.dtype == np.uint8 and images.shape[3] in (1, 3):
                _, height, width, channels = images.shape
                planes = claim((channels, height, width), op.step.dtype)
                op.step.write(images, planes)
                images = planes
                claim = None
            else:
                images = op.run_batch(images, keys ^ np.uint64(stream or 0))
        if claim:
            claim(images.shape[1:], batch_dtype(images))[...] = images
        return images


class ChainRun(NamedTuple):
    """One chain over some rows."""

    chain: Chain
    works: Sequence[Work]
    claims: Sequence[Claim] = ()  # where each row's result goes


def run_chains(runs: Sequence[ChainRun], keys: np.ndarray, stop: StopFlag = NEVER_STOP) -> None:
    """Segment by segment, draws for all the rows and then runs their steps together."""
    for number in range(max(len(run.chain.segments) for run in runs)):
        drawn: list[Work] = []
        unfinished = [run for run in runs if number < len(run.chain.segments)]
        for chain, works, claims in unfinished:
            chain.segments[number].draw(works, keys)
            drawn += works
            if number == len(chain.segments) - 1:
                for work, claim in zip(works, claims, strict=False):
                    work.claim = claim
        run_steps([work for work in drawn if not work.error], stop)
        if stop[0]:
            return
        for chain, works, _ in unfinished:
            chain.segments[number].finish(works)
