"""Image files in a folder or an archive for each class, or in any folders without labels."""

import bisect
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...base import checks
from ...base.errors import ConfigError, DatasetNotFoundError, listing
from ...columns.class_map import ClassMap, nfc
from ...columns.digests import digest
from ...columns.kinds.classes import OneClass
from ...columns.labels.reader import LabelReader
from ...columns.schema import IMAGE, LABEL, Sample
from ...files.local import LocalFiles
from ..base import Fingerprint, NativeReader, Source, Storage, sampled_images
from ..listing import class_places, holds_images, subfolders
from ..records import Columns, Field, ImageRecords, Labels
from ..request import Request, SourceOptions
from ..scan import Scan
from ..splits.folders import OTHER_LABELS, folders_mentioning, innermost, locate_split, missing_split, unwrapped
from ..splits.names import split_kind
from ..targets import Targets
from .folder_checks import check_left_out, sign_of_no_classes
from .native_decoding import MOST_PROBED_FILES, all_decode_alike

_RARE_SUFFIXES = {"", ".avif", ".jp2", ".j2k"}


class FolderSource(Source):
    """The files of a Scan, class by class."""

    def __init__(self, scan: Scan, class_labels: Sequence[int] | None, class_map: ClassMap | None) -> None:
        self._scan = scan
        self._class_labels = class_labels
        self._prefixes = [os.path.join(place, "") for place in scan.places]
        self._starts = [0, *itertools.accumulate(scan.sizes)]
        self.targets = Targets()
        if class_labels is not None:
            labels = np.repeat(np.array(class_labels, np.int32), scan.sizes)
            self.targets = Targets({LABEL: OneClass()}, {LABEL: labels}, class_map=class_map)

    @property
    def storage(self) -> Storage:
        return Storage(native_reader=self._native_reader, left_out=self._scan.left_out)

    def __len__(self) -> int:
        return self._starts[-1]

    def read(self, indices: Sequence[int]) -> list[Sample]:
        images = self._scan.files.read_many(self._paths(indices))
        return self.targets.samples(indices, images)

    def ids(self, indices: np.ndarray) -> list[str]:
        return [os.path.join(self._scan.classes[number], name) for number, name in map(self._find, indices.tolist())]

    def locate(self, index: int) -> str:
        number, name = self._find(index)
        return self._prefixes[number] + name

    def fingerprint(self) -> Fingerprint:
        """Of every name and label, and of a few files' bytes."""
        scan = self._scan
        pairs = zip(scan.classes, scan.joined_names, strict=True)
        names = [digest(os.fsencode(nfc(f"{name}/{joined}"))) for name, joined in pairs if joined]
        labels = self.targets.values(LABEL) if self.targets.label else b""
        return Fingerprint(digest("".join(names + sampled_images(self)).encode(), labels), "", self._choices())

    def _choices(self) -> list[str]:
        scan = self._scan
        choices = []
        suffixes = {suffix.lower() for suffix in scan.suffixes_seen}
        if suffixes & _RARE_SUFFIXES and (usual := sorted(suffixes - _RARE_SUFFIXES)):
            choices.append(f"images of every type are read; extensions={usual} leaves out the rest")
        origin = self.targets.class_map.origin if self.targets.class_map else ""
        if os.path.isabs(origin) and origin != scan.folder:
            choices.append(f"the classes are those of {origin}; this split's own as class_map number it apart")
        if scan.files.has_entered_archives and not "".join(scan.classes + scan.joined_names).isascii():
            choices.append("a zip's names are read as it states; encoding='utf-8:surrogateescape' takes their bytes")
        return choices

    def _find(self, index: int) -> tuple[int, str]:
        """A sample's class, and its file's name there."""
        number = bisect.bisect_right(self._starts, index) - 1
        return number, self._scan.file_name(number, index - self._starts[number])

    def _paths(self, indices: Sequence[int]) -> list[str]:
        return list(map(self.locate, indices))

    def _native_reader(self, decode: bool) -> NativeReader | None:
        scan = self._scan
        if not scan.is_plain or self._class_labels is None:
            return None
        if decode and (len(self) > MOST_PROBED_FILES or not all_decode_alike(self._paths(range(len(self))))):
            return None
        classes = zip(scan.classes, self._class_labels, scan.sizes, strict=True)
        present = {name: label for name, label, size in classes if size}
        arguments = {"extensions": sorted(scan.suffixes_seen), "class_indexing": present, "decode": decode}
        return NativeReader("ImageFolderDataset", {"dataset_dir": scan.folder, **arguments})


class FolderRecords(ImageRecords):
    """A split's folder. Its classes are known at once, and its files are listed only for a Source."""

    is_the_split = True

    def __init__(self, folder: str, request: Request) -> None:
        self.path = folder
        self._files = request.disk
        self._options = request.options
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
        is_confirmed = self._options.class_map is not None or self._options.class_indexing is not None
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
            raise ConfigError(f"{self.path} has the class {name!r}: give {allowed}, or remove it.") from None


def find(request: Request) -> FolderRecords:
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
