"""Which of a file's other keys are misspelt data keys."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from ...base.errors import ConfigError, DataError
from ...columns.kinds import KINDS
from ...discovery.finding import FORMAT_NAMES
from ...files.text import check_encoding
from ...formats import is_table_name
from ...sampling.weights import POWERS
from ...transforms.options import TransformOptions
from .keys import KEYS, TRANSFORM_KEYS

_MINDCV_LOOKALIKES = ("data_url", "train_url")  # ModelArts's keys


def _always(value: Any) -> bool:
    return True


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_whole(value: Any) -> bool:
    return type(value) is int


def _is_numbers(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, int | float) for item in value)


def _is_weighting(value: Any) -> bool:
    return _is_text(value) and value in POWERS


def _is_table(value: Any) -> bool:
    return value is False or (_is_text(value) and is_table_name(value))


def _is_encoding(value: Any) -> bool:
    try:
        return bool(check_encoding("encoding", value))
    except DataError:
        return False


def _are_kinds(value: Any) -> bool:
    return (
        isinstance(value, Mapping) and bool(value) and all(_is_text(kind) and kind in KINDS for kind in value.values())
    )


def _fits_transform(name: str, recipe: str | None = None) -> Callable[[Any], bool]:
    def fits(value: Any) -> bool:
        try:
            TransformOptions(recipe, **{name: value})
        except DataError:
            return False
        return value is not None

    return fits


# The Python functions' names for some keys. Each is the user's own key unless its value fits the option.
PYTHON_NAMES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "root": ("data_dir", _always),
    "split": ("train_split", _always),
    "download": ("dataset_download", _always),
    "num_aug_repeats": ("aug_repeats", _always),
    "separate": ("aug_splits", _always),
    "weights": ("sample_weights", _is_weighting),
    "labels": ("label_file", _is_table),
    **dict.fromkeys(("group", "groups"), ("split_groups", _is_text)),
    "format": ("dataset_format", lambda value: value in FORMAT_NAMES),
    "encoding": ("text_encoding", _is_encoding),
    "columns": ("extra_columns", _are_kinds),
    "folds": ("cv_folds", _is_whole),
    "fold": ("cv_fold", _is_whole),
    "indices": ("subset_indices", _is_numbers),
    "shares": ("dataset_shares", _is_numbers),
    "fractions": ("val_fraction", lambda value: isinstance(value, Mapping)),
    **{name: (key, _fits_transform(name)) for key, name in TRANSFORM_KEYS.items() if key != name},
}


def check_spelling(given: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if name in KEYS or name in _MINDCV_LOOKALIKES:
            continue
        key, fits = PYTHON_NAMES.get(name, (None, _always))
        if key in TRANSFORM_KEYS and given.get("recipe") == "yolo":  # without which its own options fit nothing
            fits = _fits_transform(name, "yolo")
        meant = key if key and fits(value) else _near_miss(str(name)) or _cut_short(str(name))
        if meant:
            raise misspelt(name, meant)


def misspelt(name: str, meant: str) -> ConfigError:
    return ConfigError(f"{name!r} is no key. Did you mean {meant!r}? If it is your own, give it another name.")


def _near_miss(name: str) -> str | None:
    bare = _bare(name)
    letters = _letters(bare)
    near = [(key, word) for key, word, used in _SPELLINGS if (letters ^ used).bit_count() <= 4]
    return next((key for edits in (0, 1, 2) for key, word in near if _is_slip(bare, word, edits)), None)


def _cut_short(name: str) -> str | None:
    """The key that `val_frac` is the start of. Its last word must be begun, and not only left out."""
    start, _, last = name.rpartition("_")
    if not start or len(last) < 4:
        return None
    return next((key for key in KEYS if key.startswith(name) and "_" not in key.removeprefix(name)), None)


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _letters(word: str) -> int:
    return sum(1 << ord(letter) % 64 for letter in set(word))


_SPELLINGS = [(key, _bare(key), _letters(_bare(key))) for key in KEYS]


def _is_slip(typed: str, key: str, edits: int) -> bool:
    if edits > (2 if len(typed) > 8 else 1) or not _within(typed, key, edits):
        return False
    # One letter makes another word of a short one: `type`, `speed`, `sgd`, `scaler`.
    inside = len(key) == 5 >= len(typed) and (typed[0], typed[-1]) == (key[0], key[-1])
    return len(key) > 5 or inside or sorted(typed) == sorted(key)


def _within(first: str, second: str, edits: int) -> bool:
    """Whether adding, dropping, changing or swapping so many letters makes one the other."""
    if not edits or abs(len(first) - len(second)) > edits:
        return first == second
    same = next((at for at, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]), None)
    if same is None:
        return True
    a = first[same:]
    b = second[same:]
    rests = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), *([(a[2:], b[2:])] if a[:2] == b[:2][::-1] else [])]
    return any(_within(*rest, edits - 1) for rest in rests)
