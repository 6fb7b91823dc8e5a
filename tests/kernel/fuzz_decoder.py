"""A build of the decoder against simplejpeg, on sound and damaged files: `fuzz_decoder.py MODULE ROUNDS [SEED]`.

What the kernel decodes, simplejpeg must decode without a complaint and to the same pixels, with marks and without. It
must take every sound file. Prints how many sound files there were, and how many others it took and refused.
"""

import collections
import importlib.util
import io
import random
import sys

import cv2
import numpy as np
import simplejpeg
from PIL import Image

SAMPLINGS = [0x111111, 0x211111, 0x221111, 0x121111]
ROUNDS_A_FILE = 10


def pixels():
    height = random.choice([1, 7, 8, 9, 16, 17, 33, 50, 64, 410])
    width = random.choice([5, 6, 8, 15, 16, 17, 31, 47, 90, 150])
    rng = np.random.default_rng(random.getrandbits(32))
    coarse = rng.integers(0, 256, (random.choice([1, 3, height]), random.choice([1, 4, width]), 3), np.uint8)
    image = cv2.resize(coarse, (width, height))
    if random.random() < 0.2:
        image = np.uint8(image > 127) * np.uint8(255)
    return image[:, :, 0] if random.random() < 0.15 else image


def sound_file():
    options = {
        cv2.IMWRITE_JPEG_QUALITY: random.choice([1, 30, 75, 90, 100]),
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR: random.choice(SAMPLINGS),
        cv2.IMWRITE_JPEG_OPTIMIZE: random.randrange(2),
        cv2.IMWRITE_JPEG_RST_INTERVAL: random.choice([0, 0, 1, 3, 20]),
    }
    if random.random() < 0.1:  # an Adobe segment, and no JFIF one
        Image.fromarray(pixels()).save(file := io.BytesIO(), "JPEG")
        return b"\xff\xd8\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\1" + file.getvalue()[20:]
    return cv2.imencode(".jpg", pixels(), [part for pair in options.items() for part in pair])[1].tobytes()


def damaged(file):
    data = bytearray(file)
    scan = file.index(b"\xff\xda")
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        start, end = random.choice([(2, 200), (2, scan + 14), (scan, len(file)), (len(file) - 6, len(file))])
        at = min(random.randrange(start, end), len(data) - 1)
        kind = random.random()
        if kind < 0.45:
            data[at] ^= 1 << random.randrange(8)
        elif kind < 0.8:
            data[at] = random.choice([0, 1, 2, 0x11, 0x12, 0x21, 0x22, 0xD0, 0xD9, 0xF0, 0xFF, random.randrange(256)])
        else:
            added = random.choice([b"", bytes(20), b"\xff\0" * 9, random.randbytes(3)])
            data[at : at + random.choice([0, 1, 20])] = added
    return bytes(data)


def whole_decode(file, size):
    try:
        return simplejpeg.decode_jpeg(file, min_height=size[0], min_width=size[1], strict=True)
    except (ValueError, KeyError):
        return None


def turned(image, orientation):
    if orientation >= 5:
        image = image.transpose(1, 0, 2)
    return image[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def decode_a_box(native, file, shrink, size, book):
    """A random box's pixels, or None, and how to take that box from a whole decode."""
    orientation = random.choice([1, 1, random.randint(2, 8)])
    height, width = size[::-1] if orientation >= 5 else size
    top, bottom = random.choice([(0, height), sorted(random.sample(range(height + 1), 2))])
    left, right = random.choice([(0, width), sorted(random.sample(range(width + 1), 2))])
    out = np.empty((bottom - top, right - left, 3), np.uint8)
    copy = "bilinear", False, (top, left, *out.shape[:2]), (0, 1, bottom - top), (0, 1, right - left)
    job = np.frombuffer(file, np.uint8).copy(), orientation, shrink, [(False, [("resize", copy), ("join",)], out)]
    failed = native.run([job], b"", book)
    return None if failed else out, lambda whole: turned(whole, orientation)[top:bottom, left:right]


def is_taken(native, file, shrink, book):
    header = native.header(np.frombuffer(file, np.uint8).copy())
    if not header or header[0] * header[1] > 2**22:
        return False
    size = [-(-side // shrink) for side in header[:2]]
    whole = None
    for _ in range(2):  # the second has marks
        ours, cut = decode_a_box(native, file, shrink, size, book)
        if ours is None:
            return False
        if whole is None:
            whole = whole_decode(file, size)
        assert whole is not None, f"simplejpeg refuses {file.hex()}"
        assert np.array_equal(ours, cut(whole)), f"other pixels for {file.hex()}"
    return True


def main(path, rounds, seed="0"):
    native = importlib.util.module_from_spec(importlib.util.spec_from_file_location("_native", path))
    random.seed(seed)
    book = bytearray(512 * 64)
    outcomes = collections.Counter()
    for _ in range(int(rounds) // ROUNDS_A_FILE):
        file = sound_file()
        assert is_taken(native, file, 1, book), f"the kernel refuses {file.hex()}"
        outcomes["sound"] += 1
        for _ in range(ROUNDS_A_FILE - 1):
            changed = damaged(file) if random.random() < 0.9 else file
            shrink = random.choice([1, 1, 1, 2, 4, 8])
            outcomes["taken" if is_taken(native, changed, shrink, book) else "refused"] += 1
    print(outcomes["sound"], outcomes["taken"], outcomes["refused"])


if __name__ == "__main__":
    main(*sys.argv[1:])
