"""Signs that a split's folders do not give the labels that were meant."""

import collections
import contextlib
import os
import re
import unicodedata

from ..errors import DataError, listing
from ..names import split_in_name, split_kind
from .archives import archive_stem
from .classes import ClassMap, imagenet_wnids, is_numeral
from .layout import OTHER_LABELS, class_places, locate_split
from .scan import IMAGE_SUFFIXES, NOT_IMAGE, Scan, subfolders, suffix_of

_NO_CLASS_NAMES = frozenset(("images", "imgs", "jpegimages", "annotations", "meta", "metadata"))
# Each of these could be one class among several.
_NO_SOLE_CLASS_NAMES = frozenset(("img", "image", "jpg", "png", "data", "photos", "unknown", "unlabeled", "unlabelled"))
_MANY_CLASSES = 50


def doubt_about(scan: Scan, class_map: ClassMap, has_train: bool) -> str | None:
    """The gravest doubt about folders whose numbering the user left to us, with the way out."""
    if sign := sign_of_no_classes(scan):
        return (
            f"the folders in {scan.folder} may not be classes: {sign}. Give the folder that holds the classes, or "
            f"{OTHER_LABELS}. If they are classes, list them as class_map."
        )
    names = class_map.names()
    if all(map(is_numeral, names)) and names != sorted(names, key=int):
        name = next(name for name, due in zip(names, sorted(names, key=int), strict=True) if name != due)
        return (
            f"the classes of {scan.folder} are numbers, and are sorted as text, so {name!r} has the label "
            f"{names.index(name)}. Pass class_map='numeric' to make each number its label, or list them as class_map."
        )
    if not has_train and set(names) < set(imagenet_wnids()):
        return (
            f"{scan.folder} has {len(names)} of ImageNet's 1,000 classes, which get the labels 0 to {len(names) - 1}. "
            "For a model trained on all of ImageNet, pass class_map='imagenet1k'; otherwise list them as class_map."
        )
    return doubt_about_spelling(names, scan.folder) or (None if has_train else _doubt_about_train(scan, names))


def _doubt_about_train(scan: Scan, names: list[str]) -> str | None:
    """A training split that we do not number by, such as `seg_train` or `train.zip`, may have other classes."""
    tree, (parent, own) = scan.tree, os.path.split(scan.folder)
    if split_in_name(own) not in ("val", "test") or tuple(names) == imagenet_wnids():
        return None
    with contextlib.suppress(DataError):
        trains = [name for name in subfolders(parent, tree) if split_in_name(name) == "train"]
        train = locate_split(tree, parent, trains[0] if trains else "train")
        theirs = ClassMap.of_names(class_places(tree, train), train).names() if train else []
        if theirs[: len(names)] != names and set(theirs) & set(names):
            return (
                f"{scan.folder} and {train} have different classes, and are numbered apart. Pass the training set's "
                "info.class_names as class_map."
            )
    return None


def doubt_about_spelling(names: list[str], place: str) -> str | None:
    spellings = collections.defaultdict(list)
    for name in names:
        spellings[unicodedata.normalize("NFKC", name).strip(" .").casefold()].append(name)
    # A single letter's case is the class, in a set of characters.
    twins = next((same for word, same in spellings.items() if len(same) > 1 and len(word) > 1), None)
    if twins is None:
        return None
    return (
        f"{place} has the classes {listing(map(repr, twins))}, which differ only in case, width, dots or "
        "spaces. Rename them, or give a class_map, in which they may share a label."
    )


def sign_of_no_classes(scan: Scan) -> str | None:
    names, filled = scan.classes, [number for number, ends in enumerate(scan.ends) if len(ends)]
    usual = _NO_CLASS_NAMES | _NO_SOLE_CLASS_NAMES if len(names) == 1 else _NO_CLASS_NAMES
    splits = [name for name in names if split_kind(name)]  # `train` alone may be a vehicle
    if odd := [name for name in names if name.lower() in usual] or (
        splits if len(splits) >= min(2, len(names)) else []
    ):
        return f"it has {listing(map(repr, odd))}"
    are_packed = any(archive_stem(os.path.basename(place)) for place in scan.places)
    if (
        are_packed
        and len({re.sub(r"\d+", "", name) for name in names}) == 1
        and not re.fullmatch(r"\d+|n\d{8}", names[0])
    ):
        return f"they are archives that seem to be parts of one set ({listing(names, 2)})"
    others = [path for path in scan.left_out.paths.get(NOT_IMAGE, ()) if suffix_of(path) not in IMAGE_SUFFIXES]
    for name in (name for name, ends in zip(names, scan.ends, strict=True) if not len(ends)):
        if any(path.startswith(os.path.join(scan.folder, name, "")) for path in others):
            return f"{name!r} holds files but no image, and takes a label"
    if len(filled) >= _MANY_CLASSES and len(filled) == sum(map(len, scan.ends)):
        return None if set(names) <= set(imagenet_wnids()) else "each holds a single image"
    inner = _inner_folders(scan, filled[0]) if filled else set()
    if len(inner) > 1 and len(filled) > 1 and all(_inner_folders(scan, number) == inner for number in filled[1:20]):
        return f"each holds the same folders ({listing(sorted(inner), 4)})"
    return None


def _inner_folders(scan: Scan, number: int) -> set[str]:
    """The folders that a class's images are in; none if any image lies outside them."""
    found = set()
    for row in range(len(scan.ends[number])):
        folder, slash, _ = scan.file_name(number, row).partition("/")
        if not slash:
            return set()
        found.add(folder)
    return found
