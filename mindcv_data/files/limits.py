"""The largest file that is read as one image."""

from ..base.errors import UnreadableImageError

MOST_IMAGE_BYTES = 2**30


def require_readable_size(size: int) -> None:
    if size > MOST_IMAGE_BYTES:
        raise UnreadableImageError(f"it has {size:,} bytes, over the limit of 1 GiB for an image file")
