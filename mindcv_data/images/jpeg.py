"""JPEG, by libjpeg-turbo, for files that the kernel does not take, and to decide about damage.

The decoder is strict. A file that it complains of is tidied: its metadata, stray bytes and padding are removed. If it
still complains, the file is unreadable. What the complaint says is never looked at.
"""

import contextlib
import functools
import io
import math
import re
import string
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import imagecodecs
import numpy as np
import simplejpeg
from PIL import JpegImagePlugin

from .. import kernel
from ..base.errors import UnreadableImageError
from .limits import SMALL_PIXELS, check_claim, check_memory
from .modes import EXIF_START, Decoded, exif_orientation, stated_orientation, visible_pixels

_START = 0xD8
_END = 0xD9
_SCAN = 0xDA
_RESTART_INTERVAL = 0xDD
_JFIF = 0xE0
_EXIF = 0xE1
_ADOBE = 0xEE
_TABLES = (0xC4, 0xCC, 0xDB, _RESTART_INTERVAL)
_USUAL_FRAMES = (0xC0, 0xC1, 0xC2)
_SEQUENTIAL = (0xC0, 0xC1, 0xC9)
_PROGRESSIVE = (0xC2, 0xCA)
_LOSSLESS = (0xC3, 0xCB)
_ARITHMETIC = (0xC9, 0xCA, 0xCB)

_START_MARKER = b"\xff\xd8"
_END_MARKER = b"\xff\xd9"
_PLAIN_JFIF = b"\xff\xe0\0\x10JFIF\0\1\1\0\0\1\0\1\0\0"
_NO_RESTARTS = b"\xff\xdd\0\4\0\0"
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xef\xfe]")
_END_OF_SCAN = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
_SCAN_HEADER = re.compile(rb"\xff\xda\0(?:\x08\x01..|\x0a\x02....|\x0c\x03......)...", re.DOTALL)
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")

_MOST_SCANS = 256  # each is a pass over the whole image; encoders write about ten
_USUAL_SCANS = 32
_MOST_PIXELS_PER_BYTE = 1024  # with Huffman codes, a block takes at least a bit
_MOST_SPARE_BYTES = 8  # encoders pad by a few bytes; damage throws the decoder off by more
_ALL_COEFFICIENTS = 2**64 - 1
_TEXT = string.printable.encode()
_FILLER = bytes.fromhex("a55a c936 9c63 b24d")

_MISSING = "some of its pixels are missing"
_DAMAGED = "some of its pixels are missing or damaged (its data does not end where its pixels do)"

_read_segment = struct.Struct(">BBH").unpack_from


class JpegHeader(NamedTuple):
    """What is known of an ordinary JPEG before it is decoded."""

    height: int
    width: int
    orientation: int
    scan_at: int
    several_scans: bool
    components: int


def read_outline(data: np.ndarray) -> tuple[int, int, int, bool] | None:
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
    if data[:2] != _START_MARKER:
        return None
    at = 2
    frame = 0
    orientation = 0
    try:
        while True:
            mark, kind, length = _read_segment(data, at)
            if mark != 0xFF or kind == 0xFF or length < 2:
                return None
            if kind == _SCAN:
                break
            if kind in _USUAL_FRAMES:
                frame = at + 4
            elif kind == _EXIF and not orientation and data[at + 4 : at + 10] == EXIF_START:
                orientation = exif_orientation(data[at + 10 : at + 2 + length])
            at += 2 + length
        bits, height, width, components = struct.unpack_from(">BHHB", data, frame)
        several_scans = data[frame - 3] in _PROGRESSIVE or data[at + 4] < components
    except (struct.error, IndexError):
        return None
    if not frame or bits != 8 or components not in (1, 3) or not height * width:
        return None
    return JpegHeader(height, width, orientation or 1, at, several_scans, components)


def _has_all_scans(data: memoryview, components: int) -> bool:
    """A quick yes for a tidy file, from its first scan on. After a no, `_read_layout` decides."""
    headers = _SCAN_HEADER.findall(data)
    return len(headers) <= _USUAL_SCANS and _finish_all_once(tuple(headers), components)


@functools.lru_cache(256)  # encoders have few plans
def _finish_all_once(headers: tuple[bytes, ...], components: int) -> bool:
    finished = []
    for header in headers:
        first, last, precision = header[-3:]
        if not precision & 15:
            finished += [(name, coefficient) for name in header[5:-3:2] for coefficient in range(first, last + 1)]
    return len(finished) == len(set(finished)) == 64 * components


def check_size(width: int, height: int, stored: int, several_scans: bool) -> None:
    check_claim(width, height, stored, _MOST_PIXELS_PER_BYTE)
    check_memory(width, height, 9 if several_scans else 3)  # several scans keep every coefficient


def decode(data: np.ndarray, shrink: int) -> np.ndarray | None:
    """RGB pixels at 1/`shrink` of the size.

    None means that the decoder complained, and `read` decides whether that was harmless.
    """
    header = read_header(data.data)
    if header is None:
        return None
    if header.several_scans and not _has_all_scans(data.data[header.scan_at :], header.components):
        return None  # the decoder does not notice when whole scans are missing
    pixels = _room_for(header.height, header.width, shrink)
    if _decode_into(pixels, data, shrink):
        return pixels
    return None


def _room_for(height: int, width: int, shrink: int, channels: int = 3) -> np.ndarray:
    return np.empty((math.ceil(height / shrink), math.ceil(width / shrink), channels), np.uint8)


def _decode_into(pixels: np.ndarray, data: np.ndarray | bytes, shrink: int, strict: bool = True) -> bool:
    """Whether the decoder filled `pixels` without a complaint."""
    height, width, channels = pixels.shape
    if shrink == 1:
        height = width = 0
    colours = "RGB" if channels == 3 else "CMYK"
    try:
        result = simplejpeg.decode_jpeg(data, colours, min_height=height, min_width=width, buffer=pixels, strict=strict)
    except ValueError:
        return False
    return bool(result.shape == pixels.shape)


@dataclass
class _Scan:
    """One pass over the image."""

    head: bytes  # the segments since the last scan, ending in this one's header
    coded: bytes
    components: bytes
    restart_interval: int


@dataclass
class _Layout:
    """The parts of a JPEG file that make its pixels."""

    frame: bytes = b""  # the segment that states the size and the components
    width: int = 0
    height: int = 0
    sampling: dict[int, tuple[int, int]] = field(default_factory=dict)  # across and down, by component
    exif: bytes = b""
    scans: list[_Scan] = field(default_factory=list)

    @property
    def coding(self) -> int:
        return self.frame[1]

    def file(self) -> bytes:
        """A file with nothing else."""
        return _START_MARKER + b"".join(scan.head + scan.coded for scan in self.scans) + _END_MARKER

    def unit_size(self, scan: _Scan) -> tuple[int, int]:
        """The width and height of the blocks that this scan codes together."""
        side = 1 if self.coding in _LOSSLESS else 8
        width = side * max(across for across, _ in self.sampling.values())
        height = side * max(down for _, down in self.sampling.values())
        if len(scan.components) > 1:
            return width, height
        across, down = self.sampling[scan.components[0]]
        return width // across, height // down

    def unit_counts(self, scan: _Scan) -> tuple[int, int]:
        """How many such units lie across and down the image."""
        width, height = self.unit_size(scan)
        return math.ceil(self.width / width), math.ceil(self.height / height)


def read(data: bytes, shrink: int = 1) -> Decoded:
    """Any JPEG, whole: also CMYK, rare codings, and files with harmless faults. The verdict depends on no `shrink`."""
    layout = _checked_layout(data)
    orientation = stated_orientation(layout.exif)
    file = layout.file()
    if shrink > 1 and len(layout.sampling) != 4 and layout.coding not in _LOSSLESS:
        pixels = _room_for(layout.height, layout.width, shrink)
        if _decode_into(pixels, file, shrink, strict=False):
            return Decoded(pixels, orientation)
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(file))
    image.decodermaxblock = len(file)  # arithmetic decoding cannot pause for more input
    if shrink > 1:
        return Decoded(visible_pixels(image.reduce(shrink)), orientation)
    return Decoded(visible_pixels(image), orientation)


def checked_size(data: bytes) -> tuple[int, int]:
    """The width and height of a JPEG that another library will decode. Refuses it as `read` would."""
    layout = _checked_layout(data)
    return layout.width, layout.height


def _checked_layout(data: bytes) -> _Layout:
    try:
        layout = _read_layout(data)
    except (struct.error, IndexError, KeyError, ZeroDivisionError):
        raise UnreadableImageError("its JPEG header is damaged or cut short") from None
    check_memory(layout.width, layout.height, 10)
    if not _has_strict_decoder(layout):
        _check_by_comparing(layout)
    elif not _decodes_strictly(layout, layout.width, layout.height, layout.file()):
        _drop_padding(layout)
    return layout


def _read_layout(data: bytes) -> _Layout:
    """Reads up to the scan that completes the image, passing over stray bytes between segments."""
    layout = _Layout()
    head = b""
    interval = 0
    finished: dict[int, int] = {}  # by component, a bit for each coefficient that has its full precision
    at = 2
    while found := _MARKER.search(data, at):
        kind = found[0][1]
        if kind == _END or (kind == _START and layout.frame):
            break
        at = found.end()
        if kind == _START:
            continue
        at += max(2, *struct.unpack_from(">H", data, at))
        segment = data[found.start() : at]
        if kind == _SCAN:
            if layout.coding in _SEQUENTIAL:
                segment = segment[:-3] + b"\0\x3f\0"  # unused here, and some cameras write zeros
            end = _END_OF_SCAN.search(data, at)
            if not end and layout.coding in _ARITHMETIC:  # only a marker tells where such data ends
                break
            coded = data[at : end.start()] if end else data[at:]
            at += len(coded)
            components = segment[5 : 5 + 2 * segment[4] : 2]
            _add_scan(layout, _Scan(head + segment, coded.rstrip(b"\xff"), components, interval), finished)
            if list(finished.values()) == [_ALL_COEFFICIENTS] * len(layout.sampling):
                return layout
            head = b""
        elif kind in _TABLES or (kind == _ADOBE and segment[4:9] == b"Adobe"):
            head += segment
            if kind == _RESTART_INTERVAL:
                (interval,) = struct.unpack_from(">H", segment, 4)
        elif kind < 0xD0:
            _add_frame(layout, segment, len(data))
            head += segment
        elif kind == _JFIF and segment[4:9] == b"JFIF\0" and len(segment) >= len(_PLAIN_JFIF):
            head += _PLAIN_JFIF  # it says that the colours are YCbCr
        elif kind == _EXIF and segment[4:10] == EXIF_START and not layout.scans:
            layout.exif = layout.exif or segment[4:]
    raise UnreadableImageError(f"{_MISSING} (it ends before its last scan does)")


def _add_frame(layout: _Layout, segment: bytes, stored: int) -> None:
    if layout.frame or segment[1] not in (*_SEQUENTIAL, *_PROGRESSIVE, *_LOSSLESS):
        raise UnreadableImageError("it is a damaged or hierarchical JPEG")
    layout.frame = segment
    layout.height, layout.width, count = struct.unpack_from(">HHB", segment, 5)
    for at in range(10, 10 + 3 * count, 3):
        name = segment[at]
        while name in layout.sampling:  # some encoders give all components one name
            name += 256
        layout.sampling[name] = divmod(segment[at + 1], 16)
    check_size(layout.width, layout.height, stored, layout.coding in _PROGRESSIVE)


def _add_scan(layout: _Layout, scan: _Scan, finished: dict[int, int]) -> None:
    if len(layout.scans) == _MOST_SCANS:
        raise UnreadableImageError(f"it has more than {_MOST_SCANS} scans, the limit")
    names = [name + 256 * scan.components[:at].count(name) for at, name in enumerate(scan.components)]
    if not names or not set(names) <= layout.sampling.keys():
        raise UnreadableImageError("its JPEG header is damaged")
    if scan.restart_interval:
        needed = (math.prod(layout.unit_counts(scan)) - 1) // scan.restart_interval
        numbers = [marker[1] & 7 for marker in _RESTART.findall(scan.coded)[:needed]]
        if numbers != [number % 8 for number in range(needed)]:
            raise UnreadableImageError(f"{_MISSING} (its restart markers skip or stop early)")
    layout.scans.append(scan)
    coefficients = _ALL_COEFFICIENTS
    if layout.coding in _PROGRESSIVE:
        first, last, precision = scan.head[-3:]
        if precision & 15:
            return
        coefficients = (2 << last) - (1 << first)
    for name in names:
        finished[name] = finished.get(name, 0) | coefficients


def _has_strict_decoder(layout: _Layout) -> bool:
    if layout.coding in _LOSSLESS:  # it cannot be shrunk, and simplejpeg would write past the end of the smaller buffer
        return False
    with contextlib.suppress(ValueError, KeyError):  # a sampling or a number of components that simplejpeg lacks
        return bool(simplejpeg.decode_jpeg_header(layout.file()))
    return False


def _decodes_strictly(layout: _Layout, width: int, height: int, file: bytes) -> bool:
    channels = 4 if len(layout.sampling) == 4 else 3
    return _decode_into(_room_for(height, width, 8, channels), file, 8)


def _drop_padding(layout: _Layout) -> None:
    """Shortens each scan until the strict decoder takes it, and refuses the file if dropping padding is not enough."""
    if len(layout.scans) == 1 and layout.scans[0].restart_interval:
        _check_intervals(layout, layout.scans[0])
        return
    if len(layout.scans) > _USUAL_SCANS:  # the search below would take too long
        raise UnreadableImageError(_DAMAGED)
    decodes = functools.partial(_decodes_strictly, layout, layout.width, layout.height)
    start = _START_MARKER
    for scan in layout.scans:
        start += scan.head
        scan.coded = _without_padding(start, scan.coded, decodes)
        start += scan.coded


def _check_intervals(layout: _Layout, scan: _Scan) -> None:
    """Webcams pad each restart interval. Each is coded by itself, so it is tested as a small image of its own."""
    unit_width, unit_height = layout.unit_size(scan)
    across, down = layout.unit_counts(scan)
    firsts = range(0, across * down, scan.restart_interval)
    header_at = len(scan.head) - 8 - 2 * len(scan.components)
    head = scan.head[:header_at] + _NO_RESTARTS + scan.head[header_at:]
    for first, coded in zip(firsts, _RESTART.split(scan.coded), strict=False):
        units = min(scan.restart_interval, across * down - first)
        columns = math.gcd(units, across)
        width = min(columns * unit_width, layout.width)
        height = units // columns * unit_height
        frame = layout.frame[:5] + struct.pack(">HH", height, width) + layout.frame[9:]
        decodes = functools.partial(_decodes_strictly, layout, width, height)
        _without_padding(_START_MARKER + head.replace(layout.frame, frame), coded.rstrip(b"\xff"), decodes)


def _without_padding(start: bytes, coded: bytes, decodes: Callable[[bytes], bool]) -> bytes:
    longest = _unpadded_length(coded)
    shortest = max(0, longest - _MOST_SPARE_BYTES)
    for length in (len(coded), *range(longest, shortest - 1, -1)):
        if decodes(start + coded[:length] + _END_MARKER):
            return coded[:length]
    raise UnreadableImageError(_DAMAGED)


def _unpadded_length(coded: bytes) -> int:
    """Padding is one byte over and over, or text. Its first few bytes may still be data."""
    without_repeats = len(coded.rstrip(coded[-1:]))
    without_text = len(coded.rstrip(_TEXT))
    return min(len(coded), without_repeats + 4, without_text + 8)


def _check_by_comparing(layout: _Layout) -> None:
    """For codings without a strict decoder: more data must not change the pixels, and less data must."""
    last = layout.scans[-1]
    last.coded = last.coded[: _unpadded_length(last.coded)]
    pixels = imagecodecs.jpeg8_decode(layout.file())
    if layout.coding not in _ARITHMETIC:
        longer = _START_MARKER
        for scan in layout.scans:
            longer += scan.head + _RESTART.sub(lambda marker: _FILLER + marker[0], scan.coded) + _FILLER
        if not np.array_equal(pixels, imagecodecs.jpeg8_decode(longer + _END_MARKER)):
            raise UnreadableImageError(_DAMAGED)
    dropped = 2 * _MOST_SPARE_BYTES  # a strict decoder also reads 8 bytes ahead without a complaint
    if len(last.coded) > dropped:
        shorter = layout.file()[: -dropped - len(_END_MARKER)] + _FILLER + _END_MARKER
        if np.array_equal(pixels, imagecodecs.jpeg8_decode(shorter)):
            raise UnreadableImageError(_DAMAGED)
