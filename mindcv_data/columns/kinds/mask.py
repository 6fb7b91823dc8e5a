"""Semantic masks: a class for each pixel."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...base.errors import ConfigError
from ...images.stored_values import read_stored_values
from ...steps.base import Size, Step
from ...steps.planes import Erase
from ..kind import Annotation, Arrays, Canvas, Choose, Collating, Kind, NameOf
from ..mask_reading import MaskReader
from ..moving_mask import USUAL_IGNORE_LABEL, MovingMask, mask_dtype
from ..options import AnnotationOptions
from ..pixel_map import PixelMap, check_returned_size
from ..reading import ColumnReader, Stored

MASK_NAMES = (
    *("mask", "masks", "maskpath", "maskfile", "maskfilename", "segmentation", "segmentationmask", "segmap", "seg"),
)
VAGUE_MASK_NAMES = ("annotation", "gt", "groundtruth")
_IGNORED_BY_LOSSES = (USUAL_IGNORE_LABEL, -1, -100)
_WIDE_IGNORE = 2**16 - 1  # in a 16-bit file, for an ignore_label that it cannot hold


@dataclass(frozen=True)
class Mask(PixelMap):
    """A sample's value is an array of height x width labels, and a row's is a MovingMask."""

    dtype: str = "int32"
    ignore_label: int = USUAL_IGNORE_LABEL

    name = "mask"
    summary = "masks of {classes}"
    options = ("ignore_label", "drawn_on")
    has_classes = True
    usual_names = (*MASK_NAMES, *VAGUE_MASK_NAMES)
    stored_as = "files"
    encoding = "png"

    @classmethod
    def reader(cls, stored: Stored, options: AnnotationOptions) -> ColumnReader:
        kind = cls() if options.ignore_label is None else cls(ignore_label=options.ignore_label)
        return MaskReader(kind, stored, options)

    def with_options(self, options: AnnotationOptions) -> Annotation:
        if options.ignore_label not in (None, self.ignore_label):
            raise ConfigError(f"the masks were packed with ignore_label={self.ignore_label}. Give that, or pack again.")
        return self

    @property
    def void_labels(self) -> tuple[int, ...]:
        return self.ignore_label, USUAL_IGNORE_LABEL

    def classes_in(self, value: np.ndarray) -> np.ndarray:
        present = np.flatnonzero(np.bincount(value.ravel())) if value.dtype == np.uint8 else np.unique(value)
        return present[present != self.ignore_label]

    def shared_with(self, other: "Mask", number: int) -> Kind:
        if other.ignore_label != self.ignore_label:
            raise ConfigError(f"datasets 0 and {number} differ in their ignore_label. Give both the same.")
        return self

    def adopted(self, value: np.ndarray, own: Kind, new_labels: np.ndarray | None) -> np.ndarray:
        if new_labels is None:
            return value
        mask = new_labels.astype(mask_dtype(self.ignore_label, new_labels.max())).take(value, mode="clip")
        mask[value == self.ignore_label] = self.ignore_label
        return mask

    def start(self, value: np.ndarray, choose: Choose) -> MovingMask:
        return MovingMask.of(value, self.ignore_label)

    def follow(self, value: MovingMask, step: Step, size: Size) -> MovingMask:
        return value.erased(step.box) if isinstance(step, Erase) else super().follow(value, step, size)

    def taken_back(self, column: str, returned: Arrays, before: MovingMask, size: Size) -> MovingMask | None:
        given = returned.get(column)
        if not isinstance(given, np.ndarray) or given.ndim != 2 or given.dtype.kind not in "iu":
            return None
        check_returned_size(column, given, size, "mask")
        del returned[column]
        held = mask_dtype(self.ignore_label, given.min(), given.max())
        return MovingMask.of(given.astype(held), self.ignore_label, given.dtype)

    def collate(self, column: str, value: MovingMask, wanted: Collating) -> Arrays:
        mask = self.arrays(column, value)[column]
        if not wanted.relabel:
            return {column: mask}
        is_ignored = mask == self.ignore_label
        return {column: self._still_ignored(wanted.relabel(mask), is_ignored)}

    def _still_ignored(self, mask: np.ndarray, is_ignored: np.ndarray) -> np.ndarray:
        """A function that renumbers a mask would make its padding a class, unless it gave it a loss's own label."""
        if mask.size != is_ignored.size:  # a plane for each class, say, in which the padding has none
            return mask
        can_hold = mask.dtype != bool and np.can_cast(np.min_scalar_type(self.ignore_label), mask.dtype)
        mask = mask.astype(mask.dtype if can_hold else np.int32)
        is_ignored = is_ignored.reshape(mask.shape)
        if not np.isin(mask[is_ignored][:1], _IGNORED_BY_LOSSES).all():
            mask[is_ignored] = self.ignore_label
        return mask

    def resized(self, value: np.ndarray, matrix: np.ndarray, size: Size) -> np.ndarray:
        return MovingMask.of(value, 0).moved(matrix, size).array()

    def encode(self, value: np.ndarray) -> bytes:
        if value.dtype != np.uint8:
            value = np.where(value == self.ignore_label, _WIDE_IGNORE, value).astype(np.uint16)
        return cv2.imencode(".png", value)[1].tobytes()

    def decode(self, stored: np.ndarray, size: Size | None) -> np.ndarray:
        mask = read_stored_values(stored).values
        mask = mask.reshape(size or mask.shape)
        if mask.dtype == np.uint8:
            return mask.astype(mask_dtype(self.ignore_label), copy=False)
        return np.where(mask == _WIDE_IGNORE, self.ignore_label, mask.astype(np.int32))

    def draw(self, canvas: Canvas, column: str, row: Arrays) -> None:
        canvas.shade(row[column], self.ignore_label)

    def describe(self, label: np.ndarray, name_of: NameOf) -> list[str]:
        return [", ".join(map(name_of, self.classes_in(label).tolist()))]
