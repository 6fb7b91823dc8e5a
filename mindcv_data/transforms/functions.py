"""Users' own functions as operations."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base import checks
from ..base.errors import ConfigError
from ..columns.schema import IMAGE
from ..sampling.draws import Draws
from ..steps.base import Step
from .operation import Operation
from .row_targets import RowTargets
from .traits import moves_pixels, name_of, refuse_albumentations, undeclared_function

Function = Callable[[Any, np.random.Generator], Any]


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

    def targets_after(self, targets: Any, image: np.ndarray) -> RowTargets:
        """From those that `steps_and_targets` gave, once the function has made this image."""
        targets.require_fit(image)
        return targets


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
    may_move_unseen = True

    function: Function

    def __repr__(self) -> str:
        return f"seeded({getattr(self.function, '__qualname__', type(self.function).__name__)})"

    def steps(self, size: Any, draws: Draws) -> list[Step]:
        seed = draws.bits()
        return [Call([lambda image: self.function(image, np.random.default_rng(seed))])]


@dataclass(slots=True)
class CallOnSample(Step):
    """Calls a user's function on the image and its targets together. `targets` are then those that it returned."""

    function: Function
    seed: int
    targets: RowTargets

    def apply(self, image: np.ndarray) -> np.ndarray:
        columns = {name: copy.copy(value) for name, value in self.targets.columns().items()}
        result = self.function({IMAGE: np.array(image), **columns}, np.random.default_rng(self.seed))
        if not isinstance(result, Mapping) or IMAGE not in result or not all(isinstance(key, str) for key in result):
            raise ConfigError(f"a seeded function returned {checks.brief(result)}. Return the dict, with its 'image'.")
        made = np.array(result[IMAGE])
        if self.targets.from_source is not None and not np.array_equal(made, image):
            raise ConfigError(
                "with_geometry cannot tell how a function of the whole sample moved the image. Leave the image as it "
                "is there, and change its colours in seeded(function)."
            )
        size = self.targets.size if made.shape == image.shape else _size_of(made)
        self.targets = self.targets.given_back({key: result[key] for key in result if key != IMAGE}, size)
        return made


def _size_of(image: np.ndarray) -> Any:
    has_channels_first = image.ndim == 3 and len(image) in (1, 3) and image.shape[2] not in (1, 3)
    return image.shape[1:] if has_channels_first else image.shape[:2]


class SeededOnSample(Seeded):
    """A function that is given the whole sample, and its random numbers."""

    may_move_unseen = False

    def __repr__(self) -> str:
        return super().__repr__().removesuffix(")") + ", sample=True)"

    def steps(self, size: Any, draws: Draws) -> list[Step]:
        raise ConfigError(
            "seeded(sample=True) needs the whole sample. Give it to create_loader, with one of our datasets."
        )

    def steps_and_targets(self, size: Any, draws: Draws, targets: RowTargets) -> tuple[list[Step], Any]:
        """The step stands for the targets until it has run."""
        step = CallOnSample(self.function, draws.bits(), targets)
        return [step], step

    def targets_after(self, targets: CallOnSample, image: np.ndarray) -> RowTargets:
        return targets.targets


def seeded(function: Function, *, sample: bool = False) -> Operation:
    """An operation that is the same at any worker count and after a resume, from a function of your own.

    Args:
        function: Takes an image and a NumPy Generator that is the sample's own, and must draw from nothing else.
        sample: The function takes and returns a dict of the sample's columns, in place of the image. It may change,
            add and drop columns. Boxes are `xyxy` in the image's pixels there, without padding.

    Example:
        >>> transform.insert(-2, seeded(lambda image, rng: np.rot90(image, rng.integers(4))))
        >>> transform.append(seeded(lambda sample, rng: sample | {"count": len(sample["boxes"])}, sample=True))
    """
    refuse_albumentations(function)
    if not callable(function):
        raise checks.refuse("function", function, "a function of an image and a NumPy Generator")
    operation = SeededOnSample(function) if checks.flag("sample", sample) else Seeded(function)
    operation.set_apart()
    return operation


class ColorOnly:
    """A plain function that leaves every pixel in its place, by its author's word."""

    may_move_unseen = False

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function
        self.__name__ = f"color_only({name_of(function)})"

    def __repr__(self) -> str:
        return self.__name__

    def __call__(self, image: Any) -> Any:
        return self.function(image)


def color_only(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Says that a function of the image leaves every pixel in its place, so that masks and boxes may stay as they are.

    Args:
        function: Takes an image and returns one of the same size. It may be what `seeded` returned.

    Example:
        >>> transform.insert(-2, color_only(lambda image: 255 - image))
        >>> transform.insert(-2, color_only(seeded(lambda image, rng: image // rng.integers(1, 4, dtype=np.uint8))))
    """
    refuse_albumentations(function)
    if not callable(function) or moves_pixels(function):
        raise checks.refuse("function", function, "a function of an image that changes only its colours")
    if not isinstance(function, Operation):
        return ColorOnly(function)
    declared = copy.copy(function)
    declared.may_move_unseen = False
    return declared


def refuse_undeclared_functions(ops: Iterable[object]) -> None:
    """Call it where something must follow the pixels. A flip keeps the image's size, so it would go unnoticed."""
    for function in filter(None, map(undeclared_function, ops)):
        raise ConfigError(
            f"{name_of(function)} in the transform sees only the image, so masks, boxes and with_geometry could not "
            "follow if it moves pixels. If it does, move both in seeded(function, sample=True). If it changes only "
            "colours, wrap it in color_only()."
        )
