"""One class for each image."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kind import Kind, NameOf


@dataclass(frozen=True)
class OneClass(Kind):
    """A value is the class's number."""

    dtype: str = "int32"

    name = "class"
    summary = "{classes}"
    has_classes = True
    has_one_class = True

    def classes_in(self, value: Any) -> np.ndarray:
        return np.array([value])

    def adopted(self, value: Any, own: Kind, new_labels: np.ndarray | None) -> Any:
        return value if new_labels is None else new_labels[value]

    def describe(self, label: np.ndarray, name_of: NameOf) -> list[str]:
        """After mixing, the label is a row of weights, of which the two largest are shown."""
        if not label.ndim:
            return [name_of(int(label))]
        floor = label.min() if len(label) > 2 else 0  # what label smoothing gives to every class
        largest = [number for number in np.argsort(-label)[:2].tolist() if label[number] > floor]
        return [f"{label[number]:.2f} {name_of(number)}" for number in largest]
