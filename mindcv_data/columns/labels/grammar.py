"""Takes the text of a label apart: `3`, `0.5`, `haze road` or `["a", "b"]`."""

import contextlib
import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from ..class_map import nfc
from .cells import GAPS, is_real, is_whole, plain

CHINESE_COMMAS = "\uff0c\u3001"
# Of these, the first that a column uses parts its labels. Without any, spaces do.
_SEPARATORS = ("|", ";\uff1b", "," + CHINESE_COMMAS)
DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,([0-9]+)").fullmatch


class Grammar:
    """How one column writes its labels. A known class name is never taken apart."""

    def __init__(self, values: Sequence[Any], is_typed: bool, known: Collection[str]) -> None:
        self.is_typed = is_typed
        self.known = known
        texts = "".join(value for value in values if isinstance(value, str))
        self.separators = next((marks for marks in _SEPARATORS if any(mark in texts for mark in marks)), "")

    def whole(self, value: Any) -> Any:
        """The value with a printed list as a tuple, a gap as None, and other text tidied but not cut."""
        if isinstance(value, tuple):
            return tuple(map(self.whole, value))
        if not isinstance(value, str):
            return None if value != value else value
        text = nfc(value if self.is_typed else value.strip())
        if text in self.known:
            return text
        if text == "" or (text in GAPS and not self.is_typed):
            return None
        if text[0] == "[" and text[-1] == "]":
            return _printed_list(text)
        return Word(text) if not self.is_typed else text

    def parts(self, value: Any) -> tuple[Any, ...]:
        """The items of what `whole` gave."""
        if isinstance(value, tuple):
            return value
        if value is None:
            return ()
        if not isinstance(value, str) or value in self.known:
            return (value,)
        if self.separators:
            pieces = re.split(f"[{self.separators}]", value)
        else:
            pieces = value.split()
        return tuple(Word(piece.strip()) for piece in pieces if piece.strip())


class Word(str):
    """Text that had no type, so that `3` may be a number. Any other `str` was stored as text."""

    __slots__ = ()


def number_in(item: Any) -> int | float | None:
    """The number that an item is or, without a type, spells. `1.0` is a float."""
    if isinstance(item, int | float):
        return item
    if not isinstance(item, Word) or not is_real(item):
        return None
    if is_whole(item) and "." not in item:
        return int(item)
    return float(item)


def _printed_list(text: str) -> tuple[Any, ...]:
    with contextlib.suppress(ValueError, RecursionError):
        return tuple(nfc(item) if isinstance(item, str) else item for item in plain(json.loads(text)))
    pieces = [piece.strip() for piece in text[1:-1].split("," if "," in text else None)]  # as Python or NumPy print
    return tuple(piece[1:-1] if piece[0] in "'\"" else Word(piece) for piece in pieces if piece)


def leaves(value: Any) -> list[Any]:
    """The items of a value, at any depth."""
    if not isinstance(value, tuple):
        return [value]
    return [leaf for item in value for leaf in leaves(item)]
