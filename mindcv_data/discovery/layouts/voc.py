"""Finds Pascal VOC's layout: an XML file of boxes for each image, and masks with a palette."""

import functools
import os
import re

from ...base.errors import MissingSplitError
from ...base.split_names import split_in_name
from ...columns.class_map import ClassMap
from ...formats.annotated_files import AnnotatedFiles, Part
from ...formats.listing import is_image_name
from ...formats.request import Request
from ...formats.voc import VocRecords, read_label_map
from ...images.stored_values import stored_values
from . import folders
from .folders import Offers
from .mask_folders import CLASS_FILES, mask_records
from .pairing import Pairing, pair_among_splits

_XML = Pairing("XML file", ["xml"], "Add it, as <annotation/> if it has no objects")
_CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)


def find(request: Request) -> Offers:
    return _find_boxes(request) | _find_masks(request)


def _find_masks(request: Request) -> Offers:
    images = folders.child(request.disk, request.root, "jpegimages")
    names = ["segmentationclass", "segmentationclassaug"]
    masks = folders.child(request.disk, request.root, *(names[::-1] if "aug" in request.split.lower() else names))
    if images is None or masks is None or request.options.label_column:
        return {}
    return {"mask": functools.partial(_open_masks, request, images, masks)}


def _find_boxes(request: Request) -> Offers:
    disk = request.disk
    images = folders.child(disk, request.root, "jpegimages")
    if images and not request.options.label_column:
        places = [folders.ImageFolder(*os.path.split(images), is_undivided=True)]
    else:
        places = list(filter(None, [folders.image_folder(request)]))
    for place in places:
        for annotations in place.twin(disk, "annotations", "labels", "xml", "xmls"):
            if folders.first_file(disk, annotations, _is_xml, depth=0):
                return {"boxes": functools.partial(_open_boxes, request, place.path, annotations, place.is_undivided)}
    for folder in filter(None, [*(place.path for place in places), folders.flat_folder(request)]):
        if folders.files_beside_images(disk, folder, "xml"):
            is_undivided = not split_in_name(os.path.relpath(folder, request.root))
            return {"boxes": functools.partial(_open_boxes, request, folder, folder, is_undivided)}
    return {}


def _is_xml(name: str) -> bool:
    return name.lower().endswith(".xml")


def _listed(request: Request, task: str) -> str | None:
    listed = folders.split_list(request, task)
    if listed is None and not folders.is_everything(request.split):
        raise MissingSplitError(
            f"no split {request.split!r} in {request.root}: there is no ImageSets/{task}/{request.split}.txt. Pass "
            "split='' for all the images, and carve out splits with split_dataset()."
        )
    return listed


def _open_masks(request: Request, images: str, masks: str) -> AnnotatedFiles:
    classes = folders.read_class_names(request, [request.root], CLASS_FILES)
    first = folders.first_file(request.disk, masks, is_image_name) or ""
    colours = None
    if classes is None and request.disk.is_file(path := os.path.join(request.root, "labelmap.txt")):
        classes, colours = read_label_map(request, path)
        is_in_colour = first and stored_values(request.disk.read(first)).values.ndim == 3
        colours = colours if is_in_colour else None
    # People give their own sets VOC's folder names, but hardly its file names.
    if classes is None and re.fullmatch(r"20(0[7-9]|1[0-2])_\d{6}\.png", os.path.basename(first)):
        classes = ClassMap.in_given_order(_CLASSES, "Pascal VOC")
    return mask_records(request, Part(images, _listed(request, "Segmentation"), masks), classes, colours)


def _open_boxes(request: Request, images: str, folder: str, is_undivided: bool) -> AnnotatedFiles:
    part = Part(images, _listed(request, "Main") if is_undivided else None, folder)
    classes = folders.read_class_names(request, [request.root], [*CLASS_FILES, "label_list.txt"])
    return VocRecords(request, [part], functools.partial(pair_among_splits, request, part, _XML), classes)
