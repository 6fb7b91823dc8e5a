"""Samples kept in memory."""

import contextlib
import math
import pickle
from collections.abc import Callable, Sequence

import numpy as np

from ..base.bars import progress_bar
from ..base.checks import show_bytes
from ..base.errors import ConfigError, UnreadableImageError
from ..base.host import available_memory
from ..base.shared_memory import Segment, memory_file
from ..base.threads import ordered_map
from ..columns.digests import spread
from ..columns.schema import IMAGE, Sample
from ..files.locks import write_all
from .base import Source, read_one

_MEASURED_SAMPLES = 256


class HeldSamples:
    """Some of a source's samples, read once into memory that a rank's workers share.

    Each is stored as the pickle of its image's shape and its targets, and then its image's bytes.
    Up to 8 ranks are taken to share a host, each with a copy of its own.
    """

    def __init__(
        self,
        source: Source,
        indices: np.ndarray,
        workers: int,
        ranks: int,
        prepare: Callable[[np.ndarray], np.ndarray] | None,
    ) -> None:
        self._source = source
        self._spans = np.zeros((len(source), 2), np.int64)  # of each one's pickle, which is empty unless it is held
        allowed = available_memory() * 3 // 4 // min(ranks, 8)
        if source.storage.reads_anywhere and len(indices):
            # A few from all over can tell early that it will not fit.
            early = spread(len(indices), _MEASURED_SAMPLES)
            indices = np.concatenate([indices[early], np.delete(indices, early)])
        reader = source.reader(indices)

        def load(index: int) -> tuple[bytes, bytes]:
            with contextlib.suppress(UnreadableImageError):  # it fails again when it is used, where on_error applies
                sample = read_one(reader.read, index)
                image = prepare(sample[IMAGE]) if prepare else sample[IMAGE]
                targets = {column: _quick_to_load(sample[column]) for column in source.targets.schema}
                return pickle.dumps((image.shape, targets), pickle.HIGHEST_PROTOCOL), image.tobytes()
            return b"", b""

        loaded = ordered_map(load, indices.tolist(), workers, on_stop=reader.close)
        with contextlib.ExitStack() as on_failure:
            file = on_failure.enter_context(memory_file())
            with contextlib.closing(loaded), progress_bar("loading into memory", len(indices)) as bar:
                for count, (index, (head, image)) in enumerate(zip(indices.tolist(), loaded, strict=True), 1):
                    self._spans[index] = file.tell(), len(head)
                    write_all(file, head)
                    write_all(file, image)
                    _require_room(file.tell(), count, len(indices), allowed)
                    bar.update()
            file.write(b"\0")  # an empty file cannot be mapped
            self._memory = np.frombuffer(Segment.to_share(file), np.uint8)
            on_failure.pop_all()

    def read(self, indices: Sequence[int]) -> list[Sample]:
        return [self._held(index) or self._source.read([index])[0] for index in indices]

    def _held(self, index: int) -> Sample | None:
        start, size = self._spans[index].tolist()
        if not size:
            return None
        shape, targets = pickle.loads(self._memory[start : start + size].data)
        image = self._memory[start + size :][: math.prod(shape)].reshape(shape)
        image.flags.writeable = False
        return {IMAGE: image, **targets}


def _quick_to_load(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def _require_room(used: int, count: int, total: int, allowed: int) -> None:
    needed = used * total // count
    if used > allowed or (count == _MEASURED_SAMPLES and needed > allowed):
        raise ConfigError(
            f"in_memory needs {show_bytes(needed)} for these {total:,} samples, and this rank may take "
            f"{show_bytes(allowed)}. Leave it out, or shrink them with `mindcv-data pack --short-side 256`."
        )
