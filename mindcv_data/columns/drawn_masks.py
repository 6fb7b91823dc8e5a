"""Semantic masks that are drawn from objects' outlines."""

from typing import Any

import numpy as np

from ..base.errors import ConfigError
from .class_map import ClassMap
from .digests import digest
from .kinds.mask import Mask
from .moving_mask import mask_dtype
from .object_reading import ListedObjects
from .objects import CROWD
from .options import AnnotationOptions
from .outline_drawing import Spans
from .reading import ColumnReader

BACKGROUND_NAMES = ("background", "_background_")


def with_background(classes: ClassMap | None, count: int) -> tuple[ClassMap, np.ndarray]:
    """The masks' classes, and the label there of each of so many classes of objects.

    0 is the background. A class of that name, or a 0 that a class_map leaves unused, takes that place.
    """
    if classes is None or not classes.names:
        count = max(count, classes.count if classes else 0)
        return ClassMap({}, "the outlines", count + 1), np.arange(1, count + 1)
    names = list(classes.names)
    if 0 not in classes.labels.values() and names[0] == "0":
        names[0] = BACKGROUND_NAMES[0]
    is_object = np.array([name.lower() not in BACKGROUND_NAMES for name in names])
    background = names[int(is_object.argmin())] if not is_object.all() else BACKGROUND_NAMES[0]
    labels = np.cumsum(is_object) * is_object
    by_name = {background: 0} | {name: labels.item(label) for name, label in classes.labels.items()}
    return ClassMap(by_name, classes.origin, int(labels.max()) + 1), labels


class DrawnMasks(ColumnReader):
    """Smaller objects lie on top, and crowds are ignored. The objects' labels are already those of the masks."""

    def __init__(self, objects: ListedObjects, options: AnnotationOptions) -> None:
        self.kind = Mask() if options.ignore_label is None else Mask(ignore_label=options.ignore_label)
        self.class_map = objects.class_map
        self.left_out = objects.left_out
        self._objects = objects
        assert self.class_map
        if options.ignore_label is None and self.class_map.count > self.kind.ignore_label:
            raise ConfigError(
                f"the masks have {self.class_map.count:,} classes, so {self.kind.ignore_label} cannot mark ignored "
                "pixels. Pass ignore_label=-100."
            )
        self._dtype = mask_dtype(self.kind.ignore_label, self.class_map.count - 1)

    def read(self, index: int, image: np.ndarray, stored: Any) -> np.ndarray:
        objects = self._objects.read(index, image, stored)
        assert objects.outlines
        labels = np.where(objects.arrays[CROWD], self.kind.ignore_label, objects.labels)
        return Spans.of(objects.outlines, objects.size).map(labels.astype(self._dtype))

    def digest(self) -> str:
        return digest(ascii([self._objects.digest(), self.kind.ignore_label]).encode())
