"""The parts of a JPEG file that make its pixels, and whether all its scans are there."""

import functools
import re
import string
import struct
from dataclasses import dataclass, field

from ..errors import UnreadableImageError
from .limits import check_claim, check_memory
from .orientation import EXIF_START

MOST_SCANS = 256  # each is a pass over the whole image; encoders write about ten
_USUAL_SCANS = 32
_MOST_PIXELS_PER_BYTE = 1024  # with Huffman codes, a block takes at least a bit

_START, _END, _SCAN, _INTERVAL, _JFIF, _EXIF, _ADOBE = 0xD8, 0xD9, 0xDA, 0xDD, 0xE0, 0xE1, 0xEE
_TABLES = (0xC4, 0xCC, 0xDB, _INTERVAL)
_SEQUENTIAL, _PROGRESSIVE, _LOSSLESS = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA), (0xC3, 0xCB)
_PLAIN_JFIF = b"\xff\xe0\0\x10JFIF\0\1\1\0\0\1\0\1\0\0"
_ALL_COEFFICIENTS = 2**64 - 1
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xef\xfe]")
_END_OF_SCAN = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
_SCAN_HEADER = re.compile(rb"\xff\xda\0(?:\x08\x01..|\x0a\x02....|\x0c\x03......)...", re.DOTALL)
_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
_TEXT = string.printable.encode()
_FILLER = bytes.fromhex("a55a c936 9c63 b24d")


@dataclass
class JpegLayout:
    width: int = 0
    height: int = 0
    kind: int = 0  # the frame's marker
    sampling: dict[int, tuple[int, int]] = field(default_factory=dict)  # across and down, by component
    exif: bytes = b""
    ends_in_marker: bool = False
    scans: list[tuple[bytes, bytes]] = field(default_factory=list)  # the segments before each, and its coded data

    @property
    def arithmetic(self) -> bool:
        return self.kind >= 0xC9

    @property
    def lossless(self) -> bool:
        return self.kind in _LOSSLESS

    def tidy(self) -> bytes:
        """The file with nothing but what its pixels need."""
        return b"".join([b"\xff\xd8", *(part for scan in self.scans for part in scan), b"\xff\xd9"])

    def with_filler(self) -> bytes:
        """With bytes after each run of coded data. They change the pixels only if that run ends too soon."""
        scans = (head + _RESTART.sub(lambda mark: _FILLER + mark[0], data) + _FILLER for head, data in self.scans)
        return b"".join([b"\xff\xd8", *scans, b"\xff\xd9"])

    def drop_padding(self) -> None:
        """Zeros or text after the data would decode as if they were more of it. The first few may be."""
        head, data = self.scans[-1]
        self.scans[-1] = head, data[: min(len(data.rstrip(b"\0")) + 4, len(data.rstrip(_TEXT)) + 8)]


def has_all_scans(data: memoryview, components: int) -> bool:
    """A quick yes for a tidy file, from its first scan on. After a no, `read_layout` decides."""
    headers = _SCAN_HEADER.findall(data)
    return len(headers) <= _USUAL_SCANS and _finish_all_once(tuple(headers), components)


@functools.lru_cache(256)  # encoders have few plans
def _finish_all_once(headers: tuple[bytes, ...], components: int) -> bool:
    finished = [
        (name, coefficient)
        for header in headers
        if not header[-1] & 15
        for name in header[5:-3:2]
        for coefficient in range(header[-3], header[-2] + 1)
    ]
    return len(finished) == len(set(finished)) == 64 * components


def read_layout(data: bytes) -> JpegLayout:
    try:
        return _read_layout(data)
    except (struct.error, IndexError, KeyError, ZeroDivisionError):
        raise UnreadableImageError("its JPEG header is damaged or cut short") from None


def _read_layout(data: bytes) -> JpegLayout:
    layout, at, interval = JpegLayout(), 2, 0
    head: list[bytes] = []
    finished: dict[int, int] = {}  # by component, a bit for each coefficient that has its full precision
    while (found := _MARKER.search(data, at)) and (kind := found[0][1]) != _END:
        if kind == _START:
            if layout.kind:
                break
            at = found.end()
            continue
        at = found.end() + max(2, *struct.unpack_from(">H", data, found.end()))
        segment = data[found.start() : at]
        if kind == _SCAN:
            components = segment[5 : 5 + 2 * segment[4] : 2]
            if layout.kind in _SEQUENTIAL:
                segment = segment[:-3] + b"\0\x3f\0"  # unused here, and some cameras write zeros
            first, last, precision = segment[-3:] if layout.kind in _PROGRESSIVE else (0, 63, 0)
            end = _END_OF_SCAN.search(data, at)
            coded = data[at : end.start() if end else None]
            at += len(coded)
            layout.scans.append((b"".join([*head, segment]), coded.rstrip(b"\xff")))
            head.clear()
            if interval:
                _check_restarts(layout, components, interval, coded)
            if not precision & 15:
                for place in _places(layout, components):
                    finished[place] = finished.get(place, 0) | (2 << last) - (1 << first)
            if list(finished.values()) == [_ALL_COEFFICIENTS] * len(layout.sampling):
                layout.ends_in_marker = bool(end)
                if layout.arithmetic and not layout.ends_in_marker:  # only the marker tells where such data ends
                    break
                return layout
            if len(layout.scans) >= MOST_SCANS:
                raise UnreadableImageError(f"it has more than {MOST_SCANS} scans, the limit")
        elif kind in _TABLES or (kind == _ADOBE and segment[4:9] == b"Adobe"):
            head.append(segment)
            if kind == _INTERVAL:
                (interval,) = struct.unpack_from(">H", segment, 4)
        elif kind < 0xD0:
            _read_frame(layout, segment, len(data))
            head.append(segment)
        elif kind == _JFIF and segment[4:9] == b"JFIF\0" and len(segment) >= len(_PLAIN_JFIF):
            head.append(_PLAIN_JFIF)  # it says that the colours are YCbCr
        elif kind == _EXIF and segment[4:10] == EXIF_START and not layout.scans:
            layout.exif = layout.exif or segment[4:]
    raise UnreadableImageError("some of its pixels are missing (it ends before its last scan does)")


def _read_frame(layout: JpegLayout, segment: bytes, stored: int) -> None:
    if layout.kind or segment[1] not in (*_SEQUENTIAL, *_PROGRESSIVE, *_LOSSLESS):
        raise UnreadableImageError("it is a damaged or hierarchical JPEG")
    layout.kind = segment[1]
    layout.height, layout.width, count = struct.unpack_from(">HHB", segment, 5)
    for at in range(10, 10 + 3 * count, 3):
        name = segment[at]
        while name in layout.sampling:  # some encoders give all components one name
            name += 256
        layout.sampling[name] = divmod(segment[at + 1], 16)
    check_jpeg_size(layout.width, layout.height, stored, layout.kind in _PROGRESSIVE)


def check_jpeg_size(width: int, height: int, stored: int, several_scans: bool) -> None:
    check_claim(width, height, stored, _MOST_PIXELS_PER_BYTE)
    check_memory(width, height, 9 if several_scans else 3)  # several scans keep every coefficient


def _places(layout: JpegLayout, components: bytes) -> list[int]:
    places = [name + 256 * components[:at].count(name) for at, name in enumerate(components)]
    if not places or not set(places) <= layout.sampling.keys():
        raise UnreadableImageError("its JPEG header is damaged")
    return places


def _check_restarts(layout: JpegLayout, components: bytes, interval: int, coded: bytes) -> None:
    block = 1 if layout.lossless else 8
    widest, tallest = (block * max(factors) for factors in zip(*layout.sampling.values(), strict=True))
    across, down = layout.sampling[components[0]] if len(components) == 1 else (1, 1)
    units = -(-layout.width * across // widest) * -(-layout.height * down // tallest)
    needed = (units - 1) // interval
    if b"".join(_RESTART.findall(coded)[:needed]) != (bytes(range(0xD0, 0xD8)) * (needed // 8 + 1))[:needed]:
        raise UnreadableImageError("some of its pixels are missing (its restart markers skip or stop early)")
