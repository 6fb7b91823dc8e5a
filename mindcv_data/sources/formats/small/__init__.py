"""MNIST and CIFAR, and where a copy may lie under a root, whichever library put it there."""

import os
from collections.abc import Iterator

from ....base.errors import CorruptDataError, DatasetNotFoundError
from ....base.names import dataset_name
from ...base import NativeReader
from ...splits.names import split_kind

_READERS = {
    "mnist": "MnistDataset",
    "fashion_mnist": "FashionMnistDataset",
    "cifar10": "Cifar10Dataset",
    "cifar100": "Cifar100Dataset",
}
_UPSTREAM_FOLDERS = {
    "cifar10": ("cifar-10-batches-bin", "cifar-10-batches-py"),
    "cifar100": ("cifar-100-binary", "cifar-100-python"),
}


def candidate_folders(name: str, root: str) -> Iterator[str]:
    """Folders named for the dataset come before the root itself, which another dataset may share."""

    def is_own(child: str) -> bool:
        return dataset_name(child) == name or (name.startswith("emnist") and child.lower() == "emnist")

    children = []
    if os.path.isdir(root):
        children = sorted(os.listdir(root), reverse=True)
    for base in [*(os.path.join(root, child) for child in children if is_own(child)), root]:
        for inner in (*_UPSTREAM_FOLDERS.get(name, ("raw", "gzip", "raw/gzip")), ""):
            folder = os.path.join(base, inner) if inner else base
            if os.path.isdir(folder):
                yield folder


def split_parts(name: str, split: str) -> list[str]:
    """`train`, `test`, or both. These sets have no validation part, so `val` is the test set."""
    kind = split_kind(split)
    if kind is None and split.lower() not in ("", "all"):
        raise DatasetNotFoundError(f"no split {split!r} in {name} (it has: train, test). Pass one, or '' for both.")
    if kind is None:
        return ["train", "test"]
    return ["train" if kind == "train" else "test"]


def native_reader(name: str, folder: str, parts: list[str]) -> NativeReader | None:
    if name not in _READERS:
        return None
    return NativeReader(_READERS[name], {"dataset_dir": folder, "usage": parts[0] if len(parts) == 1 else "all"})


def damaged(path: str, why: object) -> CorruptDataError:
    return CorruptDataError(f"{path} is damaged: {why}. Get it again, or download to another root.")
