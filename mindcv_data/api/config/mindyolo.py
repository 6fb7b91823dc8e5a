"""One of MindYOLO's recipes as our keys."""

import contextlib
import itertools
import os
from collections.abc import Mapping
from typing import Any

from ...base import checks
from ...base.errors import ConfigError, DatasetNotFoundError
from ...discovery.finding import make_request
from ...discovery.layouts import find_layout
from ...formats.request import SourceOptions
from ...formats.yolo import YoloRecords
from ...formats.yolo_bases import BASES
from .keys import KEYS, TRANSFORM_KEYS
from .mindyolo_steps import Arguments, batch_options, evaluation_options, read_steps, training_options

_TELLTALE_KEYS = {"train_set", "val_set", "train_transforms"}
DEFAULTS: dict[str, Any] = {"img_size": 640, "per_batch_size": 32, "epochs": 300}  # of its train.py
_REFUSED_FLAGS = ("rect", "single_cls")
_COCO_VAL = "annotations/instances_val2017.json"  # beside val_set, which it scores against whatever the data


def is_mindyolos(values: Mapping[str, Any]) -> bool:
    """Whether a file, with its bases, has MindYOLO's block of data."""
    return isinstance(values.get("data"), Mapping) and not _TELLTALE_KEYS.isdisjoint(values["data"])


def may_inherit(values: Mapping[str, Any]) -> bool:
    """A file of our own keys has no bases."""
    return BASES in values and (is_mindyolos(values) or not values.keys() & {"data_dir", "dataset"})


def our_keys(path: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` are the file's, with its bases and any overrides. Keys of ours among them have the last word."""
    values = DEFAULTS | dict(values)
    data = values["data"]
    for flag in (flag for flag in _REFUSED_FLAGS if values.get(flag)):
        raise ConfigError(f"{flag} is on, which this loader cannot do. Turn it off, or use MindYOLO's own loader.")
    _check_classes(data)
    keys = {
        "dataset": "",
        "data_dir": os.getcwd(),
        "label_file": path,
        "train_split": "train" if data.get("train_set") else None,
        "val_split": "val" if data.get("val_set") else None,
        "test_split": None,
        "num_classes": data.get("nc"),
        "recipe": "yolo",
        "image_resize": values["img_size"],
        "batch_size": values["per_batch_size"],
        "num_parallel_workers": data.get("num_parallel_workers"),
        "distribute": values.get("is_parallel"),
        "with_geometry": True,
    }
    stages = _stages(data.get("train_transforms"), checks.whole("epochs", values["epochs"], 1))
    keys |= _batch_keys(stages)
    root = str(KEYS["data_dir"].check("data_dir", values.get("data_dir") or keys["data_dir"]))
    label_type = values.get("label_type") or _label_type(root, path, is_segmenting="mask_format" in keys)
    keys["label_type"] = label_type
    if label_type != "instances" or "mask_format" not in keys:
        keys |= {"mask_format": "none", "mask_stride": None}
    keys |= _transform_keys(stages, data.get("test_transforms"), has_outlines=label_type == "instances")
    return keys | _val_keys(root, path, data.get("val_set"))


def _check_classes(data: Mapping[str, Any]) -> None:
    count, names = data.get("nc"), data.get("names")
    if isinstance(count, int) and isinstance(names, list) and count < len(names):
        raise ConfigError(f"nc is {count}, and names has {len(names)}, perhaps from a file in {BASES}. Give your own.")


def _stages(transforms: Any, epochs: int) -> dict[int, dict[str, Arguments]]:
    """Each stage's steps, by its first epoch. If the lengths do not add up to the run's, the last keeps its own."""
    if not isinstance(transforms, Mapping):
        return {0: read_steps(transforms or [], "train_transforms")}
    lengths, lists = transforms.get("stage_epochs"), transforms.get("trans_list")
    is_paired = isinstance(lengths, list) and isinstance(lists, list) and 0 < len(lengths) == len(lists)
    if not is_paired or len(transforms) > 2:
        raise ConfigError("train_transforms must have only stage_epochs and trans_list, equally long. Correct it.")
    assert lengths and lists
    lengths = [checks.whole("stage_epochs", length) for length in lengths]
    stages = [read_steps(steps, f"stage {number} of train_transforms") for number, steps in enumerate(lists, 1)]
    if sum(lengths) == epochs:
        return dict(zip([0, *itertools.accumulate(lengths[:-1])], stages, strict=True))
    if len(stages) == 1 or epochs == 1:
        return {0: stages[0]}
    return {0: stages[0], epochs - min(max(1, lengths[-1]), epochs - 1): stages[-1]}


def _batch_keys(stages: Mapping[int, dict[str, Arguments]]) -> dict[str, Any]:
    first, *others = map(batch_options, stages.values())
    if any(other != first for other in others):
        raise ConfigError("the stages differ in label_norm, label_pad or segment_poly2mask. Give all the same.")
    return first


def _transform_keys(stages: Mapping[int, dict[str, Arguments]], evaluation: Any, has_outlines: bool) -> dict[str, Any]:
    """A later stage has only what differs from the one before, so that an override holds for the whole run."""
    by_epoch = {epoch: training_options(steps, "train_transforms") for epoch, steps in stages.items()}
    for options in by_epoch.values():
        options["copy_paste"] *= has_outlines  # as it does nothing there
    changes = {
        epoch: {name: value for name, value in by_epoch[epoch].items() if by_epoch[before].get(name) != value}
        for before, epoch in itertools.pairwise(by_epoch)
    }
    first = by_epoch[0]
    if evaluation:
        finish = evaluation_options(read_steps(evaluation, "test_transforms"), "test_transforms")
        if not finish.items() <= first.items():
            raise ConfigError("training and test_transforms differ in image_norm or image_transpose. Make them equal.")
    options = first | {"stages": changes or None}
    return {key: options[name] for key, name in TRANSFORM_KEYS.items() if name in options}


def _label_type(root: str, path: str, is_segmenting: bool) -> str:
    """Detection uses outlines where the labels begin with polygons. Data that is not there is taken to have them."""
    with contextlib.suppress(DatasetNotFoundError, ConfigError):  # which opening it will report
        if not is_segmenting and (records := _records(root, path, "train")) and not records.begins_with_polygons():
            return "boxes"
    return "instances"


def _val_keys(root: str, path: str, val_set: object) -> dict[str, Any]:
    """MindYOLO never reads val's labels, and so there may be only the COCO file."""
    coco = os.path.join(root, os.path.dirname(val_set), _COCO_VAL) if isinstance(val_set, str) else ""
    with contextlib.suppress(DatasetNotFoundError, ConfigError):
        if os.path.isfile(coco) and not _records(root, path, "val"):
            folder = os.path.normpath(os.path.dirname(os.path.dirname(coco)))
            return {"val_data_dir": folder, "val_label_file": os.path.normpath(coco)}
    return {}


def _records(root: str, path: str, split: str) -> YoloRecords | None:
    records = find_layout(make_request("", root, split, SourceOptions(labels=path, label_type="boxes")))
    return records if isinstance(records, YoloRecords) else None
