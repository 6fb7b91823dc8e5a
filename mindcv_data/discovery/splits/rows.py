"""Which rows a column gives to a split."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...base.split_names import called, split_in_name, split_kind, split_spellings, words_of
from ...columns.labels.cells import Cells, as_bit

_MOST_SPLITS = 8


def _word(value: object) -> str:
    """A cell as it was meant, whether typed in full width or with a full stop."""
    if value is None:
        return ""
    return unicodedata.normalize("NFKC", str(value)).strip().rstrip(".")


def names_splits(examples: Sequence[Any]) -> bool:
    """Whether a column's values are the names of splits, whatever the column is called."""
    if not all(isinstance(value, str | None) for value in examples):
        return False
    words = set(filter(None, map(_word, examples)))
    if not words or len(words) > _MOST_SPLITS or any(re.search(r"[/\\.]", word) for word in words):
        return False
    kinds = [split_in_name(word, rare_words=True) for word in words]
    exact = set(map(split_kind, words))
    return all(kinds) or ("train" in exact and bool(exact & {"val", "test"}))


def split_of_flag(name: str) -> str | None:
    """The split that a true value means in a column such as `is_valid`."""
    if words_of(name)[:1] == ["is"] or split_kind(name):
        return split_in_name(name)
    return None


class SplitColumn:
    """The split of each row, from its name or from a flag."""

    def __init__(self, name: str, cells: Cells) -> None:
        self.name = name
        self._codes = cells.codes
        self._words = list(map(_word, cells.values))
        flagged = split_of_flag(name)
        bits = [as_bit(word) for word in self._words]
        self.is_flag = bool(flagged) and None not in bits
        if self.is_flag:
            unflagged = "val" if flagged == "train" else "train"
            self._words = [str(flagged) if bit else unflagged for bit in bits]

    @property
    def words(self) -> list[str]:
        return sorted(set(self._words))

    def kinds(self) -> np.ndarray:
        """Gives each row 0 if it is for training, 1 if it is held out, and else -1."""
        numbers = {"train": 0, "val": 1, "test": 1, None: -1}
        return np.array([numbers[split_in_name(word, rare_words=True)] for word in self._words], np.int8)[self._codes]

    def misspelling_of(self, split: str) -> str | None:
        """A word that names no split and is nearly this one, whose rows would be left out unnoticed."""
        unknown = {word.lower() for word in self._words if not split_in_name(word, rare_words=True)}
        spellings = split_spellings(split) if split_kind(split) else []
        near = [word for spelling in spellings for word in difflib.get_close_matches(spelling, unknown, cutoff=0.8)]
        return near[0] if near else None

    def rows_of(self, split: str, dataset: str) -> np.ndarray:
        """A mask. All synonyms count, so a table may say both `val` and `Valid`."""
        kind = split_kind(split)
        words = [word for word in self._words if kind and split_kind(word) == kind] or called(
            self._words, split, dataset
        )
        if not words and self.is_flag and kind == "test":
            words = ["val"] if split_of_flag(self.name) == "train" else []  # what is not for training is held out
        words = words or [word for word in self._words if kind and split_in_name(word) == kind]
        return np.array([word in words or word.lower() == split.lower() for word in self._words], bool)[self._codes]
