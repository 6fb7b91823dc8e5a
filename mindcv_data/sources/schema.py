"""A sample is a dict of named columns. One is the image, and `label` is the target, if there is one."""

from typing import Any, Literal, NamedTuple

import numpy as np

IMAGE = "image"
LABEL = "label"
BOXES = "boxes"
KEYPOINTS = "keypoints"
ORIGINAL_LABEL = "original label"  # beside a mask that `pack` has shrunk, a function that gives it as it was
SPATIAL_KINDS = ("mask", "boxes", "keypoints")  # which say where things lie, and so must follow the pixels
ANNOTATION_KINDS = (*SPATIAL_KINDS, "text")
LABEL_TYPES = ("class", "multilabel", "float", *ANNOTATION_KINDS)

# The image is a file's bytes (one dimension), or read-only height x width x channels pixels.
Sample = dict[str, Any]


class Column(NamedTuple):
    """One value of every sample. That of `boxes` and `keypoints` is an Objects, and that of `text` a tuple of texts."""

    name: str
    kind: Literal["image", "class", "multilabel", "float", "mask", "boxes", "keypoints", "text", "other"]
    dtype: str
    shape: tuple[int, ...] = ()  # of keypoints, how many an object has

    @property
    def varies(self) -> bool:
        return self.kind in ANNOTATION_KINDS


IMAGE_COLUMN = Column(IMAGE, "image", "uint8")
CLASS_COLUMN = Column(LABEL, "class", "int32")
MASK_COLUMN = Column(LABEL, "mask", "int32")
TEXT_COLUMN = Column(LABEL, "text", "str")


class AnnotationFacts(NamedTuple):
    """What a loader must know of masks, boxes or keypoints before it has read any."""

    ignore_label: int = 255
    most_objects: int = 0  # in one image, without crowds
    mirrored_keypoints: tuple[int, ...] | None = None  # for each keypoint, the one that it becomes in a mirror
    category_ids: tuple[int, ...] | None = None  # by label, as the annotation file has them
    keypoint_names: tuple[str, ...] | None = None


class MultiHot:
    """Rows of 0 and 1 that store only their classes. It is indexed like the float32 array that it stands for."""

    def __init__(self, counts: np.ndarray, classes: np.ndarray, width: int) -> None:
        self.starts = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        self.classes = classes.astype(np.int32, copy=False)
        self.shape = (len(counts), width)

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> "MultiHot":
        return cls(np.count_nonzero(rows, axis=1), np.nonzero(rows)[1], rows.shape[1])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int | np.ndarray) -> np.ndarray:
        rows = np.zeros((np.size(index), self.shape[1]), np.float32)
        for row, number in zip(rows, np.ravel(index).tolist(), strict=True):
            row[self.classes[self.starts[number] : self.starts[number + 1]]] = 1
        return rows if np.ndim(index) else rows[0]

    def taken(self, rows: np.ndarray) -> "MultiHot":
        """These rows, in this order."""
        counts = np.diff(self.starts)[rows]
        ends = np.cumsum(counts)
        places = np.repeat(self.starts[rows] - (ends - counts), counts) + np.arange(ends[-1] if len(ends) else 0)
        return MultiHot(counts, self.classes[places], self.shape[1])

    def merged(self, groups: np.ndarray) -> "MultiHot":
        """A row for each group, with the classes of all its rows. Groups are numbered from 0."""
        pairs = np.unique(np.repeat(groups.astype(np.int64), np.diff(self.starts)) * self.shape[1] + self.classes)
        rows, classes = np.divmod(pairs, self.shape[1])
        return MultiHot(np.bincount(rows, minlength=groups.max() + 1), classes, self.shape[1])

    def counts(self, indices: np.ndarray) -> np.ndarray:
        """How many of these samples have each class."""
        weights = np.repeat(np.bincount(indices, minlength=len(self)), np.diff(self.starts))
        return np.bincount(self.classes, weights, self.shape[1]).astype(np.int64)


Values = np.ndarray | MultiHot  # a whole column
