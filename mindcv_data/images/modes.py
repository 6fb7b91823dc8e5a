"""Decoded pixels of any mode and orientation as upright grey or RGB bytes."""

import re
import struct
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageCms

from ..base.errors import UnreadableImageError
from .depth import BAND_PIXELS

ORIENTATION_TAG = 0x0112
EXIF_START = b"Exif\0\0"
WHITE = 255

_GREY_MODES = ("1", "L", "LA")
_EXIF_LONG = 4
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)([1-8])')
_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # OpenCV's codes; 5 to 8 are transposed first


class Decoded(NamedTuple):
    """What a format's reader returns: uint8 pixels as they are stored, and the file's EXIF orientation."""

    pixels: np.ndarray
    orientation: int = 1


def visible_pixels(image: Image.Image) -> np.ndarray:
    """An 8-bit Pillow image as height x width x 1 or 3. Transparent parts show white."""
    if image.mode == "P":
        colours = len(image.getpalette() or ()) // 3
        if any(image.histogram()[colours:]):
            raise UnreadableImageError(f"it uses more colours than the {colours} of its palette")
    width, height = image.size
    rows = max(1, BAND_PIXELS // width)
    if height <= rows:
        return _flatten(image)
    channels = 1 if image.mode in _GREY_MODES else 3
    pixels = np.empty((height, width, channels), np.uint8)
    for top in range(0, height, rows):
        band = image.crop((0, top, width, min(top + rows, height)))
        pixels[top : top + rows] = _flatten(band)
    return pixels


def _flatten(image: Image.Image) -> np.ndarray:
    if image.mode == "LAB":
        transform = ImageCms.buildTransform(ImageCms.createProfile("LAB"), ImageCms.createProfile("sRGB"), "LAB", "RGB")
        return np.asarray(ImageCms.applyTransform(image, transform))
    mode = "L" if image.mode in _GREY_MODES else "RGB"
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, (WHITE,) * 4)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return np.atleast_3d(np.asarray(image.convert(mode)))


def over_white(colour: np.ndarray, alpha: np.ndarray, premultiplied: bool = False) -> np.ndarray:
    """Lays grey or RGB bytes over white, by their height x width x 1 alpha."""
    height, width, channels = colour.shape
    bands = np.ascontiguousarray(np.dstack([to_channels(colour, 3), alpha]))
    layout = "RGBa" if premultiplied else "RGBA"
    image = Image.frombytes("RGBA", (width, height), bands.data, "raw", layout)
    return np.ascontiguousarray(visible_pixels(image)[:, :, :channels])


def with_channels(image: np.ndarray) -> np.ndarray:
    """OpenCV drops a single channel's axis."""
    return image if image.ndim == 3 else image[:, :, None]


def to_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    if pixels.shape[2] == channels:
        return pixels
    conversion = cv2.COLOR_GRAY2RGB if channels == 3 else cv2.COLOR_RGB2GRAY
    return with_channels(cv2.cvtColor(pixels, conversion))


def exif_orientation(tiff: bytes | memoryview, default: int = 1) -> int:
    """Damaged EXIF states no orientation."""
    # Pillow's EXIF reader would hold the GIL for a tenth of a photo's time.
    order = "<" if tiff[:2] == b"II" else ">"
    try:
        (directory,) = struct.unpack_from(order + "I", tiff, 4)
        (count,) = struct.unpack_from(order + "H", tiff, directory)
        for entry in range(directory + 2, directory + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", tiff, entry)
            if tag == ORIENTATION_TAG:
                layout = "I" if kind == _EXIF_LONG else "H"
                (value,) = struct.unpack_from(order + layout, tiff, entry + 8)
                return value if 1 <= value <= 8 else 1
    except struct.error:
        pass
    return default


def stated_orientation(exif: bytes, xmp: bytes = b"") -> int:
    default = 1
    if found := _XMP_ORIENTATION.search(xmp):
        default = int(found[1])
    return exif_orientation(exif.removeprefix(EXIF_START), default)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if 5 <= orientation <= 8:
        pixels = cv2.transpose(pixels)
    if orientation in _FLIPS:
        pixels = cv2.flip(pixels, _FLIPS[orientation])
    return with_channels(pixels)
