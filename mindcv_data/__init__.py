"""Fast, exactly reproducible image data loading for MindSpore.

Names are imported when first used, so that this import does not load MindSpore.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .config.loaders import create_loaders
    from .config.settings import load_config
    from .constants import DEFAULT_CROP_PCT, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
    from .download.catalogue import get_dataset_download_root
    from .errors import ConfigError, CorruptDataError, DataError, DatasetNotFoundError, DataWarning, DownloadError
    from .pipeline.checkpoint import LoaderCheckpoint
    from .pipeline.dataset import create_dataset, from_arrays, split_dataset
    from .pipeline.factory import create_loader
    from .sampling.samplers import DistributedSampler, RepeatAugSampler
    from .sources.downloaders import Cifar10Download, Cifar100Download, FashionMnistDownload, MnistDownload
    from .tools.pack import pack_dataset
    from .tools.stats import compute_mean_std
    from .transforms.device import DeviceNormalize
    from .transforms.factory import create_transforms
    from .transforms.mixing import Mixup

__version__ = "0.1.0"

__all__ = [
    "DEFAULT_CROP_PCT",
    "IMAGENET_DEFAULT_MEAN",
    "IMAGENET_DEFAULT_STD",
    "Cifar10Download",
    "Cifar100Download",
    "ConfigError",
    "CorruptDataError",
    "DataError",
    "DataWarning",
    "DatasetNotFoundError",
    "DeviceNormalize",
    "DistributedSampler",
    "DownloadError",
    "FashionMnistDownload",
    "LoaderCheckpoint",
    "Mixup",
    "MnistDownload",
    "RepeatAugSampler",
    "compute_mean_std",
    "create_dataset",
    "create_loader",
    "create_loaders",
    "create_transforms",
    "from_arrays",
    "get_dataset_download_root",
    "load_config",
    "pack_dataset",
    "split_dataset",
]

_MODULES = {
    "config.loaders": ["create_loaders"],
    "config.settings": ["load_config"],
    "constants": ["DEFAULT_CROP_PCT", "IMAGENET_DEFAULT_MEAN", "IMAGENET_DEFAULT_STD"],
    "download.catalogue": ["get_dataset_download_root"],
    "errors": ["ConfigError", "CorruptDataError", "DataError", "DatasetNotFoundError", "DataWarning", "DownloadError"],
    "pipeline.checkpoint": ["LoaderCheckpoint"],
    "pipeline.dataset": ["create_dataset", "from_arrays", "split_dataset"],
    "pipeline.factory": ["create_loader"],
    "sampling.samplers": ["DistributedSampler", "RepeatAugSampler"],
    "sources.downloaders": ["Cifar10Download", "Cifar100Download", "FashionMnistDownload", "MnistDownload"],
    "tools.pack": ["pack_dataset"],
    "tools.stats": ["compute_mean_std"],
    "transforms.device": ["DeviceNormalize"],
    "transforms.factory": ["create_transforms"],
    "transforms.mixing": ["Mixup"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
