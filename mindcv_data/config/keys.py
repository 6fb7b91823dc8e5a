"""The YAML keys: each one's default and check, and what counts as a misspelling of one."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .. import checks
from ..errors import ConfigError
from ..names import is_url, redact
from ..transforms.options import OPTION_NAMES

Check = Callable[[str, Any], Any]


class Key(NamedTuple):
    default: Any
    check: Check = lambda name, value: value  # where the library checks it with the same name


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


def _class_map(name: str, value: Any) -> Any:
    if not isinstance(value, str | os.PathLike | list | Mapping):
        raise checks.refuse(name, value, "a list of names, a mapping from name to label, or a text file's path")
    return value if isinstance(value, list | Mapping) else _path(name, value)


def _texts(name: str, value: Any) -> list[str]:
    words = value.split(",") if isinstance(value, str) else value
    if not isinstance(words, list):
        raise checks.refuse(name, redact(str(value)), "a list")
    return [_expanded(name, word).strip() for word in words]


def _storage_options(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"{name} is not a mapping. Indent fsspec's options under it, such as `endpoint_url: ...`.")
    checkers: dict[type, Check] = {str: _expanded, dict: _storage_options}
    return {key: checkers.get(type(item), lambda _, same: same)(name, item) for key, item in value.items()}


def _splits(name: str, value: Any) -> int:
    if checks.whole(name, value) not in (0, 1, 3):
        raise checks.refuse(name, value, "3, or 0 for no augmentation splits")
    return int(value)


def _one_of(*words: str) -> Check:
    return lambda name, value: checks.choice(name, value, words)


_positive = functools.partial(checks.whole, low=1, high=2**31 - 1)
_share = functools.partial(checks.number, low=0, high=1)

KEYS: dict[str, Key] = {
    "dataset": Key("imagenet", _text),
    "data_dir": Key("./", _path),
    "val_data_dir": Key(None, _path),
    "train_split": Key("train", _text),
    "val_split": Key("val", _text),
    "test_split": Key(None, _text),
    "val_fraction": Key(0.0, _share),
    "test_fraction": Key(0.0, _share),
    "stratify": Key(True, checks.flag),
    "dataset_download": Key(False, checks.flag),
    "mirrors": Key(None, _texts),
    "class_map": Key(None, _class_map),
    "class_indexing": Key(None, _class_map),
    "extensions": Key(None, _texts),
    "cache_dir": Key(None, _path),
    "cache_limit": Key(None, checks.byte_size),
    "storage_options": Key(None, _storage_options),
    "image_column": Key(None, _text),
    "label_column": Key(None, _text),
    "shuffle": Key(True, checks.flag),
    "eval_shuffle": Key(False, checks.flag),
    "num_samples": Key(None, checks.whole),
    "aug_repeats": Key(0, checks.whole),
    "seed": Key(42, checks.whole),
    "distribute": Key(False, checks.flag),
    "num_shards": Key(None, lambda name, value: value if value == "auto" else _positive(name, value)),
    "shard_id": Key(None, checks.whole),
    "image_resize": Key(224),
    "auto_augment": Key(None),
    "aug_splits": Key(0, _splits),
    **dict.fromkeys(OPTION_NAMES, Key(None)),
    "batch_size": Key(128, _positive),
    "drop_remainder": Key(True, checks.flag),
    "num_classes": Key(None, _positive),
    "num_parallel_workers": Key(8, checks.whole),
    "python_multiprocessing": Key(False, checks.flag),
    "in_memory": Key(None, checks.flag),
    "pad_eval": Key(False, checks.flag),
    "on_error": Key("raise", _one_of("raise", "replace")),
    "mixup": Key(0.0, checks.number),
    "cutmix": Key(0.0, checks.number),
    "cutmix_prob": Key(1.0, _share),
    "switch_prob": Key(0.5, _share),
    "mixup_mode": Key("batch", _one_of("batch", "pair", "elem", "element")),
    "cutmix_minmax": Key(None, functools.partial(checks.interval, low=0, high=1)),
    "mixup_smoothing": Key(0.0, _share),
    "mixup_off_epoch": Key(None, checks.whole),
}
TEXT_KEYS = frozenset(name for name, key in KEYS.items() if key.check in (_text, _path, _class_map, _texts))

_PYTHON_NAMES = {
    "root": "data_dir",
    "split": "train_split",
    "download": "dataset_download",
    "num_aug_repeats": "aug_repeats",
    "separate": "aug_splits",
}
_MINDCV_LOOKALIKES = ("data_url", "train_url")  # ModelArts's keys


def meant_key(name: str) -> str | None:
    """The data key that an unknown key is a near miss of."""
    if name in _PYTHON_NAMES or name in _MINDCV_LOOKALIKES or len(name) > 40:
        return _PYTHON_NAMES.get(name)
    bare = _bare(name)
    distance, closest = min((_edits(bare, _bare(key)), key) for key in KEYS)
    return closest if distance <= (2 if len(bare) > 8 else 1) else None


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _edits(first: str, second: str) -> int:
    """The letters to add, drop, change or swap; beyond 2 the count is rough."""

    @functools.cache
    def between(i: int, j: int) -> int:
        if not i or not j:
            return i + j
        swapped = min(i, j) > 1 and first[i - 2 : i] == second[j - 2 : j][::-1]
        changed = between(i - 1, j - 1) + (first[i - 1] != second[j - 1])
        return min(
            changed, between(i - 1, j) + 1, between(i, j - 1) + 1, between(i - 2, j - 2) + 1 if swapped else changed
        )

    plainly_far = abs(len(first) - len(second)) > 2 or len(set(first) ^ set(second)) > 4
    return 3 if plainly_far else between(len(first), len(second))
