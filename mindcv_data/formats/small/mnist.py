"""MNIST, Fashion-MNIST, KMNIST and EMNIST, from IDX files that are plain or gzipped."""

import gzip
import math
import os
import struct
import zlib
from typing import BinaryIO

import numpy as np

from ...base.errors import DatasetNotFoundError
from ...base.names import CLASS_COUNTS, CLASS_NAMES, EMNIST_CLASSES
from ...sources.arrays import ArraySource
from ...sources.targets import Targets
from . import damaged, native_reader

PREFIXES = {"test": "t10k", "train": "train"}  # in the order that MindSpore's reader joins them
_KINDS = {"images": 3, "labels": 1}
_MOST_BYTES = 2**32


def _spellings(name: str, prefix: str, kind: str) -> list[str]:
    if name in EMNIST_CLASSES:
        prefix = f"{name.replace('_', '-')}-{prefix.replace('t10k', 'test')}"
    return [f"{prefix}-{kind}{mark}idx{_KINDS[kind]}-ubyte{end}" for end in ("", ".gz") for mark in "-."]


def find_file(name: str, folder: str, prefix: str, kind: str) -> str | None:
    """MindSpore's tutorials unpack each part into a folder of its own."""
    folders = folder, os.path.join(folder, "train" if prefix == "train" else "test")
    paths = (os.path.join(one, file) for one in folders for file in _spellings(name, prefix, kind))
    return next(filter(os.path.isfile, paths), None)


def present(name: str, folder: str) -> list[str]:
    return [path for prefix in PREFIXES.values() for kind in _KINDS if (path := find_file(name, folder, prefix, kind))]


def read_mnist(name: str, folder: str, parts: list[str], labelled: bool) -> ArraySource:
    images = []
    labels = []
    first = int(name == "emnist_letters")
    classes = CLASS_COUNTS[name]
    for prefix in (prefix for part, prefix in PREFIXES.items() if part in parts):
        image_path, label_path = (_require(name, folder, prefix, kind) for kind in _KINDS)
        images.append(read_idx(image_path, 3))
        labels.append(read_idx(label_path, 1))
        if len(images[-1]) != len(labels[-1]):
            raise damaged(image_path, f"it has {len(images[-1]):,} images, and {label_path} {len(labels[-1]):,} labels")
        if (wrong := labels[-1][(labels[-1] < first) | (labels[-1] >= first + classes)]).size:
            raise damaged(label_path, f"it has the label {wrong.max()}, and {name} has {classes} classes from {first}")
        if images[-1].shape[1:] != images[0].shape[1:]:
            raise damaged(image_path, "its images differ in size from the test set's")
    # The native reader takes every file whose name merely contains the usual one, and inflates none.
    idx_files = {os.path.join(folder, entry) for entry in os.listdir(folder) if "ubyte" in entry}
    native = idx_files == set(present(name, folder)) and not any(path.endswith(".gz") for path in idx_files)
    if name in EMNIST_CLASSES:  # stored transposed, and MindSpore's reader leaves them so
        images = [part.transpose(0, 2, 1) for part in images]
    return ArraySource(
        np.concatenate(images)[..., None],
        Targets.of_classes(np.concatenate(labels) - first if labelled else None, CLASS_NAMES[name]),
        f"{name}'s {' and '.join(parts)} set in {folder}",
        native_reader(name, folder, parts) if native and labelled and images[0].shape[1:] == (28, 28) else None,
    )


def _require(name: str, folder: str, prefix: str, kind: str) -> str:
    path = find_file(name, folder, prefix, kind)
    if path is None:
        missing = os.path.join(folder, _spellings(name, prefix, kind)[0])
        raise DatasetNotFoundError(
            f"{missing} is missing, plain or as .gz. Check the split, restore the file, or download to another root."
        )
    return path


def read_idx(path: str, dimensions: int) -> np.ndarray:
    try:
        with gzip.open(path) if path.endswith(".gz") else open(path, "rb") as file:
            return _parse_idx(file, dimensions)
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise damaged(path, str(error)) from None


def _parse_idx(file: BinaryIO | gzip.GzipFile, dimensions: int) -> np.ndarray:
    header = file.read(4 + 4 * dimensions)
    if len(header) < 4 + 4 * dimensions or header[:4] != bytes([0, 0, 8, dimensions]):
        raise ValueError(f"it starts with {header!r}, which is no IDX header")
    shape = struct.unpack(f">{dimensions}I", header[4:])
    size = math.prod(shape)
    if not 0 < size <= _MOST_BYTES:
        raise ValueError(f"its header announces {size:,} bytes")
    data = file.read(size + 1)
    if len(data) != size:
        raise ValueError(f"its header announces {size:,} bytes, and {'fewer' if len(data) < size else 'more'} follow")
    return np.frombuffer(data, np.uint8).reshape(shape)
