"""Find a split's folder under a root, or say what is wrong with the root. An archive may stand for any folder."""

import os
import re

from ..errors import DatasetNotFoundError, MissingSplitError, did_you_mean, listing
from ..names import KNOWN_DATASETS, dataset_name, split_in_name, split_kind, split_spellings
from .archives import archive_stem, is_named_compressed
from .classes import ClassMap
from .scan import archives, holds_images, is_hidden, subfolders
from .tree import DISK, Tree

OTHER_LABELS = (
    "pass labels='<table>.csv' if a table has the labels, or labels=False if there are none (in YAML, label_file, "
    "val_label_file or test_label_file)"
)
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")
IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages", "jpg")
_NOTES = re.compile("readme|licen[cs]e|pax_global_header", re.IGNORECASE)


def match_split(root: str, split: str, dataset: str = "", tree: Tree = DISK) -> str | None:
    if tree.is_folder(exact := os.path.normpath(os.path.join(root, split))):
        return exact
    children = subfolders(root, tree)
    spellings = [word.lower() for word in split_spellings(split, dataset)]
    for words in ([split.lower()], [word for word in spellings if split_kind(word) == split_kind(split)], spellings):
        if match := _only([child for child in children if child.lower() in words], root, split):
            return match
    return None


def _only(matches: list[str], root: str, split: str) -> str | None:
    if len(matches) > 1:
        raise DatasetNotFoundError(f"split {split!r} could mean {listing(matches)} in {root}. Pass one of them.")
    return os.path.join(root, matches[0]) if matches else None


def split_archive(tree: Tree, root: str, split: str) -> str | None:
    """An archive in the root that is named for the split, such as `ILSVRC2012_img_train.tar`. It is not opened."""
    ranks, kind = {}, split_kind(split)
    for name in archives(root, tree):
        stem = str(archive_stem(name)).lower()
        named = kind and split_in_name(stem) == kind and not stem.endswith(TABLE_SUFFIXES)
        if named or stem == split.lower():
            ends_in_it = split_kind(re.split("[^a-z]", stem)[-1])
            ranks[name] = is_named_compressed(name), stem != split.lower(), not split_kind(stem), not ends_in_it
    return _only([name for name in ranks if ranks[name] == min(ranks.values())], root, split)


def unwrapped(tree: Tree, folder: str) -> str:
    """Past the folders that an archive has round all its contents."""
    archive = tree.archive_of(folder)
    while archive:
        seen = (entry for entry in tree.entries(folder) if not is_hidden(entry.name) and not _NOTES.match(entry.name))
        only = next(seen, None)
        if only is None or not only.is_dir() or next(seen, None):
            break
        is_split = split_kind(only.name) not in (None, split_in_name(os.path.basename(archive)))
        own = os.path.basename(folder)
        wrappers = (own, archive_stem(own), *(IMAGE_FOLDERS if folder == archive else ()))
        is_class = not (split_kind(only.name) or {only.name, only.name.lower()} & {*wrappers})
        is_class = is_class and holds_images(only.path, tree)
        if is_split or is_class:
            break
        folder = only.path
    return folder


def locate_split(tree: Tree, root: str, split: str, dataset: str = "") -> str | None:
    if not split:
        return root
    if found := match_split(root, split, dataset, tree) or split_archive(tree, root, split):
        return unwrapped(tree, found)
    archive = tree.archive_of(root)
    is_the_split = archive and split_kind(split) and split_in_name(os.path.basename(archive)) == split_kind(split)
    return root if is_the_split and not any(map(split_kind, subfolders(root, tree))) else None


def require_root(tree: Tree, root: str, dataset: str) -> None:
    if not tree.is_folder(root):
        state = "is a file, and no .zip or .tar; unpack it first" if tree.is_file(root) else "does not exist"
        state = "is a table, which goes in labels" if root.lower().endswith(TABLE_SUFFIXES) else state
        raise DatasetNotFoundError(
            f"the root {root} {state}. Give the folder that holds the splits.{_near_miss(dataset)}"
        )


def _near_miss(dataset: str) -> str:
    return "" if dataset in KNOWN_DATASETS else did_you_mean(dataset_name(dataset).lower(), KNOWN_DATASETS)


def find_split(root: str, split: str, dataset: str = "", tree: Tree = DISK) -> str:
    require_root(tree, root, dataset)
    folder = locate_split(tree, root, split, dataset)
    if folder is None:
        found = listing([*subfolders(root, tree), *archives(root, tree)])
        raise MissingSplitError(
            f"no split {split!r} in {root} (it has: {found}). {_advice(tree, root, split)}{_near_miss(dataset)}"
        )
    return folder


def _advice(tree: Tree, root: str, split: str) -> str:
    children, packed = subfolders(root, tree), archives(root, tree)
    if splits := [child for child in children if split_kind(child)]:
        return f"Pass split={splits[0]!r}, or carve one out of train with split_dataset()."
    parent = os.path.dirname(root)
    if split_kind(os.path.basename(root)):
        return f"The root is one level too low: pass root={parent!r}, or split='' to read this folder."
    for child in children[:50]:
        path = os.path.join(root, child)
        readable = tree.archive_of(path) or os.access(path, os.R_OK)
        if readable and any(tree.is_folder(os.path.join(path, word)) for word in split_spellings(split)):
            return f"The root is one level too high: pass root={path!r}."
    if named := [child for child in [*children, *packed] if split_in_name(child)]:
        return f"Pass the one that you mean, such as split={named[0]!r}."
    tables = [entry.name for entry in tree.entries(root) if entry.name.lower().endswith((".csv", ".tsv", ".jsonl"))]
    table = f"If {min(tables)} has the labels, pass it as labels (in YAML, label_file). " if tables else ""
    if children or len(packed) > 1:
        return f"{table}If these are the classes, pass split='', and carve out splits with split_dataset()."
    if holds_images(root, tree):
        return (
            f"The root holds images: with split='', {OTHER_LABELS}. If it is one class, it is too low: try "
            f"root={parent!r} with split=''."
        )
    return table + (
        f"Pass root={os.path.join(root, packed[0])!r}." if packed else "Give the folder that holds the splits."
    )


def class_places(tree: Tree, folder: str) -> dict[str, str]:
    """The path of each folder by its name; where there are only archives, of each of those. None is opened."""
    if names := subfolders(folder, tree):
        return {name: os.path.join(folder, name) for name in names}
    packed = [] if holds_images(folder, tree) else archives(folder, tree)
    places = {str(archive_stem(name)): os.path.join(folder, name) for name in packed}
    if len(places) < len(packed):
        twin = next(name for name in packed if os.path.join(folder, name) not in places.values())
        raise DatasetNotFoundError(f"{folder} has two archives for the class of {twin}. Keep one.")
    return places


def class_folders(tree: Tree, folder: str) -> dict[str, str]:
    """The classes in a split's folder, unless it plainly is something else."""
    places = class_places(tree, folder)
    if not places:
        if holds_images(folder, tree):
            raise DatasetNotFoundError(
                f"{folder} is flat: it holds images but no class folders. To read it as it is, {OTHER_LABELS}. If this "
                "folder is one class, the root is too low."
            )
        raise DatasetNotFoundError(f"{folder} holds no class folders. Expected {folder}/<class>/<image>.")
    classes, inner = list(places), next(iter(places.values()))
    if not holds_images(inner, tree):
        doubled = classes == [os.path.basename(folder)]  # as train/train, which unzipping makes
        if not doubled and any(split_kind(name) == "train" for name in classes) and all(map(split_kind, classes)):
            raise DatasetNotFoundError(f"{folder} holds splits ({listing(classes)}), not classes. Pass one as split.")
        if len(classes) == 1 and len(subfolders(unwrapped(tree, inner), tree)) > 1:
            raise DatasetNotFoundError(
                f"{folder} holds only the folder {classes[0]!r}, so it is one level too high. Read {inner} instead."
            )
    return places


def _as_split(tree: Tree, folder: str) -> str:
    """The archive, if the folder is all of one that is named for a split."""
    archive = tree.archive_of(folder)
    is_whole = archive and split_in_name(os.path.basename(archive)) and unwrapped(tree, archive) == folder
    return str(archive) if is_whole else folder


def _kind(path: str) -> str | None:
    name = os.path.basename(path)
    return split_in_name(name) if archive_stem(name) else split_kind(name)


def train_beside(tree: Tree, folder: str) -> str | None:
    """The training split that this folder is, or that lies beside it."""
    place = _as_split(tree, folder)
    if _kind(place) == "train":
        return folder
    parent = os.path.dirname(place)
    trains = [os.path.join(parent, child) for child in subfolders(parent, tree) if split_kind(child) == "train"]
    if not (found := [path for path in trains if subfolders(path, tree)]) and tree.archive_of(folder):
        # Only now: a folder was numbered without the archives beside it before those could be read.
        packed = [] if trains else [split_archive(tree, parent, "train")]
        found = [path for path in [*trains, *(unwrapped(tree, a) for a in packed if a)] if class_places(tree, path)]
    return found[0] if found else None


def shared_class_map(tree: Tree, root: str, folder: str) -> tuple[ClassMap, bool]:
    """The classes of the training split beside `folder`, if there is one; else those of all the splits there."""
    place = _as_split(tree, folder)
    if folder == root and not _kind(place):
        return ClassMap.of_names(class_places(tree, folder), folder), False
    if train := train_beside(tree, folder):
        return ClassMap.of_names(class_places(tree, train), train), True
    parent = os.path.dirname(place)
    splits = [os.path.join(parent, child) for child in subfolders(parent, tree) if split_kind(child)]
    others = [name for path in splits for name in subfolders(path, tree)]
    return ClassMap.of_names([*class_places(tree, folder), *others], folder), False
