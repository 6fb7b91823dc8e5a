"""A loader's speed on this machine, and where its time goes."""

import collections
import contextlib
import functools
import itertools
import time
from typing import Any

import numpy as np

from ..errors import UnreadableImageError
from ..pipeline.batches import PlannedBatches
from ..pipeline.finishing import finish_batch
from ..sampling.schedule import Place
from ..transforms.chain import Chain
from ..transforms.decode import Decode
from ..transforms.normalize import HWC2CHW, Normalize

_PROFILED_SAMPLES = 128


def bench(batches: PlannedBatches, seconds: float) -> dict[str, Any]:
    """The rate includes the wait for the first batch."""
    started, cpu_started = time.perf_counter(), time.process_time()
    images, first_batch = 0, None
    for epoch in itertools.count():
        with contextlib.closing(batches.open(Place(epoch))) as stream:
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
        "workers": batches.settings.workers,
        "stage_ms_per_image": _profile(batches),
    }


def _profile(batches: PlannedBatches) -> dict[str, float]:
    """Each stage alone, on one thread and one sample at a time."""
    settings, source = batches.settings, batches.selection.source
    stages: list[list[Any]] = []
    for op in [*settings.shared_ops, *settings.view_ops[-1]]:
        if stages and isinstance(op, HWC2CHW) and isinstance(stages[-1][-1], Normalize):
            stages[-1].append(op)
        else:
            stages.append([op])
    spent: collections.Counter[str] = collections.Counter()
    images, labels = [], []
    for key, index in enumerate(
        batches.selection.indices(batches.schedule.samples(Place())[:_PROFILED_SAMPLES]).tolist()
    ):
        with contextlib.suppress(UnreadableImageError):
            started = time.perf_counter_ns()
            image, label = source.read(index)
            spent["read"] += time.perf_counter_ns() - started
            for ops in stages:
                decodes = image.ndim == 1 and type(ops[0]) is not Decode
                chain, started = Chain(ops), time.perf_counter_ns()
                image = _run(chain, image, key) if len(ops) > 1 else chain.run(image, key)
                spent[" + ".join(["decode"] * decodes + [type(op).__name__ for op in ops])] += (
                    time.perf_counter_ns() - started
                )
            images.append(image)
            labels.append(label)
    if settings.mixup and images:
        batch, started = np.stack(images * len(settings.view_ops)), time.perf_counter_ns()
        finish_batch(settings, batch, np.array(labels), np.ones(len(labels), bool), 0, 0)
        spent["mixing"] += (time.perf_counter_ns() - started) // len(settings.view_ops)
    return {stage: nanoseconds / 1e6 / max(len(images), 1) for stage, nanoseconds in spent.items()}


def _run(chain: Chain, image: np.ndarray, key: int) -> np.ndarray:
    """As the loader does it: into memory that has been written before."""
    written = []

    def claim(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        written.append(_scratch(shape, dtype))
        return written[0]

    chain.write(image, key, claim)
    return written[0][0]


@functools.lru_cache(maxsize=1)
def _scratch(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    return np.ones((1, *shape), dtype)
