"""The plain path for our datasets, taken when the list holds operations that only the engine can run."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import ConfigError, UnreadableImageError
from ..sampling.draws import sample_keys
from ..sampling.plan import as_array
from ..sampling.schedule import Place
from ..sampling.selection import Selection
from ..threads import ordered_map
from ..transforms.base import Transform
from ..transforms.chain import Chain
from ..transforms.decode import Decode
from .batches import Batch, PlannedBatches
from .engine import EngineBatches, Feed, Row
from .failures import Failure
from .mapping import KEY_COLUMN, VALID_COLUMN, finish_row, map_and_batch
from .settings import LoaderSettings


class ComposedBatches(EngineBatches, PlannedBatches):
    """One of our datasets. Our threads read it and run the list's first operations, if those are ours."""

    def __init__(self, selection: Selection, settings: LoaderSettings) -> None:
        PlannedBatches.__init__(self, selection, settings)
        split = len(settings.view_ops) > 1
        ops = settings.shared_ops if split else settings.view_ops[0]
        leading = list(itertools.takewhile(lambda op: isinstance(op, Transform), ops))
        if settings.replace_bad and not (leading and isinstance(leading[0], Decode)):
            raise ConfigError("on_error='replace' needs a list that starts as those of create_transforms do.")
        rest = ops[len(leading) :]
        self._rest = replace(settings, shared_ops=rest) if split else replace(settings, view_ops=[rest])
        self._samples = functools.partial(_samples, copy.copy(self), Chain(leading))

    def _build(self, place: Place) -> tuple[Any, Feed]:
        feed = Feed(self._samples, place)
        return map_and_batch(feed.dataset(["image", "label", VALID_COLUMN, KEY_COLUMN]), self._rest, False), feed

    def _batch(self, row: Row, epoch: int) -> Batch | None:
        return finish_row(self.settings, row, "label", epoch)


def _samples(batches: PlannedBatches, leading: Chain, place: Place) -> Generator[Batch, None, None]:
    positions, indices, reader, failures = batches.begin(place)
    plan, source = batches.schedule.plan, batches.selection.source
    keys = sample_keys(plan.seed, place.epoch, as_array(positions))

    def prepare(row: int) -> tuple[Batch, list[Failure]]:
        def run(image: np.ndarray, label: int) -> Batch:
            return np.array(leading.run(image, int(keys[row]))), np.array(label, np.int32)

        failed: list[Failure] = []
        try:
            sample = run(*reader.read(int(indices[row])))
        except UnreadableImageError as error:
            first = int(indices[row]), str(error)
            sample, failed = failures.substitute(positions[row], first, lambda index: run(*source.read(index)))
        return (*sample, np.array(positions[row] < plan.size and not failed), np.array(keys[row])), failed

    workers = batches.settings.workers
    with contextlib.closing(ordered_map(prepare, range(len(indices)), workers, 16 * workers, reader.close)) as done:
        for sample, failed in done:
            failures.report(failed)
            yield sample
