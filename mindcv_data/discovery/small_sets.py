"""Where a copy of MNIST or CIFAR may lie under a root, whichever library put it there."""

import os
from collections.abc import Iterator

from ..base.errors import CorruptDataError, DatasetNotFoundError
from ..base.names import EMNIST_CLASSES, dataset_name
from ..base.split_names import split_kind
from ..formats.small import cifar, mnist

_UPSTREAM_FOLDERS = {
    "cifar10": ("cifar-10-batches-bin", "cifar-10-batches-py"),
    "cifar100": ("cifar-100-binary", "cifar-100-python"),
}
# The two sets share their file names, so their first labels tell them apart.
_FIRST_LABELS = {
    "mnist": (b"\5\0\4\1\11\2\1\3\1\4", b"\7\2\1\0\4\1\4\11\5\11"),
    "fashion_mnist": (b"\11\0\0\3\0\2\7\2\5\5", b"\11\2\1\1\6\1\4\6\5\7"),
}


def candidate_folders(name: str, root: str) -> Iterator[str]:
    """Folders named for the dataset come before the root itself, which another dataset may share."""

    def is_own(child: str) -> bool:
        return dataset_name(child.removesuffix("_Data")) == name or (
            name.startswith("emnist") and child.lower() == "emnist"
        )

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


def other_dataset_in(name: str, folder: str) -> str | None:
    """The sets share their file names. They are told apart by their first labels, or else by the folder's name."""
    if name in EMNIST_CLASSES:
        return None
    for prefix in mnist.PREFIXES.values():
        path = mnist.find_file(name, folder, prefix, "labels")
        try:
            first = mnist.read_idx(path, 1)[:10].tobytes() if path else None
        except CorruptDataError:
            continue  # reported if this split is read
        for known, starts in _FIRST_LABELS.items():
            if first in starts:
                return None if known == name else known
    parts = [part for part in folder.split(os.sep) if part not in ("raw", "gzip", "")]
    if parts and mnist.present(name, folder):
        called = dataset_name(parts[-1])
    else:
        called = name
    if called != name and called in ("fashion_mnist", "kmnist"):
        return called
    return None


def find_mnist(name: str, root: str, whole: bool = False) -> str | None:
    """The folder of the most complete copy; with `whole`, only of one that has every file."""
    folders = [folder for folder in candidate_folders(name, root) if not other_dataset_in(name, folder)]
    best = max(folders, key=lambda folder: len(mnist.present(name, folder)), default=None)
    if best and len(mnist.present(name, best)) >= (4 if whole else 1):
        return best
    return None


def find_cifar(name: str, root: str, whole: bool = False) -> str | None:
    """The folder of the most complete copy; with `whole`, only of one that has every file."""
    counts = {folder: cifar.count_files(name, folder) for folder in candidate_folders(name, root)}
    needed = sum(map(len, cifar.FILES[name].values())) if whole else 1
    return max((folder for folder in counts if counts[folder] >= needed), key=counts.__getitem__, default=None)
