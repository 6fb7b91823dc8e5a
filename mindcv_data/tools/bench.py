"""A loader's speed on this machine, and where its time goes."""

import collections
import contextlib
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil

from ..base.errors import UnreadableImageError
from ..batching.batches import Batches
from ..columns.schema import IMAGE
from ..sampling.draws import Draws
from ..sampling.schedule import Position
from ..sampling.selection import Selection
from ..sources.base import read_one
from ..transforms.chain import Chain, Stage
from ..transforms.normalize import HWC2CHW
from ..transforms.program import Program, compile_program

_PROFILED_SAMPLES = 128


def bench(batches: Batches, selection: Selection, seconds: float) -> dict[str, Any]:
    """The rate includes the wait for the first batch."""
    started = time.perf_counter()
    cpu_started = _cpu_seconds()
    images = 0
    first_batch = None
    program = compile_program(batches.options.transform, batches.options.separate)
    for epoch in itertools.count():
        with contextlib.closing(batches.open(Position(epoch))) as stream:
            for batch, _ in stream:
                images += len(batch[0])
                first_batch = first_batch or time.perf_counter() - started
                if time.perf_counter() - started >= seconds:
                    break
        if time.perf_counter() - started >= seconds:
            break
    return {
        "images_per_second": images / (time.perf_counter() - started),
        "cpu_ms_per_image": 1000 * (_cpu_seconds() - cpu_started) / max(images, 1),
        "seconds_to_first_batch": first_batch,
        "workers": batches.options.workers,
        "path": program.describe_path(),
        "stage_clock": "wall",
        "stage_ms_per_image": _profile(batches, selection, program.in_epoch(0)),
    }


def _cpu_seconds() -> float:
    """The CPU time of this process and its workers."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def _profile(batches: Batches, selection: Selection, program: Program) -> dict[str, float]:
    """Each operation alone, on one thread and one sample at a time. Those that share a pass are timed together."""
    groups: list[list[Stage]] = []
    for stage in [*program.shared.stages, *program.views[-1].chain.stages]:
        resizes_while_decoding = getattr(stage.op, "resizes_first", False) and len(groups) == 1
        if groups and (
            resizes_while_decoding or getattr(stage.op, "samples_a_row", 1) > 1 or isinstance(stage.op, HWC2CHW)
        ):
            groups[-1].append(stage)
        else:
            groups.append([stage])
    spent: collections.Counter[str] = collections.Counter()

    def timed(stage: str, work: Callable[..., Any], *arguments: Any) -> Any:
        started = time.perf_counter_ns()
        result = work(*arguments)
        spent[stage] += time.perf_counter_ns() - started
        return result

    images = []
    chains = list(map(Chain, groups))
    own = selection.plan.samples(0, np.arange(min(len(selection), _PROFILED_SAMPLES)))
    for key, index in enumerate(selection.indices(own).tolist()):
        with contextlib.suppress(UnreadableImageError):
            image = timed("read", read_one, selection.source.read, index)[IMAGE]
            if program.samples_a_row > 1:
                image = [image] * program.samples_a_row
            for chain in chains:
                image = timed(" + ".join(type(op).__name__ for op in chain.ops), chain.run, image, key)
            images.append(image)
    if batches.mixup and images:
        timed("mixing", batches.mixup.mix_in_place, np.stack(images), np.zeros(len(images), int), Draws(0))
    return {stage: nanoseconds / 1e6 / max(len(images), 1) for stage, nanoseconds in spent.items()}
