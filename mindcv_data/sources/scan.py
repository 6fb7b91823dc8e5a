"""List the images under a folder of classes, in an order that no file system can change."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..errors import DatasetNotFoundError
from .archives import archive_stem
from .classes import composed
from .tree import DISK, Entry, Tree

IMAGE_SUFFIXES = frozenset("apng bmp dib gif jfif jpe jpeg jpg mpo pbm pgm png pnm ppm tif tiff webp".split())  # noqa: SIM905
# Class folders opened without their AVIF files before those could be read, and saved states count on that.
READABLE_SUFFIXES = IMAGE_SUFFIXES | {"avif"}
_UNREADABLE_SUFFIXES = frozenset(
    "arw avif cr2 cr3 dcm dng exr hdr heic heif hif ico j2k jp2 jxl nef orf pcx psd raf raw rw2 svg tga".split()  # noqa: SIM905
)
_SYSTEM_NAMES = frozenset(
    (
        *("__macosx", "__pycache__", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "icon\r"),
        *("system volume information", "lost+found", "@eadir", "@recycle", "@recently-snapshot", "@__thumb"),
        *("#recycle", "#snapshot", "~snapshot"),
    )
)


def is_hidden(name: str) -> bool:
    return name[0] == "." or name.lower() in _SYSTEM_NAMES


def suffix_of(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return suffix.lower() if stem else ""


def _is_folder(entry: Entry) -> bool:
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()


def _ancestors(folder: str) -> set[str]:
    return {
        os.path.realpath(path)
        for start in (folder, os.path.realpath(folder))
        for path in (start, *map(str, Path(start).parents))
    }


def subfolders(folder: str, tree: Tree = DISK) -> list[str]:
    """The visible folders in a folder, without links that lead back up."""
    above = _ancestors(folder)
    found = [
        entry.name
        for entry in tree.entries(folder)
        if not is_hidden(entry.name)
        and _is_folder(entry)
        and not (entry.is_symlink() and os.path.realpath(entry.path) in above)
    ]
    return sorted(found, key=lambda name: (composed(name), name))


def archives(folder: str, tree: Tree) -> list[str]:
    """The visible archives in a folder, if the tree reads archives."""
    found = (entry for entry in tree.entries(folder) if archive_stem(entry.name)) if tree.cache_folder else ()
    names = [entry.name for entry in found if not is_hidden(entry.name) and not _is_folder(entry)]
    return sorted(names, key=lambda name: (composed(str(archive_stem(name))), name))


def holds_images(folder: str, tree: Tree = DISK) -> bool:
    return any(suffix_of(e.name) in READABLE_SUFFIXES and not is_hidden(e.name) for e in tree.entries(folder))


@dataclass
class LeftOut:
    """Paths that are not samples, by reason. Of each kind, all are counted and the first thousand kept."""

    counts: dict[str, int] = field(default_factory=dict)
    paths: dict[str, list[str]] = field(default_factory=dict)

    def add(self, reason: str, path: str) -> None:
        self.counts[reason] = self.counts.get(reason, 0) + 1
        if self.counts[reason] <= 1000:
            self.paths.setdefault(reason, []).append(path)


HIDDEN, NOT_IMAGE, LOOP = "hidden or system entries", "files that are not images", "links to a folder already read"
UNREADABLE_TYPE, NO_CLASS = "images of a type that cannot be read", "images outside any class folder"
ARCHIVE = "archives among folders"


class Scan:
    """The file names of each class, kept as one string and its offsets: a million strings would cost 100 MB."""

    def __init__(self, tree: Tree, folder: str, places: Mapping[str, str], suffixes: Collection[str]) -> None:
        """`places` has each class's folder."""
        self.tree, self.folder, self.left_out = tree, folder, LeftOut()
        self.classes, self.places = list(places), list(places.values())
        # Flat classes of regular files on disk, whose byte order is ours.
        self.is_plain = not any(map(tree.archive_of, self.places))
        self._suffixes, self._above = suffixes, _ancestors(folder)
        self.suffixes_seen: set[str] = set()  # in the files' own case
        self.suffixes_left_out: set[str] = set()
        self.joined_names: list[str] = []
        self.ends: list[np.ndarray] = []
        if "" in places:  # the folder itself
            self._above.discard(os.path.realpath(folder))
        elif places:
            self._scan_top()
        for place in self.places:
            files = self.files_under(place)
            self.joined_names.append("".join(files))
            self.ends.append(np.cumsum(np.fromiter(map(len, files), np.uint32, len(files)), dtype=np.uint32))

    def file_name(self, class_number: int, row: int) -> str:
        ends = self.ends[class_number]
        return self.joined_names[class_number][ends[row - 1] if row else 0 : ends[row]]

    def drop_classes(self, names: Collection[str]) -> None:
        for number in reversed([number for number, name in enumerate(self.classes) if name in names]):
            del self.classes[number], self.places[number], self.joined_names[number], self.ends[number]

    def _scan_top(self) -> None:
        visible = set(subfolders(self.folder, self.tree))
        for entry in self.tree.entries(self.folder):
            stem = archive_stem(entry.name)
            if entry.name in visible or (stem and not visible):
                continue
            if is_hidden(entry.name) or _is_folder(entry):
                self.left_out.add(HIDDEN if is_hidden(entry.name) else LOOP, entry.path)
                self.is_plain &= not _is_folder(entry)
            elif stem and stem not in visible:
                self.left_out.add(ARCHIVE, entry.path)
            elif not suffix_of(entry.name) and not (os.path.exists(entry.path) or self.tree.is_file(entry.path)):
                # Leaving a class out would shift the labels of those after it.
                raise DatasetNotFoundError(f"{entry.path} is a link that leads nowhere. Mend or remove it.")
            else:
                self.left_out.add(NO_CLASS if suffix_of(entry.name) in IMAGE_SUFFIXES else NOT_IMAGE, entry.path)

    def files_under(self, top: str) -> list[str]:
        files, waiting, seen = [], [""], set()
        while waiting:
            prefix = waiting.pop()
            real = os.path.realpath(os.path.join(top, prefix))
            if real in seen or real in self._above:
                self.left_out.add(LOOP, os.path.join(top, prefix))
                continue
            seen.add(real)
            folders = []
            for entry in self.tree.entries(os.path.join(top, prefix)):
                name = entry.name
                regular = not entry.is_symlink() and entry.is_file()
                if is_hidden(name):
                    self.left_out.add(HIDDEN, entry.path)
                    self.is_plain = False
                elif not regular and _is_folder(entry):
                    folders.append(f"{prefix}{name}/")
                    self.is_plain = False
                elif (suffix := suffix_of(name)) in self._suffixes and (regular or entry.is_symlink()):
                    files.append(prefix + name)  # a broken link too: reading it says so
                    self.suffixes_seen.add(name[-len(suffix) - 1 :])
                else:
                    self.left_out.add(UNREADABLE_TYPE if suffix in _UNREADABLE_SUFFIXES else NOT_IMAGE, entry.path)
                    self.suffixes_left_out.add(suffix)
            waiting += sorted(folders, key=composed, reverse=True)
        files.sort()
        if not all(map(str.isascii, files)):
            in_byte_order = sorted(files, key=os.fsencode)
            files.sort(key=composed)
            self.is_plain &= files == in_byte_order and all(name.isprintable() for name in files)
        return files
