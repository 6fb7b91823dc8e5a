"""Pairs each image with the file of its name that has its annotations."""

import os
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from typing import NamedTuple

from ...base.errors import ConfigError, DatasetNotFoundError
from ...base.split_names import split_in_name
from ...columns.class_map import nfc
from ...files.base import suffix_of
from ...files.local import LocalFiles
from ...formats.annotated_files import FileList, Part
from ...formats.listing import subfolders
from ...formats.request import Request
from ...formats.scan import Scan
from ..splits.folders import IMAGE_FOLDERS
from .folders import stem
from .lists import Listings, listed_images


class Pairing(NamedTuple):
    """Which file goes with an image."""

    what: str  # such a file is called in errors
    suffixes: Collection[str]
    advice: str | None = "Add it"  # for an image without one, or None if it need have none
    # Takes a file's stem, and those of the folder's images, to its image's stem. None means that it is no such file.
    image_stem: Callable[[str, Container[str]], str | None] = lambda own, images: own
    beside: str | None = None  # the name that stands for `images` in a path, where a part does not give the folder


def pair(request: Request, parts: Sequence[Part], how: Pairing) -> FileList:
    """The images of these parts, each with its file. The `others` are the files that have no image."""
    listings = Listings(request.disk)
    images: list[str] = []
    partners: list[str | None] = []
    orphans: list[str] = []
    by_folder: dict[str, dict[str, str]] = {}  # for each folder of images, the files by their images' stems
    for part in parts:
        for path in _images_of(request, part, listings):
            parent, _, name = path.rpartition("/")
            if parent not in by_folder:
                stems = listings.images(parent)
                folder = partners_folder(request, part, parent, how.beside)
                found = by_folder[parent] = by_stem(listings, folder, stems, how) if folder else {}
                orphans += [found[key] for key in sorted(found.keys() - stems.keys())]
            partner = by_folder[parent].get(stem(name))
            if partner is None and _is_of_another_image(path, by_folder[parent], listings.images(parent), how):
                continue
            images.append(path)
            partners.append(None if partner == path else partner)
    require_partners(images, partners, how, parts[0].partners or how.beside)
    base = os.path.commonpath([*(part.images for part in parts), *by_folder])
    return FileList(base, [path.removeprefix(os.path.join(base, "")) for path in images], partners, orphans)


def require_partners(images: Sequence[str], partners: Sequence[str | None], how: Pairing, folder: str | None) -> None:
    if how.advice and (lacking := [image for image, own in zip(images, partners, strict=True) if not own]):
        raise DatasetNotFoundError(
            f"{lacking[0]} has no {how.what} in {folder} ({len(lacking):,} of {len(images):,} images lack theirs). "
            f"{how.advice}, or take the image out of the split."
        )


def pair_among_splits(request: Request, part: Part, how: Pairing) -> FileList:
    """As `pair`, but the `others` are the files of all the splits."""
    assert part.partners
    everywhere = _in_every_split(request, part.partners)
    others = [path for folder in everywhere for path in files_under(request.disk, folder, how.suffixes)]
    return pair(request, [part], how)._replace(others=others)


def _in_every_split(request: Request, folder: str) -> list[str]:
    parts = os.path.relpath(folder, request.root).split("/")
    at = next((at for at, part in enumerate(parts) if split_in_name(part)), None)
    if at is None:
        return [folder]
    parent = os.path.join(request.root, *parts[:at])
    splits = filter(split_in_name, subfolders(request.disk, parent))
    return list(filter(request.disk.is_folder, (os.path.join(parent, name, *parts[at + 1 :]) for name in splits)))


def _is_of_another_image(path: str, found: Mapping[str, str], images: Container[str], how: Pairing) -> bool:
    """Roboflow's masks lie among the images."""
    key = how.image_stem(stem(os.path.basename(path)), images)
    return key in images and found.get(key or "") == path


def partners_folder(request: Request, part: Part, images: str, beside: str | None) -> str | None:
    """The last `images` in the path becomes `beside`. Without such a folder, the files lie among the images."""
    if part.partners and f"{images}/".startswith(f"{part.images}/"):
        return part.partners + images.removeprefix(part.images)
    if beside is None:
        return None
    steps = os.path.relpath(images, request.root).split("/")
    for at in reversed(range(len(steps))):
        folder = os.path.normpath(os.path.join(request.root, *steps[:at], beside, *steps[at + 1 :]))
        if steps[at].lower() in IMAGE_FOLDERS and request.disk.is_folder(folder):
            return folder
    return images


def files_under(files: LocalFiles, folder: str, suffixes: Collection[str] | None = None) -> list[str]:
    """The paths of the images, or of the files with these suffixes, at any depth and in order."""
    return [os.path.join(folder, name) for name in Scan(files, folder, {"": folder}, suffixes).names_of(0)]


def _images_of(request: Request, part: Part, listings: Listings) -> list[str]:
    if part.listed is None:
        paths = files_under(request.disk, part.images)
    else:
        paths = list(listed_images(request, part.listed, part.images, listings))
    if not paths:
        raise DatasetNotFoundError(f"{part.listed or part.images} has no images. Check the root and the split.")
    return sorted(paths, key=nfc) if part.keeps_order else paths


def by_stem(listings: Listings, folder: str, images: Container[str], how: Pairing) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in listings.names(folder):
        key = how.image_stem(stem(name), images) if suffix_of(name) in how.suffixes else None
        if key and found.setdefault(key, name) != name and key in images:
            raise ConfigError(f"{folder} has both {found[key]} and {name} for one image. Rename or remove one.")
    return {key: f"{folder}/{name}" for key, name in found.items()}
