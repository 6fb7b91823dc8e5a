"""From labels as people hold them (numbers, names, lists of either, floats) to a column."""

from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from typing import Any

import numpy as np

from .. import checks
from ..errors import ConfigError
from .classes import ClassMap, composed
from .schema import CLASS_COLUMN, LABEL, LABEL_TYPES, Column, MultiHot, Values

_MOST_CLASSES = 2**31 - 1


def plain(value: Any) -> Any:
    """A Python number, text or list, whichever library's scalar, array or tensor it was."""
    if isinstance(value, list | tuple | AbstractSet):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def read_class_names(names: object) -> list[str] | None:
    if names is not None and (isinstance(names, str) or not isinstance(names, Sequence | np.ndarray) or not len(names)):
        raise checks.refuse("class_names", names, "a list of names")
    return None if names is None else [str(name) for name in names]


class LabelReader:
    """Settles what kind of target some examples are, and holds every label to that.

    Unless the examples are `complete`, nothing about the classes is inferred from them.
    """

    def __init__(self, examples: list[Any], names: list[str] | None, label_type: str | None, complete: bool) -> None:
        nested = [value for value in examples if isinstance(value, list)]
        items = [item for value in nested for item in value] if nested else examples
        kinds, widths = set(map(type, items)), set(map(len, nested))
        are_rows = len(widths) == 1 and kinds <= {int, bool, float} and set(items) <= {0, 1}
        self._are_rows = are_rows and (widths == {len(names)} if names else min(widths) > 1)
        if label_type is not None:
            kind = checks.choice("label_type", label_type, LABEL_TYPES)
        elif self._are_rows or not kinds & {float, list}:
            kind = "multilabel" if self._are_rows or (nested and widths != {1}) else "class"
            if kind == "multilabel" and not (self._are_rows or names or str in kinds) and len(widths) == 1:
                raise ConfigError(
                    f"labels such as {checks.brief(nested[0])} may be several classes or values to regress. Pass "
                    "label_type='multilabel' or label_type='float'."
                )
        else:
            kind = "float"
        counted = kind == "multilabel" and not self._are_rows
        if names is None and kind != "float" and (str in kinds or counted) and not complete:
            raise ConfigError(
                f"labels such as {checks.brief(examples[0])} can be numbered only if all classes are known. Pass "
                "class_names, or all the labels as labels."
            )
        if names is None and kind != "float" and str in kinds:
            names = ClassMap.of_names((item for item in items if isinstance(item, str)), "the labels").names()
        self.class_names = names
        self._numbers = {composed(name): number for number, name in enumerate(names or ())}
        self._classes = len(names) if names else _MOST_CLASSES
        self.column = CLASS_COLUMN
        if kind == "float":
            self.column = Column(LABEL, "float", "float32", np.array(examples[0], object).shape)
        elif kind == "multilabel":
            width = len(names) if names else min(widths) if self._are_rows else 1 + max(map(self._class, items or [0]))
            self.column = Column(LABEL, "multilabel", "float32", (width,))

    def read(self, value: Any) -> Any:
        """A plain value as the column holds it. A ValueError says what it should have been."""
        if self.column.kind == "class":
            return self._class(value[0] if isinstance(value, list) and len(value) == 1 else value)
        if self.column.kind == "multilabel":
            row = np.zeros(self.column.shape, np.float32)
            row[self.classes_of(value)] = 1
            return row
        values = np.array(value, object)
        if values.shape != self.column.shape or not all(
            isinstance(item, int | float) and abs(item) < 3e38 for item in values.flat
        ):
            raise ValueError(f"finite numbers of shape {self.column.shape}, as the others are")
        return values.astype(np.float32)

    def classes_of(self, value: Any) -> list[int]:
        if not self._are_rows:
            return sorted({self._class(item) for item in (value if isinstance(value, list) else [value])})
        if np.shape(value) != self.column.shape or not set(value) <= {0, 1}:
            raise ValueError(f"{self.column.shape[0]} values of 0 or 1, as the others are, or pass label_type='float'")
        return [number for number, present in enumerate(value) if present]

    def _class(self, value: Any) -> int:
        if isinstance(value, str):
            if composed(value) not in self._numbers:
                raise ValueError("a name that class_names has")
            return self._numbers[composed(value)]
        if not isinstance(value, int | float) or not 0 <= value < self._classes or value != int(value):
            raise ValueError(
                f"a whole number from 0 to {self._classes - 1}, or say what the labels are with label_type"
            )
        return int(value)


def wrong_label(where: str, value: object, allowed: object) -> ConfigError:
    return ConfigError(f"{where} has the label {checks.brief(value)}: give {allowed}.")


def read_labels(labels: Any, count: int, names: list[str] | None, label_type: str | None) -> tuple[LabelReader, Values]:
    """All of a dataset's labels, checked."""
    if isinstance(labels, str | dict | AbstractSet) or not hasattr(labels, "__len__") or len(labels) != count:
        raise checks.refuse("labels", labels, f"one label for each of the {count:,} samples, in their order")
    if isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.dtype.kind in "iu" and label_type is None:
        labels, whole = [int(labels.min()), int(labels.max())], labels  # millions of classes need no loop
    else:
        labels, whole = plain(labels if hasattr(labels, "tolist") else list(labels)), None
    place, value = "a sample", labels
    try:
        reader = LabelReader(labels, names, label_type, complete=True)
        read, values = reader.classes_of if reader.column.kind == "multilabel" else reader.read, []
        for index, value in enumerate(labels):
            place = f"sample {index if whole is None else np.argmax(whole == value)}"
            values.append(read(value))
    except ConfigError:
        raise
    except ValueError as allowed:
        raise wrong_label(place, value, allowed) from None
    if reader.column.kind != "multilabel":
        return reader, np.array(values if whole is None else whole, reader.column.dtype)
    classes = np.array([number for row in values for number in row])
    return reader, MultiHot(np.array(list(map(len, values))), classes, reader.column.shape[0])
