"""Where MindCV's own scripts need something that nobody else should get."""

import functools
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, cast

import numpy as np
from PIL import Image

from ..base import checks
from ..base.constants import DEFAULT_CROP_PCT, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from ..base.names import SMALL_SETS, dataset_name
from ..base.options import Function
from ..transforms import geometry
from ..transforms.magnitudes import Canvas
from ..transforms.operation import Operation
from ..transforms.options import TransformOptions
from ..transforms.policy_strings import parse_policy

# The keywords of `train.py` and `validate.py`, in their order, with the defaults of their flags. None has no default.
_CALL = dict.fromkeys(["dataset_name", "is_training", "image_resize"])
_STATISTICS = {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}
_VALIDATE = {**_CALL, "crop_pct": DEFAULT_CROP_PCT, "interpolation": "bilinear", **_STATISTICS}
_TRAIN = {
    **_CALL,
    **{"scale": (0.08, 1.0), "ratio": (0.75, 1.333), "hflip": 0.5, "vflip": 0.0, "color_jitter": 0.4},
    **{"interpolation": "bilinear", "auto_augment": None, **_STATISTICS},
    **{"re_prob": 0.0, "re_scale": (0.02, 0.33), "re_ratio": (0.3, 3.3), "re_value": 0, "re_max_attempts": 10},
}
_SCRIPT_CALLS = (_VALIDATE, _TRAIN, _TRAIN | {"separate": None})
_HPARAMS = (
    *("img_mean", "interpolation", "translate_pct", "magnitude_std", "magnitude_max"),
    *("translate_const", "trivialaugwide"),  # MindCV passes these, and its result does not depend on them
)


def ignoring_script_defaults(create_transforms: Function) -> Function:
    """MindCV's scripts pass ImageNet's defaults for every dataset, and MindCV ignores them for MNIST and CIFAR.

    Such a call is known by its keywords and their order, which only a decorator can see.
    """

    @functools.wraps(create_transforms)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        defaults = next((call for call in _SCRIPT_CALLS if list(call) == list(kwargs)), None)
        if defaults and dataset_name(kwargs["dataset_name"]) in SMALL_SETS:
            kwargs = {name: value for name, value in kwargs.items() if not _equal(value, defaults[name])}
        return create_transforms(*args, **kwargs)

    return cast(Function, decorated)


def _equal(value: Any, default: Any) -> bool:
    if default is None:
        return False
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
        return ResizeCenterCrop(**asdict(op))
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
