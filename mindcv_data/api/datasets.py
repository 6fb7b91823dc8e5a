"""The functions that make datasets."""

import os
from collections.abc import Mapping, Sequence, ValuesView
from typing import Any, Literal

from numpy.typing import ArrayLike

from ..base import checks
from ..base.errors import ConfigError
from ..base.names import dataset_name
from ..base.options import refuse_unknown
from ..ms.attachment import require_attachment
from ..ms.datasets import Dataset, ReaderOptions, join, open_for_rank, wrap
from ..sampling.combining import subset_selection
from ..sampling.selection import SamplingOptions, select
from ..sampling.splitting import fold_selection, is_training_part, split_selection
from ..sources.arrays import source_from_arrays
from ..sources.base import Source
from ..sources.given_labels import LabelOptions
from ..sources.request import ClassMapLike, Mirrors, SourceOptions
from ..sources.samples import Indexable, ItemOptions, source_from_samples
from ..sources.splits.names import split_kind

Labels = ArrayLike | Sequence[Any]


def create_dataset(
    name: str = "",
    root: str | os.PathLike[str] | None = None,
    split: str = "train",
    shuffle: bool | None = True,
    num_samples: int | None = None,
    num_shards: int | Literal["auto"] | None = None,
    shard_id: int | None = None,
    num_parallel_workers: int | None = None,
    download: bool = False,
    num_aug_repeats: int = 0,
    *,
    seed: int | None = None,
    weights: str | ArrayLike | None = None,
    class_map: ClassMapLike | None = None,
    mirrors: Mirrors = None,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_limit: int | str | None = None,
    **kwargs: Any,
) -> Dataset:
    """One split of the data under a root, whose format is recognised from what is there.

    Args:
        name: `mnist`, `fashion_mnist`, `cifar10`, `cifar100`, `imagenet`, `imagenette`, `shapes`, `kmnist` or
            `emnist_<part>`. Your own data needs none.
        root: A folder, a zip or a tar, or a URL. The default is `~/.mindspore/datasets/<name>`.
        split: A folder under the root, or a synonym of one; `""` for the root itself.
        shuffle: Another order in each epoch.
        num_samples: Takes a fixed, seeded subset of this size for each shard.
        num_shards, shard_id: This rank's share, or `num_shards="auto"` to ask the launcher.
        num_parallel_workers: For MindSpore's own reader.
        download, mirrors: Fetches a known dataset that is missing, from these base URLs if given.
        num_aug_repeats: Copies of each sample in training. An epoch keeps its length.
        seed: Of the order and the augmentation. None follows MindSpore's seed, or is 0 when sharded.
        weights: How often a sample comes in training: `balanced`, `sqrt`, a number for each, or a table's column.
        class_map: The classes in label order, as a list or a text file, or a dict from name to label. `numeric` takes
            numbered classes at their value, `sorted` numbers the names in sorted order, and
            `imagenet1k` gives ImageNet's usual labels.
        cache_dir, cache_limit: Where remote data is cached, and how much of it.
        **kwargs: `labels` is a table's path, a DataFrame, or False for none. `image_column`, `label_column`,
            `split_column`, `label_type`, `drop_duplicates` and `encoding` say how to read a table or a container, and
            `format` chooses where two formats fit.
            `storage_options` and `outage_seconds` are for remote data, and
            `inflate_tar` allows a compressed tar. `decode`, `extensions`, `class_indexing`, `sampler`, `decrypt` and
            `cache` are as for MindSpore's readers.

    Returns:
        A MindSpore dataset that also has `info`, `num_classes()` and `set_epoch()`. It is MindSpore's own reader where
        that reads the files correctly, and else a GeneratorDataset with the same columns.

    Example:
        >>> dataset = create_dataset("cifar10", "data", "train", download=True, num_shards="auto")
    """
    given = locals() | kwargs
    name = dataset_name(name)
    refuse_unknown("create_dataset", kwargs, SourceOptions, SamplingOptions, ReaderOptions)
    reading = ReaderOptions.among(given)
    sampling = SamplingOptions.among(given)
    chooses_samples = num_samples or num_shards not in (None, 1) or num_aug_repeats or weights is not None
    if reading.sampler is not None and chooses_samples:
        raise ConfigError("sampler decides the order alone. Leave out num_samples, num_shards, weights and repeats.")
    selection = select(open_for_rank(name, root, split, SourceOptions.among(given)), sampling, name)
    return wrap(selection, reading, pad=split_kind(split) not in ("val", "test"))


def from_samples(
    samples: Indexable,
    labels: Labels | Literal[False] | None = None,
    *,
    class_names: Sequence[str] | None = None,
    ids: Sequence[str] | Sequence[int] | None = None,
    **options: Any,
) -> Dataset:
    """A dataset over anything with a length and an index. An item is read when it is needed.

    Args:
        samples: Each item is an image (a path, a file's bytes, uint8 pixels or a Pillow image), a pair of an image and
            its label, or a dict with an `image`, perhaps a `label`, and further numbers that become columns.
        labels: One for each sample, in place of the items' own: classes as numbers or names, lists of them, rows of 0
            and 1, or floats. False leaves the items' labels out.
        class_names: The classes in label order. Without it, names are numbered in sorted order.
        ids: What `info.ids` calls the samples. The default is an item's path or `id`, or else its number.
        **options: `shuffle`, `seed`, `num_samples`, `num_shards`, `shard_id`, `num_aug_repeats` and `weights` as in
            `create_dataset`. `label_type` is `class`, `multilabel` or `float`, where the labels leave it open.
            `class_map` is as in `create_dataset`. Paths start at `root`. A DataFrame is read as a table, with `split`.
            `image_column`, `label_column` and `columns` name the keys of a dict to use. Items are taken one at a time,
            unless `thread_safe=True`; files are read and decoded in parallel either way.

    Example:
        >>> dataset = from_samples(["a.jpg", "b.jpg"], ["cat", "dog"])
    """
    refuse_unknown("from_samples", options.keys() - {"num_parallel_workers"}, ItemOptions, SamplingOptions)
    return _over(source_from_samples(samples, labels, class_names, ids, ItemOptions.among(options)), options)


def from_arrays(
    images: ArrayLike,
    labels: Labels | None = None,
    *,
    class_names: Sequence[str] | None = None,
    label_type: str | None = None,
    **sampling: Any,
) -> Dataset:
    """A dataset over images of one size, which are not copied.

    Args:
        images: uint8, of shape (count, height, width) or (count, height, width, 1 or 3).
        labels, class_names, label_type, **sampling: As in `from_samples`.

    Example:
        >>> dataset = from_arrays(np.zeros((4, 32, 32, 3), np.uint8), [0.5, 1.0, 0.25, 2.0])
    """
    refuse_unknown("from_arrays", sampling.keys() - {"num_parallel_workers"}, SamplingOptions, LabelOptions)
    options = LabelOptions(label_type, sampling.get("class_map"))
    return _over(source_from_arrays(images, labels, class_names, options), sampling)


def _over(source: Source, options: Mapping[str, Any]) -> Dataset:
    return wrap(select(source, SamplingOptions.among(options)), ReaderOptions.among(options), pad=True)


def split_dataset(
    dataset: Dataset,
    fractions: Mapping[str, float] | None = None,
    *,
    folds: int | None = None,
    fold: int = 0,
    groups: str | ArrayLike | None = None,
    seed: int = 0,
    stratify: bool = True,
) -> dict[str, Dataset]:
    """Disjoint parts that together are the dataset, the same on every rank. No file is moved.

    Args:
        dataset: One of ours, before any `map`.
        fractions: Each part's name and share.
        folds, fold: In place of `fractions`, gives `train` and `val` for one fold of so many, counted from 0.
        groups: A value for each sample, or a table's column. Samples with equal values stay in one part.
        seed: Chooses the members.
        stratify: Divides each class in proportion, where a sample has one class.

    Returns:
        The parts by name. Each keeps the sharding. Those named for val or test lose shuffling, repeats and weights.

    Example:
        >>> parts = split_dataset(dataset, {"train": 0.9, "val": 0.1})
        >>> parts = split_dataset(dataset, folds=5, fold=2, groups="patient")
    """
    attachment = require_attachment(dataset, "split_dataset")
    if (fractions is not None and folds is not None) or (fold and folds is None):
        raise ConfigError("split_dataset takes either fractions, or folds with a fold. Give one of the two.")
    if folds is None:
        parts = split_selection(attachment.selection, fractions, seed, stratify, groups)
    else:
        parts = fold_selection(attachment.selection, folds, fold, seed, stratify, groups)
    reading = ReaderOptions(decode=attachment.decode)
    return {name: wrap(part, reading, pad=is_training_part(name)) for name, part in parts.items()}


def subset_dataset(dataset: Dataset, indices: ArrayLike, **sampling: Any) -> Dataset:
    """Some of a dataset's samples, numbered in the order given.

    Args:
        dataset: One of ours, before any `map`.
        indices: Places in `dataset.info.ids`, each at most once, or a boolean mask.
        **sampling: As in `from_samples`. What is not given stays as the dataset has it.

    Example:
        >>> cats = subset_dataset(dataset, dataset.info.labels == 0)
    """
    refuse_unknown("subset_dataset", sampling, SamplingOptions)
    attachment = require_attachment(dataset, "subset_dataset")
    selection = subset_selection(attachment.selection, indices, sampling)
    return wrap(selection, ReaderOptions(decode=attachment.decode), attachment.pad)


def concat_datasets(datasets: Sequence[Dataset], *, shares: Sequence[float] | None = None, **sampling: Any) -> Dataset:
    """Several datasets as one: classes are merged by name, and samples are shuffled together.

    Args:
        datasets: Ours, before any `map`, with the same kind of target.
        shares: Each one's part of an epoch in training. The default is its size.
        **sampling: As in `from_samples`. Without them it is shuffled, and otherwise like the first dataset.

    Example:
        >>> mixed = concat_datasets([real, synthetic], shares=[3, 1])
    """
    refuse_unknown("concat_datasets", sampling, SamplingOptions)
    if not isinstance(datasets, Sequence | ValuesView) or not datasets:
        raise checks.refuse("datasets", datasets, "a list of datasets")
    return join([require_attachment(dataset, "concat_datasets") for dataset in datasets], shares, sampling)
