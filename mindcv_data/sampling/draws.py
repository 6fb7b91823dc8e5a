"""Counter-based random numbers.

A 64-bit key stands for (seed, epoch, position); its n-th number is a hash of the key and n. No generator is shared,
and nothing depends on NumPy's `Generator`, whose streams may change between releases. The hash is SplitMix64's.
"""

import math
import zlib
from collections.abc import Sequence

import numpy as np

_MASK = 2**64 - 1
_STEP = 0x9E3779B97F4A7C15
_FIRST = 0xBF58476D1CE4E5B9
_SECOND = 0x94D049BB133111EB
_UNIT = 2.0**-53
# NumPy takes longer to convert a scalar than to hash a batch's keys with it.
_AS_ARRAY = {value: np.array([value], np.uint64) for value in (11, 27, 30, 31, _FIRST, _SECOND)}
_READY = 7  # enough for most operations; and on up to 500 values, NumPy does not hand the GIL over
_FEWEST_HASHED_AT_ONCE = 4
_STEPS_BACK = np.array([_STEP * number & _MASK for number in range(_READY, 0, -1)], np.uint64)


def _scramble(x: int) -> int:
    x = (x ^ x >> 30) * _FIRST & _MASK
    x = (x ^ x >> 27) * _SECOND & _MASK
    return x ^ x >> 31


def scramble(values: np.ndarray) -> np.ndarray:
    """Hash uint64 values in place, one to one."""
    values ^= values >> _AS_ARRAY[30]
    values *= _AS_ARRAY[_FIRST]
    values ^= values >> _AS_ARRAY[27]
    values *= _AS_ARRAY[_SECOND]
    values ^= values >> _AS_ARRAY[31]
    return values


def derive_key(*parts: int | str) -> int:
    """One key from several parts. Each is hashed in turn, so seed 1 at epoch 0 is unrelated to seed 0 at epoch 1."""
    key = 0
    for part in parts:
        value = zlib.crc32(part.encode()) if isinstance(part, str) else int(part)
        key = _scramble((_scramble(key + _STEP & _MASK) ^ value) & _MASK)
    return key


def keys_at(key: int, counters: np.ndarray) -> np.ndarray:
    """A distinct key for each counter."""
    return scramble((counters.astype(np.uint64) + np.uint64(1)) * np.uint64(_STEP) + np.uint64(key))


def sample_keys(seed: int, epoch: int, positions: np.ndarray) -> np.ndarray:
    return keys_at(derive_key("sample", seed, epoch), positions)


def uniforms(keys: np.ndarray, count: int) -> np.ndarray:
    """For each key, the first `count` numbers of `Draws(key).uniform()`."""
    steps = np.array([[_STEP * number & _MASK] for number in range(1, count + 1)], np.uint64)
    return _as_uniform(keys + steps).T


def _as_uniform(states: np.ndarray) -> np.ndarray:
    return (scramble(states) >> _AS_ARRAY[11]).view(np.int64) * _UNIT


def draws_of(keys: np.ndarray) -> list["Draws"]:
    """`Draws(key)` for each key, with the first few numbers of them all hashed at once."""
    if len(keys) < _FEWEST_HASHED_AT_ONCE:
        return [Draws(key) for key in keys.tolist()]
    states = keys[:, None] + _STEPS_BACK
    return list(map(Draws, states[:, 0].tolist(), _as_uniform(states).tolist()))


class Draws:
    """The numbers of one key, in order."""

    __slots__ = ("_ready", "_state")

    def __init__(self, key: int, ready: list[float] | None = None) -> None:
        """`ready` holds uniform numbers that lead up to this key, the first one last."""
        self._state = key
        self._ready = ready

    def bits(self) -> int:
        if self._ready:
            self._ready.pop()
            return _scramble(self._state - len(self._ready) * _STEP & _MASK)
        self._state = state = self._state + _STEP & _MASK
        return _scramble(state)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (high - low) * (self._ready.pop() if self._ready else (self.bits() >> 11) * _UNIT)

    def below(self, count: int) -> int:
        return int((self._ready.pop() if self._ready else self.uniform()) * count)

    def sign(self) -> int:
        return 1 if self.uniform() < 0.5 else -1

    def normal(self) -> float:
        return math.sqrt(-2.0 * math.log(1.0 - self.uniform())) * math.cos(math.tau * self.uniform())

    def weighted(self, weights: Sequence[float]) -> int:
        left = self.uniform() * math.fsum(weights)
        for index, weight in enumerate(weights):
            left -= weight
            if left < 0:
                return index
        return max(range(len(weights)), key=weights.__getitem__)  # reached by rounding alone

    def dirichlet(self, alpha: float, count: int) -> list[float]:
        """Symmetric Dirichlet weights; with two, the first is Beta(alpha, alpha)."""
        logs = [self._log_gamma(alpha) for _ in range(count)]
        top = max(logs)
        weights = [math.exp(value - top) for value in logs]
        total = math.fsum(weights)
        return [weight / total for weight in weights]

    def _log_gamma(self, alpha: float) -> float:
        # Marsaglia and Tsang's method at alpha + 1, scaled back in logarithms because a small alpha underflows.
        d = alpha + 2.0 / 3.0
        while True:
            x = self.normal()
            v = (1.0 + x / math.sqrt(9.0 * d)) ** 3
            if v > 0 and math.log(1.0 - self.uniform()) < x * x / 2 + d - d * v + d * math.log(v):
                return math.log(d * v) + math.log(1.0 - self.uniform()) / alpha
