"""Finds a split's folder under a root, or says what is wrong with the root. An archive may stand for any folder."""

import os
import re

from ...base.errors import DatasetNotFoundError, MissingSplitError, did_you_mean, listing
from ...base.names import KNOWN_DATASETS, dataset_name
from ...base.split_names import called, mentioning, split_in_name, split_kind, split_spellings, words_of
from ...files.archives import archive_stem, is_named_compressed
from ...files.base import is_hidden
from ...files.local import LocalFiles
from ...formats import is_table_name
from ...formats.listing import archives, holds_images, subfolders

OTHER_LABELS = (
    "pass labels='<table>.csv' if a table has the labels, or labels=False if there are none (in YAML, label_file, "
    "val_label_file or test_label_file)"
)
IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages", "jpg")
_NOTES = re.compile("readme|licen[cs]e|pax_global_header", re.IGNORECASE)


def split_folder(files: LocalFiles, root: str, split: str, dataset: str = "") -> str | None:
    """The folder that has the split's name or a synonym."""
    exact = os.path.normpath(os.path.join(root, split))
    if files.is_folder(exact):
        return exact
    return _the_only(called(subfolders(files, root), split, dataset), root, split)


def split_archive(files: LocalFiles, root: str, split: str) -> str | None:
    """An archive in the root that is named for the split, such as `ILSVRC2012_img_train.tar`. It is not opened."""
    kind = split_kind(split)
    ranks = {}
    for name in archives(files, root):
        stem = str(archive_stem(name))
        is_named = stem.lower() == split.lower()
        mentions_it = kind and split_in_name(stem) == kind and not is_table_name(stem)
        if is_named or mentions_it:
            ends_in_it = mentions_it and split_kind(words_of(stem)[-1]) and stem[-1].isalpha()
            ranks[name] = is_named_compressed(name), not is_named, not split_kind(stem), not ends_in_it
    return _the_only([name for name in ranks if ranks[name] == min(ranks.values())], root, split)


def folders_mentioning(files: LocalFiles, root: str, split: str) -> list[str]:
    """The folders that have the split in their names, as `seg_train` and `TrainSet` do."""
    kind = split_kind(split)
    return [os.path.join(root, name) for name in subfolders(files, root) if kind and split_in_name(name) == kind]


def locate_split(files: LocalFiles, root: str, split: str, dataset: str = "") -> str | None:
    if not split:
        return root
    if found := split_folder(files, root, split, dataset) or split_archive(files, root, split):
        return unwrapped(files, found)
    archive = files.archive_of(root)
    is_the_split = archive and split_kind(split) and split_in_name(os.path.basename(archive)) == split_kind(split)
    if is_the_split and not any(map(split_kind, subfolders(files, root))):
        return root
    return None


def _the_only(matches: list[str], root: str, split: str) -> str | None:
    if len(matches) > 1:
        raise DatasetNotFoundError(f"split {split!r} could mean {listing(matches)} in {root}. Pass one of them.")
    if matches:
        return os.path.join(root, matches[0])
    return None


def unwrapped(files: LocalFiles, folder: str) -> str:
    """Goes past the folders that an archive has round all its contents."""
    archive = files.archive_of(folder)
    while archive:
        visible = (entry for entry in files.entries(folder) if not (is_hidden(entry.name) or _NOTES.match(entry.name)))
        only = next(visible, None)
        if only is None or not only.is_dir() or next(visible, None):
            break
        if split_kind(only.name) not in (None, split_in_name(os.path.basename(archive))):
            break  # it is a split of the archive
        own = os.path.basename(folder)
        wrappers = {own, archive_stem(own), *(IMAGE_FOLDERS if folder == archive else ())}
        is_wrapper = split_kind(only.name) or {only.name, only.name.lower()} & wrappers
        if not is_wrapper and holds_images(files, only.path):
            break  # it is the only class
        folder = only.path
    return folder


def outermost(files: LocalFiles, folder: str) -> str:
    """The folder or archive that stands for this one among the other splits: `val` for `val/val`."""
    place = folder
    for _ in range(3):
        name = os.path.basename(place)
        parent = os.path.dirname(place)
        has_siblings = parent == place or subfolders(files, parent) != [name] or bool(archives(files, parent))
        if has_siblings:
            break
        place = parent
        if split_in_name(os.path.basename(place), rare_words=True):
            folder = place
    return folder


def innermost(files: LocalFiles, folder: str) -> str:
    """The folder that holds the classes, where unpacking has left another round it."""
    folder = unwrapped(files, folder)
    children = subfolders(files, folder)
    if len(children) != 1 or holds_images(files, inner := os.path.join(folder, children[0])):
        return folder
    if len(subfolders(files, unwrapped(files, inner))) > 1:
        return inner
    return folder


def require_root(files: LocalFiles, root: str, dataset: str) -> None:
    if files.is_folder(root):
        return
    if is_table_name(root):
        state = "is a table, which goes in labels"
    elif files.is_file(root):
        state = "is a file, and no .zip or .tar; unpack it first"
    else:
        state = "does not exist"
    advice = "Give the folder that holds the splits."
    if dataset and root.endswith(dataset.rstrip("/")) and ("/" in dataset or os.path.exists(dataset)):
        advice = f"The first argument is a dataset's name, so pass your folder as root={dataset!r}."
    raise DatasetNotFoundError(f"the root {root} {state}. {advice}{_near_miss(dataset)}")


def missing_split(files: LocalFiles, root: str, split: str, dataset: str) -> MissingSplitError:
    found = listing([*subfolders(files, root), *archives(files, root)])
    advice = _advice(files, root, split)
    return MissingSplitError(f"no split {split!r} in {root} (it has: {found}). {advice}{_near_miss(dataset)}")


def _near_miss(dataset: str) -> str:
    if dataset in KNOWN_DATASETS:
        return ""
    return did_you_mean(dataset_name(dataset).lower(), KNOWN_DATASETS)


def _advice(files: LocalFiles, root: str, split: str) -> str:
    children = subfolders(files, root)
    packed = archives(files, root)
    parent = os.path.dirname(root)
    if splits := [child for child in children if split_kind(child)]:
        return f"Pass split={splits[0]!r}, or carve one out of train with split_dataset()."
    if split_kind(os.path.basename(root)):
        return f"The root is one level too low: pass root={parent!r}, or split='' to read this folder."
    for path in (os.path.join(root, child) for child in children[:50]):
        is_readable = files.archive_of(path) or os.access(path, os.R_OK)
        if is_readable and any(files.is_folder(os.path.join(path, word)) for word in split_spellings(split)):
            return f"The root is one level too high: pass root={path!r}."
    tables = sorted(entry.name for entry in files.entries(root) if is_table_name(entry.name))
    tables = [name for name in tables if not name.lower().endswith(".txt")]
    tables.sort(key=lambda name: not mentioning([name], split))
    table = ""
    if tables:
        table = f"If {tables[0]} has the labels, pass it as labels (in YAML, label_file). "
    if named := [child for child in [*children, *packed] if split_in_name(child)]:
        named = mentioning(named, split) or named
        return f"{table}Pass the one that you mean, such as split={named[0]!r}."
    if children or len(packed) > 1:
        return f"{table}If these are the classes, pass split='', and carve out splits with split_dataset()."
    if holds_images(files, root):
        return (
            f"The root holds images: with split='', {OTHER_LABELS}. If it is one class, it is too low: try "
            f"root={parent!r} with split=''."
        )
    if packed:
        return f"{table}Pass root={os.path.join(root, packed[0])!r}."
    return f"{table}Give the folder that holds the splits."
