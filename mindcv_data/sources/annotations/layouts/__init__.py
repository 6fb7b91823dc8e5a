"""The ways in which annotated sets lie in folders. Each module's `find` says which kinds of target a root has."""

import os
from collections.abc import Sequence

from ....base.errors import ConfigError, DatasetNotFoundError, MissingSplitError, listing
from ....columns.class_map import is_word
from ....columns.kinds import annotation_called, refuse_useless
from ...base import Source
from ...listing import subfolders
from ...request import Request
from ...splits.folders import locate_split, unwrapped
from ...splits.names import split_in_name
from . import cityscapes, coco, mask_folders, text_files, voc, yolo
from .folders import IMAGE_FOLDER_NAMES, Finder, Offers, child, folder_of_split, image_folder

LAYOUTS: dict[str, Finder] = {
    "coco": coco.find,
    "voc": voc.find,
    "yolo": yolo.find,
    "cityscapes": cityscapes.find,
    "ade20k": mask_folders.find_ade20k,
    "masks": mask_folders.find,
    "captions": text_files.find,
}
_MOST_WRAPPERS = 2


def open_layout(request: Request) -> Source | None:
    """None where the root is to be read in another way."""
    options = request.options
    if not request.files.is_remote and yolo.is_settings_name(request.root):
        raise ConfigError(f"the root {request.root} is a YAML file. Pass it as labels, and the data's folder as root.")
    if request.files.is_remote or not request.disk.is_folder(request.root):
        return None
    names = [options.format] if options.format else list(LAYOUTS)
    if yolo.is_settings_name(options.labels):
        names = ["yolo"]
    elif options.has_table:
        return coco.open_named_file(request)
    is_asked_for = _is_asked_for(request)
    if not options.is_labelled or not (is_asked_for or _may_be_annotated(request)):
        return None
    offers = _offers(request, names)
    if not offers and is_asked_for:
        raise _no_annotations(request)
    if not offers:
        return None
    kinds = list(dict.fromkeys(kind for of_layout in offers.values() for kind in of_layout))
    kind = options.label_type or kinds[0]
    if kind not in kinds or (len(kinds) > 1 and not options.label_type):
        raise ConfigError(f"{request.root} has the targets {listing(map(repr, kinds))}. Pass one as label_type.")
    layouts = [name for name in offers if kind in offers[name]]
    if len(layouts) > 1:
        raise ConfigError(
            f"{request.root} has {kind} as {' and as '.join(layouts)}. Choose one with format (in YAML, "
            "dataset_format)."
        )
    allowed = ["labels", "label_type", "class_map"]
    if layouts == ["masks"]:
        allowed.append("label_column")
    options.allow_only(f"a {layouts[0]} layout", *allowed)
    refuse_useless(kind, vars(options))
    return offers[layouts[0]][kind]()


def _no_annotations(request: Request) -> DatasetNotFoundError:
    disk = request.disk
    root = request.root
    has_split = folder_of_split(disk, root, request.split) or image_folder(request)
    parents = filter(None, [root, child(disk, root, *IMAGE_FOLDER_NAMES)])
    splits = [name for parent in parents for name in subfolders(disk, parent) if split_in_name(name)]
    if splits and not has_split:
        return MissingSplitError(f"no split {request.split!r} in {root}. Pass one of {listing(map(repr, splits))}.")
    error_type = DatasetNotFoundError if has_split else MissingSplitError
    return error_type(
        f"{root} has no annotations for the split {request.split!r} in a layout that is known "
        f"({listing([request.options.format] if request.options.format else LAYOUTS)}). It holds "
        f"{listing(subfolders(disk, root))}. Check the root and the split, or give a table or a COCO file as labels."
    )


def _may_be_annotated(request: Request) -> bool:
    """Whether to look for annotations that nobody asked for. Class folders come first."""
    options = request.options
    if options.format or options.label_type or options.class_indexing or is_word(options.class_map, "sorted"):
        return False
    folder = locate_split(request.disk, unwrapped(request.disk, request.root), request.split, request.name)
    children = subfolders(request.disk, folder) if folder else []
    return not children or any(child.lower() in IMAGE_FOLDER_NAMES for child in children)


def _offers(request: Request, names: Sequence[str]) -> dict[str, Offers]:
    """By layout. The root may be what the set was unpacked into, as VOCdevkit is."""
    root = unwrapped(request.disk, request.root)
    found = {}
    faults = []
    for _ in range(_MOST_WRAPPERS + 1):
        for name in names:
            try:
                if offers := LAYOUTS[name](request._replace(root=root)):
                    found[name] = offers
            except DatasetNotFoundError as fault:  # about the split, which another layout may find in its own way
                faults.append(fault)
        children = subfolders(request.disk, root)
        if found or faults or len(children) != 1 or split_in_name(children[0]):
            break
        root = os.path.join(root, children[0])
    if faults and not found and _is_asked_for(request):
        raise faults[0]
    return found


def _is_asked_for(request: Request) -> bool:
    return (
        bool(annotation_called(request.options.label_type))
        or request.options.format in LAYOUTS
        or request.options.has_table
    )
