"""Short hashes of columns, and the few samples that stand for all."""

import numpy as np
import xxhash

from .multi_hot import MultiHot, Values


def spread(size: int, count: int) -> list[int]:
    """Up to `count` indices, from the first to the last."""
    return np.unique(np.linspace(0, size - 1, count).astype(int)).tolist()


def digest(*parts: bytes | Values) -> str:
    """A short hash of byte strings and arrays."""
    state = xxhash.xxh3_64()
    for part in parts:
        pieces = (part.starts, part.classes) if isinstance(part, MultiHot) else [part]
        for piece in pieces:
            data = piece if isinstance(piece, bytes) else np.ascontiguousarray(piece).data
            state.update(xxhash.xxh3_64_digest(data))
    return state.hexdigest()
