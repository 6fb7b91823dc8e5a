"""A flat area is coded as one byte over and over, which also is what padding and a lost sector look like."""

import math
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from support.data import encode, picture
from support.images import assert_refused, assert_shows, by_pillow

END = b"\xff\xd9"
RARE_SAMPLINGS = [(0x31, 0x11, 0x11), (0x42, 0x11, 0x11), (0x22, 0x21, 0x11)]


def segment(kind, body):
    return struct.pack(">BBH", 0xFF, kind, len(body) + 2) + body


def start(frame_kind, height, width, sampling):
    components = b"".join(bytes([name, factors, 0]) for name, factors in enumerate(sampling, 1))
    frame = struct.pack(">BHHB", 8, height, width, len(sampling)) + components
    return b"\xff\xd8" + segment(0xDB, b"\0" + b"\x08" * 64) + segment(frame_kind, frame)


def scan_header(count):
    return segment(0xDA, bytes([count]) + b"".join(bytes([name + 1, 0]) for name in range(count)) + b"\0\x3f\0")


def flat(level, side, sampling):
    """A grey square of 128 or 255, with the shortest codes, as `cjpeg -optimize` writes it."""
    across, down = divmod(sampling[0], 16)
    units = math.ceil(side / 8 / across) * math.ceil(side / 8 / down)
    blocks = units * sum(math.prod(divmod(factors, 16)) for factors in sampling)
    if level == 128:
        dc_table = b"\1" + bytes(15) + b"\0"
        bits = "00" * blocks
    else:
        dc_table = b"\1\1" + bytes(14) + b"\0\7"
        bits = "10" + "1111111" + "0" + "00" * (blocks - 1)
    bits += "1" * (-len(bits) % 8)
    tables = segment(0xC4, b"\0" + dc_table + b"\x10\1" + bytes(15) + b"\0")
    coded = int(bits, 2).to_bytes(len(bits) // 8, "big")
    return start(0xC0, side, side, sampling) + tables + scan_header(len(sampling)) + coded + END


@pytest.mark.parametrize("side", [64, 203, 1024])
@pytest.mark.parametrize("level", [128, 255])
@pytest.mark.parametrize("sampling", [(0x11,), (0x22, 0x11, 0x11), *RARE_SAMPLINGS])
def test_a_flat_jpeg_of_any_sampling_loads(sampling, level, side):
    assert_shows(flat(level, side, sampling), np.full((side, side), level))


@pytest.mark.parametrize("options", [{"optimize": True}, {"progressive": True}, {}], ids=str)
@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("colour", [(0, 0, 0, 0), (127, 127, 127, 127), (10, 200, 30, 90)], ids=str)
def test_a_flat_cmyk_jpeg_loads(colour, subsampling, options):
    for side in (64, 600):
        data = encode(Image.new("CMYK", (side, side), colour), subsampling=subsampling, **options).tobytes()
        assert_shows(data, by_pillow(data))


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_flat_lossless_jpeg_loads(level):
    pixels = np.full((64, 64), level, np.uint8)
    assert_shows(imagecodecs.jpeg8_encode(pixels, lossless=True), pixels)


def test_a_large_flat_arithmetic_jpeg_loads():
    coded = b"\x1e\xb7\x80"  # as `cjpeg -arithmetic` writes it
    assert_shows(start(0xC9, 2000, 3000, [0x11]) + scan_header(1) + coded + END, np.full((2000, 3000), 128))


def test_a_jpeg_of_rare_sampling_loads_wherever_its_stuffed_bytes_lie():
    files = [encode(Image.fromarray(picture(seed)).convert("CMYK"), subsampling=2, quality=100) for seed in range(150)]
    files = [file.tobytes() for file in files]
    assert any(file[-19:-17] == b"\xff\0" for file in files)
    for file in files:
        assert_shows(file, by_pillow(file))


@pytest.mark.parametrize("sampling", RARE_SAMPLINGS)
def test_a_flat_jpeg_that_is_cut_or_overlong_is_refused(sampling):
    data = flat(255, 203, sampling)[:-2]
    assert_refused(data[:-100] + END, "missing")
    assert_refused(data[:-100] + bytes(9000) + END, "missing")
    assert_refused(data + bytes(range(128, 152)) + END, "damaged")
