"""Values to regress."""

from dataclasses import dataclass

import numpy as np

from ..kind import Kind, NameOf


@dataclass(frozen=True)
class Floats(Kind):
    """A value is one number, or an array of them."""

    name = "float"
    summary = "float labels"

    def describe(self, label: np.ndarray, name_of: NameOf) -> list[str]:
        return [" ".join(f"{value:.4g}" for value in label.ravel()[:8])]
