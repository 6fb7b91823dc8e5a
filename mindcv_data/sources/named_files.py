"""Image files that are named one by one."""

import os
from collections.abc import Sequence

import numpy as np
import xxhash

from ..columns.class_map import nfc
from ..columns.digests import digest
from ..columns.schema import LABEL, Sample
from ..files.local import LocalFiles
from ..files.texts import SEPARATOR, Texts
from .base import Fingerprint, Source, Storage, sampled_images
from .targets import Targets


class NamedFiles(Source):
    """Some files under the folder `base`. `found` has each sample's place in `names`, and may repeat one."""

    def __init__(self, files: LocalFiles, base: str, names: Texts, found: np.ndarray) -> None:
        self.targets = Targets()
        self._files = files
        self._base = os.path.join(base, "")
        self._names = names
        self._found = found

    @classmethod
    def in_folder(cls, files: LocalFiles, folder: str, names: Sequence[str]) -> "NamedFiles":
        return cls(files, folder, Texts(names), np.arange(len(names)))

    @property
    def storage(self) -> Storage:
        return Storage(paths=lambda: map(self.locate, range(len(self))), may_repeat=True)

    def __len__(self) -> int:
        return len(self._found)

    def read(self, indices: Sequence[int]) -> list[Sample]:
        return self.targets.samples(indices, self._files.read_many(list(map(self.locate, indices))))

    def ids(self, indices: np.ndarray) -> list[str]:
        return [self._names[number] for number in self._found[indices].tolist()]

    def locate(self, index: int) -> str:
        name = self._names[self._found.item(index)]
        if name[0] in "./":
            return os.path.normpath(os.path.join(self._base, name))
        return self._base + name

    def fingerprint(self) -> Fingerprint:
        """Covers every file's own name and its label, and a few files' bytes. Folders may differ between machines."""
        chunks = (os.fsencode(nfc(joined)).split(SEPARATOR.encode()) for joined in self._names.joined)
        names = (name.rpartition(b"/")[2] for chunk in chunks for name in chunk)
        hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, names), "<u8", len(self._names))
        labels = self.targets.values(LABEL) if self.targets.label else b""
        return Fingerprint(digest(hashes[self._found], "".join(sampled_images(self)).encode(), labels))
