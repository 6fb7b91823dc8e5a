"""What every transform is: a function of an image and its draws, and an ordinary `map` operation."""

import itertools
import multiprocessing
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import ConfigError
from ..launcher import current_world
from ..sampling.draws import Draws, derive_key
from ..sampling.plan import resolve_seed

_direct_calls: "weakref.WeakKeyDictionary[object, tuple[int, Iterator[int]]]" = weakref.WeakKeyDictionary()


def unplaced_draws(owner: object) -> Draws:
    """Draws for a call that is told no position, as in `map`: they follow the seed, the rank and the call's number."""
    known = _direct_calls.get(owner)
    if known is None:
        known = _direct_calls.setdefault(owner, (derive_key(repr(owner), current_world().rank), itertools.count()))
    worker = os.getpid() if multiprocessing.parent_process() else 0
    return Draws(derive_key(known[0], resolve_seed(None), worker, next(known[1])))


class Transform(ABC):
    """Never changes its input. Subclasses are dataclasses, which gives them a readable `repr`."""

    @abstractmethod
    def apply(self, image: Any, draws: Draws) -> np.ndarray: ...

    def apply_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Exactly what `apply` gives for each image with `Draws(key)`."""
        return np.stack([self.apply(image, Draws(key)) for image, key in zip(images, keys.tolist(), strict=True)])

    def __call__(self, image: Any) -> np.ndarray:
        array = np.frombuffer(image, np.uint8) if isinstance(image, bytes) else np.asarray(image)
        return np.ascontiguousarray(self.apply(array, unplaced_draws(self)))

    def pixels(self, image: np.ndarray) -> np.ndarray:
        """The image as height x width x 1 or 3 bytes, or an error that says what came instead."""
        if image.ndim == 2:
            image = image[:, :, None]
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] not in (1, 3):
            raise ConfigError(
                f"{type(self).__name__} needs uint8 pixels of shape (height, width, 1 or 3), and got {image.dtype} of "
                f"shape {image.shape}. Put it after decoding and before normalising."
            )
        return image
