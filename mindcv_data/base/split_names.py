"""What splits are called."""

import os
import re
from collections.abc import Iterable

from .names import SMALL_SETS

_SYNONYMS = {
    "train": ("train", "training", "训练", "训练集"),
    "val": ("val", "valid", "validation", "验证", "验证集"),
    "test": ("test", "testing", "测试", "测试集"),
}
_KINDS = {word: kind for kind, words in _SYNONYMS.items() for word in words}
_RARER_FOR_VAL = ("eval", "dev")  # ordinary words too, so they count only where nothing else does
_WORDS = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])|训练|验证|测试")


def split_kind(name: str) -> str | None:
    """`train`, `val` or `test` for any of their synonyms, in any case."""
    return _KINDS.get(name.lower())


def words_of(name: str) -> list[str]:
    """Of `seg_train`, `TrainSet` or `trainset`."""
    words = [word.lower() for word in _WORDS.findall(name)]
    return [word.removesuffix("set") if word.removesuffix("set") in _KINDS else word for word in words]


def split_in_name(name: str, rare_words: bool = False) -> str | None:
    """The kind of split that a name such as `train_labels.csv` mentions, if it mentions just one."""
    words = words_of(name)
    kinds = {_KINDS[word] for word in words if word in _KINDS}
    if not kinds and rare_words and set(words) & set(_RARER_FOR_VAL):
        return "val"
    return kinds.pop() if len(kinds) == 1 else None


def split_spellings(split: str, dataset: str = "") -> list[str]:
    """The names to try, best first, on a server that may list nothing."""
    kind = split_kind(split)
    words = list(_SYNONYMS[kind]) if kind else []
    if kind == "val" and dataset in SMALL_SETS:
        words += _SYNONYMS["test"]
    return list(dict.fromkeys([split, *filter(str.isascii, words)]))


def called(names: Iterable[str], split: str, dataset: str = "") -> list[str]:
    """The names that are the split's own, or else its synonyms."""
    candidates = list(names)
    kind = split_kind(split)
    ranks = [
        [name for name in candidates if name == split],
        [name for name in candidates if name.lower() == split.lower()],
        [name for name in candidates if kind and split_kind(name) == kind],
        [name for name in candidates if kind == "val" and name.lower() in _RARER_FOR_VAL],
        # These sets have no validation part.
        [name for name in candidates if kind == "val" and dataset in SMALL_SETS and split_kind(name) == "test"],
    ]
    return next(filter(None, ranks), [])


def mentioning(names: Iterable[str], split: str, dataset: str = "") -> list[str]:
    """The names that have the split's own name as a word, or else a synonym."""
    words = {name: words_of(name) for name in names}
    if not split_kind(split):
        own = re.compile(rf"(?<![a-z]){re.escape(split.lower())}(?![a-z])")
        return [name for name in words if split and own.search(name.lower())]
    best = set(called({word for found in words.values() for word in found}, split, dataset))
    return [name for name, found in words.items() if best.intersection(found)]


def twin_paths(path: str, split: str, is_folder: bool = False) -> list[str]:
    """Where another split's twin of `val_labels.csv`, of `val/labels.csv` or of the folder `val_images` may be."""
    parent, name = os.path.split(path)
    above, folder = os.path.split(parent)
    words = [*_SYNONYMS.get(split, [split]), split.capitalize()]

    def with_word(text: str, word: str) -> str:
        return _WORDS.sub(lambda match: word if split_in_name(match[0], rare_words=True) else match[0], text)

    beside = [os.path.join(parent, with_word(name, word)) for word in words]
    apart = [] if is_folder else [os.path.join(above, with_word(folder, word), with_word(name, word)) for word in words]
    twins = [*apart, *beside] if split_kind(folder) else [*beside, *apart]
    return [twin for twin in dict.fromkeys(twins) if twin != path]
