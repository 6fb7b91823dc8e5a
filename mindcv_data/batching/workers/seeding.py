"""Seeds the generators that a user's code may draw from, which would otherwise be the same in every worker and pass."""

import functools
import gc
import itertools
import random
from collections.abc import Callable

import numpy as np

from ...sampling.draws import derive_key
from ...transforms.operation import CalledDirectly


class Generators:
    """Those of `random` and NumPy, and every one that an object or a module holds. Make it only in the fork server."""

    def __init__(self) -> None:
        # Each one's own next number sets it apart from the others, and keeps any seed that it was given in force.
        self._seeders: list[tuple[Callable[[int], object], float]] = []
        random.seed(0)
        np.random.seed(0)
        for one in gc.get_objects():
            if issubclass(type(one), random.Random | np.random.RandomState):
                self._seeders.append((one.seed, one.random()))
            elif issubclass(type(one), np.random.Generator):
                self._seeders.append((functools.partial(_seed_generator, one), one.random()))

    def seed(self, key: int) -> None:
        for seed, salt in self._seeders:
            seed(derive_key("user", key, int(salt * 2**53)) % 2**32)
        CalledDirectly.calls_for_a_sample = key, itertools.count()


def _seed_generator(generator: np.random.Generator, seed: int) -> None:
    generator.bit_generator.state = type(generator.bit_generator)(seed).state
