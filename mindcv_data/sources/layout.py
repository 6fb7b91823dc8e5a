"""Find a split's folder under a root, or say what is wrong with the root."""

import os

from ..errors import DatasetNotFoundError, MissingSplitError, did_you_mean, listing
from ..names import KNOWN_DATASETS, dataset_name, split_kind, split_spellings
from .classes import ClassMap
from .scan import holds_images, subfolders


def match_split(root: str, split: str, dataset: str = "") -> str | None:
    if os.path.isdir(os.path.join(root, split)):
        return os.path.normpath(os.path.join(root, split))
    children = subfolders(root)
    spellings = [word.lower() for word in split_spellings(split, dataset)]
    for words in ([split.lower()], [word for word in spellings if split_kind(word) == split_kind(split)], spellings):
        matches = [child for child in children if child.lower() in words]
        if len(matches) > 1:
            raise DatasetNotFoundError(f"split {split!r} could mean {listing(matches)} in {root}. Pass one of them.")
        if matches:
            return os.path.join(root, matches[0])
    return None


def find_split(root: str, split: str, dataset: str = "") -> str:
    near_miss = "" if dataset in KNOWN_DATASETS else did_you_mean(dataset_name(dataset).lower(), KNOWN_DATASETS)
    if not os.path.isdir(root):
        state = "is a file; unpack it first" if os.path.exists(root) else "does not exist"
        raise DatasetNotFoundError(f"the root {root} {state}. Give the folder that holds the splits.{near_miss}")
    folder = match_split(root, split, dataset)
    if folder is None:
        raise MissingSplitError(
            f"no split {split!r} in {root} (it has: {listing(subfolders(root))}). {_advice(root, split)}{near_miss}"
        )
    return folder


def _advice(root: str, split: str) -> str:
    children = subfolders(root)
    if splits := [child for child in children if split_kind(child)]:
        return f"Pass split={splits[0]!r}, or carve one out of train with split_dataset()."
    parent = os.path.dirname(root)
    if split_kind(os.path.basename(root)):
        return f"The root is one level too low: pass root={parent!r}, or split='' to read this folder."
    for child in children[:50]:
        path = os.path.join(root, child)
        if os.access(path, os.R_OK) and any(os.path.isdir(os.path.join(path, word)) for word in split_spellings(split)):
            return f"The root is one level too high: pass root={path!r}."
    if children:
        return "If these are the classes, pass split='', and carve out splits with split_dataset()."
    if holds_images(root):
        return f"The root holds images, so it may be one class and too low: try root={parent!r} with split=''."
    return "Give the folder that holds the splits."


def class_folders(folder: str) -> list[str]:
    """The classes in a split's folder, unless it plainly is something else."""
    classes = subfolders(folder)
    if not classes:
        if holds_images(folder):
            raise DatasetNotFoundError(
                f"{folder} is flat: it holds images but no class folders, as ImageNet's val/ does when unpacked. Move "
                "each image into a folder named for its class; or, if this folder is one class, the root is too low."
            )
        raise DatasetNotFoundError(f"{folder} holds no class folders. Expected {folder}/<class>/<image>.")
    if not holds_images(os.path.join(folder, classes[0])):
        doubled = classes == [os.path.basename(folder)]  # as train/train, which unzipping makes
        if not doubled and any(split_kind(name) == "train" for name in classes) and all(map(split_kind, classes)):
            raise DatasetNotFoundError(f"{folder} holds splits ({listing(classes)}), not classes. Pass one as split.")
        inner = os.path.join(folder, classes[0])
        if len(classes) == 1 and len(subfolders(inner)) > 1:
            raise DatasetNotFoundError(
                f"{folder} holds only the folder {classes[0]!r}, so it is one level too high. Read {inner} instead."
            )
    return classes


def has_train(folder: str) -> bool:
    """Whether this is a training split, or lies beside one."""
    name, parent = os.path.basename(folder), os.path.dirname(folder)
    beside = subfolders(parent) if split_kind(name) else []
    return "train" in map(split_kind, [name, *beside])


def shared_class_map(root: str, folder: str) -> ClassMap:
    """The classes of the training split beside `folder`; without one, those of all the splits there."""
    if folder == root and not split_kind(os.path.basename(root)):
        return ClassMap.of_names(subfolders(folder), folder)
    parent = os.path.dirname(folder)
    if split_kind(os.path.basename(folder)) == "train":
        return ClassMap.of_names(subfolders(folder), folder)
    splits = [os.path.join(parent, child) for child in subfolders(parent) if split_kind(child)]
    sources = [path for path in splits if split_kind(os.path.basename(path)) == "train" and subfolders(path)]
    sources = sources[:1] or [folder, *splits]
    return ClassMap.of_names((name for path in sources for name in subfolders(path)), sources[0])
