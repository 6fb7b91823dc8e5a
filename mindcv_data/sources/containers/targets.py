"""From labels as a container stores them to the values of the label column."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...errors import ConfigError
from ...names import CLASS_NAMES
from ..base import Source
from ..classes import ClassMap, composed
from ..labels import LabelReader
from ..request import Request
from ..schema import CLASS_COLUMN, LABEL, Column


def is_missing(value: object, label_type: str | None) -> bool:
    """Hugging Face and timm write -1 for a sample without a class."""
    return value is None or (value == -1 and isinstance(value, int) and label_type != "float")


class Targets:
    """Settles the kind of target and the classes. `train` opens the split whose classes the others share."""

    def __init__(
        self,
        values: list[Any],
        stored_names: Sequence[str] | None,
        request: Request,
        place: str,
        train: Callable[[], Source | None],
    ) -> None:
        label_type, given = request.options.label_type, request.options.class_map
        self._splits_text = label_type == "multilabel"
        values = [self._parsed(value) for value in values] if self._splits_text else values
        lists = [value for value in values if isinstance(value, list)]
        items = (
            [item for value in values for item in (value if isinstance(value, list) else [value])] if lists else values
        )
        texts = {item for item in items if isinstance(item, str)}
        self.class_map = None if given is None else ClassMap.parse(given, names=stored_names or texts)
        first = train() if given is None and not stored_names and (texts or lists) else None
        if first and first.label:
            self.class_map, label_type = first.class_map, label_type or first.label.kind
        self._numbers: dict[int | str, int] = {}  # by stored value, where the classes have names
        self._reader: LabelReader | None = None
        self.class_names: Sequence[str] | None = None
        if label_type != "float":
            self._number_classes(items, texts, stored_names, place)
        if self._numbers:
            several = label_type == "multilabel" or (label_type is None and any(len(value) != 1 for value in lists))
            width = len(self.class_names or ())
            self.column = Column(LABEL, "multilabel", "float32", (width,)) if several else CLASS_COLUMN
            return
        names = self.class_map.names() if self.class_map else None if lists else CLASS_NAMES.get(request.name)
        width = first.stated_classes() or 0 if first and label_type == "multilabel" else 0
        self._reader = LabelReader(values, list(names or map(str, range(width))) or None, label_type, complete=True)
        self.column = self._reader.column
        if self.column.kind != "float":
            self.class_names = names
        elif given is not None:
            raise ConfigError(f"{place} has values to regress, and no classes to number. Leave class_map out.")

    def _number_classes(
        self, items: list[Any], texts: set[str], stored_names: Sequence[str] | None, place: str
    ) -> None:
        named: dict[int | str, str] = {}
        if texts:
            named = {text: text for text in sorted(texts)}
            self.class_map = self.class_map or ClassMap.of_names(stored_names or texts, place)
        elif stored_names:
            named = dict(enumerate(stored_names))
        elif self.class_map and all(type(item) is int and str(item) in self.class_map.labels for item in items):
            named = {int(name): name for name in self.class_map.labels if name.isdecimal() and len(name) < 19}
        if named and self.class_map:
            self.class_map.require(named.values(), place)
            self._numbers = {value: self.class_map.labels[composed(name)] for value, name in named.items()}
            self.class_names = self.class_map.names()
        elif named:
            self._numbers, self.class_names = {number: number for number in range(len(named))}, stored_names

    @property
    def numbering(self) -> list[tuple[int | str, int]]:
        """The stored values whose label is another."""
        return [(value, label) for value, label in self._numbers.items() if value != label]

    def _parsed(self, value: Any) -> Any:
        if not self._splits_text or not isinstance(value, str):
            return value
        words = value.replace(",", " ").split()
        return list(map(int, words)) if all(word.isdecimal() and len(word) < 19 for word in words) else words

    def classes_of(self, value: Any) -> list[int]:
        """A ValueError, here and in `read`, says what the value should have been."""
        value = self._parsed(value)
        if self._reader:
            return self._reader.classes_of(value)
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, int | str) and item in self._numbers for item in items):
            raise ValueError(f"one of the {len(self._numbers):,} classes that the data names")
        return sorted({self._numbers[item] for item in items})

    def read(self, value: Any) -> Any:
        """A class or floats."""
        if self._reader:
            return self._reader.read(value)
        classes = self.classes_of(value)
        if len(classes) != 1:
            raise ValueError("one class, or pass label_type='multilabel'")
        return classes[0]


def mixes_poorly(classes: np.ndarray, blocks: Sequence[int]) -> tuple[float, float] | None:
    """The classes in an average block, and how many a shuffled one would have, if that is far more."""
    if len(blocks) < 2 or len(classes) < max(64, 8 * len(blocks)):
        return None
    shares, parts = np.unique(classes, return_counts=True)[1] / len(classes), np.split(classes, np.cumsum(blocks)[:-1])
    parts = parts[:: -(-len(parts) // 256)]
    found = float(np.mean([len(np.unique(part)) for part in parts]))
    expected = float(np.mean([(1 - (1 - shares) ** len(part)).sum() for part in parts]))
    return (found, expected) if found < 0.65 * expected else None
