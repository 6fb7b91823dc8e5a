"""`create_loaders`: from a config to its loaders."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import checks
from ..sampling.selection import DatasetInfo
from ..transforms.factory import create_transforms
from ..transforms.options import OPTION_NAMES
from .settings import Config, load_config
from .splits import open_splits

_ALWAYS = ("batch_size", "num_parallel_workers", "python_multiprocessing", "in_memory", "on_error")
_MIXING = ("mixup", "cutmix", "cutmix_prob", "num_classes", "switch_prob", "cutmix_minmax")
_IN_TRAINING = ("drop_remainder", *_MIXING, "mixup_mode", "mixup_smoothing", "mixup_off_epoch")


class Loaders(NamedTuple):
    train: Any
    val: Any
    test: Any
    info: DatasetInfo


def loader_arguments(config: Config, training: bool) -> dict[str, Any]:
    """The keyword arguments of `create_loader`. Evaluation never drops a sample."""
    separate = training and config.aug_splits == 3
    options = {name: config[name] for name in OPTION_NAMES}
    transform = create_transforms(
        config.dataset, config.image_resize, training, config.auto_augment, separate, **options
    )
    keys = (*_ALWAYS, *_IN_TRAINING) if training else (*_ALWAYS, "pad_eval")
    return {key: config[key] for key in keys} | {"is_training": training, "transform": transform, "separate": separate}


def create_loaders(config: Mapping[str, Any] | str | os.PathLike[str]) -> Loaders:
    """`.train`, `.val` and `.test`, each None where absent, and `.info` of the first that is there.

    Takes what `load_config` returned, a dict of the same keys, or a file's path.
    """
    from ..pipeline.dataset import wrap  # these load MindSpore, which the command line does without
    from ..pipeline.factory import create_loader

    if isinstance(config, str | os.PathLike):
        config = load_config(config)
    if not isinstance(config, Mapping):
        raise checks.refuse("config", type(config), "what load_config returned, a dict, or a file's path")
    checked = config if isinstance(config, Config) else Config(config, "")
    splits = open_splits(checked)
    with checked.naming_errors():
        loaders = {
            name: create_loader(wrap(part), **loader_arguments(checked, name == "train"))
            for name, part in splits.items()
        }
    return Loaders(
        loaders.get("train"), loaders.get("val"), loaders.get("test"), DatasetInfo(next(iter(splits.values())))
    )
