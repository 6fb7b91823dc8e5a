"""Reads captions. A sample may have several."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...base import checks
from ...base.errors import UnreadableImageError
from ...files.text import codec_of, wrong_encoding
from ...files.texts import SEPARATOR, Texts
from ..base import digest
from ..schema import TEXT_COLUMN
from .source import Annotations

_NO_CAPTION = "it has no caption"
_MOST_CHARACTERS = 2**16  # a batch pads every caption to its longest, at four bytes a character
_SURROGATE = re.compile("[\ud800-\udfff]")


def captions_in(value: Any) -> tuple[str, ...]:
    """A plain value as its captions that are not blank. A ValueError says what it should have been."""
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


class ListedCaptions(Annotations):
    """Captions that are all at hand, as a table's are."""

    column = TEXT_COLUMN

    def __init__(self, captions: Iterable[Sequence[str]]) -> None:
        """Takes each sample's."""
        counts = []

        def counted() -> Iterable[Sequence[str]]:
            for own in captions:
                counts.append(len(own))
                yield own

        self._texts = Texts(itertools.chain.from_iterable(counted()))
        self._starts = np.cumsum([0, *counts])

    def read(self, index: int, image: np.ndarray, stored: Any) -> tuple[str, ...]:
        places = range(self._starts[index], self._starts[index + 1])
        if not places:
            raise UnreadableImageError(_NO_CAPTION)
        return tuple(self._texts[place] for place in places)

    def digest(self) -> str:
        return digest(self._starts, *(ascii(joined).encode() for joined in self._texts.joined))


class StoredCaptions(Annotations):
    """Captions that come with their images: as plain values, or as a text file's bytes."""

    column = TEXT_COLUMN

    def __init__(self, encoding: str | None = None) -> None:
        self._encoding = encoding

    def read(self, index: int, image: np.ndarray, stored: Any) -> tuple[str, ...]:
        if isinstance(stored, UnreadableImageError):
            raise UnreadableImageError(_NO_CAPTION)
        try:
            if isinstance(stored, np.ndarray) and stored.dtype == np.uint8:
                stored = stored.tobytes().decode(*codec_of(self._encoding))
            captions = captions_in(stored)
        except UnicodeError:
            raise UnreadableImageError(str(wrong_encoding("its caption", self._encoding)).rstrip(".")) from None
        except ValueError as error:
            raise UnreadableImageError(f"it has {error}") from None
        if not captions:
            raise UnreadableImageError(_NO_CAPTION)
        return captions
