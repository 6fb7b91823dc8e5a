"""JPEG, by libjpeg-turbo, for files that the kernel does not take."""

import functools
import io
import re
import struct
from typing import NamedTuple

import numpy as np
from PIL import JpegImagePlugin

from .. import kernel
from .jpeg_damage import USUAL_SCANS, checked_layout, decode_into, has_stray_zeros, room_for
from .jpeg_layout import EXIF, LOSSLESS, PROGRESSIVE, SCAN, START_MARKER, check_size
from .limits import SMALL_PIXELS
from .modes import EXIF_START, Decoded, exif_orientation, stated_orientation, visible_pixels

_USUAL_FRAMES = (0xC0, 0xC1, 0xC2)
_SCAN_HEADER = re.compile(rb"\xff\xda\0(?:\x08\x01..|\x0a\x02....|\x0c\x03......)...", re.DOTALL)

_read_segment = struct.Struct(">BBH").unpack_from


class JpegHeader(NamedTuple):
    """What is known of an ordinary JPEG before it is decoded."""

    height: int
    width: int
    orientation: int
    scan_at: int
    several_scans: bool
    components: int


def read_size(data: np.ndarray) -> tuple[int, int, int, bool] | None:
    """An ordinary JPEG's stored height and width, its orientation, and whether the kernel may try to decode it.

    Refuses a size that the file cannot hold.
    """
    found = None if kernel.absence else kernel.native.header(data)  # it holds the GIL a tenth as long as Python
    if found:
        height, width, exif_start, exif_end, is_covered = found
        if height * width <= SMALL_PIXELS:
            orientation = exif_orientation(data.data[exif_start:exif_end]) if exif_end else 1
            return height, width, orientation, is_covered
    header = read_header(data.data)
    if header is None:
        return None
    if header.height * header.width > SMALL_PIXELS:
        check_size(header.width, header.height, len(data), header.several_scans)
    return header.height, header.width, header.orientation, bool(found and is_covered)


def read_header(data: memoryview) -> JpegHeader | None:
    """None for anything but an 8-bit grey or colour JPEG with a tidy header."""
    if data[:2] != START_MARKER:
        return None
    at = 2
    frame = 0
    orientation = 0
    try:
        while True:
            mark, kind, length = _read_segment(data, at)
            if mark != 0xFF or kind == 0xFF or length < 2:
                return None
            if kind == SCAN:
                break
            if kind in _USUAL_FRAMES:
                frame = at + 4
            elif kind == EXIF and not orientation and data[at + 4 : at + 10] == EXIF_START:
                orientation = exif_orientation(data[at + 10 : at + 2 + length])
            at += 2 + length
        bits, height, width, components = struct.unpack_from(">BHHB", data, frame)
        several_scans = data[frame - 3] in PROGRESSIVE or data[at + 4] < components
    except (struct.error, IndexError):
        return None
    if not frame or bits != 8 or components not in (1, 3) or not height * width:
        return None
    return JpegHeader(height, width, orientation or 1, at, several_scans, components)


def _has_all_scans(data: memoryview, components: int) -> bool:
    """A quick yes for a tidy file, from its first scan on. After a no, `read_layout` decides."""
    headers = _SCAN_HEADER.findall(data)
    return len(headers) <= USUAL_SCANS and _finish_all_once(tuple(headers), components)


@functools.lru_cache(256)  # encoders have few plans
def _finish_all_once(headers: tuple[bytes, ...], components: int) -> bool:
    finished = []
    for header in headers:
        first, last, precision = header[-3:]
        if not precision & 15:
            finished += [(name, coefficient) for name in header[5:-3:2] for coefficient in range(first, last + 1)]
    return len(finished) == len(set(finished)) == 64 * components


def decode(data: np.ndarray, shrink: int) -> np.ndarray | None:
    """RGB pixels at 1/`shrink` of the size.

    None means that something is odd, and `read` decides whether that was harmless.
    """
    header = read_header(data.data)
    if header is None:
        return None
    if header.several_scans and not _has_all_scans(data.data[header.scan_at :], header.components):
        return None  # the decoder does not notice when whole scans are missing
    if has_stray_zeros(data.tobytes()):
        return None
    pixels = room_for(header.height, header.width, shrink)
    if decode_into(pixels, data, shrink):
        return pixels
    return None


def read(data: bytes, shrink: int = 1) -> Decoded:
    """Any JPEG, whole: also CMYK, rare codings, and files with harmless faults. The verdict depends on no `shrink`."""
    layout = checked_layout(data)
    orientation = stated_orientation(layout.exif)
    file = layout.file()
    if shrink > 1 and len(layout.sampling) != 4 and layout.coding not in LOSSLESS:
        pixels = room_for(layout.height, layout.width, shrink)
        if decode_into(pixels, file, shrink, strict=False):
            return Decoded(pixels, orientation)
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(file))
    image.decodermaxblock = len(file)  # arithmetic decoding cannot pause for more input
    if shrink > 1:
        return Decoded(visible_pixels(image.reduce(shrink)), orientation)
    return Decoded(visible_pixels(image), orientation)


def checked_size(data: bytes) -> tuple[int, int]:
    """The width and height of a JPEG that another library will decode. Refuses it as `read` would."""
    layout = checked_layout(data)
    return layout.width, layout.height
