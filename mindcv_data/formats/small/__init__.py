"""MNIST, CIFAR and their kin, which are read whole."""

from ...base.errors import CorruptDataError
from ...sources.base import NativeReader

_READERS = {
    "mnist": "MnistDataset",
    "fashion_mnist": "FashionMnistDataset",
    "cifar10": "Cifar10Dataset",
    "cifar100": "Cifar100Dataset",
}


def native_reader(name: str, folder: str, parts: list[str]) -> NativeReader | None:
    if name not in _READERS:
        return None
    return NativeReader(_READERS[name], {"dataset_dir": folder, "usage": parts[0] if len(parts) == 1 else "all"})


def damaged(path: str, why: object) -> CorruptDataError:
    return CorruptDataError(f"{path} is damaged: {why}. Get it again, or download to another root.")
