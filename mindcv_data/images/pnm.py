"""PBM, PGM and PPM. Pillow would scale their samples before `value_range` could apply, and one at a time."""

import io
import re

import numpy as np
from PIL import PpmImagePlugin

from ..errors import UnreadableImageError
from .depth import ValueRange, to_bytes
from .limits import check_claim, check_memory
from .modes import Decoded, show


def read(data: bytes, value_range: ValueRange | None) -> Decoded:
    image = PpmImagePlugin.PpmImageFile(io.BytesIO(data))
    bands = len(image.getbands())
    check_claim(*image.size, len(data), 8 if data.startswith(b"P4") else 1 / bands)
    check_memory(*image.size, 8)
    decoder, _, start, arguments = image.tile[0]
    if decoder == "raw" or image.mode == "1":
        return show(image, value_range)
    assert isinstance(arguments, tuple)
    top, count = arguments[-1], image.width * image.height * bands
    if decoder == "ppm":
        kind = np.dtype(">u2" if top > 255 else "u1")
        values = np.frombuffer(data, kind, min(count, (len(data) - start) // kind.itemsize), start)
    else:
        values = np.array(re.sub(rb"#[^\r\n]*", b"", data[start:]).split(None, count)[:count], np.int64)
    if len(values) < count:
        raise UnreadableImageError("some of its pixels are missing (its data ends too soon)")
    if not 0 <= values.min() <= values.max() <= top:
        raise UnreadableImageError(f"it has values outside the 0 to {top} that it states")
    values = values.reshape(image.height, image.width, bands)
    pixels, doubt = to_bytes(values, value_range, top) if top > 255 else (values, None)
    if top <= 255 or not value_range:  # rounded as Pillow rounds them: deep grey by way of 16 bits
        levels = np.arange(top + 1) / top
        pixels = np.rint(np.rint(levels * 65535) / 257 if image.mode == "I" else levels * 255).astype(np.uint8)[values]
    return Decoded(pixels, doubt)
