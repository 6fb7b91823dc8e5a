"""YOLO: a text file for each image, with a row for each object and coordinates from 0 to 1."""

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import yaml

from ....base.errors import ConfigError, DatasetNotFoundError, listing
from ....columns.class_map import MOST_UNUSED_LABELS, ClassMap
from ....columns.labels.cells import is_real
from ....columns.labels.reader import LabelHints
from ....columns.object_reading import ListedObjects, ObjectFormat, number_classes
from ....columns.object_table import RawObjects
from ....columns.schema import LABEL
from ....files.text import as_text
from ...annotated import AnnotatedSource
from ...base import Source
from ...formats.tables import locate_table
from ...request import Request
from ...splits.names import called
from . import folders
from .folders import NO_IMAGE, Offers

_CLASS_FILES = ("classes.txt", "obj.names", "classes.names")
_PROBED_FILES = 50


class _Part(NamedTuple):
    """Some of a split's images, which lie in one folder or are named by one list."""

    images: str
    labels: str
    listed: str | None = None


def find(request: Request) -> Offers:
    settings = _read_settings(request)
    parts = _parts_by_key(request, settings) or _parts_by_folder(request)
    if not parts:
        return {}
    kinds = ["boxes", "keypoints"] if "kpt_shape" in settings else ["boxes"]
    return {kind: functools.partial(_open, request, settings, parts, kind) for kind in kinds}


def is_settings_name(path: object) -> bool:
    return isinstance(path, str) and path.lower().endswith((".yaml", ".yml"))


def _read_settings(request: Request) -> Mapping[str, Any]:
    """From the file that was given as `labels`, from `data.yaml`, or from another YAML file that has `names`."""
    if is_settings_name(request.options.labels):
        return _parse_settings(request, locate_table(request, [request.root]))
    names = [name for suffix in ("yaml", "yml") for name in folders.file_names(request.disk, request.root, suffix)]
    usual = [name for name in names if name in ("data.yaml", "dataset.yaml")]
    found = list(filter(None, (_parse_settings(request, os.path.join(request.root, name)) for name in usual or names)))
    if any(other.get("names") != found[0].get("names") for other in found):
        raise ConfigError(f"{listing(one['file'] for one in found)} name different classes. Pass one as labels.")
    return found[0] if found else {}


def _parse_settings(request: Request, path: str) -> Mapping[str, Any]:
    """Every value is text, so that `no` stays a name."""
    with as_text(request.disk.open(path), path, request.options.encoding) as text:
        content = text.read()
    if not re.search(r"^(names|nc)\s*:", content, re.MULTILINE):
        return {}
    try:
        return yaml.load(content, yaml.BaseLoader) | {"file": path}
    except (yaml.YAMLError, RecursionError, TypeError) as error:
        raise ConfigError(f"{path} is not YAML ({' '.join(str(error).split())}). Correct it.") from None


def _parts_by_key(request: Request, settings: Mapping[str, Any]) -> list[_Part]:
    """Where the settings put the split. Their paths are often those of another machine."""
    keys = called(settings, request.split)
    value = settings[keys[0]] if keys else []
    parts = []
    lacking = []
    for given in value if isinstance(value, list) else [value]:
        path = next(filter(functools.partial(_exists, request), _endings(request.root, str(given))), None)
        if path is None:
            lacking.append(given)
        elif request.disk.is_folder(path):
            parts.append(_Part(path, _labels_of(request, path)))
        else:
            images = folders.child(request.disk, request.root, "images") or request.root
            parts.append(_Part(images, _labels_of(request, images), path))
    if not any(_has_labels(request, part) for part in parts):
        return []
    if lacking:
        raise ConfigError(f"{settings['file']} names {lacking[0]}, which {request.root} lacks. Correct or remove it.")
    return parts


def _exists(request: Request, path: str) -> bool:
    return request.disk.is_folder(path) or request.disk.is_file(path)


def _endings(root: str, path: str) -> Iterator[str]:
    """The path under the root, and then with its first folders left off."""
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    for start in range(len(parts) - 1 if len(parts) > 1 else len(parts)):
        yield os.path.join(root, *parts[start:])


def _labels_of(request: Request, images: str) -> str:
    """The last `images` in the path becomes `labels`. Without one, the labels lie beside the images."""
    before, found, after = f"/{os.path.relpath(images, request.root)}/".rpartition("/images/")
    if not found:
        return images
    return os.path.normpath(f"{request.root}{before}/labels/{after}")


def _parts_by_folder(request: Request) -> list[_Part]:
    candidates = []
    if images := folders.image_folder(request):
        for labels in [*images.twin(request.disk, "labels"), images.path]:
            candidates.append((_Part(images.path, labels), images.parent == request.root and not images.rest))
    if flat := folders.flat_folder(request):
        candidates.append((_Part(flat, flat), flat == request.root))
    for part, is_undivided in candidates:
        if _has_labels(request, part):
            return [part._replace(listed=folders.split_list(request, "Main") if is_undivided else None)]
    return []


def _has_labels(request: Request, part: _Part) -> bool:
    if part.labels != part.images:
        is_there = request.disk.is_folder(part.labels)
        return is_there and bool(folders.first_file(request.disk, part.labels, lambda name: name.endswith(".txt")))
    # Beside the images, text files may be captions.
    for path in folders.files_beside_images(request.disk, part.images, "txt")[:_PROBED_FILES]:
        with request.disk.open(path) as file:
            if words := file.readline(2**16).decode("utf-8-sig", "replace").split():
                return len(words) > 4 and all(map(is_real, words))
    return False


def _open(request: Request, settings: Mapping[str, Any], parts: Sequence[_Part], kind: str) -> Source:
    options = request.options
    base = os.path.commonpath([part.images for part in parts])
    images: list[str] = []
    paths: list[str | None] = []
    orphans: list[str] = []
    for part in parts:
        names, own_paths, own_orphans = _pair(request, part)
        prefix = os.path.join(part.images, "").removeprefix(os.path.join(base, ""))
        images += [prefix + name for name in names]
        paths += own_paths
        orphans += own_orphans
    shape = _keypoint_shape(settings)
    if not settings:
        _refuse_unstated_keypoints(request, paths)
    table = folders.read_object_files(request, paths, functools.partial(_read_rows, request, shape), ("yolo", shape))
    stated = _stated_classes(request, settings, parts[0])
    names_of_numbers = stated.names if stated else None
    class_map = options.class_map
    if class_map is None:
        class_map = _training_classes(request, settings) if names_of_numbers else stated
    hints = LabelHints(base, len(table), class_names=names_of_numbers, class_map=class_map, encoding=options.encoding)
    locate = functools.partial(_path_of, paths)
    reader, table = number_classes(table, hints, locate)
    how = ObjectFormat(kind, "xyxyn", mirrored_keypoints=_mirrored_keypoints(settings, shape))
    objects = ListedObjects(table, reader.class_map, how, options, locate)
    for path in orphans:
        objects.left_out.add(NO_IMAGE, path)
    return AnnotatedSource(folders.named_files(request.disk, base, images), {LABEL: objects})


def _path_of(paths: Sequence[str | None], index: int) -> str:
    return paths[index] or "the labels"


def _pair(request: Request, part: _Part) -> tuple[list[str], list[str | None], list[str]]:
    """The images, the path of each one's labels, and the label files that have no image."""
    images = folders.images_of_split(request, part.images, part.listed)
    files = folders.files_under(request.disk, part.labels, ["txt"]) if request.disk.is_folder(part.labels) else []
    files = [name for name in files if name not in _CLASS_FILES]
    found = {key: os.path.join(part.labels, name) for key, name in folders.index_by_stem(files, part.labels).items()}
    paths = [found.get(folders.stem(name)) for name in images]
    if files and not any(paths):
        raise DatasetNotFoundError(
            f"no file in {part.labels}, such as {files[0]}, has the name of an image in {part.images}, such as "
            f"{images[0]}. Name each as its image, with .txt for the suffix."
        )
    orphans = [] if part.listed else sorted(set(found.values()).difference(paths))
    return images, paths, orphans


def _stated_classes(request: Request, settings: Mapping[str, Any], part: _Part) -> ClassMap | None:
    names = settings.get("names")
    if isinstance(names, Mapping) and all(key.isdecimal() for key in names):
        numbered = {int(key): name for key, name in names.items()}
        count = min(max(numbered, default=-1) + 1, len(numbered) + MOST_UNUSED_LABELS)
        names = [numbered.get(number, str(number)) for number in range(count)]
    if names:
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ConfigError(f"in {settings['file']}, give names as a list, or as a number and a name on each line.")
        return ClassMap.in_given_order(names, settings["file"])
    if listed := folders.read_class_names(request, [request.root, part.labels], _CLASS_FILES):
        return listed
    if "nc" in settings:
        return ClassMap({}, settings["file"], _whole_numbers(settings, "nc")[0])
    return None


def _training_classes(request: Request, settings: Mapping[str, Any]) -> ClassMap | None:
    """labelImg writes a list of classes into each folder, in the order in which it met them."""
    if settings or folders.is_everything(request.split):
        return None
    with contextlib.suppress(DatasetNotFoundError):
        for part in _parts_by_folder(request._replace(split="train")):
            return _stated_classes(request, settings, part)
    return None


def _refuse_unstated_keypoints(request: Request, paths: Sequence[str | None]) -> None:
    """A box with its keypoints looks like a polygon, unless all rows are equally long and fit that reading."""
    probed = list(itertools.islice(filter(None, paths), _PROBED_FILES))
    rows = [text.split()[1:] for path in probed for _, text in folders.read_lines(request, path)]
    if len(set(map(len, rows))) != 1 or len(rows[0]) < 10 or not all(is_real(word) for row in rows for word in row):
        return
    values = np.array(rows, float)
    for each in (each for each in (2, 3) if (len(rows[0]) - 4) % each == 0):
        points = values[:, 4:].reshape(len(rows), -1, each)[:, :, :2]
        is_near = np.abs(points - values[:, None, :2]) <= values[:, None, 2:4]
        if (is_near | (points <= 0)).all():
            raise ConfigError(
                f"the rows of {probed[0]} may be polygons, or boxes with keypoints. Pass the set's YAML file as "
                "labels, or put it in the root. It has the names and, for keypoints, kpt_shape."
            )


def _whole_numbers(settings: Mapping[str, Any], key: str) -> list[int]:
    texts = settings[key] if isinstance(settings[key], list) else [settings[key]]
    if not texts or not all(isinstance(text, str) and text.isdecimal() and len(text) < 7 for text in texts):
        raise ConfigError(f"{settings['file']} has {key}: {settings[key]}. Give whole numbers.")
    return list(map(int, texts))


def _keypoint_shape(settings: Mapping[str, Any]) -> tuple[int, ...]:
    if "kpt_shape" not in settings:
        return ()
    shape = _whole_numbers(settings, "kpt_shape")
    if shape[1:] not in ([2], [3]):
        raise ConfigError(f"{settings['file']} has kpt_shape: {shape}. Give the number of keypoints, and 2 or 3.")
    return tuple(shape)


def _mirrored_keypoints(settings: Mapping[str, Any], shape: tuple[int, ...]) -> list[int] | None:
    if not shape or not settings.get("flip_idx"):
        return None
    order = _whole_numbers(settings, "flip_idx")
    if sorted(order) != list(range(shape[0])):
        raise ConfigError(f"{settings['file']} has flip_idx: {order}. Give each number from 0 to {shape[0] - 1} once.")
    return order


def _read_rows(request: Request, shape: tuple[int, ...], path: str) -> RawObjects:
    """With each box as its corners."""
    boxes = []
    classes = []
    keypoints = []
    for line, text in folders.read_lines(request, path):
        try:
            number, *values = map(float, text.split())
            boxes.append(_box(values, shape))
        except ValueError:
            rest = f"{shape[0] * shape[1]} numbers for the keypoints" if shape else "or the corners of a polygon"
            raise ConfigError(
                f"{path}, line {line}: {text[:60]!r} is no object. Write a class's number, then the box's centre and "
                f"size from 0 to 1, {rest}."
            ) from None
        classes.append(int(number) if number.is_integer() else number)
        if shape:
            keypoints.append(_keypoints(values[4:], shape))
    return RawObjects(boxes, classes, keypoints if shape else None)


def _box(values: list[float], shape: tuple[int, ...]) -> list[float]:
    if len(values) == 4 + (shape[0] * shape[1] if shape else 0):
        x, y, width, height = values[:4]
        return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    if shape or len(values) < 6 or len(values) % 2:
        raise ValueError
    return [min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])]


def _keypoints(values: list[float], shape: tuple[int, ...]) -> np.ndarray:
    points = np.reshape(values, shape)
    if shape[1] == 3:
        return points
    is_labelled = (points >= 0).all(axis=1) & points.any(axis=1)
    return np.column_stack([points, 2 * is_labelled])
