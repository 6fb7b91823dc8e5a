"""Whether a fax-compressed TIFF holds all its rows. libtiff leaves missing ones blank without an error."""

import io
import re

import numpy as np
from PIL import Image, TiffImagePlugin
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage

from ..errors import UnreadableImageError

_ROW_START = re.compile(rb"(?<=\0{11}\x01)(?!\x01?\0{11})")  # an end-of-line code with a row after it
_END_OF_BLOCK = (b"\0" * 11 + b"\1") * 2
_END_OF_BLOCK_BYTES = 3
_MISSING = "some of its pixels are missing (a strip or tile has too few rows)"


def check_rows(page: TiffPage, strips: list[memoryview], pixels: np.ndarray | None) -> str | None:
    """Returns any doubt. `pixels` are as they are stored, or None if they have been turned."""
    doubt = None
    for index, strip in enumerate(strips):
        top = index * page.rowsperstrip
        rows = page.tilelength or min(page.rowsperstrip, page.imagelength - top)
        bits = np.unpackbits(
            np.frombuffer(strip, np.uint8), bitorder="little" if page.fillorder == 2 else "big"
        ).tobytes()
        if page.compression == COMPRESSION.CCITT_T4:
            if 0 < len(_ROW_START.findall(bits.rstrip(b"\0")[:-1])) < rows:
                raise UnreadableImageError(_MISSING)
        elif page.compression == COMPRESSION.CCITT_T6 and pixels is not None and not page.is_tiled:
            # The standard says how each row is coded, so rows that the file lacks make a new coding longer.
            ones = (pixels[top : top + rows, :, 0] > 0) ^ (page.photometric == PHOTOMETRIC.MINISWHITE)
            excess = _group4_size(ones) - len(strip)
            if excess > 0 and _END_OF_BLOCK in bits:
                doubt = "it seems to hold fewer rows than it states. Check how it looks, and save it again"
            elif excess > _END_OF_BLOCK_BYTES:
                raise UnreadableImageError(_MISSING)
    return doubt


def _group4_size(ones: np.ndarray) -> int:
    file = io.BytesIO()
    Image.fromarray(ones).save(file, "TIFF", compression="group4", strip_size=2**31)
    file.seek(0)
    return sum(TiffImagePlugin.TiffImageFile(file).tag_v2[TiffImagePlugin.STRIPBYTECOUNTS])
