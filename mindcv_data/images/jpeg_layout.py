"""The segments and scans of a JPEG file, without its metadata and stray bytes."""

import math
import re
import struct
from dataclasses import dataclass, field

from ..base.errors import UnreadableImageError
from . import limits
from .modes import EXIF_START

_START = 0xD8
_END = 0xD9
SCAN = 0xDA
_RESTART_INTERVAL = 0xDD
_JFIF = 0xE0
EXIF = 0xE1
_ADOBE = 0xEE
_HUFFMAN_TABLES = 0xC4
_TABLES = (_HUFFMAN_TABLES, 0xCC, 0xDB, _RESTART_INTERVAL)
SEQUENTIAL = (0xC0, 0xC1, 0xC9)
PROGRESSIVE = (0xC2, 0xCA)
LOSSLESS = (0xC3, 0xCB)
ARITHMETIC = (0xC9, 0xCA, 0xCB)

START_MARKER = b"\xff\xd8"
END_MARKER = b"\xff\xd9"
_PLAIN_JFIF = b"\xff\xe0\0\x10JFIF\0\1\1\0\0\1\0\1\0\0"
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xef\xfe]")
_END_OF_SCAN = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
RESTART = re.compile(rb"\xff[\xd0-\xd7]")

_MOST_SCANS = 256  # each is a pass over the whole image; encoders write about ten
_MOST_PIXELS_PER_BYTE = 1024  # with Huffman codes, a block takes at least a bit
_ALL_COEFFICIENTS = 2**64 - 1
_AC_TABLE = 0x10  # added to a table's number
_STANDARD_FIRST_SYMBOLS = {_AC_TABLE: 0x01, _AC_TABLE + 1: 0x00}  # for Motion JPEG, which leaves its tables out

_MISSING = "some of its pixels are missing"


@dataclass
class Scan:
    """One pass over the image."""

    head: bytes  # the segments since the last scan, ending in this one's header
    coded: bytes
    components: bytes
    restart_interval: int
    zero_symbols: list[int]  # for each component, the AC symbol whose Huffman code is all zeros


@dataclass
class Layout:
    """The parts of a JPEG file that make its pixels."""

    frame: bytes = b""  # the segment that states the size and the components
    width: int = 0
    height: int = 0
    sampling: dict[int, tuple[int, int]] = field(default_factory=dict)  # across and down, by component
    exif: bytes = b""
    scans: list[Scan] = field(default_factory=list)

    @property
    def coding(self) -> int:
        return self.frame[1]

    def file(self) -> bytes:
        """A file with nothing else."""
        return START_MARKER + b"".join(scan.head + scan.coded for scan in self.scans) + END_MARKER

    def unit_size(self, scan: Scan) -> tuple[int, int]:
        """The width and height of the blocks that this scan codes together."""
        side = 1 if self.coding in LOSSLESS else 8
        width = side * max(across for across, _ in self.sampling.values())
        height = side * max(down for _, down in self.sampling.values())
        if len(scan.components) > 1:
            return width, height
        across, down = self.sampling[scan.components[0]]
        return width // across, height // down

    def unit_counts(self, scan: Scan) -> tuple[int, int]:
        """How many such units lie across and down the image."""
        width, height = self.unit_size(scan)
        return math.ceil(self.width / width), math.ceil(self.height / height)


def check_size(width: int, height: int, stored: int, several_scans: bool) -> None:
    limits.check_claim(width, height, stored, _MOST_PIXELS_PER_BYTE)
    limits.check_memory(width, height, 9 if several_scans else 3)  # several scans keep every coefficient


def read_layout(data: bytes) -> Layout:
    """Reads up to the scan that completes the image, passing over stray bytes between segments."""
    try:
        return _read_segments(data)
    except (struct.error, IndexError, KeyError, ZeroDivisionError):
        raise UnreadableImageError("its JPEG header is damaged or cut short") from None


def _read_segments(data: bytes) -> Layout:
    layout = Layout()
    head = b""
    interval = 0
    first_symbols = dict(_STANDARD_FIRST_SYMBOLS)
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
        if kind == SCAN:
            if layout.coding in SEQUENTIAL:
                segment = segment[:-3] + b"\0\x3f\0"  # unused here, and some cameras write zeros
            end = _END_OF_SCAN.search(data, at)
            if not end and layout.coding in ARITHMETIC:  # only a marker tells where such data ends
                break
            coded = data[at : end.start()] if end else data[at:]
            at += len(coded)
            components = segment[5 : 5 + 2 * segment[4] : 2]
            tables = segment[6 : 6 + 2 * segment[4] : 2]
            zero_symbols = [first_symbols.get(_AC_TABLE + table % 16, 0) for table in tables]
            _add_scan(layout, Scan(head + segment, coded.rstrip(b"\xff"), components, interval, zero_symbols), finished)
            if list(finished.values()) == [_ALL_COEFFICIENTS] * len(layout.sampling):
                return layout
            head = b""
        elif kind in _TABLES or (kind == _ADOBE and segment[4:9] == b"Adobe"):
            head += segment
            if kind == _RESTART_INTERVAL:
                (interval,) = struct.unpack_from(">H", segment, 4)
            elif kind == _HUFFMAN_TABLES:
                first_symbols |= _first_symbols(segment)
        elif kind < 0xD0:
            _add_frame(layout, segment, len(data))
            head += segment
        elif kind == _JFIF and segment[4:9] == b"JFIF\0" and len(segment) >= len(_PLAIN_JFIF):
            head += _PLAIN_JFIF  # it says that the colours are YCbCr
        elif kind == EXIF and segment[4:10] == EXIF_START and not layout.scans:
            layout.exif = layout.exif or segment[4:]
    raise UnreadableImageError(f"{_MISSING} (it ends before its last scan does)")


def _first_symbols(segment: bytes) -> dict[int, int]:
    """The first symbol of each Huffman table in a segment. A table is its number, 16 counts, and then its symbols."""
    symbols = {}
    at = 4
    while at + 17 < len(segment):
        symbols[segment[at]] = segment[at + 17]
        at += 17 + sum(segment[at + 1 : at + 17])
    return symbols


def _add_frame(layout: Layout, segment: bytes, stored: int) -> None:
    if layout.frame or segment[1] not in (*SEQUENTIAL, *PROGRESSIVE, *LOSSLESS):
        raise UnreadableImageError("it is a damaged or hierarchical JPEG")
    layout.frame = segment
    layout.height, layout.width, count = struct.unpack_from(">HHB", segment, 5)
    for at in range(10, 10 + 3 * count, 3):
        name = segment[at]
        while name in layout.sampling:  # some encoders give all components one name
            name += 256
        layout.sampling[name] = divmod(segment[at + 1], 16)
    if layout.coding in ARITHMETIC:  # it stores a flat image of any size in a few bytes
        limits.check_size(layout.width, layout.height)
    else:
        check_size(layout.width, layout.height, stored, layout.coding in PROGRESSIVE)


def _add_scan(layout: Layout, scan: Scan, finished: dict[int, int]) -> None:
    if len(layout.scans) == _MOST_SCANS:
        raise UnreadableImageError(f"it has more than {_MOST_SCANS} scans, the limit")
    names = [name + 256 * scan.components[:at].count(name) for at, name in enumerate(scan.components)]
    if not names or not set(names) <= layout.sampling.keys():
        raise UnreadableImageError("its JPEG header is damaged")
    if scan.restart_interval:
        needed = (math.prod(layout.unit_counts(scan)) - 1) // scan.restart_interval
        numbers = [marker[1] & 7 for marker in RESTART.findall(scan.coded)[:needed]]
        if numbers != [number % 8 for number in range(needed)]:
            raise UnreadableImageError(f"{_MISSING} (its restart markers skip or stop early)")
    layout.scans.append(scan)
    coefficients = _ALL_COEFFICIENTS
    if layout.coding in PROGRESSIVE:
        first, last, precision = scan.head[-3:]
        if precision & 15:
            return
        coefficients = (2 << last) - (1 << first)
    for name in names:
        finished[name] = finished.get(name, 0) | coefficients
