"""A Selection as a MindSpore dataset: its own reader where that gives the right rows, else a GeneratorDataset."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import mindspore.dataset as ds
import numpy as np

from .. import checks
from ..errors import ConfigError, DataWarning, UnreadableImageError, unreadable
from ..host import worker_count
from ..launcher import is_scheduler
from ..names import CLASS_COUNTS, CLASS_NAMES
from ..options import Options, option
from ..sampling.info import DatasetInfo
from ..sampling.plan import Plan
from ..sampling.selection import Selection
from ..sampling.splitting import cut_selection
from ..sources.arrays import ArraySource
from ..sources.base import Source
from ..sources.formats import open_source
from ..sources.request import SourceOptions
from ..sources.schema import CLASS_COLUMN, IMAGE, LABEL
from ..transforms.decode import Decode
from .attachment import ATTRIBUTE, Attachment, attachment_of
from .habits import Lookout
from .samplers import PlanSampler, padded_length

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


def open_for_rank(name: str, root: object, split: str, options: SourceOptions) -> Source:
    """msrun's scheduler runs the script but trains nothing, so it gets blank samples and touches no file."""
    if not is_scheduler():
        return open_source(name, root, split, options)
    labels = np.arange(2**16) % CLASS_COUNTS.get(name, 2)
    return ArraySource(np.zeros((len(labels), 1, 1, 3), np.uint8), labels, CLASS_NAMES.get(name), "the scheduler")


def wrap(selection: Selection, options: ReaderOptions, pad: bool) -> Dataset:
    """With `pad`, all ranks get equally many rows, as they need if they iterate a training set themselves."""
    source, plan = selection.source, selection.plan
    sampler = PlanSampler(plan, padded_length(plan) if pad else len(selection), selection.members)
    decode = options.decode and source.array is None
    given = {name: value for name in ("sampler", "decrypt", "cache") if (value := getattr(options, name)) is not None}
    arguments = {"sampler": sampler, "num_parallel_workers": worker_count(options.num_parallel_workers), **given}
    if native := source.native_reader(decode):
        dataset = getattr(ds, native.class_name)(**native.arguments, **arguments)
    else:
        dataset = _generator_dataset(_Rows(source, decode), arguments)
    dataset.info, dataset.num_classes = DatasetInfo(selection), source.num_classes
    dataset._lookout = Lookout()
    if source.class_map:
        dataset.get_class_indexing = dict(source.class_map.labels).copy
    if not given.keys() & {"sampler", "decrypt"}:  # with either, only the engine can read it
        attachment = Attachment(selection, sampler, decode, pad)
        setattr(dataset, ATTRIBUTE, attachment)
        dataset.set_epoch, dataset.dataset_size = attachment.set_epoch, len(sampler)
        # On the instance, so that it stays one of MindSpore's own classes.
        dataset.split = functools.partial(_split, dataset, options, pad)
        dataset.use_sampler = functools.partial(_use_sampler, dataset)
    return dataset


def _split(
    dataset: Dataset, options: ReaderOptions, pad: bool, sizes: Sequence[float], randomize: bool = True
) -> tuple[Dataset, ...]:
    """MindSpore's own would cut each epoch's order anew, so that every part came to see every sample."""
    attachment = attachment_of(dataset)
    if attachment is None:
        return type(dataset).split(dataset, sizes, randomize)
    parts = cut_selection(attachment.selection, sizes, checks.flag("randomize", randomize))
    return tuple(wrap(part, options, pad) for part in parts)


def _use_sampler(dataset: Dataset, sampler: Any) -> None:
    """MindSpore's own would forget which samples belong to a subset or a split's part."""
    attachment = getattr(dataset, ATTRIBUTE)
    plan, members = attachment.selection.plan, attachment.selection.members
    if plan.world.size > 1 and not sampler.is_sharded():
        message = (
            "use_sampler replaces the dataset's sharding, so every rank reads the same samples. Shard the sampler."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
    type(dataset).use_sampler(dataset, sampler)
    if members is not None:
        sampler.add_child(PlanSampler(Plan(len(members), shuffle=False), len(members), members))


def _generator_dataset(rows: "_Rows", arguments: Mapping[str, Any]) -> ds.Dataset:
    if unusable := sorted(arguments.keys() - {"sampler", "num_parallel_workers"}):
        raise ConfigError(f"{unusable[0]} needs MindSpore's own reader, which would misread these files. Leave it out.")
    sampler = arguments["sampler"]
    if isinstance(sampler, PlanSampler) and not len(sampler):  # the engine refuses an empty sampler
        return ds.GeneratorDataset(().__iter__, rows.columns, shuffle=False)
    return ds.GeneratorDataset(rows, rows.columns, sampler=sampler, python_multiprocessing=False)


class _Rows:
    """The columns and types of the native readers."""

    def __init__(self, source: Source, decode: bool) -> None:
        self._source, self._decode = source, Decode() if decode else None
        self._coarse = source.side_columns.get("coarse_label") if source.array is not None else None
        self._types = {column.name: column.dtype for column in source.schema[1:]}
        if source.array is not None and source.label == CLASS_COLUMN:
            self._types[LABEL] = "uint32"
        self.columns = [IMAGE, *(self._types if self._coarse is None else ["coarse_label", "fine_label"])]

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> tuple[np.ndarray, ...]:
        try:
            sample = self._source.read(int(index))
            image = self._decode(sample[IMAGE]) if self._decode else np.array(sample[IMAGE])
        except UnreadableImageError as error:
            raise unreadable(self._source.locate(int(index)), error) from None
        coarse = [] if self._coarse is None else [np.array(self._coarse[index], np.uint32)]
        return image, *coarse, *(np.array(sample[name], dtype) for name, dtype in self._types.items())
