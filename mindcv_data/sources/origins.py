"""Origins: numbers that are equal for samples that show one stored image. No split divides an origin."""

import functools
import os
from collections.abc import Iterable

import numpy as np
import xxhash


def file_origins(paths: Iterable[str]) -> np.ndarray:
    """A file is the same by whichever links its folder is reached."""

    @functools.cache
    def seed_of(folder: bytes) -> int:
        return xxhash.xxh3_64_intdigest(os.path.realpath(folder))

    parts = (os.fsencode(path).rpartition(b"/") for path in paths)
    return np.fromiter((xxhash.xxh3_64_intdigest(name, seed_of(folder)) for folder, _, name in parts), np.uint64)


def numbered_origins(place: str, numbers: np.ndarray) -> np.ndarray:
    """The origins of images that are known only by their numbers in some place."""
    return numbers.astype(np.uint64) + np.uint64(xxhash.xxh3_64_intdigest(os.fsencode(place)))
