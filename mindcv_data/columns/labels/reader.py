"""Reads labels. Folders, tables, containers, shards and lists all come here."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...base import checks
from ...base.errors import ConfigError, SplitsDisagreeError, listing
from ..class_map import MOST_UNUSED_LABELS, ClassMap, nfc
from ..kind import Kind
from ..kinds.classes import OneClass
from ..kinds.multilabel import SeveralClasses
from ..multi_hot import MultiHot, Values
from .cells import Cells, as_bit, is_real, is_whole
from .grammar import DECIMAL_COMMA, Grammar, Word, number_in

_LARGEST_FLOAT = 3e38


class UnknownClassError(ValueError):
    """A class that the numbering lacks. Its arguments are what is allowed, and the class's name."""

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(eq=False)
class LabelReader:
    """Turns a column's plain values into labels, in the way that discovery has settled."""

    grammar: Grammar
    rows: int  # that the column has, or may have
    stated: ClassMap | None  # the classes that the stored numbers count
    is_given: bool  # whether the user has said what the classes are
    kind: Kind = field(default_factory=OneClass)
    class_map: ClassMap | None = None  # None for floats, and for numbers whose count is not known yet
    is_split: bool = False  # whether text is taken apart
    are_rows: bool = False  # whether a value has a 0 or a 1 for each class
    width: int = 0  # of such a row
    row_names: Sequence[str] = ()  # its classes, where each is a column
    all_are_names: bool = False
    numbers_are_names: bool = False
    is_sorted_alone: bool = False  # whether the names were numbered only because they sort so

    def is_name(self, item: Any) -> bool:
        if isinstance(item, Word):
            return self.all_are_names or item in self.grammar.known or not is_whole(item)
        return isinstance(item, str) or (self.all_are_names and isinstance(item, int) and not self.stated)

    @property
    def _is_multilabel(self) -> bool:
        return isinstance(self.kind, SeveralClasses)

    def read(self, value: Any) -> Any:
        """A plain value as a sample holds it. A ValueError says what it should have been."""
        if not self._is_multilabel:
            return self._read(value)
        row = np.zeros(self.kind.shape, np.float32)
        row[self._read(value)] = 1
        return row

    def read_all(self, cells: Cells, rows: np.ndarray | None, locate: Callable[[int], str]) -> Values:
        """The labels of these rows, or of all. `locate` names a row that has a wrong one."""
        codes = cells.codes if rows is None else cells.codes[rows]
        is_used = np.zeros(len(cells.values), bool)
        is_used[codes] = True
        used = np.flatnonzero(is_used)
        read = []
        faults = {}
        for code in used.tolist():
            try:
                read.append(self._read(cells.values[code]))
            except ValueError as allowed:
                faults[code] = allowed
        if faults:
            wrong = np.flatnonzero(np.isin(codes, list(faults)))
            row = int(wrong[0] if rows is None else rows[wrong[0]])
            code = cells.codes[row]
            raise wrong_label(locate(row), cells.values[code], faults[code], len(wrong))
        places = (np.cumsum(is_used, dtype=np.int32) - 1)[codes]
        if not self._is_multilabel:
            return np.array(read, self.kind.dtype)[places]
        counts = np.fromiter(map(len, read), np.int32, len(read))
        classes = np.fromiter(itertools.chain.from_iterable(read), np.int32)
        return MultiHot(counts, classes, self.kind.shape[0]).taken(places)

    def renumbering(self, values: Sequence[Any]) -> list[tuple[int | str, int]]:
        """The stored names and numbers whose label is another, for a fingerprint."""
        if self.class_map is None or self.are_rows:
            return []
        items = [item for value in values for item in self.items(self.grammar.whole(value))]
        stored: list[Any] = sorted({str(item) for item in items if isinstance(item, str) and self.is_name(item)})
        if not stored and self.stated:
            stored = list(range(self.stated.count))
        elif not stored and self.numbers_are_names:
            stored = [int(name) for name in self.class_map.labels if name.isdecimal()]
        pairs = [(value, self._label_or_none(value)) for value in stored]
        return [(value, label) for value, label in pairs if label is not None and label != value]

    def _label_or_none(self, item: Any) -> int | None:
        try:
            return self._label(item)
        except ValueError:
            return None

    def _read(self, value: Any) -> Any:
        whole = self.grammar.whole(value)
        if not self.kind.has_classes:
            return self._floats(whole)
        if whole is None and self.kind.has_one_class:
            raise ValueError(
                "a label, or pass label_column=False for none. If that is a class's name, list the classes as class_map"
            )
        items = self.items(whole)
        if self.are_rows:
            labels = self._labels_of_row(items)
        else:
            labels = sorted(set(map(self._label, items)))
        if self._is_multilabel:
            return labels
        if len(labels) != 1:
            raise ValueError("exactly one class, or pass label_type='multilabel'")
        return labels[0]

    def items(self, whole: Any) -> tuple[Any, ...]:
        if self.is_split or isinstance(whole, tuple) or whole is None:
            return self.grammar.parts(whole)
        return (whole,)

    def _labels_of_row(self, items: tuple[Any, ...]) -> list[int]:
        bits = list(map(as_bit, items))
        if len(bits) != self.width or None in bits:
            raise ValueError(f"a 0 or a 1 for each of the {self.width} classes, or pass label_type='float'")
        chosen: list[Any] = list(itertools.compress(self.row_names or range(self.width), bits))
        if not self.row_names and self.class_map and self.width > self.class_map.count:
            raise ValueError(f"a 0 or a 1 for each of the {self.class_map.count} classes")
        return sorted({self._label_of_name(item) if isinstance(item, str) else item for item in chosen})

    def _label(self, item: Any) -> int:
        if self.is_name(item):
            return self._label_of_name(str(item))
        number = count_in(item)
        if self.stated:
            if number is None or number >= self.stated.count:
                raise ValueError(_allowed_numbers(self.stated.count))
            names = self.stated.names or ()
            is_unchanged = self.class_map is self.stated or (self.class_map and self.class_map.names == names)
            if is_unchanged:
                return number
            return self._label_of_name(nfc(names[number]))
        if self.numbers_are_names and (value := number_in(item)) is not None and value == int(value):
            return self._label_of_name(str(int(value)))
        if self.class_map:
            count = self.class_map.count
        else:
            count = self.rows + MOST_UNUSED_LABELS
        if number is None or number >= count:
            has_names = self.class_map and self.class_map.labels
            is_fixed = has_names or self.is_given or not self.class_map
            raise ValueError(_allowed_numbers(count if is_fixed else self.rows + MOST_UNUSED_LABELS))
        return number

    def _label_of_name(self, name: str) -> int:
        labels = self.class_map.labels if self.class_map else {}
        if name not in labels:
            origin = self.class_map.origin if self.class_map else "class_names"
            allowed = f"a class that {origin} has ({listing(map(repr, labels), 4)}), or a fuller class_map"
            raise UnknownClassError(allowed, name)
        return labels[name]

    def float_items(self, whole: Any) -> Any:
        if isinstance(whole, tuple):
            return [self.float_items(item) for item in whole]
        if not isinstance(whole, str):
            return whole
        text = whole.replace(",", ".") if DECIMAL_COMMA(whole) else whole
        if is_real(text):
            return float(text)
        parts = self.grammar.parts(whole)
        if len(parts) > 1:
            return self.float_items(parts)
        return None

    def _floats(self, whole: Any) -> Any:
        values = self.float_items(whole)
        shape = self.kind.shape
        numbers = [values]
        if isinstance(values, list) or shape:
            array = np.array(values, object)
            numbers = list(array.flat) if array.shape == shape else [None]
        if not all(isinstance(number, int | float) and abs(number) < _LARGEST_FLOAT for number in numbers):
            raise ValueError(f"finite numbers of shape {shape}, as the others are" if shape else "a finite number")
        if shape:
            return np.array(values, np.float32)
        return np.float32(values)


def wrong_label(where: str, value: object, allowed: object, count: int = 1) -> ConfigError:
    error_type = ConfigError
    if isinstance(allowed, UnknownClassError):
        error_type = SplitsDisagreeError
        value = allowed.args[1] if isinstance(value, int) else value
    shown = checks.brief(list(value) if isinstance(value, tuple) else value)
    others = f" ({count:,} rows are wrong)" if count > 1 else ""
    return error_type(f"{where} has the label {shown}{others}: give {allowed}.")


def _allowed_numbers(count: int) -> str:
    return (
        f"a whole number from 0 to {count - 1:,}. Pass label_column=False if -1 means none, label_type='float' for "
        "values to regress, or a class_map if the numbers are names"
    )


def count_in(item: Any) -> int | None:
    """The item as a whole number of 0 or more."""
    number = number_in(item)
    if number is None or not 0 <= number < 2**62 or number != int(number):
        return None
    return int(number)
