"""An image file of any format, decoded as late and as little as possible."""

from collections.abc import Callable

import numpy as np

from ..errors import DataError, UnreadableImageError
from . import avif, bmp, gif, jpeg, odd_jpeg, png, pnm, webp
from .depth import ValueRange, check_value_range
from .jpeg_layout import check_jpeg_size
from .limits import SMALL_PIXELS, is_out_of_memory, out_of_memory
from .modes import Decoded, to_channels
from .orientation import upright

_TIFF_STARTS = (b"II", b"MM")


def _read_tiff(data: bytes, value_range: ValueRange | None) -> Decoded:
    from . import tiff  # tifffile is slow to import, and most datasets have no TIFF

    return tiff.read(data, value_range)


# Never `Image.open`: it would try formats that run programs, and has a pixel limit of its own.
_READERS: dict[tuple[bytes, ...], Callable[[bytes, ValueRange | None], Decoded]] = {
    (b"\xff\xd8",): odd_jpeg.read,
    (b"\x89PNG",): png.read,
    (b"RIFF",): webp.read,
    (b"GIF8",): gif.read,
    (b"BM", *(bytes([size, 0, 0, 0]) for size in (12, 40, 108, 124))): bmp.read,
    _TIFF_STARTS: _read_tiff,
    tuple(b"P%d" % kind for kind in range(1, 7)): pnm.read,
}


class Picture:
    """An image whose size is known before it is decoded. With `reused`, it is decoded once for several crops.

    `value_range` holds the stored values that mean black and white in samples deeper than 8 bits.
    After `pixels`, `doubt` is None, or says why they may not be what was meant, and the way out.
    """

    def __init__(
        self,
        image: np.ndarray,
        exif_transpose: bool = True,
        reused: bool = False,
        *,
        value_range: ValueRange | None = None,
    ) -> None:
        if value_range is not None:
            check_value_range(value_range)
        self._data, self._reused = image, reused
        self._header = header = jpeg.read_header(image.data) if image.ndim == 1 else None
        self._decoded: dict[int, np.ndarray] = {}
        self.doubt: str | None = None
        if header:
            self.height, self.width = header.height, header.width
            if self.height * self.width > SMALL_PIXELS:
                check_jpeg_size(self.width, self.height, len(image), header.several_scans)
            self._orientation = header.orientation if exif_transpose else 1
            if self._orientation >= 5:
                self.height, self.width = self.width, self.height
            return
        if image.ndim == 1:
            try:
                image, self.doubt = _decode_any(image.tobytes(), exif_transpose, value_range)
            except Exception as error:
                raise _explained(error, f"{len(image):,} bytes") from None
        self._decoded[1] = image
        self.height, self.width = image.shape[:2]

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
        try:
            pixels = jpeg.decode(self._data, self._header, self._header.height if whole else rows, shrink)
            if pixels is None:
                pixels, self.doubt, _ = odd_jpeg.read(self._data.tobytes(), shrink=shrink)
                pixels = to_channels(pixels, 3)
            pixels = upright(pixels, self._orientation)
        except Exception as error:
            raise _explained(error, f"{self.width:,} x {self.height:,} pixels") from None
        if whole:
            self._decoded[shrink] = pixels
        return pixels


def _decode_any(data: bytes, exif_transpose: bool, value_range: ValueRange | None) -> tuple[np.ndarray, str | None]:
    read = avif.read if avif.is_avif(data) else next((r for at, r in _READERS.items() if data.startswith(at)), None)
    if read is None:
        kinds = "JPEG, PNG, WebP, AVIF, GIF, BMP, TIFF or PNM"
        raise UnreadableImageError(f"it starts with {data[:12]!r}, so it is no {kinds}" if data else "it is empty")
    pixels, doubt, orientation = read(data, value_range)
    return upright(pixels, orientation if exif_transpose or data.startswith(_TIFF_STARTS) else 1), doubt


def _explained(error: Exception, size: str) -> Exception:
    """Decoders raise many kinds of error on damaged files. Only the file's own faults may count as unreadable."""
    if isinstance(error, DataError | ImportError):
        return error
    if is_out_of_memory(error):
        return out_of_memory(size)
    return UnreadableImageError(str(error) or type(error).__name__)
