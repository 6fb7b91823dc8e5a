"""The ways in which annotated sets lie in folders. Each module's `find` says which kinds of target a root has."""

import os
from collections.abc import Sequence

from ...base.errors import ConfigError, DatasetNotFoundError, MissingSplitError, listing
from ...base.split_names import split_in_name
from ...columns.class_map import is_word
from ...columns.kinds import annotation_called
from ...files.base import is_hidden
from ...formats.annotated_files import AnnotatedFiles
from ...formats.listing import subfolders
from ...formats.request import Request, is_frame
from ...formats.yolo_settings import is_settings_name
from ..splits.folders import locate_split, unwrapped
from . import cityscapes, coco, labelme, mask_folders, pairs, text_files, voc, yolo
from .folders import IMAGE_FOLDER_NAMES, Finder, Offers, child, folder_of_split, image_folder

LAYOUTS: dict[str, Finder] = {
    "coco": coco.find,
    "voc": voc.find,
    "yolo": yolo.find,
    "labelme": labelme.find,
    "cityscapes": cityscapes.find,
    "ade20k": mask_folders.find_ade20k,
    "masks": mask_folders.find,
    "pairs": pairs.find,
    "captions": text_files.find,
}
_GIVEN_AS_LABELS = ("coco", "yolo")
_MOST_WRAPPERS = 2


def find_layout(request: Request) -> AnnotatedFiles | None:
    """The split's records, or None where the root is to be read in another way."""
    options = request.options
    if not request.files.is_remote and is_settings_name(request.root):
        raise ConfigError(f"the root {request.root} is a YAML file. Pass it as labels, and the data's folder as root.")
    if request.files.is_remote or not request.disk.is_folder(request.root):
        return None
    if not options.is_labelled or is_frame(options.labels) or not (is_asked_for(request) or _may_be_annotated(request)):
        return None
    names = [name for name in LAYOUTS if options.format in (None, name)]
    offers = _offers(request, [name for name in names if name in _GIVEN_AS_LABELS or not options.has_table])
    if not offers:
        return None
    kinds = list(dict.fromkeys(kind for of_layout in offers.values() for kind in of_layout))
    kind = wanted = options.label_type or kinds[0]
    if wanted == "mask" and wanted not in kinds and "instances" in kinds:
        kind = "instances"  # whose outlines are drawn, since the root stores no masks
    if kind not in kinds or (len(kinds) > 1 and not options.label_type):
        place = options.labels or request.root
        raise ConfigError(f"{place} has the targets {listing(map(repr, kinds))}. Pass one as label_type.")
    name, *others = (name for name in offers if kind in offers[name])
    if others and (name, others) != ("yolo", ["masks"]):  # where its YAML file says how to read those masks
        raise ConfigError(
            f"{request.root} has {kind} as {' and as '.join([name, *others])}. Choose one with format (in YAML, "
            "dataset_format)."
        )
    folders = () if name == "coco" else ("image_column", "label_column")
    options.allow_only(f"a {name} layout", "labels", "label_type", "class_map", *folders)
    records = offers[name][kind]()
    records.offered_kind = kind
    records.request = records.request.with_options(label_type=wanted, format=name)
    records.arguments = {"name": "", "root": records.request.root, "format": name, **records.arguments}
    return records


def no_annotations(request: Request) -> DatasetNotFoundError:
    disk = request.disk
    root = request.root
    has_split = folder_of_split(disk, root, request.split) or image_folder(request)
    parents = filter(None, [root, child(disk, root, *IMAGE_FOLDER_NAMES)])
    splits = [name for parent in parents for name in subfolders(disk, parent) if split_in_name(name)]
    if splits and not has_split:
        return MissingSplitError(f"no split {request.split!r} in {root}. Pass one of {listing(map(repr, splits))}.")
    held = sorted(entry.name for entry in disk.entries(root) if not is_hidden(entry.name))
    error_type = DatasetNotFoundError if has_split else MissingSplitError
    return error_type(
        f"{root} has no annotations for the split {request.split!r} in a layout that is known "
        f"({listing([request.options.format] if request.options.format else LAYOUTS)}). It holds "
        f"{listing(held)}. Check the root and the split, give a table or a COCO file as labels, or name the two "
        "folders, as in image_column='{split}', label_column='{split}annot'. For another format, give from_samples "
        "a list that you have made of it. Data without splits opens as train, which split_dataset divides."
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
    """What each layout finds. The root may be what the set was unpacked into, as VOCdevkit is."""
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
        if found or faults or request.options.has_table or len(children) != 1 or split_in_name(children[0]):
            break
        root = os.path.join(root, children[0])
    if faults and not found and is_asked_for(request):
        raise faults[0]
    return found


def is_asked_for(request: Request) -> bool:
    options = request.options
    if not options.is_labelled:
        return False
    names_folders = bool(options.image_column and options.label_column)
    return (
        bool(annotation_called(options.label_type)) or options.format in LAYOUTS or options.has_table or names_folders
    )
