"""The datasets that are known by name: find a copy under a root, and download one only if there is none."""

import os

from ..base.errors import ConfigError, DatasetNotFoundError
from ..base.launcher import is_scheduler
from ..base.names import CIFAR_FAMILY, EMNIST_CLASSES, MNIST_FAMILY, SMALL_SETS, local_path
from ..base.split_names import split_kind
from ..columns.kinds import annotation_called
from ..files.downloads.catalogue import CATALOGUE, get_dataset_download_root
from ..files.downloads.install import dataset_folder, install
from ..files.downloads.shapes import LAYERS, SCENES
from ..files.local import DISK
from ..formats.listing import subfolders
from ..formats.request import Mirrors, Request
from ..formats.small.cifar import read_cifar
from ..formats.small.mnist import read_mnist
from ..sources.base import Source
from .small_sets import candidate_folders, find_cifar, find_mnist, other_dataset_in, split_parts
from .splits.folders import split_folder

DOWNLOADABLE = (*CATALOGUE, "shapes")


def open_small_set(request: Request) -> Source | None:
    """MNIST, CIFAR and their kin."""
    name = request.name
    root = request.root
    options = request.options
    if name.lower() == "emnist" and (parts := [part for part in EMNIST_CLASSES if find_mnist(part, root)]):
        raise ConfigError(f"EMNIST is several sets. Name one of those in {root}: {', '.join(parts)}.")
    if name not in SMALL_SETS or options.format is not None:
        return None
    folder: str | None
    if name in DOWNLOADABLE:
        folder = _copy_of(request)
    else:
        folder = find_mnist(name, root)
    if folder is None:
        return None
    options.allow_only(name, *([] if options.is_labelled else ["labels", "label_column"]))
    read = read_mnist if name in MNIST_FAMILY else read_cifar
    return read(name, folder, split_parts(name, request.split), options.is_labelled)


def with_own_root(request: Request) -> Request:
    """For a known set of image files, the folder of its copy."""
    name = request.name
    root = request.root
    if name == "shapes" and (kind := annotation_called(request.options.label_type)) and kind.follows_pixels:
        return request._replace(root=_drawn(SCENES if kind.name in ("mask", "boxes") else LAYERS, root))
    if name in DOWNLOADABLE and name not in SMALL_SETS:
        is_the_split = not request.split and os.path.isdir(root)
        if is_the_split:
            return request
        return request._replace(root=_copy_of(request))
    if request.options.download and not (os.path.isdir(root) and split_folder(DISK, root, request.split)):
        if name in MNIST_FAMILY:
            form = "its IDX files"
        else:
            form = "<split>/<class>/<image>"
        raise ConfigError(
            f"{name or 'an image folder'} cannot be downloaded (these can: {', '.join(DOWNLOADABLE)}). Put it in "
            f"{root} yourself, as {form}. If it is there, leave download out."
        )
    return request


def _drawn(name: str, root: str) -> str:
    folder = dataset_folder(name, root)
    return folder if os.path.isdir(folder) and os.listdir(folder) else install(name, root)


def _copy_of(request: Request) -> str:
    name = request.name
    root = request.root
    options = request.options
    folder: str | None
    if options.download or name == "shapes":
        folder = obtain(name, root, options.mirrors)
    else:
        folder = find_copy(name, root)
    if folder is None:
        others = (other_dataset_in(name, folder) for folder in candidate_folders(name, root) if name in MNIST_FAMILY)
        other = next(filter(None, others), None)
        found = f": the files there are {other}'s" if other else ""
        raise DatasetNotFoundError(
            f"no {name} with a split {request.split!r} in {root}{found}. Pass download=True (in YAML, "
            "dataset_download), or give the folder that holds a copy. For an image folder, leave the name empty."
        )
    return folder


def resolve_root(name: str, root: object) -> str:
    if root is None:
        return os.path.join(get_dataset_download_root(), name)
    return local_path("root", root)


def find_copy(name: str, root: str, whole: bool = False) -> str | None:
    if name in MNIST_FAMILY:
        return find_mnist(name, root, whole)
    if name in CIFAR_FAMILY:
        return find_cifar(name, root, whole)
    for folder in (dataset_folder(name, root), root):
        if os.path.isdir(folder) and any(map(split_kind, subfolders(DISK, folder))):
            return folder
    return None


def obtain(name: str, root: str, mirrors: Mirrors) -> str:
    """The dataset's folder. A whole copy is used in place, and then nothing is written."""
    return find_copy(name, root, whole=True) or install(name, root, mirrors)


class _Downloader:
    """MindCV's way to download a dataset without opening it."""

    _name: str

    def __init__(self, root: str | os.PathLike[str] | None = None, *, mirrors: Mirrors = None) -> None:
        """Nothing is fetched before `download()`.

        Args:
            root: The folder to download under; `~/.mindspore/datasets/<name>` by default.
            mirrors: Base URLs in place of the built-in ones.

        Example:
            >>> MnistDownload("data").download()
        """
        self.root = resolve_root(self._name, root)
        self._mirrors = mirrors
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
