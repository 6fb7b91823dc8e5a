"""A Pillow image of any mode as the grey or RGB bytes that a viewer shows."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageCms

from .depth import BAND_PIXELS, ValueRange, to_bytes

_WHITE = 255


class Decoded(NamedTuple):
    """What every format's reader returns. The pixels are not yet turned upright."""

    pixels: np.ndarray
    doubt: str | None = None
    orientation: int = 1


def visible_pixels(image: Image.Image, *, value_range: ValueRange | None = None) -> np.ndarray:
    """Height x width x 1 or 3, uint8. Transparent parts show white, and deep samples are scaled."""
    return show(image, value_range).pixels


def show(image: Image.Image, value_range: ValueRange | None = None) -> Decoded:
    """As `visible_pixels`, with any doubt."""
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image)[:, :, None]
        pixels, doubt = to_bytes(values, value_range, 65535)
        if isinstance(image.info.get("transparency"), int):
            pixels[values == image.info["transparency"]] = _WHITE
        return Decoded(pixels, doubt)
    doubt = None
    if image.mode == "P" and any(image.histogram()[len(image.getpalette() or ()) // 3 :]):
        doubt = "it uses colours that its palette lacks. Check how it looks, and save it again"
    width, height = image.size
    rows = max(1, BAND_PIXELS // width)
    if height <= rows:
        return Decoded(_flatten(image), doubt)
    pixels = np.empty((height, width, 1 if image.mode in ("1", "L", "LA") else 3), np.uint8)
    for top in range(0, height, rows):
        pixels[top : top + rows] = _flatten(image.crop((0, top, width, min(top + rows, height))))
    return Decoded(pixels, doubt)


def _flatten(image: Image.Image) -> np.ndarray:
    if image.mode == "LAB":
        profiles = ImageCms.createProfile("LAB"), ImageCms.createProfile("sRGB")
        return np.asarray(ImageCms.applyTransform(image, ImageCms.buildTransform(*profiles, "LAB", "RGB")))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, (_WHITE,) * 4), image.convert("RGBA"))
    return np.atleast_3d(np.asarray(image.convert(mode)))


def over_white(colour: np.ndarray, alpha: np.ndarray, premultiplied: bool = False) -> np.ndarray:
    """Grey or RGB bytes with their height x width x 1 alpha."""
    bands = np.dstack([to_channels(colour, 3), alpha])
    image = Image.frombytes(
        "RGBA", (bands.shape[1], bands.shape[0]), bands.data, "raw", "RGBa" if premultiplied else "RGBA"
    )
    return np.ascontiguousarray(visible_pixels(image)[:, :, : colour.shape[2]])


def with_channels(image: np.ndarray) -> np.ndarray:
    """OpenCV drops a single channel's axis."""
    return image if image.ndim == 3 else image[:, :, None]


def to_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    if pixels.shape[2] == channels:
        return pixels
    return with_channels(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if channels == 3 else cv2.COLOR_RGB2GRAY))
