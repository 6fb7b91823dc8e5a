"""A table's text, which may be read several times."""

import contextlib
import os
from collections.abc import Iterator
from typing import TextIO

from ..base.errors import ConfigError
from ..files.local import LocalFiles
from ..files.text import as_text, numbered_lines, wrong_encoding
from . import tables

_MOST_BYTES = 2**32
_LONGEST_LINE = 2**20


class TextFile:
    """A text file that is within the limits of a table, and that stays as it was."""

    def __init__(self, files: LocalFiles, path: str, encoding: str | None) -> None:
        self.path = path
        self._files = files
        self._encoding = encoding
        self._stamp = files.stamp(path)
        with files.open(path) as file:
            if file.seek(0, os.SEEK_END) > _MOST_BYTES:
                raise ConfigError(f"{path} is over the limit of 4 GiB for a table. Leave out columns, or divide it.")
        self._check_lines()

    def _check_lines(self) -> None:
        lines = 0
        with self.opened() as text:
            while block := text.read(_LONGEST_LINE):
                if "\0" in block:  # as UTF-16 has between the letters
                    raise wrong_encoding(self.path, self._encoding)
                if "\n" not in block and len(block) == _LONGEST_LINE:
                    raise ConfigError(
                        f"{self.path}, line {lines + 1}: it is over the limit of 1 MiB. Give a row a line."
                    )
                lines += block.count("\n")
                if lines > tables.MOST_ROWS + 1:
                    raise ConfigError(f"{self.path} is over the limit of {tables.MOST_ROWS:,} rows. Divide it.")

    @contextlib.contextmanager
    def opened(self) -> Iterator[TextIO]:
        if self._files.stamp(self.path) != self._stamp:
            raise ConfigError(f"{self.path} has changed since it was opened. Make the dataset again.")
        with as_text(self._files.open(self.path), self.path, self._encoding) as text:
            yield text

    def lines(self) -> Iterator[tuple[int, str]]:
        with self.opened() as text:
            yield from numbered_lines(text)
