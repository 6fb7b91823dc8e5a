"""The list of operations for a dataset and its options."""

from ..base import names
from ..base.errors import ConfigError
from .colour import ColorJitter, GaussianBlur, Grayscale, RandomHsv, Solarize, Sometimes, ToBgr
from .decode import Decode
from .erasing import RandomErasing
from .geometry import PadCrop, RandomHorizontalFlip, RandomResizedCrop, RandomVerticalFlip, ResizeCenterCrop
from .iou_crop import RandomIouCrop
from .magnitudes import Canvas
from .normalize import HWC2CHW, Normalize
from .operation import Operation
from .options import TransformOptions
from .placing import YOLO_GREY, FitInside, Mosaic, RandomScaleCrop
from .policies import AutoAugment
from .policy_strings import parse_policy
from .steps.base import Size

Operations = list[Operation]

_SMALL_SIDE = 32


def build_lists(
    dataset: str, size: Size, training: bool, policy: str | None, given: TransformOptions
) -> list[Operations]:
    options = given.for_dataset(dataset, training)
    decode = Decode(options.in_channels, options.exif_transpose, options.value_range)
    augmentation = _augmentation(policy, options)
    if training:
        geometry = _training_geometry(dataset, size, options, given.scale is not None or given.ratio is not None)
        return [[decode, *geometry], augmentation, _finish(options) + _erasing(options)]
    return [[decode, _evaluation_geometry(size, options)], _finish(options)]


def resizes_crops(dataset: str, size: Size) -> bool:
    """Whether training takes a random resized crop without being given `scale` or `ratio`."""
    return dataset not in names.SMALL_SETS and max(size) > _SMALL_SIDE


def _resize(size: Size, options: TransformOptions, crop_pct: float = 1.0, squash: bool = False) -> ResizeCenterCrop:
    if options.interpolation == "random":
        interpolation = "bilinear"
    else:
        interpolation = options.interpolation
    return ResizeCenterCrop(size, crop_pct, squash, interpolation, options.antialias)


def _evaluation_geometry(size: Size, options: TransformOptions) -> Operation:
    centre = _resize(size, options, options.crop_pct, options.crop_mode == "squash")
    if options.crop_mode in ("center", "squash"):
        return centre
    if options.crop_pct != 1:
        raise ConfigError(f"crop_mode={options.crop_mode!r} keeps the whole image. Leave crop_pct out.")
    is_letterbox = options.crop_mode == "letterbox"
    fill = (YOLO_GREY,) * 3 if is_letterbox else options.mean_colour
    return FitInside(size, fill, centre.interpolation, options.antialias, is_letterbox)


def _recipe_geometry(size: Size, options: TransformOptions) -> Operation:
    resampling = options.interpolation, options.antialias
    if options.recipe == "deeplab":
        return RandomScaleCrop(size, options.mean_colour, *resampling, options.scale)
    if options.recipe == "ssd":
        return RandomIouCrop(size, *resampling)
    if options.recipe == "yolo":
        mosaic = Mosaic(size, (YOLO_GREY,) * 3, *resampling, options.scale, options.shift, options.mosaic_off_epoch)
        return mosaic.in_epoch(0)
    return RandomResizedCrop(size, options.scale, options.ratio, *resampling)


def _training_geometry(dataset: str, size: Size, options: TransformOptions, asked_for_crop: bool) -> Operations:
    flips: Operations = [RandomHorizontalFlip(options.hflip)] if options.hflip else []
    flips += [RandomVerticalFlip(options.vflip)] if options.vflip else []
    if not options.recipe and not asked_for_crop and not resizes_crops(dataset, size):
        if dataset in names.MNIST_FAMILY:
            return [_resize(size, options), *flips]
        if dataset in names.CIFAR_FAMILY:
            return [PadCrop(), *flips, _resize(size, options)]
        return [_resize(size, options), PadCrop(), *flips]
    return [_recipe_geometry(size, options), *flips]


def _augmentation(auto_augment: str | None, options: TransformOptions) -> Operations:
    jitter: Operations = []
    if options.color_jitter:
        always = ColorJitter(*options.color_jitter)
        jitter = [always if options.color_jitter_prob == 1 else Sometimes(options.color_jitter_prob, always)]
    chances = {
        Grayscale(): options.grayscale_prob,
        GaussianBlur(options.blur_sigma): options.blur_prob,
        Solarize(): options.solarize_prob,
    }
    last: Operations = [RandomHsv(options.hsv_gains)] if options.hsv_gains else []
    last += [Sometimes(prob, op) for op, prob in chances.items() if prob]
    if auto_augment is None or auto_augment == "":
        return [*jitter, *last]
    policy = parse_policy(auto_augment, Canvas(options.interpolation, options.mean_colour))
    return [policy, *(jitter if isinstance(policy, AutoAugment) and policy.policy == "3a" else []), *last]


def _finish(options: TransformOptions) -> Operations:
    order: Operations = [ToBgr()] if options.channel_order == "bgr" else []
    if options.dtype == "uint8":
        return [*order, HWC2CHW()]
    return [*order, Normalize(options.mean, options.std, options.dtype), HWC2CHW()]


def _erasing(o: TransformOptions) -> Operations:
    pending = (o.mean, o.std) if o.dtype == "uint8" else None
    erasing = RandomErasing(
        o.re_prob, o.re_scale, o.re_ratio, o.re_mode, o.re_value, o.re_count, o.re_max_attempts, pending
    )
    return [erasing] if o.re_prob else []
