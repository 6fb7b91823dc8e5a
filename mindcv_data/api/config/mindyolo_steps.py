"""One of MindYOLO's lists of steps as our options. What they cannot express is refused by its name."""

import itertools
from collections.abc import Mapping
from typing import Any

from ...base import checks
from ...base.errors import ConfigError, did_you_mean

Arguments = dict[str, Any]

_REQUIRED = object()  # stands for the default of an argument that MindYOLO requires
# Each step's arguments with their defaults. Every step also has `prob`.
_STEPS: dict[str, Arguments] = {
    "resample_segments": {"n": 1000},
    "mosaic": {"mosaic9_prob": 0, "post_transform": None},
    "letterbox": {"new_shape": None, "xywhn2xyxy_": True, "scaleup": False, "only_image": False, "color": [114] * 3},
    "copy_paste": {"sorted": False},
    "random_perspective": {"degrees": 0, "translate": 0.1, "scale": 0.5, "shear": 0, "perspective": 0},
    "mixup": {"alpha": _REQUIRED, "beta": _REQUIRED, "pre_transform": None},
    "albumentations": {"random_resized_crop": True},  # which has a chance of 0
    "hsv_augment": {"hgain": 0.5, "sgain": 0.5, "vgain": 0.5},
    "fliplr": {},
    "segment_poly2mask": {"mask_overlap": _REQUIRED, "mask_ratio": _REQUIRED},
    "label_norm": {"xyxy2xywh_": True},
    "label_pad": {"padding_size": 160, "padding_value": -1},
    "image_norm": {"scale": 255},
    "image_transpose": {"bgr2rgb": True, "hwc2chw": True},
}
_ONLY_AS_BY_DEFAULT = (
    *("mosaic9_prob", "new_shape", "xywhn2xyxy_", "color", "perspective", "xyxy2xywh_", "padding_value", "hwc2chw"),
)
_WITH_ANY_PROB = ("mosaic", "copy_paste", "mixup", "fliplr")
_SCENE = ("mosaic", "letterbox", "copy_paste", "random_perspective")
# The steps of one group give the same in any order, or nearly so.
_ORDER = (
    *((name,) for name in (*_SCENE, "mixup")),
    ("albumentations", "hsv_augment", "fliplr", "segment_poly2mask", "label_norm", "label_pad"),
    ("image_norm", "image_transpose"),
)
_OF_EVALUATION = ("letterbox", "segment_poly2mask", "label_norm", "label_pad", "image_norm", "image_transpose")
_FILTER_PROB = 0.01


def read_steps(listed: Any, place: str) -> dict[str, Arguments]:
    """Each step's arguments by its name, in their order. Polygons need no resampling here, so that step is left out."""
    if not isinstance(listed, list) or not all(isinstance(step, Mapping) and "func_name" in step for step in listed):
        raise checks.refuse(place, listed, "a list of steps, each with its func_name")
    steps: dict[str, Arguments] = {}
    for step in listed:
        name = str(step["func_name"])
        arguments = _arguments(name, {key: step[key] for key in step if key != "func_name"}, place)
        if name in steps:
            raise ConfigError(f"{place} has the step {name} twice. Keep one.")
        if name != "resample_segments" and arguments["prob"]:
            steps[name] = arguments
    return steps


def _arguments(name: str, given: Arguments, place: str) -> Arguments:
    if name not in _STEPS:
        raise ConfigError(
            f"{place} has the step {name}, which this loader does not have. Remove it, or use MindYOLO's own loader."
            f"{did_you_mean(name, _STEPS)}"
        )
    defaults = {"prob": 1, **_STEPS[name]}
    fixed = [*_ONLY_AS_BY_DEFAULT, *([] if name in _WITH_ANY_PROB or given.get("prob") == 0 else ["prob"])]
    for key, value in given.items():
        if key not in defaults:
            raise ConfigError(f"in {place}, {name} has no argument {key!r}. It takes {', '.join(defaults)}.")
        if key in fixed and value != defaults[key]:
            raise ConfigError(
                f"in {place}, {name} has {key}: {checks.brief(value)}, and this loader can only do {defaults[key]}. "
                "Give that, or use MindYOLO's own loader."
            )
    arguments = defaults | given
    for key in (key for key in arguments if arguments[key] is _REQUIRED):
        raise ConfigError(f"in {place}, {name} lacks its {key}. Add it.")
    checks.number(f"the prob of {name} in {place}", arguments["prob"], 0, 1)
    return arguments


def training_options(steps: Mapping[str, Arguments], place: str) -> Arguments:
    """The options of `create_transforms` that a stage may set."""
    _check_order(steps, place)
    scene = _scene_options(steps, place)
    hsv = steps.get("hsv_augment")
    options = scene | _finish_options(steps, place)
    options["hflip"] = steps.get("fliplr", {}).get("prob", 0)
    options["hsv_gains"] = [hsv["hgain"], hsv["sgain"], hsv["vgain"]] if hsv else 0
    options["filter_prob"] = _FILTER_PROB if "albumentations" in steps else 0
    options["blend_prob"] = 0
    if blend := steps.get("mixup"):
        own_place = f"the pre_transform of mixup in {place}"
        own = read_steps(blend["pre_transform"] or [], own_place)
        _check_order(own, own_place)
        if blend["alpha"] != blend["beta"] or own.keys() - set(_SCENE) or _scene_options(own, own_place) != scene:
            raise ConfigError(
                f"in {place}, mixup blends with other steps than those before it, or its alpha and beta differ. Make "
                "them equal, or use MindYOLO's own loader."
            )
        options |= {"blend_prob": blend["prob"], "blend_alpha": blend["alpha"]}
    return options


def evaluation_options(steps: Mapping[str, Arguments], place: str) -> Arguments:
    for name in steps:
        checks.choice(f"a step of {place}", name, _OF_EVALUATION)
    if "letterbox" not in steps:
        raise ConfigError(f"{place} has no letterbox, so its images would differ in size. Add it.")
    return _finish_options(steps, place)


def batch_options(steps: Mapping[str, Arguments]) -> Arguments:
    """The options of `create_loader`."""
    options: Arguments = {}
    if "label_norm" in steps:
        options["box_format"] = "cxcywh"
    if pad := steps.get("label_pad"):
        options |= {"pad_boxes": pad["padding_size"], "on_overflow": "largest"}
    if masks := steps.get("segment_poly2mask"):
        options |= {"mask_format": "map" if masks["mask_overlap"] else "planes", "mask_stride": masks["mask_ratio"]}
    return options


def _check_order(steps: Mapping[str, Arguments], place: str) -> None:
    turns = {name: turn for turn, names in enumerate(_ORDER) for name in names}
    for first, second in itertools.pairwise(steps):
        if turns[first] > turns[second]:
            raise ConfigError(
                f"{place} has {first} before {second}, and this loader has them the other way. Swap them."
            )


def _scene_options(steps: Mapping[str, Arguments], place: str) -> Arguments:
    mosaic = steps.get("mosaic", {})
    own_place = f"the post_transform of mosaic in {place}"
    own = read_steps(mosaic.get("post_transform") or [], own_place)
    for name in own:
        checks.choice(f"a step of {own_place}", name, ["random_perspective"])
    # A mosaic has twice the size until it is warped, and one image has its own until it is padded.
    if own:
        is_sized = not steps.keys() & {"copy_paste", "random_perspective"}
    else:
        is_sized = not mosaic or ("random_perspective" in steps and "letterbox" not in steps)
    if not is_sized or not (mosaic or "letterbox" in steps):
        raise ConfigError(
            f"{place} must begin with a mosaic and then one random_perspective, or with a letterbox. Change it, or use "
            "MindYOLO's own loader."
        )
    warp = {**steps, **own}.get("random_perspective") or dict.fromkeys(_STEPS["random_perspective"], 0)
    zoom = checks.number(f"the scale of random_perspective in {place}", warp["scale"], 0, 1)
    paste = steps.get("copy_paste", {})
    return {
        "mosaic_prob": mosaic.get("prob", 0),
        "warp_mosaic_only": not steps.keys() & {"copy_paste", "random_perspective"},
        "scale": [round(1 - zoom, 12), round(1 + zoom, 12)],
        "shift": warp["translate"],
        "degrees": warp["degrees"],
        "shear": warp["shear"],
        "copy_paste": paste.get("prob", 0),
        "copy_paste_sorted": paste.get("sorted", False),
    }


def _finish_options(steps: Mapping[str, Arguments], place: str) -> Arguments:
    if "image_transpose" not in steps:
        raise ConfigError(f"{place} has no image_transpose, and this loader always puts channels first. Add it.")
    scale = checks.number(f"the scale of image_norm in {place}", steps.get("image_norm", {}).get("scale", 1), 1, 255)
    return {"mean": 0, "std": scale, "channel_order": "rgb" if steps["image_transpose"]["bgr2rgb"] else "bgr"}
