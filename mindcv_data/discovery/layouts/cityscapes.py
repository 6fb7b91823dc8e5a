"""Cityscapes, with the 19 classes of its benchmark."""

import functools
from collections.abc import Container

from ...columns.class_map import ClassMap
from ...formats.annotated_files import Part
from ...formats.request import Request
from . import folders
from .folders import Offers
from .mask_folders import MASKS, mask_records

_CLASSES = {  # by stored id
    7: "road",
    8: "sidewalk",
    11: "building",
    12: "wall",
    13: "fence",
    17: "pole",
    19: "traffic light",
    20: "traffic sign",
    21: "vegetation",
    22: "terrain",
    23: "sky",
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}


_STORED_IDS = "_labelIds"
_TRAINING_IDS = "_labelTrainIds"  # which the benchmark's own script makes of those


def find(request: Request) -> Offers:
    images, masks = _folders(request)
    if images is None or masks is None:
        return {}
    classes = ClassMap.in_given_order(list(_CLASSES.values()), "Cityscapes")
    ending = _TRAINING_IDS
    renumbering = None
    if folders.first_file(request.disk, masks, lambda name: f"{_STORED_IDS}." in name):
        ending = _STORED_IDS
        renumbering = dict.fromkeys(range(256)) | {stored: label for label, stored in enumerate(_CLASSES)}
    how = MASKS._replace(image_stem=functools.partial(_image_stem, ending))
    return {"mask": functools.partial(mask_records, request, Part(images, partners=masks), classes, renumbering, how)}


def _folders(request: Request) -> tuple[str | None, str | None]:
    """The split's images and masks. Each zip may have been unpacked into a folder of its own name."""
    disk = request.disk
    images = folders.image_folder(request)
    if images is None and (unpacked := folders.child(disk, request.root, "leftimg8bit_trainvaltest")):
        images = folders.image_folder(request._replace(root=unpacked))
    if images is None or images.name.lower() != "leftimg8bit":
        return None, None
    parents = filter(None, [images.parent, folders.child(disk, request.root, "gtfine_trainvaltest")])
    twins = (twin for parent in parents for twin in images._replace(parent=parent).twin(disk, "gtfine", "gtcoarse"))
    return images.path, next(twins, None)


def _image_stem(ending: str, stem: str, images: Container[str]) -> str | None:
    for quality in ("_gtFine", "_gtCoarse"):
        if stem.endswith(quality + ending):
            return stem.removesuffix(quality + ending) + "_leftImg8bit"
    return None
