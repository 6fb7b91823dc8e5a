"""Where MindCV's own scripts need something that nobody else should get."""

import argparse
import inspect
import traceback
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from ..base import checks
from ..base.constants import DEFAULT_CROP_PCT, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from ..base.names import SMALL_SETS
from ..transforms import geometry
from ..transforms.magnitudes import Canvas
from ..transforms.operation import Operation
from ..transforms.options import TransformOptions
from ..transforms.policy_strings import parse_policy

# The flags that the scripts hand to `create_transforms`, with their defaults, which are ImageNet's.
_FLAG_DEFAULTS = {
    "scale": (0.08, 1.0),
    "ratio": (0.75, 1.333),
    "hflip": 0.5,
    "vflip": 0.0,
    "color_jitter": 0.4,
    "interpolation": "bilinear",
    "mean": IMAGENET_DEFAULT_MEAN,
    "std": IMAGENET_DEFAULT_STD,
    "crop_pct": DEFAULT_CROP_PCT,
}
# By these further flags, MindCV's are known from those of any other script.
_TELLTALE_FLAGS = ("re_max_attempts", "aug_splits", "aug_repeats", "cutmix_prob", "dataset_download")
_HPARAMS = (
    *("img_mean", "interpolation", "translate_pct", "magnitude_std", "magnitude_max"),
    *("translate_const", "trivialaugwide"),  # MindCV passes these, and its result does not depend on them
)


def without_script_defaults(dataset: str, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """The arguments of `create_transforms`, less those that only repeat the default of one of MindCV's flags.

    Its scripts pass ImageNet's defaults for every dataset, and MindCV ignores them for MNIST and CIFAR. Each argument
    is judged by where it comes from, so no edit of one call can set training apart from evaluation.
    """
    flags = _script_flags() if dataset in SMALL_SETS else None
    if flags is None:
        return arguments
    from_flags = [name for name in _FLAG_DEFAULTS if arguments[name] is getattr(flags, name)]
    unset = [name for name in from_flags if _equal(arguments[name], _FLAG_DEFAULTS[name])]
    return {name: value for name, value in arguments.items() if name not in unset}


def _script_flags() -> argparse.Namespace | None:
    """What MindCV's `parse_args` returned, if one of our callers holds it."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        for value in [*frame.f_locals.values()]:
            if type(value) is argparse.Namespace and vars(value).keys() >= {*_FLAG_DEFAULTS, *_TELLTALE_FLAGS}:
                return value
    return None


def _equal(value: Any, default: Any) -> bool:
    try:
        return np.shape(value) == np.shape(default) and (
            value == default if isinstance(default, str) else np.allclose(value, default)
        )
    except (TypeError, ValueError):
        return False


class ResizeCenterCrop(geometry.ResizeCenterCrop):
    """`infer.py` calls it on a Pillow image, which MindSpore resizes with Pillow, and so with antialiasing."""

    def __call__(self, image: Any) -> np.ndarray:
        if not isinstance(image, Image.Image) or image.mode not in ("L", "RGB"):
            return super().__call__(image)
        scaled = self.scaled_size(image.height, image.width)
        if scaled[0] != scaled[1] and self.size[0] == self.size[1]:  # MindSpore rounds down through a float
            short = min(scaled)
            aspect = image.width / image.height
            if aspect < 1:
                scaled = (int(short / aspect), short)
            else:
                scaled = (short, int(short * aspect))
        resized = image.resize(scaled[::-1], Image.Resampling[self.interpolation.replace("area", "box").upper()])
        top, left = (round((side - kept) / 2) for side, kept in zip(scaled, self.size, strict=True))
        return np.atleast_3d(np.array(resized.crop((left, top, left + self.size[1], top + self.size[0]))))


def with_pillow_habit(op: Operation) -> Operation:
    if isinstance(op, geometry.ResizeCenterCrop):
        return ResizeCenterCrop(**vars(op))
    return op


def policy_operation(configs: str, hparams: Mapping[str, Any] | None = None) -> Operation:
    """A policy as an operation of its own, under any of MindCV's four names for this.

    Args:
        configs: A policy string, such as `randaug-m9-mstd0.5`.
        hparams: `img_mean` fills what a warp uncovers, `interpolation` resamples, and `translate_pct` is how far a
            translation reaches. `magnitude_std` and `magnitude_max` stand for `mstd` and `mmax`.

    Example:
        >>> dataset = dataset.map([Decode(), rand_augment_transform("randaug-m9", {})], "image")
    """
    given = hparams or {}
    for key in given:
        checks.choice("a key of hparams", key, _HPARAMS)
    interpolation = TransformOptions(interpolation=given.get("interpolation", "random")).for_dataset("").interpolation
    canvas = Canvas(interpolation, tuple(given.get("img_mean", (128,) * 3)), given.get("translate_pct", 0.45))
    words = {"mstd": given.get("magnitude_std"), "mmax": given.get("magnitude_max")}
    policy = parse_policy(configs, canvas, {word: value for word, value in words.items() if value is not None})
    policy.set_apart()
    return policy
