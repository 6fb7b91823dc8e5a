"""COCO's run-length code of a bitmap: the lengths of the runs outside and inside in turn, down each column."""

import numpy as np

_FIRST_CHARACTER = 48  # of a compressed code, in which each character has five bits and says whether more follow
_MOST_CHARACTERS = 7  # of one number


def run_lengths(bitmap: np.ndarray) -> list[int]:
    changes = np.flatnonzero(np.diff(bitmap.T.ravel(), prepend=False))
    return np.diff(changes, prepend=0, append=bitmap.size).tolist()


def bitmap_of(code: list[int] | bytes, height: int, width: int) -> np.ndarray:
    """Bytes are the compressed form. A ValueError says what is wrong with the code."""
    counts = _decompressed(code) if isinstance(code, bytes) else np.array(code, np.int64)
    if counts.min(initial=0) < 0 or counts.max(initial=0) > height * width or counts.sum() != height * width:
        raise ValueError(f"a run-length code whose counts do not add up to its {width} x {height} pixels")
    return (np.arange(len(counts)) % 2 == 1).repeat(counts).reshape(width, height).T


def _decompressed(text: bytes) -> np.ndarray:
    """The numbers are signed, with their lowest bits first. From the fourth on, each is added to the last but one."""
    characters = np.frombuffer(text, np.uint8).astype(np.int64) - _FIRST_CHARACTER
    lasts = np.flatnonzero(characters & 32 == 0)
    lengths = np.diff(lasts, prepend=-1)
    if not len(lasts) or lasts[-1] != len(text) - 1 or lengths.max() > _MOST_CHARACTERS or (characters >> 6).any():
        raise ValueError("a run-length code that is damaged")
    firsts = lasts + 1 - lengths
    shifts = 5 * (np.arange(len(text)) - firsts.repeat(lengths))
    counts = np.add.reduceat((characters & 31) << shifts, firsts)
    counts -= (characters[lasts] >> 4 & 1) << 5 * lengths
    counts[1::2] = counts[1::2].cumsum()
    counts[2::2] = counts[2::2].cumsum()
    return counts
