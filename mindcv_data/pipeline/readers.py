"""A Source as a MindSpore dataset: its own reader where that gives the right rows, else a GeneratorDataset."""

import os
from typing import Any

import mindspore.dataset as ds
import numpy as np

from ..errors import ConfigError, UnreadableImageError
from ..images import jpeg
from ..names import split_kind
from ..sources.arrays import ArraySource
from ..sources.base import Source
from ..sources.classes import composed
from ..sources.folder import FolderSource
from ..transforms.decode import Decode
from .failures import unreadable

_NATIVE_CLASSES = {
    "mnist": ds.MnistDataset,
    "fashion_mnist": ds.FashionMnistDataset,
    "cifar10": ds.Cifar10Dataset,
    "cifar100": ds.Cifar100Dataset,
}
_MOST_PROBED = 10_000


def mindspore_dataset(source: Source, name: str, split: str, decode: bool, options: dict[str, Any]) -> Any:
    """`options` holds the sampler, the workers, and what else only a native reader takes."""
    if isinstance(source, ArraySource) and source.native_folder:
        usage = {"train": "train", None: "all"}.get(split_kind(split), "test")
        return _NATIVE_CLASSES[name](source.native_folder, usage=usage, **options)
    if isinstance(source, FolderSource) and source.scan.is_plain and (not decode or _decodes_alike(source)):
        return _image_folder(source, decode, options)
    if unusable := sorted(options.keys() - {"sampler", "num_parallel_workers"}):
        raise ConfigError(f"{unusable[0]} needs MindSpore's own reader, which would misread these files. Leave it out.")
    rows = _Rows(source, decode)
    sampler = options["sampler"]
    if hasattr(sampler, "plan") and not len(sampler):  # the engine refuses an empty sampler
        return ds.GeneratorDataset(lambda: iter(()), rows.columns, shuffle=False)
    return ds.GeneratorDataset(rows, rows.columns, sampler=sampler, python_multiprocessing=False)


def _image_folder(source: FolderSource, decode: bool, options: dict[str, Any]) -> Any:
    scan, labels = source.scan, source.class_map.labels
    present = {name: labels[composed(name)] for name, ends in zip(scan.classes, scan.ends, strict=True) if len(ends)}
    dataset = ds.ImageFolderDataset(
        scan.folder, extensions=sorted(scan.suffixes_seen), class_indexing=present, decode=decode, **options
    )
    dataset.get_class_indexing = dict(labels).copy
    return dataset


def _decodes_alike(source: FolderSource) -> bool:
    """Whether the native decoder shows every file as ours does: upright JPEG, or opaque 8-bit PNG."""
    if len(source) > _MOST_PROBED:
        return False
    for index in range(len(source)):
        try:
            with open(source.name(index), "rb") as file:
                start = file.read(2**16)
                file.seek(-2, os.SEEK_END)
                end = file.read()
        except OSError:
            return False
        header = jpeg.read_header(memoryview(start))
        plain_png = start[:4] == b"\x89PNG" and start[24:26] in (b"\x08\x00", b"\x08\x02") and end == b"\x60\x82"
        if not (header and header.orientation == 1 and end == b"\xff\xd9") and not (
            plain_png and b"tRNS" not in start and b"eXIf" not in start
        ):
            return False
    return True


class _Rows:
    """The columns and types of the native readers."""

    def __init__(self, source: Source, decode: bool) -> None:
        self._source, self._decode = source, Decode() if decode else None
        self._coarse = source.coarse_labels if isinstance(source, ArraySource) else None
        self._label_type = np.uint32 if isinstance(source, ArraySource) else np.int32
        self.columns = ["image", "label"] if self._coarse is None else ["image", "coarse_label", "fine_label"]

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> tuple[np.ndarray, ...]:
        try:
            image, label = self._source.read(int(index))
            image = self._decode(image) if self._decode else np.array(image)
        except UnreadableImageError as error:
            raise unreadable(self._source.name(int(index)), error) from None
        labels = [label] if self._coarse is None else [self._coarse[index], label]
        return image, *(np.array(value, self._label_type) for value in labels)
