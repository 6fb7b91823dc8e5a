"""Settles from a column's distinct values what kind of label it holds, and which classes it has."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import ConfigError
from ..columns.class_map import MOST_UNUSED_LABELS, ClassMap, is_word, nfc
from ..columns.kind import Kind
from ..columns.kinds.classes import OneClass
from ..columns.kinds.floats import Floats
from ..columns.kinds.multilabel import SeveralClasses
from ..columns.labels.cells import are_bits, is_whole
from ..columns.labels.grammar import DECIMAL_COMMA, Grammar, Word, leaves
from ..columns.labels.reader import LabelReader, count_in
from ..columns.schema import LABEL
from .class_names import one_held_out_folder, refuse_a_class_for_each_row, refuse_part_of_imagenet, sorted_classes
from .label_kinds import KindFinder, are_rows


class SharedClasses(NamedTuple):
    """What the other splits of the root say."""

    class_map: ClassMap | None = None
    kind: str | None = None
    has_training_split: bool = False
    is_held_out: bool = False  # whether the split that asks is named for val or test
    category_ids: Mapping[str, int] | None = None  # by name, as a COCO file has them


# Takes this split's class names. It is called only where the answer matters.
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
    training_classes: ClassMap | None = None  # which come before `class_map`
    encoding: str | None = None


def reader_for(values: Sequence[Any], hints: LabelHints, ask: AskOtherSplits) -> LabelReader:
    return _Guess(values, _following_training(values, hints), ask).reader


def _following_training(values: Sequence[Any], hints: LabelHints) -> LabelHints:
    """With `sorted`, a split that has none of training's classes is numbered alone, as a set of new classes is."""
    if hints.training_classes is None:
        return hints
    known = hints.training_classes.labels
    if known and is_word(hints.class_map, "sorted"):
        grammar = Grammar(values, hints.is_typed, known)
        items = [item for value in values for item in grammar.parts(grammar.whole(value))]
        if known.keys().isdisjoint(map(str, [*items, *hints.column_names, *(hints.class_names or ())])):
            return hints
    return hints._replace(class_map=hints.training_classes)


class _Guess:
    """Fills in a LabelReader, and stops where two readings fit."""

    def __init__(self, values: Sequence[Any], hints: LabelHints, ask: AskOtherSplits) -> None:
        self._hints = hints
        self._has_columns = len(hints.column_names) > 1
        stated = None
        if hints.class_names:
            stated = ClassMap.in_given_order(hints.class_names, f"class_names of {hints.place}")
        self._given = None
        if hints.class_map is not None and not is_word(hints.class_map, "numeric", "sorted"):
            self._given = ClassMap.parse(hints.class_map, encoding=hints.encoding)
        known = self._given or stated or ClassMap({}, "")
        self._classes = known.count if known.labels else None
        self.reader = LabelReader(Grammar(values, hints.is_typed, known.labels), hints.rows, stated, bool(self._given))
        wholes = [self.reader.grammar.whole(value) for value in values]
        kind = hints.label_type or self._kind_in_all_splits(wholes, ask)
        self.reader.kind = self._float_column(wholes) if kind == "float" else self._class_column(wholes, kind, ask)

    def _kind_in_all_splits(self, wholes: list[Any], ask: AskOtherSplits) -> str:
        """What one split leaves open, the training split may settle."""
        try:
            return self._find_kind(wholes)
        except ConfigError:
            words = {
                str(item) for value in wholes for item in self.reader.grammar.parts(value) if isinstance(item, str)
            }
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
        return KindFinder(wholes, self.reader.grammar, self._hints.place, classes).find(self._hints.lists_are_classes)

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
        return Floats(shape=np.array(self.reader.float_items(first), object).shape)

    def _class_column(self, wholes: list[Any], kind: str, ask: AskOtherSplits) -> Kind:
        lists = self._settle_rows(wholes, kind)
        if self.reader.are_rows:
            items = []
        else:
            items = [item for row in lists for item in row if item is not None]
        self.reader.all_are_names = is_word(self._hints.class_map, "sorted") or any(map(self._is_unknown_name, items))
        names = set(self.reader.row_names) | {str(item) for item in items if self.reader.is_name(item)}
        numbers = [
            int(number) for item in items if not self.reader.is_name(item) and (number := count_in(item)) is not None
        ]
        if self.reader.stated:
            names = set(self.reader.stated.labels)
        # Bare numbers in a container mean the same in every split, and asking could cost a pass over the others.
        is_settled = self._given or (not names and kind == "class" and not self._hints.is_a_table)
        shared = SharedClasses() if is_settled else ask(names)
        if shared.kind == "multilabel" and kind == "class" and not self._hints.label_type:
            return self._class_column(wholes, "multilabel", lambda names: shared)
        if shared.kind == "float" and not names and not self._hints.label_type:
            return self._float_column(wholes)
        self.reader.class_map = self._number_classes(names, numbers, kind, shared)
        self.reader.numbers_are_names = _names_its_numbers(self.reader.class_map) and not self.reader.stated
        if kind == "class":
            return OneClass()
        assert self.reader.class_map
        return SeveralClasses(shape=(self.reader.class_map.count,))

    def _settle_rows(self, wholes: list[Any], kind: str) -> list[tuple[Any, ...]]:
        """Each value's items. Notes whether those are a 0 or a 1 for each class."""
        self.reader.is_split = kind == "multilabel"
        lists = [self.reader.items(value) for value in wholes]
        filled = [row for row in lists if row]
        may_be_rows = _has_lists(wholes) or any(len(set(row)) < len(row) for row in filled)
        self.reader.are_rows = self._has_columns or (
            may_be_rows and not self._hints.lists_are_classes and are_rows(filled, self._classes)
        )
        self.reader.width = len(filled[0]) if filled else 0
        if self._has_columns:
            self.reader.row_names = [nfc(name) for name in self._hints.column_names]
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
        if self.reader.stated:
            return self.reader.stated
        if self._has_columns:
            return ClassMap.parse(self.reader.row_names, f"the header of {hints.place}")
        if not hints.is_complete and not self.reader.are_rows:
            if names or kind == "multilabel":
                raise ConfigError(
                    f"the labels of {hints.place} can be numbered only if all classes are known. Pass class_names, or "
                    "all the labels as labels."
                )
            return counted
        if names:
            return self._in_sorted_order(names, shared)
        limit = hints.rows + MOST_UNUSED_LABELS
        if self.reader.are_rows:
            count = self.reader.width
        else:
            count = 1 + max((number for number in numbers if number < limit), default=0)
        if counted and kind == "multilabel":
            return counted  # rows must be equally long in all splits
        return ClassMap({}, hints.place, max(count, counted.count if counted else 0))

    def _in_sorted_order(self, names: set[str], shared: SharedClasses) -> ClassMap:
        hints = self._hints
        if len(names) > hints.rows + MOST_UNUSED_LABELS:
            raise ConfigError(f"{hints.place} is over the limit of {MOST_UNUSED_LABELS:,} classes. Check label_column.")
        if is_word(hints.class_map, "sorted"):
            return ClassMap.in_sorted_order(names, hints.place)
        if not hints.are_folders:
            refuse_a_class_for_each_row(names, hints.rows, hints.place, hints.is_usual_column)
        elif not shared.has_training_split:
            refuse_part_of_imagenet(names, hints.place)
            if shared.is_held_out and len(names) == 1:
                raise one_held_out_folder(min(names), hints.place)
        self.reader.is_sorted_alone = True
        return sorted_classes(names, hints.place, shared.has_training_split and hints.are_folders)

    def _is_unknown_name(self, item: Any) -> bool:
        """One name in a text table makes its numbers names too."""
        return isinstance(item, Word) and not is_whole(item) and not self.reader.grammar.known


def _names_its_numbers(class_map: ClassMap | None) -> bool:
    """Whether a number is one of the map's names. If all those are words, or stand at their value, it is a label."""
    labels = class_map.labels if class_map else {}
    numerals = [name for name in labels if is_whole(name) and "." not in name]
    return bool(numerals) and (len(numerals) == len(labels) or any(int(name) != labels[name] for name in numerals))


def _has_lists(wholes: list[Any]) -> bool:
    return any(isinstance(value, tuple) for value in wholes)
