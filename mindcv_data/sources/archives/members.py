"""Where each member of a zip or a tar lies, and its bytes from there."""

import os
import posixpath
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO

import imagecodecs
import numpy as np

from ...errors import CorruptDataError, UnreadableImageError

MOST_MEMBER_BYTES = 2**30
TAR, STORED, DEFLATED, FOLDER, BROKEN_LINK = range(5)
# Its kind, where its header starts, its stored and its full size, and the CRC of its data (zip) or header (tar).
RECORD = struct.Struct("<BqqqI")

_ZIP_KINDS = {zipfile.ZIP_STORED: STORED, zipfile.ZIP_DEFLATED: DEFLATED}
_ZIP_HEADER = struct.Struct("<4s22xHH")
_USUAL_ZIP_HEADER_BYTES = 400  # with its name, so that one read nearly always gets all
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1
_BLOCK = tarfile.BLOCKSIZE
_MOST_TAR_PADDING, _MOST_LINKS = 2**22, 8
_FAULTS = (
    *(tarfile.TarError, zipfile.BadZipFile, struct.error, OSError, EOFError, ValueError, IndexError),
    *(NotImplementedError, OverflowError, MemoryError, RecursionError),  # from sizes and versions that are nonsense
)


def list_members(file: BinaryIO, path: str, on_progress: Callable[[int], object]) -> dict[str, bytes]:
    """Each member's RECORD by name. A folder's name ends in a slash, and a tar within a tar is listed as a folder too.

    Of two members with one name the later counts, as when they are unpacked.
    """
    members: dict[str, bytes] = {}
    name, is_zip = None, path.lower().endswith(".zip")
    try:
        found = _zip_members(file, path) if is_zip else _tar_members(file, 0, file.seek(0, os.SEEK_END), "", members)
        for name, record in found:
            members[name] = record
            on_progress(RECORD.unpack(record)[1])
    except CorruptDataError:
        raise
    except _FAULTS as error:
        where = "" if name is None else f" at or after its member {name}"
        why = "its list of members cannot be read" if is_zip else "its next header or data cannot be read"
        raise CorruptDataError(
            f"{path} is cut short or damaged{where}: {why} ({str(error) or type(error).__name__}). Copy it again."
        ) from None
    members.pop("/", None)
    return members


def _tidy(name: str) -> str:
    return "/".join(part for part in name.partition("\0")[0].split("/") if part not in ("", "."))


def _refuse(path: str, name: str, what: str) -> CorruptDataError:
    return CorruptDataError(f"{path} cannot be read in place, as its member {name} is {what}. Unpack it.")


def _zip_members(file: BinaryIO, path: str) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            # Most tools store the file system's own bytes without saying so, and `unzip` writes them back.
            name = info.orig_filename
            name = (name if info.flag_bits & _UTF8_NAME else os.fsdecode(name.encode("cp437"))).replace("\\", "/")
            if name.endswith("/"):
                yield _tidy(name) + "/", RECORD.pack(FOLDER, 0, 0, 0, 0)
                continue
            if info.flag_bits & _ENCRYPTED:
                raise _refuse(path, name, "encrypted")
            if info.compress_type not in _ZIP_KINDS:
                raise _refuse(path, name, f"compressed by method {info.compress_type}, and not by deflate")
            kind = BROKEN_LINK if stat.S_ISLNK(info.external_attr >> 16) else _ZIP_KINDS[info.compress_type]
            yield _tidy(name), RECORD.pack(kind, info.header_offset, info.compress_size, info.file_size, info.CRC)


def _tar_members(
    file: BinaryIO, start: int, end: int, prefix: str, listed: dict[str, bytes]
) -> Iterator[tuple[str, bytes]]:
    links = {}
    file.seek(start)
    with tarfile.open(fileobj=file, mode="r:") as archive:
        reached = start
        while info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # it would keep them all
            name, header_at = prefix + _tidy(info.name), info.offset_data - _BLOCK
            if info.size < 0 or info.issparse():
                raise ValueError(f"{name} is sparse or has no size")
            if info.isdir():
                yield name + "/", RECORD.pack(FOLDER, header_at, 0, 0, 0)
            elif info.isreg():
                check = zlib.crc32(os.pread(file.fileno(), _BLOCK, header_at))
                yield name, RECORD.pack(TAR, header_at, info.size, info.size, check)
                if not prefix and name.lower().endswith(".tar") and not posixpath.basename(name).startswith("."):
                    yield from _tar_members(file, info.offset_data, info.offset_data + info.size, name + "/", listed)
            elif info.issym() or info.islnk():
                folder = posixpath.dirname(name) if info.issym() else prefix
                links[name] = posixpath.normpath(posixpath.join(folder, info.linkname))
                yield name, RECORD.pack(BROKEN_LINK, header_at, 0, 0, 0)
            reached = archive.offset
            if reached > end:
                raise EOFError("the file ends within that member")
    # tarfile takes a damaged header, or none, for the end.
    if not _BLOCK <= end - reached <= _MOST_TAR_PADDING or os.pread(file.fileno(), end - reached, reached).strip(b"\0"):
        raise EOFError(f"byte {reached:,} starts neither a member nor the end")
    for name, target in links.items():
        for _ in range(_MOST_LINKS):
            target = links.get(target, target)
        if target in listed:
            yield name, listed[target]


def read_member(descriptor: int, kind: int, at: int, stored: int, size: int, check: int) -> np.ndarray:
    if kind >= FOLDER:
        raise UnreadableImageError("it is a link that cannot be followed in the archive. Unpack the archive")
    if size > MOST_MEMBER_BYTES or stored > MOST_MEMBER_BYTES:
        raise UnreadableImageError(f"it has {max(size, stored):,} bytes, over the limit of 1 GiB for a member")
    if kind == TAR:
        data = os.pread(descriptor, _BLOCK + size, at)
        if len(data) < _BLOCK + size or zlib.crc32(data[:_BLOCK]) != check:
            raise CorruptDataError("it is not where it was")
        return np.frombuffer(data, np.uint8, size, _BLOCK)
    data = os.pread(descriptor, _USUAL_ZIP_HEADER_BYTES + stored, at)
    mark, name_bytes, extra_bytes = _ZIP_HEADER.unpack_from(data.ljust(_ZIP_HEADER.size))
    start = _ZIP_HEADER.size + name_bytes + extra_bytes
    if start > _USUAL_ZIP_HEADER_BYTES:
        data = os.pread(descriptor, start + stored, at)
    if mark != b"PK\3\4" or len(data) < start + stored:
        raise _damaged("its header or its data is missing")
    content = np.frombuffer(data, np.uint8, stored, start)
    if kind == DEFLATED and size:
        try:  # libdeflate is twice as fast as zlib, and never writes more than the stated size
            content = imagecodecs.deflate_decode(content, raw=True, out=np.empty(size, np.uint8))
        except imagecodecs.DeflateError:
            raise _damaged(f"it does not inflate to the {size:,} bytes that it states") from None
    content = content[:size]
    if len(content) != size or (size and imagecodecs.deflate_crc32(content) != check):
        raise _damaged("its checksum is wrong")
    return content


def _damaged(why: str) -> UnreadableImageError:
    return UnreadableImageError(f"the archive is damaged there: {why}. Copy the archive again")
