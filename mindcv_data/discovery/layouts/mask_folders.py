"""Masks in a folder beside the images', paired by name. ADE20K is such a set, with a numbering of its own."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from ...base.errors import ConfigError
from ...columns.class_map import ClassMap
from ...formats.annotated_files import AnnotatedFiles, FileList
from ...formats.listing import is_image_name
from ...formats.request import Request
from . import folders
from .folders import ImageFolder, Offers

CLASS_FILES = ("class_names.txt", "classes.txt", "labels.txt")
_MASK_FOLDERS = ("masks", "mask", "annotations", "labels", "label", "ann_dir", "segmentations", "gt")
_MASK_ENDING = re.compile(r"[_-](mask|label|seg|segmentation|gt|lab)\Z", re.IGNORECASE)
_ADE20K_CLASSES = 150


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
        listed = folders.split_list(request) if folder == request.root else None
        return mask_records(request, folder, folder, listed, _roboflow_classes(request, folder), None, _without_mask)

    return {"mask": open_folder}


def _without_mask(stem: str) -> str | None:
    return stem.removesuffix("_mask") if stem.endswith("_mask") else None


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
    return {"mask": functools.partial(mask_records, request, images.path, masks, None, classes, renumbering)}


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
    listed = folders.split_list(request) if images.is_undivided else None
    beside = images._replace(stated_twin=None).twin(request.disk, "labels")
    has_yolo_labels = any(folders.file_names(request.disk, twin, "txt") for twin in beside)
    classes = None if has_yolo_labels else folders.read_class_names(request, [request.root], CLASS_FILES)
    return mask_records(request, images.path, masks, listed, classes)


def mask_records(
    request: Request,
    images_folder: str,
    masks_folder: str,
    listed: str | None,
    classes: ClassMap | None,
    renumbering: Mapping[Any, int | None] | None = None,
    image_stem: Callable[[str], str | None] | None = None,
) -> AnnotatedFiles:
    """`image_stem` takes the stem of a file in the masks' folder to its image's, or to None if it is no mask."""
    pair = functools.partial(_pair, request, images_folder, masks_folder, listed, image_stem)
    records = folders.annotated(AnnotatedFiles, request, images_folder, listed, pair)
    records.classes = classes
    records.renumbering = renumbering
    return records


def _pair(
    request: Request,
    images_folder: str,
    masks_folder: str,
    listed: str | None,
    image_stem: Callable[[str], str | None] | None,
) -> FileList:
    found: dict[str, str] = {}
    names = folders.files_under(request.disk, masks_folder)
    stems = {folders.stem(name) for name in folders.files_under(request.disk, images_folder)}
    for name in names:
        own = folders.stem(name)
        if image_stem:
            key = image_stem(own)
        else:
            key = own if own in stems else _MASK_ENDING.sub("", own)
        if key and key in stems and found.setdefault(key, name) != name:
            raise ConfigError(f"{masks_folder} has both {found[key]} and {name} for one image. Keep one of them.")
    among_images = set(found.values()) if masks_folder == images_folder else set()
    images = folders.images_of_split(request, images_folder, listed, without=among_images)
    masks = folders.partners(images, images_folder, found, masks_folder, "mask")
    return FileList(images_folder, images, [os.path.join(masks_folder, name) for name in masks])
