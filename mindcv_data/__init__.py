"""Fast, exactly reproducible image data loading for MindSpore.

Names are imported when first used, so that this import does not load MindSpore.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .auto_augment import *  # noqa: F403
    from .config.loaders import create_loaders as create_loaders
    from .config.recipe import load_config as load_config
    from .constants import *  # noqa: F403
    from .dataset_factory import *  # noqa: F403
    from .errors import *  # noqa: F403
    from .files.downloads.catalogue import get_dataset_download_root as get_dataset_download_root
    from .loader_factory import create_loader as create_loader
    from .ms.checkpoint import LoaderCheckpoint as LoaderCheckpoint
    from .ms.device import DeviceNormalize as DeviceNormalize
    from .ms.metrics import exact_metrics as exact_metrics
    from .ms.samplers import *  # noqa: F403
    from .sources.formats.known import *  # noqa: F403
    from .tools.pack import pack_dataset as pack_dataset
    from .tools.stats import compute_mean_std as compute_mean_std
    from .transforms.mixing import Mixup as Mixup
    from .transforms.seeded import seeded as seeded
    from .transforms_factory import create_transforms as create_transforms

__version__ = "0.3.0"

_MODULES = {
    "auto_augment": [
        *("augment_and_mix_transform", "auto_augment_transform"),
        *("rand_augment_transform", "trivial_augment_wide_transform"),
    ],
    "config.loaders": ["create_loaders"],
    "config.recipe": ["load_config"],
    "constants": ["DEFAULT_CROP_PCT", "IMAGENET_DEFAULT_MEAN", "IMAGENET_DEFAULT_STD"],
    "files.downloads.catalogue": ["get_dataset_download_root"],
    "errors": ["ConfigError", "CorruptDataError", "DataError", "DatasetNotFoundError", "DataWarning", "DownloadError"],
    "ms.checkpoint": ["LoaderCheckpoint"],
    "dataset_factory": [
        "concat_datasets",
        "create_dataset",
        "from_arrays",
        "from_samples",
        "split_dataset",
        "subset_dataset",
    ],
    "loader_factory": ["create_loader"],
    "ms.metrics": ["exact_metrics"],
    "ms.samplers": ["DistributedSampler", "RepeatAugSampler"],
    "sources.formats.known": ["Cifar10Download", "Cifar100Download", "FashionMnistDownload", "MnistDownload"],
    "tools.pack": ["pack_dataset"],
    "tools.stats": ["compute_mean_std"],
    "ms.device": ["DeviceNormalize"],
    "transforms.seeded": ["seeded"],
    "transforms_factory": ["create_transforms"],
    "transforms.mixing": ["Mixup"],
}
__all__ = sorted(name for names in _MODULES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f".{module}", __name__), name)
    if (
        name.isidentifier() and name[0] != "_" and importlib.util.find_spec(f".{name}", __name__)
    ):  # `mindcv.data` imports its submodules
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
