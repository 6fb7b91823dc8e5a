"""How the values of an Annotation get from a format to a sample."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..base.left_out import LeftOut
from .class_map import ClassMap
from .kind import Annotation
from .multi_hot import MultiHot


class ColumnReader(ABC):
    """Reads one column of a split."""

    kind: Annotation
    class_map: ClassMap | None = None
    left_out: LeftOut | None = None

    @abstractmethod
    def read(self, index: int, image: np.ndarray, stored: Any) -> Any:
        """A sample's value, checked and fitted to its upright image. `stored` is what came with the image, if any."""

    def read_as_stated(self, index: int, image: np.ndarray, stored: Any) -> Any:
        """The value with the file's own numbers, by which a saved state knows the data."""
        return self.read(index, image, stored)

    def read_original(self, stored: Any) -> Any:
        """A value that was kept as it was before `pack` shrank its image."""
        raise NotImplementedError

    def classes_present(self) -> MultiHot | None:
        """The classes of each sample, if they are known without reading them all."""
        return None

    def digest(self) -> str:
        """A hash of whatever a few samples cannot stand for."""
        return ""
