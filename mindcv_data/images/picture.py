"""An image file of any format, decoded as late and as little as possible."""

import io
import struct
from collections.abc import Callable

import cv2
import numpy as np
from PIL import (
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    ImageFile,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from ..errors import UnreadableImageError
from . import jpeg
from .modes import visible_pixels, with_channels

MOST_PIXELS = 2**28

# Opened by their own classes: `Image.open` would try formats that run programs, and has a pixel limit of its own.
_FORMATS: dict[tuple[bytes, ...], Callable[[io.BytesIO], ImageFile.ImageFile]] = {
    (b"\xff\xd8",): JpegImagePlugin.JpegImageFile,
    (b"\x89PNG",): PngImagePlugin.PngImageFile,
    (b"RIFF",): WebPImagePlugin.WebPImageFile,
    (b"GIF8",): GifImagePlugin.GifImageFile,
    (b"BM",): BmpImagePlugin.BmpImageFile,
    tuple(bytes([size, 0, 0, 0]) for size in (12, 40, 108, 124)): BmpImagePlugin.DibImageFile,
    (b"II", b"MM"): TiffImagePlugin.TiffImageFile,
    tuple(b"P%d" % kind for kind in range(1, 7)): PpmImagePlugin.PpmImageFile,
}
_ORIENTATION_TAG = 0x0112
_BMP_RLE4 = 2
_FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # OpenCV's codes; 5 to 8 are transposed first


class Picture:
    """An image whose size is known before it is decoded. With `reused`, it is decoded once for several crops."""

    def __init__(self, image: np.ndarray, exif_transpose: bool = True, reused: bool = False) -> None:
        self._data, self._exif_transpose, self._reused = image, exif_transpose, reused
        self._header = jpeg.read_header(image.data) if image.ndim == 1 else None
        self._decoded: dict[int, np.ndarray] = {}
        if self._header:
            self.height, self.width, orientation, _ = self._header
            _check_size(self.width, self.height)
            self._orientation = orientation if exif_transpose else 1
            if self._orientation >= 5:
                self.height, self.width = self.width, self.height
        else:
            self._decoded[1] = _decode_any(image, exif_transpose) if image.ndim == 1 else image
            self.height, self.width = self._decoded[1].shape[:2]

    def best_shrink(self, most: float) -> int:
        """The largest factor, up to `most`, by which decoding can shrink this image for free."""
        if most < 2 or not self._header or (self._orientation != 1 and (self.height % 8 or self.width % 8)):
            return 1  # turning a partial last block would shift the image
        return 8 if most >= 8 else 4 if most >= 4 else 2

    def pixels(self, rows: int, shrink: int = 1) -> np.ndarray:
        """The image at 1/`shrink` of its size. Only the first `rows` are sure to be right."""
        if shrink in self._decoded or self._header is None:
            return self._decoded[shrink]
        whole = self._reused or self._orientation != 1
        pixels = jpeg.decode(self._data, self._header, self._header.height if whole else rows, shrink)
        if pixels is None:
            pixels = _decode_any(self._data, False, shrink)
        pixels = _upright(pixels, self._orientation)
        if whole:
            self._decoded[shrink] = pixels
        return pixels


def _check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise UnreadableImageError(f"it has {width:,} x {height:,} pixels, over the limit of {MOST_PIXELS:,}")


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if 5 <= orientation <= 8:
        pixels = cv2.transpose(pixels)
    return with_channels(cv2.flip(pixels, _FLIPS[orientation]) if orientation in _FLIPS else pixels)


def _decode_any(data: np.ndarray, exif_transpose: bool, shrink: int = 1) -> np.ndarray:
    content = data.tobytes()
    opener = next((opener for starts, opener in _FORMATS.items() if content.startswith(starts)), None)
    if opener is None:
        kinds = "JPEG, PNG, WebP, GIF, BMP, TIFF or PNM"
        raise UnreadableImageError(
            f"it starts with {content[:12]!r}, so it is no {kinds}" if content else "it is empty"
        )
    try:
        with opener(io.BytesIO(content)) as image:
            _check_size(*image.size)
            if isinstance(image, BmpImagePlugin.BmpImageFile) and image.info["compression"] == _BMP_RLE4:
                return _decode_rle4(content, image.tile[0][2])
            image.load()  # this turns a TIFF upright, and drops its tag
            orientation = _stated_orientation(image) if exif_transpose else 1
            return _upright(visible_pixels(image.reduce(shrink) if shrink > 1 else image), orientation)
    except UnreadableImageError:
        raise
    except Exception as error:  # Pillow's readers raise many kinds on damaged files
        raise UnreadableImageError(str(error) or type(error).__name__) from None


def _decode_rle4(bitmap: bytes, pixels_at: int) -> np.ndarray:
    """Pillow before 13, which is all that Python 3.10 has, loses its place after a literal run of odd length."""
    if not bitmap.startswith(b"BM"):  # OpenCV needs the file header that a DIB lacks
        bitmap = struct.pack("<2s8xI", b"BM", 14 + pixels_at) + bitmap
    pixels = cv2.imdecode(np.frombuffer(bitmap, np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise UnreadableImageError("its run-length data is damaged or cut short")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def _stated_orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(_ORIENTATION_TAG, 1))
    except Exception:  # viewers show an image whose EXIF is damaged
        return 1
