"""Reads the annotations that `pack` has written."""

from typing import Any, cast

import numpy as np

from ...base.errors import ConfigError, UnreadableImageError
from ...columns.class_map import ClassMap, nfc
from ...columns.kind import Annotation
from ...columns.moving_mask import USUAL_IGNORE_LABEL
from ...columns.reading import ColumnReader
from ...images.header import header_of


class PackedColumn(ColumnReader):
    """`wanted` may number the stored classes in another way, by their names."""

    def __init__(self, kind: Annotation, stored: ClassMap | None, wanted: ClassMap | None) -> None:
        self.kind = kind
        self.class_map = wanted or stored
        self._new_labels = None
        if wanted and stored and stored.names and wanted.names != stored.names:
            if lacking := [name for name in stored.names if nfc(name) not in wanted.labels]:
                raise ConfigError(f"{stored.origin} has the class {lacking[0]!r}, which {wanted.origin} lacks. Add it.")
            self._new_labels = np.array([wanted.labels[nfc(name)] for name in stored.names])
            self.kind = cast(Annotation, kind.renumbered(wanted.count))

    def digest(self) -> str:
        ignore_label = getattr(self.kind, "ignore_label", USUAL_IGNORE_LABEL)
        return ascii([ignore_label, None if self._new_labels is None else self._new_labels.tolist()])

    def read(self, index: int, image: np.ndarray, stored: Any) -> Any:
        size = header_of(image).upright_size if self.kind.follows_pixels else None
        try:
            value = self.kind.decode(stored, size)
        except (KeyError, TypeError, ValueError) as error:
            raise UnreadableImageError(f"its annotation is damaged ({error})") from None
        return self.kind.adopted(value, self.kind, self._new_labels)

    def read_original(self, stored: np.ndarray) -> Any:
        return self.kind.adopted(self.kind.decode(stored, None), self.kind, self._new_labels)
