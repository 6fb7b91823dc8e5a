"""The list of operations for a dataset and its options."""

from ..steps.base import Size
from .colour import ColorJitter, GaussianBlur, Grayscale, RandomFilters, RandomHsv, Solarize, Sometimes, ToBgr
from .decode import Decode, Purpose
from .erasing import RandomErasing
from .magnitudes import Canvas
from .normalize import HWC2CHW, Normalize
from .operation import Operation
from .options import POLICY, TransformOptions
from .placements import evaluation_geometry, training_geometry
from .policies import AutoAugment
from .policy_strings import parse_policy
from .stages import staged

Operations = list[Operation]


def build_lists(
    dataset: str, size: Size, training: bool, policy: str | None, given: TransformOptions
) -> list[Operations]:
    """The geometry, in training the augmentation, and the finish."""
    if not training:
        return _lists_of_one_stage(dataset, size, False, policy, given)
    by_epoch = {}
    for epoch, changes in given.changes_by_epoch().items():
        policy = changes.pop(POLICY, policy)
        given = given.changed(changes)
        by_epoch[epoch] = _lists_of_one_stage(dataset, size, True, policy, given)
    return [staged(dict(zip(by_epoch, lists, strict=True))) for lists in zip(*by_epoch.values(), strict=True)]


def _lists_of_one_stage(
    dataset: str, size: Size, training: bool, policy: str | None, given: TransformOptions
) -> list[Operations]:
    options = given.for_dataset(dataset, training)
    purpose = Purpose(is_training=True) if training else _purpose_of_evaluation(policy, given)
    decode = Decode(options.in_channels, options.exif_transpose, options.value_range, purpose)
    augmentation = _augmentation(policy, options)
    if training:
        geometry = training_geometry(dataset, size, options, given)
        return [[decode, *geometry], augmentation, _finish(options) + _erasing(options)]
    return [[decode, *evaluation_geometry(size, options, given)], _finish(options)]


def _purpose_of_evaluation(policy: str | None, given: TransformOptions) -> Purpose:
    """An evaluation list may be made from the options of training. A training loader must not take it, though."""
    augmentations = [name for name, declared in given.declarations().items() if declared.augments]
    stated = {"auto_augment": policy} | {name: getattr(given, name) for name in augmentations}
    dropped = tuple(name for name, value in stated.items() if value)
    if given.recipe or given.train_crop_mode or given.scale or given.ratio or given.crop_mode == "none":
        return Purpose(False, dropped)
    return Purpose(False, dropped, given.crop_mode or "center")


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
    last: Operations = [RandomFilters(options.filter_prob)] if options.filter_prob else []
    last += [RandomHsv(options.hsv_gains)] if options.hsv_gains else []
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
