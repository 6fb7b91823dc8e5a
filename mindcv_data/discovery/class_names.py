"""Numbers classes that nobody has numbered, unless they may not be what was meant."""

import collections
import re
import unicodedata
from collections.abc import Collection

from ..base.errors import ConfigError, listing
from ..columns.class_map import ClassMap, imagenet_wnids, is_numeral

_ANNOTATION_FILE = re.compile(r"\.(xml|json|txt|png|jpe?g|tiff?|bmp|npy|mat)\Z", re.IGNORECASE)
_MANY_ROWS = 50


def sorted_classes(names: Collection[str], place: str, has_training_split: bool) -> ClassMap:
    """With class folders for training, MindCV's sorted order is what checkpoints use. Elsewhere it may not be."""
    class_map = ClassMap.in_sorted_order(names, place)
    ordered = list(class_map.labels)
    _refuse_near_twins(ordered, place)
    if not has_training_split:
        _refuse_digits_out_of_order(ordered, place)
    return class_map


def refuse_part_of_imagenet(names: Collection[str], place: str) -> None:
    if set(names) < set(imagenet_wnids()):
        raise ConfigError(
            f"{place} has {len(names)} of ImageNet's 1,000 classes and no training split. Pass class_map='imagenet1k' "
            "for a model that was trained on all of ImageNet, or class_map='sorted' to number these from 0."
        )


def refuse_a_class_for_each_row(names: Collection[str], rows: int, place: str, is_usual_column: bool) -> None:
    example = min(names)
    if all(map(_ANNOTATION_FILE.search, names)):
        what = "name files"
    elif len(names) == rows >= _MANY_ROWS and not is_usual_column:
        what = "differ in every row"
    else:
        return
    raise ConfigError(
        f"the labels in {place}, such as {example!r}, {what}, so they are hardly classes. Name another label_column, "
        "or False for none. If they are masks or captions, pass label_type; if classes, class_map='sorted'."
    )


def _refuse_digits_out_of_order(names: list[str], place: str) -> None:
    if not all(map(is_numeral, names)):
        return
    for label, (name, in_numeric_order) in enumerate(zip(names, sorted(names, key=int), strict=True)):
        if name != in_numeric_order:
            raise ConfigError(
                f"the classes of {place} are digits stored as text, and sorted as text {name!r} would have the label "
                f"{label}. Pass class_map='numeric' to make each number its label, or class_map='sorted'."
            )


def _refuse_near_twins(names: list[str], place: str) -> None:
    spellings = collections.defaultdict(list)
    for name in names:
        spellings[unicodedata.normalize("NFKC", name).strip(" .").casefold()].append(name)
    for word, twins in spellings.items():
        if len(twins) > 1 and len(word) > 1:  # a single letter's case is the class, in a set of characters
            raise ConfigError(
                f"{place} has the classes {listing(map(repr, twins))}, which differ only in case, width, dots or "
                "spaces. Rename them, give them one label in a class_map, or keep them apart with class_map='sorted'."
            )


def one_held_out_folder(name: str, place: str) -> ConfigError:
    return ConfigError(
        f"{place} holds only the folder {name!r}, and there is no training split, so every image would be of class 0. "
        "Pass a table as labels, or labels=False for none. If it is a class, pass the model's classes as class_map, "
        "or class_map='sorted' to take it as it is."
    )
