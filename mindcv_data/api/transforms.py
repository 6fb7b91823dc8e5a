"""`create_transforms`."""

from collections.abc import Sequence

from ..base import checks, names
from ..base.options import refuse_unknown
from ..transforms.chain import Op
from ..transforms.decode import Decode
from ..transforms.geometry import ResizeCenterCrop
from ..transforms.operation import Operation
from ..transforms.options import TransformOptions, read_size
from ..transforms.recipes import Operations, build_lists
from ..transforms.views import fixed_views
from .mindcv_quirks import ignoring_script_defaults, with_pillow_habit

Transforms = list[Op] | tuple[list[Op], ...] | dict[str, list[Op]]


@ignoring_script_defaults
def create_transforms(
    dataset_name: str = "",
    image_resize: int | Sequence[int] = 224,
    is_training: bool = False,
    auto_augment: str | None = None,
    separate: bool = False,
    **options: object,
) -> Transforms:
    """The operations from an image file's bytes, or its pixels, to a normalised array with channels first.

    Args:
        dataset_name: Chooses the defaults. MNIST and CIFAR have their own, and all others ImageNet's.
        image_resize: The output's side, or its height and width.
        is_training: Random crops and augmentation, in place of a resize and a centre crop.
        auto_augment: A policy such as `rand-m9-mstd0.5-inc1`, `autoaug`, `3a`, `augmix` or `trivialaugwide`.
        separate: In training, gives three lists: the geometry, the augmentation and the finish.
        **options: For training `scale`, `ratio`, `hflip`, `vflip`, `color_jitter`, `color_jitter_prob`,
            `grayscale_prob`, `blur_prob`, `blur_sigma`, `solarize_prob` and erasing's `re_*`; for evaluation
            `crop_pct`, `crop_mode` and `tta`; for both `interpolation`, `antialias`, `mean`, `std`, `in_channels`,
            `exif_transpose`, `value_range`, `dtype` and `backend`. One of the other mode is ignored, and an unknown one
            is an error.

    Returns:
        A list for `create_loader` or `dataset.map`. Its first element only decodes. With `tta` (`flip`, `five` or
        `ten`), a dict of such lists, one for each view.

    Example:
        >>> transform = create_transforms("imagenet", 224, is_training=True, auto_augment="rand-m9", re_prob=0.25)
    """
    refuse_unknown("create_transforms", options, TransformOptions, noun="option")
    dataset = names.dataset_name(dataset_name)
    training = checks.flag("is_training", is_training)
    given = TransformOptions.among(options)
    return transforms_for(dataset, image_resize, training, auto_augment, checks.flag("separate", separate), given)


def transforms_for(
    dataset: str, image_resize: object, training: bool, policy: str | None, separate: bool, given: TransformOptions
) -> Transforms:
    lists = build_lists(dataset, read_size(image_resize), training, policy, given)
    if not training:
        _note_dropped_augmentation(lists[0][0], policy, given)
    lists[0] = list(map(with_pillow_habit, lists[0]))
    for op in (op for ops in lists for op in ops):
        op.set_apart()
    if given.tta and not training:
        (decode, centre), finish = lists
        assert isinstance(centre, ResizeCenterCrop)
        views = fixed_views(given.tta, centre)
        return {
            name: [op for ops in _on_backend([[decode, *view], finish], given) for op in ops]
            for name, view in views.items()
        }
    converted = _on_backend(lists, given)
    if separate and training:
        return tuple(converted)
    return [op for ops in converted for op in ops]


def _note_dropped_augmentation(decode: Operation, policy: str | None, given: TransformOptions) -> None:
    """An evaluation list may be made from the options of training. A training loader must not take it, though."""
    assert isinstance(decode, Decode)
    augmentations = [name for name, declared in given.declarations().items() if declared.augments]
    stated = {"auto_augment": policy} | {name: getattr(given, name) for name in augmentations}
    decode.dropped_options = tuple(name for name, value in stated.items() if value)


def _on_backend(lists: list[Operations], given: TransformOptions) -> list[list[Op]]:
    if given.backend != "native":
        return [list(ops) for ops in lists]
    from ..ms.operations import to_native

    return to_native(lists)
