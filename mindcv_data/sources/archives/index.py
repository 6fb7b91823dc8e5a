"""An archive's members in the order of their names, kept in the cache folder where listing them is slow."""

import os
from typing import BinaryIO, NamedTuple

from ...bars import progress_bar
from ..indexes import Parts, kept_index
from ..texts import SEPARATOR, Texts
from .members import list_members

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
    def build() -> Parts:
        names, records = build_index(file, path)
        return {"names": SEPARATOR.join(names.joined).encode("utf-8", "surrogatepass"), "records": records}

    status = os.fstat(file.fileno())
    if status.st_size < LEAST_CACHED_BYTES:
        return build_index(file, path)
    title = f"the list of the members of {path}"
    parts = kept_index(cache_folder, os.path.realpath(path), stamp_of(status), build, title)
    names = parts["names"].decode("utf-8", "surrogatepass")
    return Index(Texts(names.split(SEPARATOR) if names else ()), parts["records"])
