"""`load_config`: a recipe whose data keys are checked before any data is read."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from ...base import checks
from ...base.errors import ConfigError, DataError
from ...base.launcher import resolve_world
from ...base.names import SMALL_SETS, dataset_name, local_path, redact
from ...columns.kinds import annotation_called
from ...files.downloads.catalogue import CATALOGUE, choose_mirrors
from ...formats.request import SourceOptions
from ...formats.yolo_bases import with_bases
from ...transforms.options import TransformOptions, read_size
from ...transforms.placements import resizes_crops
from ...transforms.recipes import build_lists
from . import mindyolo
from .keys import KEYS, TEXT_KEYS, TRANSFORM_KEYS
from .reader import parse_value, read_yaml
from .spelling import check_spelling

_RECIPE_JITTER = 0.4
_MAY_BE_NONE = ("train_split", "val_split", "color_jitter")  # for the others, none means the default
_WITH_A_MODE_NONE = ("crop_mode", "mask_format")
CROP_KEYS = ("crop_pct", "crop_mode")
_TELLTALE_KEYS = {"dataset", "data_dir", "batch_size", "image_resize"}
# Some of these exclude each other, so only a dump of a whole config has them all.
_SPLIT_KEYS = {"train_split", "val_split", "test_split", "val_data_dir", "val_fraction", "test_fraction"}


class Config(Mapping[str, Any]):
    """A read-only mapping whose keys are also attributes: every data key, and the file's other keys as they were."""

    def __init__(self, values: Mapping[str, Any], origin: str) -> None:
        vars(self).update(_values=dict(values), _origin=origin)
        with self.naming_errors():
            self._values.update(_checked(values))
        vars(self).update(_given=_stated_keys(values, self.dataset))

    @contextlib.contextmanager
    def naming_errors(self) -> Iterator[None]:
        with _naming(self._origin):
            yield

    def states(self, key: str) -> bool:
        """Whether the file or an override gave this key."""
        return key in self._given

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_") or key not in self._values:
            raise AttributeError(f"the config has no key {key!r}")
        return self._values[key]

    def __setattr__(self, key: str, value: Any) -> None:
        raise AttributeError(f"a config is read-only. Pass {key} to load_config() as an override.")

    def __repr__(self) -> str:
        hidden = {key: "..." for key in ("storage_options", "mirrors", "extra_datasets") if self[key]}
        hidden |= {key: redact(self[key]) for key in ("data_dir", "val_data_dir") if "://" in (self[key] or "")}
        return f"Config({self._values | hidden})"


def load_config(path: str | os.PathLike[str], /, **overrides: Any) -> Config:
    """Read a flat YAML recipe, or one of MindYOLO's, and check its data keys. Other keys pass through.

    Args:
        path: The file.
        **overrides: Keys that take the place of the file's.

    Example:
        >>> config = load_config("configs/cifar10.yaml", batch_size=64)
    """
    file = local_path("path", path)
    with _naming(file):
        values = read_yaml(file, TEXT_KEYS)
        inherited = with_bases(file, values, _read_base) if mindyolo.may_inherit(values) else values
        if mindyolo.is_mindyolos(inherited):
            if "data" in overrides:
                raise ConfigError("data cannot be overridden. Write a file that has this one in __BASE__, and its own.")
            given = inherited | {key: _as_meant(key, value) for key, value in overrides.items()}
            values = mindyolo.our_keys(file, given) | given
            overrides = {key: given[key] for key in overrides}
    return Config(values | overrides, f"{file} with its overrides" if overrides else file)


def _read_base(path: str) -> dict[str, Any]:
    with _naming(path):
        return read_yaml(path, TEXT_KEYS)


def _stated_keys(values: Mapping[str, Any], dataset: str) -> set[str]:
    """A config that was turned into a dict has every key, and so states only what differs from the defaults."""
    stated = set(values) - {key for key in CROP_KEYS if values.get(key) is None}
    if not values.keys() >= _SPLIT_KEYS:
        return stated
    usual = TransformOptions().for_dataset(dataset)
    defaults = {name: KEYS[name].default for name in TEXT_KEYS} | {key: getattr(usual, key) for key in CROP_KEYS}
    return {name for name in stated if name not in defaults or values[name] != defaults[name]}


@contextlib.contextmanager
def _naming(origin: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        if not origin:
            raise
        raise type(error)(f"{origin}: {error}") from None


def _checked(given: Mapping[str, Any]) -> dict[str, Any]:
    check_spelling(given)
    for name in (name for name in given if name not in KEYS):
        if isinstance(given[name], Mapping) and (nested := _TELLTALE_KEYS & given[name].keys()):
            raise ConfigError(f"{min(nested)!r} is indented under {name!r}. Data keys stand at the top level.")
    values: dict[str, Any] = {}
    for name, key in KEYS.items():
        value = _as_meant(name, given.get(name))
        if value is None:
            values[name] = None if name in given and name in _MAY_BE_NONE else key.default
        else:
            values[name] = key.check(name, value)
    values["dataset"] = dataset_name(values["dataset"])
    if "color_jitter" not in given and values["dataset"] not in SMALL_SETS and not values["recipe"]:
        values["color_jitter"] = _RECIPE_JITTER
    _check_together(values)
    return values | _dataset_defaults(values, given)


def _as_meant(name: str, value: Any) -> Any:
    """Quotes, which the command line puts round everything, do not change what a value means."""
    if isinstance(value, str) and name in TEXT_KEYS:
        is_list = value.startswith(("[", "{")) and KEYS[name].form in ("texts", "path or values", "columns")
        if is_list:
            return parse_value(value)
        if value.lower() in ("none", "null") and not (value == "none" and name in _WITH_A_MODE_NONE):
            return None
        return value
    if name in TEXT_KEYS:
        return list(value) if isinstance(value, tuple) else value
    value = _unquoted(value)
    if isinstance(value, list | tuple):
        return [_unquoted(item) for item in value]
    return value


def _unquoted(value: Any) -> Any:
    value = parse_value(value) if isinstance(value, str) else value
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return int(value)
    return value


def _check_together(values: Mapping[str, Any]) -> None:
    for keys in [values, *view_keys(values).values()]:
        size = read_size(keys["image_resize"])
        build_lists(keys["dataset"], size, True, keys["auto_augment"], TransformOptions.from_keys(keys))
    extra_configs(values)
    if values["cv_folds"]:
        checks.whole("cv_fold", values["cv_fold"], 0, values["cv_folds"] - 1)
    for key, needed in (
        ("cv_fold", ["cv_folds"]),
        ("dataset_shares", ["extra_datasets"]),
        ("split_groups", ["cv_folds", "val_fraction", "test_fraction"]),
    ):
        if values[key] and not any(values[name] for name in needed):
            raise ConfigError(f"{key} has no effect without {' or '.join(needed)}. Give that too, or leave it out.")
    if values["augment_views"] and values["aug_splits"] == 3:
        raise ConfigError("augment_views and aug_splits both give several views. Keep one of them.")
    if values["num_shards"] != "auto" or values["shard_id"] is not None:
        resolve_world(values["num_shards"], values["shard_id"])
    if values["mirrors"] is not None:
        choose_mirrors(CATALOGUE["mnist"], values["mirrors"])
    if values["val_fraction"] + values["test_fraction"] >= 1:
        raise ConfigError(
            f"val_fraction={values['val_fraction']} and test_fraction={values['test_fraction']} leave nothing to "
            "train on. Give shares that add up to less than 1."
        )
    for fraction, other in (
        ("val_fraction", "val_data_dir"),
        ("test_fraction", "test_split"),
        ("cv_folds", "val_data_dir"),
        ("cv_folds", "val_fraction"),
    ):
        if values[fraction] and values[other] not in (None, 0):
            raise ConfigError(f"{fraction}={values[fraction]} and {other} both give that split. Keep one of them.")


def view_keys(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """All the keys, as each of `augment_views` has them."""
    views = {}
    for name, own in (values["augment_views"] or {}).items():
        own = {key: _as_meant(key, value) for key, value in (own or {}).items()}
        for key in own:
            checks.choice(
                f"a key of augment_views[{name!r}]", key, ["count", "image_resize", "auto_augment", *TRANSFORM_KEYS]
            )
        count = checks.whole(f"augment_views[{name!r}]'s count", own.get("count", 1), 1, 100)
        for column in [f"{name}{number}" for number in range(count)] if "count" in own else [str(name)]:
            if column in views:
                raise ConfigError(f"augment_views names {column!r} twice. Rename one of them.")
            views[column] = {**values, **own}
    return views


def extra_configs(values: Mapping[str, Any]) -> list[Config]:
    """A config for each of `extra_datasets`. It shares this one's cache and access to storage."""
    shared = {key: values[key] for key in ("cache_dir", "cache_limit", "outage_seconds", "dataset_download")}
    allowed = [
        "dataset",
        "data_dir",
        "train_split",
        "label_file",
        *(one.key for one in SourceOptions.declarations().values() if one.key),
    ]
    configs = []
    for number, entry in enumerate(values["extra_datasets"] or ()):
        for key in entry:
            checks.choice(f"a key of extra_datasets[{number}]", key, allowed)
        if "data_dir" not in entry:
            raise ConfigError(f"extra_datasets[{number}] has no data_dir. Say where its data is.")
        remote = {}
        if "://" in str(entry["data_dir"]) and not str(entry["data_dir"]).startswith("http"):
            remote = {"storage_options": values["storage_options"]}
        configs.append(Config({"dataset": "", **shared, **remote, **entry}, f"extra_datasets[{number}]"))
    return configs


def _dataset_defaults(values: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """What the transforms will use where the file is silent, for the caller to read."""
    options = TransformOptions.from_keys(values).for_dataset(values["dataset"])
    defaults = {key: getattr(options, name) for key, name in TRANSFORM_KEYS.items() if values[key] is None} | {
        "re_value": values["re_value"] or 0
    }
    defaults["color_jitter"] = values["color_jitter"]
    kind = annotation_called(values["label_type"])
    if kind and kind.follows_pixels:  # a loader keeps their whole images, unless a crop is stated
        defaults |= {key: values[key] for key in CROP_KEYS}
    if values["recipe"] or values["train_crop_mode"]:  # the defaults depend on the mode, and not all options apply
        defaults = {key: defaults[key] for key in ("mean", "std", "in_channels") if key in defaults}
        if values["recipe"] and "color_jitter" in given and values["color_jitter"] is None:
            defaults["color_jitter"] = 0
    if (values["mean"] is None) != (values["std"] is None):
        defaults |= {"mean": values["mean"], "std": values["std"]}  # the one given may be on the other scale
    if defaults.keys() >= {"scale", "ratio"} and not resizes_crops(
        values["dataset"], read_size(values["image_resize"])
    ):
        del defaults["scale"], defaults["ratio"]  # naming either asks for the resized crop
    return {name: list(value) if isinstance(value, tuple) else value for name, value in defaults.items()}
