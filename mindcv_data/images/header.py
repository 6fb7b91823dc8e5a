"""An image's size and orientation, from its header."""

from typing import NamedTuple

import numpy as np

from . import jpeg, pillow
from .formats import format_of
from .picture import our_error, unreadable_type


class Header(NamedTuple):
    """The size of an image as it is stored, and the EXIF orientation by which it is turned upright."""

    height: int
    width: int
    orientation: int = 1

    @property
    def stored_size(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def upright_size(self) -> tuple[int, int]:
        if self.orientation >= 5:
            return self.width, self.height
        return self.height, self.width

    def matrix(self) -> np.ndarray:
        """Takes a point (x, y, 1) of the stored image to the upright one."""
        matrix = np.eye(3)
        if self.orientation >= 5:
            matrix = matrix[[1, 0, 2]]
        height, width = self.upright_size
        if self.orientation in (2, 3, 6, 7):
            matrix[0] = width * matrix[2] - matrix[0]
        if self.orientation in (3, 4, 7, 8):
            matrix[1] = height * matrix[2] - matrix[1]
        return matrix


def header_of(image: np.ndarray) -> Header:
    """Of a file's bytes, or of pixels."""
    if image.ndim > 1:
        return Header(*image.shape[:2])
    if found := jpeg.read_size(image):
        return Header(*found[:3])
    try:
        return Header(*_read_size(np.ascontiguousarray(image).data))
    except Exception as error:
        raise our_error(error, f"{len(image):,} bytes") from None


def _read_size(data: memoryview) -> tuple[int, int, int]:
    kind = format_of(data)
    if kind == "TIFF":
        from . import tiff

        return tiff.read_size(data.tobytes())
    if kind == "JPEG":  # of an unusual kind
        pixels, orientation = jpeg.read(data.tobytes())
        return pixels.shape[0], pixels.shape[1], orientation
    if kind in pillow.FORMATS:
        return pillow.read_size(kind, data)
    raise unreadable_type(kind, data.tobytes())
