"""Annotations in our own shards: a mask as a PNG file, and objects and captions as JSON."""

import json
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from ...base.errors import ConfigError, UnreadableImageError
from ...images.outline import outline_of
from ...images.stored_values import read_stored_values
from ..labels.classes import ClassMap, nfc
from ..schema import BOXES, KEYPOINTS, LABEL, AnnotationFacts, Column
from .captions import StoredCaptions
from .source import Annotations
from .values import Objects, mask_dtype, renumbered

ENCODINGS = {"mask": "png", "boxes": "json", "keypoints": "json", "text": "json"}  # as MDS calls them
_WIDE_IGNORE = 2**16 - 1  # in a 16-bit file, for an ignore_label that it cannot hold


def encode(label: Any, facts: AnnotationFacts) -> bytes:
    """An annotation that fits the upright image."""
    if isinstance(label, Objects):
        return json.dumps({name: array.tolist() for name, array in label.arrays().items()}).encode()
    if isinstance(label, tuple):
        return json.dumps(label).encode()
    if label.dtype != np.uint8:
        label = np.where(label == facts.ignore_label, _WIDE_IGNORE, label).astype(np.uint16)
    return cv2.imencode(".png", label)[1].tobytes()


class PackedAnnotations(Annotations):
    """Reads what `encode` wrote. `wanted` may number the stored classes in another way, by their names."""

    def __init__(
        self, column: Column, facts: AnnotationFacts, stored: ClassMap | None, wanted: ClassMap | None
    ) -> None:
        self.column = column
        self.facts = facts
        self.class_map = wanted or stored
        self._new_labels = None
        if wanted and stored and stored.names and wanted.names != stored.names:
            if lacking := [name for name in stored.names if nfc(name) not in wanted.labels]:
                raise ConfigError(f"{stored.origin} has the class {lacking[0]!r}, which {wanted.origin} lacks. Add it.")
            self._new_labels = np.array([wanted.labels[nfc(name)] for name in stored.names])
            self.facts = facts._replace(category_ids=None)

    def digest(self) -> str:
        return ascii([self.facts.ignore_label, None if self._new_labels is None else self._new_labels.tolist()])

    def read(self, index: int, image: np.ndarray, stored: Any) -> Any:
        if self.column.kind == "text":
            return StoredCaptions().read(index, image, stored)
        size = outline_of(image).upright_size
        try:
            label = self._mask(stored).reshape(size) if self.column.kind == "mask" else self._objects(stored, size)
        except (KeyError, TypeError, ValueError) as error:
            raise UnreadableImageError(f"its annotation is damaged ({error})") from None
        return self._renumbered(label)

    def read_original(self, stored: np.ndarray) -> Any:
        return self._renumbered(self._mask(stored))

    def _renumbered(self, label: Any) -> Any:
        if self._new_labels is None:
            return label
        return renumbered(label, self._new_labels, self.facts)

    def _mask(self, file: np.ndarray) -> np.ndarray:
        mask = read_stored_values(file).values
        if mask.dtype == np.uint8:
            return mask.astype(mask_dtype(self.facts.ignore_label), copy=False)
        return np.where(mask == _WIDE_IGNORE, self.facts.ignore_label, mask.astype(np.int32))

    def _objects(self, stored: dict[str, Any], size: tuple[int, int]) -> Objects:
        count = len(stored[BOXES])
        objects = Objects(
            size,
            np.array(stored[BOXES], np.float64).reshape(count, 4),
            np.array(stored[LABEL], np.int32).reshape(count),
            None,
            np.array(stored["crowd"], bool).reshape(count),
            np.array(stored["difficult"], bool).reshape(count),
        )
        if self.column.kind == "boxes":
            return objects
        return replace(objects, keypoints=np.array(stored[KEYPOINTS], np.float64).reshape(count, *self.column.shape, 3))
