"""BMP and DIB. Pillow reads the header, but misreads some palettes and run lengths, so those are read here."""

import io
import struct

from PIL import BmpImagePlugin, Image

from ..errors import UnreadableImageError
from .depth import ValueRange
from .limits import check_claim, check_memory
from .modes import Decoded, show

_RLE8, _RLE4 = 1, 2
_END_OF_ROW, _END, _JUMP = 0, 1, 2
_LONGEST_RUN = 255
_DIGITS = bytes.maketrans(b"0123456789abcdef", bytes(range(16)))


def read(data: bytes, value_range: ValueRange | None) -> Decoded:
    start = 14 if data.startswith(b"BM") else 0
    image = (BmpImagePlugin.BmpImageFile if start else BmpImagePlugin.DibImageFile)(io.BytesIO(data))
    (header_size,) = struct.unpack_from("<I", data, start)
    (bits,) = struct.unpack_from("<H", data, start + (10 if header_size == 12 else 14))
    runs = image.info["compression"] in (_RLE8, _RLE4)
    check_claim(*image.size, len(data), _LONGEST_RUN / 2 if runs else 8 / bits)
    check_memory(*image.size, 8)
    if bits > 8 and not runs:
        return show(image)
    _, _, pixels_at, arguments = image.tile[0]
    assert isinstance(arguments, tuple)
    width, doubt = image.width, None
    if runs:
        values, doubt = _expand(data[pixels_at:], *image.size, image.info["compression"] == _RLE4)
        indexed = Image.frombytes("P", image.size, values, "raw", "P", width, arguments[-1])
    else:
        packing = "P" if bits == 8 else f"P;{bits}"
        indexed = Image.frombytes("P", image.size, data[pixels_at:], "raw", packing, *arguments[1:])
    if image.mode == "P" and image.palette:
        indexed.putpalette(image.palette.palette[: 256 * len(image.palette.rawmode or "")], image.palette.rawmode or "")
        decoded = show(indexed)
    else:  # the palette is a ramp of greys, or black and white
        indexed.putpalette([grey for grey in ((0, 255) if image.mode == "1" else range(256)) for _ in "RGB"])
        decoded = show(indexed.convert("L"))
    return decoded._replace(doubt=doubt or decoded.doubt)


def _expand(runs: bytes, width: int, height: int, halves: bool) -> tuple[bytearray, str | None]:
    values = bytearray(width * height)
    at = x = y = filled = 0
    while y < height and (y, min(x, width)) != (height - 1, width):
        if at + 2 > len(runs):
            raise UnreadableImageError("some of its pixels are missing (its run-length data is cut short)")
        count, code = runs[at : at + 2]
        at += 2
        if count:
            stored = bytes([code]) * count
        elif code == _END_OF_ROW:
            x, y = 0, y + 1
            continue
        elif code == _END:
            if y < height - 1:
                raise UnreadableImageError("some of its pixels are missing (its run-length data ends too soon)")
            break
        elif code == _JUMP:
            right, up = runs[at : at + 2].ljust(2, b"\0")
            at, x, y = at + 2, x + right, y + up
            continue
        else:
            count, size = code, (code + 1) // 2 if halves else code
            stored = runs[at : at + size]
            at += size + size % 2
        run = (stored.hex().encode().translate(_DIGITS) if halves else stored)[: max(0, min(count, width - x))]
        values[y * width + x : y * width + x + len(run)] = run
        x, filled = x + len(run), filled + len(run)
    if filled < len(values):
        return values, "it skips some pixels, which show its first colour. Check how it looks, and save it as a PNG"
    return values, None
