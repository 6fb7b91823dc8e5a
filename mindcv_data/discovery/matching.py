"""Find the file that each row names. Folders are listed and joined with the rows by hash, so no row costs a `stat`."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..base.errors import DatasetNotFoundError, listing
from ..base.split_names import split_in_name
from ..columns.class_map import nfc
from ..files.local import LocalFiles
from ..files.texts import CHUNK, SEPARATOR, Texts
from ..formats import is_table_name
from ..formats.column_names import NAMES_IMAGE
from ..formats.file_names import tidy_path, without_suffixes
from ..formats.listing import archives, class_places, subfolders
from ..formats.scan import Scan
from ..images.formats import IMAGE_SUFFIXES
from .splits.folders import IMAGE_FOLDERS, unwrapped

MISSING = -1
AMBIGUOUS = -2
_FOLDERS = re.compile(r"(?<![^\0])[^\0]*/")
_PROBED_SUFFIXES = ["", *(f".{spell(suffix)}" for suffix in sorted(IMAGE_SUFFIXES) for spell in (str, str.upper))]
_PROBES = 8
_MOST_GUESSED_FOLDERS = 50
_JOINED_AT_ONCE = 2**20


class Wanted:
    """The paths that the rows give: their hashes, their folders, and a few to try."""

    def __init__(self) -> None:
        self._hashes: list[np.ndarray] = []
        self.folders: set[str] = set()
        self.probes: list[str] = []

    def add(self, cells: list[str]) -> None:
        if not cells:
            return
        joined = tidy_path(SEPARATOR.join(cells), normalise=False)
        paths = joined.split(SEPARATOR)
        if "./" in joined or "//" in joined:
            paths = list(map(posixpath.normpath, paths))
        self.folders |= {path.rpartition("/")[0] for path in paths} if "/" in joined else {""}
        self.probes += paths[: _PROBES - len(self.probes)]
        self._hashes.append(_hashes(paths))

    def hashes(self) -> np.ndarray:
        self._hashes = [np.concatenate(self._hashes)]
        return self._hashes[0]


def _hashes(texts: list[str]) -> np.ndarray:
    return np.fromiter(map(hash, texts), np.int64, len(texts))


class Matches(NamedTuple):
    """The file that each row names."""

    base: str
    names: Texts  # files under the base
    found: np.ndarray  # for each row its place in `names`, or MISSING or AMBIGUOUS

    def are_under(self, is_under: Callable[[str], bool]) -> np.ndarray:
        """Asks `is_under` about the whole path of each row's file."""
        base = os.path.join(self.base, "")
        answers = (is_under(name if name[0] == "/" else base + name) for name in self.names)
        return np.fromiter(answers, bool, len(self.names))[self.found]

    def alike(self, path: str) -> list[str]:
        """Files whose names differ from this only in folder, case, suffix or leading zeros."""
        stem = _loose(path)
        chunks = (joined.split(SEPARATOR) for joined in self.names.joined if stem in nfc(joined).lower())
        return [name for chunk in chunks for name in chunk if stem in nfc(name).lower() and _loose(name) == stem]


def _loose(path: str) -> str:
    return NAMES_IMAGE.sub("", nfc(posixpath.basename(path))).lower().removesuffix(".0").lstrip("0")


def match_files(
    files: LocalFiles, wanted: Wanted, near: Sequence[str], tops: Sequence[str], kind: str | None
) -> Matches:
    """The paths may start at a split's folder (`near`), at one of `tops`, or at a folder in the first of those.

    Bare names that are not all in one folder are looked for at any depth.
    """
    base = _choose_base(files, wanted.probes, near, tops, kind)
    names = Texts(_listed(files, base, wanted.folders))
    direct = Matches(base, names, _join(wanted, names, by_name=False))
    if wanted.folders == {""} and MISSING in direct.found:
        for top in dict.fromkeys([*near[:1], tops[0]] if kind is None or not near else near):
            names = Texts(_walked(files, top, kind))
            deep = Matches(top, names, _join(wanted, names, by_name=True))
            if deep.found.min() >= 0:
                return deep
            lacking = np.count_nonzero(direct.found == MISSING)  # the error is told of the likelier place
            if lacking == len(direct.found) or np.count_nonzero(deep.found < 0) < lacking:
                direct = deep
    return direct


def _choose_base(
    files: LocalFiles, probes: list[str], near: Sequence[str], tops: Sequence[str], kind: str | None
) -> str:
    def hits(base: str) -> int:
        paths = [os.path.normpath(os.path.join(base, probe)) for probe in probes]
        return sum(any(files.is_file(path + suffix) for suffix in _PROBED_SUFFIXES) for path in paths)

    scores = {}
    for base in dict.fromkeys([*near, *tops]):
        scores[base] = hits(base)
        if scores[base] == len(probes):
            return base
    guesses = {base: hits(base) for base in _guesses(files, [*near, *tops][0], kind)}
    if max(guesses.values(), default=0) <= max(scores.values()):
        return max(scores, key=scores.__getitem__)
    best = [base for base in guesses if guesses[base] == max(guesses.values())]
    named = [base for base in best if kind and split_in_name(os.path.basename(files.archive_of(base) or base)) == kind]
    best = named or best
    best = [base for base in best if re.split("[^a-z]", os.path.basename(base).lower())[-1] in IMAGE_FOLDERS] or best
    if len(best) > 1:
        raise DatasetNotFoundError(
            f"{probes[0]!r} may be in {listing(best)}. Give the right folder as the root, or put it in the paths."
        )
    return best[0]


def _guesses(files: LocalFiles, top: str, kind: str | None) -> Iterator[str]:
    """Validation rows often name files of the training folder, but no other split's are borrowed."""
    folders = subfolders(files, top)
    packed = [name for name in archives(files, top) if not is_table_name(name.rpartition(".")[0])]
    packed = [name for name in packed if name.lower().endswith((".zip", ".tar")) and name[:-4] not in folders]
    names = [name for name in [*folders, *packed] if not kind or split_in_name(name) in (None, "train", kind)]
    for name in names if len(names) <= _MOST_GUESSED_FOLDERS else ():
        path = os.path.join(top, name)
        yield from dict.fromkeys([path, unwrapped(files, path)])
        if files.is_folder(doubled := os.path.join(path, name)):
            yield doubled


def _listed(files: LocalFiles, base: str, folders: Iterable[str]) -> Iterator[str]:
    for folder in folders:
        for spelling in dict.fromkeys([folder, unicodedata.normalize("NFD", folder)]):
            prefix = os.path.join(spelling, "")
            if files.is_folder(path := os.path.normpath(os.path.join(base, prefix))):
                yield from (prefix + entry.name for entry in files.entries(path) if not entry.is_dir())
                break


def _walked(files: LocalFiles, top: str, kind: str | None) -> Iterator[str]:
    yield from _listed(files, top, [""])
    for name, path in class_places(files, top).items():
        if not kind or split_in_name(name) in (None, "train", kind):
            found = Scan(files, top, {}).files_under(path)
            yield from (f"{os.path.basename(path)}/{file}" for file in found)


def _join(paths: Wanted, names: Texts, by_name: bool) -> np.ndarray:
    """A row's path is a file's own, or else that without its suffix."""
    wanted = paths.hashes()
    are_stems = not any(map(NAMES_IMAGE.search, paths.probes))
    found = np.full(len(wanted), MISSING, np.int32)
    for without_suffix in (are_stems, not are_stems):
        if not len(names) or MISSING not in found:
            break
        keys = np.empty(len(names), np.int64)
        for number, joined in enumerate(names.joined):
            joined = _FOLDERS.sub("", joined) if by_name else joined
            joined = without_suffixes(joined) if without_suffix else joined
            keys[number * CHUNK : (number + 1) * CHUNK] = _hashes(nfc(joined).split(SEPARATOR))
        order = np.argsort(keys).astype(np.int32)
        keys = keys[order]
        for start in range(0, len(wanted), _JOINED_AT_ONCE):
            rows = start + np.flatnonzero(found[start : start + _JOINED_AT_ONCE] == MISSING)
            rows = rows[np.argsort(wanted[rows])]  # a search in order stays in the processor's cache
            at = np.minimum(np.searchsorted(keys, wanted[rows]), len(keys) - 1)
            twice = (at + 1 < len(keys)) & (keys[np.minimum(at + 1, len(keys) - 1)] == wanted[rows])
            found[rows] = np.where(keys[at] != wanted[rows], MISSING, np.where(twice, AMBIGUOUS, order[at]))
    return found
