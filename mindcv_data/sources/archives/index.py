"""An archive's members in the order of their names, kept in the cache folder where listing them is slow."""

import contextlib
import os
import warnings
import zipfile
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

import numpy as np
import xxhash

from ...bars import progress_bar
from ...download import locks
from ...download.waits import waiting_for
from ...errors import DataError, DataWarning, printable
from ..texts import SEPARATOR, Texts
from .members import list_members

FOLDER_NAME = "mindcv_data-index-v1"
LEAST_CACHED_BYTES = 2**23  # a smaller archive is listed in a moment


class Index(NamedTuple):
    names: Texts
    records: bytes


def stamp_of(status: os.stat_result) -> str:
    """Differs once a file is written or replaced: unlike the modification time, ctime cannot be set back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def build_index(file: BinaryIO, path: str) -> Index:
    with progress_bar(f"listing {os.path.basename(path)}", os.fstat(file.fileno()).st_size, "B") as bar:
        members = list_members(file, path, lambda at: bar.update(max(at - bar.n, 0)))
    names = sorted(members)
    return Index(Texts(names), b"".join(map(members.__getitem__, names)))


def cached_index(file: BinaryIO, path: str, cache_folder: str) -> Index:
    """One process of a node builds it while the others wait. An archive has one entry, which a newer one replaces."""
    status, index = os.fstat(file.fileno()), None
    if status.st_size < LEAST_CACHED_BYTES:
        return build_index(file, path)
    entry = os.path.join(cache_folder, FOLDER_NAME, xxhash.xxh3_128_hexdigest(os.fsencode(os.path.realpath(path))))
    stamp = stamp_of(status)
    if index := _load(f"{entry}.npz", stamp):
        return index
    try:
        with (
            waiting_for(f"the list of the members of {path}") as wait,
            locks.locked(f"{entry}.lock", wait) as lock,
            locks.heartbeat(lock),
        ):
            if not (index := _load(f"{entry}.npz", stamp)):
                index = build_index(file, path)
                _save(index, entry, stamp, lambda: locks.has_its_name(lock))
    except DataError:
        raise
    except OSError as error:
        message = f"cannot keep archives' indexes in {cache_folder}: {error.strerror}. Change cache_dir to open faster."
        warnings.warn(printable(message), DataWarning, stacklevel=1)
    return index or build_index(file, path)


def _load(path: str, stamp: str) -> Index | None:
    """None if it is absent, stale or damaged, which the CRCs of the npz show."""
    faults = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile)
    with contextlib.suppress(*faults), open(path, "rb") as file, np.load(file) as stored:
        if stored["stamp"] == stamp:
            names = stored["names"].tobytes().decode("utf-8", "surrogatepass")
            return Index(Texts(names.split(SEPARATOR) if names else ()), stored["records"].tobytes())
    return None


def _save(index: Index, entry: str, stamp: str, holds_lock: Callable[[], bool]) -> None:
    names = SEPARATOR.join(index.names.joined).encode("utf-8", "surrogatepass")
    if holds_lock():
        with open(f"{entry}.part", "wb") as file:
            np.savez(
                file, stamp=stamp, names=np.frombuffer(names, np.uint8), records=np.frombuffer(index.records, np.uint8)
            )
        os.replace(f"{entry}.part", f"{entry}.npz")
