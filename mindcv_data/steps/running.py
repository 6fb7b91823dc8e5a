"""Runs steps: in the kernel where it has them, and else in NumPy. Every image's pixels are made here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import kernel
from ..base.errors import UnreadableImageError
from ..images.limits import ImageMemoryError
from .base import Step, Undecoded
from .planes import ToPlanes

Claim = Callable[[tuple[int, ...], DTypeLike], np.ndarray]  # given a result's shape and type, the memory for it
StopFlag = Any  # a buffer. Work ends early once its first byte is set, which the kernel can read without the GIL

READ_FAULTS = (UnreadableImageError, ImageMemoryError)  # one file's fault, which leaves the other images alone
NEVER_STOP = b"\0"


@dataclass(slots=True)
class Work:
    """One image on its way through some steps."""

    image: Any
    steps: list[Step] = field(default_factory=list)  # those that are still to do
    claim: Claim | None = None  # where the result goes, until it is there
    error: Exception | None = None  # one of READ_FAULTS
    targets: Any = None  # the row's RowTargets, as they are once the steps are done

    @property
    def is_done(self) -> bool:
        if self.error:
            return True
        return not (self.steps or self.claim or isinstance(self.image, Undecoded))


def run_steps(works: Sequence[Work], stop: StopFlag = NEVER_STOP) -> None:
    """Usually one call of the kernel does it all. A step that the kernel lacks costs one more."""
    while works and not stop[0]:
        if not kernel.absence:
            _run_in_kernel(works, stop)
        works = [work for work in works if not work.is_done]
        for work in works:
            if stop[0]:
                return
            try:
                _run_in_numpy(work)
            except READ_FAULTS as error:
                work.error = error
        works = [work for work in works if not work.is_done]


def apply_steps(image: Any, steps: Sequence[Step]) -> np.ndarray:
    """For one image, whose error is raised."""
    work = Work(image, list(steps))
    run_steps([work])
    if work.error:
        raise work.error
    return work.image


def batch_dtype(image: np.ndarray) -> DTypeLike:
    """NumPy widens floats on the way, and networks want 32 bits."""
    if image.dtype == np.float64:
        return np.float32
    return image.dtype


def _run_in_numpy(work: Work) -> None:
    """Takes the work at least one step on, and then as far as the next step that the kernel has."""
    steps = work.steps
    if isinstance(work.image, Undecoded) and not (steps and steps[0].takes_undecoded):
        work.image = work.image.decode()
    elif steps:
        work.image = steps.pop(0).apply(work.image)
    while steps and (kernel.absence or not steps[0].instruction(work.image.shape[-1])):
        work.image = steps.pop(0).apply(work.image)
    if work.claim and not steps:
        work.claim(work.image.shape, batch_dtype(work.image))[...] = work.image
        work.claim = None


def _run_in_kernel(works: Sequence[Work], stop: StopFlag) -> None:
    """Work on the same file is one job, so that it is decoded once. A job that fails is left to NumPy."""
    jobs: list[kernel.Job] = []
    job_numbers: dict[tuple[int, int], int] = {}  # by the identity of the file or the pixels, and the scale
    submitted = []
    for work in works:
        source = _kernel_source(work)
        output = None if source is None else _translate(work)
        if source is None or output is None:
            continue
        shrink = work.steps[0].shrink if work.steps else 1
        number = job_numbers.setdefault((id(source), shrink), len(jobs))
        if number == len(jobs):
            jobs.append((source, work.image.picture.orientation if source.ndim == 1 else 1, shrink, []))
        jobs[number][-1].append(output)
        submitted.append((work, number, output))
    failed = kernel.native.run(jobs, stop, kernel.book) if jobs else ()
    for work, number, (_, instructions, result) in submitted:
        if number in failed:
            continue
        work.image = result
        if instructions[-1] is kernel.JOIN:
            del work.steps[: len(instructions) - 1]
        else:
            del work.steps[: len(instructions)]
            work.claim = None


def _kernel_source(work: Work) -> np.ndarray | None:
    """A JPEG file or pixels, or None for what the kernel does not take."""
    image = work.image
    if isinstance(image, Undecoded):
        if image.picture.plain_jpeg is not None:
            return image.picture.plain_jpeg
        image = image.picture.decoded
    if not isinstance(image, np.ndarray) or not work.steps or image.ndim != 3:
        return None
    height, width, channels = image.shape
    if image.dtype.char != "B" or channels not in (1, 3) or not kernel.takes(height, width):
        return None
    return np.ascontiguousarray(image)


def _translate(work: Work) -> kernel.Output | None:
    """As many of the first steps as the kernel has, and the memory for their result."""
    height, width, channels = work.image.shape
    size = height, width
    instructions = []
    last = None
    for step in work.steps:
        instruction = step.instruction(channels)
        if instruction is None:
            break
        instructions.append(instruction)
        size = step.output_size(size)
        last = step
    if not kernel.takes(*size) or not (instructions or _only_decodes(work)):
        return None
    if isinstance(last, ToPlanes):
        return channels == 1, instructions, (work.claim or np.empty)((channels, *size), last.dtype)
    return channels == 1, [*instructions, kernel.JOIN], np.empty((*size, channels), np.uint8)


def _only_decodes(work: Work) -> bool:
    """Whether the next thing to do is to decode a whole file."""
    if not isinstance(work.image, Undecoded) or work.image.picture.plain_jpeg is None:
        return False
    return not (work.steps and work.steps[0].takes_undecoded)
