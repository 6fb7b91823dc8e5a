"""COCO: one JSON file for each split and kind of target."""

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....base.errors import ConfigError, DatasetNotFoundError, MissingSplitError, listing
from ....columns.class_map import ClassMap, is_word, nfc
from ....columns.kinds import annotation_called, refuse_useless
from ....columns.kinds.text import ListedCaptions, captions_in
from ....columns.object_reading import ListedObjects, ObjectFormat
from ....columns.schema import LABEL
from ...annotated import AnnotatedSource
from ...base import Source
from ...formats.tables import locate_table
from ...matching import Matches, Wanted, match_files
from ...named_files import NamedFiles
from ...request import Request, SplitTable, is_frame
from ...splits.folders import unwrapped
from ...splits.names import split_in_name, with_train_in_place_of_split
from ...targets import Targets
from . import folders
from .coco_file import Category, CocoFile, kinds_in, read_categories, read_file
from .folders import Offers

_KIND_OF_PREFIX = {"instances": "boxes", "person_keypoints": "keypoints", "captions": "text"}
_PREFIX = re.compile(rf"\A({'|'.join(_KIND_OF_PREFIX)})_")
_MOST_FILES = 100
_NO_TARGETS = re.compile("(stuff|panoptic|image_info)_")


def find(request: Request) -> Offers:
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
    return {kind: functools.partial(_open, request, path, kind) for kind, path in found.items() if path}


def open_named_file(request: Request) -> Source | None:
    """The file that was given as `labels`, if it is COCO's."""
    options = request.options
    if is_frame(options.labels) or not (options.format == "coco" or options.labels.lower().endswith(".json")):
        return None
    request = request._replace(root=unwrapped(request.disk, request.root))
    path = locate_table(request, [request.root])
    kinds = _kinds_of(request, path)
    if options.format != "coco" and (options.format or not kinds):
        return None
    kind = options.label_type or next(iter(kinds), "boxes")
    if not annotation_called(kind) or kind == "mask" or (len(kinds) > 1 and not options.label_type):
        raise ConfigError(f"{path} has the targets {listing(map(repr, kinds))}. Pass one as label_type.")
    options.allow_only("a COCO file", "labels", "label_type", "class_map")
    refuse_useless(kind, vars(options))
    if not _is_for_split(request, path):
        raise _no_split(request, path)
    return _open(request, path, kind)


def _is_for_split(request: Request, path: str) -> bool:
    wanted = split_in_name(request.split)
    return not wanted or isinstance(request.options.labels, SplitTable) or _named_for(path) in (None, wanted)


def _named_for(path: str) -> str | None:
    folder, name = os.path.split(path)
    return split_in_name(name) or split_in_name(os.path.basename(folder))


def _images_of_split(request: Request, path: str, matches: Matches) -> np.ndarray:
    """In a file that is named for no split, an image belongs to that of its folder, or else to training."""
    wanted = split_in_name(request.split)
    if not wanted or _named_for(path) or isinstance(request.options.labels, SplitTable):
        return np.arange(len(matches.found))

    def is_wanted(image: str) -> bool:
        parents = os.path.dirname(image.removeprefix(os.path.join(request.root, ""))).split("/")
        return next(filter(None, map(split_in_name, parents)), "train") == wanted

    numbers = np.flatnonzero(matches.are_under(is_wanted))
    if not len(numbers):
        raise _no_split(request, path)
    return numbers


def _no_split(request: Request, path: str) -> MissingSplitError:
    return MissingSplitError(
        f"no split {request.split!r} in {path}. Give that split's own file (in YAML, val_label_file), or pass "
        "split='' for all its images."
    )


def _files_in(request: Request, folder: str) -> dict[str, list[str]]:
    names = folders.file_names(request.disk, folder, "json")
    if len(names) > _MOST_FILES:  # one for each image, which is another format
        return {}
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


def _open(request: Request, path: str, kind: str) -> Source:
    options = request.options
    file = read_file(request, path, kind)
    matches = _find_images(request, path, file.names)
    numbers = _images_of_split(request, path, matches)
    images = NamedFiles(request.disk, matches._replace(found=matches.found[numbers]), Targets(), ())
    if len(numbers) < len(file.ids):
        file = file.of_images(numbers)
    if file.table is None:
        captions = map(functools.partial(_captions, path), file.ids, file.captions)
        return AnnotatedSource(images, {LABEL: ListedCaptions(captions)}, file.ids)
    class_map, labels, category_ids = _classes(request, path, file)
    stated = ObjectFormat(
        kind,
        options.box_format or "xywh",
        _keypoint_names(file),
        category_ids=category_ids,
        keypoints_count_pixels=True,
    )
    table = replace(file.table, codes=labels[file.table.codes])
    objects = ListedObjects(table, class_map, stated, options, functools.partial(_locate, path, file.ids))
    return AnnotatedSource(images, {LABEL: objects}, file.ids)


def _captions(path: str, image_id: object, texts: list[str]) -> tuple[str, ...]:
    try:
        return captions_in(texts)
    except ValueError as error:
        raise ConfigError(f"{path} (image {image_id}) has {error}.") from None


def _locate(path: str, ids: Sequence[object], index: int) -> str:
    return f"{path} (image {ids[index]})"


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


def _in_order(categories: Sequence[Category]) -> list[Category]:
    return sorted(categories, key=lambda one: (int(one.id), "") if str(one.id).isdecimal() else (-1, str(one.id)))


def _classes(request: Request, path: str, file: CocoFile) -> tuple[ClassMap, np.ndarray, list[int] | None]:
    """The classes, the label of each of the file's categories, and the id of each label."""
    assert file.table
    given = request.options.class_map
    training_file = _training_file(request, path)
    deciding = _in_order(read_categories(request, training_file) if training_file else file.categories)
    class_map = ClassMap.in_given_order([str(one.name) for one in deciding], training_file or path)
    if is_word(given, "sorted"):
        class_map = ClassMap.in_sorted_order(class_map.labels, class_map.origin)
    elif given is not None:
        class_map = ClassMap.parse(given, encoding=request.options.encoding)
    # Two categories may have one name, as in Roboflow's exports.
    keeps_order = class_map.names == [str(one.name) for one in deciding]
    exact = {(one.id, one.name): label for label, one in enumerate(deciding) if keeps_order}

    def label_of(category: Category) -> int:
        return exact.get((category.id, category.name), class_map.labels.get(nfc(str(category.name)), -1))

    labels = np.array(list(map(label_of, file.categories)), np.int32)
    for place in np.unique(file.table.codes).tolist():
        if labels[place] < 0:
            raise ConfigError(
                f"{path} has objects of the class {file.categories[place].name!r}, which {class_map.origin} lacks. "
                "Give all splits a class_map that has it."
            )
    ids = {label_of(one): one.id for one in [*deciding, *file.categories] if str(one.id).isdecimal()}
    has_all = ids.keys() >= set(range(class_map.count))
    return class_map, labels, [int(ids[label]) for label in range(class_map.count)] if has_all else None


def _training_file(request: Request, path: str) -> str | None:
    """The twin of another split's file. Its classes are all the splits', so that their labels never move."""
    above, folder = os.path.split(os.path.dirname(path))
    name = os.path.basename(path)
    twins = [os.path.join(above, folder, twin) for twin in with_train_in_place_of_split(name)]
    if split_in_name(folder):
        twins += [os.path.join(above, twin, name) for twin in with_train_in_place_of_split(folder)]
    if "train" in (split_in_name(name), split_in_name(folder)):
        return None
    return next((twin for twin in twins if twin != path and request.disk.is_file(twin)), None)


def _keypoint_names(file: CocoFile) -> list[str] | None:
    """None where the categories name theirs differently."""
    lists = {tuple(map(str, one.keypoints)) for one in file.categories if one.keypoints}
    return list(lists.pop()) if len(lists) == 1 else None
