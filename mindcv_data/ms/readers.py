"""A Source as a MindSpore dataset: its own reader where that gives the right rows, else a GeneratorDataset."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import mindspore.dataset as ds
import numpy as np

from ..base.errors import ConfigError, UnreadableImageError, unreadable
from ..columns.kind import Annotation, Collating
from ..columns.schema import IMAGE, LABEL
from ..sampling.info import DatasetInfo
from ..sources.base import Source, read_one
from ..transforms.decode import Decode
from . import stack, tree
from .attachment import attachment_of
from .samplers import PlanSampler


def reader_of(source: Source, decode: bool, arguments: Mapping[str, Any]) -> ds.Dataset:
    """`arguments` are those that MindSpore's readers share, such as the sampler."""
    rows = _Rows(source, decode)
    if native := source.storage.native_reader(decode):
        dataset = _NATIVE_READERS[native.class_name](**native.arguments, **arguments)
    else:
        dataset = _generator_dataset(rows, arguments)
    if "decrypt" not in arguments:
        dataset._rows = rows
    return dataset


def _generator_dataset(rows: "_Rows", arguments: Mapping[str, Any]) -> ds.Dataset:
    if unusable := sorted(arguments.keys() - {"sampler", "num_parallel_workers"}):
        raise ConfigError(f"{unusable[0]} needs MindSpore's own reader, which would misread these files. Leave it out.")
    sampler = arguments["sampler"]
    if isinstance(sampler, PlanSampler) and not len(sampler):  # the engine refuses an empty sampler
        return GeneratorDataset(().__iter__, rows.columns, shuffle=False)
    return GeneratorDataset(rows, rows.columns, sampler=sampler, python_multiprocessing=False)


class _Rows:
    """Gives a source's samples in the columns and types that the native readers have."""

    def __init__(self, source: Source, decode: bool) -> None:
        self._source = source
        self._decode = Decode() if decode else None
        self._coarse = None
        if source.storage.array is not None:
            self._coarse = source.targets.side_columns.get("coarse_label")
        self._schema = dict(source.targets.schema)
        label = source.targets.label
        if source.storage.array is not None and label and label.has_one_class:
            self._schema[LABEL] = replace(label, dtype="uint32")
        names = [name for column, kind in self._schema.items() for name in kind.batch_names(column, Collating())]
        self.columns = [IMAGE, *(names if self._coarse is None else ["coarse_label", "fine_label"])]
        self.ordered: ds.GeneratorDataset | None = None  # by a sampler of the user's

    def __deepcopy__(self, memo: object) -> "_Rows":
        return self

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> tuple[np.ndarray, ...]:
        try:
            sample = read_one(self._source.read, int(index))
            if self._decode:
                image = self._decode(sample[IMAGE])
            else:
                image = np.array(sample[IMAGE])
        except UnreadableImageError as error:
            raise unreadable(self._source.locate(int(index)), error) from None
        if self._coarse is None:
            coarse = []
        else:
            coarse = [np.array(self._coarse[index], np.uint32)]
        columns = [image, *coarse]
        for column, kind in self._schema.items():
            value = kind.start(sample[column], lambda count: 0)
            if self._decode and isinstance(kind, Annotation):
                value = kind.with_decoder(value, self._decode.opened)
            arrays = kind.arrays(column, value)
            columns += [np.asarray(arrays[name]) for name in kind.batch_names(column, Collating())]
        return tuple(columns)


class _Reader:
    """What all our datasets add to MindSpore's readers: a `repr` and `dataset[index]`."""

    _rows: _Rows | None = None  # None where only the engine can read the files
    _indexed: tuple[int, np.ndarray] | None = None  # an epoch, and its order
    sampler: Any
    info: DatasetInfo

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.info._selection.describe()}>"

    def __getitem__(self, index: int) -> Any:
        """The native readers lack this, and GeneratorDataset's would keep one order for ever."""
        if stack.mindspore_caller() is not None and tree.varies(self):
            raise ConfigError(
                "DataLoader takes samples by index, so it would get the same order in every epoch. Use create_loader, "
                "or make the dataset with shuffle=False and let DataLoader shuffle."
            )
        if self._rows is None:
            raise ConfigError("with decrypt, only MindSpore's engine can read the samples. Iterate the dataset.")
        if attachment_of(self) is None:
            return self._ordered_by_sampler()[index]
        epoch = self.sampler.epoch
        if self._indexed is None or self._indexed[0] != epoch:
            self._indexed = epoch, self.sampler.indices(epoch)
        return self._rows[self._indexed[1][index]]

    def _ordered_by_sampler(self) -> ds.GeneratorDataset:
        """Only the engine knows the order of one of MindSpore's samplers."""
        assert self._rows
        if self._rows.ordered is None or self._rows.ordered.sampler is not self.sampler:
            self._rows.ordered = ds.GeneratorDataset(self._rows, self._rows.columns, sampler=self.sampler)
        return self._rows.ordered


# These keep MindSpore's names, by which its messages and its summaries call them.
class GeneratorDataset(_Reader, ds.GeneratorDataset):
    """Our rows, where none of MindSpore's readers would give them."""


class ImageFolderDataset(_Reader, ds.ImageFolderDataset):
    """MindSpore's reader of class folders."""


class MnistDataset(_Reader, ds.MnistDataset):
    """MindSpore's reader of MNIST."""


class FashionMnistDataset(_Reader, ds.FashionMnistDataset):
    """MindSpore's reader of Fashion-MNIST."""


class Cifar10Dataset(_Reader, ds.Cifar10Dataset):
    """MindSpore's reader of CIFAR-10."""


class Cifar100Dataset(_Reader, ds.Cifar100Dataset):
    """MindSpore's reader of CIFAR-100."""


_NATIVE_READERS: dict[str, Any] = {reader.__name__: reader for reader in _Reader.__subclasses__()}
