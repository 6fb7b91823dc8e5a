"""Whether annotations were drawn on an image's stored pixels or on the upright ones. With EXIF, both occur."""

from ..base.errors import UnreadableImageError
from ..images.outline import Outline


def needs_turning(outline: Outline, drawn_size: tuple[int, ...] | None, drawn_on: str | None, what: str) -> bool:
    """`drawn_size` is the size that the annotations state. `what` names them in errors."""
    fits_upright = drawn_size in (None, outline.upright_size)
    fits_stored = drawn_size in (None, outline.stored_size)
    if not fits_upright and not fits_stored:
        assert drawn_size
        raise UnreadableImageError(
            f"it has {outline.width} x {outline.height} pixels, and {what} is for {drawn_size[1]} x {drawn_size[0]}. "
            "Bring the two to one size"
        )
    if outline.orientation == 1:
        return False
    if fits_upright != fits_stored:
        return fits_stored
    if drawn_on is None:
        raise UnreadableImageError(
            f"its EXIF tag turns it, and {what} does not show whether it was drawn before or after that. Pass "
            "drawn_on='upright' if the labelling tool showed photos turned, as most do, and else drawn_on='stored'"
        )
    return drawn_on == "stored"
