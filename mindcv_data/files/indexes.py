"""Keeps what took a pass over a large file, such as its list of members, in the cache folder."""

import contextlib
import os
import uuid
import warnings
import zipfile
from collections.abc import Callable

import xxhash

from ..base.errors import DataWarning, printable
from . import locks
from .waits import waiting_for

FOLDER_NAME = "mindcv_data-indexes-v2"
Parts = dict[str, bytes]

_STATE = "state"


def kept_index(
    cache_folder: str, key: object, state: object, build: Callable[[], Parts], title: str, background: bool = False
) -> Parts:
    """What `build` gives, which one process of a node runs while the others wait. A new `state` replaces the entry."""
    entry = os.path.join(cache_folder, FOLDER_NAME, xxhash.xxh3_128_hexdigest(ascii(key).encode()))
    mark = ascii(state).encode()
    if parts := _load(entry, mark):
        return parts
    with contextlib.ExitStack() as held:
        try:
            wait = held.enter_context(waiting_for(title, background))
            held.enter_context(locks.heartbeat(held.enter_context(locks.locked(f"{entry}.lock", wait))))
        except OSError as error:
            _warn(cache_folder, error)
            return build()
        if parts := _load(entry, mark):
            return parts
        parts = build()
        try:
            _save(entry, parts | {_STATE: mark})  # last, so that a cut list of parts lacks it
        except OSError as error:
            _warn(cache_folder, error)
        return parts


def _warn(cache_folder: str, error: OSError) -> None:
    message = f"cannot keep indexes in {cache_folder}: {error.strerror}. Change cache_dir to open this data faster."
    warnings.warn(printable(message), DataWarning, stacklevel=1)


def _load(entry: str, mark: bytes) -> Parts | None:
    """None if it is absent, stale or damaged, which a zip's checksums show."""
    faults = (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile)
    with contextlib.suppress(*faults), zipfile.ZipFile(f"{entry}.zip") as stored:
        if stored.read(_STATE) == mark:
            return {name: stored.read(name) for name in stored.namelist() if name != _STATE}
    return None


def _save(entry: str, parts: Parts) -> None:
    draft = f"{entry}.{uuid.uuid4().hex}.part"
    try:
        with zipfile.ZipFile(draft, "w") as stored:
            for name, data in parts.items():
                stored.writestr(name, data)
        os.replace(draft, f"{entry}.zip")
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)
