"""What every operation is: `params` draws, and `apply` makes pixels. It is also an ordinary `map` operation."""

import collections
import itertools
import multiprocessing
import os
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from ..errors import ConfigError
from ..launcher import data_rank
from ..sampling.draws import Draws, derive_key
from ..sampling.plan import resolve_seed

Params = TypeVar("Params")
Size = tuple[int, int]  # height and width

_made: collections.Counter[str] = collections.Counter()


class CalledDirectly:
    """Draws for a call that is told no position, as in `map`: from the seed, the rank and the call's number."""

    _equal_ones_before = 0

    def set_apart(self) -> None:
        """Give this one other draws than the equal ones that were made before it."""
        self._equal_ones_before = _made[repr(self)]
        _made[repr(self)] += 1

    def next_draws(self) -> Draws:
        if "_calls" not in vars(self):
            key = derive_key(repr(self), data_rank(), *filter(None, [self._equal_ones_before]))
            vars(self).setdefault("_calls", (key, itertools.count()))
        key, calls = vars(self)["_calls"]
        worker = os.getpid() if multiprocessing.parent_process() else 0
        return Draws(derive_key(key, resolve_seed(None), worker, next(calls)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_calls"}


class Operation(CalledDirectly, ABC, Generic[Params]):
    """Never changes its input. Subclasses are dataclasses, which gives them a readable `repr`."""

    stream: ClassVar[str] = ""  # names its random numbers. Published runs depend on it, so it never changes
    crops_while_decoding: ClassVar[bool] = False  # after `Decode`, it is given an `Undecoded`
    runs_user_code: ClassVar[bool] = False
    moves_pixels: ClassVar[bool] = False

    def params(self, size: Size, draws: Draws) -> Params:
        return None  # type: ignore[return-value]

    @abstractmethod
    def apply(self, image: Any, params: Params) -> np.ndarray: ...

    def output_size(self, size: Size) -> Size:
        return size

    def run(self, image: Any, draws: Draws) -> np.ndarray:
        image = self.accept(image)
        return self.apply(image, self.params(image.shape[:2], draws))

    def run_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Exactly what `run` gives for each image with `Draws(key)`."""
        return np.stack([self.run(image, Draws(key)) for image, key in zip(images, keys.tolist(), strict=True)])

    def __call__(self, image: Any) -> np.ndarray:
        array = np.frombuffer(image, np.uint8) if isinstance(image, bytes) else np.asarray(image)
        return np.ascontiguousarray(self.run(array, self.next_draws()))

    def accept(self, image: Any) -> Any:
        """The image as height x width x 1 or 3 bytes, or an error that says what came instead."""
        if image.ndim == 2:
            image = image[:, :, None]
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] not in (1, 3):
            raise ConfigError(
                f"{type(self).__name__} needs uint8 pixels of shape (height, width, 1 or 3), and got {image.dtype} of "
                f"shape {image.shape}. Put it after decoding and before normalising."
            )
        return image


def as_array(result: object) -> np.ndarray:
    """What a user's function returned."""
    array = np.asarray(result[0] if isinstance(result, tuple) and len(result) == 1 else result)
    if array.dtype == object:
        raise ConfigError(f"a transform returned {type(result).__name__}. Return one array or Pillow image.")
    return array
