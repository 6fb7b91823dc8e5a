"""Where each member of a zip lies, and its bytes from there."""

import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import imagecodecs
import inflate64
import numpy as np

from ...base.errors import CorruptDataError, UnreadableImageError
from ..base import FormatError
from ..text import codec_of, wrong_encoding

DEFLATE64 = 9  # which Windows writes in large zips
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, DEFLATE64)
_HEADER = struct.Struct("<4s22xHH")
_USUAL_HEADER_BYTES = 400  # with its name, so that one read nearly always gets all
_UTF8_NAME = 0x800
_ENCRYPTED = 0x1
_UNICODE_PATH = 0x7075
_FAULTS = (zipfile.BadZipFile, struct.error, OSError, EOFError, ValueError, NotImplementedError, OverflowError)


class ZipMember(NamedTuple):
    """A file, a link, or a folder, whose name ends in a slash."""

    name: str
    is_link: bool
    info: zipfile.ZipInfo


def zip_members(file: BinaryIO, path: str, encoding: str | None) -> Iterator[ZipMember]:
    try:
        with zipfile.ZipFile(file) as archive:
            infos = archive.infolist()
    except _FAULTS as error:
        raise FormatError(f"it is cut short or damaged: its list of members cannot be read ({error})") from None
    for info in infos:
        name = _name(info, path, encoding).replace("\\", "/")
        if not name.endswith("/"):
            _require_readable(info, path, name)
        yield ZipMember(name, stat.S_ISLNK(info.external_attr >> 16), info)


def _require_readable(info: zipfile.ZipInfo, path: str, name: str) -> None:
    if info.flag_bits & _ENCRYPTED:
        why = "encrypted"
    elif info.compress_type not in _METHODS:
        why = f"compressed by method {info.compress_type}, and not by deflate"
    else:
        return
    raise CorruptDataError(f"{path} cannot be read in place, as its member {name} is {why}. Unpack it.")


def _name(info: zipfile.ZipInfo, path: str, encoding: str | None) -> str:
    if info.flag_bits & _UTF8_NAME or info.orig_filename.isascii():
        return info.orig_filename
    stored = info.orig_filename.encode("cp437")  # as zipfile decoded it
    codec, errors = codec_of(encoding)
    # An error handler asks for the stored bytes themselves.
    if errors == "strict" and (stated := _unicode_path(info.extra, stored)):
        return stated
    try:
        return stored.decode(codec, errors)
    except UnicodeError:
        raise wrong_encoding(f"the name {stored!r} in {path}", encoding) from None


def _unicode_path(extra: bytes, stored: bytes) -> str | None:
    """Info-ZIP's field, which counts only while its checksum is that of the stored name."""
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and extra[4:9] == struct.pack("<BI", 1, zlib.crc32(stored)):
            return extra[9 : 4 + size].decode(errors="replace")
        extra = extra[4 + size :]
    return None


def read_zip_member(descriptor: int, method: int, offset: int, stored: int, size: int, checksum: int) -> np.ndarray:
    data = os.pread(descriptor, _USUAL_HEADER_BYTES + stored, offset)
    mark, name_bytes, extra_bytes = _HEADER.unpack_from(data.ljust(_HEADER.size))
    start = _HEADER.size + name_bytes + extra_bytes
    if start > _USUAL_HEADER_BYTES:
        data = os.pread(descriptor, start + stored, offset)
    if mark != b"PK\3\4" or len(data) < start + stored:
        raise _damaged("its header or its data is missing")
    content = np.frombuffer(data, np.uint8, stored, start)
    if size and method != zipfile.ZIP_STORED:
        content = _inflated(content, method, size)
    content = content[:size]
    if len(content) != size or (size and imagecodecs.deflate_crc32(content) != checksum):
        raise _damaged("its checksum is wrong")
    return content


def _inflated(content: np.ndarray, method: int, size: int) -> np.ndarray:
    try:
        if method == DEFLATE64:
            return _inflated64(content, size)
        # libdeflate is twice as fast as zlib, and never writes more than the stated size.
        return imagecodecs.deflate_decode(content, raw=True, out=np.empty(size, np.uint8))
    except (imagecodecs.DeflateError, ValueError):
        raise _damaged(f"it does not inflate to the {size:,} bytes that it states") from None


def _inflated64(content: np.ndarray, size: int) -> np.ndarray:
    inflater = inflate64.Inflater()
    result = bytearray()
    piece = 2**12  # which cannot inflate to more than about 100 MB
    for start in range(0, len(content), piece):
        result += inflater.inflate(content[start : start + piece].tobytes())
        if len(result) > size:
            raise ValueError("it is longer than stated")
    return np.frombuffer(result, np.uint8)


def _damaged(why: str) -> UnreadableImageError:
    return UnreadableImageError(f"the archive is damaged there: {why}. Copy the archive again")
