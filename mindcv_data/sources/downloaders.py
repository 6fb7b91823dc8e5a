"""Find a dataset under a root, and download it only if it is not there."""

import os
from collections.abc import Sequence

from ..download.catalogue import CATALOGUE, get_dataset_download_root
from ..download.install import dataset_folder, install
from ..launcher import is_scheduler
from ..names import CIFAR_FAMILY, MNIST_FAMILY, local_path, split_kind
from .cifar import find_cifar
from .mnist import find_mnist
from .scan import subfolders

DOWNLOADABLE = (*CATALOGUE, "shapes")

Mirrors = str | Sequence[str] | None


def resolve_root(name: str, root: object) -> str:
    return os.path.join(get_dataset_download_root(), name) if root is None else local_path("root", root)


def find_copy(name: str, root: str, whole: bool = False) -> str | None:
    if name in MNIST_FAMILY:
        return find_mnist(name, root, whole)
    if name in CIFAR_FAMILY:
        return find_cifar(name, root, whole)
    for folder in (dataset_folder(name, root), root):
        if os.path.isdir(folder) and any(map(split_kind, subfolders(folder))):
            return folder
    return None


def obtain(name: str, root: str, mirrors: Mirrors) -> str:
    """The dataset's folder. A whole copy is used in place, and then nothing is written."""
    return find_copy(name, root, whole=True) or install(name, root, mirrors)


class _Downloader:
    _name: str

    def __init__(self, root: str | os.PathLike[str] | None = None, *, mirrors: Mirrors = None) -> None:
        self.root, self._mirrors = resolve_root(self._name, root), mirrors
        self.path = find_copy(self._name, self.root, whole=True) or dataset_folder(self._name, self.root)

    def download(self) -> None:
        """Make sure that `.path` holds the dataset. Any number of processes may call this at once."""
        if not is_scheduler():
            self.path = obtain(self._name, self.root, self._mirrors)


class MnistDownload(_Downloader):
    """Downloads MNIST into `<root>/mnist`."""

    _name = "mnist"


class FashionMnistDownload(_Downloader):
    """Downloads Fashion-MNIST into `<root>/fashion_mnist`."""

    _name = "fashion_mnist"


class Cifar10Download(_Downloader):
    """Downloads CIFAR-10 into `<root>/cifar-10-batches-bin`."""

    _name = "cifar10"


class Cifar100Download(_Downloader):
    """Downloads CIFAR-100 into `<root>/cifar-100-binary`."""

    _name = "cifar100"
