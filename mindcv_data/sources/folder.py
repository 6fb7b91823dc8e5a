"""Image files in a folder for each class."""

import bisect
import itertools
import os
import warnings
from collections.abc import Sequence

import numpy as np

from .. import checks
from ..errors import ConfigError, DatasetNotFoundError, DataWarning, listing
from ..images import jpeg
from .base import NativeReader, Source, digest
from .classes import ClassMap, composed
from .items import read_file
from .layout import class_folders, find_split, shared_class_map
from .request import Request
from .scan import IMAGE_SUFFIXES, NO_CLASS, UNREADABLE_TYPE, Scan
from .schema import IMAGE, LABEL, Sample

_MOST_PROBED = 10_000


class FolderSource(Source):
    class_map: ClassMap

    def __init__(self, scan: Scan, class_map: ClassMap) -> None:
        self.scan, self.class_map, self.class_names = scan, class_map, class_map.names()
        self.left_out = scan.left_out
        self._class_labels = [class_map.labels[composed(name)] for name in scan.classes]
        self._prefixes = [os.path.join(scan.folder, name, "") for name in scan.classes]
        self._starts = [0, *itertools.accumulate(map(len, scan.ends))]

    def __len__(self) -> int:
        return self._starts[-1]

    def _find(self, index: int) -> tuple[str, int]:
        number = bisect.bisect_right(self._starts, index) - 1
        return self._prefixes[number] + self.scan.file_name(number, index - self._starts[number]), number

    def locate(self, index: int) -> str:
        return self._find(index)[0]

    def ids(self, indices: np.ndarray) -> list[str]:
        start = len(os.path.join(self.scan.folder, ""))
        return [self.locate(index)[start:] for index in indices.tolist()]

    def read(self, index: int) -> Sample:
        path, number = self._find(index)
        return {IMAGE: read_file(path), LABEL: self._class_labels[number]}

    def files(self, indices: list[int]) -> list[str]:
        return [self._find(index)[0] for index in indices]

    def column(self, name: str) -> np.ndarray:
        return np.repeat(np.array(self._class_labels, np.int32), np.diff(self._starts))

    def fingerprint(self) -> str:
        """Of every name and label, and of a few files' bytes."""
        names = [
            digest(os.fsencode(composed(f"{name}/{joined}")))
            for name, joined in zip(self.scan.classes, self.scan.joined_names, strict=True)
            if joined
        ]
        return digest("".join(names + self.sampled_contents()).encode(), self.column(LABEL))

    def native_reader(self, decode: bool) -> NativeReader | None:
        scan, paths = self.scan, map(self.locate, range(len(self)))
        if not scan.is_plain or (decode and (len(self) > _MOST_PROBED or not all(map(_decodes_alike, paths)))):
            return None
        classes = zip(scan.classes, self._class_labels, scan.ends, strict=True)
        present = {name: label for name, label, ends in classes if len(ends)}
        arguments = {"extensions": sorted(scan.suffixes_seen), "class_indexing": present, "decode": decode}
        return NativeReader("ImageFolderDataset", {"dataset_dir": scan.folder, **arguments})


def _decodes_alike(path: str) -> bool:
    """Whether MindSpore's decoder shows the file as ours does: upright JPEG, or opaque 8-bit PNG."""
    try:
        with open(path, "rb") as file:
            start = file.read(2**16)
            file.seek(-2, os.SEEK_END)
            end = file.read()
    except OSError:
        return False
    if header := jpeg.read_header(memoryview(start)):
        return header.orientation == 1 and end == b"\xff\xd9"
    plain_png = start[:4] == b"\x89PNG" and start[24:26] in (b"\x08\x00", b"\x08\x02") and end == b"\x60\x82"
    return plain_png and b"tRNS" not in start and b"eXIf" not in start


def open_folder(request: Request) -> FolderSource:
    """`class_map` must cover every class that has images; `class_indexing`, as in MindSpore, picks some."""
    name, root, split, options = request
    options.allow_only("an image folder", "class_map", "class_indexing", "extensions")
    folder = find_split(root, split, name)
    classes, class_map, class_indexing = class_folders(folder), options.class_map, options.class_indexing
    if class_indexing is not None and class_map is not None:
        raise ConfigError("class_map and class_indexing both number the classes. Give one of them.")
    if class_indexing:
        labels = ClassMap.parse(class_indexing, "class_indexing")
        classes = [name for name in classes if composed(name) in labels.labels]
    else:
        labels = shared_class_map(root, folder) if class_map is None else ClassMap.parse(class_map)
    scan = Scan(folder, classes, _suffixes(options.extensions))
    labels.require([name for name, ends in zip(classes, scan.ends, strict=True) if len(ends)], folder)
    scan.drop_classes([name for name in classes if composed(name) not in labels.labels])
    source = FolderSource(scan, labels)
    problems = [
        f"{count:,} {reason} ({listing(sorted(scan.left_out.paths[reason]), 3)})"
        for reason, count in scan.left_out.counts.items()
        if reason in (UNREADABLE_TYPE, NO_CLASS)
    ]
    advice = f"left out {' and '.join(problems)}. Convert them to JPEG or PNG, each in its class's folder."
    if not len(source):
        hint = advice.capitalize()[0] + advice[1:] if problems else "Check the path, extensions and class_indexing."
        raise DatasetNotFoundError(f"{folder} has no images in its class folders ({listing(classes)}). {hint}")
    if problems:
        warnings.warn(advice, DataWarning, stacklevel=1)
    return source


def _suffixes(extensions: object) -> frozenset[str]:
    if not extensions:
        return IMAGE_SUFFIXES
    if isinstance(extensions, str) or not isinstance(extensions, Sequence):
        raise checks.refuse("extensions", extensions, "a list such as ['.jpg', '.png']")
    return frozenset(str(extension).lower().lstrip(".") for extension in extensions)
