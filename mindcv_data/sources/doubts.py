"""Signs that a split's folders do not give the labels that were meant."""

import collections
import os

from ..errors import listing
from ..names import split_kind
from .classes import ClassMap, imagenet_wnids, is_numeral
from .scan import IMAGE_SUFFIXES, NOT_IMAGE, Scan, suffix_of

OTHER_LABELS = (
    "pass labels='<table>.csv' if a table has the labels, or labels=False if there are none (in YAML, label_file)"
)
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
    return doubt_about_spelling(names, scan.folder)


def doubt_about_spelling(names: list[str], place: str) -> str | None:
    spellings = collections.defaultdict(list)
    for name in names:
        spellings[name.strip().casefold()].append(name)
    # A single letter's case is the class, in a set of characters.
    twins = next((same for word, same in spellings.items() if len(same) > 1 and len(word) > 1), None)
    if twins is None:
        return None
    return (
        f"{place} has the classes {listing(map(repr, twins))}, which differ only in case or spaces. Rename them, or "
        "give a class_map, in which they may share a label."
    )


def sign_of_no_classes(scan: Scan) -> str | None:
    names, filled = scan.classes, [number for number, ends in enumerate(scan.ends) if len(ends)]
    usual = _NO_CLASS_NAMES | _NO_SOLE_CLASS_NAMES if len(names) == 1 else _NO_CLASS_NAMES
    splits = [name for name in names if split_kind(name)]  # `train` alone may be a vehicle
    if odd := [name for name in names if name.lower() in usual] or (
        splits if len(splits) >= min(2, len(names)) else []
    ):
        return f"it has {listing(map(repr, odd))}"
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
