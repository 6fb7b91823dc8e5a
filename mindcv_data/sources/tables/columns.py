"""Which of a table's columns name the file, the label and the split, and the others as arrays."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ...errors import ConfigError, did_you_mean, listing
from ..texts import CHUNK, in_chunks
from .names import GAPS, IMAGE_NAMES, LABEL_NAMES, SIDE_NAMES, SPLIT_NAMES, bare
from .table import NAMES_IMAGE, Table

_WHOLE = re.compile(r"-?(?:0|[1-9][0-9]{0,17})")
# `1,234` may be a thousand or one, and a longer whole number would lose digits.
_REAL = re.compile(r"-?(?:(?:0|[1-9]\d{0,14})(?:\.\d*|,(?!\d{3}\Z)\d+)?|\.\d+)(?:[eE][-+]?\d+)?")
_MOST_FIXED_WIDTH = 24


class Columns(NamedTuple):
    image: int
    labels: list[int]
    split: int | None


def choose_columns(table: Table, image_column: str | None, label_column: str | None) -> Columns:
    names, head = list(map(bare, table.names)), [row for _, row in itertools.islice(table.rows(), CHUNK)]
    if not head:
        raise ConfigError(f"{table.path} has no rows below its header. Give a row for each image.")
    image = _named(table, "image_column", image_column) if image_column else _image(table, names, head)
    if not label_column:
        labels = _labels(table, names, head, image)
    elif label_column in table.names:
        labels = [_named(table, "label_column", label_column)]
    else:
        wanted = label_column.split("\n" if "\n" in label_column else ",")
        labels = [_named(table, "label_column", name) for name in wanted]
    splits = [names.index(name) for name in SPLIT_NAMES if name in names]
    return Columns(image, labels, next((place for place in splits if place not in (image, *labels)), None))


def _refuse(table: Table, what: str, advice: str) -> ConfigError:
    return ConfigError(f"{table.path} {what} (its columns: {listing(map(repr, table.names), 12)}). {advice}")


def _named(table: Table, argument: str, wanted: str) -> int:
    for spell in (str, bare):
        places = [place for place, name in enumerate(table.names) if spell(name) == spell(wanted)]
        if len(places) > 1:
            raise _refuse(table, f"has {len(places)} columns called {wanted!r}", "Rename all but one.")
        if places:
            return places[0]
    raise _refuse(table, f"has no {argument}={wanted!r}", f"Pass one of them.{did_you_mean(wanted, table.names)}")


def _image(table: Table, names: list[str], head: list[list[str]]) -> int:
    usual = [names.index(name) for name in IMAGE_NAMES if name in names]
    files = [place for place in range(len(names)) if any(NAMES_IMAGE.search(row[place]) for row in head[:20])]
    if chosen := [place for place in usual if place in files] or (files if len(files) == 1 else []) or usual:
        return _named(table, "image_column", table.names[chosen[0]]) if names[chosen[0]] else chosen[0]
    others = [place for place, name in enumerate(names) if name not in (*SIDE_NAMES, *LABEL_NAMES)]
    if files or not others or (table.has_header and len(others) > 2):
        raise _refuse(table, "does not show which column names the images", "Pass it as image_column.")
    return others[0]


def _labels(table: Table, names: list[str], head: list[list[str]], image: int) -> list[int]:
    others = [place for place, name in enumerate(names) if place != image and name not in (*SIDE_NAMES, *IMAGE_NAMES)]
    usual = [place for place in others if names[place] in LABEL_NAMES]
    if len(others) > 1 and all(row[place].strip() in ("0", "1", "0.0", "1.0") for row in head for place in others):
        if not usual and (table.has_header or others[0] > image):
            return others
    elif not table.has_header and image + 1 < len(names):
        return [image + 1]
    found = [place for place in usual if names[place] == "label"] or usual or others
    if len(found) == 1:
        return found
    if not found:
        advice = "Pass it as label_column. For images without labels, pass labels=False (in YAML, label_file: false)."
        raise _refuse(table, "has no column of labels", advice)
    raise _refuse(table, "does not show which column has the labels", "Pass it, or several, as label_column.")


class SideColumns(Mapping[str, np.ndarray]):
    """Each is read from the table when it is first asked for: as int64, as float64 with NaN for gaps, or as text."""

    def __init__(self, table: Table, used: Columns, kept: np.ndarray) -> None:
        taken = {used.image, *used.labels}
        self._places = {name: place for place, name in enumerate(table.names) if name and place not in taken}
        self._table, self._kept = table, kept
        self._read: dict[str, np.ndarray] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._read:
            place = self._places[name]
            rows = itertools.compress(self._table.rows(), self._kept.data)
            self._read[name] = _as_array(unicodedata.normalize("NFKC", row[place]).strip() for _, row in rows)
            self._read[name].flags.writeable = False
        return self._read[name]


def _as_array(cells: Iterator[str]) -> np.ndarray:
    """`007` is an id, and stays text."""
    numbers: dict[str, int] = {}
    codes = [
        np.array([numbers.setdefault(cell, len(numbers)) for cell in chunk], np.int32) for chunk in in_chunks(cells)
    ]
    if all(map(_WHOLE.fullmatch, numbers)):
        values = np.fromiter(map(int, numbers), np.int64)
    elif all(cell in GAPS or _REAL.fullmatch(cell) for cell in numbers):
        values = np.fromiter(
            (np.nan if cell in GAPS else float(cell.replace(",", ".")) for cell in numbers), np.float64
        )
    else:
        values = np.array(list(numbers), str if max(map(len, numbers)) <= _MOST_FIXED_WIDTH else object)
    return values[np.concatenate(codes)]
