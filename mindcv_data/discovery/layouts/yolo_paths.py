"""Follows the paths that a YOLO set states. One is shortened only where it does not exist, as from another machine."""

import functools
import os
from collections.abc import Iterator
from string import digits

from ...base import checks
from ...base.errors import DatasetNotFoundError, listing
from ...base.split_names import split_kind, split_spellings
from ...columns.class_map import nfc
from ...files.base import is_hidden
from ...files.local import LocalFiles
from ...formats.annotated_files import read_lines
from ...formats.listing import is_image_name
from ...formats.request import Request
from ...formats.yolo_settings import Settings
from .folders import stem


class Folders:
    """Lists each folder once, so that no line of a list costs a `stat`."""

    def __init__(self, files: LocalFiles) -> None:
        self._files = files
        self._names: dict[str, list[str]] = {}
        self._images: dict[str, dict[str, list[str]]] = {}

    def names(self, folder: str) -> list[str]:
        """The visible entries. A folder that is not there has none."""
        if folder not in self._names:
            entries = self._files.entries(folder) if self._files.is_folder(folder) else ()
            self._names[folder] = sorted(entry.name for entry in entries if not is_hidden(entry.name))
        return self._names[folder]

    def images(self, folder: str) -> dict[str, list[str]]:
        """The images by their stems."""
        if folder not in self._images:
            self._images[folder] = {}
            for name in filter(is_image_name, self.names(folder)):
                self._images[folder].setdefault(stem(name), []).append(name)
        return self._images[folder]


def stated_path(request: Request, settings: Settings, written: str) -> str | None:
    """The folder or list that a split's key names. None if there is none."""
    root = request.root
    own = os.path.dirname(settings.path)
    bases = [own, root] if own.startswith(os.path.join(root, "")) else [root, own]
    if top := settings.text("path"):
        # Ultralytics starts it at a folder of all datasets, which is unknown here, and so the root comes before those.
        guessed = [os.path.join(base, _tidy(top)) for base in (os.path.dirname(root), os.getcwd())]
        bases = [*(os.path.join(base, _tidy(top)) for base in bases), *bases, *guessed]
    elif settings.is_mindyolos:  # whose paths start where it is run
        bases.append(os.getcwd())

    def exists(path: str) -> bool:
        return request.disk.is_folder(path) or request.disk.is_file(path)

    as_written = (os.path.normpath(os.path.join(base, _tidy(written))) for base in bases)
    if path := next(filter(exists, as_written), None):
        return path
    shortened = list(_shortened(request, _tidy(written)))
    fitting = list(filter(exists, shortened)) or [one for path in shortened for one in filter(exists, _respelt(path))]
    return fitting[0] if len(fitting) == 1 else None


def listed_images(request: Request, listed: str, usual_folder: str, folders: Folders) -> Iterator[str]:
    """The whole path of each image that a list names. A bare name is one in `usual_folder`."""

    @functools.cache
    def places(written: str) -> tuple[list[str], list[str]]:
        """The folders that a line's own may be: as it is written, and shortened."""
        bases = [os.path.dirname(listed), request.root]
        if not written:
            return [usual_folder, *bases], []
        if written.partition("/")[0] != ".":  # which would say that it starts at the list
            bases += [os.getcwd(), usual_folder]
        exact = [os.path.normpath(os.path.join(base, written)) for base in bases]
        if any(map(request.disk.is_folder, exact)):
            return exact, []
        parts = [part for part in written.split("/") if part not in ("", ".", "..")]
        endings = ["/".join(parts[start:]) for start in range(len(parts) + 1)]
        shortened = (os.path.join(top, ending) for top in (request.root, usual_folder) for ending in endings)
        return exact, list(dict.fromkeys(map(os.path.normpath, shortened)))

    def images_for(line: str) -> list[str]:
        written, _, name = _tidy(line).rpartition("/")
        exact, shortened = places(written)
        key = stem(name) if is_image_name(name) else nfc(name)

        def found_in(folder: str) -> list[str]:
            names = folders.images(folder).get(key, [])
            return [os.path.join(folder, own) for own in ([name] if name in names else names)]

        return next(filter(None, map(found_in, exact)), None) or [path for one in shortened for path in found_in(one)]

    for number, line in read_lines(request, listed):
        found = images_for(line) or images_for(line.split()[0])
        where = f"{listed}, line {number}, has {checks.brief(line)}" if len(found) != 1 else ""
        if not found:
            raise DatasetNotFoundError(f"{where}, and there is no such image. Restore it, or remove the line.")
        if len(found) > 1:
            raise DatasetNotFoundError(f"{where}, and it may be {listing(found, 3)}. Write its whole path.")
        yield found[0]


def _respelt(path: str) -> list[str]:
    """`val/images` for `valid/images`, and so on for the split's other names."""
    parent, name = os.path.split(path)
    above, split = os.path.split(parent)
    return [os.path.join(above, word, name) for word in split_spellings(split)[1:]]


def _tidy(path: str) -> str:
    return os.path.expanduser(path.strip().replace("\\", "/"))


def _shortened(request: Request, written: str) -> Iterator[str]:
    """The path under the root with its first folders left off, as far as those do not say which data it is."""
    parts = [part for part in written.split("/") if part not in ("", ".", "..")]
    is_foreign = written.startswith(("/", "..")) or ":" in written
    for start in range(len(parts)):
        dropped = parts[start - 1] if start else ""
        is_own_name = dropped == os.path.basename(request.root)
        if not is_own_name and dropped:
            is_here = request.disk.is_folder(os.path.join(request.root, dropped))
            is_last_folder = start == len(parts) - 1 and "." not in parts[-1]
            if is_here or split_kind(dropped.rstrip(digits)) or (is_last_folder and not is_foreign):
                continue
        yield os.path.join(request.root, *parts[start:])
