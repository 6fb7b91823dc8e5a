"""Takes a MindSpore tensor for an array, without importing MindSpore."""

from typing import Any

import numpy as np


def as_numpy(value: Any) -> np.ndarray:
    """The result may share the value's memory."""
    return np.asarray(value.asnumpy() if hasattr(value, "asnumpy") else value)
