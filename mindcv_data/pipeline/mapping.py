"""A loader's operations as MindSpore's own `map` and `batch`."""

import functools
import itertools
from typing import Any

import numpy as np
from mindspore.dataset import transforms

from ..transforms.base import Transform
from ..transforms.chain import Chain
from .batches import Batch
from .engine import Row
from .finishing import finish_batch
from .settings import LoaderSettings

KEY_COLUMN = "mindcv_data_key"  # carries a sample's draws to our operations
VALID_COLUMN = "mindcv_data_valid"


def _view_columns(settings: LoaderSettings) -> list[str]:
    return ["image", *(f"mindcv_data_view{view}" for view in range(1, len(settings.view_ops)))]


def map_and_batch(dataset: Any, settings: LoaderSettings, drop_remainder: bool) -> Any:
    columns = _view_columns(settings)
    branches = itertools.count(1)

    def mapped(dataset: Any, ops: list[Any], column: str, view: int) -> Any:
        options = {"num_parallel_workers": settings.workers, "python_multiprocessing": settings.multiprocessing}
        for ours, group in itertools.groupby(ops, lambda op: isinstance(op, Transform)):
            if ours:
                keyed = functools.partial(_run_keyed, Chain(list(group), next(branches)))
                dataset = dataset.map(keyed, [column, KEY_COLUMN], num_parallel_workers=settings.workers)
            else:
                dataset = dataset.map([_own_stream(op, view) for op in group], column, **options)
        return dataset

    dataset = mapped(dataset, settings.shared_ops, "image", 0)
    for column in columns[1:]:
        dataset = dataset.map(transforms.Duplicate(), ["image"], ["image", column], num_parallel_workers=1)
    for view, (ops, column) in enumerate(zip(settings.view_ops, columns, strict=True)):
        dataset = mapped(dataset, ops, column, view)
    return dataset.batch(settings.batch_size, drop_remainder, num_parallel_workers=1)


def _run_keyed(chain: Chain, image: np.ndarray, key: np.ndarray) -> Batch:
    return np.ascontiguousarray(chain.run(image, int(key))), key


def _own_stream(op: Any, view: int) -> Any:
    """Every `map` gets the same seed, so without this the augmented views would be equal."""
    in_cpp = getattr(getattr(op, "implementation", None), "name", "") == "C"
    return transforms.RandomChoice([op] * (10 + view)) if view and in_cpp else op


def finish_row(settings: LoaderSettings, row: Row, label: str, epoch: int) -> Batch | None:
    views = [row[column] for column in _view_columns(settings)]
    images = np.concatenate(views) if len(views) > 1 or settings.mixup else views[0]
    valid = row.get(VALID_COLUMN, np.ones(len(row[label]), bool))
    return finish_batch(settings, images, row[label], valid, epoch, int(row[KEY_COLUMN][0]))
