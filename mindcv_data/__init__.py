"""Fast, exactly reproducible image data loading for MindSpore.

Names are imported when first used, so that this import does not load MindSpore.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api.config.loaders import create_loaders as create_loaders
    from .api.config.recipe import load_config as load_config
    from .api.datasets import *  # noqa: F403
    from .api.loaders import create_loader as create_loader
    from .api.scoring import mask_to_source as mask_to_source
    from .api.transforms import create_transforms as create_transforms
    from .auto_augment import *  # noqa: F403
    from .base.errors import *  # noqa: F403
    from .constants import *  # noqa: F403
    from .discovery.known import *  # noqa: F403
    from .files.downloads.catalogue import get_dataset_download_root as get_dataset_download_root
    from .ms.checkpoint import LoaderCheckpoint as LoaderCheckpoint
    from .ms.device import DeviceNormalize as DeviceNormalize
    from .ms.metrics import exact_metrics as exact_metrics
    from .ms.samplers import *  # noqa: F403
    from .tools.pack import pack_dataset as pack_dataset
    from .tools.stats import compute_mean_std as compute_mean_std
    from .transforms.functions import color_only as color_only
    from .transforms.functions import seeded as seeded
    from .transforms.mixing import Mixup as Mixup

__version__ = "0.4.0"

_MODULES = {
    "auto_augment": [
        *("augment_and_mix_transform", "auto_augment_transform"),
        *("rand_augment_transform", "trivial_augment_wide_transform"),
    ],
    "api.config.loaders": ["create_loaders"],
    "api.config.recipe": ["load_config"],
    "constants": ["DEFAULT_CROP_PCT", "IMAGENET_DEFAULT_MEAN", "IMAGENET_DEFAULT_STD"],
    "files.downloads.catalogue": ["get_dataset_download_root"],
    "base.errors": [
        "ConfigError",
        "CorruptDataError",
        "DataError",
        "DatasetNotFoundError",
        "DataWarning",
        "DownloadError",
    ],
    "ms.checkpoint": ["LoaderCheckpoint"],
    "api.datasets": [
        "concat_datasets",
        "create_dataset",
        "from_arrays",
        "from_samples",
        "split_dataset",
        "subset_dataset",
    ],
    "api.loaders": ["create_loader"],
    "api.scoring": ["mask_to_source"],
    "ms.metrics": ["exact_metrics"],
    "ms.samplers": ["DistributedSampler", "RepeatAugSampler"],
    "discovery.known": ["Cifar10Download", "Cifar100Download", "FashionMnistDownload", "MnistDownload"],
    "tools.pack": ["pack_dataset"],
    "tools.stats": ["compute_mean_std"],
    "ms.device": ["DeviceNormalize"],
    "transforms.functions": ["color_only", "seeded"],
    "api.transforms": ["create_transforms"],
    "transforms.mixing": ["Mixup"],
}
__all__ = sorted(name for names in _MODULES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f".{module}", __name__), name)
    # `mindcv.data` imports its submodules.
    if name.isidentifier() and name[0] != "_" and importlib.util.find_spec(f".{name}", __name__):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
