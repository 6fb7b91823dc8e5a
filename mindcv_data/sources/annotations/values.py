"""What can be done with a sample's label, whichever kind of annotation it is."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..base import digest
from ..schema import BOXES, KEYPOINTS, LABEL, ORIGINAL_LABEL, AnnotationFacts, Column, Sample

DEFAULT_IGNORE_LABEL = AnnotationFacts().ignore_label


@dataclass(frozen=True, eq=False)
class Objects:
    """The objects in one image. Coordinates are continuous: the first pixel covers 0 to 1."""

    size: tuple[int, int]  # the image's height and width
    boxes: np.ndarray  # count x 4: left, top, right, bottom
    labels: np.ndarray
    keypoints: np.ndarray | None  # count x keypoints x 3: x, y, and 0 where it is unlabelled
    crowd: np.ndarray  # such a box is no target for training
    difficult: np.ndarray

    def arrays(self) -> dict[str, np.ndarray]:
        """By the names that users see."""
        points = {} if self.keypoints is None else {KEYPOINTS: self.keypoints}
        return {BOXES: self.boxes, LABEL: self.labels, **points, "crowd": self.crowd, "difficult": self.difficult}

    def moved(self, matrix: np.ndarray, size: tuple[int, int]) -> "Objects":
        """Into an image of this size. Nothing is clipped."""
        keypoints = None if self.keypoints is None else moved_keypoints(self.keypoints, matrix)
        return replace(self, size=size, boxes=moved_boxes(self.boxes, matrix), keypoints=keypoints)


_CORNERS = np.array([[0, 1], [2, 1], [0, 3], [2, 3]])


def moved_boxes(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The upright boxes round the moved corners."""
    corners = _moved_points(boxes[:, _CORNERS], matrix)
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)


def moved_keypoints(keypoints: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    visibility = keypoints[..., 2:]
    return np.concatenate([_moved_points(keypoints[..., :2], matrix) * (visibility > 0), visibility], axis=-1)


def _moved_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    # Not a matrix product, which BLAS rounds differently from one processor to another.
    return points[..., :1] * matrix[:2, 0] + points[..., 1:] * matrix[:2, 1] + matrix[:2, 2]


def mask_dtype(*labels: int) -> type[np.integer]:
    """Bytes where they hold these labels, since they are quicker to move."""
    if min(labels) >= 0 and max(labels) <= 255:
        return np.uint8
    return np.int32


def as_columns(label: Any) -> dict[str, Any]:
    """An annotation, untouched, as `info.target` gives it."""
    if isinstance(label, Objects):
        return {name: array.copy() for name, array in label.arrays().items()}
    if isinstance(label, tuple):
        return {LABEL: list(label)}
    return {LABEL: label.astype(np.int32)}


def original_label(sample: Sample, size: tuple[int, int] | None) -> Any:
    """A sample's label as it was for the original file, which had this size if `pack` has shrunk it."""
    label = sample[LABEL]
    if ORIGINAL_LABEL in sample:
        return sample[ORIGINAL_LABEL]()
    if size and isinstance(label, Objects):
        return label.moved(np.diag([size[1] / label.size[1], size[0] / label.size[0], 1]), size)
    return label


def column_names(column: Column) -> list[str]:
    """Of the arrays that a row has for this column."""
    return {"boxes": [BOXES, LABEL], "keypoints": [BOXES, LABEL, KEYPOINTS]}.get(column.kind, [column.name])


def classes_in(label: Any, facts: AnnotationFacts) -> np.ndarray:
    if isinstance(label, Objects):
        return np.unique(label.labels[~label.crowd])
    if isinstance(label, np.ndarray):
        values = np.flatnonzero(np.bincount(label.ravel())) if label.dtype == np.uint8 else np.unique(label)
        return values[values != facts.ignore_label]
    return np.empty(0, np.int32)


def renumbered(label: Objects | np.ndarray, new_labels: np.ndarray, facts: AnnotationFacts) -> Objects | np.ndarray:
    if isinstance(label, Objects):
        return replace(label, labels=new_labels[label.labels].astype(np.int32))
    dtype = mask_dtype(facts.ignore_label, new_labels.max())
    mask = new_labels.astype(dtype).take(label, mode="clip")
    mask[label == facts.ignore_label] = facts.ignore_label
    return mask


def digest_of(label: Any) -> str:
    """Of a label of any kind."""
    if isinstance(label, Objects):
        return digest(*label.arrays().values())
    if isinstance(label, tuple):
        return digest(ascii(label).encode())
    return digest(np.array(label, np.float64, ndmin=1))


def size_of(value: Any) -> int:
    """The bytes of any column's value."""
    if isinstance(value, Objects):
        return sum(array.nbytes for array in value.arrays().values())
    if isinstance(value, functools.partial):  # which holds the file of an original label
        return sum(map(size_of, value.args))
    return np.asarray(value).nbytes
