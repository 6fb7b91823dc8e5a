"""Image files in a folder or an archive for each class, or in any folders without labels."""

import bisect
import itertools
import os
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from .. import checks
from ..errors import ConfigError, DatasetNotFoundError, DataWarning, listing, printable
from .base import NativeReader, Source, digest
from .classes import ClassMap, composed
from .doubts import doubt_about, sign_of_no_classes
from .layout import OTHER_LABELS, class_folders, class_places, find_split, shared_class_map, unwrapped
from .native_decoding import MOST_PROBED_FILES, all_decode_alike
from .request import Request
from .scan import ARCHIVE, IMAGE_SUFFIXES, NO_CLASS, READABLE_SUFFIXES, UNREADABLE_TYPE, Scan, subfolders
from .schema import IMAGE, IMAGE_COLUMN, LABEL, Sample
from .tree import Tree


class FolderSource(Source):
    """Without a class map it has no labels."""

    def __init__(self, scan: Scan, class_map: ClassMap | None) -> None:
        self.scan, self.class_map, self.left_out = scan, class_map, scan.left_out
        self._class_labels = [class_map.labels[composed(name)] for name in scan.classes] if class_map else []
        self._prefixes = [os.path.join(place, "") for place in scan.places]
        self._starts = [0, *itertools.accumulate(map(len, scan.ends))]
        if class_map:
            self.class_names = class_map.names()
        else:
            self.schema = (IMAGE_COLUMN,)

    def __len__(self) -> int:
        return self._starts[-1]

    def _find(self, index: int) -> tuple[str, int]:
        number = bisect.bisect_right(self._starts, index) - 1
        return self.scan.file_name(number, index - self._starts[number]), number

    def locate(self, index: int) -> str:
        name, number = self._find(index)
        return self._prefixes[number] + name

    def ids(self, indices: np.ndarray) -> list[str]:
        return [os.path.join(self.scan.classes[number], name) for name, number in map(self._find, indices.tolist())]

    def read(self, index: int) -> Sample:
        name, number = self._find(index)
        image = self.scan.tree.read(self._prefixes[number] + name)
        return {IMAGE: image, LABEL: self._class_labels[number]} if self._class_labels else {IMAGE: image}

    def files(self, indices: list[int]) -> list[str] | None:
        return list(map(self.locate, indices)) if self.scan.tree.is_disk_alone else None

    def column(self, name: str) -> np.ndarray:
        return np.repeat(np.array(self._class_labels, np.int32), np.diff(self._starts))

    def fingerprint(self) -> str:
        """Of every name and label, and of a few files' bytes."""
        names = [
            digest(os.fsencode(composed(f"{name}/{joined}")))
            for name, joined in zip(self.scan.classes, self.scan.joined_names, strict=True)
            if joined
        ]
        return digest("".join(names + self.sampled_contents()).encode(), self.column(LABEL) if self.label else b"")

    def native_reader(self, decode: bool) -> NativeReader | None:
        scan, paths = self.scan, map(self.locate, range(len(self)))
        if not scan.is_plain or not self.label:
            return None
        if decode and (len(self) > MOST_PROBED_FILES or not all_decode_alike(list(paths))):
            return None
        classes = zip(scan.classes, self._class_labels, scan.ends, strict=True)
        present = {name: label for name, label, ends in classes if len(ends)}
        arguments = {"extensions": sorted(scan.suffixes_seen), "class_indexing": present, "decode": decode}
        return NativeReader("ImageFolderDataset", {"dataset_dir": scan.folder, **arguments})


def open_folder(tree: Tree, request: Request) -> FolderSource:
    """`class_map` must cover every class that has images; `class_indexing`, as in MindSpore, picks some."""
    name, root, split, options = request
    options.allow_only("an image folder", "class_map", "class_indexing", "extensions")
    folder = find_split(root, split, name, tree)
    places, class_map, class_indexing = class_folders(tree, folder), options.class_map, options.class_indexing
    if class_indexing is not None and class_map is not None:
        raise ConfigError("class_map and class_indexing both number the classes. Give one of them.")
    has_train = None  # asked only where the numbering is left to us
    if class_indexing:
        labels = ClassMap.parse(class_indexing, "class_indexing", places)
        places = {name: path for name, path in places.items() if composed(name) in labels.labels}
    elif class_map is None:
        labels, has_train = shared_class_map(tree, root, folder)
    else:
        labels = ClassMap.parse(class_map, names=_names_in_all_splits(tree, root, folder))
    scan = Scan(tree, folder, _entered(tree, places), _suffixes(options.extensions) or IMAGE_SUFFIXES)
    if not options.extensions and not any(map(len, scan.ends)):
        scan = Scan(tree, folder, _entered(tree, places), READABLE_SUFFIXES)
    filled = [name for name, ends in zip(scan.classes, scan.ends, strict=True) if len(ends)]
    if not any(composed(name) in labels.labels for name in filled) and filled and (sign := sign_of_no_classes(scan)):
        raise ConfigError(f"{folder} has none of the classes of {labels.origin}: {sign}. To read it, {OTHER_LABELS}.")
    labels.require(filled, folder)
    scan.drop_classes([name for name in places if composed(name) not in labels.labels])
    _report_left_out(scan, f"its class folders ({listing(places)})", ", each in its class's folder")
    if has_train is not None and (doubt := doubt_about(scan, labels, has_train)):
        warnings.warn(printable(doubt), DataWarning, stacklevel=1)
    return FolderSource(scan, labels)


def open_unlabelled(tree: Tree, request: Request) -> FolderSource:
    name, root, split, options = request
    options.allow_only("images without labels", "labels", "extensions")
    folder = find_split(root, split, name, tree)
    packed = {} if subfolders(folder, tree) else _entered(tree, class_places(tree, folder))
    scan = Scan(tree, folder, packed or {"": folder}, _suffixes(options.extensions) or READABLE_SUFFIXES)
    _report_left_out(scan, "it, at any depth", "")
    return FolderSource(scan, None)


def _entered(tree: Tree, places: dict[str, str]) -> dict[str, str]:
    """`cat.zip` may hold its images in a folder `cat`."""
    inner = {name: unwrapped(tree, path) for name, path in places.items() if os.path.basename(path) != name}
    return places | {name: path for name, path in inner.items() if path == os.path.join(places[name], name)}


def _names_in_all_splits(tree: Tree, root: str, folder: str) -> Iterator[str]:
    yield from class_places(tree, folder)
    yield from shared_class_map(tree, root, folder)[0].labels


def _report_left_out(scan: Scan, searched: str, where_to: str) -> None:
    problems = {
        reason: f"{count:,} {reason} ({listing(sorted(scan.left_out.paths[reason]), 3)})"
        for reason, count in scan.left_out.counts.items()
        if reason in (UNREADABLE_TYPE, NO_CLASS, ARCHIVE)
    }
    advice = f"{' and '.join(problems.values())}."
    advice += f" Convert them to JPEG or PNG{where_to}." if problems.keys() - {ARCHIVE} else ""
    advice += " Unpack the archives, or move them away." if ARCHIVE in problems else ""
    if "avif" in scan.suffixes_left_out & READABLE_SUFFIXES:
        wanted = sorted({suffix.lower() for suffix in scan.suffixes_seen} | {".avif"})
        advice += f" To take the AVIF files in as they are, pass extensions={wanted}."
    if not any(map(len, scan.ends)):
        hint = f"Left out {advice}" if problems else "Check the path, extensions and class_indexing."
        raise DatasetNotFoundError(f"{scan.folder} has no images in {searched}. {hint}")
    if problems:
        warnings.warn(printable(f"left out {advice}"), DataWarning, stacklevel=1)


def _suffixes(extensions: object) -> frozenset[str] | None:
    if not extensions:
        return None
    if isinstance(extensions, str) or not isinstance(extensions, Sequence):
        raise checks.refuse("extensions", extensions, "a list such as ['.jpg', '.png']")
    return frozenset(str(extension).lower().lstrip(".") for extension in extensions)
