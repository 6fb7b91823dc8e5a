"""An archive's members in the order of their names, kept in the cache folder where listing them is slow."""

import os
import posixpath
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from ...base.bars import progress_bar
from ...base.errors import CorruptDataError
from ..base import FormatError
from ..changes import stamp_of
from ..indexes import Parts, kept_index
from ..texts import SEPARATOR, Texts
from . import ArchiveOptions
from .tars import tar_members, tidy_name
from .zips import zip_members

LEAST_CACHED_BYTES = 2**23  # a smaller archive is listed in a moment

# A member's kind, its offset, its stored and its full size, and its checksum. In a zip the kind is the method.
RECORD = struct.Struct("<BqqqI")
IN_TAR = 253
FOLDER = 254
BROKEN_LINK = 255


class Index(NamedTuple):
    """The sorted names, in which a folder's ends in a slash, and a RECORD for each."""

    names: Texts
    records: bytes


def build_index(file: BinaryIO, path: str, encoding: str | None) -> Index:
    """Of two members with one name the later counts, as when they are unpacked."""
    size = os.fstat(file.fileno()).st_size
    is_zip = path.lower().endswith(".zip")
    if is_zip:
        found = _zip_records(file, path, encoding)
    else:
        found = _tar_records(file, 0, size, encoding)
    records = {}
    with progress_bar(f"listing {os.path.basename(path)}", size, "B") as bar:
        try:
            for name, record in found:
                records[name] = record
                bar.update(max(RECORD.unpack(record)[1] - bar.n, 0))
        except (FormatError, OSError, struct.error) as error:
            raise CorruptDataError(f"cannot use {path}: {error}. Copy it again.") from None
    records.pop("/", None)
    names = sorted(records)
    return Index(Texts(names), b"".join(records[name] for name in names))


def _zip_records(file: BinaryIO, path: str, encoding: str | None) -> Iterator[tuple[str, bytes]]:
    for name, is_link, info in zip_members(file, path, encoding):
        if name.endswith("/"):
            yield tidy_name(name) + "/", RECORD.pack(FOLDER, 0, 0, 0, 0)
            continue
        kind = BROKEN_LINK if is_link else info.compress_type
        yield tidy_name(name), RECORD.pack(kind, info.header_offset, info.compress_size, info.file_size, info.CRC)


def _tar_records(file: BinaryIO, start: int, end: int, encoding: str | None) -> Iterator[tuple[str, bytes]]:
    """A tar within the outer tar is listed as a folder too."""
    for name, kind, span in tar_members(file, start, end, encoding):
        if kind == "folder":
            yield name + "/", RECORD.pack(FOLDER, 0, 0, 0, 0)
        elif span is None:
            yield name, RECORD.pack(BROKEN_LINK, 0, 0, 0, 0)
        else:
            offset, size = span
            yield name, RECORD.pack(IN_TAR, offset, size, size, 0)
            if start == 0 and name.lower().endswith(".tar") and not posixpath.basename(name).startswith("."):
                for inner, record in _tar_records(file, offset, offset + size, encoding):
                    yield f"{name}/{inner}", record


def cached_index(file: BinaryIO, path: str, options: ArchiveOptions) -> Index:
    def build() -> Parts:
        names, records = build_index(file, path, options.encoding)
        return {"names": SEPARATOR.join(names.joined).encode("utf-8", "surrogatepass"), "records": records}

    status = os.fstat(file.fileno())
    if status.st_size < LEAST_CACHED_BYTES:
        return build_index(file, path, options.encoding)
    key = os.path.realpath(path), options.encoding
    parts = kept_index(options.cache_folder, key, stamp_of(status), build, f"the list of the members of {path}")
    names = parts["names"].decode("utf-8", "surrogatepass")
    return Index(Texts(names.split(SEPARATOR) if names else ()), parts["records"])
