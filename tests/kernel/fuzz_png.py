"""A build of the PNG row filters against Pillow, on random rows: `fuzz_png.py MODULE ROUNDS [SEED]`.

Prints how many sets of rows it took, how many it refused, and how many calls had arguments that it cannot take.
"""

import collections
import importlib.util
import random
import sys
import zlib

import numpy as np
from PIL import Image

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by the bytes of a pixel


def random_rows(step):
    height = random.choice([1, 2, 3, 9])
    width = random.choice([1, 2, 5, 15, 16, 17, 31, 33, 70])
    rng = np.random.default_rng(random.getrandbits(32))
    rows = rng.integers(0, random.choice([2, 4, 256]), (height, 1 + width * step), np.uint8)
    rows[rng.random(rows.shape) < random.choice([0, 0.95, 1])] = 0
    rows[:, 0] = rng.integers(0, random.choice([5, 5, 6, 256]), height)
    return rows


def by_pillow(rows, step):
    size = (rows.shape[1] - 1) // step, len(rows)
    try:
        return Image.frombytes(MODES[step], size, zlib.compress(rows), "zip", MODES[step]).tobytes()
    except ValueError:
        return None


def is_taken(native):
    step = random.choice(list(MODES))
    rows = random_rows(step)
    expected = by_pillow(rows, step)
    changed = rows.copy()
    if not native.unfilter(changed, step):
        assert expected is None, f"the kernel refuses {rows.tolist()}"
        return False
    assert changed.tobytes()[: -len(rows)] == expected, f"other pixels for {rows.tolist()}"
    return True


def takes_odd_arguments(native):
    """Rows need not hold whole pixels, or any."""
    rows = random_rows(1)
    rows = random.choice([rows, rows[:, :1].copy(), rows[:0], rows[:, :0], rows[0], rows[None], rows[:, ::2]])
    try:
        native.unfilter(rows, random.choice([-1, 0, 1, 3, 6, 8, 9, 17, 2**31 - 1]))
    except ValueError:
        return False
    return True


def main(path, rounds, seed="0"):
    native = importlib.util.module_from_spec(importlib.util.spec_from_file_location("_native", path))
    random.seed(seed)
    outcomes = collections.Counter()
    for _ in range(int(rounds)):
        outcomes["taken" if is_taken(native) else "refused"] += 1
        outcomes["odd"] += not takes_odd_arguments(native)
    print(outcomes["taken"], outcomes["refused"], outcomes["odd"])


if __name__ == "__main__":
    main(*sys.argv[1:])
