"""Which way up a file says that it is. Damaged metadata states nothing, as in a viewer."""

import re
import struct

import cv2
import numpy as np

from .modes import with_channels

TAG = 0x0112
EXIF_START = b"Exif\0\0"
_IN_XMP = re.compile(rb'tiff:Orientation(?:="|>)([1-8])')
_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # OpenCV's codes; 5 to 8 are transposed first


def exif_orientation(tiff: bytes | memoryview, default: int = 1) -> int:
    # Pillow's EXIF reader would hold the GIL for a tenth of a photo's time.
    order = "<" if tiff[:2] == b"II" else ">"
    try:
        (first,) = struct.unpack_from(order + "I", tiff, 4)
        for entry in range(first + 2, first + 2 + 12 * struct.unpack_from(order + "H", tiff, first)[0], 12):
            tag, kind = struct.unpack_from(order + "HH", tiff, entry)
            if tag == TAG:
                (value,) = struct.unpack_from(order + ("I" if kind == 4 else "H"), tiff, entry + 8)
                return value if 1 <= value <= 8 else 1
    except struct.error:
        pass
    return default


def stated_orientation(exif: bytes, xmp: bytes = b"") -> int:
    in_xmp = _IN_XMP.search(xmp)
    return exif_orientation(exif.removeprefix(EXIF_START), int(in_xmp[1]) if in_xmp else 1)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if 5 <= orientation <= 8:
        pixels = cv2.transpose(pixels)
    return with_channels(cv2.flip(pixels, _FLIPS[orientation]) if orientation in _FLIPS else pixels)
