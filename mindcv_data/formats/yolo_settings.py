"""The YAML file that describes a YOLO set, as Ultralytics or MindYOLO writes it."""

import os
import re
from collections.abc import Mapping
from typing import Any

import yaml

from ..base import checks
from ..base.errors import ConfigError
from ..base.split_names import called
from ..columns.class_map import MOST_UNUSED_LABELS, ClassMap
from ..columns.moving_mask import USUAL_IGNORE_LABEL
from ..files.text import as_text
from .request import Request
from .yolo_bases import BASES, with_bases

_SPLIT_KEYS = ("train", "val", "valid", "validation", "test", "minival")
_READ_KEYS = ("names", "path", "kpt_shape", "flip_idx", "masks_dir", "label_mapping", *_SPLIT_KEYS)
_USUAL_NAMES = ("data.yaml", "dataset.yaml")  # which need not name the classes
_NOTHING = ("", "~", "null", "None")
_MOST_BYTES = 2**24


def is_settings_name(path: object) -> bool:
    return isinstance(path, str) and path.lower().endswith((".yaml", ".yml"))


class Settings:
    """Every value is text, so that `no` stays a name. MindYOLO's `train_set` is called `train`."""

    def __init__(self, path: str, values: Mapping[str, Any]) -> None:
        self.path = path
        self.is_mindyolos = "train_set" in values or "val_set" in values
        self._values = {key.removesuffix("_set"): value for key, value in values.items() if value not in _NOTHING}

    @classmethod
    def read(cls, request: Request, path: str, inherits: bool = False) -> "Settings | None":
        """Reads the file, or gives None for a YAML file of another kind. `inherits` reads its bases too."""
        content = _text_of(request, path)
        telling = ["names", "nc", *(["train"] if os.path.basename(path) in _USUAL_NAMES else [])]
        if not re.search(rf"\b({'|'.join(telling + [BASES] * inherits)})['\"]?\s*:", content):
            return None
        values = _parsed(content, path)
        if inherits and isinstance(values, dict):
            values = with_bases(path, values, lambda base: _parsed(_text_of(request, base), base))
        for block in (values, values.get("data")) if isinstance(values, dict) else ():
            if isinstance(block, dict) and any(
                block.get(key) and not (key == "train" and isinstance(block[key], dict)) for key in telling
            ):
                return cls(path, block)
        return None

    @property
    def statements(self) -> dict[str, Any]:
        """What it says of the data. A model's file, which has only `nc`, says nothing."""
        return {key: self._values[key] for key in _READ_KEYS if key in self._values}

    def text(self, key: str) -> str | None:
        value = self._values.get(key)
        if not isinstance(value, str | None):
            raise self._refuse(key, "one path")
        return value

    def paths_of(self, split: str) -> list[str]:
        """The folders and lists that it gives a split, as they are written."""
        for key in called(self._values.keys() - {"names", "nc", "path"}, split)[:1]:
            paths = self._values[key] if isinstance(self._values[key], list) else [self._values[key]]
            if not all(isinstance(path, str) for path in paths):
                raise self._refuse(key, "a path, or a list of them")
            return paths
        return []

    def class_names(self) -> ClassMap | None:
        names = self._values.get("names")
        if isinstance(names, Mapping) and all(key.isdecimal() for key in names):
            numbered = {int(key): name for key, name in names.items()}
            count = min(max(numbered, default=-1) + 1, len(numbered) + MOST_UNUSED_LABELS)
            names = [numbered.get(number, str(number)) for number in range(count)]
        if not names:
            return None
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ConfigError(f"in {self.path}, give names as a list, or as a number and a name on each line.")
        return ClassMap.in_given_order(names, self.path)

    def class_count(self) -> ClassMap | None:
        return ClassMap({}, self.path, self._whole_numbers("nc")[0]) if "nc" in self._values else None

    def keypoint_shape(self) -> tuple[int, ...]:
        if "kpt_shape" not in self._values:
            return ()
        shape = self._whole_numbers("kpt_shape")
        if shape[1:] not in ([2], [3]):
            raise self._refuse("kpt_shape", "the number of keypoints, and 2 or 3")
        return tuple(shape)

    def mirrored_keypoints(self) -> list[int] | None:
        shape = self.keypoint_shape()
        if not shape or not self._values.get("flip_idx"):
            return None
        order = self._whole_numbers("flip_idx")
        if sorted(order) != list(range(shape[0])):
            raise self._refuse("flip_idx", f"each number from 0 to {shape[0] - 1} once")
        return order

    @property
    def has_masks(self) -> bool:
        return bool(self._values.keys() & {"masks_dir", "label_mapping"})

    def mask_labels(self) -> dict[int, int | None] | None:
        """The label of each stored value, or None for one that is ignored. A value that is not listed stays."""
        mapping = self._values.get("label_mapping")
        if not mapping:
            return None
        ignored = ("ignore_label", str(USUAL_IGNORE_LABEL), *_NOTHING)
        classes = self.class_names() or self.class_count()
        count = classes.count if classes else USUAL_IGNORE_LABEL
        try:
            listed = {int(value): None if label in ignored else int(label) for value, label in mapping.items()}
            if not all(label is None or 0 <= label < count for label in listed.values()):
                raise ValueError
        except (AttributeError, TypeError, ValueError):
            raise self._refuse("label_mapping", f"each stored number a label under {count}, or ignore_label") from None
        return {**{value: value for value in range(count)}, USUAL_IGNORE_LABEL: None, **listed}

    def _whole_numbers(self, key: str) -> list[int]:
        texts = self._values[key] if isinstance(self._values[key], list) else [self._values[key]]
        if not texts or not all(isinstance(text, str) and text.isdecimal() and len(text) < 7 for text in texts):
            raise self._refuse(key, "whole numbers")
        return list(map(int, texts))

    def _refuse(self, key: str, allowed: str) -> ConfigError:
        return ConfigError(f"{self.path} has {key}: {checks.brief(self._values[key])}. Give {allowed}.")


def _text_of(request: Request, path: str) -> str:
    if not request.disk.is_file(path):
        raise ConfigError(f"there is no file {path}. Correct {BASES} in the file that names it.")
    with as_text(request.disk.open(path), path, request.options.encoding) as text:
        return text.read(_MOST_BYTES + 1)


def _parsed(content: str, path: str) -> Any:
    if len(content) > _MOST_BYTES:
        raise ConfigError(f"{path} is over the limit of 16 MiB. List the images in a text file that it names.")
    try:
        return yaml.load(content, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, TypeError) as error:
        raise ConfigError(f"{path} is not YAML ({' '.join(str(error).split())}). Correct it.") from None
