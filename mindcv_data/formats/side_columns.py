"""The further columns of some records, such as a patient or a weight."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..columns.labels.cells import GAPS
from .records import Columns, Records

_WHOLE = re.compile(r"-?(?:0|[1-9][0-9]{0,17})")
# `1,234` may be a thousand or one, and a longer whole number would lose digits.
_REAL = re.compile(r"-?(?:(?:0|[1-9]\d{0,14})(?:\.\d*|,(?!\d{3}\Z)\d+)?|\.\d+)(?:[eE][-+]?\d+)?")
_MOST_FIXED_WIDTH = 24


class SideColumns(Mapping[str, np.ndarray]):
    """Each is read when it is first asked for: as int64, as float64 with NaN for gaps, or as text."""

    def __init__(self, records: Records, columns: Columns, rows: np.ndarray | None) -> None:
        taken = {columns.image, *columns.labels}
        self._places = {
            field.name: place
            for place, field in enumerate(records.fields)
            if field.name and field.holds == "values" and place not in taken
        }
        self._records = records
        self._rows = rows
        self._read: dict[str, np.ndarray] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._read:
            values, codes = self._records.cells([self._places[name]])
            used, places = np.unique(codes if self._rows is None else codes[self._rows], return_inverse=True)
            column = _as_array([_as_text(values[code]) for code in used.tolist()])[places]
            column.flags.writeable = False
            self._read[name] = column
        return self._read[name]


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(int(value))
    if value is None:
        return ""
    return unicodedata.normalize("NFKC", str(value)).strip()


def _as_array(texts: list[str]) -> np.ndarray:
    """`007` is an id, and stays text."""
    if all(map(_WHOLE.fullmatch, texts)):
        return np.fromiter(map(int, texts), np.int64)
    if all(text in GAPS or _REAL.fullmatch(text) for text in texts):
        return np.fromiter((np.nan if text in GAPS else float(text.replace(",", ".")) for text in texts), np.float64)
    return np.array(texts, str if max(map(len, texts)) <= _MOST_FIXED_WIDTH else object)
