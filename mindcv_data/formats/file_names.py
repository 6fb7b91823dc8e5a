"""Compares the paths that files list, however they are written."""

import posixpath
import re

import numpy as np
import xxhash

from ..columns.class_map import nfc
from ..files.texts import SEPARATOR
from .column_names import IMAGE_SUFFIX

_SUFFIXES = re.compile(IMAGE_SUFFIX + r"(?=\0|\Z)")


def tidy_path(text: str, normalise: bool = True) -> str:
    text = nfc(text.replace("\\", "/"))
    return posixpath.normpath(text) if normalise else text


def stem_hashes(paths: list[str]) -> np.ndarray:
    """Equal for all paths that could name one file, and for some more."""
    joined = without_suffixes(tidy_path(SEPARATOR.join(paths), normalise=False)).encode(errors="surrogatepass")
    stems = [path[path.rfind(b"/") + 1 :] for path in joined.split(SEPARATOR.encode())]
    return np.fromiter(map(xxhash.xxh3_64_intdigest, stems), np.uint64, len(stems))


def without_suffixes(joined: str) -> str:
    last = joined[joined.rfind(".") :]
    if _SUFFIXES.fullmatch(last) and joined.count(last + SEPARATOR) == joined.count(SEPARATOR):  # usual, and faster
        return joined.removesuffix(last).replace(last + SEPARATOR, SEPARATOR)
    return _SUFFIXES.sub("", joined)
