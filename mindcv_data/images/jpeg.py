"""The fast path for ordinary JPEG files: libjpeg-turbo, and no more rows or resolution than are needed."""

import struct
from typing import NamedTuple

import numpy as np
import simplejpeg

from ..errors import UnreadableImageError
from .jpeg_layout import has_all_scans, read_layout
from .limits import is_out_of_memory
from .orientation import exif_orientation

_BASELINE, _PROGRESSIVE, _RESTARTS, _SCAN, _APP1 = (0xC0, 0xC1), 0xC2, 0xDD, 0xDA, 0xE1
_SMOOTHED_ROWS = 4  # chroma is interpolated between rows, so the last few before a cut differ
_LOST_DATA = ("premature end of data", "bad Huffman code", "instead of RST")

_segment = struct.Struct(">BBH").unpack_from


class JpegHeader(NamedTuple):
    height: int
    width: int
    orientation: int
    height_at: int  # where the file states its height; 0 if it cannot be cut short
    several_scans: bool = False
    scans_in_doubt: bool = False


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
                frame = at + 4
            elif kind == _RESTARTS:
                can_cut = can_cut and data[at + 4 : at + 6] == b"\0\0"
            elif kind == _APP1 and not orientation and data[at + 4 : at + 10] == b"Exif\0\0":
                orientation = exif_orientation(data[at + 10 : at + 2 + length])
            at += 2 + length
        bits, height, width, components = struct.unpack_from(">BHHB", data, frame)
        several_scans = data[frame - 3] == _PROGRESSIVE or data[at + 4] < components
    except (struct.error, IndexError):
        return None
    if not frame or bits != 8 or components not in (1, 3) or not height * width:
        return None
    if several_scans:
        return JpegHeader(height, width, orientation or 1, 0, True, not has_all_scans(data[at:], components))
    return JpegHeader(height, width, orientation or 1, frame + 1 if can_cut else 0)


def decode(data: np.ndarray, header: JpegHeader, rows: int, shrink: int) -> np.ndarray | None:
    """RGB pixels at 1/`shrink` of the size, right down to `rows` of them and arbitrary below.

    None means that the decoder complained of something that may be harmless, which `odd_jpeg` looks into.
    """
    height, width = -(-header.height // shrink), -(-header.width // shrink)
    pixels = np.empty((height, width, 3), np.uint8)
    if header.scans_in_doubt:  # the decoder does not notice when whole scans are missing
        data = np.frombuffer(read_layout(data.tobytes()).tidy(), np.uint8)
    kept = rows + _SMOOTHED_ROWS
    if header.height_at and kept + 8 < height:
        # Told that the image ends here, the decoder stops here, and then complains of the bytes left over.
        cut = data.copy()
        struct.pack_into(">H", cut.data, header.height_at, kept * shrink)
        complaint = decode_into(pixels[:kept], cut, shrink)
        if not complaint or complaint.endswith("extraneous bytes before marker 0xd9"):
            return pixels
    complaint = decode_into(pixels, data, shrink)
    refuse_lost_data(complaint)
    return None if complaint else pixels


def refuse_lost_data(complaint: str) -> None:
    if any(words in complaint for words in _LOST_DATA):
        raise UnreadableImageError(f"some of its pixels are missing or damaged ({complaint})")


def decode_into(pixels: np.ndarray, data: np.ndarray | bytes, shrink: int, strict: bool = True) -> str:
    """Returns the decoder's first complaint, which hides any later ones."""
    height, width = pixels.shape[:2] if shrink > 1 else (0, 0)
    colours = "RGB" if pixels.shape[2] == 3 else "CMYK"
    try:
        result = simplejpeg.decode_jpeg(data, colours, min_height=height, min_width=width, buffer=pixels, strict=strict)
    except ValueError as error:
        if is_out_of_memory(error):
            raise MemoryError from None
        return str(error)
    return "" if result.shape == pixels.shape else "another size"
