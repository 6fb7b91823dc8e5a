"""Finds labelme's layout: a JSON file for each image, beside it or in a folder of their own."""

import functools
import os
import re

from ...base.split_names import split_in_name
from ...formats.annotated_files import AnnotatedFiles
from ...formats.labelme import LabelmeRecords
from ...formats.request import Request
from . import folders
from .folders import Offers
from .mask_folders import CLASS_FILES
from .pairing import Pairing, pair_among_splits

_JSON = Pairing("JSON file", ["json"], 'Add it, as {"shapes": []} if it has no objects')
_PROBED_BYTES = 2**16
_SHAPES = re.compile(rb'"(shapes"\s*:\s*\[|imageData"\s*:)')


def find(request: Request) -> Offers:
    """It has instances, and boxes if those are asked for."""
    disk = request.disk
    places = []
    if images := folders.image_folder(request):
        twins = images.twin(disk, "annotations", "labels")
        places += [(images.path, folder, images.is_undivided) for folder in [*twins, images.path]]
    if flat := folders.flat_folder(request):
        places.append((flat, flat, not split_in_name(os.path.relpath(flat, request.root))))
    for path, folder, is_undivided in places:
        if folder == path:
            first = next(iter(folders.files_beside_images(disk, folder, "json")), None)
        else:
            first = folders.first_file(disk, folder, lambda name: name.lower().endswith(".json"), depth=0)
        if first and _has_shapes(request, first):
            kind = "boxes" if request.options.label_type == "boxes" else "instances"
            return {kind: functools.partial(_open, request, path, folder, is_undivided)}
    return {}


def _has_shapes(request: Request, path: str) -> bool:
    with request.disk.open(path) as file:
        return bool(_SHAPES.search(file.read(_PROBED_BYTES).replace(b"\0", b"")))  # as UTF-16 has between the letters


def _open(request: Request, images: str, folder: str, is_undivided: bool) -> AnnotatedFiles:
    part = folders.part_of(request, images, folder, is_undivided)
    classes = folders.read_class_names(request, [request.root], CLASS_FILES)
    return LabelmeRecords(request, [part], functools.partial(pair_among_splits, request, part, _JSON), classes)
