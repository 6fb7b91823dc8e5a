"""Masks in a folder beside the images', paired by name. ADE20K is such a set, with a numbering of its own."""

import functools
import os
import re
from collections.abc import Container, Mapping
from typing import Any

from ...base.errors import ConfigError
from ...columns.class_map import ClassMap
from ...formats.annotated_files import AnnotatedFiles, Part
from ...formats.listing import is_image_name
from ...formats.request import Request
from ...images.formats import IMAGE_SUFFIXES
from . import folders
from .folders import ImageFolder, Offers
from .pairing import Pairing, pair

CLASS_FILES = ("class_names.txt", "classes.txt", "labels.txt")
_MASK_FOLDERS = ("masks", "mask", "annotations", "labels", "label", "ann_dir", "segmentations", "gt")
_MASK_ENDING = re.compile(r"[_-](mask|label|seg|segmentation|gt|lab)\Z", re.IGNORECASE)
_ADE20K_CLASSES = 150


def _without_ending(stem: str, images: Container[str]) -> str:
    return stem if stem in images else _MASK_ENDING.sub("", stem)


def _without_mask(stem: str, images: Container[str]) -> str | None:
    return stem.removesuffix("_mask") if stem.endswith("_mask") else None


MASKS = Pairing("mask", IMAGE_SUFFIXES, image_stem=_without_ending)


def find(request: Request) -> Offers:
    images, masks = _folders(request)
    if images is None or masks is None:
        return _find_beside_images(request)
    if request.options.format is None and _is_ade20k(request, masks):
        return {}
    return {"mask": functools.partial(_open, request, images, masks)}


def _find_beside_images(request: Request) -> Offers:
    """`a.jpg` and `a_mask.png` in one folder, as Roboflow exports them."""
    folder = folders.flat_folder(request)
    if folder is None:
        return {}
    stems = {folders.stem(entry.name) for entry in request.disk.entries(folder) if is_image_name(entry.name)}
    if not any(f"{stem}_mask" in stems for stem in stems):
        return {}

    def open_folder() -> AnnotatedFiles:
        part = folders.part_of(request, folder, folder, is_undivided=folder == request.root)
        how = MASKS._replace(image_stem=_without_mask)
        return mask_records(request, part, _roboflow_classes(request, folder), how=how)

    return {"mask": open_folder}


def _roboflow_classes(request: Request, folder: str) -> ClassMap | None:
    """Below a header, each line has a stored value and its class."""
    path = os.path.join(folder, "_classes.csv")
    if not request.disk.is_file(path):
        return None
    rows = [line.partition(",") for _, line in folders.read_lines(request, path)[1:]]
    if rows and [value.strip() for value, _, _ in rows] == list(map(str, range(len(rows)))):
        return ClassMap.in_given_order([name.strip() for _, _, name in rows], path)
    return None


def find_ade20k(request: Request) -> Offers:
    images, masks = _folders(request)
    if images is None or masks is None or not (request.options.format or _is_ade20k(request, masks)):
        return {}
    classes = ClassMap({}, "ADE20K", _ADE20K_CLASSES)
    renumbering = {0: None} | {label + 1: label for label in range(_ADE20K_CLASSES)}
    return {"mask": functools.partial(mask_records, request, Part(images.path, partners=masks), classes, renumbering)}


def _folders(request: Request) -> tuple[ImageFolder | None, str | None]:
    images = folders.image_folder(request)
    if images is None or images.name.lower() == "leftimg8bit":
        return None, None
    twins = images.twin(request.disk, *_MASK_FOLDERS)
    found = [twin for twin in twins if folders.first_file(request.disk, twin, is_image_name)]
    if len(found) > 1 and request.options.label_type in (None, "mask"):
        raise ConfigError(f"the masks could be in {' or '.join(found)}. Pass one folder's name as label_column.")
    return images, next(iter(found), None)


def _has_ade20k_folders(masks: str) -> bool:
    return masks.endswith(("/annotations/training", "/annotations/validation"))


def _is_ade20k(request: Request, masks: str) -> bool:
    if not _has_ade20k_folders(masks):
        return False
    first_mask = folders.first_file(request.disk, masks, is_image_name) or ""
    names = map(os.path.basename, [request.root, first_mask])
    has_class_list = request.disk.is_file(os.path.join(request.root, "objectInfo150.txt"))
    return has_class_list or any(re.match("ADE|ade(?![a-z])|ade20k", name) for name in names)


def _open(request: Request, images: ImageFolder, masks: str) -> AnnotatedFiles:
    options = request.options
    if _has_ade20k_folders(masks) and options.format is None and options.class_map is None:
        raise ConfigError(
            f"{request.root} has ADE20K's folders, but not its file names. Pass format='ade20k' if 0 is to be ignored "
            "and the classes start at 1, or format='masks' if 0 is a class (in YAML, dataset_format)."
        )
    beside = images._replace(stated_twin=None).twin(request.disk, "labels")
    has_yolo_labels = any(folders.file_names(request.disk, twin, "txt") for twin in beside)
    classes = None if has_yolo_labels else folders.read_class_names(request, [request.root], CLASS_FILES)
    return mask_records(request, folders.part_of(request, images.path, masks, images.is_undivided), classes)


def mask_records(
    request: Request,
    part: Part,
    classes: ClassMap | None,
    renumbering: Mapping[Any, int | None] | None = None,
    how: Pairing = MASKS,
) -> AnnotatedFiles:
    records = AnnotatedFiles(request, [part], functools.partial(pair, request, [part], how), classes)
    records.renumbering = renumbering
    return records
