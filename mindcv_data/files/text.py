"""Turns a user's text file into text."""

import codecs
import contextlib
import io
from collections.abc import Iterator
from typing import BinaryIO, TextIO

from ..base import checks
from ..base.errors import ConfigError


def check_encoding(name: str, value: object) -> str:
    """A codec's name. As in PYTHONIOENCODING, an error handler may follow a colon."""
    codec, _, errors = str(value).partition(":")
    try:
        io.TextIOWrapper(io.BytesIO(), codec)
        codecs.lookup_error(errors or "strict")
    except (LookupError, ValueError):
        raise checks.refuse(name, value, "a text encoding, such as 'gbk', 'cp1252' or 'utf-16'") from None
    return str(value)


def codec_of(encoding: str | None) -> tuple[str, str]:
    """The codec and the error handler. UTF-8 is the default, and may start with a byte-order mark."""
    codec, _, errors = (encoding or "utf-8").partition(":")
    is_utf8 = codecs.lookup(codec).name == "utf-8"
    return "utf-8-sig" if is_utf8 else codec, errors or "strict"


def wrong_encoding(what: str, encoding: str | None) -> ConfigError:
    return ConfigError(
        f"{what} is not {encoding or 'UTF-8'} text. Pass its encoding, such as encoding='gbk' from Chinese Windows, "
        "'cp1252' from Western Windows, or 'utf-16' (in YAML, text_encoding)."
    )


@contextlib.contextmanager
def as_text(file: BinaryIO, path: str, encoding: str | None) -> Iterator[TextIO]:
    try:
        with io.TextIOWrapper(file, *codec_of(encoding)) as text:
            yield text
    except UnicodeError:
        raise wrong_encoding(path, encoding) from None


def numbered_lines(text: TextIO) -> Iterator[tuple[int, str]]:
    """Those that are not blank, trimmed, each with its number."""
    for number, line in enumerate(text, 1):
        if trimmed := line.strip():
            yield number, trimmed
