"""Whether a dataset's deep images need a `value_range`. One file cannot tell: it may be a dark frame."""

import contextlib

import numpy as np
import xxhash

from ..base.errors import ConfigError
from . import pillow
from .depth import DeepSamples, Misfit, describe, describe_mixture, find_misfit
from .formats import format_of

JUDGED_FILES = 32


class DepthJudge:
    """Is shown some files of one dataset, and stops if most of the deep ones do not suit the range of their type.

    Only deep files are decoded, and no more once half of the files suit. Unreadable files are left to whoever uses
    them. Show it no masks, as their values are small on purpose.
    """

    def __init__(self, place: str) -> None:
        self._place = place
        self._count = 0
        self._misfits: list[Misfit] = []
        self._first_misfit = ""  # its name, if that is known
        self._suited_whites: list[int] = []
        self._watched: list[int] = []  # hashes
        self.is_satisfied = False

    def see(self, data: bytes, name: str = "") -> None:
        self._count += 1
        samples = _deep_samples(data)
        if samples is None or not samples.values.min() < samples.values.max():  # one value, or NaN, tells nothing
            return
        if misfit := find_misfit(samples):
            self._misfits.append(misfit)
            self._first_misfit = self._first_misfit or name
            return
        assert samples.white is not None
        self._suited_whites.append(samples.white)
        if 2 * len(self._suited_whites) >= JUDGED_FILES:
            self.is_satisfied = True

    def decide(self) -> None:
        count = len(self._misfits)
        is_lone_frame = count == 1 < self._count  # it does not speak for the dataset
        if count > len(self._suited_whites) and not is_lone_frame:
            raise ConfigError(self._complaint())
        self.is_satisfied = True

    def _complaint(self) -> str:
        where = f"in {len(self._misfits)} of {self._count} images sampled from {self._place}"
        if not self._suited_whites:
            return f"{where}, {describe(self._misfits)}."
        if self._first_misfit:
            where += f", such as {self._first_misfit}"
        return f"{where}, {describe_mixture(self._misfits, max(self._suited_whites))}."

    def watch(self, image: np.ndarray) -> None:
        """For data that cannot be sampled beforehand: judges the first files that pass."""
        if self.is_satisfied or image.ndim > 1:
            return
        data = image.tobytes()
        digest = xxhash.xxh3_64_intdigest(data)
        if digest not in self._watched:  # a small dataset comes round again
            self.see(data)
        self._watched.append(digest)
        if len(self._watched) >= JUDGED_FILES:
            self.decide()


def _deep_samples(data: bytes) -> DeepSamples | None:
    kind = format_of(data)
    if kind == "TIFF":
        from . import tiff

        with contextlib.suppress(Exception):  # decoders raise many kinds of error on damaged files
            return tiff.deep_samples(data)
    elif kind in pillow.FORMATS:
        with contextlib.suppress(Exception):
            return pillow.deep_samples(kind, data)
    return None
