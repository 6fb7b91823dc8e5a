"""Lists the images under some folders."""

import itertools
import os
from collections.abc import Collection, Mapping

import numpy as np

from ..base.errors import DataError, DatasetNotFoundError
from ..base.left_out import LeftOut
from ..columns.class_map import nfc
from ..files.archives import archive_stem
from ..files.base import Entry, is_hidden, suffix_of
from ..files.local import LocalFiles
from ..images.formats import IMAGE_SUFFIXES, UNREADABLE_SUFFIXES, looks_like_image
from .listing import ancestors, is_folder, subfolders

# Why a path is no sample.
HIDDEN = "hidden or system entries"
NOT_IMAGE = "files that are not images"
LOOP = "links to a folder already read"
UNREADABLE_TYPE = "images of a type that cannot be read"
NO_CLASS = "images outside any class folder"
ARCHIVE = "archives among folders"


class Scan:
    """The file names of each class, kept as one string and its offsets: a million strings would cost 100 MB.

    Attributes:
        is_plain: Whether the classes are flat folders of regular files on disk, whose byte order is ours.
        suffixes_seen: In the files' own case. Files that were known by their content have "".
    """

    def __init__(
        self, files: LocalFiles, folder: str, places: Mapping[str, str], suffixes: Collection[str] | None = None
    ) -> None:
        """`places` has each class's folder, where "" is the folder itself. `suffixes` takes only those files."""
        self.files = files
        self.folder = folder
        self.classes = list(places)
        self.places = list(places.values())
        self.left_out = LeftOut()
        self.is_plain = not any(map(files.archive_of, self.places))
        self.suffixes_seen: set[str] = set()
        self.joined_names: list[str] = []
        self.ends: list[np.ndarray] = []
        self._wanted = suffixes
        self._above = ancestors(folder)
        if "" in places:
            self._above.discard(os.path.realpath(folder))
        elif places:
            self._note_entries_beside_classes()
        for place in self.places:
            names = self.files_under(place)
            self.joined_names.append("".join(names))
            self.ends.append(np.cumsum(np.fromiter(map(len, names), np.uint32, len(names)), dtype=np.uint32))

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.ends))

    def file_name(self, class_number: int, row: int) -> str:
        ends = self.ends[class_number]
        return self.joined_names[class_number][ends[row - 1] if row else 0 : ends[row]]

    def names_of(self, class_number: int) -> list[str]:
        bounds = itertools.pairwise([0, *self.ends[class_number].tolist()])
        return [self.joined_names[class_number][start:end] for start, end in bounds]

    def files_under(self, top: str) -> list[str]:
        """The images at any depth, by their paths from there."""
        names: list[str] = []
        waiting = [""]
        seen = set()
        while waiting:
            prefix = waiting.pop()
            real = os.path.realpath(os.path.join(top, prefix))
            if real in seen or real in self._above:
                self.left_out.add(LOOP, os.path.join(top, prefix))
                continue
            seen.add(real)
            folders = self._read_folder(top, prefix, names)
            waiting += sorted(folders, key=nfc, reverse=True)
        names.sort()
        if not all(map(str.isascii, names)):
            in_byte_order = sorted(names, key=os.fsencode)
            names.sort(key=nfc)
            self.is_plain &= names == in_byte_order and all(name.isprintable() for name in names)
        return names

    def _read_folder(self, top: str, prefix: str, names: list[str]) -> list[str]:
        """Adds its images to `names`, and returns its folders."""
        folders = []
        suffixes = self._wanted or IMAGE_SUFFIXES
        for entry in self.files.entries(os.path.join(top, prefix)):
            name = entry.name
            is_regular = not entry.is_symlink() and entry.is_file()
            if is_hidden(name):
                self.left_out.add(HIDDEN, entry.path)
                self.is_plain = False
            elif not is_regular and is_folder(entry):
                folders.append(f"{prefix}{name}/")
                self.is_plain = False
            elif (suffix := suffix_of(name)) in suffixes and (is_regular or entry.is_symlink()):
                names.append(prefix + name)  # a broken link too: reading it says so
                self.suffixes_seen.add(name[-len(suffix) - 1 :] if suffix else "")
            elif not self._wanted and not suffix.isalpha() and self._starts_as_image(entry):
                names.append(prefix + name)
                self.suffixes_seen.add("")
            else:
                is_unreadable = not self._wanted and suffix in UNREADABLE_SUFFIXES
                self.left_out.add(UNREADABLE_TYPE if is_unreadable else NOT_IMAGE, entry.path)
        self.is_plain &= "" not in self.suffixes_seen
        return folders

    def _starts_as_image(self, entry: Entry) -> bool:
        """For a name without a type, such as `0001` or `IMG_2020.01.05`."""
        if not (os.path.isfile(entry.path) if entry.is_symlink() else entry.is_file()):
            return False
        try:
            with self.files.open(entry.path) as file:
                return looks_like_image(file.read(32))
        except DataError:
            return True  # it may be an image, so reading it must say what is wrong

    def _note_entries_beside_classes(self) -> None:
        visible = set(subfolders(self.files, self.folder))
        for entry in self.files.entries(self.folder):
            stem = archive_stem(entry.name)
            if entry.name in visible or (stem and not visible):
                continue
            if is_hidden(entry.name) or is_folder(entry):
                self.left_out.add(HIDDEN if is_hidden(entry.name) else LOOP, entry.path)
                self.is_plain &= not is_folder(entry)
            elif stem and stem not in visible:
                self.left_out.add(ARCHIVE, entry.path)
            elif not suffix_of(entry.name) and not (os.path.exists(entry.path) or self.files.is_file(entry.path)):
                # Leaving a class out would shift the labels of those after it.
                raise DatasetNotFoundError(f"{entry.path} is a link that leads nowhere. Mend or remove it.")
            else:
                self.left_out.add(NO_CLASS if suffix_of(entry.name) in IMAGE_SUFFIXES else NOT_IMAGE, entry.path)
