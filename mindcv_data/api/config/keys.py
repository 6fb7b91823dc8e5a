"""The YAML keys: each one's default and check."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ...base import checks
from ...base.errors import ConfigError
from ...base.names import is_url, redact
from ...base.options import Check, Declaration, Form, Options, option
from ...batching.options import LoaderOptions
from ...formats.request import SourceOptions
from ...sampling.selection import SamplingOptions
from ...transforms.options import TransformOptions


class Key(NamedTuple):
    """A YAML key: its default, its check, and the form in which it is written."""

    default: Any
    check: Check
    form: Form | None


def _text(name: str, value: Any) -> str:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, str) or "\0" in value:
        raise checks.refuse(name, value, "text")
    return value


def _expanded(name: str, value: Any) -> str:
    def variable(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise ConfigError(f"{name} names ${{{match[1]}}}, which is not set. Set it, or write the value out.")
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", variable, _text(name, value))


def _path(name: str, value: Any) -> str:
    text = _expanded(name, value)
    return text if is_url(text) else os.path.expanduser(text)


def _path_or_values(name: str, value: Any) -> Any:
    if not isinstance(value, str | os.PathLike | list | Mapping):
        raise checks.refuse(name, value, "a list of names, a mapping from name to label, or a text file's path")
    if isinstance(value, list | Mapping):
        return value
    return _path(name, value)


def _columns(name: str, value: Any) -> Any:
    if isinstance(value, str) and value.lower() == "false":
        return False
    return value


def _texts(name: str, value: Any) -> list[str]:
    words = value.split(",") if isinstance(value, str) else value
    if not isinstance(words, list):
        raise checks.refuse(name, redact(str(value)), "a list")
    return [_expanded(name, word).strip() for word in words]


def _mapping(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"{name} is not a mapping. Indent fsspec's options under it, such as `endpoint_url: ...`.")
    checkers: dict[type, Check] = {str: _expanded, dict: _mapping}
    return {key: checkers.get(type(item), lambda _, same: same)(name, item) for key, item in value.items()}


def _splits(name: str, value: Any) -> int:
    if checks.whole(name, value) not in (0, 1, 3):
        raise checks.refuse(name, value, "3, or 0 for no augmentation splits")
    return int(value)


def _label_file(name: str, value: str) -> str | Literal[False]:
    if not value:
        raise checks.refuse(name, value, "a table's path, or false for no labels")
    if value.lower() in ("false", "no", "off"):
        return False
    return value


def _entries(name: str, value: object) -> list[Mapping[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(entry, Mapping) for entry in value):
        raise ConfigError(f"{name} is not a list of mappings. Write lines such as `- {{data_dir: other}}` under it.")
    return value


def _views(name: str, value: object) -> Mapping[str, Any]:
    if (
        not isinstance(value, Mapping)
        or not value
        or not all(isinstance(keys, Mapping | None) for keys in value.values())
    ):
        raise checks.refuse(name, value, "each view's name, with a mapping of the keys that differ for it")
    return value


@dataclass(frozen=True)
class RecipeOptions(Options):
    """The keys that no function has as an option: which splits there are, and the transforms' main arguments."""

    dataset: str = option("imagenet", form="text")
    data_dir: str = option("./", form="path")
    val_data_dir: str | None = option(form="path")
    train_split: str | None = option("train", form="text")
    val_split: str | None = option("val", form="text")
    test_split: str | None = option(form="text")
    label_file: str | Literal[False] | None = option(None, _label_file, form="path")
    train_label_file: str | Literal[False] | None = option(None, _label_file, form="path")
    val_label_file: str | Literal[False] | None = option(None, _label_file, form="path")
    test_label_file: str | Literal[False] | None = option(None, _label_file, form="path")
    val_fraction: float = option(0.0, checks.number, 0, 1)
    test_fraction: float = option(0.0, checks.number, 0, 1)
    stratify: bool = option(True, checks.flag)
    cv_folds: int | None = option(None, checks.whole, 2)
    cv_fold: int = option(0, checks.whole)
    split_groups: str | None = option(form="text")
    subset_indices: list[int] | str | None = option()
    extra_datasets: list[Mapping[str, Any]] | None = option(None, _entries)
    dataset_shares: list[float] | None = option()
    eval_shuffle: bool = option(False, checks.flag)
    distribute: bool = option(False, checks.flag)
    image_resize: int | list[int] = option(224)
    auto_augment: str | None = option()
    aug_splits: int = option(0, _splits)
    augment_views: Mapping[str, Any] | None = option(None, _views)


_FORMS: dict[Form, Check] = {
    "text": _text,
    "path": _path,
    "texts": _texts,
    "path or values": _path_or_values,
    "columns": _columns,
    "mapping": _mapping,
}


def _key(declared: Declaration) -> Key:
    def check(name: str, value: Any) -> Any:
        if value is False and name.endswith("label_file"):
            value = "false"
        return declared.check(name, _FORMS[declared.form](name, value) if declared.form else value)

    return Key(declared.yaml_default, check, declared.form)


KEYS = {
    declared.key: _key(declared)
    for kind in (RecipeOptions, SourceOptions, SamplingOptions, LoaderOptions)
    for declared in kind.declarations().values()
    if declared.key
}
# These stay as typed, and their defaults depend on the dataset. They are checked together.
TRANSFORM_KEYS = {declared.key or name: name for name, declared in TransformOptions.declarations().items()}
KEYS |= dict.fromkeys(TRANSFORM_KEYS, Key(None, lambda name, value: value, None))
KEYS["crop_mode"] = Key(None, _text, "text")  # or YAML would take its mode `none` for no value
TEXT_KEYS = frozenset(name for name, key in KEYS.items() if key.form not in (None, "mapping"))
