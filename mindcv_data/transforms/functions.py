"""Users' own functions as operations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base import checks
from ..base.errors import ConfigError
from ..sampling.draws import Draws
from .operation import Operation
from .steps.base import Step

Function = Callable[[np.ndarray, np.random.Generator], Any]


@dataclass(slots=True)
class Call(Step):
    """Calls a user's functions one after another. Between them the image may be anything, such as a Pillow image."""

    functions: Sequence[Callable[[Any], Any]]

    def apply(self, image: np.ndarray) -> np.ndarray:
        # Both are copied: the input may be the dataset's own memory, and the result a buffer that is used again.
        result: Any = np.array(image)
        for function in self.functions:
            result = function(result)
        if isinstance(result, tuple) and len(result) == 1:
            result = result[0]
        array = np.array(result)
        if array.dtype == object:
            raise ConfigError(f"a transform returned {type(result).__name__}. Return one array or Pillow image.")
        return array


class UserOperation(Operation):
    """Runs code that is not ours, so the size and the type of its result are unknown until it has run."""

    takes = ()
    gives = "anything"
    runs_user_code = True

    def accept(self, image: Any) -> Any:
        return image


@dataclass(eq=False)
class PlainFunctions(UserOperation):
    """Callables that stand next to each other in a list."""

    functions: Sequence[Callable[[Any], Any]]

    def steps(self, size: Any, draws: Draws) -> list[Step]:
        return [Call(self.functions)]


@dataclass(eq=False, repr=False)
class Seeded(UserOperation):
    """A function that is given the sample's own random numbers."""

    stream = "Seeded"

    function: Function

    def __repr__(self) -> str:
        return f"seeded({getattr(self.function, '__qualname__', type(self.function).__name__)})"

    def steps(self, size: Any, draws: Draws) -> list[Step]:
        seed = draws.bits()
        return [Call([lambda image: self.function(image, np.random.default_rng(seed))])]


def seeded(function: Function) -> Operation:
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
