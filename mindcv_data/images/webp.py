"""A WebP's first frame. The decoder sees only the chunks that make pixels."""

import io
import struct

from PIL import WebPImagePlugin

from ..errors import UnreadableImageError
from .depth import ValueRange
from .limits import check_claim, check_memory, check_size
from .modes import Decoded, show
from .orientation import stated_orientation

_FRAMES = (b"VP8 ", b"VP8L", b"ANMF")
_ALPHA_AND_ANIMATION = 0x12
_MOST_LOSSY_PIXELS_PER_BYTE = 2048  # a block of 16 x 16 takes over a bit


def read(data: bytes, value_range: ValueRange | None) -> Decoded:
    chunks: dict[bytes, bytes] = {}
    at, frame = 12, b""
    while at + 8 <= len(data):
        kind, length = struct.unpack_from("<4sI", data, at)
        if at + 8 + length > len(data):
            break
        chunks.setdefault(kind, data[at + 8 : at + 8 + length])
        frame = frame or (kind if kind in _FRAMES else b"")
        at += 8 + length + length % 2
    if not frame:
        raise UnreadableImageError("some of its pixels are missing (it ends before its first frame does)")
    width, height = _size(chunks, frame)
    check_size(width, height)
    fills_canvas = frame != b"ANMF" or chunks[frame][6:12] == chunks.get(b"VP8X", b"")[4:10]
    if frame == b"VP8 " or not fills_canvas:  # lossless coding has no such bound
        check_claim(width, height, len(chunks[frame]), _MOST_LOSSY_PIXELS_PER_BYTE)
    check_memory(width, height, 19)  # the decoder has two canvases, and Pillow two copies
    if extended := chunks.get(b"VP8X"):
        chunks[b"VP8X"] = bytes([extended[0] & _ALPHA_AND_ANIMATION]) + extended[1:]
    kept = [kind for kind in (b"VP8X", b"ANIM", b"ALPH") if extended and kind in chunks] + [frame]
    body = b"WEBP" + b"".join(
        struct.pack("<4sI", kind, len(chunks[kind])) + chunks[kind] + bytes(len(chunks[kind]) % 2) for kind in kept
    )
    decoded = show(WebPImagePlugin.WebPImageFile(io.BytesIO(b"RIFF" + struct.pack("<I", len(body)) + body)))
    metadata = chunks if extended else {}
    return decoded._replace(orientation=stated_orientation(metadata.get(b"EXIF", b""), metadata.get(b"XMP ", b"")))


def _size(chunks: dict[bytes, bytes], frame: bytes) -> tuple[int, int]:
    if b"VP8X" in chunks:
        sides = int.from_bytes(chunks[b"VP8X"][4:10], "little")
        return sides % 2**24 + 1, (sides >> 24) + 1
    if frame == b"VP8L":
        sides = int.from_bytes(chunks[frame][1:5], "little")
        return sides % 2**14 + 1, (sides >> 14) % 2**14 + 1
    sides = int.from_bytes(chunks[frame][6:10], "little")
    return sides % 2**14, (sides >> 16) % 2**14
