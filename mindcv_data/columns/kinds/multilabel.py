"""Any number of classes for each image."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..kind import Kind, NameOf


@dataclass(frozen=True)
class SeveralClasses(Kind):
    """A value is a row with a 1 for each class that is present."""

    name = "multilabel"
    summary = "several labels each of {classes}"
    has_classes = True

    @property
    def class_count(self) -> int:
        return self.shape[0]

    def classes_in(self, value: Any) -> np.ndarray:
        return np.flatnonzero(value)

    def renumbered(self, class_count: int) -> Kind:
        return replace(self, shape=(class_count,))

    def adopted(self, value: Any, own: Kind, new_labels: np.ndarray | None) -> Any:
        if new_labels is None:
            return value
        row = np.zeros(self.shape, np.float32)
        row[new_labels] = value
        return row

    def describe(self, label: np.ndarray, name_of: NameOf) -> list[str]:
        return [", ".join(map(name_of, np.flatnonzero(label >= 0.5).tolist()))]
