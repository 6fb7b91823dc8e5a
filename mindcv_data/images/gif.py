"""A GIF's first frame. The decoder sees nothing else of the file."""

import io
import re
import struct

from PIL import GifImagePlugin

from ..errors import UnreadableImageError
from .depth import ValueRange
from .limits import check_claim, check_memory
from .modes import Decoded, show

_MOST_PIXELS_PER_BYTE = 4096 * 8 / 12  # the longest run, in a 12-bit code
_BLOCK = re.compile(rb"[!,;]")
_CONTROL = b"!\xf9"


def read(data: bytes, value_range: ValueRange | None) -> Decoded:
    try:
        width, height, flags = struct.unpack_from("<HHB", data, 6)
        at = palette_end = 13 + _palette_size(flags)
        control = b""
        while (block := _BLOCK.search(data, at)) and block[0] == b"!":
            at = block.start()
            if data.startswith(_CONTROL, at) and data[at + 2] >= 4 and data[at + 3] & 1:
                control = _CONTROL + bytes([4, 1, 0, 0, data[at + 6], 0])  # only the transparent colour
            at = _after_blocks(data, at + 2)
        if not block or block[0] != b",":
            raise UnreadableImageError("it ends before its first frame")
        left, top, columns, rows, own_flags = struct.unpack_from("<4HB", data, block.end())
    except (struct.error, IndexError):
        raise UnreadableImageError("it ends before its first frame") from None
    frame = data[block.start() : _after_blocks(data, block.end() + 10 + _palette_size(own_flags))]
    width, height = max(width, left + columns), max(height, top + rows)
    check_claim(width, height, len(frame), _MOST_PIXELS_PER_BYTE)
    check_memory(width, height, 5)
    file = b"GIF89a" + struct.pack("<HH", width, height) + data[10:palette_end] + control + frame
    decoded = show(GifImagePlugin.GifImageFile(io.BytesIO(file)))
    if (columns, rows) != (width, height) and not control:
        doubt = f"its first frame fills only {columns:,} x {rows:,} of {width:,} x {height:,} pixels. Save it as a PNG"
        return decoded._replace(doubt=doubt)
    return decoded


def _palette_size(flags: int) -> int:
    return 6 << (flags & 7) if flags & 128 else 0


def _after_blocks(data: bytes, at: int) -> int:
    while at < len(data) and data[at]:
        at += 1 + data[at]
    return at + 1
