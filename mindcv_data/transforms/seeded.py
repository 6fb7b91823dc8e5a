"""`seeded`: a user's function with the sample's own random numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import checks
from ..sampling.draws import Draws
from .operation import Operation, Size, as_array

Function = Callable[[np.ndarray, np.random.Generator], Any]


@dataclass(eq=False, repr=False)
class Seeded(Operation[int]):
    stream = "Seeded"
    runs_user_code = True

    function: Function

    def __repr__(self) -> str:
        return f"seeded({getattr(self.function, '__qualname__', type(self.function).__name__)})"

    def accept(self, image: Any) -> Any:
        return image

    def params(self, size: Size, draws: Draws) -> int:
        return draws.bits()

    def apply(self, image: np.ndarray, params: int) -> np.ndarray:
        return as_array(self.function(np.array(image), np.random.default_rng(params)))


def seeded(function: Function) -> Operation[int]:
    """An operation that is the same at any worker count and after a resume, from a function of your own.

    Args:
        function: Takes an image and a NumPy Generator that is the sample's own, and must draw from nothing else.

    Example:
        >>> transform.insert(-2, seeded(lambda image, rng: np.rot90(image, rng.integers(4))))
    """
    if not callable(function):
        raise checks.refuse("function", function, "a function of an image and a NumPy Generator")
    operation = Seeded(function)
    operation.set_apart()
    return operation
