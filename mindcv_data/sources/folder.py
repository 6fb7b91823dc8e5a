"""Image files in a folder for each class."""

import bisect
import contextlib
import itertools
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import checks
from ..errors import ConfigError, DatasetNotFoundError, DataWarning, UnreadableImageError, listing
from .base import Sample, Source, digest
from .classes import ClassMap, composed
from .layout import class_folders, shared_class_map
from .scan import IMAGE_SUFFIXES, NO_CLASS, UNREADABLE_TYPE, Scan

_FINGERPRINTED_FILES = 16


class FolderSource(Source):
    def __init__(self, scan: Scan, class_map: ClassMap) -> None:
        self.scan, self.class_map, self.class_names = scan, class_map, class_map.names()
        self._class_labels = [class_map.labels[composed(name)] for name in scan.classes]
        self._prefixes = [os.path.join(scan.folder, name, "") for name in scan.classes]
        self._starts = [0, *itertools.accumulate(map(len, scan.ends))]

    def __len__(self) -> int:
        return self._starts[-1]

    def _locate(self, index: int) -> tuple[str, int]:
        number = bisect.bisect_right(self._starts, index) - 1
        return self._prefixes[number] + self.scan.file_name(number, index - self._starts[number]), number

    def name(self, index: int) -> str:
        return self._locate(index)[0]

    def read(self, index: int) -> Sample:
        path, number = self._locate(index)
        try:
            return np.frombuffer(_read_file(path), np.uint8), self._class_labels[number]
        except OSError as error:
            raise UnreadableImageError(str(error.strerror)) from None

    def labels(self) -> np.ndarray:
        return np.repeat(np.array(self._class_labels, np.int32), np.diff(self._starts))

    def fingerprint(self) -> str:
        """Of every name and label, and of a few files' bytes: reading them all would take an epoch."""
        names = [
            digest(os.fsencode(composed(f"{name}/{joined}")))
            for name, joined in zip(self.scan.classes, self.scan.joined_names, strict=True)
            if joined
        ]
        contents = []
        for index in np.unique(np.linspace(0, len(self) - 1, _FINGERPRINTED_FILES).astype(int)).tolist():
            with contextlib.suppress(UnreadableImageError):
                contents.append(digest(self.read(index)[0]))
        return digest("".join(names + contents).encode(), self.labels())


def _read_file(path: str) -> bytes:
    # `open().read()` makes twice the system calls, and each one hands the GIL over.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        size = os.lseek(descriptor, 0, os.SEEK_END)
        data = os.pread(descriptor, size, 0)
        while len(data) < size and (more := os.pread(descriptor, size - len(data), len(data))):
            data += more
        return data
    finally:
        os.close(descriptor)


def open_folder(root: str, folder: str, class_map: Any, class_indexing: Any, extensions: Any) -> FolderSource:
    """`class_map` must cover every class that has images; `class_indexing`, as in MindSpore, picks some."""
    classes = class_folders(folder)
    if class_indexing is not None and class_map is not None:
        raise ConfigError("class_map and class_indexing both number the classes. Give one of them.")
    if class_indexing:
        labels = ClassMap.parse(class_indexing, "class_indexing")
        classes = [name for name in classes if composed(name) in labels.labels]
    else:
        labels = shared_class_map(root, folder) if class_map is None else ClassMap.parse(class_map)
    scan = Scan(folder, classes, _suffixes(extensions))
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


def _suffixes(extensions: Any) -> frozenset[str]:
    if not extensions:
        return IMAGE_SUFFIXES
    if isinstance(extensions, str) or not isinstance(extensions, Sequence):
        raise checks.refuse("extensions", extensions, "a list such as ['.jpg', '.png']")
    return frozenset(str(extension).lower().lstrip(".") for extension in extensions)
