"""Finds YOLO's layout. What its YAML file or a list states comes before any folder's name."""

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...base.errors import ConfigError, DatasetNotFoundError, MissingSplitError, listing
from ...base.split_names import split_in_name, split_kind
from ...columns.class_map import nfc
from ...columns.labels.cells import is_real
from ...files.base import suffix_of
from ...files.local import LocalFiles
from ...files.text import as_text, numbered_lines
from ...formats.annotated_files import AnnotatedFiles, FileList
from ...formats.column_names import IMAGE_SUFFIX, NAMES_IMAGE
from ...formats.listing import is_image_name, subfolders
from ...formats.request import Request
from ...formats.yolo import YoloRecords
from ...formats.yolo_settings import Settings, is_settings_name
from ..splits.folders import IMAGE_FOLDERS
from ..tables import locate_table
from . import folders
from .folders import Layout, Offers, require_own_file
from .yolo_paths import Folders, listed_images, stated_path

_CLASS_FILES = ("classes.txt", "obj.names", "classes.names")
_PROBED_FILES = 50
_PROBED_LINES = 1000
_MOST_UNPAIRED_SHARE = 0.1


class _Part(NamedTuple):
    """Some of a split's images: all in a folder, or those that a list names."""

    images: str
    listed: str | None = None
    labels: str | None = None  # the folder of their labels, where that does not follow from each image's path
    keeps_order: bool = False  # whether the list only chooses among the folder's images


def find(request: Request) -> Offers:
    labels = request.options.labels
    if request.options.has_table and not is_settings_name(labels) and not labels.lower().endswith(".txt"):
        return {}
    settings = _read_settings(request)
    parts = _stated_parts(request, settings)
    if parts is None:
        parts = _parts_by_folder(request)
    offers: Offers = {}
    if settings and settings.has_masks and parts:
        offers["mask"] = functools.partial(_open_masks, request, settings, parts)
    if any(_has_labels(request, part) for part in parts):
        for kind in ["boxes", "keypoints"] if settings and settings.keypoint_shape() else ["boxes"]:
            offers[kind] = functools.partial(_open_objects, request, settings, parts)
    return offers


def _read_settings(request: Request) -> Settings | None:
    """Reads the file that was given as `labels`, or the one in the root."""
    if is_settings_name(request.options.labels):
        path = locate_table(request, [request.root])
        if settings := Settings.read(request, path):
            return settings
        raise ConfigError(f"{path} has neither names nor nc, as the YAML file of a YOLO set has. Add one of them.")
    names = [name for suffix in ("yaml", "yml") for name in folders.file_names(request.disk, request.root, suffix)]
    found = list(filter(None, (Settings.read(request, os.path.join(request.root, name)) for name in names)))
    found = [one for one in found if one.statements] or found
    has_own_list = request.options.has_table
    said = [one.statements.get("names") if has_own_list else one.statements for one in found]
    if any(other != said[0] for other in said):
        raise ConfigError(f"{listing(one.path for one in found)} say different things of the set. Pass one as labels.")
    return next(iter(found), None)


# Which images


def _stated_parts(request: Request, settings: Settings | None) -> list[_Part] | None:
    """The parts that a list given as `labels`, or the split's key, names. None where neither speaks of the split."""
    usual = folders.child(request.disk, request.root, "images") or request.root
    if request.options.has_table and not is_settings_name(request.options.labels):
        path = locate_table(request, [request.root])
        if not _lists_only_images(request, path) or not _has_labels(request, _Part(usual, path)):
            return []
        require_own_file(request, path)
        return [_Part(usual, path)]
    written = settings.paths_of(request.split) if settings and not request.options.image_column else []
    if not settings or not written:
        return None
    paths = [stated_path(request, settings, one) for one in written]
    taken = _taken_by_training(request, settings, written)
    parts = []
    for one, found in zip(written, paths, strict=True):
        if found is None or found in taken:
            if not settings.has_masks and not _has_labels_anywhere(request):
                return []  # the file is about another copy of the set, which is in another layout here
            # Roboflow names a test split whether or not there is one.
            error_type = MissingSplitError if split_kind(request.split) == "test" else ConfigError
            fault = "has nothing of its own" if found else "has no one folder or list"
            raise error_type(
                f"{settings.path} names {one} for {request.split}, and {request.root} {fault} that fits. Correct or "
                "remove it."
            )
        taken.append(found)
        parts.append(_Part(_inner_images(request, found)) if request.disk.is_folder(found) else _Part(usual, found))
    return parts


def _taken_by_training(request: Request, settings: Settings, written: list[str]) -> list[str | None]:
    """What training's own paths come to. Two different paths from another machine must not be shortened to one."""
    own = {os.path.normpath(one) for one in written}
    others = [one for one in settings.paths_of("train") if os.path.normpath(one) not in own]
    return [stated_path(request, settings, one) for one in others]


def _inner_images(request: Request, folder: str) -> str:
    """A key may name the folder that holds `images` and `labels`."""
    inner = folders.child(request.disk, folder, "images")
    return (
        inner
        if inner and len(subfolders(request.disk, folder)) <= 2 and folders.child(request.disk, folder, "labels")
        else folder
    )


def _lists_only_images(request: Request, path: str) -> bool:
    """A table has a label or a mask after each image."""
    with as_text(request.disk.open(path), path, request.options.encoding) as text:
        lines = [line for _, line in itertools.islice(numbered_lines(text), _PROBED_FILES)]
    return bool(lines) and all(
        NAMES_IMAGE.search(line) and not re.search(IMAGE_SUFFIX + r"[\s,;|]", line) for line in lines
    )


def _has_labels_anywhere(request: Request) -> bool:
    is_asked_for = request.options.format or request.options.has_table
    return bool(is_asked_for or folders.first_file(request.disk, request.root, lambda name: name.endswith(".txt")))


def _parts_by_folder(request: Request) -> list[_Part]:
    candidates = []
    if images := folders.image_folder(request):
        for labels in [*images.twin(request.disk, "labels"), *([] if images.stated_twin else [images.path])]:
            candidates.append((_Part(images.path, labels=labels), images.is_undivided))
    if (flat := folders.flat_folder(request)) and not request.options.label_column:
        candidates.append((_Part(flat, labels=flat), flat == request.root))
    for part, is_undivided in candidates:
        if not _has_labels(request, part):
            continue
        if is_undivided:
            return [part._replace(listed=folders.split_list(request, "Main"))]
        # MindYOLO's train2017.txt lists only some of the images in train2017.
        name = (images and images.rest) or os.path.relpath(part.images, request.root).partition("/")[0]
        path = os.path.join(request.root, f"{name}.txt")
        is_a_list = request.disk.is_file(path) and _lists_only_images(request, path)
        return [part._replace(listed=path, keeps_order=True) if is_a_list else part]
    return [_Part(images.path)] if images and not images.is_undivided else []


def _images_of(request: Request, part: _Part, listings: Folders) -> list[str]:
    """The whole path of each of the part's images."""
    if part.listed is None:
        return [os.path.join(part.images, name) for name in folders.images_of_split(request, part.images, None)]
    paths = list(listed_images(request, part.listed, part.images, listings))
    if not paths:
        raise DatasetNotFoundError(f"{part.listed} has no images. Check the root and the split.")
    return sorted(paths, key=nfc) if part.keeps_order else paths


# Their labels


def _folder_beside(request: Request, part: _Part, images: str, name: str = "labels") -> str:
    """The last `images` in the path becomes this name. Without such a folder, the files lie beside the images."""
    if part.labels and name == "labels" and f"{images}/".startswith(f"{part.images}/"):
        return part.labels + images.removeprefix(part.images)
    steps = os.path.relpath(images, request.root).split("/")
    for at in reversed(range(len(steps))):
        beside = os.path.normpath(os.path.join(request.root, *steps[:at], name, *steps[at + 1 :]))
        if steps[at].lower() in IMAGE_FOLDERS and request.disk.is_folder(beside):
            return beside
    return images


def _has_labels(request: Request, part: _Part) -> bool:
    disk = request.disk
    first = None if part.listed else folders.first_file(disk, part.images, is_image_name)
    paths = [os.path.join(part.images, ""), *filter(None, [first])]
    if part.listed:
        paths = []
        with contextlib.suppress(DatasetNotFoundError):
            lines = listed_images(request, part.listed, part.images, Folders(disk))
            paths = list(itertools.islice(lines, _PROBED_LINES))
    if not paths:  # the list is at fault, and reading it will say how
        is_given = request.options.has_table and not is_settings_name(request.options.labels)
        return bool(folders.child(disk, request.root, "labels")) or (not is_given and _has_labels_anywhere(request))
    parents = list(dict.fromkeys(map(os.path.dirname, paths)))
    return any(_is_labelled(disk, one, _folder_beside(request, part, one)) for one in parents[:_PROBED_FILES])


def _is_labelled(disk: LocalFiles, images: str, labels: str) -> bool:
    if labels != images:
        return disk.is_folder(labels) and bool(folders.first_file(disk, labels, lambda name: name.endswith(".txt")))
    # Beside the images, text files may be captions.
    for path in folders.files_beside_images(disk, images, "txt")[:_PROBED_FILES]:
        with disk.open(path) as file:
            if words := file.readline(2**16).decode("utf-8-sig", "replace").split():
                return len(words) > 4 and all(map(is_real, words))
    return False


def _pair(request: Request, parts: Sequence[_Part], beside: str, suffix: str) -> FileList:
    """Each image with the file of its stem in the folder `beside` its own. The `others` have no image."""
    listings = Folders(request.disk)
    images: list[str] = []
    partners: list[str | None] = []
    orphans: list[str] = []
    total = 0
    by_folder: dict[str, dict[str, str]] = {}  # for each folder of images, the files by their stems
    for part in parts:
        for path in _images_of(request, part, listings):
            parent, _, name = path.rpartition("/")
            if parent not in by_folder:
                folder = _folder_beside(request, part, parent, beside)
                names = [own for own in listings.names(folder) if suffix_of(own) == suffix and own not in _CLASS_FILES]
                found = {key: f"{folder}/{own}" for key, own in folders.index_by_stem(names, folder).items()}
                by_folder[parent] = found
                total += len(found)
                orphans += [found[key] for key in sorted(found.keys() - listings.images(parent).keys())]
            images.append(path)
            partners.append(by_folder[parent].get(folders.stem(name)))
    orphans = [
        path for path in orphans if not split_in_name(os.path.basename(path)) or os.path.dirname(path) != request.root
    ]
    _refuse_misnamed(
        [image for image, own in zip(images, partners, strict=True) if not own], len(images), orphans, total
    )
    base = os.path.commonpath([*(part.images for part in parts), *by_folder])
    return FileList(base, [path.removeprefix(os.path.join(base, "")) for path in images], partners, orphans)


def _refuse_misnamed(unlabelled: list[str], images: int, orphans: list[str], files: int) -> None:
    """An image without a file is a background, unless there are signs that its file only has another name."""
    by_name = {folders.stem(os.path.basename(path)).casefold(): path for path in orphans}
    for image in unlabelled:
        orphan = by_name.get(folders.stem(os.path.basename(image)).casefold())
        if orphan and folders.stem(os.path.basename(orphan)) != folders.stem(os.path.basename(image)):
            raise DatasetNotFoundError(f"{orphan} and {image} differ in case, so they are no pair. Rename one of them.")
    if len(unlabelled) > _MOST_UNPAIRED_SHARE * images and len(orphans) > _MOST_UNPAIRED_SHARE * files:
        raise DatasetNotFoundError(
            f"{len(unlabelled):,} of {images:,} images have no labels, such as {unlabelled[0]}, and {len(orphans):,} "
            f"files of labels have no image, such as {orphans[0]}. Name each as its image, or remove it."
        )


# The records


def _records(
    kind: type[Layout],
    request: Request,
    settings: Settings | None,
    parts: Sequence[_Part],
    pair: Callable[[], FileList],
) -> Layout:
    records = kind(" and ".join(part.listed or part.images for part in parts), request, pair)
    records.image_folder = parts[0].images if len(parts) == 1 and not parts[0].listed else None
    records.lists = [part.listed for part in parts if part.listed] if all(part.listed for part in parts) else []
    records.is_table = request.options.has_table and not is_settings_name(request.options.labels)
    if settings and not records.is_table:
        records.arguments = {"labels": settings.path}
    return records


def _open_objects(request: Request, settings: Settings | None, parts: Sequence[_Part]) -> AnnotatedFiles:
    records = _records(YoloRecords, request, settings, parts, functools.partial(_pair, request, parts, "labels", "txt"))
    records.settings = settings
    own_folder = _folder_beside(request, parts[0], parts[0].images)
    records.classes = (settings and settings.class_names()) or folders.read_class_names(
        request, [request.root], _CLASS_FILES
    )
    if records.classes is None:
        # labelImg writes a list of classes into each folder, in the order in which it met them.
        records.classes = folders.read_class_names(request, [own_folder], _CLASS_FILES)
        records.has_all_classes = records.classes is None
    records.classes = records.classes or (settings.class_count() if settings else None)
    return records


def _open_masks(request: Request, settings: Settings, parts: Sequence[_Part]) -> AnnotatedFiles:
    pair = functools.partial(_pair_masks, request, parts, settings.text("masks_dir") or "masks")
    records = _records(AnnotatedFiles, request, settings, parts, pair)
    records.classes = settings.class_names() or settings.class_count()
    records.renumbering = settings.mask_labels()
    return records


def _pair_masks(request: Request, parts: Sequence[_Part], beside: str) -> FileList:
    files = _pair(request, parts, beside, "png")
    for name, mask in zip(files.images, files.partners, strict=True):
        image = os.path.join(files.folder, name)
        if mask in (None, image):
            raise DatasetNotFoundError(f"{image} has no mask in {beside}. Add it, or take the image out of the split.")
    return files
