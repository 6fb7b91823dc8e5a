"""Whether a column holds one class, several classes or values to regress. Where two readings fit, it stops."""

from collections.abc import Sequence
from typing import Any

from ..base import checks
from ..base.errors import ConfigError, listing
from ..columns.labels.cells import are_bits, is_real, is_whole
from ..columns.labels.grammar import CHINESE_COMMAS, DECIMAL_COMMA, Grammar, Word, leaves, number_in

_MEANINGS = {"class": "one class", "multilabel": "several classes", "float": "a value to regress"}


def are_rows(lists: Sequence[tuple[Any, ...]], classes: int | None) -> bool:
    """Whether each list has a 0 or a 1 for every class, and does not list classes."""
    widths = set(map(len, lists))
    if len(widths) != 1 or (widths != {classes} if classes else min(widths) < 2):
        return False
    items = {item for row in lists for item in row if item is not None}
    return are_bits(items) and all(isinstance(item, Word | int | float) for item in items)


class KindFinder:
    """Looks at a column's distinct values, as `Grammar.whole` gives them."""

    def __init__(self, values: Sequence[Any], grammar: Grammar, place: str, classes: int | None) -> None:
        self._values = [value for value in values if value is not None]
        self._grammar = grammar
        self._place = place
        self._classes = classes

    def find(self, lists_are_classes: bool) -> str:
        if any(isinstance(value, tuple) for value in self._values):
            return self._of_lists(lists_are_classes)
        texts = [value for value in self._values if isinstance(value, str) and number_in(value) is None]
        if not texts:
            return self._of_numbers(self._values)
        return self._of_texts([text for text in texts if text not in self._grammar.known])

    def _of_numbers(self, values: Sequence[Any]) -> str:
        floats = [number for number in map(number_in, values) if isinstance(number, float)]
        if self._classes and all(number.is_integer() for number in floats):
            return "class"
        return "float" if floats else "class"

    def _of_lists(self, lists_are_classes: bool) -> str:
        lists = [self._grammar.parts(value) for value in self._values]
        if not lists_are_classes and are_rows(lists, self._classes):
            return "multilabel"
        items = [leaf for row in lists for leaf in leaves(row)]
        is_nested = any(isinstance(item, tuple) for row in lists for item in row)
        if is_nested or any(isinstance(number_in(item), float) for item in items):
            return "float"
        widths = set(map(len, lists))
        if widths == {1}:
            return "class"
        if len(widths) == 1 and not self._classes and all(number_in(item) is not None for item in items):
            raise self._ask(list(lists[0]), "multilabel", "float")
        return "multilabel"

    def _of_texts(self, unknown: list[str]) -> str:
        several = [text for text in unknown if len(self._grammar.parts(text)) > 1]
        lists = [self._grammar.parts(value) for value in self._values]
        items = [item for row in lists for item in row]
        if several and are_rows(lists, self._classes) and any(len(set(row)) < len(row) for row in lists):
            return "multilabel"
        if self._grammar.known:
            are_classes = all(item in self._grammar.known or is_whole(str(item)) for item in items)
            if several and are_classes:
                return "multilabel"
            return "class"
        if unknown and all(map(DECIMAL_COMMA, unknown)):
            raise self._ask(unknown[0], "float", "multilabel")
        if all(is_real(str(item)) for item in items):
            return self._of_spelt_numbers(several, lists, items)
        if 2 * len(unknown) <= len(self._values):  # a slip among numbers must not turn them all into names
            if self._of_numbers(self._values) == "float":
                return "float"  # reading the slip names its row
            raise ConfigError(
                f"in {self._place}, most labels are numbers, but not {listing(map(repr, unknown), 3)}. Mend those, or "
                "pass label_type='class' if all are names."
            )
        if several:
            return self._of_phrases(several, items)
        return "class"

    def _of_spelt_numbers(self, several: list[str], lists: list[tuple[Any, ...]], items: list[Any]) -> str:
        fraction = next((item for item in items if "." in str(item)), None)
        if not several:  # stored as text
            if fraction is not None:
                raise self._ask(fraction, "class", "float")
            return "class"
        if fraction is not None or len(set(map(len, lists))) == 1:
            raise self._ask(several[0], "multilabel", "float")
        return "multilabel"

    def _of_phrases(self, several: list[str], items: list[Any]) -> str:
        """`haze road` is two classes, and `sea lion` is one."""
        marks = self._grammar.separators
        words_recur = len(set(items)) < len(items)
        has_chinese_comma = any(mark in text for text in several for mark in CHINESE_COMMAS)
        if has_chinese_comma and words_recur:
            return "multilabel"
        if has_chinese_comma or (marks and "," not in marks):
            raise self._ask(several[0], "class", "multilabel")
        if self._grammar.is_typed:
            # This format could have stored a list, so it takes more to doubt that its text is one name.
            alone = set(self._values)
            built_from_others = [text for text in several if alone.intersection(self._grammar.parts(text))]
            words_recur = len(set(items)) < len(alone) or 2 * len(built_from_others) >= len(several)
        if words_recur:
            raise self._ask(several[0], "class", "multilabel")
        return "class"

    def _ask(self, example: object, *kinds: str) -> ConfigError:
        meanings = " or ".join(_MEANINGS[kind] for kind in kinds)
        arguments = " or ".join(f"label_type={kind!r}" for kind in kinds)
        shown = checks.brief(str(example) if isinstance(example, str) else example)
        return ConfigError(f"in {self._place}, a label such as {shown} may be {meanings}. Pass {arguments}.")
