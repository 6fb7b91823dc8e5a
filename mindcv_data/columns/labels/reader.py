"""Reads and numbers labels. Folders, tables, containers, shards and lists all come here."""

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...base import checks
from ...base.errors import ConfigError, listing
from ..class_map import MOST_UNUSED_LABELS, ClassMap, is_word, nfc
from ..kind import Kind
from ..kinds.classes import OneClass
from ..kinds.floats import Floats
from ..kinds.multilabel import SeveralClasses
from ..multi_hot import MultiHot, Values
from ..schema import LABEL
from .cells import Cells, are_bits, as_bit, is_real, is_whole
from .grammar import DECIMAL_COMMA, Grammar, Word, leaves, number_in
from .kinds import KindFinder, are_rows
from .numbering import refuse_a_class_for_each_row, refuse_part_of_imagenet, sorted_classes

_LARGEST_FLOAT = 3e38


class SharedClasses(NamedTuple):
    """What the other splits of the root say."""

    class_map: ClassMap | None = None
    kind: str | None = None
    has_training_split: bool = False


AskOtherSplits = Callable[[Collection[str]], SharedClasses]


class LabelHints(NamedTuple):
    """What the data and the user state, beside the values."""

    place: str
    rows: int
    column_names: Sequence[str] = (LABEL,)
    is_usual_column: bool = True
    is_typed: bool = True
    is_a_table: bool = False
    is_complete: bool = True  # False where the values are only a few of the labels
    class_names: Sequence[str] | None = None  # which the numbers count
    lists_are_classes: bool = False  # True where `class_names` is the data's own statement
    are_folders: bool = False
    label_type: str | None = None
    class_map: object = None
    encoding: str | None = None
    # Takes this split's class names. It is called only where the answer matters.
    ask_other_splits: AskOtherSplits = lambda names: SharedClasses()


class LabelReader:
    """Settles from a column's distinct values what kind of target it is and which classes it has.

    Attributes:
        kind: Of the labels, with their shape.
        class_map: None for floats, and for numbers whose count is not known yet.
    """

    def __init__(self, values: Sequence[Any], hints: LabelHints) -> None:
        self._hints = hints._replace(ask_other_splits=_nothing_shared)  # so that it can be pickled
        self._has_columns = len(hints.column_names) > 1
        self._stated = hints.class_names and ClassMap.in_given_order(hints.class_names, f"class_names of {hints.place}")
        self._given = None
        if hints.class_map is not None and not is_word(hints.class_map, "numeric", "sorted"):
            self._given = ClassMap.parse(hints.class_map, encoding=hints.encoding)
        known = self._given or self._stated or ClassMap({}, "")
        self._grammar = Grammar(values, hints.is_typed, known.labels)
        self._classes = known.count if known.labels else None
        self._are_rows = False
        self._row_names: Sequence[str] = ()
        self._width = 0
        self._is_split = False  # whether text is taken apart
        self._all_are_names = False
        self._numbers_are_names = False
        self.class_map: ClassMap | None = None
        wholes = [self._grammar.whole(value) for value in values]
        kind = hints.label_type or self._kind_in_all_splits(wholes, hints.ask_other_splits)
        if kind == "float":
            self.kind = self._float_column(wholes)
        else:
            self.kind = self._class_column(wholes, kind, hints.ask_other_splits)

    # Settling

    def _kind_in_all_splits(self, wholes: list[Any], ask: AskOtherSplits) -> str:
        """What one split leaves open, the training split may settle."""
        try:
            return self._find_kind(wholes)
        except ConfigError:
            words = {str(item) for value in wholes for item in self._grammar.parts(value) if isinstance(item, str)}
            if kind := ask(words).kind:
                return kind
            raise

    def _find_kind(self, wholes: list[Any]) -> str:
        if self._hints.are_folders:
            return "class"
        if self._has_columns:
            items = {item for row in wholes for item in row if item is not None}
            return "multilabel" if are_bits(items) else "float"
        if self._hints.column_names[0].lower() == "tags":
            return "multilabel"
        classes = self._classes or (1 if self._hints.class_map is not None and not _has_lists(wholes) else None)
        return KindFinder(wholes, self._grammar, self._hints.place, classes).find(self._hints.lists_are_classes)

    def _float_column(self, wholes: list[Any]) -> Kind:
        if self._hints.class_map is not None:
            raise ConfigError(f"class_map does not apply to the floats in {self._hints.place}. Leave it out.")
        texts = [leaf for value in wholes for leaf in leaves(value) if isinstance(leaf, str)]
        commas = [match for text in texts if (match := DECIMAL_COMMA(text))]
        if commas and (any("." in text for text in texts) or all(len(match[1]) == 3 for match in commas)):
            raise ConfigError(
                f"in {self._hints.place}, the comma in {commas[0][0]!r} may mark decimals or thousands. Write 1234.5."
            )
        first = next((value for value in wholes if value is not None), 0.0)
        return Floats(shape=np.array(self._float_items(first), object).shape)

    def _class_column(self, wholes: list[Any], kind: str, ask: AskOtherSplits) -> Kind:
        lists = self._settle_rows(wholes, kind)
        if self._are_rows:
            items = []
        else:
            items = [item for row in lists for item in row if item is not None]
        self._all_are_names = is_word(self._hints.class_map, "sorted") or any(map(self._is_unknown_name, items))
        names = set(self._row_names) | {str(item) for item in items if self._is_name(item)}
        numbers = [int(number) for item in items if not self._is_name(item) and (number := _count_in(item)) is not None]
        if self._stated:
            names = set(self._stated.labels)
        # Bare numbers in a container mean the same in every split, and asking could cost a pass over the others.
        is_settled = self._given or (not names and kind == "class" and not self._hints.is_a_table)
        shared = SharedClasses() if is_settled else ask(names)
        if shared.kind == "multilabel" and kind == "class" and not self._hints.label_type:
            return self._class_column(wholes, "multilabel", lambda names: shared)
        if shared.kind == "float" and not names and not self._hints.label_type:
            return self._float_column(wholes)
        self.class_map = self._number_classes(names, numbers, kind, shared)
        self._numbers_are_names = _names_its_numbers(self.class_map) and not self._stated
        if kind == "class":
            return OneClass()
        assert self.class_map
        return SeveralClasses(shape=(self.class_map.count,))

    def _settle_rows(self, wholes: list[Any], kind: str) -> list[tuple[Any, ...]]:
        """Each value's items. Notes whether those are a 0 or a 1 for each class."""
        self._is_split = kind == "multilabel"
        lists = [self._items(value) for value in wholes]
        filled = [row for row in lists if row]
        may_be_rows = _has_lists(wholes) or any(len(set(row)) < len(row) for row in filled)
        self._are_rows = self._has_columns or (
            may_be_rows and not self._hints.lists_are_classes and are_rows(filled, self._classes)
        )
        self._width = len(filled[0]) if filled else 0
        if self._has_columns:
            self._row_names = [nfc(name) for name in self._hints.column_names]
        return lists

    def _number_classes(self, names: set[str], numbers: list[int], kind: str, shared: SharedClasses) -> ClassMap | None:
        hints = self._hints
        if self._given and self._given.labels:
            return self._given
        if is_word(hints.class_map, "numeric") and names:
            others = shared.class_map.labels if shared.class_map else ()
            return ClassMap.by_value([*names, *others], "class_map='numeric'")
        counted = self._given or shared.class_map
        if counted and counted.labels:
            return counted
        if self._stated:
            return self._stated
        if self._has_columns:
            return ClassMap.parse(self._row_names, f"the header of {hints.place}")
        if not hints.is_complete and not self._are_rows:
            if names or kind == "multilabel":
                raise ConfigError(
                    f"the labels of {hints.place} can be numbered only if all classes are known. Pass class_names, or "
                    "all the labels as labels."
                )
            return counted
        if names:
            return self._in_sorted_order(names, shared.has_training_split)
        limit = hints.rows + MOST_UNUSED_LABELS
        if self._are_rows:
            count = self._width
        else:
            count = 1 + max((number for number in numbers if number < limit), default=0)
        if counted and kind == "multilabel":
            return counted  # rows must be equally long in all splits
        return ClassMap({}, hints.place, max(count, counted.count if counted else 0))

    def _in_sorted_order(self, names: set[str], has_training_split: bool) -> ClassMap:
        hints = self._hints
        if len(names) > hints.rows + MOST_UNUSED_LABELS:
            raise ConfigError(f"{hints.place} is over the limit of {MOST_UNUSED_LABELS:,} classes. Check label_column.")
        if is_word(hints.class_map, "sorted"):
            return ClassMap.in_sorted_order(names, hints.place)
        if not hints.are_folders:
            refuse_a_class_for_each_row(names, hints.rows, hints.place, hints.is_usual_column)
        elif not has_training_split:
            refuse_part_of_imagenet(names, hints.place)
        return sorted_classes(names, hints.place, has_training_split and hints.are_folders)

    def _is_unknown_name(self, item: Any) -> bool:
        """One name in a text table makes its numbers names too."""
        return isinstance(item, Word) and not is_whole(item) and not self._grammar.known

    def _is_name(self, item: Any) -> bool:
        if isinstance(item, Word):
            return self._all_are_names or item in self._grammar.known or not is_whole(item)
        return isinstance(item, str) or (self._all_are_names and isinstance(item, int) and not self._stated)

    # Reading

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
        if self.class_map is None or self._are_rows:
            return []
        items = [item for value in values for item in self._items(self._grammar.whole(value))]
        stored: list[Any] = sorted({str(item) for item in items if isinstance(item, str) and self._is_name(item)})
        if not stored and self._stated:
            stored = list(range(self._stated.count))
        elif not stored and self._numbers_are_names:
            stored = [int(name) for name in self.class_map.labels if name.isdecimal()]
        pairs = [(value, self._label_or_none(value)) for value in stored]
        return [(value, label) for value, label in pairs if label is not None and label != value]

    def _label_or_none(self, item: Any) -> int | None:
        try:
            return self._label(item)
        except ValueError:
            return None

    def _read(self, value: Any) -> Any:
        whole = self._grammar.whole(value)
        if not self.kind.has_classes:
            return self._floats(whole)
        if whole is None and self.kind.has_one_class:
            raise ValueError(
                "a label, or pass label_column=False for none. If that is a class's name, list the classes as class_map"
            )
        items = self._items(whole)
        if self._are_rows:
            labels = self._labels_of_row(items)
        else:
            labels = sorted(set(map(self._label, items)))
        if self._is_multilabel:
            return labels
        if len(labels) != 1:
            raise ValueError("exactly one class, or pass label_type='multilabel'")
        return labels[0]

    def _items(self, whole: Any) -> tuple[Any, ...]:
        if self._is_split or isinstance(whole, tuple) or whole is None:
            return self._grammar.parts(whole)
        return (whole,)

    def _labels_of_row(self, items: tuple[Any, ...]) -> list[int]:
        bits = list(map(as_bit, items))
        if len(bits) != self._width or None in bits:
            raise ValueError(f"a 0 or a 1 for each of the {self._width} classes, or pass label_type='float'")
        chosen: list[Any] = list(itertools.compress(self._row_names or range(self._width), bits))
        if not self._row_names and self.class_map and self._width > self.class_map.count:
            raise ValueError(f"a 0 or a 1 for each of the {self.class_map.count} classes")
        return sorted({self._label_of_name(item) if isinstance(item, str) else item for item in chosen})

    def _label(self, item: Any) -> int:
        if self._is_name(item):
            return self._label_of_name(str(item))
        number = _count_in(item)
        if self._stated:
            if number is None or number >= self._stated.count:
                raise ValueError(_allowed_numbers(self._stated.count))
            names = self._stated.names or ()
            is_unchanged = self.class_map is self._stated or (self.class_map and self.class_map.names == names)
            if is_unchanged:
                return number
            return self._label_of_name(nfc(names[number]))
        if self._numbers_are_names and (value := number_in(item)) is not None and value == int(value):
            return self._label_of_name(str(int(value)))
        if self.class_map:
            count = self.class_map.count
        else:
            count = self._hints.rows + MOST_UNUSED_LABELS
        if number is None or number >= count:
            has_names = self.class_map and self.class_map.labels
            is_fixed = has_names or self._given or not self.class_map
            raise ValueError(_allowed_numbers(count if is_fixed else self._hints.rows + MOST_UNUSED_LABELS))
        return number

    def _label_of_name(self, name: str) -> int:
        labels = self.class_map.labels if self.class_map else {}
        if name not in labels:
            origin = self.class_map.origin if self.class_map else "class_names"
            raise ValueError(f"a class that {origin} has ({listing(map(repr, labels), 4)}), or a fuller class_map")
        return labels[name]

    def _float_items(self, whole: Any) -> Any:
        if isinstance(whole, tuple):
            return [self._float_items(item) for item in whole]
        if not isinstance(whole, str):
            return whole
        text = whole.replace(",", ".") if DECIMAL_COMMA(whole) else whole
        if is_real(text):
            return float(text)
        parts = self._grammar.parts(whole)
        if len(parts) > 1:
            return self._float_items(parts)
        return None

    def _floats(self, whole: Any) -> Any:
        values = self._float_items(whole)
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
    shown = checks.brief(list(value) if isinstance(value, tuple) else value)
    others = f" ({count:,} rows are wrong)" if count > 1 else ""
    return ConfigError(f"{where} has the label {shown}{others}: give {allowed}.")


def _allowed_numbers(count: int) -> str:
    return (
        f"a whole number from 0 to {count - 1:,}. Pass label_column=False if -1 means none, label_type='float' for "
        "values to regress, or a class_map if the numbers are names"
    )


def _count_in(item: Any) -> int | None:
    """The item as a whole number of 0 or more."""
    number = number_in(item)
    if number is None or not 0 <= number < 2**62 or number != int(number):
        return None
    return int(number)


def _names_its_numbers(class_map: ClassMap | None) -> bool:
    """Whether a number is one of the map's names. If all those are words, or stand at their value, it is a label."""
    labels = class_map.labels if class_map else {}
    numerals = [name for name in labels if is_whole(name) and "." not in name]
    return bool(numerals) and (len(numerals) == len(labels) or any(int(name) != labels[name] for name in numerals))


def _has_lists(wholes: list[Any]) -> bool:
    return any(isinstance(value, tuple) for value in wholes)


def _nothing_shared(names: Collection[str]) -> SharedClasses:
    return SharedClasses()
