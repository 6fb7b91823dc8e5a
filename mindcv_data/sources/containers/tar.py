"""The files in a tar. Remote ones are listed anew in each epoch, for which `tarfile` is several times too slow."""

import posixpath
import re
import zlib
from collections.abc import Iterator

from ...storage.blocks import FormatError
from ...storage.locations import Span
from .contents import Window

_BLOCK = 512
_ZEROS = bytes(_BLOCK)
_MOST_HEADER_BYTES, _MOST_PADDING = 2**20, 2**24
_PAX_RECORD = re.compile(rb"(\d{1,9}) ([^=\n]*)=")
_ADLER_MODULUS = 65521


def members(read: Window) -> Iterator[tuple[str, Span | None]]:
    """Each file's name and bytes. A link has those of its target, or None if that is not an earlier member."""
    at, name, zeros = 0, "", 0
    extended: dict[bytes, bytes] = {}
    seen: dict[str, Span | None] = {}
    while at + _BLOCK <= read.size:
        header, at = read(at, _BLOCK), at + _BLOCK
        if header == _ZEROS:  # the end, unless tars were joined
            if (zeros := zeros + _BLOCK) > _MOST_PADDING:
                raise FormatError(f"it holds only zeros {_after(name)}, as an unfinished download does")
            continue
        try:
            size, kind, zeros = _checked_size(header), header[156:157], 0
            if kind in b"xLK":
                extended |= _extension(kind, read, at, size)
            elif kind != b"g":
                size = int(extended.get(b"size", size))
        except ValueError:
            raise FormatError(f"it has no valid tar header at byte {at - _BLOCK:,}, {_after(name)}") from None
        if kind not in b"xLKg":
            prefix = header[345:500].partition(b"\0")[0] if header[257:263] == b"ustar\0" else b""
            name = _text(extended.get(b"path") or (prefix and prefix + b"/") + header[:100])
            size = 0 if kind in b"123456" else size
            if size < 0 or at + size > read.size:
                raise FormatError(f"it is cut short in the member {name!r}")
            if kind == b"S" or b"GNU.sparse.major" in extended or b"GNU.sparse.size" in extended:
                raise FormatError(f"its member {name!r} is sparse, which cannot be read in place")
            if kind in b"12":
                target = _text(extended.get(b"linkpath") or header[157:257])
                target = posixpath.normpath(posixpath.join(posixpath.dirname(name), target)) if kind == b"2" else target
                seen[name] = seen.get(target)
                yield name, seen[name]
            elif kind in b"07\0" and not name.endswith("/"):
                seen[name] = at, size
                yield name, seen[name]
            extended = {}
        at += size + -size % _BLOCK
    if not zeros:
        raise FormatError(f"it is cut short {_after(name)}")


def _after(name: str) -> str:
    return f"after the member {name!r}" if name else "before any member"


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="surrogateescape").removeprefix("./")


def _number(field: bytes) -> int:
    return int.from_bytes(field[1:], "big") if field[0] == 0x80 else int(field.strip(b" \0") or b"0", 8)


def _checked_size(header: bytes) -> int:
    # Adler's lower half is the sum of the bytes and 1. The checksum's own field counts as eight spaces.
    total = (zlib.adler32(header) & 0xFFFF) - 1 - sum(header[148:156]) + 8 * ord(" ")
    size = _number(header[124:136])
    if (total - _number(header[148:156])) % _ADLER_MODULUS or size < 0:
        raise ValueError
    return size


def _extension(kind: bytes, read: Window, start: int, size: int) -> dict[bytes, bytes]:
    """What a pax or GNU header says of the next member."""
    if size > _MOST_HEADER_BYTES or start + size > read.size:
        raise ValueError
    data, found, at = read(start, size), {}, 0
    if kind != b"x":
        return {b"path" if kind == b"L" else b"linkpath": data}
    while at < size:
        match = _PAX_RECORD.match(data, at)
        if not match or not match.end() < (at := at + int(match[1])) <= size:
            raise ValueError
        found[match[2]] = data[match.end() : at - 1]
    return found
