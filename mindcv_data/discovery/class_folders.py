"""Which folder is a split, and which of its folders are the classes."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..base import checks
from ..base.errors import ConfigError, DatasetNotFoundError, SplitsDisagreeError, listing
from ..base.split_names import split_kind
from ..columns.class_map import ClassMap, nfc
from ..columns.labels.reader import LabelReader
from ..columns.schema import IMAGE, LABEL
from ..files.local import LocalFiles
from ..formats.folder import FolderSource
from ..formats.listing import class_places, holds_images, subfolders
from ..formats.records import Columns, Field, ImageRecords, Labels
from ..formats.request import Request, SourceOptions
from ..formats.scan import Scan
from ..sources.base import Source
from .folder_checks import check_left_out, sign_of_no_classes
from .splits.folders import OTHER_LABELS, folders_mentioning, innermost, locate_split, missing_split, unwrapped


class FolderRecords(ImageRecords):
    """A split's folder. Its classes are known at once, and its files are listed only for a Source."""

    is_the_split = True
    has_stated_labels = True

    def __init__(self, folder: str, request: Request) -> None:
        self.path = folder
        self.image_folder = folder
        self.arguments = {"format": "folder"}
        self._files = request.disk
        self._options = request.options
        self._given_classes = request.given_classes
        self.fields = [Field(IMAGE, holds="images")]
        self._places: dict[str, str] = {}
        if request.options.is_labelled:
            self._places = self._picked(_class_folders(request.disk, folder))
            self.fields = [*self.fields, Field(LABEL, all_values=list(self._places))]

    def refuse_useless(self, options: SourceOptions) -> None:
        if not options.is_labelled:
            options.allow_only("images without labels", "labels", "label_column", "extensions")
            return
        options.allow_only("an image folder", "class_map", "class_indexing", "extensions")
        if options.class_map is not None and options.class_indexing is not None:
            raise ConfigError("class_map and class_indexing both number the classes. Give one of them.")

    def chunks(self, places: Sequence[int]) -> Iterator[Sequence[list[Any]]]:
        yield [list(self._places) for _ in places]

    def locate(self, row: int) -> str:
        return list(self._places.values())[row]

    def source(self, columns: Columns, labels: Labels | None, rows: np.ndarray | None) -> Source:
        if labels is None:
            if subfolders(self._files, self.path):
                packed = {}
            else:
                packed = class_places(self._files, self.path)
            scan = self._scan(packed or {"": self.path})
            check_left_out(scan, "it, at any depth", self._options)
            return FolderSource(scan, None, None)
        scan = self._scan(self._places)
        self._refuse_other_folders(scan, labels.reader)
        check_left_out(scan, f"its class folders ({listing(self._places)})", self._options)
        sizes = zip(scan.classes, scan.sizes, strict=True)
        class_labels = [self._label(name, labels.reader) if size else 0 for name, size in sizes]
        return FolderSource(scan, class_labels, labels.reader.class_map)

    def _picked(self, places: dict[str, str]) -> dict[str, str]:
        """`class_indexing`, as in MindSpore, takes some classes and leaves the rest."""
        if not self._options.class_indexing:
            return places
        picked = ClassMap.parse(self._options.class_indexing, "class_indexing", self._options.encoding)
        return {name: path for name, path in places.items() if nfc(name) in picked.labels}

    def _scan(self, places: dict[str, str]) -> Scan:
        entered = dict(places)
        for name, path in places.items():
            # `cat.zip` may hold its images in a folder `cat`.
            if name and os.path.basename(path) != name and unwrapped(self._files, path) == os.path.join(path, name):
                entered[name] = os.path.join(path, name)
        return Scan(self._files, self.path, entered, _suffixes(self._options.extensions))

    def _refuse_other_folders(self, scan: Scan, reader: LabelReader) -> None:
        known = reader.class_map.labels if reader.class_map else {}
        is_confirmed = self._given_classes is not None or self._options.class_indexing is not None
        if is_confirmed and any(nfc(name) in known for name in scan.classes):
            return
        if sign := sign_of_no_classes(scan):
            raise ConfigError(
                f"the folders in {self.path} may not be classes: {sign}. Give the folder that holds the classes, or "
                f"{OTHER_LABELS}. If they are classes, pass class_map='sorted'."
            )

    def _label(self, name: str, reader: LabelReader) -> int:
        try:
            return reader.read(name)
        except ValueError as allowed:
            raise SplitsDisagreeError(f"{self.path} has the class {name!r}: give {allowed}, or remove it.") from None


def find_class_folders(request: Request) -> FolderRecords:
    disk = request.disk
    root = request.root
    split = request.split
    folder = locate_split(disk, root, split, request.name)
    if folder is None:
        mentioning = folders_mentioning(disk, root, split)
        if len(mentioning) != 1 or not (subfolders(disk, mentioning[0]) or not request.options.is_labelled):
            raise missing_split(disk, root, split, request.name)
        folder = innermost(disk, mentioning[0])
    return FolderRecords(folder, request)


def _class_folders(files: LocalFiles, folder: str) -> dict[str, str]:
    """The classes in a split's folder, unless it plainly is something else."""
    places = class_places(files, folder)
    if not places and holds_images(files, folder):
        raise DatasetNotFoundError(
            f"{folder} is flat: it holds images but no class folders. To read it as it is, {OTHER_LABELS}. If this "
            "folder is one class, the root is too low."
        )
    if not places:
        raise DatasetNotFoundError(f"{folder} holds no class folders. Expected {folder}/<class>/<image>.")
    classes = list(places)
    if holds_images(files, places[classes[0]]):
        return places
    is_doubled = classes == [os.path.basename(folder)]  # as train/train, which unzipping makes
    if not is_doubled and "train" in map(split_kind, classes) and all(map(split_kind, classes)):
        raise DatasetNotFoundError(f"{folder} holds splits ({listing(classes)}), not classes. Pass one as split.")
    if len(classes) == 1 and len(subfolders(files, unwrapped(files, places[classes[0]]))) > 1:
        raise DatasetNotFoundError(
            f"{folder} holds only the folder {classes[0]!r}, so it is one level too high. Read {places[classes[0]]} "
            "instead, with split=''."
        )
    return places


def _suffixes(extensions: object) -> frozenset[str] | None:
    if not extensions:
        return None
    if isinstance(extensions, str) or not isinstance(extensions, Sequence):
        raise checks.refuse("extensions", extensions, "a list such as ['.jpg', '.png']")
    return frozenset(str(extension).lower().lstrip(".") for extension in extensions)
