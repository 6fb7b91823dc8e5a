"""A Selection as a MindSpore dataset, whose splitting, joining and samplers keep our guarantees."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import mindspore.dataset as ds
import numpy as np
from mindspore.dataset.engine.samplers import BuiltinSampler

from ..base import checks
from ..base.errors import ConfigError
from ..base.host import worker_count
from ..base.launcher import is_scheduler
from ..base.names import CLASS_COUNTS, CLASS_NAMES
from ..base.options import Options, option
from ..discovery.opening import open_source
from ..formats.request import SourceOptions, Training
from ..sampling.combining import join_selections
from ..sampling.info import DatasetInfo
from ..sampling.plan import Plan
from ..sampling.selection import Selection
from ..sampling.splitting import cut_selection
from ..sources.arrays import ArraySource
from ..sources.base import Source
from ..sources.targets import Targets
from . import tree
from .attachment import ATTRIBUTE, Attachment, attachment_of
from .iterator_hook import IteratorHook
from .readers import reader_of
from .reseeding import reseeded
from .samplers import PlanSampler, padded_length
from .tree_checks import check_added_sampler

if TYPE_CHECKING:

    class Dataset(ds.Dataset):
        """What our datasets have beyond MindSpore's."""

        info: DatasetInfo

        def set_epoch(self, epoch: int) -> None: ...
else:
    Dataset = ds.Dataset


@dataclass(frozen=True)
class ReaderOptions(Options):
    """As MindSpore's readers take them."""

    num_parallel_workers: int | None = option()
    decode: bool = option(False, checks.flag)
    sampler: Any = option()
    decrypt: Callable[[str], bytes] | None = option()
    cache: Any = option()


def open_for_rank(
    name: str, root: object, split: str, options: SourceOptions, training: Training | None = None
) -> Source:
    """msrun's scheduler runs the script but trains nothing, so it gets blank samples and touches no file."""
    if not is_scheduler():
        return open_source(name, root, split, options, training)
    labels = np.arange(2**16) % CLASS_COUNTS.get(name, 2)
    return ArraySource(
        np.zeros((len(labels), 1, 1, 3), np.uint8), Targets.of_classes(labels, CLASS_NAMES.get(name)), "the scheduler"
    )


def wrap(selection: Selection, options: ReaderOptions, pad: bool) -> Dataset:
    """With `pad`, all ranks get equally many rows, as they need if they iterate a training set themselves."""
    source = selection.source
    plan = selection.plan
    length = padded_length(plan) if pad else len(selection)
    sampler = PlanSampler(plan, length, selection.sharding, selection.members, is_training=pad)
    decode = options.decode and source.storage.array is None
    given = {name: value for name in ("sampler", "decrypt", "cache") if (value := getattr(options, name)) is not None}
    arguments = {"sampler": sampler, "num_parallel_workers": worker_count(options.num_parallel_workers), **given}
    arguments["sampler"] = reseeded(arguments["sampler"], len(source))
    dataset = reader_of(source, decode, arguments)
    dataset.info = DatasetInfo(selection)
    dataset.num_classes = source.targets.num_classes
    dataset._iterator_hook = IteratorHook()
    dataset.set_epoch = functools.partial(_set_epoch, dataset)
    dataset.use_sampler = functools.partial(_use_sampler, dataset, selection)
    dataset.add_sampler = functools.partial(_add_sampler, dataset)
    if source.targets.class_names and source.targets.class_map:
        dataset.get_class_indexing = dict(source.targets.class_map.labels).copy
    if "sampler" in given and selection.sharding.num_shards:
        dataset.sharding = selection.sharding
    if not given.keys() & {"sampler", "decrypt"}:  # with either, only the engine can read it
        setattr(dataset, ATTRIBUTE, Attachment(selection, sampler, decode, pad))
        dataset.dataset_size = len(sampler)
        dataset.split = functools.partial(_split, dataset, options, pad)
        dataset.concat = functools.partial(_concat, dataset)
    return dataset


def name_of(dataset: object) -> str:
    """The name that was given to `create_dataset`, whatever operations have followed."""
    leaves = tree.leaves(dataset) if isinstance(dataset, ds.Dataset) else []
    return next((leaf.info._selection.name for leaf in leaves if getattr(leaf, "info", None)), "")


def join(attachments: Sequence[Attachment], shares: Sequence[float] | None, sampling: Mapping[str, Any]) -> Dataset:
    selection = join_selections([attachment.selection for attachment in attachments], shares, sampling)
    decode = any(attachment.decode for attachment in attachments)
    pad = any(attachment.pad for attachment in attachments)
    return wrap(selection, ReaderOptions(decode=decode), pad)


def _set_epoch(dataset: Dataset, epoch: int) -> None:
    """Make `epoch` the next one, for this dataset's iterators and for its loaders."""
    attachment = attachment_of(dataset)
    for owner in [attachment] if attachment else tree.owners(dataset):
        owner.set_epoch(epoch)


def _concat(dataset: Dataset, datasets: ds.Dataset | list[ds.Dataset]) -> ds.Dataset:
    """`+` calls this. MindSpore's own would keep each dataset's class numbers, and give one after the other."""
    parts = [dataset, *(datasets if isinstance(datasets, list) else [datasets])]
    attachments = [attachment for attachment in map(attachment_of, parts) if attachment]
    if len(attachments) < len(parts):
        return type(dataset).concat(dataset, datasets)
    return join(attachments, None, {"shuffle": any(attachment.selection.plan.shuffle for attachment in attachments)})


def _split(
    dataset: Dataset, options: ReaderOptions, pad: bool, sizes: Sequence[float], randomize: bool = True
) -> tuple[Dataset, ...]:
    """MindSpore's own would cut each epoch's order anew, so that every part came to see every sample."""
    attachment = attachment_of(dataset)
    if attachment is None:
        return type(dataset).split(dataset, sizes, randomize)
    parts = cut_selection(attachment.selection, sizes, checks.flag("randomize", randomize))
    return tuple(wrap(part, options, pad) for part in parts)


def _use_sampler(dataset: Dataset, selection: Selection, new_sampler: Any) -> None:
    """MindSpore's own would forget which samples belong to a subset or a split's part."""
    if not isinstance(new_sampler, BuiltinSampler):
        raise checks.refuse("new_sampler", new_sampler, "one of MindSpore's samplers, or one of ours")
    if selection.plan.world.size > 1 and not new_sampler.is_sharded():
        raise ConfigError(
            "use_sampler would replace the dataset's sharding, so that every rank read the same samples. Give a "
            "sharded sampler, or make the dataset with num_shards=1."
        )
    members = selection.members
    dataset.dataset_size = None
    if members is None:
        dataset.sampler = None
    else:
        dataset.sampler = PlanSampler(Plan(len(members), shuffle=False), len(members), selection.sharding, members)
    dataset.add_sampler(new_sampler)
    if selection.sharding.num_shards == 1 and not new_sampler.is_sharded():
        dataset.sharding = selection.sharding


def _add_sampler(dataset: Dataset, new_sampler: Any) -> None:
    check_added_sampler(dataset, new_sampler)
    if dataset.sampler is None:
        population = len(dataset.info._selection.source)
    else:
        population = dataset.get_dataset_size()
    type(dataset).add_sampler(dataset, reseeded(new_sampler, population))
