"""What every operation is."""

import collections
import itertools
import multiprocessing
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from ..base.errors import ConfigError
from ..base.launcher import data_rank
from ..sampling.draws import Draws, derive_key, draws_of
from ..sampling.plan import resolve_seed
from ..steps.base import Size, Step
from ..steps.running import Work, apply_steps, run_steps
from .row_targets import RowTargets

# Bytes with channels last, floats with channels last, channels first, or whatever a user's function returns.
Form = Literal["pixels", "floats", "planes", "anything"]

_made: collections.Counter[str] = collections.Counter()


class CalledDirectly:
    """Draws for a call that is told no position, as in `map`: from the seed, the rank and the call's number."""

    _equal_ones_before = 0
    # In a worker process, the key of the sample that a user's code is making, and a count of its calls.
    calls_for_a_sample: ClassVar[tuple[int, Iterator[int]] | None] = None

    def set_apart(self) -> None:
        """Give this one other draws than the equal ones that were made before it."""
        self._equal_ones_before = _made[repr(self)]
        _made[repr(self)] += 1

    def next_draws(self) -> Draws:
        if self.calls_for_a_sample:
            sample, calls = self.calls_for_a_sample
            return Draws(derive_key("called", sample, next(calls)))
        if "_calls" not in vars(self):
            key = derive_key(repr(self), data_rank(), *filter(None, [self._equal_ones_before]))
            vars(self).setdefault("_calls", (key, itertools.count()))
        key, calls = vars(self)["_calls"]
        worker = os.getpid() if multiprocessing.parent_process() else 0
        return Draws(derive_key(key, resolve_seed(None), worker, next(calls)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_calls"}


class _NoDraws(Draws):
    """For an operation without a stream. Hashing keys for it would be wasted, and it must not draw."""

    def __init__(self, name: str) -> None:
        super().__init__(0)
        self._name = name

    def bits(self) -> int:
        raise ConfigError(f"{self._name} draws random numbers, and has no `stream`. Give it one, such as its name.")


class Operation(CalledDirectly, ABC):
    """Draws random numbers, and returns the steps to take. It is also an ordinary operation for MindSpore's `map`.

    A subclass is a dataclass, which gives it a readable `repr`, and needs only `steps` and, if it draws, a `stream`.

    Example:
        >>> @dataclass(eq=False)
        ... class RandomInvert(Operation):
        ...     stream = "RandomInvert"
        ...     prob: float = 0.5
        ...     def steps(self, size, draws):
        ...         return [Invert()] if draws.uniform() < self.prob else []
    """

    stream: ClassVar[str] = ""  # names its random numbers. Published runs depend on it, so it never changes
    # Where one operation gives a form that the next takes, both can draw before any pixel is made.
    takes: ClassVar[tuple[Form, ...]] = ("pixels",)
    gives: ClassVar[Form] = "pixels"
    samples_a_row: ClassVar[int] = 1  # with more, it comes straight after Decode, and is given a list of their sizes
    resizes_first: ClassVar[bool] = False  # its first step is a Resize
    runs_user_code: ClassVar[bool] = False
    may_move_unseen = False  # whether it could move pixels without a step that has the matrix

    @abstractmethod
    def steps(self, size: Any, draws: Draws) -> Sequence[Step]:
        """For an image of this height and width."""

    def steps_and_targets(self, size: Any, draws: Draws, targets: RowTargets) -> tuple[Sequence[Step], RowTargets]:
        """For a row whose targets follow its pixels. An override may look at them, or leave some out."""
        steps = self.steps(size, draws)
        return steps, targets.after(steps)

    def samples_needed(self, keys: np.ndarray) -> np.ndarray:
        """How many of its row's samples it uses with each of these keys. No others are read."""
        return np.full(len(keys), self.samples_a_row)

    def most_objects(self, of_an_image: int) -> int:
        """How many objects a row can have after it."""
        return self.samples_a_row * of_an_image

    def for_whole_images(self) -> "Operation":
        """What stands in its place for masks and boxes, which a crop that nobody asked for would cut."""
        return self

    def antialiased_reduction(self, size: Size) -> float:
        """Where it resizes first, the most by which it may shrink an image of this size with antialiasing."""
        return 1

    def accept(self, image: Any) -> Any:
        """The image in the form that the steps take, or an error that says what came instead."""
        if image.ndim == 2:
            image = image[:, :, None]
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] not in (1, 3):
            raise ConfigError(
                f"{type(self).__name__} needs uint8 pixels of shape (height, width, 1 or 3), and got {image.dtype} of "
                f"shape {image.shape}. Put it after decoding and before normalising."
            )
        return image

    def size_of(self, image: Any) -> Any:
        """Of an image that it has accepted."""
        return image.shape[:2]

    def draws_for(self, keys: np.ndarray) -> list[Draws]:
        if self.stream:
            return draws_of(keys)
        return [_NoDraws(type(self).__name__)] * len(keys)

    def run(self, image: Any, draws: Draws) -> np.ndarray:
        image = self.accept(image)
        return apply_steps(image, self.steps(self.size_of(image), draws))

    def run_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """What `run` gives for each image with `Draws(key)`. An override may do it faster for small images."""
        size = images.shape[1:3]
        pairs = zip(images, self.draws_for(keys), strict=True)
        works = [Work(image, list(self.steps(size, draws))) for image, draws in pairs]
        run_steps(works)
        return np.stack([work.image for work in works])

    def __call__(self, image: Any) -> np.ndarray:
        return np.ascontiguousarray(self.run(as_input(image), self.next_draws()))


def as_input(image: Any) -> np.ndarray:
    """What a user passed to an operation."""
    if isinstance(image, bytes):
        return np.frombuffer(image, np.uint8)
    return np.asarray(image)
