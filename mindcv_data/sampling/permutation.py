"""A keyed permutation of 0..size-1 that can be read at any place without building the rest."""

import numpy as np

from .draws import derive_key, keys_at, scramble

# A Feistel network mixes a few bits poorly, and sorting so few hashes costs little.
_SORTED_UP_TO = 2**16
_ROUNDS = 6
_BLOCK = 2**14  # keeps the temporaries in the processor's cache


def permute(size: int, key: int, places: np.ndarray) -> np.ndarray:
    """The values that the permutation has at `places`."""
    if size <= _SORTED_UP_TO:
        return np.argsort(keys_at(key, np.arange(size)))[places]
    round_keys = [np.uint64(derive_key(key, turn)) for turn in range(_ROUNDS)]
    bits = (size - 1).bit_length()
    result = np.empty(len(places), np.int64)
    for start in range(0, len(places), _BLOCK):
        values = _feistel(places[start : start + _BLOCK].astype(np.uint64), bits, round_keys)
        # The network permutes 0..2^bits-1; following a value's cycle brings it back below size.
        outside = np.flatnonzero(values >= size)
        while len(outside):
            values[outside] = _feistel(values[outside], bits, round_keys)
            outside = outside[values[outside] >= size]
        result[start : start + _BLOCK] = values
    return result


def shuffled_range(size: int, key: int) -> np.ndarray:
    return permute(size, key, np.arange(size))


def _feistel(values: np.ndarray, bits: int, round_keys: list[np.uint64]) -> np.ndarray:
    low_bits = bits // 2
    high_bits = bits - bits // 2
    high = values >> np.uint64(low_bits)
    low = values & np.uint64(2**low_bits - 1)
    for round_key in round_keys:
        high ^= scramble(low + round_key) >> np.uint64(64 - high_bits)
        high, low, high_bits, low_bits = low, high, low_bits, high_bits
    return high << np.uint64(low_bits) | low
