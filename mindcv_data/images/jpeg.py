"""The fast path for ordinary JPEG files: libjpeg-turbo, and no more rows or resolution than are needed."""

import struct
from typing import NamedTuple

import numpy as np
import simplejpeg

from ..errors import UnreadableImageError

_BASELINE, _PROGRESSIVE, _RESTARTS, _SCAN, _APP1 = (0xC0, 0xC1), 0xC2, 0xDD, 0xDA, 0xE1
_ORIENTATION_TAG = 0x0112
_SMOOTHED_ROWS = 4  # chroma is interpolated between rows, so the last few before a cut differ
_LOST_DATA = ("remature end", "bad Huffman code", "instead of RST")

_segment = struct.Struct(">BBH").unpack_from


class JpegHeader(NamedTuple):
    height: int
    width: int
    orientation: int
    height_at: int  # where the file states its height; 0 if it cannot be cut short


def read_header(data: memoryview) -> JpegHeader | None:
    """None for anything but an 8-bit grey or colour JPEG with a tidy header."""
    if data[:2] != b"\xff\xd8":
        return None
    at, orientation, frame, can_cut = 2, 0, 0, data[-2:] == b"\xff\xd9"
    try:
        while True:
            mark, kind, length = _segment(data, at)
            if mark != 0xFF or kind == 0xFF or length < 2:
                return None
            if kind == _SCAN:
                break
            if kind in _BASELINE or kind == _PROGRESSIVE:
                frame, can_cut = at + 4, can_cut and kind != _PROGRESSIVE
            elif kind == _RESTARTS:
                can_cut = can_cut and data[at + 4 : at + 6] == b"\0\0"
            elif kind == _APP1 and not orientation and data[at + 4 : at + 10] == b"Exif\0\0":
                orientation = _orientation(data[at + 10 : at + 2 + length])
            at += 2 + length
        bits, height, width, components = struct.unpack_from(">BHHB", data, frame)
    except struct.error:
        return None
    if not frame or bits != 8 or components not in (1, 3) or not height * width:
        return None
    return JpegHeader(height, width, orientation or 1, frame + 1 if can_cut else 0)


def _orientation(tiff: memoryview) -> int:
    # Pillow's EXIF reader would hold the GIL for a tenth of a photo's time.
    order = "<" if tiff[:2] == b"II" else ">"
    try:
        (first,) = struct.unpack_from(order + "I", tiff, 4)
        for entry in range(first + 2, first + 2 + 12 * struct.unpack_from(order + "H", tiff, first)[0], 12):
            tag, kind = struct.unpack_from(order + "HH", tiff, entry)
            if tag == _ORIENTATION_TAG:
                (value,) = struct.unpack_from(order + ("I" if kind == 4 else "H"), tiff, entry + 8)
                return value if 1 <= value <= 8 else 1
    except struct.error:
        pass
    return 1


def decode(data: np.ndarray, header: JpegHeader, rows: int, shrink: int) -> np.ndarray | None:
    """RGB pixels at 1/`shrink` of the size, right down to `rows` of them and arbitrary below.

    None means that the decoder complained of something harmless, which a more lenient one will pass over.
    """
    height, width = -(-header.height // shrink), -(-header.width // shrink)
    pixels = np.empty((height, width, 3), np.uint8)
    kept = rows + _SMOOTHED_ROWS
    if header.height_at and kept + 8 < height:
        # Told that the image ends here, the decoder stops here, and then complains of the bytes left over.
        cut = data.copy()
        struct.pack_into(">H", cut.data, header.height_at, kept * shrink)
        complaint = _decode_into(pixels[:kept], cut, shrink)
        if not complaint or complaint.endswith("extraneous bytes before marker 0xd9"):
            return pixels
    complaint = _decode_into(pixels, data, shrink)
    if any(words in complaint for words in _LOST_DATA):
        raise UnreadableImageError(complaint)
    return None if complaint else pixels


def _decode_into(pixels: np.ndarray, data: np.ndarray, shrink: int) -> str:
    height, width = pixels.shape[:2] if shrink > 1 else (0, 0)
    try:
        result = simplejpeg.decode_jpeg(data, "RGB", min_height=height, min_width=width, buffer=pixels)
    except ValueError as error:
        return str(error)
    return "" if result.shape == pixels.shape else "another size"
