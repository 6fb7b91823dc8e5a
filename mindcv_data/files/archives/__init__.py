"""zip and tar files, read in place."""

import re
from typing import NamedTuple

_COMPRESSED = r"tar\.gz|tgz|tar\.bz2|tbz2|tar\.xz|txz"
# Matches at the end of each part of a path that is named like an archive.
ARCHIVE_SUFFIX = re.compile(rf"(?<=[^/])\.(?:zip|tar|{_COMPRESSED})(?=/|\Z)", re.IGNORECASE)


def archive_stem(name: str) -> str | None:
    """A file's name without its suffix, if that is an archive's."""
    match = ARCHIVE_SUFFIX.search(name)
    return name[: match.start()] if match else None


def is_named_compressed(name: str) -> bool:
    return not name.lower().endswith((".zip", ".tar"))


class ArchiveOptions(NamedTuple):
    """How archives are opened."""

    cache_folder: str
    inflate: bool = False  # whether a compressed tar is allowed
    encoding: str | None = None  # of the members' names, where the archive does not state it
