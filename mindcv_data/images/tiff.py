"""A TIFF's first page. tifffile gives its samples in any layout, and this module says what they show."""

import copy
import io
import math
import struct

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, TiffImagePlugin
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage

from ..errors import UnreadableImageError
from . import fax, odd_jpeg, orientation
from .depth import ValueRange, scale, to_bytes
from .jpeg_layout import read_layout
from .limits import MOST_SAMPLE_BYTES, check_claim, check_memory, check_size, is_out_of_memory
from .modes import Decoded, over_white, visible_pixels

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
_FAX = (COMPRESSION.CCITTRLE, COMPRESSION.CCITT_T4, COMPRESSION.CCITT_T6)
_LOSSLESS = (
    *(COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.PACKBITS, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE),
    *(COMPRESSION.LZMA, COMPRESSION.ZSTD),
)
_PREMULTIPLIED, _ALPHAS = 1, (1, 2, 999)  # CorelDRAW writes 999
_PHOTOMETRIC_TAG, _INK_SET, _LUMA_WEIGHTS, _REFERENCE_LEVELS = 262, 332, 529, 532
_BITS_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_WAY_OUT = "Save it as an RGB or grey TIFF or PNG"


def read(data: bytes, value_range: ValueRange | None) -> Decoded:
    # These flags would have it walk every page.
    with tifffile.TiffFile(io.BytesIO(data), is_lsm=False, is_ndpi=False, is_scanimage=False) as file:
        if not file.pages:
            raise UnreadableImageError("its TIFF directory is missing, as when a file is cut short")
        page = file.pages.first
        _check_layout(page, len(data))
        segments = _segments(page, data)
        stated = page.tags.valueof(orientation.TAG, 1)
        turn = int(stated) if stated in range(1, 9) else 1
        ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG
        if page.compression in (*_FAX, COMPRESSION.OJPEG) or (ycbcr and page.compression != COMPRESSION.NONE):
            return _through_libtiff(page, data, segments, turn)
        values, damage = _samples(page, segments)
        pixels, doubt = _show(page, values, value_range)
        if page.is_reduced:
            doubt = f"its first page is marked as a preview of another. {_WAY_OUT}"
        return Decoded(pixels, damage or doubt, turn)


def _unsupported(what: str) -> UnreadableImageError:
    return UnreadableImageError(f"it is a TIFF with {what}, which cannot be shown for sure. {_WAY_OUT}")


def _check_layout(page: TiffPage, stored: int) -> None:
    width, height = page.imagewidth, page.imagelength
    check_size(width, height)
    if page.compression not in (*_LOSSLESS, *_FAX, COMPRESSION.JPEG, COMPRESSION.OJPEG):
        raise _unsupported(f"compression {getattr(page.compression, 'name', page.compression)}")
    if page.photometric not in _MODES or page.tags.valueof(_INK_SET, 1) != 1:
        raise _unsupported(f"colours of kind {getattr(page.photometric, 'name', page.photometric)}")
    if page.dtype is None or page.dtype.kind not in "buif" or not isinstance(page.bitspersample, int):
        raise _unsupported(f"{page.bitspersample}-bit samples of format {int(page.sampleformat)}")
    if page.planarconfig not in (1, 2) and page.samplesperpixel > 1:
        raise _unsupported(f"planar configuration {page.planarconfig}")
    if page.imagedepth != 1:
        raise _unsupported("a volume")
    if page.predictor != 1 and page.compression in (COMPRESSION.NONE, COMPRESSION.PACKBITS):
        raise _unsupported("a predictor that readers disagree on")
    if page.compression == COMPRESSION.NONE and not page.is_subsampled:
        check_claim(width, height, stored, 8 / page.bitspersample / page.samplesperpixel)
    size = math.prod(page.chunks) * math.prod(page.chunked) * page.dtype.itemsize
    if size > MOST_SAMPLE_BYTES:
        raise UnreadableImageError(f"its samples take {size:,} bytes, over the limit of {MOST_SAMPLE_BYTES:,}")
    one_segment = size / math.prod(page.chunked)
    check_memory(width, height, (size + 3 * one_segment) / (width * height) + 3 * min(page.samplesperpixel, 4))


def _segments(page: TiffPage, data: bytes) -> list[memoryview]:
    """The strips or tiles. tifffile itself would fill missing ones with zeros."""
    count, view = math.prod(page.chunked), memoryview(data)
    places = list(zip(page.dataoffsets, page.databytecounts, strict=False))[:count]
    # An overstated length does no harm where the decoder can tell that data is missing.
    lenient = page.compression in (*_LOSSLESS, COMPRESSION.JPEG)
    if len(places) < count or not all(
        at and size and at + (1 if lenient else size) <= len(data) for at, size in places
    ):
        raise UnreadableImageError("some of its pixels are missing (a strip or tile is absent or cut short)")
    return [view[at : at + size] for at, size in places]


def _samples(page: TiffPage, segments: list[memoryview]) -> tuple[np.ndarray, str | None]:
    """Height x width x bands, and any doubt."""
    planes, _, height, width, bands = page.shaped
    values, doubt = np.empty((height, width, planes, bands), page.dtype), None
    plain = copy.copy(page)  # describes a segment as tifffile is given it
    if page.compression != COMPRESSION.JPEG:
        plain.compression, plain.fillorder = COMPRESSION.NONE, 1
    elif page.photometric != PHOTOMETRIC.YCBCR and page.planarconfig != 1:
        plain.photometric = PHOTOMETRIC.MINISBLACK  # each plane is a grey JPEG
    for index, view in enumerate(segments):
        segment = bytes(view[: 4 * math.prod(page.chunks) * values.itemsize + 2**20])  # its length may be overstated
        if page.compression == COMPRESSION.JPEG:
            layout = read_layout(page.jpegtables[:-2] + segment[2:] if page.jpegtables else segment)
            if layout.width * layout.height > 4 * math.prod(page.chunks) + 256:
                raise UnreadableImageError("one of its strips or tiles is larger than it states")
            doubt = odd_jpeg.check_whole(layout) or doubt
            segment = layout.tidy()
        try:
            stored = segment if page.compression == COMPRESSION.JPEG else _inflate(page, segment, index)
            part, (plane, _, top, left, _), _ = plain.decode(stored, index)
        except NotImplementedError:
            raise _unsupported("subsampled colour that is uncompressed or in planes") from None
        except (ValueError, RuntimeError, tifffile.TiffFileError) as error:
            if is_out_of_memory(error):
                raise
            raise UnreadableImageError(f"some of its pixels are missing or damaged ({error})") from None
        place = values[top : top + (page.tilelength or page.rowsperstrip), left : left + (page.tilewidth or width)]
        if part is None or part.shape[1] < place.shape[0] or part.shape[2] < place.shape[1]:
            raise UnreadableImageError("some of its pixels are missing (a strip or tile is too small)")
        place[:, :, plane] = part[0, : place.shape[0], : place.shape[1]]
    return values.reshape(height, width, -1), doubt


def _inflate(page: TiffPage, segment: bytes, index: int) -> bytes:
    if page.fillorder == 2:
        segment = segment.translate(_BITS_REVERSED)
    size = _inflated_size(page, index)
    if page.compression in (COMPRESSION.LZW, COMPRESSION.PACKBITS):
        # By libtiff, as a file of one row: the LZW decoder that tifffile would use can crash on damaged data.
        tags = {256: size, 257: 1, 258: 8, 259: page.compression, 262: 1, 273: 128, 279: len(segment)}
        entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
        header = struct.pack("<4sIH", b"II*", 8, len(tags)) + entries
        return imagecodecs.tiff_decode(header.ljust(128, b"\0") + segment).tobytes()
    if page.compression != COMPRESSION.NONE:  # with room for a last strip that is padded to the size of the first
        segment = bytes(tifffile.TIFF.DECOMPRESSORS[page.compression](segment, out=_inflated_size(page, 0)))
    if len(segment) < size:
        raise ValueError("a strip or tile is too small")
    return segment[:size]


def _inflated_size(page: TiffPage, index: int) -> int:
    height, columns = page.imagelength, page.tilewidth or page.imagewidth
    rows = page.tilelength or min(
        page.rowsperstrip, height - index % -(-height // page.rowsperstrip) * page.rowsperstrip
    )
    bands = page.shaped[-1]
    if page.photometric == PHOTOMETRIC.YCBCR and bands == 3:
        across, down = page.subsampling or (2, 2)
        rows, columns, bands = -(-rows // down), -(-columns // across), across * down + 2
    return rows * -(-columns * bands * page.bitspersample // 8)


def _through_libtiff(page: TiffPage, data: bytes, segments: list[memoryview], turn: int) -> Decoded:
    """Fax, old JPEG and compressed YCbCr, which tifffile lacks. Pillow turns them upright itself."""
    if page.compression not in _FAX and (turn != 1 or page.planarconfig != 1):
        raise _unsupported("YCbCr that is turned or in planes")
    if page.compression in _LOSSLESS:  # libtiff passes over damage when it converts YCbCr
        for index, segment in enumerate(segments):
            _inflate(page, bytes(segment), index)
    elif page.compression in _FAX and 8 * sum(map(len, segments)) < page.imagelength:  # a row takes at least a bit
        raise UnreadableImageError(f"it claims {page.imagelength:,} rows, more than its bytes can hold")
    image = TiffImagePlugin.TiffImageFile(io.BytesIO(data))
    image.load()
    pixels = visible_pixels(image)
    if page.compression in _FAX:
        return Decoded(pixels, fax.check_rows(page, segments, pixels if turn == 1 and image.mode == "1" else None))
    return Decoded(pixels)


def _show(page: TiffPage, values: np.ndarray, value_range: ValueRange | None) -> tuple[np.ndarray, str | None]:
    mode, bits = _mode(page), page.bitspersample
    count = Image.getmodebands(mode)
    if values.shape[2] < count or (_PHOTOMETRIC_TAG not in page.tags and values.shape[2] > 1):
        raise _unsupported(f"{values.shape[2]} bands that do not fit its kind of colour")
    if values.dtype == bool:
        values = values.view(np.uint8)
    unsigned = values.dtype.kind == "u"
    if mode in ("P", "LAB", "YCbCr") and not (unsigned and (mode == "P" or bits == 8 or (mode, bits) == ("LAB", 16))):
        raise _unsupported(f"{mode} colours in {bits}-bit {values.dtype} samples")
    colour, doubt = values[:, :, :count], None
    if mode == "P":
        colour, doubt = _from_palette(page, colour[:, :, 0])
    elif mode == "LAB":
        colour = (colour >> (bits - 8)).astype(np.uint8)
    elif bits > 8:
        colour, doubt = to_bytes(colour, value_range, 2**bits - 1 if unsigned and bits <= 16 else None)
    elif not unsigned and colour.min() < 0:
        raise _unsupported("negative 8-bit samples")
    else:
        colour = scale(colour, 0, 2**bits - 1) if bits < 8 else colour.view(np.uint8)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colour = 255 - colour
    colour = np.ascontiguousarray(colour)
    if mode in ("CMYK", "LAB", "YCbCr"):
        colour = visible_pixels(Image.frombytes(mode, (colour.shape[1], colour.shape[0]), colour.data))

    extras = page.extrasamples[: values.shape[2] - count]
    alpha = next((place for place, meaning in enumerate(extras) if meaning in _ALPHAS), None)
    if alpha is not None:
        premultiplied = extras[alpha] == _PREMULTIPLIED
        if premultiplied and page.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK):
            raise _unsupported("premultiplied alpha on colours other than RGB or grey")
        opacity, unsure = _opacity(values[:, :, count + alpha, None], bits)
        colour, doubt = over_white(colour, opacity, premultiplied), doubt or unsure
    unused = values.shape[2] - count - (alpha is not None)
    if len(extras) < values.shape[2] - count or (unused and count == 1):
        doubt = (
            doubt or f"it has bands of unstated meaning ({unused} of {values.shape[2]}), which are left out. {_WAY_OUT}"
        )
    if _PHOTOMETRIC_TAG not in page.tags:
        doubt = f"it does not say whether 0 is black or white, and was read with 0 as white. {_WAY_OUT}"
    return colour, doubt


def _mode(page: TiffPage) -> str:
    if page.photometric != PHOTOMETRIC.YCBCR:
        return _MODES[PHOTOMETRIC(page.photometric)]
    if page.samplesperpixel == 1:
        return "L"
    if page.compression == COMPRESSION.JPEG:
        if page.planarconfig != 1 or page.samplesperpixel != 3:
            raise _unsupported("YCbCr JPEG in planes or with extra bands")
        return "RGB"  # the JPEG decoder has converted it
    for tag, usual in ((_LUMA_WEIGHTS, (0.299, 0.587, 0.114)), (_REFERENCE_LEVELS, (0, 255, 128, 255, 128, 255))):
        fractions = page.tags.valueof(tag)
        if fractions and not np.allclose(np.divide(fractions[::2], fractions[1::2]), usual, atol=0.001):
            raise _unsupported("YCbCr levels of its own")
    return "YCbCr"


def _from_palette(page: TiffPage, indices: np.ndarray) -> tuple[np.ndarray, str | None]:
    palette = page.colormap
    if palette is None or palette.ndim != 2 or indices.max() >= palette.shape[1]:
        raise UnreadableImageError("its palette is missing or too short")
    if 0 < palette.max() < 256:
        return palette.T.astype(np.uint8)[indices], f"its palette was read as 8-bit, where TIFF has 16. {_WAY_OUT}"
    return (palette.T >> 8).astype(np.uint8)[indices], None


def _opacity(alpha: np.ndarray, bits: int) -> tuple[np.ndarray, str | None]:
    """Alpha has its type's full range, whatever the range of the colours."""
    top = 1 if alpha.dtype.kind == "f" else 2 ** (bits - (alpha.dtype.kind == "i")) - 1
    if not 0 <= alpha.min() <= alpha.max() <= top:
        raise _unsupported(f"alpha outside 0 to {top}")
    opacity = (alpha >> 8).astype(np.uint8) if top == 65535 else scale(alpha, 0, top)
    if alpha.any() and opacity.max() <= 16:
        return opacity, f"its alpha is nearly clear all over, so it comes out nearly white. {_WAY_OUT}"
    return opacity, None
