"""A column of plain values, held as its distinct values and a code for each row, so each is read only once."""

import ast
import collections
import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

# How a text table says that a cell has no value.
GAPS = frozenset(("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "?", "-"))
is_whole = re.compile(r"[-+]?[0-9]{1,30}(?:\.0*)?").fullmatch
is_real = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?").fullmatch
BITS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1, "-1": 0}


class Cells(NamedTuple):
    """Row n has `values[codes[n]]`. A list is held as a tuple."""

    values: list[Any]
    codes: np.ndarray

    @classmethod
    def of(cls, values: Any) -> "Cells":
        """Takes a list, or any library's array."""
        if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iuf":
            distinct, codes = np.unique(values, return_inverse=True)
            return cls(distinct.tolist(), codes)
        cells = CellsBuilder()
        cells.add([plain(value) for value in (values.tolist() if hasattr(values, "tolist") else values)])
        return cells.done()


class CellsBuilder:
    """Makes Cells from some rows at a time."""

    def __init__(self) -> None:
        self._code_of: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
        self._codes = [np.empty(0, np.int32)]
        self._has_floats = False

    def add(self, values: list[Any]) -> None:
        kinds = set(map(type, values))
        self._has_floats |= float in kinds
        if not kinds <= {str, int, float, bool, type(None)}:
            values = list(map(plain, values))
        self._codes.append(np.fromiter(map(self._code_of.__getitem__, values), np.int32, len(values)))

    def add_columns(self, columns: Sequence[list[Any]]) -> None:
        """A row's value is that of the only column, or a tuple with one from each."""
        if len(columns) == 1:
            self.add(columns[0])
            return
        rows = zip(*columns, strict=True)
        try:
            self._codes.append(np.fromiter(map(self._code_of.__getitem__, rows), np.int32, len(columns[0])))
        except TypeError:  # a cell holds a list
            self.add(list(zip(*columns, strict=True)))

    def done(self) -> Cells:
        values = list(self._code_of)
        if self._has_floats and not any(isinstance(value, float) for value in values):
            # 1 and 1.0 are one key, and the column's kind must not depend on which came first.
            values = [float(value) if isinstance(value, int) else value for value in values]
        return Cells(values, np.concatenate(self._codes))


def plain(value: Any) -> Any:
    """A number, text, None or a tuple of them, whichever library's scalar, array or tensor it was."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | AbstractSet):
        return tuple(map(plain, value))
    if value is None or isinstance(value, str | int | float | Unusable):
        return value
    return Unusable(repr(value)[:80])


@dataclass(frozen=True, repr=False)
class Unusable:
    """Stands for a value that can be no label, such as a dict."""

    shown: str

    def __repr__(self) -> str:
        return self.shown


def are_bits(values: Iterable[Any]) -> bool:
    """Whether there are some, and each says yes or no: 1 and 0, true and false, or CelebA's 1 and -1."""
    words = {str(value).strip().lower() for value in values}
    return bool(words) and words <= BITS.keys() and not {"0", "-1"} <= words


def as_bit(value: Any) -> int | None:
    return BITS.get(str(value).strip().lower())


def listed_in(text: str) -> Any:
    """The list that a table's cell holds, as JSON or as Python prints it, or else the text."""
    if text.lstrip().startswith(("[", "(")):
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(value := parse(text.strip()), list | tuple):
                    return value
    return text
