"""Public sets as they unpack, each recognised by its files and turned into a table."""

import os
from collections.abc import Iterator
from dataclasses import replace

from ..errors import ConfigError, CorruptDataError, DatasetNotFoundError
from ..names import split_in_name, split_kind
from .base import Source
from .classes import ClassMap, imagenet_wnids, is_numeral
from .layout import class_places, locate_split, split_archive, train_beside
from .request import Request
from .scan import holds_images, subfolders
from .tables.source import open_rows
from .tables.table import ListedTable, Row, Table, TextFile, open_table
from .tree import Tree

GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"
_INNER_ROOTS = ("ILSVRC/Data/CLS-LOC", "Data/CLS-LOC", "tiny-imagenet-200", "CUB_200_2011", "food-101")
_DEVKIT = "ILSVRC2012_devkit_t12"
_IMAGENET_LABELS = (
    *("LOC_val_solution.csv", GROUND_TRUTH, f"{_DEVKIT}/data/{GROUND_TRUTH}", "val.txt", "val_list.txt"),
    *("meta/val.txt", f"{_DEVKIT}.tar.gz/{_DEVKIT}/data/{GROUND_TRUTH}"),
)
_WHOLE_IMAGENET_BYTES = 140 * 10**9
_COLUMNS = ["path", "label", "split"]


def inner_root(tree: Tree, root: str) -> str:
    """The set's own folder, where the root is what it was unpacked into and holds no other."""
    children = subfolders(root, tree)
    found = [inner for inner in _INNER_ROOTS if inner.partition("/")[0] in children]
    found = [path for inner in found if tree.is_folder(path := os.path.join(root, inner))]
    return inner_root(tree, found[0]) if len(found) == 1 and not any(map(split_kind, children)) else root


def open_public(tree: Tree, request: Request) -> Source | None:
    _, root, split, options = request
    folder = locate_split(tree, root, split, request.name)
    # A split's folder that someone has made from the lists comes first.
    table = (_cub(tree, root) or _food(tree, root)) if folder is None or not split else None
    class_map = None
    if table:
        folder = os.path.join(root, "images")
        class_map = ClassMap.of_names(subfolders(folder, tree), folder)
        split = "test" if split_kind(split) == "val" else split  # they have no other
    elif folder and (table := _tiny_imagenet(tree, folder) or _imagenet_val(tree, folder)):
        is_tiny = table.path.endswith("val_annotations.txt")
        class_map = None if options.class_map is not None else _training_classes(tree, folder, is_tiny)
        split = ""
    if table is None or folder is None:
        return None
    options.allow_only("a public set with its own list of labels", "class_map")
    options = replace(options, class_map=options.class_map or class_map, label_type="class")
    return open_rows(tree, table, Request(request.name, folder, split, options), [folder])


def _has(tree: Tree, folder: str, *names: str) -> bool:
    return all(tree.is_file(os.path.join(folder, name)) for name in names)


def _pairs(tree: Tree, path: str) -> Iterator[tuple[int, str, str]]:
    for line, text in TextFile(tree, path).numbered():
        if len(words := text.split(None, 1)) < 2:
            raise CorruptDataError(f"{path}, line {line}: it has one word where two are due. Get the file again.")
        yield line, words[0], words[1]


def _cub(tree: Tree, root: str) -> Table | None:
    names = "images.txt", "image_class_labels.txt", "train_test_split.txt"
    if not _has(tree, root, *names) or not tree.is_folder(os.path.join(root, "images")):
        return None
    images, *others = (os.path.join(root, name) for name in names)
    labels, flags = ({number: value for _, number, value in _pairs(tree, path)} for path in others)
    # The folders start with their class's number, from 1.
    classes = {name.partition(".")[0].lstrip("0"): name for name in subfolders(os.path.join(root, "images"), tree)}
    rows: list[Row] = []
    for line, number, path in _pairs(tree, images):
        if labels.get(number) not in classes or flags.get(number) not in ("0", "1"):
            raise CorruptDataError(
                f"{images}, line {line}: {names[1]} or {names[2]} lacks a valid entry for it. Get the files again."
            )
        rows.append((line, [path, classes[labels[number]], "train" if flags[number] == "1" else "test"]))
    return ListedTable(images, _COLUMNS, rows)


def _food(tree: Tree, root: str) -> Table | None:
    if not _has(tree, root, "meta/train.txt", "meta/test.txt") or not tree.is_folder(os.path.join(root, "images")):
        return None
    rows = [
        (line, [path, path.partition("/")[0], split])
        for split in ("train", "test")
        for line, path in TextFile(tree, os.path.join(root, f"meta/{split}.txt")).numbered()
    ]
    if not all(cells[0].count("/") == 1 and " " not in cells[0] for _, cells in rows):
        return None  # MMPreTrain's lists have the same names, and labels
    return ListedTable(os.path.join(root, "meta/{train,test}.txt"), _COLUMNS, rows)


def _tiny_imagenet(tree: Tree, folder: str) -> Table | None:
    if not _has(tree, folder, "val_annotations.txt") or subfolders(folder, tree) != ["images"]:
        return None
    path = os.path.join(folder, "val_annotations.txt")
    return ListedTable(path, _COLUMNS[:2], [(line, [name, rest.split()[0]]) for line, name, rest in _pairs(tree, path)])


def _imagenet_val(tree: Tree, folder: str) -> Table | None:
    if subfolders(folder, tree) or not holds_images(folder, tree):
        return None
    if not any(entry.name.startswith("ILSVRC2012_val_") for entry in tree.entries(folder)):
        return None
    parent = os.path.dirname(tree.archive_of(folder) or folder)
    places = [folder, os.path.dirname(folder), parent, os.path.dirname(folder).removesuffix("/" + _INNER_ROOTS[0])]
    for name in _IMAGENET_LABELS:
        reader = Tree(tree.cache_folder, inflate=True) if ".tar.gz/" in name else tree  # the devkit has 2.5 MB
        for path in (os.path.join(place, name) for place in dict.fromkeys(places)):
            if reader.is_file(path):
                return devkit_table(reader, path) if name.endswith(GROUND_TRUTH) else open_table(tree, path)
    raise DatasetNotFoundError(
        f"{folder} is flat, as ImageNet's val is, and its labels are not beside it. Put LOC_val_solution.csv, val.txt "
        f"or the devkit in {parent}, or pass labels=False (in YAML, val_label_file: false)."
    )


def devkit_table(tree: Tree, path: str) -> Table:
    """Line n has the class of image n, as a number in the devkit's own order, which `meta.mat` explains."""
    from scipy.io import loadmat  # type: ignore[import-untyped]  # slow to import

    meta = os.path.join(os.path.dirname(path), "meta.mat")
    if not tree.is_file(meta):
        raise ConfigError(f"{path} numbers the classes in the devkit's own order. Put the devkit's meta.mat beside it.")
    with tree.open(meta) as file:
        try:
            synsets = loadmat(file, squeeze_me=True, variable_names=["synsets"])["synsets"]
            wnids = {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
        except Exception as error:  # a damaged file can raise anything
            raise CorruptDataError(f"{meta} is not the devkit's ({error!r}). Get it again.") from None
    rows: list[Row] = []
    for number, (line, text) in enumerate(TextFile(tree, path).numbered(), 1):
        if not is_numeral(text) or int(text) not in wnids:
            raise CorruptDataError(f"{path}, line {line}: {text[:40]!r} is no class of {meta}. Get the devkit again.")
        rows.append((line, [f"ILSVRC2012_val_{number:08}", wnids[int(text)]]))
    return ListedTable(path, _COLUMNS[:2], rows)


def _training_classes(tree: Tree, folder: str, is_tiny: bool) -> ClassMap | None:
    parent = os.path.dirname(tree.archive_of(folder) or folder)
    packed = split_archive(tree, parent, "train") if split_in_name(folder[len(parent) :]) else None
    is_whole = packed and os.path.isfile(packed) and os.path.getsize(packed) > _WHOLE_IMAGENET_BYTES  # slow to list
    if not is_whole:
        train = train_beside(tree, folder) or (packed and locate_split(tree, parent, "train"))
        train = train or locate_split(tree, os.path.dirname(folder), "train")
        if train and train != folder and (places := class_places(tree, train)):
            return ClassMap.of_names(places, train)
    return None if is_tiny else ClassMap.of_names(imagenet_wnids(), "ImageNet-1k")
