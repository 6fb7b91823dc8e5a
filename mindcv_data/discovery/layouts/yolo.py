"""Finds YOLO's layout. What its YAML file or a list states comes before any folder's name."""

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Container, Sequence

from ...base.errors import ConfigError, DatasetNotFoundError, MissingSplitError, listing
from ...base.split_names import split_in_name, split_kind
from ...columns.labels.cells import is_real
from ...files.local import LocalFiles
from ...files.text import as_text, numbered_lines
from ...formats.annotated_files import AnnotatedFiles, FileList, Part
from ...formats.column_names import IMAGE_SUFFIX, NAMES_IMAGE
from ...formats.listing import is_image_name, subfolders
from ...formats.request import Request
from ...formats.yolo import YoloRecords
from ...formats.yolo_settings import Settings, is_settings_name
from ..tables import locate_table
from . import folders
from .folders import Offers, require_own_file
from .lists import Listings, listed_images
from .pairing import Pairing, pair, partners_folder
from .yolo_paths import stated_path

_CLASS_FILES = ("classes.txt", "obj.names", "classes.names")
_PROBED_FILES = 50
_PROBED_LINES = 1000
_MOST_UNPAIRED_SHARE = 0.1


def _unless_of_classes(stem: str, images: Container[str]) -> str | None:
    return None if stem == "classes" else stem


_LABELS = Pairing("labels", ["txt"], advice=None, image_stem=_unless_of_classes, beside="labels")


def find(request: Request) -> Offers:
    if _has_own_list(request) and not request.options.labels.lower().endswith(".txt"):
        return {}
    settings = _read_settings(request)
    parts = _stated_parts(request, settings)
    if parts is None:
        parts = _parts_by_folder(request)
    offers: Offers = {}
    if settings and settings.has_masks and parts:
        offers["mask"] = functools.partial(_open_masks, request, settings, parts)
    if any(_has_labels(request, part) for part in parts):
        kinds = ["boxes"]
        if settings and settings.keypoint_shape():
            kinds.append("keypoints")
        elif folders.wants_outlines(request):
            kinds.append("instances")
        for kind in kinds:
            offers[kind] = functools.partial(_open_objects, request, settings, parts)
    return offers


def _has_own_list(request: Request) -> bool:
    return request.options.has_table and not is_settings_name(request.options.labels)


def _read_settings(request: Request) -> Settings | None:
    """Reads the file that was given as `labels`, or the one in the root."""
    if is_settings_name(request.options.labels):
        path = locate_table(request, [request.root])
        if settings := Settings.read(request, path, inherits=True):
            return settings
        raise ConfigError(f"{path} has neither names nor nc, as the YAML file of a YOLO set has. Add one of them.")
    names = [name for suffix in ("yaml", "yml") for name in folders.file_names(request.disk, request.root, suffix)]
    found = list(filter(None, (Settings.read(request, os.path.join(request.root, name)) for name in names)))
    found = [one for one in found if one.statements] or found
    said = [one.statements.get("names") if _has_own_list(request) else one.statements for one in found]
    if any(other != said[0] for other in said):
        raise ConfigError(f"{listing(one.path for one in found)} say different things of the set. Pass one as labels.")
    return next(iter(found), None)


# Which images


def _stated_parts(request: Request, settings: Settings | None) -> list[Part] | None:
    """The parts that a list given as `labels`, or the split's key, names. None where neither speaks of the split."""
    usual = folders.child(request.disk, request.root, "images") or request.root
    if _has_own_list(request):
        path = locate_table(request, [request.root])
        if not _lists_only_images(request, path) or not _has_labels(request, Part(usual, path)):
            return []
        require_own_file(request, path)
        return [Part(usual, path)]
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
        parts.append(Part(_inner_images(request, found)) if request.disk.is_folder(found) else Part(usual, found))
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


def _parts_by_folder(request: Request) -> list[Part]:
    candidates = []
    if images := folders.image_folder(request):
        for labels in [*images.twin(request.disk, "labels"), *([] if images.stated_twin else [images.path])]:
            candidates.append((Part(images.path, partners=labels), images.is_undivided))
    if (flat := folders.flat_folder(request)) and not request.options.label_column:
        candidates.append((Part(flat, partners=flat), flat == request.root))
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
    return [Part(images.path)] if images and not images.is_undivided else []


# Their labels


def _labels_folder(request: Request, part: Part, images: str) -> str:
    return partners_folder(request, part, images, _LABELS.beside) or images


def _has_labels(request: Request, part: Part) -> bool:
    disk = request.disk
    first = None if part.listed else folders.first_file(disk, part.images, is_image_name)
    paths = [os.path.join(part.images, ""), *filter(None, [first])]
    if part.listed:
        paths = []
        with contextlib.suppress(DatasetNotFoundError):
            lines = listed_images(request, part.listed, part.images, Listings(disk))
            paths = list(itertools.islice(lines, _PROBED_LINES))
    if not paths:  # the list is at fault, and reading it will say how
        return bool(folders.child(disk, request.root, "labels")) or (
            not _has_own_list(request) and _has_labels_anywhere(request)
        )
    parents = list(dict.fromkeys(map(os.path.dirname, paths)))
    return any(_is_labelled(disk, one, _labels_folder(request, part, one)) for one in parents[:_PROBED_FILES])


def _is_labelled(disk: LocalFiles, images: str, labels: str) -> bool:
    if labels != images:
        return disk.is_folder(labels) and bool(folders.first_file(disk, labels, lambda name: name.endswith(".txt")))
    # Beside the images, text files may be captions.
    for path in folders.files_beside_images(disk, images, "txt")[:_PROBED_FILES]:
        with disk.open(path) as file:
            if words := file.readline(2**16).decode("utf-8-sig", "replace").split():
                return len(words) > 4 and all(map(is_real, words))
    return False


def _pair(request: Request, parts: Sequence[Part]) -> FileList:
    def is_a_list(path: str) -> bool:
        return os.path.dirname(path) == request.root and bool(split_in_name(os.path.basename(path)))

    files = pair(request, parts, _LABELS)
    orphans = [path for path in files.others if not is_a_list(path)]
    unlabelled = [name for name, own in zip(files.images, files.partners, strict=True) if not own]
    _refuse_misnamed([os.path.join(files.folder, name) for name in unlabelled], len(files.images), orphans)
    return files._replace(others=orphans)


def _refuse_misnamed(unlabelled: list[str], images: int, orphans: list[str]) -> None:
    """An image without a file is a background, unless there are signs that its file only has another name."""
    by_name = {folders.stem(os.path.basename(path)).casefold(): path for path in orphans}
    for image in unlabelled:
        orphan = by_name.get(folders.stem(os.path.basename(image)).casefold())
        if orphan and folders.stem(os.path.basename(orphan)) != folders.stem(os.path.basename(image)):
            raise DatasetNotFoundError(f"{orphan} and {image} differ in case, so they are no pair. Rename one of them.")
    files = images - len(unlabelled) + len(orphans)
    if len(unlabelled) > _MOST_UNPAIRED_SHARE * images and len(orphans) > _MOST_UNPAIRED_SHARE * files:
        raise DatasetNotFoundError(
            f"{len(unlabelled):,} of {images:,} images have no labels, such as {unlabelled[0]}, and {len(orphans):,} "
            f"files of labels have no image, such as {orphans[0]}. Name each as its image, or remove it."
        )


# The records


def _open_objects(request: Request, settings: Settings | None, parts: Sequence[Part]) -> AnnotatedFiles:
    stated = (settings and settings.class_names()) or folders.read_class_names(request, [request.root], _CLASS_FILES)
    # labelImg writes a list of classes into each folder, in the order in which it met them.
    own_folder = _labels_folder(request, parts[0], parts[0].images)
    own = None if stated else folders.read_class_names(request, [own_folder], _CLASS_FILES)
    classes = stated or own or (settings.class_count() if settings else None)
    records = YoloRecords(request, parts, functools.partial(_pair, request, parts), classes)
    records.settings = settings
    records.has_all_classes = own is None
    return _as_found(records, settings)


def _open_masks(request: Request, settings: Settings, parts: Sequence[Part]) -> AnnotatedFiles:
    how = Pairing("mask", ["png"], beside=settings.text("masks_dir") or "masks")
    parts = [part._replace(partners=None) for part in parts]  # which were those of the labels
    classes = settings.class_names() or settings.class_count()
    records = AnnotatedFiles(request, parts, functools.partial(pair, request, parts, how), classes)
    records.renumbering = settings.mask_labels()
    return _as_found(records, settings)


def _as_found(records: AnnotatedFiles, settings: Settings | None) -> AnnotatedFiles:
    records.is_table = _has_own_list(records.request)
    if settings and not records.is_table:
        records.arguments = {"labels": settings.path}
    return records
