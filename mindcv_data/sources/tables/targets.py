"""From a table's label cells to classes, multi-hot rows or floats."""

import contextlib
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from ... import checks
from ...errors import ConfigError, listing
from ..classes import MOST_UNUSED_LABELS, ClassMap, composed, imagenet_wnids
from ..schema import CLASS_COLUMN, LABEL, Column, MultiHot, Values
from ..texts import CHUNK, Texts
from .names import GAPS, bare

JOINER = "\x1f"  # between the cells of several label columns
_MOST_CLASSES = MOST_UNUSED_LABELS
_WHOLE = re.compile(r"[-+]?[0-9]{1,30}(?:\.0*)?").fullmatch
_REAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?").fullmatch
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,([0-9]+)").fullmatch
_BITS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1}


class Targets:
    """Settles what the cells of a whole table mean, so that all its splits agree, and then reads some of them."""

    def __init__(self, cells: Texts, columns: list[str], place: str, label_type: str | None, class_map: object) -> None:
        self._cells, self._columns, self._place = cells, columns, place
        examples = self._examples()
        self._separator = next((mark for mark in "|;," if any(mark in cell for cell in examples)), None)
        self._known: Collection[str] = ()
        if class_map is not None and class_map != "numeric":
            class_map = ClassMap.parse(class_map)
            self._known = class_map.labels
        parts = [self._parts(cell) for cell in examples[:CHUNK]]
        widths = set(map(len, parts))
        # A 0 or 1 for each class, in columns of their own or in one cell.
        self._are_rows = (len(columns) > 1 or (len(widths) == 1 and any(len(set(p)) < len(p) for p in parts))) and all(
            item.lower() in _BITS for items in parts for item in items if item
        )
        self._width = len(columns) if len(columns) > 1 else len(parts[0]) if parts else 1
        self.kind = label_type or self._infer_kind(examples, parts)
        self._are_rows |= len(columns) > 1
        self.class_map: ClassMap | None = None
        self._by_value = False
        if self.kind == "float":
            if class_map is not None:
                raise ConfigError(f"class_map does not apply to the floats in {place}. Leave it out.")
            self._decimal_comma = self._has_decimal_commas(examples)
            shape = () if self._decimal_comma or self._width == 1 else (self._width,)
            self.column = Column(LABEL, "float", "float32", shape)
            return
        self._names = self._class_names()
        self.class_map = self._number_classes(class_map)
        self._count = max(self.class_map.labels.values()) + 1
        self.column = CLASS_COLUMN if self.kind == "class" else Column(LABEL, "multilabel", "float32", (self._count,))

    def _examples(self) -> list[str]:
        """The distinct cells, up to a number that says enough about them."""
        found: dict[str, None] = {}
        for chunk in self._cells.chunks():
            found |= dict.fromkeys(chunk)
            if len(found) > _MOST_CLASSES // 8:
                break
        return [cell for cell in found if cell.strip(JOINER) not in GAPS]

    def _parts(self, cell: str) -> list[str]:
        if len(self._columns) > 1:
            return cell.split(JOINER)
        if cell in self._known:
            return [cell]
        if cell[:1] == "[" and cell[-1] == "]":
            with contextlib.suppress(ValueError, RecursionError):
                return [composed(str(item)) for item in json.loads(cell)]
            return [item.strip(" '\"") for item in cell[1:-1].split("," if "," in cell else None)]  # as Python prints
        return [item.strip() for item in cell.split(self._separator) if item.strip()]

    def _ask(self, example: str, *readings: str) -> ConfigError:
        meanings = {"class": "one class", "multilabel": "several classes", "float": "a value to regress"}
        return ConfigError(
            f"in {self._place}, a label such as {checks.brief(example)} may be "
            f"{' or '.join(meanings[kind] for kind in readings)}. "
            f"Pass {' or '.join(f'label_type={kind!r}' for kind in readings)}."
        )

    def _infer_kind(self, examples: list[str], parts: list[list[str]]) -> str:
        if self._are_rows:
            return "multilabel"
        if len(self._columns) > 1:
            return "float"
        items = [item for found in parts for item in found]
        fractions = any(_REAL(item) and not _WHOLE(item) for item in items)
        if examples and all(cell[0] == "[" and cell[-1] == "]" for cell in examples):
            return "float" if fractions else "multilabel"
        if bare(self._columns[0]) == "tags":
            return "multilabel"
        words = [cell for cell in examples if not _REAL(cell) and cell not in self._known]
        several = [cell for cell in words if len(self._parts(cell)) > 1]
        if self._known:
            return "multilabel" if several and all(i in self._known or _WHOLE(i) for i in items) else "class"
        if not words:
            if any(not _WHOLE(cell) for cell in examples):
                return "float"
            if examples and all("." in cell for cell in examples):
                raise self._ask(examples[0], "class", "float")
            return "class"
        if all(map(_DECIMAL_COMMA, words)):
            raise self._ask(words[0], "float", "multilabel")
        if several and all(map(_REAL, items)):
            if fractions or len(set(map(len, parts))) == 1:
                raise self._ask(several[0], "multilabel", "float")
            return "multilabel"
        if 2 * len(words) <= len(examples):  # a slip among numbers must not turn them all into names
            if fractions:
                return "float"  # reading the slip names its line
            raise ConfigError(
                f"in {self._place}, most labels are numbers, but not {listing(map(repr, words), 3)}. Mend those, or "
                "pass label_type='class' if all are names."
            )
        if several and len(set(items)) < len(items):  # `haze primary` and `clear primary`, or two kinds of retriever
            raise self._ask(several[0], "class", "multilabel")
        if several and self._separator in ("|", ";"):
            raise self._ask(several[0], "class", "multilabel")
        return "class"

    def _has_decimal_commas(self, examples: list[str]) -> bool:
        items = [item for cell in examples for item in cell.split(JOINER)]
        commas = [match for item in items if (match := _DECIMAL_COMMA(item))]
        if commas and (any("." in item for item in items) or all(len(match[1]) == 3 for match in commas)):
            raise ConfigError(
                f"in {self._place}, the comma in {commas[0][0]!r} may mark decimals or thousands. Write 1234.5."
            )
        return bool(commas) and len(self._columns) == 1

    def _classes_in(self, cell: str) -> list[str]:
        if self._are_rows:
            bits = [_BITS.get(item.lower()) for item in self._parts(cell)]
            if len(bits) != self._width or None in bits:
                raise ValueError(f"a 0 or a 1 for each of the {self._width} classes")
            return list(itertools.compress(self._names, bits))
        if self.kind == "multilabel":
            return self._parts(cell)
        return self._parts(cell) if cell[:1] == "[" and cell[-1] == "]" else [cell]

    def _class_names(self) -> Sequence[str]:
        if self._are_rows:
            return [*map(composed, self._columns)] if len(self._columns) > 1 else [*map(str, range(self._width))]
        names: set[str] = set()
        for chunk in self._cells.chunks():
            names.update(*map(self._classes_in, set(chunk) - names))
            if len(names) > _MOST_CLASSES:
                raise ConfigError(f"{self._place} is over the limit of {_MOST_CLASSES:,} classes. Check label_column.")
        return sorted(name for name in names if name not in GAPS or name in self._known)

    def _number_classes(self, given: object) -> ClassMap:
        whole = all(map(_WHOLE, self._names))
        if given is not None:
            class_map = ClassMap.parse(given, names=self._names)
            # Where the map's names are words, a number is the label itself.
            self._by_value = whole and not any(map(_WHOLE, class_map.labels))
            return class_map
        if whole:
            values = [value for value in map(_value, self._names) if value < _MOST_CLASSES]
            return ClassMap({str(label): label for label in range(max([0, *values]) + 1)}, self._place)
        if self._are_rows:
            return ClassMap.parse(self._names, f"the header of {self._place}")
        return ClassMap.of_names(self._names, self._place)

    def fits(self, class_map: ClassMap) -> bool:
        """Whether these labels seem to mean that map's classes."""
        if self.class_map is None:
            return False
        by_number = all(map(_WHOLE, self._names)) and class_map.labels.keys() <= set(imagenet_wnids())
        return by_number or not class_map.labels.keys().isdisjoint(self._names)

    def _label(self, name: str) -> int:
        assert self.class_map
        labels = self.class_map.labels
        if name in labels:
            return labels[name]
        if name in GAPS:
            raise ValueError("a label, or remove the row. If that is a class's name, list the classes as class_map")
        if _WHOLE(name):
            if str(value := _value(name)) in labels:
                return labels[str(value)]
            if self._by_value and 0 <= value < self._count:
                return value
            if self._by_value or self.class_map.origin == self._place:
                most = self._count if self._by_value else _MOST_CLASSES
                raise ValueError(f"a number from 0 to {most - 1:,}, or if numbers are names, list them as class_map")
        raise ValueError(
            f"a class that {self.class_map.origin} has ({listing(map(repr, labels), 4)}), or a fuller class_map"
        )

    def _read_cell(self, cell: str) -> Any:
        if self.kind == "float":
            items = cell.split(JOINER) if len(self._columns) > 1 or not self.column.shape else self._parts(cell)
            items = [item.replace(",", ".") if "," in item and _DECIMAL_COMMA(item) else item for item in items]
            values = [value for item in items if _REAL(item) and abs(value := float(item)) < 3e38]
            if not len(values) == len(items) == (self.column.shape or [1])[0]:
                raise ValueError(f"{self._width} finite numbers" if self.column.shape else "a finite number")
            return values if self.column.shape else values[0]
        labels = sorted(set(map(self._label, self._classes_in(cell))))
        if self.kind == "class" and len(labels) != 1:
            raise ValueError("exactly one class, or pass label_type='multilabel'")
        return labels[0] if self.kind == "class" else labels

    def _read_chunks(self, kept: np.ndarray, fault: Callable[[int, str], Exception]) -> Iterator[list[Any]]:
        known: dict[str, Any] = {}
        for start, chunk in zip(itertools.count(0, CHUNK), self._cells.chunks()):
            mask = kept[start : start + CHUNK].tolist()
            cells = list(itertools.compress(chunk, mask))
            known = {} if len(known) > _MOST_CLASSES // 8 else known
            for cell in itertools.filterfalse(known.__contains__, dict.fromkeys(cells)):
                try:
                    known[cell] = self._read_cell(cell)
                except ValueError as allowed:
                    row = next(row for row, other in enumerate(chunk) if other == cell and mask[row])
                    shown = checks.brief(cell.replace(JOINER, ", "))
                    raise fault(start + row, f"the label is {shown}. Give {allowed}.") from None
            yield list(map(known.__getitem__, cells))

    def read(self, kept: np.ndarray, fault: Callable[[int, str], Exception]) -> Values:
        """The labels of the rows where `kept` is true. `fault(row, message)` makes the error for a wrong one."""
        chunks = filter(None, self._read_chunks(kept, fault))
        if self.kind != "multilabel":
            return np.concatenate([np.array(chunk, self.column.dtype) for chunk in chunks])
        counts, classes = [], []
        for chunk in chunks:
            counts.append(np.fromiter(map(len, chunk), np.int32))
            classes.append(np.fromiter(itertools.chain.from_iterable(chunk), np.int32))
        return MultiHot(np.concatenate(counts), np.concatenate(classes), self._count)


def _value(whole: str) -> int:
    return int(whole.partition(".")[0])
