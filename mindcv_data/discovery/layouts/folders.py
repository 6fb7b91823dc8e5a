"""What the layouts share: finding the folder or the list that has a split's images."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ...base.errors import DatasetNotFoundError, MissingSplitError, listing
from ...base.split_names import called, mentioning, split_in_name, split_kind, split_spellings
from ...columns.class_map import ClassMap, nfc
from ...files.base import is_hidden, suffix_of
from ...files.local import LocalFiles
from ...formats.annotated_files import AnnotatedFiles, Part, read_lines
from ...formats.listing import holds_images, is_folder, is_image_name, subfolders
from ...formats.request import Request, SplitTable
from ..splits.folders import IMAGE_FOLDERS
from ..splits.tables import named_for

Offers = dict[str, Callable[[], AnnotatedFiles]]  # by the kind of target, how to get its records
Finder = Callable[[Request], Offers]

IMAGE_FOLDER_NAMES = (*IMAGE_FOLDERS, "img_dir", "leftimg8bit")
_LIST_FOLDERS = ("", "splits", "list", "ImageSets", *(f"ImageSets/{task}" for task in ("SegmentationAug", "Main")))
_PROBED_FOLDERS = 20
SPLIT = "{split}"


def wants_outlines(request: Request) -> bool:
    """Boxes that may have outlines are offered as instances only then, so that they open as boxes by themselves."""
    return request.options.label_type in ("instances", "mask")


def child(files: LocalFiles, folder: str, *names: str) -> str | None:
    """The first of these folders that a folder has, in any case."""
    children = {name.lower(): name for name in subfolders(files, folder)}
    return next((os.path.join(folder, children[name]) for name in names if name in children), None)


def file_names(files: LocalFiles, folder: str, suffix: str) -> list[str]:
    names = (entry.name for entry in files.entries(folder) if suffix_of(entry.name) == suffix and not is_folder(entry))
    return sorted(name for name in names if not is_hidden(name))


def first_file(files: LocalFiles, folder: str, is_wanted: Callable[[str], bool], depth: int = 2) -> str | None:
    """Some file of a folder or of its first subfolders, without listing all of them."""
    for entry in files.entries(folder):
        if not is_hidden(entry.name) and is_wanted(entry.name) and not is_folder(entry):
            return entry.path
    inner = subfolders(files, folder)[:_PROBED_FOLDERS] if depth else []
    return next(
        filter(None, (first_file(files, os.path.join(folder, name), is_wanted, depth - 1) for name in inner)), None
    )


def files_beside_images(files: LocalFiles, folder: str, suffix: str) -> list[str]:
    """The paths of the files with this suffix that have an image of their name beside them."""
    names = file_names(files, folder, suffix)
    stems = {stem(entry.name) for entry in files.entries(folder) if is_image_name(entry.name)} if names else set()
    return [os.path.join(folder, name) for name in names if stem(name) in stems]


def named_for_split(names: Iterable[str], split: str, place: str) -> str | None:
    """The name that is the split's, or else mentions it, as `val2017` does."""
    candidates = list(names)
    found = called(candidates, split) or mentioning(candidates, split)
    if len(found) > 1:
        raise DatasetNotFoundError(f"the split {split!r} could mean {' or '.join(found)} in {place}. Pass one of them.")
    return next(iter(found), None)


def folder_of_split(files: LocalFiles, parent: str, split: str) -> str | None:
    name = named_for_split(subfolders(files, parent), split, parent) if split else None
    return name and os.path.join(parent, name)


def is_everything(split: str) -> bool:
    """Data that is not divided is the training split."""
    return not split or split_kind(split) == "train"


class ImageFolder(NamedTuple):
    """A split's images lie in `parent/name/rest`, and their annotations in another folder of `parent`."""

    parent: str
    name: str
    rest: str = ""
    is_undivided: bool = False  # so that only a list can give a split
    stated_twin: str | None = None  # the annotations' folder, where the user has named it

    @property
    def path(self) -> str:
        return os.path.normpath(os.path.join(self.parent, self.name, self.rest))

    def twin(self, files: LocalFiles, *names: str) -> Iterator[str]:
        """The folders that stand as this one does, under these names."""
        if self.stated_twin:
            yield self.stated_twin
        for name in () if self.stated_twin else names:
            folder = child(files, self.parent, name)
            if folder and files.is_folder(path := os.path.normpath(os.path.join(folder, self.rest))):
                yield path


def image_folder(request: Request) -> ImageFolder | None:
    """The folder of a split's images. `image_column` and `label_column` may name it and that of their annotations."""
    image_column = request.options.image_column
    images = _stated_images(request, _with_split(request, image_column)) if image_column else _usual_images(request)
    label_column = request.options.label_column
    if images is None or not isinstance(label_column, str):
        return images
    # It may be only the name that the folder has in place of `images`.
    twin = None if image_column else next(images.twin(request.disk, label_column.lower()), None)
    pattern = label_column if images.is_undivided else _with_split(request, label_column)
    return images._replace(stated_twin=twin or _stated_folder(request, "label_column", pattern))


def _with_split(request: Request, pattern: str) -> str:
    """A folder's name that does not mention the split still has the splits' folders below it, or above it."""
    if SPLIT in pattern or split_in_name(pattern) or not request.split:
        return pattern
    disk = request.disk
    path = os.path.normpath(os.path.join(request.root, pattern))
    if disk.is_folder(path):
        is_divided = any(map(split_in_name, subfolders(disk, path))) and not split_list(request)
        inner = folder_of_split(disk, path, request.split) if is_divided else None
        return os.path.join(pattern, os.path.basename(inner or SPLIT)) if is_divided else pattern
    outer = folder_of_split(disk, request.root, request.split)
    if outer and disk.is_folder(os.path.join(outer, pattern)):
        return os.path.join(os.path.basename(outer), pattern)
    return pattern


def _stated_images(request: Request, pattern: str) -> ImageFolder | None:
    folder = _stated_folder(request, "image_column", pattern)
    is_undivided = SPLIT not in pattern and not split_in_name(pattern)
    if is_undivided and not has_split(request):
        return None
    if SPLIT not in pattern and request.split and split_in_name(pattern) not in (None, split_in_name(request.split)):
        raise MissingSplitError(
            f"image_column={pattern!r} is no folder of the split {request.split!r}. Write {SPLIT} in it."
        )
    return ImageFolder(*os.path.split(folder), is_undivided=is_undivided)


def _stated_folder(request: Request, argument: str, pattern: str) -> str:
    spellings = split_spellings(request.split) if SPLIT in pattern else [""]
    paths = [os.path.normpath(os.path.join(request.root, pattern.replace(SPLIT, word))) for word in spellings]
    if found := next(filter(request.disk.is_folder, paths), None):
        return found
    error_type = MissingSplitError if SPLIT in pattern else DatasetNotFoundError
    raise error_type(f"there is no folder {paths[0]}, which {argument}={pattern!r} names. Give its path from the root.")


def _usual_images(request: Request) -> ImageFolder | None:
    """`<split>/images`, `images/<split>`, or an `images` that is not divided."""
    files = request.disk
    outer = folder_of_split(files, request.root, request.split)
    if outer and (inner := child(files, outer, *IMAGE_FOLDER_NAMES)):
        return ImageFolder(*os.path.split(inner))
    images = child(files, request.root, *IMAGE_FOLDER_NAMES)
    if images is None:
        return None
    if inner := folder_of_split(files, images, request.split):
        return ImageFolder(*os.path.split(images), os.path.basename(inner))
    is_divided = any(map(split_in_name, subfolders(files, images)))
    if not request.split or (not is_divided and has_split(request)):
        return ImageFolder(*os.path.split(images), is_undivided=True)
    return None


def flat_folder(request: Request) -> str | None:
    """A split's folder that holds the images itself, with their annotations beside them."""
    folder = folder_of_split(request.disk, request.root, request.split)
    if folder is None and holds_images(request.disk, request.root) and has_split(request):
        return request.root
    if folder and holds_images(request.disk, folder):
        return folder
    return None


def has_split(request: Request) -> bool:
    """Whether images that no folders divide can give the split."""
    return is_everything(request.split) or split_list(request) is not None


def split_list(request: Request, task: str = "Segmentation") -> str | None:
    """The text file that lists a split's images. None where the data is not divided; else its lack is an error."""
    if not request.split:
        return None
    others = []
    stated = request.options.label_column
    beside_stated = [os.path.dirname(stated.rstrip("/"))] if isinstance(stated, str) else []  # as Oxford Pets has them
    for relative in dict.fromkeys([f"ImageSets/{task}", *_LIST_FOLDERS, *beside_stated]):
        folder = os.path.normpath(os.path.join(request.root, relative))
        names = _table_names(request.disk, folder)
        lists = {os.path.splitext(name)[0]: name for name in names if suffix_of(name) == "txt"}
        if found := named_for_split(lists, request.split, folder):
            return os.path.join(folder, lists[found])
        divisions = [name for name in names if split_in_name(name) or re.match("train|val|test", name.lower())]
        others += [os.path.join(relative, name) for name in divisions]
    if others:
        raise MissingSplitError(
            f"no split {request.split!r} in {request.root}, which has {listing(others)}. Pass a text file's name as "
            "split, a table as labels (in YAML, train_label_file), or split='' for all the images."
        )
    return None


def _table_names(files: LocalFiles, folder: str) -> list[str]:
    """The text files and tables in a folder, without those that go with an image."""
    if not files.is_folder(folder):
        return []
    names = sorted(entry.name for entry in files.entries(folder) if not is_hidden(entry.name))
    of_images = {stem(name) for name in names if is_image_name(name)}
    tables = [name for name in names if suffix_of(name) in ("txt", "csv", "tsv", "jsonl")]
    return [name for name in tables if stem(name) not in of_images]


def part_of(request: Request, images: str, partners: str, is_undivided: bool) -> Part:
    """All the images of a split's own folder, or else those that its list names."""
    return Part(images, split_list(request) if is_undivided else None, partners)


def read_class_names(request: Request, folders: Iterable[str], names: Iterable[str]) -> ClassMap | None:
    """Reads the first such file. labelme's begin with a line that is no class."""
    for path in (os.path.join(folder, name) for folder in folders for name in names):
        if request.disk.is_file(path):
            lines = [line for _, line in read_lines(request, path) if line != "__ignore__"]
            return ClassMap.in_given_order(lines, path) if lines else None
    return None


def stem(name: str) -> str:
    return nfc(os.path.splitext(name)[0])


def require_own_file(request: Request, path: str) -> None:
    """Stops if the file that was given as `labels` is named for another split."""
    wanted = split_in_name(request.split)
    if (
        wanted
        and not isinstance(request.options.labels, SplitTable)
        and named_in(request.root, path) not in (None, wanted)
    ):
        raise no_such_split(request, path)


def named_in(root: str, path: str) -> str | None:
    """The split that a file is named for. The name of the root, or of a folder above it, must be just a split's."""
    folder = os.path.dirname(path)
    is_inside = folder.startswith(os.path.join(root, ""))
    return named_for(path) or (split_in_name(os.path.basename(folder)) if is_inside else None)


def no_such_split(request: Request, path: str) -> MissingSplitError:
    return MissingSplitError(
        f"no split {request.split!r} in {path}. Give that split's own file (in YAML, val_label_file), or pass "
        "split='' for all its images."
    )
