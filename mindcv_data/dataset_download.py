"""As `mindcv.data.dataset_download`."""

from .discovery.known import Cifar10Download, Cifar100Download, MnistDownload
from .files.downloads.catalogue import get_dataset_download_root

__all__ = ["Cifar10Download", "Cifar100Download", "MnistDownload", "get_dataset_download_root"]
