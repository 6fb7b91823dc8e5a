"""The formats that Pillow reads for us, with a check or another decoder wherever it would give a wrong picture."""

import contextlib
import functools
import io
import math
import struct
import zlib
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
from .depth import DeepSamples, ValueRange, colour_to_bytes, scale, to_bytes
from .limits import check_claim, check_memory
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

_MISSING = "some of its pixels are missing (its data ends too soon)"
_DEEP_MEMORY_PER_BAND = 8

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"IDAT")
_PNG_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_PNG_RAW_EXIF = "Raw profile type exif"  # as ImageMagick writes it
_PNG_ORIENTATION_KEYS = (b"XML:com.adobe.xmp\0", _PNG_RAW_EXIF.encode() + b"\0")
_PNG_BITS_AT = 24
_PNG_BANDS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
# Each pass's first column and row, and its steps across and down.
_PNG_PASSES = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_INFLATED_AT_ONCE = 2**13

_BMP_FILE_HEADER = 14
_BMP_OS2_HEADER = 12
_BMP_RLE4 = 2
_BMP_BITS_OF_MODE = {"1": 1, "L": 8}

_JPEG2000_CODESTREAM = b"\xff\x4f\xff\x51"
_JPEG2000_DEPTH_AT = 42


def read(kind: str, data: bytes, value_range: ValueRange | None) -> Decoded:
    """The first frame of a file of one of `FORMATS`."""
    if kind == "PNG":
        return _read_png(data, value_range)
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


def read_outline(kind: str, data: bytes) -> tuple[int, int, int]:
    """The stored height and width of a file of one of `FORMATS`, and its orientation."""
    image = _open_png(data)[0] if kind == "PNG" else _open(kind, data)
    return image.height, image.width, _orientation(image)


def read_as_stored(kind: str, data: bytes) -> tuple[Image.Image, int]:
    """A file of one of `FORMATS` in its own mode, and its orientation."""
    if kind == "PNG":
        image = _loaded_png(*_open_png(data))
    else:
        image = _loaded(_open(kind, data))
    return image, _orientation(image)


def deep_samples(kind: str, data: bytes) -> DeepSamples | None:
    """The colour values of a file of one of `FORMATS`. None, without decoding, if it is not deeper than 8 bits."""
    if kind == "PNG" and _is_deep_png(data):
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


def _open(kind: str, data: bytes) -> ImageFile.ImageFile:
    open_file, most_pixels_per_byte, memory_per_pixel = _FORMATS[kind]
    image = open_file(io.BytesIO(data))
    check_claim(*image.size, len(data), most_pixels_per_byte)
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
    raise UnreadableImageError(_MISSING)


def _orientation(image: Image.Image) -> int:
    exif = image.info.get("exif", b"")
    if not exif and _PNG_RAW_EXIF in image.info:
        with contextlib.suppress(IndexError, ValueError):
            exif = bytes.fromhex(image.info[_PNG_RAW_EXIF].split("\n", 3)[3])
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


def _read_png(data: bytes, value_range: ValueRange | None) -> Decoded:
    image, file, stream = _open_png(data)
    if _is_deep_png(file):
        deep = _deep_png_bands(image, file, stream)
        pixels = _with_alpha(colour_to_bytes(_colours(deep), value_range), deep)
        if isinstance(clear := image.info.get("transparency"), int):
            pixels[deep.values == clear] = WHITE
        return Decoded(pixels, _orientation(image))
    return Decoded(visible_pixels(_loaded_png(image, file, stream)), _orientation(image))


def _loaded_png(image: Image.Image, file: bytes, stream: list[memoryview]) -> Image.Image:
    image.load()
    # Pillow leaves missing rows zero without an error, so any other last row proves that none is missing.
    last_row = image.crop((0, image.height - 1, image.width, image.height))
    if image.info.get("interlace") or not any(last_row.tobytes()):
        _check_png_rows(file, stream)
    return image


def _is_deep_png(data: bytes) -> bool:
    return data[_PNG_BITS_AT : _PNG_BITS_AT + 1] == b"\x10"


def _deep_png_bands(image: Image.Image, file: bytes, stream: list[memoryview]) -> DeepSamples:
    """Pillow keeps only the high byte of 16-bit colour."""
    check_memory(*image.size, _DEEP_MEMORY_PER_BAND * len(image.getbands()))
    _check_png_rows(file, stream)
    return DeepSamples(_by_opencv(file), 65535)


def _open_png(data: bytes) -> tuple[ImageFile.ImageFile, bytes, list[memoryview]]:
    """The image, its file with only the chunks that we use, and the pieces of its compressed rows.

    Pillow refuses a file for a large comment or profile, and does not test the checksum of the pixels.
    """
    view = memoryview(data)
    before_pixels: list[memoryview] = []
    pixel_chunks: list[memoryview] = []
    at = len(_PNG_SIGNATURE)
    while at + 8 <= len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        if name == b"IEND":
            break
        chunk = view[at : at + length + 12]
        if name in _PNG_CHUNKS or (name in _PNG_TEXTS and data.startswith(_PNG_ORIENTATION_KEYS, at + 8)):
            if len(chunk) < length + 12:
                raise UnreadableImageError(_MISSING)
            if imagecodecs.deflate_crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:], "big"):
                raise UnreadableImageError(f"it is damaged (its {name.decode()} chunk fails its checksum)")
            chunks = pixel_chunks if name == b"IDAT" else before_pixels
            chunks.append(chunk)
        at += length + 12
    if not pixel_chunks:
        raise UnreadableImageError(_MISSING)
    file = b"".join([_PNG_SIGNATURE, *before_pixels, *pixel_chunks, b"\0\0\0\0IEND\xaeB`\x82"])
    return _open("PNG", file), file, [chunk[8:-4] for chunk in pixel_chunks]


def _check_png_rows(file: bytes, stream: list[memoryview]) -> None:
    width, height, bits, colour_type, interlaced = struct.unpack_from(">IIBB2xB", file, 16)
    passes = _PNG_PASSES if interlaced else [(0, 0, 1, 1)]
    needed = 0
    for left, top, across, down in passes:
        if columns := len(range(left, width, across)):
            row_bytes = 1 + math.ceil(columns * bits * _PNG_BANDS[colour_type] / 8)
            needed += row_bytes * len(range(top, height, down))
    inflater = zlib.decompressobj()
    for piece in stream:
        for start in range(0, len(piece), _INFLATED_AT_ONCE):
            needed -= len(inflater.decompress(piece[start : start + _INFLATED_AT_ONCE]))
            if needed <= 0:
                return
    raise UnreadableImageError(_MISSING)
