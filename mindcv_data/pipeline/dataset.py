"""`create_dataset`, `from_arrays` and `split_dataset`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from .. import checks
from ..errors import ConfigError, did_you_mean
from ..names import dataset_name, split_kind
from ..sampling.samplers import PlanSampler, padded_length
from ..sampling.selection import SAMPLING_OPTIONS, DatasetInfo, Selection, select
from ..sampling.splitting import split_selection
from ..sources.arrays import ArraySource, source_from_arrays
from ..sources.opening import SOURCE_OPTIONS, SourceOptions, open_source
from ..threads import worker_count
from .attachment import ATTRIBUTE, Attachment, require_attachment
from .readers import mindspore_dataset

_READER_OPTIONS = ("decode", "sampler", "decrypt", "cache")


def create_dataset(
    name: str = "",
    root: str | os.PathLike[str] | None = None,
    split: str = "train",
    shuffle: bool | None = True,
    num_samples: int | None = None,
    num_shards: int | str | None = None,
    shard_id: int | None = None,
    num_parallel_workers: int | None = None,
    download: bool = False,
    num_aug_repeats: int = 0,
    *,
    seed: int | None = None,
    class_map: Any = None,
    mirrors: str | Sequence[str] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_limit: int | str | None = None,
    **kwargs: Any,
) -> Any:
    """A MindSpore dataset of one split, with `.info`, `.num_classes()` and `.set_epoch()`.

    It is MindSpore's own reader wherever that reads the files correctly, and else a GeneratorDataset with the same
    columns. Shards are disjoint and complete, whatever each rank's global seed. docs/api.md describes each argument.
    """
    _refuse_unknown("create_dataset", kwargs, (*SOURCE_OPTIONS, *_READER_OPTIONS))
    name = dataset_name(name)
    reading = {key: value for key in _READER_OPTIONS if (value := kwargs.pop(key, None)) is not None}
    if "sampler" in reading and (num_samples or num_shards is not None or num_aug_repeats):
        raise ConfigError("sampler decides the order alone. Leave out num_samples, num_shards and num_aug_repeats.")
    options = SourceOptions(download, mirrors, class_map, cache_dir=cache_dir, cache_limit=cache_limit, **kwargs)
    selection = select(
        open_source(name, root, split, options),
        name,
        split,
        shuffle=shuffle,
        num_samples=num_samples,
        num_shards=num_shards,
        shard_id=shard_id,
        num_aug_repeats=num_aug_repeats,
        seed=seed,
    )
    return wrap(selection, num_parallel_workers=num_parallel_workers, **reading)


def from_arrays(images: Any, labels: Any, *, class_names: Sequence[str] | None = None, **sampling: Any) -> Any:
    """A dataset over uint8 images of shape (count, height, width[, 1 or 3]), which are not copied.

    `sampling` takes `shuffle`, `seed`, `num_samples`, `num_shards`, `shard_id` and `num_aug_repeats`.
    """
    _refuse_unknown("from_arrays", sampling, (*SAMPLING_OPTIONS, "num_parallel_workers"))
    workers = sampling.pop("num_parallel_workers", None)
    return wrap(select(source_from_arrays(images, labels, class_names), **sampling), num_parallel_workers=workers)


def split_dataset(
    dataset: Any, fractions: Mapping[str, float], *, seed: int = 0, stratify: bool = True
) -> dict[str, Any]:
    """Disjoint parts that together are the dataset, the same on every rank. No file is moved.

    Each part keeps the dataset's sharding; only the one named `train` keeps its shuffling and repeats.
    """
    attachment = require_attachment(dataset, "split_dataset")
    parts = split_selection(attachment.selection, fractions, seed, stratify)
    return {name: wrap(part, decode=attachment.decode, pad=name == "train") for name, part in parts.items()}


def wrap(
    selection: Selection,
    decode: bool = False,
    pad: bool | None = None,
    num_parallel_workers: int | None = None,
    **native: Any,
) -> Any:
    """Ranks that iterate a training set themselves need equally many rows; an evaluation set repeats none."""
    pad = split_kind(selection.split) not in ("val", "test") if pad is None else pad
    sampler = PlanSampler(selection.plan, padded_length(selection.plan) if pad else len(selection), selection.members)
    decode = checks.flag("decode", decode) and not isinstance(selection.source, ArraySource)
    options = {"sampler": sampler, "num_parallel_workers": worker_count(num_parallel_workers), **native}
    dataset = mindspore_dataset(selection.source, selection.name, selection.split, decode, options)
    dataset.info = DatasetInfo(selection)
    dataset.num_classes = selection.source.num_classes
    if not native.keys() & {"sampler", "decrypt"}:  # with either, only the engine can read it
        attachment = Attachment(selection, sampler, decode)
        setattr(dataset, ATTRIBUTE, attachment)
        dataset.set_epoch, dataset.dataset_size = attachment.set_epoch, len(sampler)
    return dataset


def _refuse_unknown(function: str, given: Mapping[str, Any], known: Sequence[str]) -> None:
    for key in given:
        if key not in known:
            hint = " Use split." if key == "usage" else did_you_mean(key, [*known, *SAMPLING_OPTIONS])
            raise ConfigError(f"{function} has no argument {key!r}.{hint or ' docs/api.md lists them.'}")
