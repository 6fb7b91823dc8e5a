"""The functions that make datasets."""

import enum
import os
from collections.abc import Callable, Mapping, Sequence, ValuesView
from typing import Any, Literal

from numpy.typing import ArrayLike

from ..base import checks
from ..base.errors import ConfigError
from ..base.names import dataset_name
from ..base.options import refusing_unknown
from ..base.split_names import split_kind
from ..columns.options import ClassMapLike
from ..discovery.items import open_arrays, open_samples
from ..formats.items import Indexable, ItemOptions
from ..formats.request import Mirrors, SourceOptions
from ..ms.attachment import require_attachment
from ..ms.datasets import Dataset, ReaderOptions, join, open_for_rank, wrap
from ..sampling.combining import subset_selection
from ..sampling.selection import SamplingOptions, select
from ..sampling.splitting import fold_selection, is_training_part, split_selection
from ..sources.base import Source

Labels = ArrayLike | Sequence[Any]
LabelType = Literal["class", "multilabel", "float", "mask", "boxes", "keypoints", "instances", "image", "depth", "text"]
Columns = Mapping[str, str | Mapping[str, Any]]
BoxFormat = Literal["xyxy", "yxyx", "xywh", "cxcywh", "xyxyn"]


class Unchanged(enum.Enum):
    """The default of an option that stays as the given dataset has it. None would be a value."""

    UNCHANGED = enum.auto()

    def __repr__(self) -> str:
        return self.name


UNCHANGED = Unchanged.UNCHANGED


@refusing_unknown({"usage": " Use split."})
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
    labels: str | os.PathLike[str] | Literal[False] | Any | None = None,
    label_type: LabelType | None = None,
    image_column: str | None = None,
    label_column: str | Sequence[str] | Literal[False] | None = None,
    columns: Columns | None = None,
    split_column: str | Literal[False] | None = None,
    drop_duplicates: bool | None = None,
    allow_overlap: bool = False,
    format: str | None = None,
    encoding: str | None = None,
    ignore_label: int | None = None,
    box_format: BoxFormat | None = None,
    keypoint_names: Sequence[str] | None = None,
    flip_pairs: Sequence[Sequence[int | str]] | None = None,
    drawn_on: Literal["upright", "stored"] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    outage_seconds: float | None = None,
    inflate_tar: bool = False,
    decode: bool = False,
    extensions: Sequence[str] | None = None,
    class_indexing: ClassMapLike | None = None,
    sampler: Any = None,
    decrypt: Callable[[str], bytes] | None = None,
    cache: Any = None,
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
            `imagenet1k` gives ImageNet's usual labels. For masks, it may take each stored value or colour to its label.
        cache_dir, cache_limit: Where remote data is cached, and how much of it.
        labels: The path of a table or of a COCO file, a DataFrame, or False for images without labels.
        label_type: The kind of target, where the data leaves it open.
        image_column: The column that has the images or their paths. Without a table, their folder, such as `{split}`.
        label_column: The column that has the labels, one for each class, or the annotations' folder. False reads none.
        columns: Further columns for the batch, such as `{"hint": "image"}`: a table's column or a folder, and its kind.
            In place of a kind, a dict may have `label_type`, `label_column`, `class_map` and `ignore_label`.
        split_column: The column that gives each row's split. False reads all rows.
        drop_duplicates: Counts a table's repeated rows once.
        allow_overlap: Opens val or test even if some of its files are in the training split too.
        format: Chooses where several formats or layouts fit, such as `parquet`, `folder` or `coco`.
        encoding: Of text files and of the names in a zip. The default is UTF-8.
        ignore_label: The label of a mask's pixels that a loss must leave out; 255 by default.
        box_format: How a table or a container writes its boxes. `cxcywh` and `xyxyn` count from 0 to 1.
        keypoint_names: By their `left` and `right`, a flip knows which keypoints to swap.
        flip_pairs: The keypoints that a flip swaps, by place or by name, such as `[(1, 2)]`. `[]` says that none are.
        drawn_on: Whether masks and boxes were drawn on a photo that EXIF had turned, where the sizes cannot tell.
        storage_options: fsspec's options for a bucket, such as `endpoint_url`.
        outage_seconds: How long a server may be away before reading fails.
        inflate_tar: Allows a compressed tar, which is unpacked into the cache.
        decode: Gives pixels and not a file's bytes, when the dataset is iterated without a loader.
        extensions: In class folders, takes only the files with these suffixes.
        class_indexing: As for MindSpore's readers: takes only these class folders, with these labels.
        sampler: One of MindSpore's, which then decides the order alone.
        decrypt, cache: As for MindSpore's readers.

    Returns:
        A MindSpore dataset that also has `info`, `num_classes()` and `set_epoch()`. It is MindSpore's own reader where
        that reads the files correctly, and else a GeneratorDataset with the same columns.

    Example:
        >>> dataset = create_dataset("cifar10", "data", "train", download=True, num_shards="auto")
    """
    given = dict(locals())
    name = dataset_name(name)
    reading = ReaderOptions.among(given)
    sampling = SamplingOptions.among(given)
    chooses_samples = num_samples or num_shards not in (None, 1) or num_aug_repeats or weights is not None
    if reading.sampler is not None and chooses_samples:
        raise ConfigError("sampler decides the order alone. Leave out num_samples, num_shards, weights and repeats.")
    selection = select(open_for_rank(name, root, split, SourceOptions.among(given)), sampling, name)
    return wrap(selection, reading, pad=split_kind(split) not in ("val", "test"))


@refusing_unknown()
def from_samples(
    samples: Indexable,
    labels: Labels | Literal[False] | None = None,
    *,
    class_names: Sequence[str] | None = None,
    ids: Sequence[str] | Sequence[int] | None = None,
    label_type: LabelType | None = None,
    class_map: ClassMapLike | None = None,
    root: str | os.PathLike[str] | None = None,
    image_column: str | None = None,
    label_column: str | Sequence[str] | Literal[False] | None = None,
    columns: Sequence[str] | Columns | None = None,
    split: str | None = None,
    split_column: str | Literal[False] | None = None,
    allow_overlap: bool = False,
    thread_safe: bool = False,
    ignore_label: int | None = None,
    box_format: BoxFormat | None = None,
    keypoint_names: Sequence[str] | None = None,
    flip_pairs: Sequence[Sequence[int | str]] | None = None,
    drawn_on: Literal["upright", "stored"] | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    num_samples: int | None = None,
    num_shards: int | Literal["auto"] | None = None,
    shard_id: int | None = None,
    num_aug_repeats: int = 0,
    weights: str | ArrayLike | None = None,
    num_parallel_workers: int | None = None,
) -> Dataset:
    """A dataset over anything with a length and an index. An item is read when it is needed.

    Args:
        samples: Each item is an image (a path, a file's bytes, uint8 pixels or a Pillow image), a pair of an image and
            its label, or a dict with an `image`, perhaps a `label`, and further numbers that become columns. A
            pandas or polars DataFrame is read as a table.
        labels: One for each sample, in place of the items' own: classes as numbers or names, lists of them, rows of 0
            and 1, floats, masks, captions, or dicts of `boxes` and `label`. False leaves the items' labels out.
        class_names: The classes in label order. Without it, names are numbered in sorted order.
        ids: What `info.ids` calls the samples. The default is an item's path or `id`, or else its number.
        label_type: The kind of target. All but classes and floats always need it.
        root: Where paths start. The default is the working directory.
        image_column, label_column: The keys of a dict, or the columns of a DataFrame, to use.
        columns: A dict's further keys that become columns of the batch: a list of those that hold numbers, or else
            each with its kind, as in `create_dataset`. There the kind of numbers is `numbers`.
        split, split_column: Takes some of a DataFrame's rows.
        thread_safe: Lets several threads take items at once. Files are read and decoded in parallel either way.
        class_map, allow_overlap: As in `create_dataset`.
        ignore_label, box_format, keypoint_names, flip_pairs, drawn_on: Likewise.
        shuffle, seed, num_samples, num_shards, shard_id, num_aug_repeats, weights: As in `create_dataset`.
        num_parallel_workers: Has no effect. Scripts pass it to every dataset.

    Example:
        >>> dataset = from_samples(["a.jpg", "b.jpg"], ["cat", "dog"])
    """
    options = dict(locals())
    typed = None
    if isinstance(columns, Mapping):
        options["columns"] = [name for name, kind in columns.items() if kind == "numbers"]
        typed = {name: kind for name, kind in columns.items() if kind != "numbers"}
    return _over(open_samples(samples, ItemOptions.among(options), _how_to_read(options, typed)), options)


@refusing_unknown()
def from_arrays(
    images: ArrayLike,
    labels: Labels | None = None,
    *,
    class_names: Sequence[str] | None = None,
    label_type: LabelType | None = None,
    class_map: ClassMapLike | None = None,
    ignore_label: int | None = None,
    box_format: BoxFormat | None = None,
    keypoint_names: Sequence[str] | None = None,
    flip_pairs: Sequence[Sequence[int | str]] | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    num_samples: int | None = None,
    num_shards: int | Literal["auto"] | None = None,
    shard_id: int | None = None,
    num_aug_repeats: int = 0,
    weights: str | ArrayLike | None = None,
    num_parallel_workers: int | None = None,
) -> Dataset:
    """A dataset over images of one size, which are not copied.

    Args:
        images: uint8, of shape (count, height, width) or (count, height, width, 1 or 3).
        labels, class_names, label_type, class_map: As in `from_samples`.
        ignore_label, box_format, keypoint_names, flip_pairs: As in `create_dataset`.
        shuffle, seed, num_samples, num_shards, shard_id, num_aug_repeats, weights: As in `create_dataset`.
        num_parallel_workers: Has no effect. Scripts pass it to every dataset.

    Example:
        >>> dataset = from_arrays(np.zeros((4, 32, 32, 3), np.uint8), [0.5, 1.0, 0.25, 2.0])
    """
    options = dict(locals())
    return _over(open_arrays(images, ItemOptions.among(options), _how_to_read(options)), options)


def _how_to_read(arguments: Mapping[str, Any], columns: Columns | None = None) -> SourceOptions:
    return SourceOptions.among({**arguments, "columns": columns, "labels": None})  # which there names a table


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


@refusing_unknown()
def subset_dataset(
    dataset: Dataset,
    indices: ArrayLike,
    *,
    shuffle: bool | Unchanged = UNCHANGED,
    seed: int | Unchanged | None = UNCHANGED,
    num_samples: int | None = None,
    num_shards: int | Literal["auto"] | Unchanged | None = UNCHANGED,
    shard_id: int | Unchanged | None = UNCHANGED,
    num_aug_repeats: int | Unchanged = UNCHANGED,
    weights: str | ArrayLike | Unchanged | None = UNCHANGED,
) -> Dataset:
    """Some of a dataset's samples, numbered in the order given.

    Args:
        dataset: One of ours, before any `map`.
        indices: Places in `dataset.info.ids`, each at most once, or a boolean mask.
        shuffle, seed, num_samples, num_shards, shard_id, num_aug_repeats, weights: As in `create_dataset`. What is not
            given stays as the dataset has it.

    Example:
        >>> cats = subset_dataset(dataset, dataset.info.labels == 0)
    """
    sampling = _changed_sampling(locals())
    attachment = require_attachment(dataset, "subset_dataset")
    selection = subset_selection(attachment.selection, indices, sampling)
    return wrap(selection, ReaderOptions(decode=attachment.decode), attachment.pad)


@refusing_unknown()
def concat_datasets(
    datasets: Sequence[Dataset],
    *,
    shares: Sequence[float] | None = None,
    shuffle: bool = True,
    seed: int | Unchanged | None = UNCHANGED,
    num_samples: int | None = None,
    num_shards: int | Literal["auto"] | Unchanged | None = UNCHANGED,
    shard_id: int | Unchanged | None = UNCHANGED,
    num_aug_repeats: int | Unchanged = UNCHANGED,
    weights: str | ArrayLike | Unchanged | None = UNCHANGED,
) -> Dataset:
    """Several datasets as one: classes are merged by name, and samples are shuffled together.

    Args:
        datasets: Ours, before any `map`, with the same kind of target.
        shares: Each one's part of an epoch in training. The default is its size.
        shuffle, seed, num_samples, num_shards, shard_id, num_aug_repeats, weights: As in `create_dataset`. What is not
            given is as in the first dataset.

    Example:
        >>> mixed = concat_datasets([real, synthetic], shares=[3, 1])
    """
    sampling = _changed_sampling(locals())
    if not isinstance(datasets, Sequence | ValuesView) or not datasets:
        raise checks.refuse("datasets", datasets, "a list of datasets")
    return join([require_attachment(dataset, "concat_datasets") for dataset in datasets], shares, sampling)


def _changed_sampling(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: arguments[name] for name in SamplingOptions.declarations() if arguments[name] is not UNCHANGED}
