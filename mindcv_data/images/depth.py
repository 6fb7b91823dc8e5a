"""Samples deeper than 8 bits as bytes. Their range comes from the user or their type, never from their values."""

import math

import numpy as np

from ..errors import ConfigError, UnreadableImageError

ValueRange = tuple[float, float]

BAND_PIXELS = 2**20  # a large image is converted in bands, so that the temporary arrays stay small
_NEARLY_BLACK = 16  # what 12 bits come to when they are taken for 16
_HOT_PIXELS = 0.001
_OVERSHOOT = 0.1  # resampling leaves values a little outside their range
_ADVICE = "State the stored values that mean black and white, such as value_range="


def check_value_range(value_range: ValueRange) -> None:
    try:
        black, white = value_range
        if math.isfinite(white - black) and black < white:
            return
    except (TypeError, ValueError):
        pass
    raise ConfigError(f"value_range is {value_range!r}. Give black and then a larger white, such as (0, 4095).")


def to_bytes(values: np.ndarray, value_range: ValueRange | None, top: int | None) -> tuple[np.ndarray, str | None]:
    """Height x width x bands as uint8, and any doubt. `top` is the largest value that the file's type allows."""
    floating = values.dtype.kind == "f"
    low, high = float(values.min()), float(values.max())
    if math.isnan(high):
        raise UnreadableImageError("some of its values are NaN, which has no brightness")
    black, white = value_range or (0, 1 if floating else top or 65535)
    found = f"its values run from {low:g} to {high:g}"
    advice = _ADVICE + ("(0, 255)" if floating else "(0, 4095)")
    doubt = None
    if not value_range:
        slack = _OVERSHOOT if floating else 0
        if low < -slack or high > white + slack:
            raise UnreadableImageError(f"{found}, outside the {black} to {white} assumed for its type. {advice}")
        if low < 0 or high > white:
            doubt = f"{found}, and were clipped to 0 to 1. {_ADVICE}(0, 1)"
        elif not floating and not top:
            doubt = f"its {values.dtype} values have no agreed range, and were read as 0 to {white}. {advice}"
    if not value_range and white == 65535 and values.shape[2] > 1:
        scaled = (values >> 8).astype(np.uint8)  # as Pillow and OpenCV reduce 16-bit colour
    else:
        scaled = scale(values, black, white)
    hot = 0 if value_range else _HOT_PIXELS * scaled.size
    if high > low and np.count_nonzero(scaled > _NEARLY_BLACK) <= hot:
        doubt = f"it comes out nearly black: {found}, and {white:g} is taken as white. {advice}"
    return scaled, doubt


def scale(values: np.ndarray, black: float, white: float) -> np.ndarray:
    scaled = np.empty(values.shape, np.uint8)
    exact = np.float32 if black == 0 and 1e-30 < white < 1e30 and values.itemsize <= 4 else np.float64
    rows = max(1, BAND_PIXELS // values.shape[1])
    for top in range(0, len(values), rows):
        band = values[top : top + rows].astype(exact).clip(black, white)
        scaled[top : top + rows] = np.rint((band - exact(black)) * exact(255 / (white - black)))
    return scaled
