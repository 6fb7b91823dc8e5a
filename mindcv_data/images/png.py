"""PNG. The decoder sees only the chunks that make pixels, so nothing odd in the others can stop it."""

import contextlib
import io
import re
import struct
import zlib
from collections.abc import Iterator

import cv2
import imagecodecs
import numpy as np
from PIL import Image, PngImagePlugin

from ..errors import UnreadableImageError
from .depth import ValueRange, to_bytes
from .limits import check_claim, check_memory
from .modes import Decoded, over_white, show
from .orientation import stated_orientation

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _RGB, _PALETTE = 0, 2, 3
_BANDS = {_GREY: 1, _RGB: 3, _PALETTE: 1, 4: 2, 6: 4}
_PASSES = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_NEEDED = re.compile(rb"PLTE|tRNS|IDAT|IEND")
_XMP, _RAW_EXIF = b"XML:com.adobe.xmp", b"Raw profile type exif"
_BEST_DEFLATE = 1032
_PIECE = 2**13
_MOST_SURPLUS = 2**20  # of data after the last row, no more is inflated


def read(data: bytes, value_range: ValueRange | None) -> Decoded:
    parts: dict[bytes, bytes] = {}
    texts: dict[bytes, tuple[bytes, bytes]] = {}
    pieces: list[bytes] = []
    failed, cut = set(), False
    for kind, body, checksum in _chunks(data):
        if kind == b"IDAT":
            pieces.append(body)
            cut = cut or len(checksum) < 4
        elif kind in (b"tEXt", b"zTXt", b"iTXt"):
            keyword, _, text = body.partition(b"\0")
            texts[keyword] = kind, text
            continue
        elif kind not in parts and (kind == b"eXIf" or (kind in (b"IHDR", b"PLTE", b"tRNS") and not pieces)):
            parts[kind] = body
        else:
            continue
        if len(checksum) == 4 and checksum != _checksum(kind, body):
            failed.add(kind)
    if len(parts.get(b"IHDR", b"")) < 13 or not pieces:
        raise UnreadableImageError("it ends before its pixels, or its PNG header is damaged")
    width, height, bits, colour, _, _, interlaced = struct.unpack_from(">IIBBBBB", parts[b"IHDR"])
    if colour not in _BANDS or bits not in (1, 2, 4, 8, 16) or (colour == _PALETTE and b"PLTE" not in parts):
        raise UnreadableImageError("its PNG header or palette is damaged")
    stream, depth = b"".join(pieces), bits * _BANDS[colour]
    check_claim(width, height, len(stream), _BEST_DEFLATE * 8 / depth)
    check_memory(
        width, height, 2 * len(stream) / (width * height) + (depth / 2 if bits == 16 else 3 if colour == _GREY else 8)
    )

    used = {b"IHDR": parts[b"IHDR"][:13]}
    if colour == _PALETTE:
        used[b"PLTE"] = parts[b"PLTE"][: min(768, len(parts[b"PLTE"]) // 3 * 3)]
    clear = parts.get(b"tRNS", b"")
    if clear and (colour == _PALETTE or (colour in (_GREY, _RGB) and len(clear) >= 2 * _BANDS[colour])):
        used[b"tRNS"] = clear[: 256 if colour == _PALETTE else 2 * _BANDS[colour]]

    size = _inflated_size(width, height, depth, interlaced)
    image = None if cut or bits == 16 or b"IDAT" in failed else _loaded(_file(used, stream))
    if image is not None:
        # Pillow leaves missing rows zero without an error, so any other last row proves that none is missing.
        if interlaced or not any(image.crop((0, height - 1, width, height)).tobytes()):
            _checked(stream, size, crc_failed=False)
        decoded = show(image)
    else:
        file = _file(used, _checked(stream, size, crc_failed=b"IDAT" in failed))
        if bits == 16 and colour != _GREY:
            decoded = _deep(file, value_range)
        else:
            decoded = show(PngImagePlugin.PngImageFile(io.BytesIO(file)), value_range)
    doubt = decoded.doubt
    if failed & used.keys():
        doubt = "its header or palette fails its checksum. Check how it looks, and save it again"
    return Decoded(decoded.pixels, doubt, _orientation(parts.get(b"eXIf", b""), texts))


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Each chunk's kind, body and checksum. After a wrong length, it goes on at the next chunk that pixels need."""
    at = last = len(_SIGNATURE)
    while at + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        end = at + 8 + length
        if kind == b"IEND":
            return
        if kind == b"IDAT" or (kind.isalpha() and end + 4 <= len(data)):
            yield kind, data[at + 8 : end], data[end : end + 4]
            last, at = end if kind == b"IDAT" else at + 8, end + 4
            if kind == b"IDAT" or data[at + 4 : at + 8].isalpha():
                continue
        if not (found := _NEEDED.search(data, last + 4)):
            return
        last, at = found.start(), found.start() - 4


def _file(used: dict[bytes, bytes], stream: bytes) -> bytes:
    parts = [_SIGNATURE]
    for kind, body in {**used, b"IDAT": stream, b"IEND": b""}.items():
        parts += struct.pack(">I4s", len(body), kind), body, _checksum(kind, body)
    return b"".join(parts)


def _checksum(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", imagecodecs.deflate_crc32(body, zlib.crc32(kind)) if body else zlib.crc32(kind))


def _loaded(file: bytes) -> Image.Image | None:
    image = PngImagePlugin.PngImageFile(io.BytesIO(file))
    try:
        image.load()
    except OSError:
        return None
    return image


def _inflated_size(width: int, height: int, depth: int, interlaced: int) -> int:
    passes = _PASSES if interlaced else [(0, 0, 1, 1)]
    sizes = [(len(range(left, width, across)), len(range(top, height, down))) for left, top, across, down in passes]
    return sum(rows * (1 + (columns * depth + 7) // 8) for columns, rows in sizes if columns)


def _checked(stream: bytes, size: int, crc_failed: bool) -> bytes:
    """The stream with a right header and checksum, if it holds `size` bytes. Either checksum may vouch for them."""
    inflater, adler, end = zlib.decompressobj(-zlib.MAX_WBITS), 1, 2
    while end < len(stream) and not inflater.eof and size > -_MOST_SURPLUS:
        piece = inflater.decompress(stream[end : end + _PIECE])
        size, adler, end = size - len(piece), zlib.adler32(piece, adler), min(end + _PIECE, len(stream))
    if size > 0:
        raise UnreadableImageError("some of its pixels are missing (its data ends too soon)")
    end, checksum = end - len(inflater.unused_data), struct.pack(">I", adler)
    if crc_failed and stream[end : end + 4] != checksum:
        raise UnreadableImageError("its pixels are damaged (they fail both their checksums)")
    return b"\x78\x9c" + stream[2:end] + checksum


def _deep(file: bytes, value_range: ValueRange | None) -> Decoded:
    """Pillow keeps only the high byte of 16-bit colour."""
    values = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise UnreadableImageError("its pixels are damaged")
    pixels, doubt = to_bytes(values[:, :, 2::-1], value_range, 65535)
    if values.shape[2] == 4:
        pixels = over_white(pixels, (values[:, :, 3:] >> 8).astype(np.uint8))
    return Decoded(np.ascontiguousarray(pixels), doubt)


def _orientation(exif: bytes, texts: dict[bytes, tuple[bytes, bytes]]) -> int:
    xmp = b""
    with contextlib.suppress(KeyError, IndexError, ValueError, zlib.error):
        exif = exif or bytes.fromhex(_text(*texts[_RAW_EXIF]).split(b"\n", 3)[3].decode())  # ImageMagick's way
    with contextlib.suppress(KeyError, IndexError, zlib.error):
        xmp = _text(*texts[_XMP])
    return stated_orientation(exif, xmp)


def _text(kind: bytes, body: bytes) -> bytes:
    if kind == b"tEXt":
        return body
    compressed, text = (True, body[1:]) if kind == b"zTXt" else (body[0], body[2:].split(b"\0", 2)[2])
    return zlib.decompressobj().decompress(text, 2**20) if compressed else text
