"""Public sets as they unpack, each recognised by its files and turned into a table."""

import os
from collections.abc import Iterator, Sequence

from ..base.errors import CorruptDataError, DatasetNotFoundError
from ..base.split_names import split_kind
from ..columns.class_map import ClassMap, imagenet_wnids
from ..files.archives import ArchiveOptions
from ..files.local import LocalFiles
from ..formats.delimited import open_text_table
from ..formats.imagenet_devkit import GROUND_TRUTH, devkit_table
from ..formats.listing import class_places, holds_images, subfolders
from ..formats.records import Records
from ..formats.request import Request
from ..formats.tables import ListedTable, Row, Table
from ..formats.text_files import TextFile
from .splits.folders import locate_split, split_archive

_INNER_ROOTS = ("ILSVRC/Data/CLS-LOC", "Data/CLS-LOC", "tiny-imagenet-200", "CUB_200_2011", "food-101")
_DEVKIT = "ILSVRC2012_devkit_t12"
_IMAGENET_LABELS = (
    *("LOC_val_solution.csv", GROUND_TRUTH, f"{_DEVKIT}/data/{GROUND_TRUTH}", "val.txt", "val_list.txt"),
    *("meta/val.txt", f"{_DEVKIT}.tar.gz/{_DEVKIT}/data/{GROUND_TRUTH}"),
)
_WHOLE_IMAGENET_BYTES = 140 * 10**9
_COLUMNS = ["path", "label", "split"]


def inner_root(files: LocalFiles, root: str) -> str:
    """The set's own folder, where the root is what it was unpacked into and holds no other."""
    children = subfolders(files, root)
    paths = [os.path.join(root, inner) for inner in _INNER_ROOTS if inner.partition("/")[0] in children]
    found = [path for path in paths if files.is_folder(path)]
    if len(found) == 1 and not any(map(split_kind, children)):
        return inner_root(files, found[0])
    return root


def find_public_set(request: Request) -> tuple[Records, Request] | None:
    """The set's table, and how to read it."""
    if not request.options.is_labelled:
        return None
    disk = request.disk
    root = request.root
    split = request.split
    folder = locate_split(disk, root, split, request.name)
    # A split's folder that someone has made from the lists comes first.
    table = None
    if folder is None or not split:
        table = _cub(disk, root) or _food(disk, root)
    classes: Sequence[str] | None
    if table:
        folder = os.path.join(root, "images")
        classes = subfolders(disk, folder)
        split = "test" if split_kind(split) == "val" else split  # they have no other
    elif folder and (table := _tiny_imagenet(disk, folder)):
        classes = _training_classes(disk, folder)
        split = ""
    elif folder and (table := _imagenet_val(request, folder)):
        classes = _training_classes(disk, folder) or imagenet_wnids()
        split = ""
    else:
        return None
    options = request.options
    options.allow_only("a public set with its own list of labels", "class_map")
    class_map = options.class_map
    if classes and class_map in (None, "sorted"):
        class_map = ClassMap.in_sorted_order(classes, f"the class folders of {root}")
    table.has_all_classes = table.has_stated_labels = True
    return table, request._replace(root=folder, split=split).with_options(class_map=class_map, label_type="class")


def _has(files: LocalFiles, folder: str, *names: str) -> bool:
    return all(files.is_file(os.path.join(folder, name)) for name in names)


def _pairs(files: LocalFiles, path: str) -> Iterator[tuple[int, str, str]]:
    """Each line's number, its first word and the rest."""
    for line, text in TextFile(files, path, None).lines():
        words = text.split(None, 1)
        if len(words) < 2:
            raise CorruptDataError(f"{path}, line {line}: it has one word where two are due. Get the file again.")
        yield line, words[0], words[1]


def _cub(files: LocalFiles, root: str) -> Table | None:
    names = "images.txt", "image_class_labels.txt", "train_test_split.txt"
    if not _has(files, root, *names) or not files.is_folder(os.path.join(root, "images")):
        return None
    images, *others = (os.path.join(root, name) for name in names)
    labels, flags = ({number: value for _, number, value in _pairs(files, path)} for path in others)
    # The folders start with their class's number, from 1.
    classes = {name.partition(".")[0].lstrip("0"): name for name in subfolders(files, os.path.join(root, "images"))}
    rows: list[Row] = []
    for line, number, path in _pairs(files, images):
        if labels.get(number) not in classes or flags.get(number) not in ("0", "1"):
            raise CorruptDataError(
                f"{images}, line {line}: {names[1]} or {names[2]} lacks a valid entry for it. Get the files again."
            )
        rows.append((line, [path, classes[labels[number]], "train" if flags[number] == "1" else "test"]))
    return ListedTable(images, _COLUMNS, rows)


def _food(files: LocalFiles, root: str) -> Table | None:
    if not _has(files, root, "meta/train.txt", "meta/test.txt") or not files.is_folder(os.path.join(root, "images")):
        return None
    rows = [
        (line, [path, path.partition("/")[0], split])
        for split in ("train", "test")
        for line, path in TextFile(files, os.path.join(root, f"meta/{split}.txt"), None).lines()
    ]
    if not all(cells[0].count("/") == 1 and " " not in cells[0] for _, cells in rows):
        return None  # MMPreTrain's lists have the same names, and labels
    return ListedTable(os.path.join(root, "meta/{train,test}.txt"), _COLUMNS, rows)


def _tiny_imagenet(files: LocalFiles, folder: str) -> Table | None:
    if not _has(files, folder, "val_annotations.txt") or subfolders(files, folder) != ["images"]:
        return None
    path = os.path.join(folder, "val_annotations.txt")
    rows = [(line, [name, rest.split()[0]]) for line, name, rest in _pairs(files, path)]
    return ListedTable(path, _COLUMNS[:2], rows)


def _imagenet_val(request: Request, folder: str) -> Table | None:
    disk = request.disk
    if subfolders(disk, folder) or not holds_images(disk, folder):
        return None
    if not any(entry.name.startswith("ILSVRC2012_val_") for entry in disk.entries(folder)):
        return None
    above = os.path.dirname(folder)
    parent = os.path.dirname(disk.archive_of(folder) or folder)
    places = dict.fromkeys([folder, above, parent, above.removesuffix("/" + _INNER_ROOTS[0])])
    inflating = LocalFiles(archives=ArchiveOptions(request.options.cache_folder, inflate=True))  # the devkit has 2.5 MB
    for name in _IMAGENET_LABELS:
        reading = request._replace(files=inflating if ".tar.gz/" in name else disk)
        for path in (os.path.join(place, name) for place in places):
            if reading.disk.is_file(path):
                return (devkit_table if name.endswith(GROUND_TRUTH) else open_text_table)(path, reading)
    raise DatasetNotFoundError(
        f"{folder} is flat, as ImageNet's val is, and its labels are not beside it. Put LOC_val_solution.csv, val.txt "
        f"or the devkit in {parent}, or pass labels=False (in YAML, val_label_file: false)."
    )


def _training_classes(files: LocalFiles, val: str) -> list[str] | None:
    for parent in dict.fromkeys([os.path.dirname(val), os.path.dirname(files.archive_of(val) or val)]):
        packed = split_archive(files, parent, "train")
        if packed and os.path.isfile(packed) and os.path.getsize(packed) > _WHOLE_IMAGENET_BYTES:
            return None  # slow to list, and it has all the classes
        train = locate_split(files, parent, "train")
        if train and train != val and (places := class_places(files, train)):
            return list(places)
    return None
