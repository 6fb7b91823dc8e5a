"""Image files written by hand, and what Picture makes of them."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from mindcv_data.base.errors import UnreadableImageError
from mindcv_data.images.modes import to_channels
from mindcv_data.images.picture import Picture


def load(data, shrink=1, **options):
    """RGB pixels."""
    picture = Picture(np.frombuffer(bytes(data), np.uint8), **options)
    return to_channels(picture.pixels(shrink), 3)


def by_pillow(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def assert_refused(data, match=None, **options):
    with pytest.raises(UnreadableImageError, match=match):
        load(data, **options)


def assert_shows(data, expected, within=0, **options):
    pixels = load(data, **options)
    expected = np.broadcast_to(np.atleast_3d(expected), (*expected.shape[:2], 3))
    assert pixels.shape == expected.shape and pixels.dtype == np.uint8
    assert np.abs(pixels - expected.astype(float)).max() <= within


def chunk(kind, body, checksum=None):
    return struct.pack(">I4s", len(body), kind) + body + (checksum or struct.pack(">I", zlib.crc32(kind + body)))


def png_start(width, height, bits=8, colour=2, interlaced=0):
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, interlaced))


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, metadata=None, **options)
    return file.getvalue()


def retagged(data, **tags):
    file = io.BytesIO(data)
    with tifffile.TiffFile(file) as opened:
        for name, value in tags.items():
            tag = opened.pages.first.tags[name]
            tag.overwrite(value(tag.value) if callable(value) else value)
    return file.getvalue()
