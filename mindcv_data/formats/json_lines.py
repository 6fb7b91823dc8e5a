"""JSON Lines: an object a line."""

import itertools
import json
import re
from collections.abc import Iterator

from .records import Format
from .request import Request
from .tables import HEAD_ROWS, Row, Table
from .text_files import TextFile


class JsonLines(Table):
    """The columns are the keys of the first objects."""

    def __init__(self, file: TextFile) -> None:
        self.path = file.path
        self._file = file
        first = itertools.islice(self._objects(), HEAD_ROWS)
        self._keys = list(dict.fromkeys(key for _, found in first for key in found))
        self.name_columns(self._keys)

    def rows(self) -> Iterator[Row]:
        for line, found in self._objects():
            yield line, [found.get(key) for key in self._keys]

    def _objects(self) -> Iterator[tuple[int, dict[str, object]]]:
        decode = json.JSONDecoder(object_pairs_hook=_without_repeats).decode
        for line, text in self._file.lines():
            try:
                found = decode(text)
                if not isinstance(found, dict):
                    raise ValueError(f"it is a {type(found).__name__}")
            except (ValueError, RecursionError) as error:
                why = getattr(error, "msg", error)
                raise self.fault(line, f"this is not one JSON object ({why}). Write an object a line.") from None
            yield line, found


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("a key comes twice")
    return found


def _open(path: str, request: Request) -> JsonLines:
    return JsonLines(TextFile(request.disk, path, request.options.encoding))


FORMAT = Format("jsonl", re.compile(r"\.(jsonl|ndjson|json)$", re.IGNORECASE), open_table=_open)
