"""A DataFrame of pandas or polars, wherever a table may stand."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from ..base.errors import ConfigError
from ..files.texts import CHUNK
from .records import EXAMPLE_ROWS, Field, Records


class FrameRecords(Records):
    """A copy of the frame's columns, since the caller may go on changing theirs."""

    path = "the DataFrame"
    is_in_memory = True
    has_all_classes = True

    def __init__(self, frame: Any) -> None:
        if not len(frame):
            raise ConfigError("the DataFrame has no rows. Give a row for each image.")
        index_names = getattr(getattr(frame, "index", None), "names", ())
        if any(index_names) and not set(index_names) & set(frame.columns):  # as `index_col="id"` makes
            frame = frame.reset_index()
        self._columns = frame_columns(frame)
        classes = frame_categories(frame)
        self.fields = [
            Field(name, values[:EXAMPLE_ROWS], categories=classes.get(name)) for name, values in self._columns
        ]

    def chunks(self, places: Sequence[int]) -> Iterator[Sequence[list[Any]]]:
        for start in range(0, len(self._columns[0][1]), CHUNK):
            yield [self._columns[place][1][start : start + CHUNK] for place in places]

    def locate(self, row: int) -> str:
        return f"row {row} of the DataFrame"


def frame_columns(frame: Any) -> list[tuple[str, list[Any]]]:
    """Each column's name and values, with None for the gaps."""
    if not hasattr(frame, "iloc"):
        return [(name, frame[name].to_list()) for name in frame.columns]
    columns = []
    for place, name in enumerate(frame.columns):
        series = frame.iloc[:, place]
        values = series.astype(object).where(series.notna(), None).tolist()
        columns.append((str(name), [os.fspath(value) if isinstance(value, os.PathLike) else value for value in values]))
    return columns


def frame_categories(frame: Any) -> dict[str, list[str]]:
    """The classes of each column whose type lists them."""
    found = {str(name): categories_of(dtype) for name, dtype in zip(frame.columns, frame.dtypes, strict=True)}
    return {name: names for name, names in found.items() if names}


def categories_of(dtype: Any) -> list[str] | None:
    """The names that a Categorical of pandas or an Enum of polars lists. Numbers stand for themselves."""
    if type(dtype).__name__ not in ("CategoricalDtype", "Enum"):
        return None
    names = list(dtype.categories)
    return names if all(isinstance(name, str) for name in names) else None
