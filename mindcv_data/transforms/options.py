"""The options of `create_transforms`: each dataset's defaults, and what is allowed."""

import copy
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base import checks
from ..base.constants import DEFAULT_CROP_PCT, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from ..base.errors import ConfigError, did_you_mean
from ..base.names import CIFAR_FAMILY, MNIST_FAMILY, SMALL_SETS
from ..base.options import Options, option
from ..images.depth import check_value_range
from ..steps.resample import OPENCV_MODES
from .views import TTA_KINDS

Span = tuple[float, float]

POLICY = "auto_augment"  # which a stage may set too

_LARGEST_SIDE = 2**14
_LARGEST_FACTOR = 16
_MOST_SHEAR = 40  # at 45 degrees on both axes, an image collapses into a line
_USUAL_SCALE = (0.08, 1.0)
_LUMA = (0.299, 0.587, 0.114)
_SYNONYMS = {"linear": "bilinear", "cubic": "bicubic", "pilcubic": "bicubic"}
# CIFAR's are MindCV's and not the true figures, so that its checkpoints score the same.
_STATISTICS = {
    "mnist": ([0.1307], [0.3081]),
    "fashion_mnist": ([0.2860], [0.3530]),
    **dict.fromkeys(CIFAR_FAMILY, ([0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010])),
}
_CLIP_STATISTICS = ([0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711])
_RECIPE_STATISTICS = {"clip": _CLIP_STATISTICS, "yolo": ([0.0], [1.0])}
_YOLO_PLACEMENT = {
    "shift": 0.1,
    "degrees": 0.0,
    "shear": 0.0,
    "mosaic_prob": 1.0,
    "warp_mosaic_only": False,
    "blend_prob": 0.0,
    "blend_alpha": 32.0,
    "copy_paste": 0.0,
    "copy_paste_sorted": False,
}
_WITHOUT_MOSAIC = {"mosaic_prob": 0.0, "blend_prob": 0.0, "copy_paste": 0.0}
# These say how the files are read, or what a batch is, and so no stage may change them.
_OF_THE_WHOLE_RUN = (
    *("in_channels", "exif_transpose", "value_range", "backend", "dtype", "stages", "mosaic_off_epoch"),
)
_RECIPE_DEFAULTS: dict[str, dict[str, Any]] = {
    "deeplab": {"scale": (0.5, 2.0), "crop_mode": "pad"},
    "ssd": {"color_jitter": ((0.6, 1.4),) * 3 + ((0.0, 0.0),), "crop_mode": "squash"},
    "yolo": {"scale": (0.5, 1.5), "hsv_gains": (0.015, 0.7, 0.4), "crop_mode": "letterbox", **_YOLO_PLACEMENT},
    "clip": {"scale": (0.9, 1.0), "ratio": (3 / 4, 4 / 3), "hflip": 0.0, "interpolation": "bicubic", "antialias": True},
}
_TRAIN_CROP_MODES = ("resized", "center", "random", "squash", "pad", "letterbox", "patch")
_ZOOMING_PLACEMENTS = ("deeplab", "yolo", "pad", "letterbox")
# The options that only some placements have a use for.
_PLACEMENTS_OF_OPTION = {
    "scale": ("resized", "clip", *_ZOOMING_PLACEMENTS),
    "ratio": ("resized", "clip"),
    **dict.fromkeys([*_YOLO_PLACEMENT, "mosaic_off_epoch"], ("yolo",)),
}


def read_size(value: object) -> tuple[int, int]:
    sides = list(value) if isinstance(value, list | tuple) else [value]
    if len(sides) not in (1, 2):
        raise checks.refuse("image_resize", value, "one side, or the height and the width")
    height, width = (checks.whole("image_resize", side, 1, _LARGEST_SIDE) for side in (sides[0], sides[-1]))
    return height, width


def _read_jitter(name: str, value: Any) -> tuple[Span, ...]:
    """The ranges of brightness, contrast, saturation and hue, from amounts or from ranges."""
    amounts = [value] * 3 if isinstance(value, numbers.Real) else value
    if not isinstance(amounts, Sequence) or isinstance(amounts, str) or len(amounts) not in (3, 4):
        raise checks.refuse(name, value, "one number, or brightness, contrast, saturation and perhaps hue")
    spans = []
    for place, amount in enumerate([*amounts, 0][:4]):
        centre, low, high = (0.0, -0.5, 0.5) if place == 3 else (1.0, 0.0, 100.0)
        if not isinstance(amount, list | tuple):
            amount = checks.number(name, amount, 0, min(high, 99))
            amount = max(low, round(centre - amount, 12)), round(centre + amount, 12)
        spans.append(checks.interval(name, amount, low, high))
    if spans == [(1, 1)] * 3 + [(0, 0)]:
        return ()
    return tuple(spans)


def _read_channels(name: str, value: object) -> int:
    if checks.whole(name, value) not in (1, 3):
        raise checks.refuse(name, value, "1 or 3")
    return checks.whole(name, value)


def _read_gains(name: str, value: object) -> tuple[float, ...]:
    gains = [0, 0, 0] if value == 0 else value
    if not isinstance(gains, list | tuple) or len(gains) != 3:
        raise checks.refuse(name, value, "the gains of hue, saturation and value, or 0 for none")
    checked = tuple(checks.number(name, gain, 0, 1) for gain in gains)
    return checked if any(checked) else ()


def _read_channel_order(name: str, value: object) -> str:
    return checks.choice(name, str(value).lower(), ("rgb", "bgr"))


def _read_value_range(name: str, value: object) -> Span:
    span = checks.interval(name, value, -1e300)
    check_value_range(span)
    return span


def _read_interpolation(name: str, value: object) -> str:
    word = str(getattr(value, "name", value)).lower()
    if word == "pilcubic":
        return word
    return checks.choice(name, _SYNONYMS.get(word, word), [*OPENCV_MODES, "random"])


def _read_stages(name: str, value: object) -> dict[int, dict[str, Any]]:
    """Each stage's options by their names in Python, whether they were given by those or by their YAML keys."""
    if not isinstance(value, Mapping) or not all(isinstance(changes, Mapping) for changes in value.values()):
        raise checks.refuse(name, value, "the options that change at each epoch, such as {290: {'mosaic_prob': 0}}")
    allowed = {own: one for own, one in TransformOptions.declarations().items() if own not in _OF_THE_WHOLE_RUN}
    names = {POLICY: POLICY} | {spelt: own for own, one in allowed.items() for spelt in (own, str(one.key))}
    stages: dict[int, dict[str, Any]] = {}
    for first, changes in value.items():
        epoch = checks.whole(f"an epoch of {name}", int(first) if str(first).isdecimal() else first)
        for key in changes.keys() - names.keys():
            raise ConfigError(f"{name}[{epoch}] has {key!r}, which no stage can set.{did_you_mean(str(key), names)}")
        stages[epoch] = {names[key]: own for key, own in changes.items()}
    return stages


@dataclass(frozen=True)
class TransformOptions(Options):
    """Those that default to None are settled by `for_dataset`."""

    recipe: str | None = option(None, checks.choice, _RECIPE_DEFAULTS)
    train_crop_mode: str | None = option(None, checks.choice, _TRAIN_CROP_MODES, augments=True)
    scale: Span = option(None, checks.interval, 0, _LARGEST_FACTOR, augments=True)
    ratio: Span = option(None, checks.interval, 0.001, 1000, augments=True)
    hflip: float = option(None, checks.number, 0, 1, augments=True)
    vflip: float = option(0.0, checks.number, 0, 1, augments=True)
    color_jitter: tuple[Span, ...] | None = option(None, _read_jitter, augments=True)
    color_jitter_prob: float = option(1.0, checks.number, 0, 1, key="aug_jitter_prob")
    hsv_gains: tuple[float, ...] | None = option(None, _read_gains, augments=True)
    shift: float = option(None, checks.number, 0, 0.5, key="aug_shift")
    degrees: float = option(None, checks.number, 0, 180, key="aug_degrees", augments=True)
    shear: float = option(None, checks.number, 0, _MOST_SHEAR, key="aug_shear", augments=True)
    mosaic_prob: float = option(None, checks.number, 0, 1)
    warp_mosaic_only: bool = option(None, checks.flag)
    blend_prob: float = option(None, checks.number, 0, 1, augments=True)
    blend_alpha: float = option(None, checks.number, 0.001, 10_000)
    copy_paste: float = option(None, checks.number, 0, 1, augments=True)
    copy_paste_sorted: bool = option(None, checks.flag)
    filter_prob: float = option(0.0, checks.number, 0, 1, key="aug_filter_prob", augments=True)
    stages: Mapping[int, Mapping[str, Any]] | None = option(None, _read_stages, key="aug_stages")
    mosaic_off_epoch: int | None = option(None, checks.whole)
    grayscale_prob: float = option(0.0, checks.number, 0, 1, key="aug_grayscale_prob", augments=True)
    blur_prob: float = option(0.0, checks.number, 0, 1, key="aug_blur_prob", augments=True)
    blur_sigma: Span = option((0.1, 2.0), checks.interval, 0.01, 100, key="aug_blur_sigma")
    solarize_prob: float = option(0.0, checks.number, 0, 1, key="aug_solarize_prob", augments=True)
    re_prob: float = option(0.0, checks.number, 0, 1, augments=True)
    re_scale: Span = option((0.02, 0.33), checks.interval, 0, 1)
    re_ratio: Span = option((0.3, 3.3), checks.interval, 0.001, 1000)
    re_value: tuple[float, ...] = option()
    re_mode: str = option(None, checks.choice, ("const", "rand", "pixel"))
    re_count: int = option(1, checks.whole, 1, 1000)
    re_max_attempts: int = option(10, checks.whole, 1, 1000)
    crop_pct: float = option(None, checks.number, 0.1, 10)
    crop_mode: str = option(None, checks.choice, ("center", "squash", "pad", "letterbox", "none"))
    tta: str | None = option(None, checks.choice, TTA_KINDS, key="tta_views")
    interpolation: str = option(None, _read_interpolation)
    antialias: bool = option(None, checks.flag)
    mean: tuple[float, ...] = option()
    std: tuple[float, ...] = option()
    in_channels: int = option(None, _read_channels)
    channel_order: str = option("rgb", _read_channel_order)
    exif_transpose: bool = option(True, checks.flag)
    value_range: Span | None = option(None, _read_value_range)
    backend: str = option("fused", checks.choice, ("fused", "native"))
    dtype: str = option("float32", checks.choice, ("float32", "float16", "uint8"))

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_together()

    def changes_by_epoch(self) -> dict[int, dict[str, Any]]:
        """What each stage changes, in their order and from epoch 0 on."""
        stages = {0: {}, **(self.stages or {})}
        if self.mosaic_off_epoch is not None:
            stages[self.mosaic_off_epoch] = {**stages.get(self.mosaic_off_epoch, {}), **_WITHOUT_MOSAIC}
        return {epoch: dict(stages[epoch]) for epoch in sorted(stages)}

    def changed(self, changes: Mapping[str, Any]) -> "TransformOptions":
        """The options with these changes. Those that another placement has no use for are dropped with the old one."""
        options = copy.copy(self)
        for name, declared in self.declarations().items():
            if name in changes:
                vars(options)[name] = declared.default if changes[name] is None else declared.check(name, changes[name])
        if options.placement != self.placement:
            useless = [name for name, fitting in _PLACEMENTS_OF_OPTION.items() if options.placement not in fitting]
            vars(options).update({name: None for name in useless if name not in changes})
        options._check_together()
        return options

    def _check_together(self) -> None:
        for name, placements in _PLACEMENTS_OF_OPTION.items():
            if getattr(self, name) is not None and self.placement not in placements:
                raise ConfigError(
                    f"{name} applies only where the recipe or train_crop_mode is {' or '.join(map(repr, placements))}, "
                    f"and here it is {self.placement!r}. Leave it out."
                )
        if self.scale and self.placement not in _ZOOMING_PLACEMENTS:  # and so it is a share of the area
            checks.interval("scale", self.scale, 0, 1)

    @property
    def placement(self) -> str:
        """The name of what places an image in training: a `train_crop_mode`, or else a recipe."""
        return self.train_crop_mode or self.recipe or "resized"

    def for_dataset(self, dataset: str, training: bool = False) -> "TransformOptions":
        """With every default filled in, and means and deviations on the 0-255 scale, in the output's channel order."""
        digits = dataset in MNIST_FAMILY
        noise = str(self.re_value).lower() == "random"
        is_whole = training or self.recipe or dataset in SMALL_SETS or self.crop_mode not in (None, "center")
        defaults = {
            "scale": _USUAL_SCALE,
            "ratio": (0.75, 1.333),
            "hflip": 0.0 if digits else 0.5,
            "re_mode": "pixel" if noise else "const",
            "crop_pct": 1.0 if is_whole else DEFAULT_CROP_PCT,
            "crop_mode": "center",
            "interpolation": "bicubic" if self.recipe == "deeplab" and training else "bilinear",
            "antialias": self.interpolation == "pilcubic",
            **_RECIPE_DEFAULTS.get(self.recipe or "", {}),
        }
        if self.train_crop_mode in _ZOOMING_PLACEMENTS:
            defaults["scale"] = (1.0, 1.0)
        elif self.train_crop_mode and self.recipe in _ZOOMING_PLACEMENTS:
            defaults["scale"] = _USUAL_SCALE
        channels = self.in_channels or (1 if digits else 3)
        usual = _RECIPE_STATISTICS.get(self.recipe or "") or _STATISTICS.get(dataset)
        mean, std = _read_statistics(usual, self.mean, self.std, channels, self.channel_order == "bgr")
        fill = _per_channel("re_value", 0 if noise or self.re_value is None else self.re_value, channels, -255)
        settled = copy.copy(self)
        vars(settled).update({name: value for name, value in defaults.items() if getattr(self, name) is None})
        vars(settled).update(in_channels=channels, mean=mean, std=std, re_value=fill)
        vars(settled).update(interpolation=_SYNONYMS.get(settled.interpolation, settled.interpolation))
        return settled

    @property
    def mean_colour(self) -> tuple[int, ...]:
        """Of settled options, as red, green and blue."""
        mean = self.mean[::-1] if self.channel_order == "bgr" else self.mean
        return tuple(max(0, round(level)) for level in mean)


def _per_channel(name: str, value: Any, channels: int, low: float = 0) -> tuple[float, ...]:
    if isinstance(value, list | tuple | np.ndarray):
        given = list(value)
    else:
        given = [value]
    if len(given) not in (1, 3) or isinstance(value, str):
        raise checks.refuse(name, value, "one number or three" + (", or 'random'" if name == "re_value" else ""))
    values = tuple(checks.number(name, item, low, 255) for item in given)
    if len(values) > channels:
        return (math.fsum(weight * item for weight, item in zip(_LUMA, values, strict=True)),)
    return values * (channels // len(values))


def _read_statistics(
    stated: Any, mean: Any, std: Any, channels: int, is_bgr: bool
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Mean and std on the 0-255 scale. They were given on the 0-1 scale if every std is under 1."""
    usual = [[255 * item for item in items] for items in stated or ()]
    usual_mean, usual_std = usual or (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
    if is_bgr and channels == 3:
        usual_mean = usual_mean[::-1]
        usual_std = usual_std[::-1]
    means = _per_channel("mean", usual_mean if mean is None else mean, channels, -255)
    stds = _per_channel("std", usual_std if std is None else std, channels)
    if min(stds) <= 0:
        raise checks.refuse("std", std, "numbers above 0")
    unit_std = max(stds) < 1
    unit_mean = 0 < max(means) < 1
    if mean is not None and (max(means) > 1 if unit_std else unit_mean):
        raise ConfigError(
            f"mean={checks.brief(mean)} and std={checks.brief(std or usual_std)} seem to be on different scales. Give "
            "both from 0 to 255, or both from 0 to 1 with every std under 1."
        )
    if not unit_std:
        return means, stds
    return means if mean is None else tuple(255 * item for item in means), tuple(255 * item for item in stds)
