"""A PNG's chunks and rows. Pillow says what they mean, and decodes any file that `decode_rows` leaves to it."""

import math
import struct
import zlib
from typing import NamedTuple

import imagecodecs
import numpy as np

from .. import kernel
from ..base.errors import UnreadableImageError
from .limits import MISSING_PIXELS

RAW_EXIF = "Raw profile type exif"  # as ImageMagick writes it

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_END = b"\0\0\0\0IEND\xaeB`\x82"
_NO_PIXELS = b"\0\0\0\0IDAT5\xaf\x06\x1e"
_USED_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"IDAT")
_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_ORIENTATION_KEYS = (b"XML:com.adobe.xmp\0", RAW_EXIF.encode() + b"\0")
_KEY_END = 88
_HEADER_AT = 16
_BITS_AT = 24
_BANDS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
# Each pass's first column and row, and its steps across and down.
_PASSES = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_INFLATED_AT_ONCE = 2**13


class Chunks(NamedTuple):
    """The chunks of a PNG that we use, each of which has passed its checksum."""

    head: bytes  # the signature, and the chunks that are not pixels
    pixel_chunks: list[memoryview]
    is_tidy: bool  # whether it starts with its header, and has no second one

    def file(self) -> bytes:
        """A PNG that has only these."""
        return b"".join([self.head, *self.pixel_chunks, _END])

    def file_size(self) -> int:
        return sum(map(len, [self.head, *self.pixel_chunks, _END]))

    def without_pixels(self) -> bytes:
        """A PNG that is good for all but its pixels, and costs no copy of them."""
        return self.head + _NO_PIXELS + _END

    def stream(self) -> list[memoryview]:
        """The pieces of the compressed rows."""
        return [chunk[8:-4] for chunk in self.pixel_chunks]


class _Header(NamedTuple):
    """What a PNG's first chunk says about its rows."""

    width: int
    height: int
    bits: int  # of a sample
    colour_type: int
    interlaced: int

    @classmethod
    def of(cls, file: bytes) -> "_Header":
        return cls(*struct.unpack_from(">IIBB2xB", file, _HEADER_AT))

    def bytes_for(self, pixels: int) -> int:
        return math.ceil(pixels * self.bits * _BANDS[self.colour_type] / 8)


def is_deep(file: bytes) -> bool:
    """Whether a file has 16 bits a sample."""
    return file[_BITS_AT : _BITS_AT + 1] == b"\x10"


def read_chunks(data: bytes | memoryview, with_pixels: bool = True) -> Chunks:
    """Checks the chunks that we use, and drops the others.

    Pillow refuses a file for a large comment or profile, and does not test the checksum of the pixels.
    Without those, the result is only good for the size and the orientation.
    """
    view = memoryview(data)
    before_pixels: list[memoryview] = []
    pixel_chunks: list[memoryview] = []
    at = len(_SIGNATURE)
    while at + 8 <= len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        if name == b"IEND":
            break
        chunk = view[at : at + length + 12]
        if name == b"IDAT" and not with_pixels:
            pixel_chunks = [memoryview(_NO_PIXELS)]
        elif name in _USED_CHUNKS or (name in _TEXTS and bytes(chunk[8:_KEY_END]).startswith(_ORIENTATION_KEYS)):
            if len(chunk) < length + 12:
                raise UnreadableImageError(MISSING_PIXELS)
            if imagecodecs.deflate_crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:], "big"):
                raise UnreadableImageError(f"it is damaged (its {name.decode()} chunk fails its checksum)")
            chunks = pixel_chunks if name == b"IDAT" else before_pixels
            chunks.append(chunk)
        at += length + 12
    if not pixel_chunks:
        raise UnreadableImageError(MISSING_PIXELS)
    headers_at = [place for place, chunk in enumerate(before_pixels) if chunk[4:8] == b"IHDR"]
    return Chunks(b"".join([_SIGNATURE, *before_pixels]), pixel_chunks, is_tidy=headers_at == [0])


def decode_rows(chunks: Chunks) -> np.ndarray | None:
    """The rows of a file whose header Pillow has accepted, as height x bytes. The work is done without the GIL.

    None leaves the file to Pillow: there is no kernel, the file is interlaced, or something in it is odd.
    """
    if not chunks.is_tidy:
        return None
    header = _Header.of(chunks.head)
    height = header.height
    if header.interlaced or not kernel.takes(height, header.width):
        return None
    row_bytes = header.bytes_for(header.width)
    rows = np.empty(height * (1 + row_bytes), np.uint8)  # each starts with the number of its filter
    try:
        inflated = imagecodecs.deflate_decode(b"".join(chunks.stream()), out=rows)
    except imagecodecs.DeflateError:
        return None
    if len(inflated) != len(rows):
        return None
    if not kernel.native.unfilter(rows.reshape(height, -1), header.bytes_for(1)):
        return None
    return rows[: height * row_bytes].reshape(height, row_bytes)


def check_rows(chunks: Chunks) -> None:
    """Refuses a file whose stream ends before its last row."""
    header = _Header.of(chunks.head)
    passes = _PASSES if header.interlaced else [(0, 0, 1, 1)]
    needed = 0
    for left, top, across, down in passes:
        if columns := len(range(left, header.width, across)):
            row_bytes = 1 + header.bytes_for(columns)
            needed += row_bytes * len(range(top, header.height, down))
    inflater = zlib.decompressobj()
    for piece in chunks.stream():
        for start in range(0, len(piece), _INFLATED_AT_ONCE):
            needed -= len(inflater.decompress(piece[start : start + _INFLATED_AT_ONCE]))
            if needed <= 0:
                return
    raise UnreadableImageError(MISSING_PIXELS)
