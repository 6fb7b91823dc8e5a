"""A column's bytes as an image or a target. Nothing is ever unpickled."""

import functools
import io
import json
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from ...columns.kind import Kind
from ...columns.kinds.classes import OneClass
from ...columns.kinds.floats import Floats
from ...files.base import FormatError
from ...images.modes import visible_pixels
from .index import Cursor

_FILES = ("jpeg", "png", "bytes", "composer")
_INTEGERS = {"int": "<i8", "composer": "<i8"} | {
    f"{sign}int{bits}": f"<{sign or 'i'}{bits // 8}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_FILE_STARTS = (b"\xff\xd8\xff", b"\x89PNG")
_CIFAR_SHAPE = (32, 32, 3)


def is_image_encoding(encoding: str) -> bool:
    return encoding in (*_FILES, "pil") or encoding.partition(":")[0] == "ndarray"


def kind_of(encoding: str) -> Kind | None:
    """What a column of another writer's holds, if it can be a target: numbers of one shape."""
    if encoding in _INTEGERS:
        return OneClass()
    found = re.fullmatch(r"float(?:16|32|64)|ndarray:(?:float(?:16|32|64)|u?int(?:8|16|32|64)):([\d,]{1,30})", encoding)
    sides: tuple[int, ...] = ()
    if found and found[1]:
        sides = tuple(int(side or 0) for side in found[1].split(","))
    if found:
        return Floats(shape=sides)
    return None


def array_encoding(kind: Kind) -> tuple[str, np.dtype]:
    """How a column of arrays is written: its MDS encoding, and the type of its values there."""
    if kind.has_one_class:
        return "int", np.dtype("<i8")
    stored = "uint8" if kind.has_classes or kind.dtype == "bool" else kind.dtype
    return f"ndarray:{stored}:{','.join(map(str, kind.shape))}" if kind.shape else stored, np.dtype(stored)


def is_text_encoding(encoding: str) -> bool:
    return encoding in ("str", "json", "str_int", "str_float", "str_decimal")


def value_decoder(name: str, encoding: str) -> Callable[[memoryview], Any]:
    """Gives a plain value, or an array for a column of them."""
    if is_text_encoding(encoding):
        return functools.partial(_decode_text, name, encoding)
    if encoding in ("png", "bytes"):
        return functools.partial(np.frombuffer, dtype=np.uint8)
    kind = kind_of(encoding)
    if kind is None:
        raise FormatError(f"its column {name} has the encoding {encoding}")
    stored = np.dtype(_INTEGERS.get(encoding) or encoding.split(":")[":" in encoding])
    size = stored.itemsize * math.prod(kind.shape)

    def decode(data: memoryview) -> Any:
        if len(data) != size:
            raise FormatError(f"its {name} has {len(data):,} bytes, not {size:,}")
        if kind.has_one_class:
            return int.from_bytes(data, "little", signed=stored.kind == "i")
        return np.frombuffer(data, stored).reshape(kind.shape)

    return decode


def _decode_text(name: str, encoding: str, data: memoryview) -> Any:
    try:
        text = str(data, "utf-8")
        return text if encoding == "str" else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"its {name} is no {encoding} ({error})") from None


def decode_image(encoding: str, data: memoryview) -> np.ndarray:
    """An image file's bytes, or height x width x channels pixels."""
    if encoding == "pil":
        return _pil(Cursor(data), data)
    if encoding not in _FILES:
        shape, start = _array_layout(encoding, bytes(data[: _array_header_size(encoding, data)]))
        if len(data) != start + math.prod(shape):
            raise FormatError(f"its array of shape {shape} is stored in {len(data) - start:,} bytes")
        return np.ndarray(shape, np.uint8, data, start)
    values = np.frombuffer(data, np.uint8)
    # Composer does not record encodings, and its CIFAR-10 is bare pixels.
    if encoding == "composer" and len(data) == math.prod(_CIFAR_SHAPE):
        whole_file = bytes(data[:4]).startswith(_FILE_STARTS) and bytes(data[-2:]) in (b"\xff\xd9", b"\x60\x82")
        if whole_file:
            return values
        return values.reshape(_CIFAR_SHAPE)
    return values


def encode_pixels(pixels: np.ndarray) -> bytes:
    """The `ndarray` encoding of uint8 pixels, with 32-bit sides."""
    return bytes([8, 4 * pixels.ndim + 2]) + np.array(pixels.shape, "<u4").tobytes() + pixels.tobytes()


def _pil(cursor: Cursor, data: memoryview) -> np.ndarray:
    width, height, mode_size = cursor.ints("<u4", 3)
    mode = cursor.text(mode_size)
    # The format drops a palette, so mode P cannot be shown.
    if mode == "P" or not 0 < width * height <= 8 * len(data):
        raise FormatError(f"it is a {width} x {height} image of mode {mode!r} in {len(data):,} bytes")
    try:
        image = Image.frombytes(mode, (width, height), bytes(data[cursor.at :]))
        if not mode.startswith(("I", "F")):
            return visible_pixels(image)
        # Only the decoder knows value_range, so deep samples reach it as a file.
        image.save(file := io.BytesIO(), "TIFF")
        return np.frombuffer(file.getvalue(), np.uint8)
    except ValueError as error:
        raise FormatError(f"its pixels do not fit mode {mode!r}: {error}") from None


def _array_header_size(encoding: str, data: memoryview) -> int:
    at = 1 - encoding.count(":")  # of the byte that says how the shape is stored
    if not 0 <= at < len(data):
        return 0
    return at + 1 + (data[at] >> 2 << (data[at] & 3))


@functools.lru_cache(4096)
def _array_layout(encoding: str, header: bytes) -> tuple[tuple[int, int, int], int]:
    """The pixels' shape, and where they start."""
    cursor = Cursor(header)
    dtype, sides = [*encoding.split(":"), "", ""][1:3]
    if not (dtype == "uint8" if dtype else cursor.ints("u1", 1) == [8]):
        raise FormatError("its array is not uint8")
    if sides:
        shape = [int(side) if side.isdecimal() and len(side) < 10 else 0 for side in sides.split(",")]
    else:
        dimensions, width = divmod(cursor.ints("u1", 1)[0], 4)
        shape = cursor.ints(f"<u{2**width}", dimensions)
    if len(shape) not in (2, 3) or 0 in shape or shape[2:] not in ([], [1], [3], [4]):
        raise FormatError(f"its array has shape {tuple(shape)}, not height x width x 1, 3 or 4 channels")
    return (shape[0], shape[1], math.prod(shape[2:])), cursor.at
