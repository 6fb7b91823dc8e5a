"""Finds COCO's layout: one JSON file for each split and kind of target."""

import functools
import os
import re

import numpy as np

from ...base.errors import ConfigError, DatasetNotFoundError
from ...base.split_names import split_in_name
from ...formats.annotated_files import AnnotatedFiles
from ...formats.coco import CocoRecords
from ...formats.coco_file import WITHOUT_ANNOTATIONS, kinds_in
from ...formats.request import Request, SplitTable
from ...sources.named_files import NamedFiles
from ..matching import Matches, Wanted, match_files
from ..tables import locate_table
from . import folders
from .folders import Offers, named_in, no_such_split, require_own_file

_KIND_OF_PREFIX = {
    "instances": "boxes",
    "person_keypoints": "keypoints",
    "captions": "text",
    WITHOUT_ANNOTATIONS: "boxes",
}
_PREFIX = re.compile(rf"\A({'|'.join(_KIND_OF_PREFIX)})_")
_MOST_FILES = 100
_NO_TARGETS = re.compile("(stuff|panoptic)_")


def find(request: Request) -> Offers:
    if request.options.has_table:
        return _given_file(request)
    disk = request.disk
    by_kind: dict[str, dict[str, str]] = {}  # each file's path, by what its name says of the split
    for folder in filter(None, [folders.child(disk, request.root, "annotations"), request.root]):
        for path, kinds in _files_in(request, folder).items():
            for kind in kinds:
                by_kind.setdefault(kind, {}).setdefault(_split_of(path), path)
    found = {kind: _file_of_split(request, files) for kind, files in by_kind.items()}
    if own_folder := folders.folder_of_split(disk, request.root, request.split):
        for path, kinds in _files_in(request, own_folder).items():
            found |= {kind: path for kind in kinds if not found.get(kind)}
    return _offers(request, {kind: path for kind, path in found.items() if path})


def _offers(request: Request, paths: dict[str, str]) -> Offers:
    if "boxes" in paths and folders.wants_outlines(request):
        paths = paths | {"instances": paths["boxes"]}
    return {kind: functools.partial(_open, request, path, kind) for kind, path in paths.items()}


def _given_file(request: Request) -> Offers:
    """What the file that was given as `labels` has, if it is COCO's."""
    options = request.options
    if not (options.format or options.labels.lower().endswith(".json")):
        return {}
    path = locate_table(request, [request.root])
    kinds = _kinds_of(request, path)
    if not kinds and not options.format:
        return {}
    if options.label_type in _KIND_OF_PREFIX.values():  # which only the whole file can refute
        kinds = [str(options.label_type)]
    require_own_file(request, path)
    return _offers(request, dict.fromkeys(kinds or ["boxes"], path))


def _images_of_split(request: Request, path: str, matches: Matches) -> np.ndarray:
    """In a file that is named for no split, an image belongs to that of its folder, or else to training."""
    wanted = split_in_name(request.split)
    if not wanted or named_in(request.root, path) or isinstance(request.options.labels, SplitTable):
        return np.arange(len(matches.found))

    def is_wanted(image: str) -> bool:
        parents = os.path.dirname(image.removeprefix(os.path.join(request.root, ""))).split("/")
        return next(filter(None, map(split_in_name, parents)), "train") == wanted

    numbers = np.flatnonzero(matches.are_under(is_wanted))
    if not len(numbers):
        raise no_such_split(request, path)
    return numbers


def _files_in(request: Request, folder: str) -> dict[str, list[str]]:
    names = folders.file_names(request.disk, folder, "json")
    if len(names) > _MOST_FILES:  # one for each image, which is another format
        return {}
    names.sort(key=lambda name: name.startswith(WITHOUT_ANNOTATIONS))
    paths = [os.path.join(folder, name) for name in names if not _NO_TARGETS.match(name)]
    return {path: _kinds_of(request, path) for path in paths}


def _kinds_of(request: Request, path: str) -> list[str]:
    if prefix := _PREFIX.match(os.path.basename(path)):
        return [_KIND_OF_PREFIX[prefix[1]]]
    return kinds_in(request, path)


def _split_of(path: str) -> str:
    """`val2017` for `instances_val2017.json`."""
    return _PREFIX.sub("", os.path.splitext(os.path.basename(path))[0])


def _file_of_split(request: Request, files: dict[str, str]) -> str | None:
    if request.split and (name := folders.named_for_split(files, request.split, request.root)):
        return files[name]
    undivided = [name for name in files if not request.split or not split_in_name(name)]
    if len(files) == len(undivided) == 1 and (not request.split or split_in_name(request.split)):
        return files[undivided[0]]
    return None


def _open(request: Request, path: str, kind: str) -> AnnotatedFiles:
    records = CocoRecords(path, request, kind, functools.partial(_images, request, path))
    records.arguments = {"labels": path}
    return records


def _images(request: Request, path: str, names: list[str]) -> tuple[NamedFiles, np.ndarray]:
    """The split's images, and their places among those that the file lists."""
    matches = _find_images(request, path, names)
    numbers = _images_of_split(request, path, matches)
    return NamedFiles(request.disk, matches.base, matches.names, matches.found[numbers]), numbers


def _find_images(request: Request, path: str, names: list[str]) -> Matches:
    disk = request.disk
    if not names:
        raise ConfigError(f"{path} lists no images. Check the file.")
    own = os.path.dirname(path)
    parents = list(filter(None, [request.root, folders.child(disk, request.root, *folders.IMAGE_FOLDER_NAMES)]))
    near = [os.path.join(parent, _split_of(path)) for parent in parents]
    near += filter(None, (folders.folder_of_split(disk, parent, request.split) for parent in parents))
    if split_in_name(os.path.basename(own)):
        near.insert(0, own)
    near += [os.path.join(folder, inner) for folder in near for inner in ("images", "data")]
    wanted = Wanted()
    wanted.add(names)
    matches = match_files(
        disk, wanted, list(filter(disk.is_folder, near)), [*parents, own], split_in_name(request.split)
    )
    lacking = np.flatnonzero(matches.found < 0)
    if len(lacking):
        raise DatasetNotFoundError(
            f"{path} lists {names[lacking[0]]!r}, and {matches.base} has no such file, or several ({len(lacking):,} of "
            f"{len(names):,} images lack theirs). Check the root, or take the image out of the file."
        )
    return matches
