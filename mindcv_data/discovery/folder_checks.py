"""Stops where a split's folders are not its classes, or where images would be left out."""

import os
import re
import warnings
from string import digits

from ..base.errors import ConfigError, DatasetNotFoundError, DataWarning, listing, printable
from ..base.split_names import split_in_name, split_kind
from ..columns.class_map import is_word
from ..files.archives import archive_stem
from ..files.base import suffix_of
from ..formats.request import SourceOptions
from ..formats.scan import ARCHIVE, NO_CLASS, NOT_IMAGE, UNREADABLE_TYPE, Scan
from ..images.formats import IMAGE_SUFFIXES

_NO_CLASS_NAMES = frozenset(("images", "imgs", "jpegimages", "annotations", "meta", "metadata"))
# Each of these could be one class among several.
_NO_SOLE_CLASS_NAMES = frozenset(("img", "image", "jpg", "png", "data", "photos", "unknown", "unlabeled", "unlabelled"))
_MOST_COVER_IMAGES = 3  # beside the class folders, such as a preview


def sign_of_no_classes(scan: Scan) -> str | None:
    signs = (_odd_names, _parts_of_one_set, _folders_without_images, _classes_further_down)
    return next(filter(None, (sign(scan) for sign in signs)), None)


def _odd_names(scan: Scan) -> str | None:
    names = scan.classes
    odd = [name for name in names if name.lower() in _NO_CLASS_NAMES]
    if len(names) == 1:
        is_imagenet_val = scan.joined_names[0].startswith("ILSVRC2012_val_") and not re.fullmatch(r"n\d{8}", names[0])
        if odd or is_imagenet_val or names[0].lower() in _NO_SOLE_CLASS_NAMES or split_kind(names[0].rstrip(digits)):
            odd = names
        else:
            odd = []
    splits = [name for name in names if split_kind(name)]  # `train` alone may be a vehicle
    if len(splits) >= min(2, len(names)) or (len(names) > 1 and all(map(split_in_name, names)) and _differ(names)):
        odd = odd or splits or names
    if odd:
        return f"it has {listing(map(repr, odd))}"
    return None


def _differ(splits: list[str]) -> bool:
    """`freight_train` and `bullet_train` are classes."""
    return len(set(map(split_in_name, splits))) > 1


def _parts_of_one_set(scan: Scan) -> str | None:
    are_packed = any(archive_stem(os.path.basename(place)) for place in scan.places)
    differ_in_number = len({re.sub(r"\d+", "", name) for name in scan.classes}) == 1
    if not are_packed or not differ_in_number:
        return None
    is_a_class_name = re.fullmatch(r"\d+|n\d{8}", scan.classes[0])
    if is_a_class_name and not _inner_folders(scan, 0):
        return None
    return f"they are archives that seem to be parts of one set ({listing(scan.classes, 2)})"


def _folders_without_images(scan: Scan) -> str | None:
    others = [path for path in scan.left_out.paths.get(NOT_IMAGE, ()) if suffix_of(path) not in IMAGE_SUFFIXES]
    for name, size in zip(scan.classes, scan.sizes, strict=True):
        if not size and any(path.startswith(os.path.join(scan.folder, name, "")) for path in others):
            return f"{name!r} holds files but no image, and would take a label"
    return None


def _classes_further_down(scan: Scan) -> str | None:
    filled = [number for number, size in enumerate(scan.sizes) if size]
    inner = _inner_folders(scan, filled[0]) if filled else set()
    if len(inner) < 2:
        return None
    if len(filled) == 1:
        return f"{scan.classes[filled[0]]!r} holds every image, in folders ({listing(sorted(inner), 4)})"
    if all(_inner_folders(scan, number) == inner for number in filled[1:20]):
        return f"each holds the same folders ({listing(sorted(inner), 4)})"
    return None


def _inner_folders(scan: Scan, number: int) -> set[str]:
    """The folders that a class's images are in; none if any image lies outside them."""
    found = set()
    for row in range(scan.sizes[number]):
        folder, slash, _ = scan.file_name(number, row).partition("/")
        if not slash:
            return set()
        found.add(folder)
    return found


def check_left_out(scan: Scan, searched: str, options: SourceOptions) -> None:
    counts = scan.left_out.counts

    def those(reason: str) -> str:
        return f"{scan.folder} has {counts[reason]:,} {reason} ({listing(sorted(scan.left_out.paths[reason]), 3)})"

    if UNREADABLE_TYPE in counts:
        readable = sorted({suffix.lower() for suffix in scan.suffixes_seen}) or [".jpg"]
        raise ConfigError(
            f"{those(UNREADABLE_TYPE)}. Convert them to JPEG or PNG, or leave them out with extensions={readable}."
        )
    if not any(scan.sizes):
        raise DatasetNotFoundError(
            f"{scan.folder} has no images in {searched}. Check the path, extensions and class_indexing."
        )
    if is_word(options.class_map, "sorted") or options.class_indexing is not None:
        return  # the user has asked for the folders alone
    way_out = "move them away, or pass class_map='sorted' to read the folders alone"
    if ARCHIVE in counts and options.class_map is None:
        raise ConfigError(f"{those(ARCHIVE)}, which may be classes. Unpack them, {way_out}.")
    if counts.get(NO_CLASS, 0) > _MOST_COVER_IMAGES:
        raise ConfigError(f"{those(NO_CLASS)}. Put each in its class's folder, {way_out}.")
    if NO_CLASS in counts:
        warnings.warn(printable(f"{those(NO_CLASS)}, which are no samples."), DataWarning, stacklevel=1)
