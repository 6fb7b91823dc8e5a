"""Samples deeper than 8 bits as bytes. Their range comes from the user or their type, never from their values."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..base.errors import ConfigError, UnreadableImageError

ValueRange = tuple[float, float]

BAND_PIXELS = 2**20  # a large image is converted in bands, so that the temporary arrays stay small
_WHITE_16_BITS = 65535
_USUAL_WHITES = (255, 1023, 4095, 16383, _WHITE_16_BITS)
_DARK_16_BITS = 16383  # all that 14 bits can hold
_DARK_FLOAT = 1 / 16
_HOT_SHARE = 0.001  # of a sensor's pixels, which are stuck at a high value
_FLOAT_OVERSHOOT = 0.1  # resampling leaves values a little outside 0 to 1


class DeepSamples(NamedTuple):
    """The stored colour values of an image that is deeper than 8 bits."""

    values: np.ndarray  # height x width x bands
    white: int | None  # by the file's type or header; None for signed and 32-bit integers, which have no usual range


class Misfit(NamedTuple):
    """Values that the range of their type does not suit."""

    low: float
    high: float
    reason: str


def check_value_range(value_range: ValueRange) -> None:
    try:
        black, white = value_range
        if math.isfinite(white - black) and black < white:
            return
    except (TypeError, ValueError):
        pass
    raise ConfigError(f"value_range is {value_range!r}. Give black and then a larger white, such as (0, 4095).")


def to_bytes(samples: DeepSamples, value_range: ValueRange | None) -> np.ndarray:
    """Scales to uint8, and clips what lies outside `value_range`."""
    values, white = samples
    if values.dtype.kind == "f" and np.isnan(values.max()):
        raise UnreadableImageError("some of its values are NaN, which has no brightness")
    if value_range:
        return scale(values, *value_range)
    if misfit := _out_of_range(samples):
        raise UnreadableImageError(describe([misfit]))
    assert white is not None
    return scale(values, 0, white)


def colour_to_bytes(samples: DeepSamples, value_range: ValueRange | None) -> np.ndarray:
    """As `to_bytes`, but 16-bit colour keeps its high byte, as Pillow and OpenCV reduce PNG and TIFF."""
    if not value_range and samples.white == _WHITE_16_BITS and samples.values.shape[2] > 1:
        return (samples.values >> 8).astype(np.uint8)
    return to_bytes(samples, value_range)


def scale(values: np.ndarray, black: float, white: float) -> np.ndarray:
    precision: type[np.floating] = np.float64
    if black == 0 and 1e-30 < white < 1e30 and values.itemsize <= 4:
        precision = np.float32  # faster, and exact enough
    scaled = np.empty(values.shape, np.uint8)
    rows = max(1, BAND_PIXELS // values.shape[1])
    for top in range(0, len(values), rows):
        band = values[top : top + rows].astype(precision).clip(black, white)
        scaled[top : top + rows] = np.rint((band - precision(black)) * precision(255 / (white - black)))
    return scaled


def find_misfit(samples: DeepSamples) -> Misfit | None:
    """Whether these values would be refused, or come out dark, without a `value_range`."""
    return _out_of_range(samples) or _too_dark(samples)


def _out_of_range(samples: DeepSamples) -> Misfit | None:
    values, white = samples
    low = float(values.min())
    high = float(values.max())
    if white is None:
        return Misfit(low, high, f"and {values.dtype.name} has no usual range")
    slack = _FLOAT_OVERSHOOT if values.dtype.kind == "f" else 0
    if low < -slack or high > white + slack:
        return Misfit(low, high, f"outside the 0 to {white} of their type")
    return None


def _too_dark(samples: DeepSamples) -> Misfit | None:
    values, white = samples
    if values.dtype.kind == "f":
        dark = values[values <= _DARK_FLOAT]
    elif white == _WHITE_16_BITS:
        dark = values[values <= _DARK_16_BITS]
    else:
        return None  # the file states its depth
    if values.size - dark.size > _HOT_SHARE * values.size:
        return None
    return Misfit(float(dark.min()), float(dark.max()), f"which is dark if {white} is white (value_range=[0,{white}])")


def describe(misfits: Sequence[Misfit]) -> str:
    """What is wrong, and a range that holds all the values."""
    low, high = _extent(misfits)
    return (
        f"the values run from {low:g} to {high:g}, {misfits[0].reason}. "
        f"State the values that mean black and white, probably {_range_that_holds(low, high)}"
    )


def describe_mixture(misfits: Sequence[Misfit], white: int) -> str:
    """As `describe`, where other files do suit the range up to `white`. The misfits' own range would clip them."""
    low, high = _extent(misfits)
    common = _range_that_holds(low, max(high, white))
    return (
        f"the values run from {low:g} to {high:g}, while others use their type's range of 0 to {white}. "
        f"Store all the files with one range or, if they have one already, pass {common}"
    )


def _extent(misfits: Sequence[Misfit]) -> tuple[float, float]:
    return min(misfit.low for misfit in misfits), max(misfit.high for misfit in misfits)


def _range_that_holds(low: float, high: float) -> str:
    """The argument, spelled so that Python and the command line take it."""
    white = high
    if low >= 0 and high > 1:
        white = next((usual for usual in _USUAL_WHITES if high <= usual), high)
    black = min(low, 0)
    if not (math.isfinite(white - black) and black < white):
        black = 0
        white = 1
    suggested = ",".join(np.format_float_positional(float(bound), 12, trim="-") for bound in (black, white))
    return f"value_range=[{suggested}]"
