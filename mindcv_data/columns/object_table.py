"""All the objects of a split in a few flat arrays: a million Python objects would take a gigabyte."""

import io
import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import ConfigError
from ..files.indexes import Parts
from .digests import digest
from .labels.cells import is_real
from .stored_outlines import PackedOutlines

_MOST_VISIBILITY = 3


class RawObjects(NamedTuple):
    """One image's objects as some file states them."""

    boxes: Sequence[Sequence[float]] = ()
    classes: Sequence[Any] = ()  # names or numbers
    keypoints: Sequence[Any] | None = None
    crowd: Sequence[Any] | None = None
    difficult: Sequence[Any] | None = None
    size: tuple[int, int] = (0, 0)  # of the image that they were drawn on, or zeros if that is not stated
    angles: Sequence[Any] = ()  # by which they may be turned, in a unit that is not stated
    outlines: Sequence[Any] | None = None  # in any form that PackedOutlines takes. They replace the boxes


@dataclass(frozen=True, eq=False)
class ObjectTable:
    """The objects of image n are those from `starts[n]` up to `starts[n + 1]`."""

    starts: np.ndarray
    sizes: np.ndarray  # for each image, as in RawObjects
    boxes: np.ndarray
    codes: np.ndarray  # each object's place in `classes`
    keypoints: np.ndarray  # objects x keypoints x 3, which may be 0 keypoints
    crowd: np.ndarray
    difficult: np.ndarray
    classes: list[Any]  # as they are stored
    outlines: np.ndarray  # the bytes of them all
    outline_spans: np.ndarray  # where each object's start and stop in those. Without outlines, it has no columns

    @classmethod
    def of(cls, images: Iterable[RawObjects], locate: Callable[[int], str]) -> "ObjectTable":
        code_of: dict[Any, int] = {}
        counts = []
        sizes = []
        boxes = [np.empty((0, 4))]
        codes: list[int] = []
        keypoints: list[np.ndarray] = []
        crowd: list[Any] = []
        difficult: list[Any] = []
        outlines = PackedOutlines()
        for number, raw in enumerate(images):
            count = len(raw.boxes if raw.outlines is None else raw.outlines)
            if angle := next(filter(None, map(as_angle, raw.angles)), 0):
                raise ConfigError(
                    f"{locate(number)} has a box with the angle {angle:g}, in no stated unit, and only upright boxes "
                    "are read. Give the box round each turned one, or rename that column if it does not turn them."
                )
            counts.append(count)
            sizes.append(raw.size)
            try:
                if raw.outlines is not None:
                    raw = raw._replace(boxes=list(map(outlines.add, raw.outlines)))
                _check_counts(raw)
                if count:
                    boxes.append(_numbers(raw.boxes, (count, 4), "four numbers for each box"))
                if count and raw.keypoints is not None:
                    keypoints.append(as_keypoints(raw.keypoints, keypoints[0].shape[1] if keypoints else None))
            except ValueError as allowed:
                raise unreadable_objects(locate(number), allowed) from None
            codes += [code_of.setdefault(name, len(code_of)) for name in raw.classes]
            crowd += [False] * count if raw.crowd is None else raw.crowd
            difficult += [False] * count if raw.difficult is None else raw.difficult
        return cls(
            np.cumsum([0, *counts]),
            np.array(sizes, np.int64).reshape(-1, 2),
            np.concatenate(boxes),
            np.array(codes, np.int32),
            np.concatenate(keypoints) if keypoints else np.empty((len(codes), 0, 3), np.float32),
            _flags(crowd),
            _flags(difficult),
            list(code_of),
            *outlines.arrays(len(codes)),
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def image_of_each(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def of_images(self, numbers: np.ndarray) -> "ObjectTable":
        counts = np.diff(self.starts)[numbers]
        starts = np.cumsum([0, *counts.tolist()])
        places = np.repeat(self.starts[numbers] - starts[:-1], counts) + np.arange(starts[-1])
        return replace(self._of_objects(places), starts=starts, sizes=self.sizes[numbers])

    def keeping(self, kept: np.ndarray) -> "ObjectTable":
        """Keeps only the objects where the mask is true."""
        return replace(self._of_objects(kept), starts=np.concatenate([[0], np.cumsum(kept)])[self.starts])

    def _of_objects(self, places: np.ndarray) -> "ObjectTable":
        names = ("boxes", "codes", "keypoints", "crowd", "difficult", "outline_spans")
        return replace(self, **{name: getattr(self, name)[places] for name in names})

    def outlines_of(self, objects: slice) -> list[np.ndarray]:
        return [self.outlines[start:stop] for start, stop in self.outline_spans[objects].tolist()]

    def _arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "classes"}

    def digest(self) -> str:
        return digest(*(array for array in self._arrays().values() if array.size))

    def as_parts(self) -> Parts:
        """Turns the table into bytes for the index cache."""
        parts = {"classes": json.dumps(self.classes).encode()}
        for name, array in self._arrays().items():
            np.save(file := io.BytesIO(), array)
            parts[name] = file.getvalue()
        return parts

    @classmethod
    def from_parts(cls, parts: Parts) -> "ObjectTable":
        names = [field.name for field in fields(cls) if field.name != "classes"]
        arrays = {name: np.load(io.BytesIO(parts[name]), allow_pickle=False) for name in names}
        return cls(**arrays, classes=json.loads(parts["classes"]))


def unreadable_objects(place: str, allowed: ValueError) -> ConfigError:
    return ConfigError(f"{place} has objects that cannot be read: give {allowed}.")


def _check_counts(raw: RawObjects) -> None:
    lists = {"label": raw.classes, "keypoints": raw.keypoints, "crowd": raw.crowd, "difficult": raw.difficult}
    for name, values in lists.items():
        if values is not None and len(values) != len(raw.boxes):
            raise ValueError(f"one entry in {name} for each of its {len(raw.boxes)} boxes, and not {len(values)}")


def _numbers(values: Any, shape: tuple[int, ...], allowed: str) -> np.ndarray:
    try:
        return np.array(values, np.float64).reshape(shape)
    except (TypeError, ValueError):
        raise ValueError(allowed) from None


def as_keypoints(values: Any, each: int | None) -> np.ndarray:
    """Takes rows of x and y, rows of x, y and visibility, or COCO's flat lists of the latter."""
    allowed = "equally many keypoints for each object, each as x and y, or as x, y and visibility"
    _numbers(values[0], (-1,), allowed)
    is_pairs = np.shape(values[0])[1:] == (2,)
    points = _numbers(values, (len(values), each or -1, 2 if is_pairs else 3), allowed)
    if not is_pairs and (points[:, :, 2] > _MOST_VISIBILITY).any():
        raise ValueError(f"{allowed}. A flat list has all three")
    if is_pairs:
        points = np.concatenate([points, np.full((*points.shape[:2], 1), 2)], axis=2)
    return unlabelled_where_nan(points.astype(np.float32))


def unlabelled_where_nan(keypoints: np.ndarray) -> np.ndarray:
    """Some tools write an unlabelled keypoint as NaN. This changes the array in place."""
    keypoints[~np.isfinite(keypoints).all(axis=2)] = 0
    return keypoints


def as_angle(value: Any) -> float:
    """A number, perhaps as text. Anything else, such as a camera's angle of `front`, turns nothing."""
    return float(value) if is_real(str(value).strip()) else 0


def rotated_sides(sides: np.ndarray, degrees: float) -> np.ndarray:
    """The width and height of the upright box round a box of these sides that is turned about its centre."""
    cos = abs(math.cos(math.radians(degrees)))
    sin = abs(math.sin(math.radians(degrees)))
    return np.round(sides * cos + sides[::-1] * sin, 9)


def is_set(flag: Any) -> bool:
    return flag not in (None, 0, "", "0", "false", "False")


def _flags(values: list[Any]) -> np.ndarray:
    return np.array(list(map(is_set, values)), bool)
