"""The options of `create_transforms`: each dataset's defaults, and what is allowed."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .. import checks
from ..constants import DEFAULT_CROP_PCT, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from ..errors import ConfigError, did_you_mean
from ..names import CIFAR_FAMILY, MNIST_FAMILY, SMALL_SETS
from .resample import OPENCV_MODES

Span = tuple[float, float]

_LARGEST_SIDE = 2**14
_LUMA = (0.299, 0.587, 0.114)
_INTERPOLATION_SYNONYMS = {"linear": "bilinear", "cubic": "bicubic", "pilcubic": "bicubic"}
# CIFAR's are MindCV's and not the true figures, so that its checkpoints score the same.
_STATISTICS = {
    "mnist": ([0.1307], [0.3081]),
    "fashion_mnist": ([0.2860], [0.3530]),
    **dict.fromkeys(CIFAR_FAMILY, ([0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010])),
}


@dataclass(frozen=True)
class Options:
    scale: Span
    ratio: Span
    hflip: float
    vflip: float
    color_jitter: tuple[Span, ...] | None
    re_prob: float
    re_scale: Span
    re_ratio: Span
    re_value: tuple[float, ...]
    re_mode: str
    re_count: int
    re_max_attempts: int
    crop_pct: float
    crop_mode: str
    interpolation: str
    antialias: bool
    mean: tuple[float, ...]
    std: tuple[float, ...]
    in_channels: int
    exif_transpose: bool
    backend: str
    dtype: str


OPTION_NAMES = tuple(option.name for option in fields(Options))


def read_size(value: Any) -> tuple[int, int]:
    sides = list(value) if isinstance(value, list | tuple) else [value]
    if len(sides) not in (1, 2):
        raise checks.refuse("image_resize", value, "one side, or the height and the width")
    height, width = (checks.whole("image_resize", side, 1, _LARGEST_SIDE) for side in (sides[0], sides[-1]))
    return height, width


def read_options(dataset: str, options: Mapping[str, Any]) -> Options:
    """An option that is None takes its default."""
    for name in options:
        if name not in OPTION_NAMES:
            hint = did_you_mean(name, OPTION_NAMES) or f" The options are {', '.join(OPTION_NAMES)}."
            raise ConfigError(f"create_transforms has no option {name!r}.{hint}")

    def read(name: str, default: Any, check: Any, *limits: Any) -> Any:
        return check(name, default if options.get(name) is None else options[name], *limits)

    channels = read("in_channels", 1 if dataset in MNIST_FAMILY else 3, checks.whole)
    if channels not in (1, 3):
        raise checks.refuse("in_channels", channels, "1 or 3")
    mean, std = _read_statistics(dataset, options.get("mean"), options.get("std"), channels)
    noise = isinstance(options.get("re_value"), str) and options["re_value"].lower() == "random"
    interpolation = options.get("interpolation")
    word = "bilinear" if interpolation is None else str(getattr(interpolation, "name", interpolation)).lower()
    return Options(
        scale=read("scale", (0.08, 1.0), checks.interval, 0, 1),
        ratio=read("ratio", (0.75, 1.333), checks.interval, 0.001, 1000),
        hflip=read("hflip", 0.0 if dataset in MNIST_FAMILY else 0.5, checks.number, 0, 1),
        vflip=read("vflip", 0.0, checks.number, 0, 1),
        color_jitter=read("color_jitter", 0, _read_jitter),
        re_prob=read("re_prob", 0.0, checks.number, 0, 1),
        re_scale=read("re_scale", (0.02, 0.33), checks.interval, 0, 1),
        re_ratio=read("re_ratio", (0.3, 3.3), checks.interval, 0.001, 1000),
        re_value=(0.0,) * channels if noise else read("re_value", 0, _per_channel, channels, -255),
        re_mode=read("re_mode", "pixel" if noise else "const", checks.choice, ("const", "rand", "pixel")),
        re_count=read("re_count", 1, checks.whole, 1, 1000),
        re_max_attempts=read("re_max_attempts", 10, checks.whole, 1, 1000),
        crop_pct=read("crop_pct", 1.0 if dataset in SMALL_SETS else DEFAULT_CROP_PCT, checks.number, 0.1, 10),
        crop_mode=read("crop_mode", "center", checks.choice, ("center", "squash")),
        interpolation=checks.choice(
            "interpolation", _INTERPOLATION_SYNONYMS.get(word, word), [*OPENCV_MODES, "random"]
        ),
        antialias=read("antialias", word == "pilcubic", checks.flag),
        mean=mean,
        std=std,
        in_channels=channels,
        exif_transpose=read("exif_transpose", True, checks.flag),
        backend=read("backend", "fused", checks.choice, ("fused", "native")),
        dtype=read("dtype", "float32", checks.choice, ("float32", "float16", "uint8")),
    )


def _per_channel(name: str, value: Any, channels: int, low: float = 0) -> tuple[float, ...]:
    given = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    if len(given) not in (1, 3) or isinstance(value, str):
        raise checks.refuse(name, value, "one number or three" + (", or 'random'" if name == "re_value" else ""))
    values = tuple(checks.number(name, item, low, 255) for item in given)
    if len(values) > channels:
        return (math.fsum(weight * item for weight, item in zip(_LUMA, values, strict=True)),)
    return values * (channels // len(values))


def _read_statistics(dataset: str, mean: Any, std: Any, channels: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Mean and std on the 0-255 scale. They were given on the 0-1 scale if every std is under 1."""
    usual = [[255 * item for item in items] for items in _STATISTICS.get(dataset, ())]
    usual_mean, usual_std = usual or (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
    means = _per_channel("mean", usual_mean if mean is None else mean, channels, -255)
    stds = _per_channel("std", usual_std if std is None else std, channels)
    if min(stds) <= 0:
        raise checks.refuse("std", std, "numbers above 0")
    unit_std, unit_mean = max(stds) < 1, 0 < max(means) < 1
    if mean is not None and (max(means) > 1 if unit_std else unit_mean):
        raise ConfigError(
            f"mean={checks.brief(mean)} and std={checks.brief(std or usual_std)} seem to be on different scales. Give "
            "both from 0 to 255, or both from 0 to 1 with every std under 1."
        )
    if not unit_std:
        return means, stds
    return means if mean is None else tuple(255 * item for item in means), tuple(255 * item for item in stds)


def _read_jitter(name: str, value: Any) -> tuple[Span, ...] | None:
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
    return None if spans == [(1, 1)] * 3 + [(0, 0)] else tuple(spans)
