"""Mixup and CutMix on a batch with channels first."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from .. import kernel
from ..base import checks
from ..base.errors import ConfigError
from ..sampling.draws import Draws
from .operation import CalledDirectly


class _Mix(NamedTuple):
    """What one image takes from its partner: a box, or else a share of every pixel."""

    own: float = 1.0  # the weight of the sample's own label
    box: tuple[slice, slice, slice] | None = None

    def for_kernel(self) -> tuple[float, ...]:
        if not self.box:
            return (self.own,)
        _, rows, columns = self.box
        return self.own, rows.start, columns.start, rows.stop - rows.start, columns.stop - columns.start


class Mixup(CalledDirectly):
    """Mixes each sample with its mirror in the batch: the first with the last, and so on.

    Args:
        mixup_alpha: Of Mixup's Beta distribution; 0 is off.
        cutmix_alpha: Of CutMix's Beta distribution; 0 is off.
        cutmix_minmax: Draws CutMix's sides from this range in place of lambda.
        prob: The chance of mixing at all.
        switch_prob: The chance of CutMix when both are on.
        mode: What shares one draw: the `batch`, a `pair`, or each `elem` alone.
        correct_lam: Weighs the labels by the box as it was clipped.
        label_smoothing: The share of each row of class weights that is spread over all classes.
        num_classes: The length of those rows.

    Example:
        >>> images, weights = Mixup(0.8, 1.0, num_classes=10)(images, labels)
    """

    def __init__(
        self,
        mixup_alpha: float = 1.0,
        cutmix_alpha: float = 0.0,
        cutmix_minmax: Sequence[float] | None = None,
        prob: float = 1.0,
        switch_prob: float = 0.5,
        mode: str = "batch",
        correct_lam: bool = True,
        label_smoothing: float = 0.1,
        num_classes: int = 1000,
    ) -> None:
        self.mixup_alpha = checks.number("mixup_alpha", mixup_alpha)
        self.cutmix_alpha = checks.number("cutmix_alpha", cutmix_alpha)
        if cutmix_minmax is None:
            self.cutmix_minmax = None
        else:
            self.cutmix_minmax = checks.interval("cutmix_minmax", cutmix_minmax, 0, 1)
        self.prob = checks.number("prob", prob, 0, 1)
        self.switch_prob = checks.number("switch_prob", switch_prob, 0, 1)
        self.mode = checks.choice("mode", "elem" if mode == "element" else mode, ("batch", "pair", "elem"))
        self.correct_lam = checks.flag("correct_lam", correct_lam)
        self.label_smoothing = checks.number("label_smoothing", label_smoothing, 0, 1)
        self.num_classes = checks.whole("num_classes", num_classes, 1)
        self.mixup_enabled = True
        self.set_apart()

    def __repr__(self) -> str:
        shown = (name for name in vars(self) if name != "mixup_enabled" and name[0] != "_")
        return f"Mixup({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    def __call__(self, x: ArrayLike, target: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The mixed images, and float32 rows of class weights. The arguments are left as they were."""
        images = np.asarray(x)
        images = np.array(images, images.dtype if images.dtype in (np.uint8, np.float16) else np.float32, order="C")
        return images, self.mix_in_place(images, np.asarray(target), self.next_draws() if self.mixup_enabled else None)

    def mix_in_place(self, images: np.ndarray, labels: np.ndarray, draws: Draws | None) -> np.ndarray:
        """Without draws nothing is mixed, but the labels still become rows."""
        if images.ndim != 4 or len(images) != len(labels):
            raise ConfigError(f"mixing needs NCHW images and a label each, and got {images.shape} and {labels.shape}.")
        count = len(images)
        mixes = [_Mix()] * count
        if draws:
            shared = self._draw(images, draws) if self.mode == "batch" else None
            for first in range(count // 2):
                mixes[first] = shared or self._draw(images, draws)
                mixes[-1 - first] = self._draw(images, draws) if self.mode == "elem" else mixes[first]
            _mix(images, mixes)
        return self._label_rows(labels, np.array([mix.own for mix in mixes], np.float32))

    def _draw(self, images: np.ndarray, draws: Draws) -> _Mix:
        can_cut = self.cutmix_alpha > 0 or self.cutmix_minmax is not None
        if draws.uniform() >= self.prob or not (can_cut or self.mixup_alpha):
            return _Mix()
        if not can_cut or (self.mixup_alpha and draws.uniform() >= self.switch_prob):
            return _Mix(draws.dirichlet(self.mixup_alpha, 2)[0])
        if self.cutmix_minmax:
            own = 1.0
        else:
            own = draws.dirichlet(self.cutmix_alpha, 2)[0]
        rows, columns = (self._span(side, own, draws) for side in images.shape[2:])
        if self.correct_lam or self.cutmix_minmax:
            own = 1 - (rows.stop - rows.start) * (columns.stop - columns.start) / math.prod(images.shape[2:])
        return _Mix(own, (slice(None), rows, columns))

    def _span(self, side: int, own: float, draws: Draws) -> slice:
        if self.cutmix_minmax:
            length = int(side * draws.uniform(*self.cutmix_minmax))
            start = draws.below(side - length + 1)
            return slice(start, start + length)
        half = int(side * math.sqrt(1 - own)) // 2
        centre = draws.below(side)
        return slice(max(0, centre - half), min(side, centre + half))

    def _label_rows(self, labels: np.ndarray, own: np.ndarray) -> np.ndarray:
        count = len(labels)
        kept = np.float32(1 - self.label_smoothing)
        rows = np.full((count, self.num_classes), self.label_smoothing / self.num_classes, np.float32)
        if labels.shape == rows.shape and self.num_classes > 1:
            rows += kept * (own[:, None] * labels + (1 - own[:, None]) * labels[::-1])
            return rows
        whole = labels.size == count and (labels == labels.astype(np.int64)).all()
        if not whole or labels.min(initial=0) < 0 or labels.max(initial=0) >= self.num_classes:
            raise ConfigError(
                f"mixing with num_classes={self.num_classes} got labels of shape {labels.shape} from {labels.min()} to "
                f"{labels.max()}. Give whole numbers below num_classes, or raise it."
            )
        labels = labels.reshape(count).astype(np.intp)
        rows[np.arange(count), labels] += kept * own
        rows[np.arange(count), labels[::-1]] += kept * (1 - own)
        return rows


def _mix(images: np.ndarray, mixes: list[_Mix]) -> None:
    if images.dtype == np.float32 and images.flags.carray and images.size and kernel.takes(*images.shape[2:]):
        kernel.native.mix(images, [mix.for_kernel() for mix in mixes])
        return
    for first in range(len(images) // 2):
        _exchange(images[first], images[-1 - first], mixes[first], mixes[-1 - first])


def _exchange(first: np.ndarray, last: np.ndarray, one: _Mix, other: _Mix) -> None:
    """Give each of two images its part of the other's original pixels."""
    for_last = None
    if other.box:
        for_last = first[other.box].copy()
    elif other.own < 1:
        for_last = _blend(last, first, other.own)
    if one.box:
        first[one.box] = last[one.box]
    elif one.own < 1:
        _blend(first, last, one.own, first)
    if for_last is not None:
        last[other.box or ...] = for_last


def _blend(own: np.ndarray, other: np.ndarray, weight: float, out: np.ndarray | None = None) -> np.ndarray:
    out = np.empty_like(own) if out is None else out
    a, b, target = (image.reshape(len(image), -1) for image in (own, other, out))
    if own.dtype == np.float16:  # NumPy converts half floats one at a time
        a, b = (cv2.convertFp16(image.view(np.int16)) for image in (a, b))
        cv2.convertFp16(cv2.addWeighted(a, weight, b, 1 - weight, 0, a), target.view(np.int16))
    else:
        cv2.addWeighted(a, weight, b, 1 - weight, 0, target)
    return out
