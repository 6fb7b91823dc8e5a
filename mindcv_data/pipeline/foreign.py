"""The plain path for MindSpore datasets that we did not make."""

import copy
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import ConfigError
from ..launcher import current_world
from ..sampling.draws import derive_key
from ..sampling.plan import resolve_seed
from ..sampling.samplers import PlanSampler
from ..sampling.schedule import Place
from .batches import Batch
from .engine import EngineBatches, Row
from .mapping import KEY_COLUMN, finish_row, map_and_batch
from .settings import LoaderSettings


class ForeignBatches(EngineBatches):
    """Any other MindSpore dataset. Its order is its own, so a place in it cannot be saved."""

    def __init__(self, dataset: Any, settings: LoaderSettings) -> None:
        for option, wanted in (
            ("in_memory", settings.in_memory),
            ("pad_eval", settings.pad_eval),
            ("on_error", settings.replace_bad),
        ):
            if wanted:
                raise _needs_our_dataset(option)
        self._dataset, self.settings = dataset, settings
        names = dataset.get_col_names()
        self._label = "label" if "label" in names else "fine_label"
        if "image" not in names or self._label not in names:
            raise ConfigError(f"the dataset has the columns {names}. Rename two of them to 'image' and 'label'.")
        self._others = [name for name in names if name not in ("image", self._label, "coarse_label")]
        self.columns = ["image", "label", *self._others]
        self.samplers = list(_our_samplers(dataset))
        self._seed = resolve_seed(None)

    def _top(self) -> Any:
        top = copy.copy(self._dataset)
        top.parent = []  # a node may have one parent only, and the user's stays theirs
        return top

    def _build(self, place: Place) -> tuple[Any, None]:
        for sampler in self.samplers:
            sampler.set_epoch(place.epoch)
        ranks = [current_world().rank, *(sampler.plan.world.rank for sampler in self.samplers)]
        stream = derive_key(self._seed, place.epoch, *ranks, getattr(self._dataset, "shard_id", None) or 0)
        add_key = functools.partial(_add_key, stream, itertools.count())
        keyed = self._top().map(add_key, [self._label], [self._label, KEY_COLUMN], num_parallel_workers=1)
        return map_and_batch(keyed, self.settings, self.settings.drop_remainder), None

    def _batch(self, row: Row, epoch: int) -> Batch | None:
        others = [np.concatenate([row[name]] * len(self.settings.view_ops)) for name in self._others]
        return (*(finish_row(self.settings, row, self._label, epoch) or ()), *others)

    @functools.cached_property
    def _steps(self) -> int:
        return int(self._top().batch(self.settings.batch_size, self.settings.drop_remainder).get_dataset_size())

    def steps(self) -> int:
        return self._steps

    def advance(self, place: Place, steps: int) -> Place:
        return Place(place.epoch, place.offset + steps)

    def identity(self) -> dict[str, Any]:
        raise _needs_our_dataset("saving or restoring a place")


def _needs_our_dataset(what: str) -> ConfigError:
    return ConfigError(
        f"{what} needs a dataset straight from create_dataset, from_arrays or split_dataset, and a fixed batch_size. "
        "Pass your own operations in transform, not through map."
    )


def _add_key(stream: int, counter: Iterator[int], label: np.ndarray) -> Batch:
    return label, np.array(derive_key(stream, next(counter)), np.uint64)


def _our_samplers(dataset: Any) -> Iterator[PlanSampler]:
    if isinstance(getattr(dataset, "sampler", None), PlanSampler):
        yield dataset.sampler
    for child in dataset.children:
        yield from _our_samplers(child)
