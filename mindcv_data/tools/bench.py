"""A loader's speed on this machine, and where its time goes."""

import collections
import contextlib
import functools
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import UnreadableImageError
from ..loader.runner import Batches
from ..sampling.draws import Draws
from ..sampling.schedule import Bookmark
from ..sampling.selection import Selection
from ..sources.base import read_one
from ..sources.schema import IMAGE
from ..transforms.kernel_program import describe_path
from ..transforms.normalize import HWC2CHW
from ..transforms.program import Chain, Program, Step, compile_program

_PROFILED_SAMPLES = 128


def bench(batches: Batches, selection: Selection, seconds: float) -> dict[str, Any]:
    """The rate includes the wait for the first batch."""
    started, cpu_started = time.perf_counter(), time.process_time()
    images, first_batch = 0, None
    program = compile_program(batches.options.transform, batches.options.separate)
    for epoch in itertools.count():
        with contextlib.closing(batches.open(Bookmark(epoch))) as stream:
            for batch, _ in stream:
                images += len(batch[0])
                first_batch = first_batch or time.perf_counter() - started
                if time.perf_counter() - started >= seconds:
                    break
        if time.perf_counter() - started >= seconds:
            break
    return {
        "images_per_second": images / (time.perf_counter() - started),
        "cpu_ms_per_image": 1000 * (time.process_time() - cpu_started) / max(images, 1),
        "seconds_to_first_batch": first_batch,
        "workers": batches.options.workers,
        "path": describe_path(program),
        "stage_clock": "wall",
        "stage_ms_per_image": _profile(batches, selection, program),
    }


def _profile(batches: Batches, selection: Selection, program: Program) -> dict[str, float]:
    """Each stage alone, on one thread and one sample at a time. Steps that are fused are one stage."""
    stages: list[list[Step]] = []
    for step in [*program.shared.steps, *program.views[-1].chain.steps]:
        fused = isinstance(step.op, HWC2CHW) or (getattr(step.op, "crops_while_decoding", False) and len(stages) == 1)
        if stages and fused:
            stages[-1].append(step)
        else:
            stages.append([step])
    spent: collections.Counter[str] = collections.Counter()

    def timed(stage: str, work: Callable[..., Any], *arguments: Any) -> Any:
        started, result = time.perf_counter_ns(), work(*arguments)
        spent[stage] += time.perf_counter_ns() - started
        return result

    images, chains = [], list(map(Chain, stages))
    own = selection.plan.samples(0, np.arange(min(len(selection), _PROFILED_SAMPLES)))
    for key, index in enumerate(selection.indices(own).tolist()):
        with contextlib.suppress(UnreadableImageError):
            image = timed("read", read_one, selection.source.read, index)[IMAGE]
            for chain in chains:
                image = timed(" + ".join(type(op).__name__ for op in chain.ops), _run, chain, image, key)
            images.append(image)
    if batches.mixup and images:
        timed("mixing", batches.mixup.mix_in_place, np.stack(images), np.zeros(len(images), int), Draws(0))
    return {stage: nanoseconds / 1e6 / max(len(images), 1) for stage, nanoseconds in spent.items()}


def _run(chain: Chain, image: np.ndarray, key: int) -> np.ndarray:
    """As the loader does it: the last stage writes into memory that has been written before."""
    if not isinstance(chain.ops[-1], HWC2CHW):
        return chain.run(image, key)
    written = []

    def claim(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        written.append(_scratch(shape, dtype))
        return written[0]

    chain.write(image, key, claim)
    return written[0][0]


@functools.lru_cache(maxsize=1)
def _scratch(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    return np.ones((1, *shape), dtype)
