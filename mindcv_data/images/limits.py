"""Limits on an image's size, checked from its header before any memory is filled."""

import numpy as np
import psutil

from ..base.errors import DataError, UnreadableImageError

MOST_PIXELS = 2**28
MOST_SAMPLE_BYTES = 2**31
SMALL_PIXELS = 2**22  # up to here, decoding is as quick as any check
_SMALL_BYTES = 2**26

MISSING_PIXELS = "some of its pixels are missing (its data ends too soon)"


class ImageMemoryError(DataError, MemoryError):
    """Depends on the machine and not on the file, so `on_error="replace"` does not cover it."""


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise UnreadableImageError(f"it has {width:,} x {height:,} pixels, over the limit of {MOST_PIXELS:,}")
    if width <= 0 or height <= 0:
        raise UnreadableImageError(f"it states a size of {width:,} x {height:,} pixels")


def check_claim(width: int, height: int, stored: int, most_per_byte: float) -> None:
    """Refuses a large image that is stored in fewer bytes than its format's best compression could give."""
    check_size(width, height)
    if width * height > max(SMALL_PIXELS, stored * most_per_byte):
        raise UnreadableImageError(f"it claims {width:,} x {height:,} pixels, more than its {stored:,} bytes can hold")


def check_memory(width: int, height: int, bytes_per_pixel: float) -> None:
    """Fails now if decoding would run out of memory later, which most decoders report as they do a damaged file."""
    needed = int(width * height * bytes_per_pixel)
    if needed <= _SMALL_BYTES:
        return
    try:
        np.empty(needed, np.uint8)  # never touched, so it costs nothing, but it meets a limit on address space
        if needed > psutil.virtual_memory().available:
            raise MemoryError
    except MemoryError:
        raise out_of_memory(f"{width:,} x {height:,} pixels, which takes about {needed / 1e9:.1f} GB") from None


def out_of_memory(what: str) -> ImageMemoryError:
    return ImageMemoryError(
        f"there is not enough memory to decode an image of {what}. "
        "Give the job more memory or fewer workers, or store the image smaller"
    )
