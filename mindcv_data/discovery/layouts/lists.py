"""Reads a list of images. A path is shortened only where it does not exist, as one from another machine does not."""

import functools
import os
from collections.abc import Iterator

from ...base import checks
from ...base.errors import DatasetNotFoundError, listing
from ...columns.class_map import nfc
from ...files.base import is_hidden
from ...files.local import LocalFiles
from ...formats.annotated_files import read_lines
from ...formats.listing import is_image_name
from ...formats.request import Request
from .folders import stem


class Listings:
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


def listed_images(request: Request, listed: str, usual_folder: str, listings: Listings) -> Iterator[str]:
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
        written, _, name = tidy(line).rpartition("/")
        exact, shortened = places(written)
        key = stem(name) if is_image_name(name) else nfc(name)

        def found_in(folder: str) -> list[str]:
            names = listings.images(folder).get(key, [])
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


def tidy(path: str) -> str:
    return os.path.expanduser(path.strip().replace("\\", "/"))
