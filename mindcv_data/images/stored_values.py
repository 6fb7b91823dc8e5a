"""The numbers that an image file stores, as a mask needs them: a palette's indices stay indices."""

import io
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..base.errors import UnreadableImageError
from . import pillow
from .formats import format_of
from .picture import Picture, our_error, unreadable_type


class StoredValues(NamedTuple):
    """Height x width numbers, or height x width x bands."""

    values: np.ndarray
    palette: np.ndarray | None = None  # a row of red, green and blue for each index
    orientation: int = 1
    is_lossy: bool = False


def read_stored_values(file: np.ndarray) -> StoredValues:
    data = file.tobytes()
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        return StoredValues(_read_npy(data))
    kind = format_of(data)
    if kind == "JPEG":
        picture = Picture(file, exif_transpose=False)
        return StoredValues(picture.pixels(), is_lossy=True)
    try:
        if kind == "TIFF":
            from . import tiff

            return StoredValues(*tiff.read_as_stored(data))
        if kind not in pillow.FORMATS:
            raise unreadable_type(kind, data)
        image, orientation = pillow.read_as_stored(kind, data)
    except Exception as error:
        raise our_error(error, f"{len(data):,} bytes") from None
    return values_of_pillow(image)._replace(orientation=orientation)


def _read_npy(data: bytes) -> np.ndarray:
    try:
        values = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception as error:
        raise our_error(error, f"{len(data):,} bytes") from None
    if values.ndim == 3 and len(values) == 1:  # channels first
        values = values[0]
    if values.dtype.kind not in "biuf" or values.ndim not in (2, 3):
        raise UnreadableImageError(f"it holds {values.dtype} of shape {values.shape}, and no number for each pixel")
    return values.astype(np.uint8) if values.dtype == bool else values


def values_of_pillow(image: Image.Image) -> StoredValues:
    palette = None
    if image.mode in ("P", "PA"):
        palette = np.array(image.getpalette("RGB"), np.uint8).reshape(-1, 3)
    values = np.asarray(image)
    if image.mode == "1":  # whose True is stored as 255
        values = values.astype(np.uint8)
    return StoredValues(values, palette, is_lossy=image.format == "JPEG")


def stored_values(stored: Any) -> StoredValues:
    """Takes a file's bytes or an array. Given the error of reading that file, it raises that."""
    if isinstance(stored, UnreadableImageError):
        raise UnreadableImageError(str(stored))
    if isinstance(stored, StoredValues):
        return stored
    if stored.ndim == 1:
        return read_stored_values(stored)
    return StoredValues(stored)
