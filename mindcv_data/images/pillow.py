"""The formats that Pillow reads for us, with a check or another decoder wherever it would give a wrong picture."""

import contextlib
import functools
import io
import math
import struct
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import cv2
import imagecodecs
import numpy as np
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    ImageFile,
    ImageOps,
    Jpeg2KImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from ..base.errors import UnreadableImageError
from . import png
from .depth import DeepSamples, ValueRange, colour_to_bytes, scale, to_bytes
from .limits import MISSING_PIXELS, check_claim, check_memory
from .modes import WHITE, Decoded, over_white, stated_orientation, visible_pixels, with_channels


class _Format(NamedTuple):
    """How to open a format, and what its size is checked against."""

    open: Callable[[IO[bytes]], ImageFile.ImageFile]
    most_pixels_per_byte: float  # at its best compression
    memory_per_pixel: int


# Not `Image.open`: it has a pixel limit of its own, and tries formats that run programs.
_FORMATS = {
    "PNG": _Format(PngImagePlugin.PngImageFile, 1032 * 8, 8),
    "WebP": _Format(WebPImagePlugin.WebPImageFile, math.inf, 19),
    "AVIF": _Format(AvifImagePlugin.AvifImageFile, math.inf, 19),
    "GIF": _Format(GifImagePlugin.GifImageFile, 4096 * 8 / 12, 5),
    "BMP": _Format(BmpImagePlugin.BmpImageFile, 255 / 2, 8),
    "DIB": _Format(BmpImagePlugin.DibImageFile, 255 / 2, 8),
    "PNM": _Format(PpmImagePlugin.PpmImageFile, 8, 8),
    "JPEG 2000": _Format(Jpeg2KImagePlugin.Jpeg2KImageFile, math.inf, 24),
}
FORMATS = frozenset(_FORMATS)

_DEEP_MEMORY_PER_BAND = 8

_LEAST_OPAQUE_RGBA = 0xFF000000  # as a little-endian number

_BMP_FILE_HEADER = 14
_BMP_OS2_HEADER = 12
_BMP_RLE4 = 2
_BMP_BITS_OF_MODE = {"1": 1, "L": 8}

_JPEG2000_CODESTREAM = b"\xff\x4f\xff\x51"
_JPEG2000_DEPTH_AT = 42


def read(kind: str, file: memoryview, value_range: ValueRange | None) -> Decoded:
    """The first frame of a file of one of `FORMATS`."""
    if kind == "PNG":
        return _read_png(file, value_range)
    data = file.tobytes()
    image = _open(kind, data)
    if deep := _deep_bands(kind, image, data):
        pixels = _with_alpha(to_bytes(_colours(deep), value_range), deep)
    elif kind in ("BMP", "DIB") and _misreads_bmp(image, data):
        pixels = _bmp_by_opencv(image, data)
    elif kind == "GIF":
        pixels = _first_gif_frame(image)
    else:
        pixels = visible_pixels(_loaded(image))
    return Decoded(pixels, _orientation(image))


def read_size(kind: str, data: memoryview) -> tuple[int, int, int]:
    """The stored height and width of a file of one of `FORMATS`, and its orientation."""
    file = png.read_chunks(data, with_pixels=False).without_pixels() if kind == "PNG" else data.tobytes()
    image = _open(kind, file, len(data))
    return image.height, image.width, _orientation(image)


def read_as_stored(kind: str, data: bytes) -> tuple[Image.Image, int]:
    """A file of one of `FORMATS` in its own mode, and its orientation."""
    if kind == "PNG":
        opened, chunks = _open_png(data)
        image = _loaded_png(opened, chunks, png.decode_rows(chunks))
    else:
        image = _loaded(_open(kind, data))
    return image, _orientation(image)


def deep_samples(kind: str, data: bytes) -> DeepSamples | None:
    """The colour values of a file of one of `FORMATS`. None, without decoding, if it is not deeper than 8 bits."""
    if kind == "PNG" and png.is_deep(data):
        return _colours(_deep_png_bands(*_open_png(data)))
    if kind in ("PNM", "JPEG 2000") and (deep := _deep_bands(kind, _open(kind, data), data)):
        return _colours(deep)
    return None


def from_pillow(image: Image.Image) -> np.ndarray:
    """A user's image as upright uint8 pixels, or as a file's bytes.

    A deep image always becomes a file, because only the decoder knows `value_range`.
    """
    if (original := _original_file(image)) is not None:
        return np.frombuffer(original, np.uint8)
    try:
        turned = ImageOps.exif_transpose(image)
        if turned.mode == "F" or turned.mode.startswith("I"):
            return np.frombuffer(_deep_file(turned), np.uint8)
        return visible_pixels(turned)
    except (ValueError, SyntaxError) as error:
        raise UnreadableImageError(str(error)) from None


def _original_file(image: Any) -> bytes | None:
    """The file of an image that was only opened. We decode it in parallel, and at its full depth."""
    untouched = getattr(image, "tile", None) and not image.decoderconfig and not image.tell()
    if not untouched or not image.fp:
        return None
    if image.format == "TIFF":
        if np.max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, 1)) <= 8:
            return None
    elif image.format == "JPEG2000":
        if image._reduce or image.layers:  # the user asked for less than the whole image
            return None
    elif image.format not in ("JPEG", "MPO", "PNG", "WEBP", "BMP", "PPM") or image.mode == "F":
        return None
    image.fp.seek(0)
    return image.fp.read()


def _deep_file(image: Image.Image) -> bytes:
    values = np.asarray(image)
    if values.dtype.kind != "f" and values.min() >= 0 and values.max() <= 65535:
        values = values.astype(np.uint16)  # Pillow also holds 16-bit files in its 32-bit mode
    file = io.BytesIO()
    if values.dtype == np.uint16 and "transparency" in image.info:
        Image.fromarray(values).save(file, "PNG", transparency=image.info["transparency"])
    else:
        Image.fromarray(values).save(file, "TIFF")
    return file.getvalue()


def _open(kind: str, data: bytes, file_size: int | None = None) -> ImageFile.ImageFile:
    open_file, most_pixels_per_byte, memory_per_pixel = _FORMATS[kind]
    image = open_file(io.BytesIO(data))
    check_claim(*image.size, file_size or len(data), most_pixels_per_byte)
    check_memory(*image.size, memory_per_pixel)
    return image


def _loaded(image: Any) -> Image.Image:
    """Refuses a cut file even where the program has set Pillow's `LOAD_TRUNCATED_IMAGES`, as many do."""
    if image.format not in ("WEBP", "AVIF"):  # these are decoded whole, and fail by themselves
        image.load_read = functools.partial(_read_more, image.fp)
    if image.format == "JPEG2000" and ImageFile.LOAD_TRUNCATED_IMAGES:  # its decoder does not use `load_read`
        imagecodecs.jpeg2k_decode(image.fp.getvalue())
    image.load()
    return image


def _read_more(file: IO[bytes], size: int) -> bytes:
    if more := file.read(size):
        return more
    raise UnreadableImageError(MISSING_PIXELS)


def _orientation(image: Image.Image) -> int:
    exif = image.info.get("exif", b"")
    if not exif and png.RAW_EXIF in image.info:
        with contextlib.suppress(IndexError, ValueError):
            exif = bytes.fromhex(image.info[png.RAW_EXIF].split("\n", 3)[3])
    if image.format == "AVIF":  # its container states the orientation, which Pillow hands over as EXIF
        return stated_orientation(exif)
    return stated_orientation(exif, image.info.get("xmp", b""))


def _first_gif_frame(image: Any) -> np.ndarray:
    left, top, right, bottom = image.tile[0].extents
    pixels = visible_pixels(_loaded(image))
    if (right - left, bottom - top) == image.size:
        return pixels
    # What the frame leaves uncovered is transparent, where Pillow would show the palette's first colour.
    canvas = np.full_like(pixels, WHITE)
    canvas[top:bottom, left:right] = pixels[top:bottom, left:right]
    return canvas


def _misreads_bmp(image: ImageFile.ImageFile, data: bytes) -> bool:
    """Pillow takes a grey palette to fix the bits of a pixel, and before version 13 misreads 4-bit runs."""
    header = data[_BMP_FILE_HEADER:] if image.format == "BMP" else data
    bits = header[10] if header[0] == _BMP_OS2_HEADER else header[14]
    return image.info["compression"] == _BMP_RLE4 or bits != _BMP_BITS_OF_MODE.get(image.mode, bits)


def _bmp_by_opencv(image: ImageFile.ImageFile, data: bytes) -> np.ndarray:
    if image.format == "DIB":
        pixels_at = _BMP_FILE_HEADER + image.tile[0].offset
        data = struct.pack("<2sI4xI", b"BM", _BMP_FILE_HEADER + len(data), pixels_at) + data
    return _by_opencv(data)


def _by_opencv(data: bytes) -> np.ndarray:
    """The stored values as grey, RGB or RGBA."""
    values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise UnreadableImageError("some of its pixels are missing or damaged")
    if values.ndim == 2:
        return with_channels(values)
    return values.take([2, 1, 0, 3][: values.shape[2]], axis=2)


def _deep_bands(kind: str, image: Any, data: bytes) -> DeepSamples | None:
    """All bands of a deep PNM or JPEG 2000. Pillow would scale them before `value_range` could apply."""
    white: int | None
    if kind == "PNM" and image.mode != "1":
        tile = image.tile[0]
        white = 65535 if image.mode.startswith("I") else 255
        if tile.codec_name != "raw":
            white = int(tile.args[-1])  # the maximum that the file states
        if white > 255:
            return DeepSamples(_by_opencv(data), white)
    if kind == "JPEG 2000":
        depth = data[data.index(_JPEG2000_CODESTREAM) + _JPEG2000_DEPTH_AT]
        signed = depth >> 7
        bits = (depth & 0x7F) + 1
        if bits > 8:
            white = None if signed or bits > 16 else 2**bits - 1
            return DeepSamples(with_channels(imagecodecs.jpeg2k_decode(data)), white)
    return None


def _colours(deep: DeepSamples) -> DeepSamples:
    count = 1 if deep.values.shape[2] < 3 else 3
    return deep._replace(values=deep.values[:, :, :count])


def _with_alpha(pixels: np.ndarray, deep: DeepSamples) -> np.ndarray:
    if deep.values.shape[2] == pixels.shape[2]:
        return pixels
    alpha = deep.values[:, :, -1:]
    if deep.white is None:
        raise UnreadableImageError(f"its alpha is {alpha.dtype.name}, which has no usual range. Save it as a PNG")
    if deep.white == 65535:
        return over_white(pixels, (alpha >> 8).astype(np.uint8))
    return over_white(pixels, scale(alpha, 0, deep.white))


def _open_png(data: bytes | memoryview) -> tuple[ImageFile.ImageFile, png.Chunks]:
    chunks = png.read_chunks(data)
    return _open("PNG", chunks.without_pixels(), chunks.file_size()), chunks


def _read_png(data: memoryview, value_range: ValueRange | None) -> Decoded:
    image, chunks = _open_png(data)
    if png.is_deep(chunks.head):
        deep = _deep_png_bands(image, chunks)
        pixels = _with_alpha(colour_to_bytes(_colours(deep), value_range), deep)
        if isinstance(clear := image.info.get("transparency"), int):
            pixels[deep.values == clear] = WHITE
        return Decoded(pixels, _orientation(image))
    rows = png.decode_rows(chunks)
    if rows is not None and (plain := _plain_pixels(image, rows)) is not None:
        return Decoded(plain, _orientation(image))
    return Decoded(visible_pixels(_loaded_png(image, chunks, rows)), _orientation(image))


def _plain_pixels(image: Any, rows: np.ndarray) -> np.ndarray | None:
    """The pixels of an opaque PNG with 8 bits of grey or RGB, which need no converting. None for any other."""
    layout = image.tile[0].args
    if layout not in ("L", "RGB", "RGBA") or "transparency" in image.info:
        return None
    pixels = rows.reshape(image.height, image.width, -1)
    if layout != "RGBA":
        return pixels
    if pixels.view("<u4").min() < _LEAST_OPAQUE_RGBA:
        return None
    colours = np.empty((image.height, image.width, 3), np.uint8)  # OpenCV would not raise a MemoryError
    return cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB, colours)


def _loaded_png(image: Any, chunks: png.Chunks, rows: np.ndarray | None) -> Image.Image:
    """The image with its pixels, which Pillow decodes unless `rows` has them."""
    if rows is not None:
        loaded = Image.frombytes(image.mode, image.size, rows.data, "raw", image.tile[0].args)
        loaded.palette = image.palette
        loaded.info = image.info
        loaded.load()  # which checks the palette
        return loaded
    image = _open("PNG", chunks.file())
    image.load()
    # Pillow leaves missing rows zero without an error, so any other last row proves that none is missing.
    last_row = image.crop((0, image.height - 1, image.width, image.height))
    if image.info.get("interlace") or not any(last_row.tobytes()):
        png.check_rows(chunks)
    return image


def _deep_png_bands(image: Image.Image, chunks: png.Chunks) -> DeepSamples:
    """Pillow keeps only the high byte of 16-bit colour."""
    check_memory(*image.size, _DEEP_MEMORY_PER_BAND * len(image.getbands()))
    png.check_rows(chunks)
    return DeepSamples(_by_opencv(chunks.file()), 65535)
