"""Image files in a folder or an archive for each class, or in any folders without labels."""

import bisect
import itertools
import os
from collections.abc import Sequence

import numpy as np

from ..columns.class_map import ClassMap, nfc
from ..columns.digests import digest
from ..columns.kinds.classes import OneClass
from ..columns.schema import LABEL, Sample
from ..sources.base import Fingerprint, NativeReader, Source, Storage, sampled_images
from ..sources.targets import Targets
from .native_decoding import MOST_PROBED_FILES, all_decode_alike
from .scan import Scan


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
        return Storage(
            paths=lambda: map(self.locate, range(len(self))),
            folder=self._scan.folder,
            native_reader=self._native_reader,
            left_out=self._scan.left_out,
        )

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
        return Fingerprint(digest("".join(names + sampled_images(self)).encode(), labels))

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
