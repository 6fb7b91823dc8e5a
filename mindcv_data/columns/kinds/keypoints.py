"""Objects that also have keypoints, of which a mirror swaps the left and the right ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...base.errors import ConfigError, did_you_mean, listing
from ...steps.base import Size
from ..kind import Arrays, Canvas, Kind
from ..objects import Objects
from ..options import AnnotationOptions
from ..schema import KEYPOINTS, LABEL
from .boxes import Boxes

_SIDE = re.compile("(?i:left|right)|左|右|(?<![A-Za-z])(?:[lrLR](?![A-Za-z])|[LR](?=[A-Z]))|(?<=[a-z])[LR](?![a-z])")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l", "左": "右", "右": "左"}


@dataclass(frozen=True)
class Keypoints(Boxes):
    """The shape is the number of keypoints that an object has."""

    mirrored_keypoints: tuple[int, ...] | None = None  # for each keypoint, the one that it becomes in a mirror
    keypoint_names: tuple[str, ...] | None = None

    name = "keypoints"
    summary = "boxes and keypoints of {classes}"
    options = (*Boxes.options, "keypoint_names", "flip_pairs")

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return super().shapes | {KEYPOINTS: (*self.shape, 3)}

    def with_options(self, options: AnnotationOptions) -> "Keypoints":
        """Settles the names and the pairs. The user's word comes first, then the data's, and last the names."""
        (count,) = self.shape
        names = options.keypoint_names or self.keypoint_names
        if names and len(names) != count:
            raise ConfigError(
                f"the objects have {count} keypoints, and {len(names)} are named. Correct keypoint_names."
            )
        mirrored = self.mirrored_keypoints
        if options.flip_pairs is not None:
            mirrored = _from_pairs(options.flip_pairs, names or (), count)
        elif mirrored is None:
            pairs = _pairs_by_name(names or ())
            # One point may lie on the axis, as a nose does. Two could be a pair, in words that we do not know.
            if count - 2 * len(pairs) < 2:
                mirrored = _from_pairs(pairs, (), count)
        return replace(self, mirrored_keypoints=mirrored, keypoint_names=tuple(names) if names else None)

    def moved(self, value: Objects, matrix: np.ndarray, size: Size) -> Objects:
        moved = value.moved(matrix, size)
        is_mirror = matrix[0, 0] * matrix[1, 1] < matrix[0, 1] * matrix[1, 0]
        if not is_mirror or KEYPOINTS not in moved.arrays:  # which a user's function may have dropped
            return moved
        if self.mirrored_keypoints is None:
            raise _unknown_pairs(self.keypoint_names or ())
        return moved.changed(keypoints=moved.arrays[KEYPOINTS][:, list(self.mirrored_keypoints)])

    def shared_with(self, other: Any, number: int) -> Kind:
        mirrored = other.mirrored_keypoints
        if other.keypoint_names != self.keypoint_names:
            order = _order_by_name(self.keypoint_names or (), other.keypoint_names or (), number)
            mirrored = mirrored and tuple(order.index(mirrored[place]) for place in order)
        if other.shape != self.shape:
            raise ConfigError(f"datasets 0 and {number} differ in their number of keypoints. Give both the same.")
        if mirrored != self.mirrored_keypoints:
            raise ConfigError(
                f"datasets 0 and {number} differ in which keypoints are left and right. Give both the same flip_pairs."
            )
        return super().shared_with(other, number)

    def adopted(self, value: Objects, own: "Keypoints", new_labels: np.ndarray | None) -> Objects:
        if own.keypoint_names and self.keypoint_names and own.keypoint_names != self.keypoint_names:
            order = list(map(own.keypoint_names.index, self.keypoint_names))
            value = value.changed(keypoints=value.arrays[KEYPOINTS][:, order])
        return super().adopted(value, own, new_labels)

    def draw(self, canvas: Canvas, column: str, row: Arrays) -> None:
        super().draw(canvas, column, row)
        for points, label in zip(row[KEYPOINTS].tolist(), row[LABEL].tolist(), strict=True):
            for x, y, visibility in points:
                if visibility:
                    canvas.point(x, y, label)


def _order_by_name(wanted: Sequence[str], own: Sequence[str], number: int) -> list[int]:
    if sorted(wanted) != sorted(own) or len(set(own)) < len(own):
        raise ConfigError(
            f"keypoints are joined by name, and dataset 0 names {listing(wanted)}, but dataset {number} "
            f"{listing(own)}. Give each keypoint_names in its own order, with the same name for the same point."
        )
    return [own.index(name) for name in wanted]


def _from_pairs(pairs: Sequence[Sequence[int | str]], names: Sequence[str], count: int) -> tuple[int, ...]:
    def place_of(point: int | str) -> int:
        if point in names:
            return names.index(point)
        if isinstance(point, str) or not 0 <= point < count:
            raise ConfigError(
                f"flip_pairs has {point!r}, which is no keypoint. Give its name, or its place from 0 to {count - 1}."
                f"{did_you_mean(str(point), names)}"
            )
        return point

    places = [place_of(point) for pair in pairs for point in pair]
    if len(set(places)) < len(places):
        raise ConfigError(f"flip_pairs has keypoint {max(places, key=places.count)} twice. Give each one partner.")
    mirrored = list(range(count))
    for one, other in zip(places[::2], places[1::2], strict=True):
        mirrored[one] = other
        mirrored[other] = one
    return tuple(mirrored)


def _pairs_by_name(names: Sequence[str]) -> list[tuple[int, int]]:
    places = {name.lower(): place for place, name in enumerate(names)}
    partners = [
        next((places[other] for other in _opposites(name) if places.get(other, place) != place), place)
        for place, name in enumerate(names)
    ]
    return [(place, other) for place, other in enumerate(partners) if place < other and partners[other] == place]


def _opposites(name: str) -> list[str]:
    """What the other side's keypoint may be called: for `left_eye`, `LHip`, `lshoulder` and `tl`."""
    patterns = (_SIDE, re.compile(r"\A[lrLR]"), re.compile(r"[lrLR]\Z"))
    return [pattern.sub(lambda side: _OTHER_SIDE[side[0].lower()], name).lower() for pattern in patterns]


def _unknown_pairs(names: Sequence[str]) -> ConfigError:
    pairs = _pairs_by_name(names)
    paired = {place for pair in pairs for place in pair}
    alone = [f"{name} ({place})" for place, name in enumerate(names) if place not in paired]
    found = f"The names show the pairs {pairs}, and none for {listing(alone)}" if names else "They have no names"
    return ConfigError(
        f"a mirror swaps left and right keypoints, and the data does not say which those are. {found}. Give the "
        "dataset all the pairs, as flip_pairs=[(1, 2), (3, 4)], or flip_pairs=[] if there are none."
    )
