"""`create_loader`."""

from collections.abc import Callable, Sequence
from typing import Any

import mindspore.dataset as ds

from .. import checks
from ..sampling.selection import DatasetInfo
from .attachment import attachment_of
from .choice import planned_batches
from .foreign import ForeignBatches
from .loader import Loader
from .progress import Progress
from .settings import read_settings


def create_loader(
    dataset: Any,
    batch_size: int | Callable[[Any], int],
    drop_remainder: bool = False,
    is_training: bool = False,
    mixup: float = 0.0,
    cutmix: float = 0.0,
    cutmix_prob: float | None = None,
    num_classes: int | None = None,
    transform: Any = None,
    target_transform: Any = None,
    num_parallel_workers: int | None = None,
    python_multiprocessing: bool = False,
    separate: bool = False,
    *,
    in_memory: bool | None = None,
    pad_eval: bool = False,
    on_error: str = "raise",
    switch_prob: float = 0.5,
    mixup_mode: str = "batch",
    cutmix_minmax: Sequence[float] | None = None,
    mixup_smoothing: float = 0.0,
    mixup_off_epoch: int | None = None,
) -> Loader:
    """Batches with the columns `image` (NCHW) and `label` (int32, or float32 rows when mixing).

    For our datasets and transforms, step k holds the same pixels at any worker count and, mixing aside, at any world
    size with the same global batch. Without `is_training`, every sample comes exactly once over all ranks.
    docs/api.md describes each argument.
    """
    if not isinstance(dataset, ds.Dataset):
        raise checks.refuse("dataset", dataset, "a MindSpore dataset, such as create_dataset or from_arrays returns")
    settings = read_settings(
        lambda: _num_classes(dataset),
        batch_size,
        drop_remainder=drop_remainder,
        is_training=is_training,
        transform=transform,
        target_transform=target_transform,
        num_parallel_workers=num_parallel_workers,
        python_multiprocessing=python_multiprocessing,
        separate=separate,
        in_memory=in_memory,
        pad_eval=pad_eval,
        on_error=on_error,
        mixup=mixup,
        cutmix=cutmix,
        cutmix_prob=cutmix_prob,
        num_classes=num_classes,
        switch_prob=switch_prob,
        mixup_mode=mixup_mode,
        cutmix_minmax=cutmix_minmax,
        mixup_smoothing=mixup_smoothing,
        mixup_off_epoch=mixup_off_epoch,
    )
    attachment = attachment_of(dataset)
    if attachment is None or callable(batch_size):
        foreign = ForeignBatches(dataset, settings)
        progress = Progress(max((sampler.epoch for sampler in foreign.samplers), default=0))
        return Loader(foreign, progress, getattr(dataset, "info", None))
    progress = Progress(attachment.sampler.epoch)
    attachment.followers.add(progress)
    return Loader(
        planned_batches(attachment.selection, settings, attachment.decode), progress, DatasetInfo(attachment.selection)
    )


def _num_classes(dataset: Any) -> int | None:
    """MindSpore's operations forget what a dataset of ours knew."""
    below = dataset
    while not hasattr(below, "info") and len(below.children) == 1:
        below = below.children[0]
    return (below if hasattr(below, "info") else dataset).num_classes()
