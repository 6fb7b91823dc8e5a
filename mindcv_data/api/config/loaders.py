"""`create_loaders`: from a config to its loaders."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ...base import checks
from ...batching.options import LoaderOptions
from ...sampling.info import DatasetInfo
from ...sources.base import Source
from ...transforms.options import TransformOptions
from ..transforms import Transforms, transforms_for
from .recipe import CROP_KEYS, Config, load_config, view_keys
from .splits import open_splits

if TYPE_CHECKING:
    from ...ms.loader import Loader


class Loaders(NamedTuple):
    """What `create_loaders` returns. A split that is absent is None."""

    train: "Loader | None"
    val: "Loader | None"
    test: "Loader | None"
    info: DatasetInfo


def loader_options(config: Config, training: bool, source: Source, **changes: object) -> LoaderOptions:
    """Evaluation never drops a sample, and only evaluation has a use for the geometry."""
    separate = training and config.aug_splits == 3
    views = view_keys(config) if training else {}

    # The config shows these defaults to its reader, but only a crop that was stated may cut masks and boxes.
    unstated = {} if training or config.recipe else {key: None for key in CROP_KEYS if not config.states(key)}

    # MindCV's default jitter would change the colours of only one picture of a pair.
    has_pairs = any(kind.name == "image" for kind in source.targets.schema.values())

    def transform_of(keys: Mapping[str, Any]) -> Transforms:
        is_unasked = has_pairs and not config.states("color_jitter") and keys["color_jitter"] == config.color_jitter
        options = TransformOptions.from_keys(keys, **unstated, **({"color_jitter": None} if is_unasked else {}))
        return transforms_for(config.dataset, keys["image_resize"], training, keys["auto_augment"], separate, options)

    transform = {name: transform_of(keys) for name, keys in views.items()} or transform_of(config)
    own = {"is_training": training, "transform": transform, "separate": separate}
    own |= {
        "drop_remainder": training and config.drop_remainder,
        "with_geometry": config.with_geometry and not training,
    }
    return LoaderOptions.from_keys(config, **own | changes).fitted_to(source)


def create_loaders(config: Mapping[str, Any] | str | os.PathLike[str]) -> Loaders:
    """The loaders that a config describes.

    Args:
        config: What `load_config` returned, a dict of the same keys, or a file's path.

    Returns:
        `.train`, `.val` and `.test`, each None where absent, and `.info` of the first that is there.

    Example:
        >>> loaders = create_loaders("configs/cifar10.yaml")
    """
    from ...ms.datasets import ReaderOptions, open_for_rank, wrap  # these load MindSpore, which the commands do without
    from ...ms.loader import make_loader

    if isinstance(config, str | os.PathLike):
        config = load_config(config)
    if not isinstance(config, Mapping):
        raise checks.refuse("config", type(config), "what load_config returned, a dict, or a file's path")
    checked = config if isinstance(config, Config) else Config(config, "")
    splits = open_splits(checked, opener=open_for_rank)
    first = next(iter(splits.values()))
    made = {}
    with checked.naming_errors():
        for name, part in splits.items():
            # A test split without labels must be placed as the others are.
            options = loader_options(checked, name == "train", first.source)
            made[name] = make_loader(wrap(part, ReaderOptions(), name == "train"), options)
    return Loaders(made.get("train"), made.get("val"), made.get("test"), DatasetInfo(first))
