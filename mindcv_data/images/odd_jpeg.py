"""JPEG files that the fast path leaves: CMYK, rare codings, and those that the decoder complains of."""

import io
import re

import imagecodecs
import numpy as np
import xxhash
from PIL import Image, JpegImagePlugin

from ..errors import UnreadableImageError
from .depth import ValueRange
from .jpeg import decode_into, refuse_lost_data
from .jpeg_layout import JpegLayout, read_layout
from .limits import check_memory
from .modes import Decoded, visible_pixels
from .orientation import stated_orientation

_LEFT_OVER = re.compile(r"(\d+) extraneous bytes")
_HARMLESS_LEFT_OVER = 8  # encoders pad by a few bytes; damage throws the decoder off by more


def read(data: bytes, value_range: ValueRange | None = None, shrink: int = 1) -> Decoded:
    layout = read_layout(data)
    check_memory(layout.width, layout.height, 10)
    doubt = check_whole(layout)
    if len(layout.sampling) != 4 and not layout.lossless and shrink > 1:
        pixels = np.empty((-(-layout.height // shrink), -(-layout.width // shrink), 3), np.uint8)
        if not decode_into(pixels, layout.tidy(), shrink, strict=False):
            return Decoded(pixels, doubt, stated_orientation(layout.exif))
    image = _open(layout.tidy())
    return Decoded(
        visible_pixels(image.reduce(shrink) if shrink > 1 else image), doubt, stated_orientation(layout.exif)
    )


def check_whole(layout: JpegLayout) -> str | None:
    """Refuses coded data that ends too soon, and returns any doubt. The answer depends on no crop or shrink."""
    complaint = _complaint(layout)
    if _LEFT_OVER.search(complaint) or (complaint and not layout.ends_in_marker):
        layout.drop_padding()
        complaint = _complaint(layout)
    if not complaint:
        return None
    # Only the first complaint is told, so data may be missing behind it.
    if not layout.arithmetic and _digest(layout.tidy()) != _digest(layout.with_filler()):
        raise UnreadableImageError("some of its pixels are missing (its data ends too soon)")
    if left_over := _LEFT_OVER.search(complaint):
        if int(left_over[1]) <= _HARMLESS_LEFT_OVER:
            return None
        complaint = "bytes are left over after its pixels"
    elif not any(words in complaint for words in ("Corrupt", "Inconsistent", "Adobe")):
        return None  # a coding that simplejpeg lacks
    return f"it may be damaged ({complaint}). Check how it looks, and save it again"


def _complaint(layout: JpegLayout) -> str:
    if layout.lossless:  # it cannot be shrunk, and simplejpeg would write past the end of the smaller buffer
        return "lossless"
    shape = -(-layout.height // 8), -(-layout.width // 8), 4 if len(layout.sampling) == 4 else 3
    complaint = decode_into(np.empty(shape, np.uint8), layout.tidy(), 8)
    refuse_lost_data(complaint)
    return complaint


def _digest(data: bytes) -> bytes:
    """Of the pixels, from a decoder that passes over every complaint and takes any number of components."""
    return xxhash.xxh3_128_digest(imagecodecs.jpeg8_decode(data).data)


def _open(data: bytes) -> Image.Image:
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    image.decodermaxblock = len(data)  # arithmetic decoding cannot pause for more input
    return image
