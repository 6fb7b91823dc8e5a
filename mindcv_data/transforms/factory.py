"""`create_transforms`."""

from collections.abc import Sequence
from typing import Any

from .. import checks, names
from .base import Transform
from .decode import Decode
from .erasing import RandomErasing
from .geometry import PadCrop, RandomHorizontalFlip, RandomResizedCrop, RandomVerticalFlip, ResizeCenterCrop
from .jitter import ColorJitter
from .normalize import HWC2CHW, Normalize
from .operations import Canvas
from .options import Options, read_options, read_size
from .policies import AutoAugment
from .policy_strings import parse_policy

_SMALL_SIDE = 32


def create_transforms(
    dataset_name: str = "",
    image_resize: int | Sequence[int] = 224,
    is_training: bool = False,
    auto_augment: str | None = None,
    separate: bool = False,
    **options: Any,
) -> Any:
    """A list of `map` operations, from an image file's bytes or its pixels to a normalised array with channels first.

    With `separate`, in training, three lists: the geometry, the augmentation and the finish. docs/transforms.md lists
    the options; one of the other mode is ignored, and an unknown one is an error.
    """
    dataset, size = names.dataset_name(dataset_name), read_size(image_resize)
    chosen = read_options(dataset, options)
    augmentation = _augmentation(auto_augment, chosen)
    training = checks.flag("is_training", is_training)
    stages: list[list[Any]]
    if training:
        asked_for_crop = options.get("scale") is not None or options.get("ratio") is not None
        stages = [
            _training_geometry(dataset, size, chosen, asked_for_crop),
            augmentation,
            _finish(chosen) + _erasing(chosen),
        ]
    else:
        squash = chosen.crop_mode == "squash"
        stages = [[_resize(size, chosen, 1.0 if squash else chosen.crop_pct, squash)], _finish(chosen)]
    if chosen.backend == "native":
        from .native import to_native

        stages = to_native(stages)
    return tuple(stages) if checks.flag("separate", separate) and training else [op for ops in stages for op in ops]


def resizes_crops(dataset: str, size: tuple[int, int]) -> bool:
    """Whether training takes a random resized crop without being given `scale` or `ratio`."""
    return dataset not in names.SMALL_SETS and max(size) > _SMALL_SIDE


def _decoding(options: Options) -> dict[str, Any]:
    return {"channels": options.in_channels, "exif_transpose": options.exif_transpose}


def _resize(size: tuple[int, int], options: Options, crop_pct: float = 1.0, squash: bool = False) -> Transform:
    interpolation = "bilinear" if options.interpolation == "random" else options.interpolation
    return ResizeCenterCrop(size, crop_pct, squash, interpolation, options.antialias, **_decoding(options))


def _training_geometry(dataset: str, size: tuple[int, int], options: Options, asked_for_crop: bool) -> list[Transform]:
    flips: list[Transform] = [RandomHorizontalFlip(options.hflip)] if options.hflip else []
    flips += [RandomVerticalFlip(options.vflip)] if options.vflip else []
    if not asked_for_crop and not resizes_crops(dataset, size):
        if dataset in names.MNIST_FAMILY:
            return [_resize(size, options), *flips]
        if dataset in names.CIFAR_FAMILY:
            return [Decode(**_decoding(options)), PadCrop(), *flips, _resize(size, options)]
        return [_resize(size, options), PadCrop(), *flips]
    crop = RandomResizedCrop(
        size, options.scale, options.ratio, options.interpolation, options.antialias, **_decoding(options)
    )
    return [crop, *flips]


def _augmentation(auto_augment: str | None, options: Options) -> list[Transform]:
    jitter: list[Transform] = [ColorJitter(*options.color_jitter)] if options.color_jitter else []
    if auto_augment is None or auto_augment == "":
        return jitter
    policy = parse_policy(auto_augment, Canvas(options.interpolation, tuple(max(0, round(v)) for v in options.mean)))
    return [policy, *jitter] if isinstance(policy, AutoAugment) and policy.policy == "3a" else [policy]


def _finish(options: Options) -> list[Transform]:
    return [HWC2CHW()] if options.dtype == "uint8" else [Normalize(options.mean, options.std, options.dtype), HWC2CHW()]


def _erasing(o: Options) -> list[Transform]:
    pending = (o.mean, o.std) if o.dtype == "uint8" else None
    erasing = RandomErasing(
        o.re_prob, o.re_scale, o.re_ratio, o.re_mode, o.re_value, o.re_count, o.re_max_attempts, pending
    )
    return [erasing] if o.re_prob else []
