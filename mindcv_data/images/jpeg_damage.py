"""Decides whether a JPEG's scans hold all of its pixels.

The decoder is strict. A file that it complains of is tidied: its metadata, stray bytes and padding are removed. If it
still complains, the file is unreadable. What the complaint says is never looked at.

Zeros, as a lost sector leaves, decode without a complaint, so they are looked for first.
"""

import contextlib
import functools
import math
import re
import string
import struct
from collections.abc import Callable
from dataclasses import replace

import imagecodecs
import numpy as np
import simplejpeg

from ..base.errors import UnreadableImageError
from .jpeg_layout import ARITHMETIC, END_MARKER, LOSSLESS, PROGRESSIVE, RESTART, START_MARKER, Layout, Scan, read_layout
from .limits import check_memory

USUAL_SCANS = 32
_NO_RESTARTS = b"\xff\xdd\0\4\0\0"
_MOST_SPARE_BYTES = 8  # encoders pad by a few bytes; damage throws the decoder off by more
_MOST_DATA_IN_PADDING = 4  # the data may end in the byte that the padding repeats
_MANY_ZEROS = bytes(256)  # as in the kernel's scan.c; half a sector, and several whole blocks
_ZERO_RUN = re.compile(rb"\0{%d,}" % len(_MANY_ZEROS))
_END_OF_INTERVAL = re.compile(rb"\Z|\xff+[\xd0-\xd7]")
_FEWEST_VARIED_COEFFICIENTS = 32
_SIXTEEN_ZEROS = 0xF0
_TEXT = string.printable.encode()
_FILLER = bytes.fromhex("a55a c936 9c63 b24d") * 8  # enough for a whole unit, even where none of it is a known code

_DAMAGED = "some of its pixels are missing or damaged (its data does not end where its pixels do)"


def checked_layout(data: bytes) -> Layout:
    """The parts of a file that make its pixels. Raises an UnreadableImageError if any are missing or damaged."""
    layout = read_layout(data)
    check_memory(layout.width, layout.height, 10)
    for scan in _scans_with_stray_zeros(layout):
        scan.coded = _without_zero_padding(scan.coded)
    if not _has_strict_decoder(layout):
        _check_by_comparing(layout)
    elif not _decodes_strictly(layout, layout.width, layout.height, layout.file()):
        _drop_padding(layout)
    return layout


def has_stray_zeros(data: bytes) -> bool:
    """Whether a scan may hold a run of zeros that can only be padding or damage."""
    if _MANY_ZEROS not in data:
        return False
    try:
        return bool(_scans_with_stray_zeros(read_layout(data)))
    except UnreadableImageError:  # `checked_layout` says why
        return True


def _scans_with_stray_zeros(layout: Layout) -> list[Scan]:
    return [scan for scan in layout.scans if _MANY_ZEROS in scan.coded and not _zeros_may_be_data(layout, scan)]


def _zeros_may_be_data(layout: Layout, scan: Scan) -> bool:
    """Zeros repeat one symbol. That is a flat area if it ends a block, and otherwise a block that no picture has."""
    if layout.coding in (*ARITHMETIC, *LOSSLESS):
        return True
    if layout.coding in PROGRESSIVE:
        first, last, _ = scan.head[-3:]
        if last - first < _FEWEST_VARIED_COEFFICIENTS:  # a gradient can make a few of them equal
            return True
    return all(symbol % 16 == 0 and symbol != _SIXTEEN_ZEROS for symbol in scan.zero_symbols)


def _without_zero_padding(coded: bytes) -> bytes:
    """Shortens the zeros that end a scan or a restart interval, and refuses those that data follows."""
    for run in _ZERO_RUN.finditer(coded):
        if not _END_OF_INTERVAL.match(coded, run.end()):
            raise UnreadableImageError(f"some of its pixels are damaged ({len(run[0]):,} bytes of its data are zeros)")
    return _ZERO_RUN.sub(bytes(_MOST_DATA_IN_PADDING), coded)


def room_for(height: int, width: int, shrink: int, channels: int = 3) -> np.ndarray:
    return np.empty((math.ceil(height / shrink), math.ceil(width / shrink), channels), np.uint8)


def decode_into(pixels: np.ndarray, data: np.ndarray | bytes, shrink: int, strict: bool = True) -> bool:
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


def _has_strict_decoder(layout: Layout) -> bool:
    if layout.coding in LOSSLESS:  # it cannot be shrunk, and simplejpeg would write past the end of the smaller buffer
        return False
    with contextlib.suppress(ValueError, KeyError):  # a sampling or a number of components that simplejpeg lacks
        return bool(simplejpeg.decode_jpeg_header(layout.file()))
    return False


def _decodes_strictly(layout: Layout, width: int, height: int, file: bytes) -> bool:
    channels = 4 if len(layout.sampling) == 4 else 3
    return decode_into(room_for(height, width, 8, channels), file, 8)


def _drop_padding(layout: Layout) -> None:
    """Shortens each scan until the strict decoder takes it, and refuses the file if dropping padding is not enough."""
    if len(layout.scans) == 1 and layout.scans[0].restart_interval:
        _check_intervals(layout, layout.scans[0])
        return
    if len(layout.scans) > USUAL_SCANS:  # the search below would take too long
        raise UnreadableImageError(_DAMAGED)
    decodes = functools.partial(_decodes_strictly, layout, layout.width, layout.height)
    start = START_MARKER
    for scan in layout.scans:
        start += scan.head
        scan.coded = _without_padding(start, scan.coded, decodes)
        start += scan.coded


def _check_intervals(layout: Layout, scan: Scan) -> None:
    """Webcams pad each restart interval. Each is coded by itself, so it is tested as a small image of its own."""
    unit_width, unit_height = layout.unit_size(scan)
    across, down = layout.unit_counts(scan)
    firsts = range(0, across * down, scan.restart_interval)
    header_at = len(scan.head) - 8 - 2 * len(scan.components)
    head = scan.head[:header_at] + _NO_RESTARTS + scan.head[header_at:]
    for first, coded in zip(firsts, RESTART.split(scan.coded), strict=False):
        units = min(scan.restart_interval, across * down - first)
        columns = math.gcd(units, across)
        width = min(columns * unit_width, layout.width)
        height = units // columns * unit_height
        frame = layout.frame[:5] + struct.pack(">HH", height, width) + layout.frame[9:]
        decodes = functools.partial(_decodes_strictly, layout, width, height)
        _without_padding(START_MARKER + head.replace(layout.frame, frame), coded.rstrip(b"\xff"), decodes)


def _without_padding(start: bytes, coded: bytes, decodes: Callable[[bytes], bool]) -> bytes:
    longest = _unpadded_length(coded)
    shortest = max(0, longest - _MOST_SPARE_BYTES)
    for length in (len(coded), *range(longest, shortest - 1, -1)):
        if decodes(start + coded[:length] + END_MARKER):
            return coded[:length]
    raise UnreadableImageError(_DAMAGED)


def _unpadded_length(coded: bytes) -> int:
    """Padding is one byte over and over, or text. Its first few bytes may still be data."""
    without_repeats = len(coded.rstrip(coded[-1:]))
    without_text = len(coded.rstrip(_TEXT))
    return min(len(coded), without_repeats + _MOST_DATA_IN_PADDING, without_text + 8)


def _check_by_comparing(layout: Layout) -> None:
    """Judges the codings that have no strict decoder. What looks like padding may be the data of a flat area."""
    last = layout.scans[-1]
    if _ends_with_its_pixels(layout):
        return
    last.coded = _cut(last.coded, _unpadded_length(last.coded))
    if not _ends_with_its_pixels(layout):
        raise UnreadableImageError(_DAMAGED)


def _ends_with_its_pixels(layout: Layout) -> bool:
    """Whether more data leaves the pixels as they are, and less data changes them."""
    pixels = imagecodecs.jpeg8_decode(layout.file())

    def shows_the_same(scans: list[Scan]) -> bool:
        return np.array_equal(pixels, imagecodecs.jpeg8_decode(replace(layout, scans=scans).file()))

    if layout.coding not in ARITHMETIC and not shows_the_same([_with_filler(scan) for scan in layout.scans]):
        return False
    *earlier, last = layout.scans

    def shows_the_same_from(coded: bytes) -> bool:
        return shows_the_same([*earlier, replace(last, coded=coded)])

    dropped = 2 * _MOST_SPARE_BYTES  # a strict decoder also reads 8 bytes ahead without a complaint
    if len(last.coded) <= dropped:
        return True
    shorter = _cut(last.coded, len(last.coded) - dropped)
    # A flat image has so few codes that the filler reads as more of it, and missing data reads as middle grey.
    if not shows_the_same_from(shorter + _FILLER) or not shows_the_same_from(shorter):
        return True
    return shows_the_same_from(b"")  # a scan that adds nothing to the picture cannot have lost anything


def _with_filler(scan: Scan) -> Scan:
    """The scan with more data after each of its restart intervals."""
    coded = RESTART.sub(lambda marker: _FILLER + marker[0], scan.coded)
    return replace(scan, coded=coded + _FILLER)


def _cut(coded: bytes, length: int) -> bytes:
    """Keeps a last 0xFF together with the byte after it, or else it would start a marker."""
    if coded[:length].endswith(b"\xff"):
        length += 1
    return coded[:length]
