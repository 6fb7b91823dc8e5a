"""CIFAR-10 and CIFAR-100, in their binary and Python versions."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...base.errors import DatasetNotFoundError
from ...base.names import CLASS_COUNTS, CLASS_NAMES
from ...columns.class_map import read_names
from ...sources.arrays import ArraySource
from ...sources.targets import Targets
from . import damaged, native_reader
from .array_pickle import load_dict

_PIXELS = 3 * 32 * 32
# Each part's files, without `.bin`, in the order that MindSpore's reader joins them, and the records that it assumes.
FILES = {
    "cifar10": {"train": {f"data_batch_{n}": 10_000 for n in range(1, 6)}, "test": {"test_batch": 10_000}},
    "cifar100": {"test": {"test": 10_000}, "train": {"train": 50_000}},
}
_LABEL_KEYS = {"cifar10": ["labels"], "cifar100": ["coarse_labels", "fine_labels"]}


class _Batch(NamedTuple):
    """The records of one of CIFAR's files."""

    pixels: np.ndarray  # a row an image
    labels: np.ndarray  # a row an image; the last column is the class


def _present(name: str, folder: str, suffix: str) -> list[str]:
    names = [stem + suffix for files in FILES[name].values() for stem in files]
    return [file for file in names if os.path.isfile(os.path.join(folder, file))]


def _suffix(name: str, folder: str) -> str:
    return max(".bin", "", key=lambda suffix: len(_present(name, folder, suffix)))


def count_files(name: str, folder: str) -> int:
    return len(_present(name, folder, _suffix(name, folder)))


def read_cifar(name: str, folder: str, parts: list[str], labelled: bool) -> ArraySource:
    suffix = _suffix(name, folder)
    wanted = {stem: count for part, files in FILES[name].items() if part in parts for stem, count in files.items()}
    batches = [_read_batch(name, os.path.join(folder, stem + suffix)) for stem in wanted]
    images = np.empty((sum(len(batch.pixels) for batch in batches), 32, 32, 3), np.uint8)
    for channel in range(3):  # a plane at a time is several times faster than one transposing copy
        np.concatenate([batch.pixels.reshape(-1, 3, 32, 32)[:, channel] for batch in batches], out=images[..., channel])
    labels = np.concatenate([batch.labels for batch in batches])
    official = [len(batch.pixels) for batch in batches] == list(wanted.values())
    alone = {entry for entry in os.listdir(folder) if ".bin" in entry} == set(_present(name, folder, ".bin"))
    coarse = {"coarse_label": labels[:, 0]} if name == "cifar100" else {}
    return ArraySource(
        images,
        Targets.of_classes(labels[:, -1] if labelled else None, CLASS_NAMES.get(name) or _fine_names(folder), **coarse),
        f"{name}'s {' and '.join(parts)} set in {folder}",
        native_reader(name, folder, parts) if suffix and official and alone and labelled else None,
    )


def _read_batch(name: str, path: str) -> _Batch:
    if not os.path.isfile(path):
        raise DatasetNotFoundError(f"{path} is missing. Restore it, or download to another root.")
    keys = _LABEL_KEYS[name]
    if path.endswith(".bin"):
        batch = _read_binary(path, len(keys))
    else:
        batch = _read_python(path, keys)
    if batch.labels.min() < 0 or batch.labels.max() >= CLASS_COUNTS[name]:
        raise damaged(path, f"its labels run from {batch.labels.min()} to {batch.labels.max()}")
    return batch


def _read_binary(path: str, label_bytes: int) -> _Batch:
    data = np.fromfile(path, np.uint8)
    if not len(data) or len(data) % (label_bytes + _PIXELS):
        raise damaged(path, f"its {len(data):,} bytes are not whole records of {label_bytes + _PIXELS:,}")
    records = data.reshape(-1, label_bytes + _PIXELS)
    return _Batch(records[:, label_bytes:], records[:, :label_bytes])


def _unpickle(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            return load_dict(file)
    except Exception as error:  # a damaged pickle can raise anything
        raise damaged(path, f"it is no CIFAR pickle ({error})") from None


def _read_python(path: str, keys: list[str]) -> _Batch:
    content = _unpickle(path)
    pixels = content.get("data")
    if not isinstance(pixels, np.ndarray) or pixels.dtype != np.uint8 or pixels.shape[1:] != (_PIXELS,):
        raise damaged(path, f"its 'data' is not rows of {_PIXELS:,} bytes")
    for key in keys:
        labels = content.get(key)
        numbers = isinstance(labels, list | np.ndarray) and all(isinstance(n, int | np.integer) for n in labels)
        if not numbers or not 0 < len(content[key]) == len(pixels):
            raise damaged(path, f"its {key!r} is not one number for each of its {len(pixels):,} images")
    return _Batch(pixels, np.array([content[key] for key in keys]).T)


def _fine_names(folder: str) -> Sequence[str]:
    text = os.path.join(folder, "fine_label_names.txt")
    meta = os.path.join(folder, "meta")
    if os.path.isfile(text):
        path = text
        names = read_names(text)
    elif os.path.isfile(meta):
        found = _unpickle(meta).get("fine_label_names", [])
        path = meta
        names = [name.decode() if isinstance(name, bytes) else name for name in found]
    else:
        return [str(label) for label in range(100)]
    if len(names) != 100:
        raise damaged(path, f"it names {len(names)} classes, not 100")
    return names
