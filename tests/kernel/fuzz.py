"""Gives a build of the kernel damaged files, wrong sizes and wrong arguments: `fuzz.py MODULE ROUNDS [SEED]`.

It checks no pixels. It is for a build with sanitizers, which end the process at the first fault.
"""

import collections
import importlib.util
import io
import math
import random
import sys

import numpy as np
from PIL import Image

BOOK = bytearray(2048)
ODD_NUMBERS = [0, -1, 1, 2**16, 2**16 + 1, 2**31 - 1, -(2**31), 2**40, 1e-300, 1e300, math.inf, math.nan]
ODD_THINGS = [
    None,
    (),
    "",
    b"",
    "store",
    np.zeros((0, 0, 0), np.uint8),
    np.zeros((4, 4, 3), np.uint8)[::2],
    np.zeros(3),
]


def pixels():
    shape = random.choice([1, 2, 7, 33, 90]), random.choice([1, 3, 16, 41, 120]), random.choice([1, 3, 3])
    return np.frombuffer(random.randbytes(math.prod(shape)), np.uint8).reshape(shape).copy()


def jpeg():
    image, file = pixels(), io.BytesIO()
    options = {"subsampling": random.randrange(3), "progressive": random.random() < 0.3, "exif": b"Exif\0\0II*\0"}
    picture = Image.fromarray(image if image.shape[2] == 3 else image[:, :, 0])
    picture.save(file, "JPEG", restart_marker_blocks=random.choice([0, 0, 2]), **options)
    data = bytearray(file.getvalue())
    for _ in range(random.choice([0, 0, 1, 1, 4])):
        at = random.randrange(min(len(data), random.choice([220, 700, len(data)])))
        data[at : at + random.choice([1, 1, 1, 0, 50, len(data)])] = [random.choice([0, 1, 0x11, 255, at % 256])]
    return np.array(data, np.uint8), image.shape[:2]


def axis(size):
    length, start = random.choice([1, 5, 16, 37]), random.choice([0, random.uniform(0, size)])
    return (
        start,
        (size - start) / (length - random.choice([0, 0, 0.5])) * random.choice([1, 1, random.random()]),
        length,
    )


def box(height, width):
    top, left = random.randrange(height), random.randrange(width)
    return top, left, random.randint(1, height - top), random.randint(1, width - left)


def window(size):
    within = box(*size)
    return random.choice(["bilinear", "bicubic"]), random.random() < 0.5, within, axis(within[2]), axis(within[3])


def output(size):
    steps = []
    for number in range(random.randrange(5)):
        if random.random() < (0.2 if number else 0.8):
            steps.append(("resize", made := window(size)))
            size = made[-2][2], made[-1][2]
            continue
        if random.random() < 0.15:
            size = random.randint(1, 50), random.randint(1, 50)
            steps.append(("crop", (random.randint(-60, 99), random.randint(-60, 130), *size), (1, 2, 255)))
            continue
        if random.random() < 0.1:
            gains = tuple(random.choice([0, 2, random.uniform(0, 2)]) for _ in range(3))
            steps.append(random.choice([("scale_hsv", gains), ("reverse_channels",)]))
            continue
        choices = [(verb,) for verb in ("hflip", "vflip", "autocontrast", "equalize")]
        choices += [(verb, random.uniform(-3, 3)) for verb in ("brightness", "contrast", "color", "hue", "sharpness")]
        choices += [("blur", np.full(random.choice([2, 8, 14, 256]), random.choice([-(2**15), 99]), np.int16))]
        matrix = tuple(random.gauss(0, random.choice([1, 1, 99])) for _ in range(6))
        choices += [("look_up", np.zeros(256, np.uint8)), *[("warp", random.random() < 0.5, matrix, (1, 2, 3))] * 2]
        steps.append(random.choice(choices))
    channels, dtype = random.choice([1, 3]), random.choice([np.uint8, np.float16, np.float32])
    if random.random() < 0.3:
        return channels == 1, [*steps, ("join",)], np.empty((*size, channels), np.uint8)
    return channels == 1, [*steps, ("store", (1, 2, 3), (1, 0.1, 9))], np.empty((channels, *size), dtype)


def spoiled(value, chance):
    """The same arguments, with a few of them wrong."""
    if random.random() < chance:
        if isinstance(value, np.ndarray) and random.random() < 0.8:
            shape = [max(0, side + random.choice([-1, 0, 1])) for side in value.shape]
            return np.zeros(shape, random.choice([value.dtype, np.uint8, np.float32]))
        if isinstance(value, int | float):
            return random.choice([value + 1, value - 1, -value, value * 9, *ODD_NUMBERS])
        return random.choice(ODD_THINGS)
    return type(value)(spoiled(part, chance) for part in value) if isinstance(value, tuple | list) else value


def call():
    kind = random.random()
    if kind < 0.45:
        file, size = jpeg()
        orientation = random.choice([1, random.randint(1, 8)])
        shrink = random.choice([1, 1, 2, 4, 8])
        size = [-(-side // shrink) for side in size[:: -1 if orientation >= 5 else 1]]
        return "run", ([(file, orientation, shrink, [output(size) for _ in range(2)])], b"", BOOK)
    image = pixels()
    if kind < 0.8:
        return "run", ([(image, 1, 1, [output(image.shape[:2])])], b"", BOOK)
    if kind < 0.87:
        grey, steps, out = output(image.shape[:2])
        return "run_alike", (np.stack([image] * 2), (grey, steps, np.stack([out] * 2)))
    if kind < 0.93:
        mixes = [(random.random(), *random.choice([(), box(*image.shape[:2])])) for _ in range(3)]
        return "mix", (np.zeros((3, 2, *image.shape[:2]), np.float32), mixes)
    if kind < 0.95:
        paths = random.choices([__file__, f"{__file__}.absent", sys.path[0]], k=4)
        return "read_files", (paths,)
    if kind < 0.96:
        return "remember", (random.randbytes(random.randrange(700)), BOOK)
    if kind < 0.97:
        return "marks", (jpeg()[0],)
    return "header", (jpeg()[0][: random.randrange(800)].copy(),)


def main(path, rounds, seed="0"):
    native = importlib.util.module_from_spec(importlib.util.spec_from_file_location("_native", path))
    random.seed(seed)
    outcomes = collections.Counter()
    for _ in range(int(rounds)):
        name, arguments = call()
        try:
            result = getattr(native, name)(*spoiled(arguments, random.choice([0, 0.01, 0.04])))
            outcomes["failed" if name == "run" and result else "done"] += 1
        except (TypeError, ValueError, OverflowError):
            outcomes["refused"] += 1
    print(*(outcomes[name] for name in ("done", "failed", "refused")))


if __name__ == "__main__":
    main(*sys.argv[1:])
