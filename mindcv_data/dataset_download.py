"""As `mindcv.data.dataset_download`."""

from .files.downloads.catalogue import get_dataset_download_root
from .sources.formats.known import Cifar10Download, Cifar100Download, MnistDownload

__all__ = ["Cifar10Download", "Cifar100Download", "MnistDownload", "get_dataset_download_root"]
