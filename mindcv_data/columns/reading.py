"""How the values of an Annotation get from a format to a sample."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import ConfigError, UnreadableImageError
from ..base.left_out import LeftOut
from ..images.header import header_of
from .class_map import ClassMap
from .labels.cells import GAPS, listed_in
from .multi_hot import MultiHot
from .schema import LABEL


class ListedCells(NamedTuple):
    """A column's values by row, where a format has them all at hand. An image may have several rows."""

    values: Sequence[Any]
    rows: Iterable[Sequence[int]]  # of each sample
    locate: Callable[[int], str]  # names a row

    def only_rows(self) -> list[int]:
        """Each sample's row, for a kind that cannot join several. A row that is written twice is one."""
        rows = []
        for first, *others in self.rows:
            for other in others:
                if self.values[other] != self.values[first]:
                    places = f"{self.locate(first)} and {self.locate(other)}"
                    raise ConfigError(f"{places} name one image, and differ. Keep one of them.")
            rows.append(first)
        return rows


class Stored(NamedTuple):
    """One column as its format holds it, for a kind to read."""

    column: str
    samples: int
    cells: ListedCells | None  # None where each value comes with its image, as a file's bytes or otherwise
    peek: Callable[[int], Any]  # gives the value that comes with a sample
    reads_anywhere: bool  # False where a peek costs as much as a whole block
    locate: Callable[[int], str]  # names a sample
    locate_file: Callable[[int], str] | None  # names the file that holds its value, if one does
    classes: ClassMap | None = None  # that the data states
    renumbering: Mapping[Any, int | None] | None = None  # the data's own, from a stored value to its label or to None


class ColumnReader(ABC):
    """Reads one column of a split."""

    kind: Any  # an Annotation
    class_map: ClassMap | None = None
    left_out: LeftOut | None = None

    @abstractmethod
    def read(self, index: int, image: np.ndarray, stored: Any) -> Any:
        """A sample's value, checked and fitted to its upright image. `stored` is what came with the image, if any."""

    def read_as_stated(self, index: int, image: np.ndarray, stored: Any) -> Any:
        """The value with the file's own numbers, by which a saved state knows the data."""
        return self.read(index, image, stored)

    def read_original(self, stored: Any) -> Any:
        """A value that was kept as it was before `pack` shrank its image."""
        raise NotImplementedError

    def classes_present(self) -> MultiHot | None:
        """The classes of each sample, if they are known without reading them all."""
        return None

    def digest(self) -> str:
        """A hash of whatever a few samples cannot stand for."""
        return ""


class LoadedColumn(ColumnReader):
    """Reads a column whose kind needs nothing but its `load`."""

    def __init__(self, kind: Any, stored: Stored) -> None:
        self.kind = kind
        self._column = kind.name if stored.column == LABEL else stored.column
        self._cells = stored.cells
        self._locate_file = stored.locate_file
        self._rows = stored.cells.only_rows() if stored.cells else []

    def read(self, index: int, image: np.ndarray, stored: Any) -> Any:
        value = self._cells.values[self._rows[index]] if self._cells else stored
        if isinstance(value, str):
            value = None if value.strip() in GAPS else listed_in(value)
        header = header_of(image)
        try:
            if isinstance(value, UnreadableImageError):
                raise ValueError(value)
            return self.kind.load(value, header)
        except (TypeError, ValueError, UnreadableImageError) as error:
            raise UnreadableImageError(f"{self._title(index)} cannot be used: {error}") from None

    def _title(self, index: int) -> str:
        if self._cells:
            return f"its {self._column} in {self._cells.locate(self._rows[index])}"
        return f"its {self._column} {self._locate_file(index)}" if self._locate_file else f"its {self._column}"
