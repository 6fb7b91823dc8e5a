"""Whether annotations were drawn on an image's stored pixels or on the upright ones. With EXIF, both occur."""

import numpy as np

from ..base.errors import UnreadableImageError
from ..images.header import Header
from ..images.modes import upright


def fitted_pixels(values: np.ndarray, orientation: int, header: Header, drawn_on: str | None, what: str) -> np.ndarray:
    """Height x width values from a file with this orientation, turned to fit the upright image."""
    values = upright(values, orientation)[:, :, 0]
    if needs_turning(header, values.shape, drawn_on if orientation == 1 else "upright", what):
        return upright(values, header.orientation)[:, :, 0]
    return values


def needs_turning(header: Header, drawn_size: tuple[int, ...] | None, drawn_on: str | None, what: str) -> bool:
    """`drawn_size` is the size that the annotations state. `what` names them in errors."""
    fits_upright = drawn_size in (None, header.upright_size)
    fits_stored = drawn_size in (None, header.stored_size)
    if not fits_upright and not fits_stored:
        assert drawn_size
        raise UnreadableImageError(
            f"it has {header.width} x {header.height} pixels, and {what} is for {drawn_size[1]} x {drawn_size[0]}. "
            "Bring the two to one size"
        )
    if header.orientation == 1:
        return False
    if fits_upright != fits_stored:
        return fits_stored
    if drawn_on is None:
        raise UnreadableImageError(
            f"its EXIF tag turns it, and {what} does not show whether it was drawn before or after that. Pass "
            "drawn_on='upright' if the labelling tool showed photos turned, as most do, and else drawn_on='stored'"
        )
    return drawn_on == "stored"
