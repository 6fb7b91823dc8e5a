"""A table as rows of text, from CSV, TSV, JSON Lines or a list of `path label`, however it was saved."""

import collections
import contextlib
import csv
import io
import itertools
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

from ...errors import ConfigError
from ..scan import READABLE_SUFFIXES
from ..tree import Tree
from .names import IMAGE_NAMES, LABEL_NAMES, bare

MOST_ROWS, _MOST_BYTES, _MOST_LINE_BYTES = 30_000_000, 2**32, 2**20
_HEAD_LINES = 200
SUFFIX_PATTERN = rf"\.(?i:{'|'.join(sorted(READABLE_SUFFIXES))})"
NAMES_IMAGE = re.compile(SUFFIX_PATTERN + r"\s*\Z")
_LISTED = re.compile(rf'"?(.*?{SUFFIX_PATTERN})"?\s+(.*)')
_NUMBER = re.compile(r"[-+]?[\d.,]+")

Row = tuple[int, list[str]]  # its line, and a cell for each column


class Table(ABC):
    path: str
    names: list[str]  # of the columns; their numbers from 1 where it has no header
    has_header = True

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """From the start each time, without the empty ones."""

    def fault(self, line: int, message: str) -> ConfigError:
        return ConfigError(f"{self.path}, line {line}: {message}")


class ListedTable(Table):
    """Rows that a public set's own files were turned into."""

    def __init__(self, path: str, names: list[str], rows: Iterable[Row]) -> None:
        self.path, self.names, self._rows = path, names, list(rows)

    def rows(self) -> Iterator[Row]:
        return iter(self._rows)


class TextFile:
    def __init__(self, tree: Tree, path: str) -> None:
        self.path, self._tree, self._stamp = path, tree, tree.stamp(path)
        with tree.open(path) as file:
            if file.seek(0, os.SEEK_END) > _MOST_BYTES:
                raise ConfigError(f"{path} is over the limit of 4 GiB for a table. Leave out columns, or divide it.")
            file.seek(0)
            lines = 0
            while block := file.read(_MOST_LINE_BYTES):
                if b"\0" in block:
                    raise self._not_utf8()
                ends = block.count(b"\n") or block.count(b"\r")
                if not ends and len(block) == _MOST_LINE_BYTES:
                    raise ConfigError(f"{path}, line {lines + 1}: it is over the limit of 1 MiB. Give a row a line.")
                if (lines := lines + ends) > MOST_ROWS + 1:
                    raise ConfigError(f"{path} is over the limit of {MOST_ROWS:,} rows. Divide it.")

    def _not_utf8(self) -> ConfigError:
        return ConfigError(f"{self.path} is not UTF-8 text. Save it as UTF-8: in a spreadsheet, as 'CSV UTF-8'.")

    @contextlib.contextmanager
    def lines(self) -> Iterator[Iterator[str]]:
        if self._tree.stamp(self.path) != self._stamp:
            raise ConfigError(f"{self.path} has changed since it was opened. Make the dataset again.")
        try:
            with io.TextIOWrapper(self._tree.open(self.path), "utf-8-sig") as text:
                yield text
        except UnicodeDecodeError:
            raise self._not_utf8() from None

    def numbered(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, trimmed."""
        with self.lines() as lines:
            yield from ((number, text) for number, line in enumerate(lines, 1) if (text := line.strip()))


def open_table(tree: Tree, path: str, *named: str | None) -> Table:
    """`named` are columns that the user expects, which help to find the header."""
    file = TextFile(tree, path)
    head = [text for _, text in itertools.islice(file.numbered(), _HEAD_LINES)]
    if not head:
        raise ConfigError(f"{path} is empty. Give a table with a row for each image.")
    if path.lower().endswith((".jsonl", ".ndjson", ".json")) or re.match(r'\{\s*"|\[\s*\{', head[0]):
        return _JsonLines(file)
    return _Delimited(file, head, {bare(name) for name in named if name})


class _JsonLines(Table):
    def __init__(self, file: TextFile) -> None:
        self.path, self._file = file.path, file
        first = itertools.islice(self._objects(), _HEAD_LINES)
        self.names = list(dict.fromkeys(name for _, found in first for name in found))

    def _objects(self) -> Iterator[tuple[int, dict[str, object]]]:
        decode = json.JSONDecoder(object_pairs_hook=_without_repeats).decode
        for line, text in self._file.numbered():
            try:
                found = decode(text)
                if not isinstance(found, dict):
                    raise ValueError(f"it is a {type(found).__name__}")
            except (ValueError, RecursionError) as error:
                why = getattr(error, "msg", error)
                raise self.fault(line, f"this is not one JSON object ({why}). Write an object a line.") from None
            yield line, found

    def rows(self) -> Iterator[Row]:
        for line, found in self._objects():
            yield line, [_as_text(found.get(name)) for name in self.names]


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key comes twice")
    return found


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value.replace("\0", "\\0")
    return "" if value is None else json.dumps(value) if isinstance(value, list | dict) else str(value)


class _Delimited(Table):
    def __init__(self, file: TextFile, head: list[str], named: set[str]) -> None:
        self.path, self._file = file.path, file
        self._delimiter = _find_delimiter(head)
        first = [(line, _trimmed(row)) for line, row in itertools.islice(self._cells(), _HEAD_LINES)]
        if not first:
            raise ConfigError(f"{self.path} has only empty cells. Give a table with a row for each image.")
        header = _find_header([row for _, row in first], named)
        self.has_header, self._skipped = header is not None, 0 if header is None else header + 1
        self.names = [str(number + 1) for number in range(max(len(row) for _, row in first))]
        if header is not None:
            self.names = first[header][1]

    def _cells(self) -> Iterator[Row]:
        if self._delimiter is None:
            for line, text in self._file.numbered():
                listed = _LISTED.fullmatch(text)
                if text[0] != "#" or listed:
                    yield line, list(listed.groups()) if listed else text.split(None, 1)
            return
        with self._file.lines() as lines:
            reader, last = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True), 0
            try:
                for row in reader:
                    line, last = last + 1, reader.line_num
                    if last > line and (cell := next(filter(_has_swallowed_rows, row), None)):
                        raise csv.Error(f"a quote is left open in {cell.splitlines()[0]!r}")
                    if row and (row[0].strip() or "".join(row).strip()):
                        yield line, row
            except csv.Error as error:
                raise self.fault(max(line if last else 1, 1), f"{error}. Check the quotes from there on.") from None

    def rows(self) -> Iterator[Row]:
        width = len(self.names)
        for line, row in itertools.islice(self._cells(), self._skipped, None):
            if len(row) != width:
                if "".join(row[width:]).strip():
                    message = f"it has {len(row)} cells, and the table {width} columns."
                    raise self.fault(line, f"{message} Put a cell that holds {self._delimiter or ' '!r} in quotes.")
                row = (row + [""] * width)[:width]
            yield line, row


def _has_swallowed_rows(cell: str) -> bool:
    """A cell may hold a line break, but one that runs on to the end of the file ends in it, or holds file names."""
    rest = cell.partition("\n")[2]
    return rest.endswith("\n") or bool(re.search(SUFFIX_PATTERN + "[,;\t|]", rest))


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while not cells[-1]:
        cells.pop()
    return cells


def _find_delimiter(head: list[str]) -> str | None:
    """The one that cuts the most lines into equally many cells. None for a list of `path label`."""
    scores = {}
    for delimiter in "\t;,|":
        with contextlib.suppress(csv.Error):
            rows = [next(csv.reader([text], delimiter=delimiter, skipinitialspace=True)) for text in head]
            # `a.jpg 1,2` is a list's line, and `a.jpg;1,5` is not cut at the comma.
            rows = [row for row in rows if len(row) > 1 and not re.search(SUFFIX_PATTERN + r"[\s;,]\s*\S", row[0])]
            headed = any(bare(cell) in IMAGE_NAMES for row in rows for cell in row)
            if widths := collections.Counter(map(len, rows)).most_common(1):
                scores[delimiter] = headed, widths[0][1]
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and (scores[best][0] or 2 * scores[best][1] >= len(head)) else None


def _find_header(rows: list[list[str]], named: set[str]) -> int | None:
    """Which row it is. Those above it are titles."""
    named = {name for name in named if not name.isdigit()}  # these count columns
    data = next((at for at, row in enumerate(rows) if any(map(NAMES_IMAGE.search, row))), None)
    scores = {}
    for at, row in enumerate(rows[: min(30, len(rows) if data is None else data)]):
        names = set(map(bare, row))
        if not any(map(_NUMBER.fullmatch, row[:1])) and (names & (named | {*IMAGE_NAMES})):
            scores[at] = bool(names & named), bool(names & {*LABEL_NAMES}), len(row), -at
    if scores:
        return max(scores, key=scores.__getitem__)
    # Unknown names: the first full row is a header if it is unlike the rows below it.
    width = collections.Counter(map(len, rows)).most_common(1)[0][0]
    at = next(at for at, row in enumerate(rows) if len(row) >= width)
    at = max(at, data - 1) if data and len(rows[data - 1]) >= width else at
    row, below = rows[at], rows[at + 1 :]
    repeated = {cell for other in below for cell in other} & set(filter(None, row))
    if not below or repeated or any(_NUMBER.fullmatch(cell) or re.search(r"[/\\]|\.\w{3,4}\Z", cell) for cell in row):
        return None
    counted = all(re.search(r"\d", other[0]) for other in below) and not re.search(r"\d", row[0])
    return at if data is not None or counted or set(map(bare, row)) & {*LABEL_NAMES} else None
