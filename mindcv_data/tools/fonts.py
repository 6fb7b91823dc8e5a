"""Draws text in any script for which the system has a font. Pillow's own font has little more than ASCII."""

import contextlib
import functools
import itertools
import os
from pathlib import Path

from PIL import ImageDraw, ImageFont

from ..base.errors import printable

_FONT_SUFFIXES = (".ttf", ".ttc", ".otf", ".otc")
_MACOS_FOLDERS = ("/System/Library/Fonts", "/Library/Fonts")
_NO_CHARACTER = "\U0010ffff"  # no font has it, so it shows what a font draws for a character that it lacks
_TRIAL_SIZE = 12
_PILLOWS_OWN = ""  # in place of a font's path


def can_draw(text: str) -> bool:
    """Whether some font has each character of the text."""
    return all(_path_of_font_with(character) is not None for character in printable(text))


def draw_text(
    pen: ImageDraw.ImageDraw, corner: tuple[float, float], text: str, colour: str | tuple[int, ...], size: int
) -> None:
    """Draws one line from its top left corner. A character that no font has is written as its escape."""
    shown = "".join(character if can_draw(character) else ascii(character)[1:-1] for character in printable(text))
    left, top = corner
    baseline = top + _font(_PILLOWS_OWN, size).getmetrics()[0]
    for path, characters in itertools.groupby(shown, _path_of_font_with):
        run = "".join(characters)
        font = _font(path, size)
        pen.text((left, baseline), run, colour, font, anchor="ls")
        left += font.getlength(run)


def _path_of_font_with(character: str) -> str | None:
    if character.isascii():
        return _PILLOWS_OWN
    return _first_font_with(character, _font_folders())


def _font_folders() -> tuple[str, ...]:
    """The folders in which the user and the system keep fonts."""
    own = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    shared = os.environ.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share"
    folders = [os.path.join(folder, "fonts") for folder in (own, *shared.split(":")) if folder]
    return *folders, os.path.expanduser("~/.fonts"), *_MACOS_FOLDERS


@functools.cache
def _first_font_with(character: str, folders: tuple[str, ...]) -> str | None:
    for path in (_PILLOWS_OWN, *_font_paths(folders)):
        with contextlib.suppress(OSError):  # a damaged font, or one with pictures of a fixed size
            font = _font(path, _TRIAL_SIZE)
            drawn = bytes(font.getmask(character))
            if drawn != bytes(font.getmask(_NO_CHARACTER)):
                return path
    return None


@functools.cache
def _font_paths(folders: tuple[str, ...]) -> list[str]:
    """The shortest names come first, since those of bold and slanted fonts have a word more."""
    files = (path for folder in folders for path in Path(folder).rglob("*"))
    fonts = [path for path in files if path.suffix.lower() in _FONT_SUFFIXES]
    return [str(path) for path in sorted(fonts, key=lambda path: (len(path.name), path))]


@functools.lru_cache(64)
def _font(path: str, size: int) -> ImageFont.FreeTypeFont:
    if path != _PILLOWS_OWN:
        return ImageFont.FreeTypeFont(path, size)
    font = ImageFont.load_default(size)
    assert isinstance(font, ImageFont.FreeTypeFont)
    return font
