"""The datasets that are known by name: find a copy under a root, and download one only if there is none."""

import os

from ..download.catalogue import CATALOGUE, get_dataset_download_root
from ..download.install import dataset_folder, install
from ..errors import ConfigError, DatasetNotFoundError
from ..launcher import is_scheduler
from ..names import CIFAR_FAMILY, MNIST_FAMILY, SMALL_SETS, local_path, split_kind
from .base import Source
from .folder import open_folder
from .layout import match_split
from .request import Mirrors, Request
from .scan import subfolders
from .small.cifar import find_cifar, read_cifar
from .small.mnist import find_mnist, other_dataset_in, read_mnist

DOWNLOADABLE = (*CATALOGUE, "shapes")


def open_known(request: Request) -> Source | None:
    name, root, split, options = request
    if name not in DOWNLOADABLE:
        if options.download and not (os.path.isdir(root) and match_split(root, split)):
            raise ConfigError(
                f"{name or 'an image folder'} cannot be downloaded (these can: {', '.join(DOWNLOADABLE)}). Put it in "
                f"{root} yourself, as <split>/<class>/<image>."
            )
        return None
    if name not in SMALL_SETS and not split and os.path.isdir(root):
        return None
    folder = obtain(name, root, options.mirrors) if options.download or name == "shapes" else find_copy(name, root)
    if folder is None:
        other = name in MNIST_FAMILY and os.path.isdir(root) and other_dataset_in(name, root)
        found = f": the files there are {other}'s" if other else ""
        raise DatasetNotFoundError(
            f"no {name} with a split {split!r} in {root}{found}. Pass download=True (in YAML, dataset_download), or "
            "give the folder that holds a copy. For an image folder, leave the name empty."
        )
    if name not in SMALL_SETS:
        return open_folder(request._replace(root=folder))
    options.allow_only(name)
    return (read_mnist if name in MNIST_FAMILY else read_cifar)(name, folder, split)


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
        """Args:
            root: The folder to download under; `~/.mindspore/datasets/<name>` by default.
            mirrors: Base URLs in place of the built-in ones.

        Example:
            >>> MnistDownload("data").download()
        """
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
