"""CSV, TSV and lists of `path label`, however they were saved."""

import collections
import contextlib
import csv
import itertools
import re
from collections.abc import Iterator

from ..base.errors import ConfigError
from .column_names import IMAGE_SUFFIX, PATH_NAMES, bare
from .json_lines import JsonLines
from .records import Format
from .request import Request, SourceOptions
from .tables import HEAD_ROWS, Row, Table, find_header, trimmed
from .text_files import TextFile

_LISTED = re.compile(rf'"?(.*?{IMAGE_SUFFIX})"?\s+(.*)')


class Delimited(Table):
    """Cells that are parted by a comma, a tab, `;` or `|`."""

    is_typed = False

    def __init__(self, file: TextFile, delimiter: str, options: SourceOptions) -> None:
        self.path = file.path
        self._file = file
        self._delimiter = delimiter
        first = [trimmed(cells) for _, cells in itertools.islice(self._cells(), HEAD_ROWS)]
        if not first:
            raise ConfigError(f"{self.path} has only empty cells. Give a table with a row for each image.")
        header = find_header(first, options)
        self.has_header = header is not None
        self._skipped = 0 if header is None else header + 1
        if header is None:
            names = [str(number + 1) for number in range(max(map(len, first)))]
        else:
            names = first[header]
        self._width = len(names)
        self.name_columns(names)

    def rows(self) -> Iterator[Row]:
        width = self._width
        for line, cells in itertools.islice(self._cells(), self._skipped, None):
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    message = f"it has {len(cells)} cells, and the table {width} columns."
                    raise self.fault(line, f"{message} Put a cell that holds {self._delimiter!r} in quotes.")
                cells = (cells + [""] * width)[:width]
            yield line, cells

    def _cells(self) -> Iterator[tuple[int, list[str]]]:
        with self._file.opened() as text:
            reader = csv.reader(text, delimiter=self._delimiter, skipinitialspace=True)
            line = 1
            try:
                for cells in reader:
                    if reader.line_num > line and (cell := next(filter(_has_swallowed_rows, cells), None)):
                        raise csv.Error(f"a quote is left open in {cell.splitlines()[0]!r}")
                    if cells and (cells[0].strip() or "".join(cells).strip()):
                        yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                raise self.fault(line, f"{error}. Check the quotes from there on.") from None


class PathList(Delimited):
    """A path and then its label, which is all the rest of the line. `#` starts a comment."""

    def __init__(self, file: TextFile, options: SourceOptions) -> None:
        super().__init__(file, " ", options)

    def _cells(self) -> Iterator[tuple[int, list[str]]]:
        for line, text in self._file.lines():
            if listed := _LISTED.fullmatch(text):
                yield line, list(listed.groups())
            elif text[0] != "#":
                yield line, text.split(None, 1)


class AttributeList(Table):
    """CelebA's: a count, a line of attributes' names, and then a path with a 1 or -1 for each."""

    is_typed = False

    def __init__(self, file: TextFile, names: list[str]) -> None:
        self.path = file.path
        self._file = file
        self._width = 1 + len(names)
        self.name_columns(["filename", *names])

    def rows(self) -> Iterator[Row]:
        for line, text in itertools.islice(self._file.lines(), 2, None):
            if len(cells := text.split()) != self._width:
                raise self.fault(line, f"it has {len(cells)} cells, and the table {self._width} columns. Mend it.")
            yield line, cells


def _has_swallowed_rows(cell: str) -> bool:
    """A cell may hold a line break, but one that runs on to the end of the file ends in it, or holds file names."""
    rest = cell.partition("\n")[2]
    return rest.endswith("\n") or bool(re.search(IMAGE_SUFFIX + "[,;\t|]", rest))


def _find_delimiter(head: list[str]) -> str | None:
    """The one that cuts the most lines into equally many cells. None for a list of `path label`."""
    scores = {}
    for delimiter in "\t;,|":
        with contextlib.suppress(csv.Error):
            rows = [next(csv.reader([text], delimiter=delimiter, skipinitialspace=True)) for text in head]
            # `a.jpg 1,2` is a list's line, and `a.jpg;1,5` is not cut at the comma.
            rows = [row for row in rows if len(row) > 1 and not re.search(IMAGE_SUFFIX + r"[\s;,]\s*\S", row[0])]
            has_header = any(bare(cell) in PATH_NAMES for row in rows for cell in row)
            if widths := collections.Counter(map(len, rows)).most_common(1):
                scores[delimiter] = has_header, widths[0][1]
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)
    has_header, lines = scores[best]
    if has_header or 2 * lines >= len(head):
        return best
    return None


def open_text_table(path: str, request: Request) -> Table:
    file = TextFile(request.disk, path, request.options.encoding)
    head = [text for _, text in itertools.islice(file.lines(), HEAD_ROWS)]
    if not head:
        raise ConfigError(f"{path} is empty. Give a table with a row for each image.")
    if re.match(r'\{\s*"|\[\s*\{', head[0]):
        return JsonLines(file)
    if delimiter := _find_delimiter(head):
        return Delimited(file, delimiter, request.options)
    words = [text.split() for text in head[:3]]
    if len(words) == 3 and head[0].isdecimal() and len(words[2]) == len(words[1]) + 1 > 2:
        return AttributeList(file, words[1])
    return PathList(file, request.options)


FORMAT = Format("csv", re.compile(r"\.(csv|tsv|txt)$", re.IGNORECASE), open_table=open_text_table)
