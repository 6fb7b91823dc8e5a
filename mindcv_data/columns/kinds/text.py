"""Captions. A sample may have several."""

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...base import checks
from ...base.errors import ConfigError, UnreadableImageError
from ...files.text import codec_of, wrong_encoding
from ...files.texts import SEPARATOR, Texts
from ...steps.base import Size
from ..digests import digest
from ..kind import Annotation, Arrays, Choose, NameOf
from ..labels.cells import listed_in
from ..options import AnnotationOptions
from ..reading import ColumnReader, ListedCells, Stored

_NO_CAPTION = "it has no caption"
_MOST_CHARACTERS = 2**16  # a batch pads every caption to its longest, at four bytes a character
_LIST_OF_TEXTS = re.compile(r"""\s*\[\s*["']""")  # as pandas writes a list into a CSV
_PREVIEW_WIDTH = 36
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Text(Annotation):
    """A sample's value is a tuple of its captions, and a row's is one of them."""

    dtype: str = "str"

    name = "text"
    summary = "captions"
    has_one_truth = False
    usual_names = ("caption", "captions", "text", "txt", "sentences", "sentence", "title", "description", "comment")
    suffixes = ("txt", "caption")
    encoding = "json"

    @classmethod
    def reader(cls, stored: Stored, options: AnnotationOptions) -> ColumnReader:
        if stored.cells is None:
            return StoredCaptions(options.encoding)
        return ListedCaptions(stored.cells)

    def untouched(self, column: str, value: tuple[str, ...]) -> Arrays:
        return {column: list(value)}

    def digest(self, value: tuple[str, ...]) -> str:
        return digest(ascii(value).encode())

    def start(self, value: tuple[str, ...], choose: Choose) -> str:
        return value[choose(len(value))]

    def empty(self, rows: int) -> np.ndarray:
        return np.empty(rows, object)

    def encode(self, value: tuple[str, ...]) -> bytes:
        return json.dumps(value).encode()

    def decode(self, stored: Any, size: Size | None) -> tuple[str, ...]:
        return _read_captions(stored, None)

    def describe(self, label: np.ndarray, name_of: NameOf) -> list[str]:
        return textwrap.wrap(str(label), _PREVIEW_WIDTH, max_lines=3, placeholder="...")


def captions_in(value: Any) -> tuple[str, ...]:
    """A plain value as its captions that are not blank. A ValueError says what it should have been."""
    value = value.tolist() if hasattr(value, "tolist") else value
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | int | float | None) for item in items):
        raise ValueError(f"the caption {checks.brief(value)}: give a text, or a list of them")
    texts = (str(item).strip() for item in items if item is not None and item == item)  # NaN is a gap
    return tuple(_checked(text).replace(SEPARATOR, " ") for text in texts if text)


def _checked(text: str) -> str:
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"a caption of {len(text):,} characters, over the limit of {_MOST_CHARACTERS:,}. Shorten it")
    if not text.isascii() and (found := _SURROGATE.search(text)):
        raise ValueError(
            f"the caption {checks.brief(text)}, in which {found[0]!a} is only half of a character, as when an emoji "
            "is cut in two. Remove it"
        )
    return text


class ListedCaptions(ColumnReader):
    """Captions that are all at hand, as a table's are."""

    kind = Text()

    def __init__(self, cells: ListedCells) -> None:
        counts = []

        def captions_of(row: int) -> tuple[str, ...]:
            value = cells.values[row]
            try:
                return captions_in(
                    listed_in(value) if isinstance(value, str) and _LIST_OF_TEXTS.match(value) else value
                )
            except ValueError as error:
                raise ConfigError(f"{cells.locate(row)} has {error}.") from None

        def all_captions() -> Iterator[str]:
            for rows in cells.rows:
                own = [caption for row in rows for caption in captions_of(row)]
                counts.append(len(own))
                yield from own

        self._texts = Texts(all_captions())
        self._starts = np.cumsum([0, *counts])

    def read(self, index: int, image: np.ndarray, stored: Any) -> tuple[str, ...]:
        places = range(self._starts[index], self._starts[index + 1])
        if not places:
            raise UnreadableImageError(_NO_CAPTION)
        return tuple(self._texts[place] for place in places)

    def digest(self) -> str:
        return digest(self._starts, *(ascii(joined).encode() for joined in self._texts.joined))


class StoredCaptions(ColumnReader):
    """Captions that come with their images: as plain values, or as a text file's bytes."""

    kind = Text()

    def __init__(self, encoding: str | None = None) -> None:
        self._encoding = encoding

    def read(self, index: int, image: np.ndarray, stored: Any) -> tuple[str, ...]:
        return _read_captions(stored, self._encoding)


def _read_captions(stored: Any, encoding: str | None) -> tuple[str, ...]:
    if isinstance(stored, UnreadableImageError):
        raise UnreadableImageError(_NO_CAPTION)
    try:
        if isinstance(stored, np.ndarray) and stored.dtype == np.uint8:
            stored = stored.tobytes().decode(*codec_of(encoding))
        captions = captions_in(stored)
    except UnicodeError:
        raise UnreadableImageError(str(wrong_encoding("its caption", encoding)).rstrip(".")) from None
    except ValueError as error:
        raise UnreadableImageError(f"it has {error}") from None
    if not captions:
        raise UnreadableImageError(_NO_CAPTION)
    return captions
