"""Samples kept in memory."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..base.bars import progress_bar
from ..base.checks import show_bytes
from ..base.errors import ConfigError, UnreadableImageError
from ..base.host import available_memory
from ..base.threads import ordered_map
from ..columns.digests import spread
from ..columns.schema import IMAGE, Sample
from .base import Source, read_one

_OVERHEAD_BYTES = 500  # of the objects around each sample
_MEASURED_SAMPLES = 256


def hold_in_memory(
    source: Source, indices: np.ndarray, workers: int, ranks: int, prepare: Callable[[np.ndarray], np.ndarray] | None
) -> dict[int, Sample]:
    """Read these samples now. Up to 8 ranks are taken to share a host, each with a copy of its own."""
    allowed = available_memory() * 3 // 4 // min(ranks, 8)
    held: dict[int, Sample] = {}

    def load(index: int) -> int:
        with contextlib.suppress(UnreadableImageError):  # it fails again when it is used, where on_error applies
            sample = read_one(reader.read, index)
            held[index] = sample | {IMAGE: prepare(sample[IMAGE])} if prepare else sample
        return _OVERHEAD_BYTES + sum(bytes_of(*pair) for pair in held.get(index, {}).items())

    def bytes_of(column: str, value: Any) -> int:
        if kind := source.targets.schema.get(column):
            return kind.size_in_bytes(value)
        parts = value.args if isinstance(value, functools.partial) else [value]  # which holds an original's file
        return sum(getattr(part, "nbytes", 0) for part in parts)

    if source.storage.reads_anywhere and len(indices):
        # A few from all over can tell early that it will not fit.
        early = spread(len(indices), _MEASURED_SAMPLES)
        indices = np.concatenate([indices[early], np.delete(indices, early)])
    reader = source.reader(indices)
    used = 0
    sizes = ordered_map(load, indices.tolist(), workers, on_stop=reader.close)
    with contextlib.closing(sizes), progress_bar("loading into memory", len(indices)) as bar:
        for count, size in enumerate(sizes, 1):
            used += size
            needed = used * len(indices) // count
            if used > allowed or (count == _MEASURED_SAMPLES and needed > allowed):
                raise ConfigError(
                    f"in_memory needs {show_bytes(needed)} for these {len(indices):,} samples, and this rank may take "
                    f"{show_bytes(allowed)}. Leave it out, or shrink them with `mindcv-data pack --short-side 256`."
                )
            bar.update()
    return held
