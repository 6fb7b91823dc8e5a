"""A TIFF's first page. tifffile gives its samples, and this module says what they show."""

import contextlib
import io
import math
import struct
from collections.abc import Iterator

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, TiffImagePlugin
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage

from ..base.errors import UnreadableImageError
from . import fax, jpeg
from .depth import DeepSamples, ValueRange, colour_to_bytes, scale
from .limits import MOST_SAMPLE_BYTES, check_claim, check_memory, check_size
from .modes import ORIENTATION_TAG, WHITE, Decoded, over_white, visible_pixels

# Pillow's mode for the colour bands, which come before any extra ones.
_MODES = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.PALETTE: "P",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.CIELAB: "LAB",
}
_SCALED_MODES = ("L", "RGB", "CMYK")  # those that `value_range` applies to
_FAX = (COMPRESSION.CCITTRLE, COMPRESSION.CCITT_T4, COMPRESSION.CCITT_T6)
_LOSSLESS = (
    *(COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.PACKBITS, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE),
    *(COMPRESSION.LZMA, COMPRESSION.ZSTD),
)
# tifffile's LZW decoder can crash on damaged data, and its Deflate refuses a last strip that is padded.
_BY_LIBTIFF = (COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE)
_PREMULTIPLIED = 1
_ALPHAS = (_PREMULTIPLIED, 2, 999)  # CorelDRAW writes 999
_NEARLY_CLEAR = 16  # what 12 bits come to when they are taken for 16
_USUAL_YCBCR = {"YCbCrCoefficients": (0.299, 0.587, 0.114), "ReferenceBlackWhite": (0, 255, 128, 255, 128, 255)}
_MISSING = "some of its pixels are missing or damaged"


def read(data: bytes, value_range: ValueRange | None) -> Decoded:
    with _first_page(data) as page:
        if page.compression in _FAX:
            return Decoded(fax.checked_pixels(page, data, _by_pillow))
        if _needs_pillow(page):
            return Decoded(_by_pillow(data))
        values = _samples(page, data)
        colour = _colour(page, values, value_range)
        return Decoded(_with_extra_bands(page, colour, values), _orientation(page))


def read_size(data: bytes) -> tuple[int, int, int]:
    """The stored height and width, and the orientation."""
    with _first_page(data) as page:
        return page.imagelength, page.imagewidth, _orientation(page)


def read_as_stored(data: bytes) -> tuple[np.ndarray, np.ndarray | None, int]:
    """The samples, the palette if there is one, and the orientation."""
    with _first_page(data) as page:
        if _needs_pillow(page):
            raise _unsupported("a compression that does not show the stored values")
        palette = None
        if page.colormap is not None:
            palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        return _samples(page, data), palette, _orientation(page)


def _orientation(page: TiffPage) -> int:
    orientation = page.tags.valueof(ORIENTATION_TAG, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def deep_samples(data: bytes) -> DeepSamples | None:
    """The colour values. None, without decoding, if they are not deeper than 8 bits."""
    with _first_page(data) as page:
        if page.bitspersample <= 8 or _mode(page) not in _SCALED_MODES:
            return None
        return _deep(page, _colour_bands(page, _samples(page, data)))


@contextlib.contextmanager
def _first_page(data: bytes) -> Iterator[TiffPage]:
    # With these flags on, it would walk every page.
    with tifffile.TiffFile(io.BytesIO(data), is_lsm=False, is_ndpi=False, is_scanimage=False) as file:
        if not file.pages:
            raise UnreadableImageError("its TIFF directory is missing, as when a file is cut short")
        page = file.pages.first
        _check_layout(page)
        _check_size(page, len(data))
        _check_segments(page, len(data))
        yield page


def _unsupported(what: str) -> UnreadableImageError:
    return UnreadableImageError(f"it is a TIFF with {what}. Save it as an RGB or grey TIFF or PNG")


def _check_layout(page: TiffPage) -> None:
    if page.is_reduced or page.is_dng or page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
        raise UnreadableImageError(
            "it is a camera raw file, or a TIFF whose first page is only a preview. "
            "Convert it to JPEG or PNG, or leave it out with `extensions`"
        )
    if page.compression not in (*_LOSSLESS, *_FAX, COMPRESSION.JPEG, COMPRESSION.OJPEG):
        raise _unsupported(f"compression {getattr(page.compression, 'name', page.compression)}")
    if "PhotometricInterpretation" not in page.tags and page.compression not in (*_FAX, COMPRESSION.OJPEG):
        raise _unsupported("no tag that says whether 0 is black or white")
    if page.photometric not in _MODES or page.tags.valueof("InkSet", 1) != 1:
        raise _unsupported(f"colours of kind {getattr(page.photometric, 'name', page.photometric)}")
    if page.dtype is None or page.dtype.kind not in "buif" or not isinstance(page.bitspersample, int):
        raise _unsupported(f"{page.bitspersample}-bit samples of format {int(page.sampleformat)}")
    if page.planarconfig not in (1, 2) and page.samplesperpixel > 1:
        raise _unsupported(f"planar configuration {page.planarconfig}")
    if page.imagedepth != 1:
        raise _unsupported("a volume")
    if page.predictor != 1 and page.compression in (COMPRESSION.NONE, COMPRESSION.PACKBITS):
        raise _unsupported("a predictor that readers disagree on")
    if _mode(page) == "YCbCr" and page.compression != COMPRESSION.OJPEG:
        _check_ycbcr(page)


def _check_ycbcr(page: TiffPage) -> None:
    if page.compression == COMPRESSION.JPEG or page.subsampling != (1, 1):
        raise _unsupported("YCbCr that is subsampled outside JPEG, or in planes of JPEG")
    for tag, usual in _USUAL_YCBCR.items():
        fractions = page.tags.valueof(tag)
        if fractions and not np.allclose(np.divide(fractions[::2], fractions[1::2]), usual, atol=0.001):
            raise _unsupported("YCbCr levels of its own")


def _check_size(page: TiffPage, stored: int) -> None:
    width = page.imagewidth
    height = page.imagelength
    check_size(width, height)
    if page.compression == COMPRESSION.NONE:
        check_claim(width, height, stored, 8 / page.bitspersample / page.samplesperpixel)
    elif page.compression in _FAX:  # a row takes at least a bit
        check_claim(width, height, stored, 8 * width)
    assert page.dtype is not None
    segment_bytes = math.prod(page.chunks) * page.dtype.itemsize
    size = segment_bytes * math.prod(page.chunked)
    if size > MOST_SAMPLE_BYTES:
        raise UnreadableImageError(f"its samples take {size:,} bytes, over the limit of {MOST_SAMPLE_BYTES:,}")
    check_memory(width, height, (size + 3 * segment_bytes) / (width * height) + 3 * min(page.samplesperpixel, 4))


def _segments(page: TiffPage) -> list[tuple[int, int]]:
    """The start and size of each strip or tile."""
    return list(zip(page.dataoffsets, page.databytecounts, strict=False))[: math.prod(page.chunked)]


def _check_segments(page: TiffPage, stored: int) -> None:
    """tifffile would fill a missing strip or tile with zeros, and libtiff the rest of a cut one."""
    segments = _segments(page)
    whole = [start and size and start + size <= stored for start, size in segments]
    if len(segments) < math.prod(page.chunked) or not all(whole):
        raise UnreadableImageError(f"{_MISSING} (a strip or tile is absent or cut short)")
    if page.compression == COMPRESSION.NONE:  # tifffile would read on into whatever follows
        planes, _, height, width, bands = page.shaped
        needed = planes * height * math.ceil(width * bands * page.bitspersample / 8)
        if sum(size for _, size in segments) < needed:
            raise UnreadableImageError(f"{_MISSING} (a strip or tile is too small)")


def _needs_pillow(page: TiffPage) -> bool:
    if page.compression == COMPRESSION.LZW:
        return page.bitspersample < 8
    return page.compression in (*_FAX, COMPRESSION.OJPEG)


def _by_pillow(data: bytes) -> np.ndarray:
    """The pixels, which Pillow turns upright itself."""
    image = TiffImagePlugin.TiffImageFile(io.BytesIO(data))
    image.load()
    return visible_pixels(image)


def _samples(page: TiffPage, data: bytes) -> np.ndarray:
    """Height x width x bands."""
    planes, _, height, width, bands = page.shaped
    if page.compression == COMPRESSION.JPEG:
        _check_jpeg_segments(page, data)
    if page.compression == COMPRESSION.LZW and page.bitspersample % 8:
        raise _unsupported(f"{page.bitspersample}-bit samples in LZW")
    try:
        values = _decompress(page, data)
    except (ValueError, RuntimeError, tifffile.TiffFileError) as error:
        raise UnreadableImageError(f"{_MISSING} ({error})") from None
    if values.dtype == bool:
        values = values.view(np.uint8)
    return values.reshape(planes, height, width, bands).transpose(1, 2, 0, 3).reshape(height, width, -1)


def _decompress(page: TiffPage, data: bytes) -> np.ndarray:
    if page.compression not in _BY_LIBTIFF or page.bitspersample % 8:
        return page.asarray(maxworkers=1)
    if page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR):
        # Marked as grey, the samples come as they are stored, and damage is reported.
        at = page.tags["PhotometricInterpretation"].valueoffset
        data = data[:at] + struct.pack(page.parent.byteorder + "H", PHOTOMETRIC.MINISBLACK) + data[at + 2 :]
    return imagecodecs.tiff_decode(data)


def _check_jpeg_segments(page: TiffPage, data: bytes) -> None:
    """tifffile's JPEG decoder passes over missing data."""
    for start, size in _segments(page):
        segment = data[start : start + size]
        if page.jpegtables:
            segment = page.jpegtables[:-2] + segment[2:]
        if math.prod(jpeg.checked_size(segment)) > 4 * math.prod(page.chunks) + 256:
            raise UnreadableImageError("one of its strips or tiles is larger than it states")


def _mode(page: TiffPage) -> str:
    if page.photometric == PHOTOMETRIC.YCBCR:
        if page.samplesperpixel == 1:
            return "L"
        if page.compression == COMPRESSION.JPEG and page.planarconfig == 1 and page.samplesperpixel == 3:
            return "RGB"  # the JPEG decoder converts it
    return _MODES[PHOTOMETRIC(page.photometric)]


def _colour_bands(page: TiffPage, values: np.ndarray) -> np.ndarray:
    count = Image.getmodebands(_mode(page))
    if values.shape[2] < count:
        raise _unsupported(f"{values.shape[2]} bands, too few for its kind of colour")
    return values[:, :, :count]


def _deep(page: TiffPage, colour: np.ndarray) -> DeepSamples:
    if colour.dtype.kind == "f":
        return DeepSamples(colour, 1)
    if colour.dtype.kind == "u" and page.bitspersample <= 16:
        return DeepSamples(colour, 2**page.bitspersample - 1)
    return DeepSamples(colour, None)


def _colour(page: TiffPage, values: np.ndarray, value_range: ValueRange | None) -> np.ndarray:
    """The colour bands as grey or RGB bytes."""
    mode = _mode(page)
    bits = page.bitspersample
    colour = _colour_bands(page, values)
    unsigned = colour.dtype.kind == "u"
    if mode == "P" and unsigned:
        return _from_palette(page, colour[:, :, 0])
    if mode in _SCALED_MODES and bits > 8:
        colour = colour_to_bytes(_deep(page, colour), value_range)
    elif mode in _SCALED_MODES and bits < 8:
        colour = scale(colour, 0, 2**bits - 1)
    elif mode == "LAB" and bits == 16 and unsigned:
        colour = (colour >> 8).astype(np.uint8)
    elif bits == 8 and (unsigned or (mode in _SCALED_MODES and colour.min() >= 0)):
        colour = colour.view(np.uint8)
    else:
        raise _unsupported(f"{mode} colours in {bits}-bit samples of type {colour.dtype.name}")
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colour = WHITE - colour
    colour = np.ascontiguousarray(colour)
    if mode in ("L", "RGB"):
        return colour
    return visible_pixels(Image.frombytes(mode, (page.imagewidth, page.imagelength), colour.data))


def _from_palette(page: TiffPage, indices: np.ndarray) -> np.ndarray:
    palette = page.colormap
    if palette is None or palette.ndim != 2 or indices.max() >= palette.shape[1]:
        raise UnreadableImageError("its palette is missing or too short")
    if palette.max() > 255:  # some writers store 8 bits where TIFF has 16, and libtiff tells them apart so too
        return (palette.T >> 8).astype(np.uint8)[indices]
    return palette.T.astype(np.uint8)[indices]


def _with_extra_bands(page: TiffPage, colour: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Applies alpha, and leaves out the bands that a colour image marks as something else."""
    count = Image.getmodebands(_mode(page))
    extra = values[:, :, count:]
    meanings = page.extrasamples[: extra.shape[2]]
    alphas = [place for place, meaning in enumerate(meanings) if meaning in _ALPHAS][:1]
    if count == 1 and extra.shape[2] > len(alphas):
        raise _unsupported(f"{values.shape[2]} bands, and no tag that says which are its colours")
    untagged = extra[:, :, len(meanings) :]
    if untagged.size and (untagged != _opaque(page, extra)).any():  # if it is opaque, both readings agree
        raise _unsupported(f"{values.shape[2]} bands, and no tag that says whether the last is alpha")
    if not alphas:
        return colour
    premultiplied = meanings[alphas[0]] == _PREMULTIPLIED
    if premultiplied and page.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK):
        raise _unsupported("premultiplied alpha on colours other than RGB or grey")
    return over_white(colour, _opacity(page, extra[:, :, alphas]), premultiplied)


def _opaque(page: TiffPage, alpha: np.ndarray) -> int:
    """Alpha has its type's full range, whatever the range of the colours."""
    if alpha.dtype.kind == "f":
        return 1
    if alpha.dtype.kind == "i":
        return 2 ** (page.bitspersample - 1) - 1
    return 2**page.bitspersample - 1


def _opacity(page: TiffPage, alpha: np.ndarray) -> np.ndarray:
    opaque = _opaque(page, alpha)
    if not 0 <= alpha.min() <= alpha.max() <= opaque:
        raise _unsupported(f"alpha outside 0 to {opaque}")
    if opaque == 65535:
        opacity = (alpha >> 8).astype(np.uint8)
    else:
        opacity = scale(alpha, 0, opaque)
    if opaque > 255 and alpha.any() and opacity.max() <= _NEARLY_CLEAR:
        raise _unsupported(f"alpha that reaches only {alpha.max()} of {opaque}, so that it would come out white")
    return opacity
