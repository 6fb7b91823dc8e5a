"""What a folder holds: its folders, archives and images, in an order that no file system can change."""

import os
from pathlib import Path

from ..base.errors import DatasetNotFoundError
from ..columns.class_map import nfc
from ..files.archives import archive_stem
from ..files.base import Entry, is_hidden, suffix_of
from ..files.local import LocalFiles
from ..images.formats import IMAGE_SUFFIXES, UNREADABLE_SUFFIXES

ANY_IMAGE_SUFFIXES = IMAGE_SUFFIXES | UNREADABLE_SUFFIXES


def is_folder(entry: Entry) -> bool:
    """A link that loops is none."""
    if entry.is_symlink():
        return os.path.isdir(entry.path)
    return entry.is_dir()


def ancestors(folder: str) -> set[str]:
    """The real paths of a folder and of all above it, by either way of getting there."""
    starts = (folder, os.path.realpath(folder))
    return {os.path.realpath(path) for start in starts for path in (Path(start), *Path(start).parents)}


def subfolders(files: LocalFiles, folder: str) -> list[str]:
    """The visible folders in a folder, without links that lead back up."""
    above = ancestors(folder)
    names = []
    for entry in files.entries(folder):
        leads_up = entry.is_symlink() and os.path.realpath(entry.path) in above
        if not is_hidden(entry.name) and is_folder(entry) and not leads_up:
            names.append(entry.name)
    return sorted(names, key=lambda name: (nfc(name), name))


def archives(files: LocalFiles, folder: str) -> list[str]:
    """The visible archives in a folder, if archives are read."""
    if files.archives is None:
        return []
    entries = (entry for entry in files.entries(folder) if archive_stem(entry.name))
    names = [entry.name for entry in entries if not is_hidden(entry.name) and not is_folder(entry)]
    return sorted(names, key=lambda name: (nfc(str(archive_stem(name))), name))


def is_image_name(name: str) -> bool:
    return suffix_of(name) in ANY_IMAGE_SUFFIXES and not is_hidden(name)


def holds_images(files: LocalFiles, folder: str) -> bool:
    return any(is_image_name(entry.name) for entry in files.entries(folder))


def has_images_at_any_depth(top: str) -> bool:
    seen = set()
    above = ancestors(top) - {os.path.realpath(top)}
    for folder, children, names in os.walk(top, followlinks=True):
        if any(map(is_image_name, names)):
            return True
        real = os.path.realpath(folder)
        if real in seen or real in above:
            children[:] = []
        else:
            children[:] = [child for child in children if not is_hidden(child)]
        seen.add(real)
    return False


def class_places(files: LocalFiles, folder: str) -> dict[str, str]:
    """The path of each folder by its name; where there are only archives, of each of those. None is opened."""
    if names := subfolders(files, folder):
        return {name: os.path.join(folder, name) for name in names}
    packed = [] if holds_images(files, folder) else archives(files, folder)
    places = {str(archive_stem(name)): os.path.join(folder, name) for name in packed}
    if len(places) < len(packed):
        twin = next(name for name in packed if os.path.join(folder, name) not in places.values())
        raise DatasetNotFoundError(f"{folder} has two archives for the class of {twin}. Keep one.")
    return places
