"""`create_transforms`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ..base import checks, names
from ..base.options import refusing_unknown
from ..transforms.chain import Op
from ..transforms.options import TransformOptions, read_size
from ..transforms.recipes import Operations, build_lists
from ..transforms.views import fixed_views
from .mindcv_quirks import with_pillow_habit, without_script_defaults

Transforms = list[Op] | tuple[list[Op], ...] | dict[str, list[Op]]


@refusing_unknown()
def create_transforms(
    dataset_name: str = "",
    image_resize: int | Sequence[int] = 224,
    is_training: bool = False,
    auto_augment: str | None = None,
    separate: bool = False,
    *,
    recipe: Literal["deeplab", "ssd", "yolo", "clip"] | None = None,
    train_crop_mode: Literal["resized", "center", "random", "squash", "pad", "letterbox", "patch"] | None = None,
    scale: Sequence[float] | None = None,
    ratio: Sequence[float] | None = None,
    hflip: float | None = None,
    vflip: float = 0.0,
    color_jitter: float | Sequence[float] | Sequence[Sequence[float]] | None = None,
    color_jitter_prob: float = 1.0,
    hsv_gains: Sequence[float] | Literal[0] | None = None,
    shift: float | None = None,
    degrees: float | None = None,
    shear: float | None = None,
    mosaic_prob: float | None = None,
    warp_mosaic_only: bool | None = None,
    blend_prob: float | None = None,
    blend_alpha: float | None = None,
    copy_paste: float | None = None,
    copy_paste_sorted: bool | None = None,
    filter_prob: float = 0.0,
    stages: Mapping[int, Mapping[str, Any]] | None = None,
    mosaic_off_epoch: int | None = None,
    grayscale_prob: float = 0.0,
    blur_prob: float = 0.0,
    blur_sigma: Sequence[float] = (0.1, 2.0),
    solarize_prob: float = 0.0,
    re_prob: float = 0.0,
    re_scale: Sequence[float] = (0.02, 0.33),
    re_ratio: Sequence[float] = (0.3, 3.3),
    re_value: float | Sequence[float] | Literal["random"] | None = None,
    re_mode: Literal["const", "rand", "pixel"] | None = None,
    re_count: int = 1,
    re_max_attempts: int = 10,
    crop_pct: float | None = None,
    crop_mode: Literal["center", "squash", "pad", "letterbox", "none"] | None = None,
    tta: Literal["flip", "five", "ten"] | None = None,
    interpolation: str | None = None,
    antialias: bool | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    in_channels: int | None = None,
    channel_order: Literal["rgb", "bgr"] = "rgb",
    exif_transpose: bool = True,
    value_range: Sequence[float] | None = None,
    backend: Literal["fused", "native"] = "fused",
    dtype: Literal["float32", "float16", "uint8"] = "float32",
) -> Transforms:
    """The operations from an image file's bytes, or its pixels, to a normalised array with channels first.

    An option of the other mode is ignored. One that is None follows the recipe, or else the dataset.

    Args:
        dataset_name: Chooses the defaults. MNIST and CIFAR have their own, and all others ImageNet's.
        image_resize: The output's side, or its height and width.
        is_training: Random crops and augmentation, in place of a resize and a centre crop.
        auto_augment: A policy such as `rand-m9-mstd0.5-inc1`, `autoaug`, `3a`, `augmix` or `trivialaugwide`.
        separate: In training, gives three lists: the geometry, the augmentation and the finish.
        recipe: The geometry and the defaults of DeepLab, SSD, YOLO or CLIP, in place of classification's.
        train_crop_mode: How training places an image. `resized` is the random resized crop. `center`, `squash`, `pad`
            and `letterbox` are as in `crop_mode`, `random` is as `center` but crops anywhere, and `patch` crops
            anywhere without resizing.
        scale: The range of a random crop's share of the area, (0.08, 1). In `deeplab`, `yolo`, `pad` and `letterbox`,
            that of the zoom.
        ratio: The range of a random crop's aspect, (0.75, 1.333).
        hflip: The chance of a horizontal flip: 0.5, or 0 for the MNIST family.
        vflip: The chance of a vertical flip.
        color_jitter: One amount, or brightness, contrast, saturation and perhaps hue. A policy other than `3a`
            replaces it.
        color_jitter_prob: Its chance.
        hsv_gains: How far hue, saturation and value may be scaled, as in YOLO. 0 is off.
        shift: In `yolo`, how far the image may move, as a share of its size: 0.1.
        degrees, shear: In `yolo`, how far the image may be turned, and each of its axes be sheared, in degrees: 0.
        mosaic_prob: In `yolo`, the chance of a mosaic of four images: 1.
        warp_mosaic_only: In `yolo`, an image that is no mosaic is only fitted to the size.
        blend_prob, blend_alpha: In `yolo`, the chance that a second mosaic is laid over the first: 0. Its weight comes
            from Beta(alpha, alpha), and alpha is 32.
        copy_paste: In `yolo`, the share of the instances that are tried for a mirrored copy: 0.
        copy_paste_sorted: Takes that share of the copies that fit, those that cover least first.
        filter_prob: The chance of each of a box blur, a median blur, grey and CLAHE.
        stages: Other options from some epochs on, such as `{290: {"mosaic_prob": 0}}`. Each builds on those before it.
        mosaic_off_epoch: In `yolo`, a stage without mosaic, blend and copy-paste from this epoch on.
        grayscale_prob, blur_prob, solarize_prob: Chances, in this order after the jitter or the policy.
        blur_sigma: The range of the blur's deviation, in pixels.
        re_prob: The chance of random erasing.
        re_scale, re_ratio: The ranges of the erased box's share of the area, and of its aspect.
        re_value: What `const` fills with, after normalising: 0. `random` means `re_mode="pixel"`.
        re_mode: Fills with `re_value` (`const`, the default), one random colour (`rand`) or noise (`pixel`).
        re_count: From 1 to this many boxes share the erased area.
        re_max_attempts: Draws for a box that fits.
        crop_pct: Before a `center` or `random` crop, the short side becomes `image_resize / crop_pct`. It is 0.875 in
            evaluation, and 1 in training and for MNIST and CIFAR.
        crop_mode: In evaluation, `center` crops (the default), `squash` ignores the aspect, `pad` fits the whole image
            at the top left, `letterbox` fits it in the centre without enlarging it, and `none` keeps the file's size.
            For masks and boxes, a loader takes `pad` unless this or `crop_pct` is given.
        tta: In evaluation, gives fixed views for test-time augmentation.
        interpolation: `bilinear` (the default), `bicubic`, `nearest`, `area`, `lanczos` or `random`.
        antialias: False, the default, matches MindSpore. True matches Pillow and timm.
        mean, std: In the output's channel order, from 0 to 255, or from 0 to 1 if every std is under 1.
        in_channels: 1 or 3. The default is 3, or 1 for the MNIST family.
        channel_order: `bgr` is for weights that were trained on OpenCV's order.
        exif_transpose: Turns photos upright.
        value_range: The stored values that mean black and white in images deeper than 8 bits.
        backend: `native` uses MindSpore's C++ operations where it has them.
        dtype: `uint8` leaves normalising to `DeviceNormalize`.

    Returns:
        A list for `create_loader` or `dataset.map`. Its first element only decodes. With `tta` (`flip`, `five` or
        `ten`), a dict of such lists, one for each view.

    Example:
        >>> transform = create_transforms("imagenet", 224, is_training=True, auto_augment="rand-m9", re_prob=0.25)
    """
    arguments = dict(locals())
    dataset = names.dataset_name(dataset_name)
    given = TransformOptions.among(without_script_defaults(dataset, arguments))
    training = checks.flag("is_training", is_training)
    return transforms_for(dataset, image_resize, training, auto_augment, checks.flag("separate", separate), given)


def transforms_for(
    dataset: str, image_resize: object, training: bool, policy: str | None, separate: bool, given: TransformOptions
) -> Transforms:
    lists = build_lists(dataset, read_size(image_resize), training, policy, given)
    lists[0] = list(map(with_pillow_habit, lists[0]))
    for op in (op for ops in lists for op in ops):
        op.set_apart()
    if given.tta and not training:
        (decode, *geometry), finish = lists
        views = fixed_views(given.tta, geometry)
        return {
            name: [op for ops in _on_backend([[decode, *view], finish], given) for op in ops]
            for name, view in views.items()
        }
    converted = _on_backend(lists, given)
    if separate and training:
        return tuple(converted)
    return [op for ops in converted for op in ops]


def _on_backend(lists: list[Operations], given: TransformOptions) -> list[list[Op]]:
    if given.backend != "native":
        return [list(ops) for ops in lists]
    from ..ms.operations import to_native

    return to_native(lists)
