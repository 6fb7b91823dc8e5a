"""Cityscapes, with the 19 classes of its benchmark."""

import functools

from ....columns.class_map import ClassMap
from ...request import Request
from . import folders
from .folders import Offers
from .mask_folders import open_masks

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


def find(request: Request) -> Offers:
    images = folders.image_folder(request)
    if images is None or images.name.lower() != "leftimg8bit":
        return {}
    masks = next(images.twin(request.disk, "gtfine", "gtcoarse"), None)
    if masks is None:
        return {}
    classes = ClassMap.in_given_order(list(_CLASSES.values()), "Cityscapes")
    renumbering = dict.fromkeys(range(256)) | {stored: label for label, stored in enumerate(_CLASSES)}
    return {"mask": functools.partial(open_masks, request, images.path, masks, None, classes, renumbering, _image_stem)}


def _image_stem(stem: str) -> str | None:
    for ending in ("_gtFine_labelIds", "_gtCoarse_labelIds"):
        if stem.endswith(ending):
            return stem.removesuffix(ending) + "_leftImg8bit"
    return None
