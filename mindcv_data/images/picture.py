"""An image file of any format, decoded as late and as little as possible."""

import numpy as np

from ..base.errors import DataError, UnreadableImageError
from . import jpeg, pillow
from .depth import ValueRange, check_value_range
from .formats import READABLE_FORMATS, format_of
from .limits import out_of_memory
from .modes import to_channels, upright


class Picture:
    """An image whose size is known before it is decoded.

    Args:
        image: A file's bytes, or pixels.
        exif_transpose: Turns the image upright.
        reused: Keeps its pixels, for several crops.
        value_range: The stored values that mean black and white in samples deeper than 8 bits.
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
        self._data = image
        self._reused = reused
        self.plain_jpeg: np.ndarray | None = None  # the file, if the kernel may try to decode it
        self._decoded: dict[int, np.ndarray] = {}  # by shrink
        self.orientation = 1  # by which a JPEG is yet to be turned
        self._is_jpeg = False
        if image.ndim == 1 and (header := jpeg.read_size(image)):
            self._is_jpeg = True
            self.height, self.width, orientation, kernel_covers = header
            if exif_transpose:
                self.orientation = orientation
            if kernel_covers:
                self.plain_jpeg = image
            if self.orientation >= 5:
                self.height, self.width = self.width, self.height
            return
        if image.ndim == 1:
            try:
                image = _decode_whole(np.ascontiguousarray(image).data, exif_transpose, value_range)
            except Exception as error:
                raise our_error(error, f"{len(image):,} bytes") from None
        self._decoded[1] = image
        self.height, self.width = image.shape[:2]

    @property
    def decoded(self) -> np.ndarray | None:
        """The pixels of any image but a JPEG, which were made on opening it."""
        return None if self._is_jpeg else self._decoded[1]

    def best_shrink(self, most: float) -> int:
        """The largest factor, up to `most`, by which decoding can shrink this image for free."""
        if most < 2 or not self._is_jpeg:
            return 1
        if self.orientation != 1 and (self.height % 8 or self.width % 8):
            return 1  # turning a partial last block would shift the image
        return next(shrink for shrink in (8, 4, 2) if shrink <= most)

    def pixels(self, shrink: int = 1) -> np.ndarray:
        """The whole image at 1/`shrink` of its size."""
        if shrink in self._decoded or not self._is_jpeg:
            return self._decoded[shrink]
        try:
            pixels = jpeg.decode(self._data, shrink)
            if pixels is None:
                pixels = to_channels(jpeg.read(self._data.tobytes(), shrink).pixels, 3)
            pixels = upright(pixels, self.orientation)
        except Exception as error:
            raise our_error(error, f"{self.width:,} x {self.height:,} pixels") from None
        if self._reused:
            self._decoded[shrink] = pixels
        return pixels


def _decode_whole(data: memoryview, exif_transpose: bool, value_range: ValueRange | None) -> np.ndarray:
    kind = format_of(data)
    if kind == "TIFF":
        from . import tiff  # tifffile is slow to import, and most datasets have no TIFF

        return upright(*tiff.read(data.tobytes(), value_range))  # always turned, as Pillow and OpenCV do
    if kind == "JPEG":
        pixels, orientation = jpeg.read(data.tobytes())
    elif kind in pillow.FORMATS:
        pixels, orientation = pillow.read(kind, data, value_range)
    else:
        raise unreadable_type(kind, data.tobytes())
    if exif_transpose:
        return upright(pixels, orientation)
    return pixels


def unreadable_type(kind: str | None, data: bytes) -> UnreadableImageError:
    if not data:
        return UnreadableImageError("it is empty")
    if kind:
        reason = f"its type is {kind}, which cannot be read"
    else:
        reason = f"it starts with {data[:12]!r}, so it is none of {', '.join(READABLE_FORMATS)}"
    return UnreadableImageError(f"{reason}. Convert it to JPEG or PNG, or leave it out with `extensions`")


def our_error(error: Exception, size: str) -> Exception:
    """Decoders raise many kinds of error on damaged files. Only the file's own faults may count as unreadable."""
    if isinstance(error, DataError | ImportError):
        return error
    if isinstance(error, MemoryError):
        return out_of_memory(size)
    return UnreadableImageError(str(error) or type(error).__name__)
