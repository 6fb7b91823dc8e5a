"""What the formats of tables share: rows with their lines, the header, and where a table is looked for."""

import collections
import itertools
import operator
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..base.errors import ConfigError
from ..files.texts import CHUNK
from .column_names import LABEL_NAMES, NAMES_IMAGE, PATH_NAMES, bare
from .records import EXAMPLE_ROWS, Field, Records
from .request import SourceOptions

MOST_ROWS = 30_000_000
HEAD_ROWS = 200
_NUMBER = re.compile(r"[-+]?[\d.,]+")

Row = tuple[int, Sequence[Any]]  # its line, and a cell for each column


class Table(Records):
    """Records that come a row at a time. A subclass calls `name_columns` once `rows` works."""

    row_name = "line"

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """From the start each time, without the empty ones."""

    def name_columns(self, names: Sequence[str]) -> None:
        head = [cells for _, cells in itertools.islice(self.rows(), EXAMPLE_ROWS)]
        if not head:
            raise ConfigError(f"{self.path} has no rows below its header. Give a row for each image.")
        self.fields = [Field(name, [cells[place] for cells in head]) for place, name in enumerate(names)]

    def chunks(self, places: Sequence[int]) -> Iterator[Sequence[list[Any]]]:
        rows = self.rows()
        pick = operator.itemgetter(*places, 0)  # with one more, so that it always gives a tuple
        while True:
            picked: list[Any] = []  # flat: keeping the rows' own lists makes the garbage collector double the time
            for _, cells in itertools.islice(rows, CHUNK):
                picked += pick(cells)
            if not picked:
                return
            yield [picked[column :: len(places) + 1] for column in range(len(places))]

    def locate(self, row: int) -> str:
        line, _ = next(itertools.islice(self.rows(), row, None))
        return self.show_line(line)

    def show_line(self, line: int) -> str:
        return f"{self.path}, {self.row_name} {line}"

    def fault(self, line: int, message: str) -> ConfigError:
        return ConfigError(f"{self.show_line(line)}: {message}")


class ListedTable(Table):
    """Rows that are at hand."""

    def __init__(self, path: str, names: Sequence[str], rows: Iterable[Row]) -> None:
        self.path = path
        self._rows = list(rows)
        self.name_columns(names)

    def rows(self) -> Iterator[Row]:
        return iter(self._rows)


def trimmed(cells: Iterable[Any]) -> list[str]:
    """A row as text, without the empty cells at its end."""
    texts = ["" if cell is None else str(cell).strip() for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return texts


def find_header(rows: list[list[str]], options: SourceOptions) -> int | None:
    """Which of the first rows it is. Those above it are titles."""
    labels: Sequence[str | bool | None]
    if isinstance(options.label_column, list):
        labels = options.label_column
    else:
        labels = [options.label_column]
    expected = {bare(name) for name in (options.image_column, *labels) if name and not name.isdigit()}
    first_data = next((place for place, row in enumerate(rows) if any(map(NAMES_IMAGE.search, row))), None)
    scores = {}
    for place, row in enumerate(rows[: min(30, len(rows) if first_data is None else first_data)]):
        names = set(map(bare, row))
        if not _NUMBER.fullmatch(row[0]) and names & (expected | set(PATH_NAMES)):
            scores[place] = bool(names & expected), bool(names & set(LABEL_NAMES)), len(row), -place
    if scores:
        return max(scores, key=scores.__getitem__)
    return _header_of_unknown_names(rows, first_data)


def _header_of_unknown_names(rows: list[list[str]], first_data: int | None) -> int | None:
    """The first full row is a header if it is unlike the rows below it."""
    width = collections.Counter(map(len, rows)).most_common(1)[0][0]
    place = next(place for place, row in enumerate(rows) if len(row) >= width)
    if first_data and len(rows[first_data - 1]) >= width:
        place = max(place, first_data - 1)
    row = rows[place]
    below = rows[place + 1 :]
    comes_again = {cell for other in below for cell in other} & set(filter(None, row))
    looks_like_data = any(_NUMBER.fullmatch(cell) or re.search(r"[/\\]|\.\w{3,4}\Z", cell) for cell in row)
    if not below or comes_again or looks_like_data:
        return None
    ids_have_digits = all(re.search(r"\d", other[0]) for other in below) and not re.search(r"\d", row[0])
    names_a_label = set(map(bare, row)) & set(LABEL_NAMES)
    if first_data is not None or ids_have_digits or names_a_label:
        return place
    return None
