"""Checks that a fax TIFF holds all of its rows.

libtiff reports no error when a strip ends early, and fills the other rows with whatever is at hand. So the file is
decoded several times, with different codes added to each strip. Only a strip that is too short reaches them.
"""

import io
import re
from collections.abc import Callable
from typing import Literal

import numpy as np
import tifffile
from tifffile import COMPRESSION, FILLORDER, TiffPage

from ..base.errors import UnreadableImageError
from .limits import check_memory

# Bits are handled as text, since codes do not start on whole bytes.
_ZEROS_OF_A_LINE_END = "0" * 11  # no other codes give so many in a row
_LINE_END = _ZEROS_OF_A_LINE_END + "1"
_MOST_ZEROS_ENDING_A_CODE = 3
# Codes for short runs, which draw different rows in every coding. A strip may end inside a code, so two are too few.
_FILLERS = ("1111" * 24, "000111010" * 12, "0111010" * 12)
_MEMORY_PER_STORED_BYTE = 32  # a few copies, with a byte for each bit
_TWO_DIMENSIONAL = 1  # of T4Options; each line end is then followed by a bit that says how the next row is coded


def checked_pixels(page: TiffPage, data: bytes, decode: Callable[[bytes], np.ndarray]) -> np.ndarray:
    """What `decode` makes of the file. Raises an UnreadableImageError if rows are missing."""
    stored_per_pixel = sum(page.databytecounts) / (page.imagewidth * page.imagelength)
    check_memory(page.imagewidth, page.imagelength, _MEMORY_PER_STORED_BYTE * stored_per_pixel)
    versions = (decode(_with_filler(page, data, filler)) for filler in _FILLERS)
    first = next(versions)
    if not all(np.array_equal(first, other) for other in versions):
        raise UnreadableImageError("some of its pixels are missing or damaged (a strip or tile has too few rows)")
    return first


def _with_filler(page: TiffPage, data: bytes, filler: str) -> bytes:
    """A copy of the file in which the filler follows the rows of each strip or tile."""
    file = io.BytesIO(data)
    file.seek(0, io.SEEK_END)
    starts = []
    sizes = []
    for start, size in zip(page.dataoffsets, page.databytecounts, strict=False):
        bits = _rows(page, _to_bits(page, data[start : start + size]))
        bits += filler
        if _LINE_END in bits:  # the decoder then looks for one before each row
            bits += _LINE_END + "1" + filler
        starts.append(file.tell())
        sizes.append(file.write(_to_bytes(page, bits)))
    file.seek(0)
    with tifffile.TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False) as copy:
        tags = copy.pages.first.tags
        part = "Tile" if "TileOffsets" in tags else "Strip"
        tags[f"{part}Offsets"].overwrite(starts, dtype="I")
        tags[f"{part}ByteCounts"].overwrite(sizes, dtype="I")
    return file.getvalue()


def _rows(page: TiffPage, bits: str) -> str:
    """A strip's bits without the line ends and the padding that close it."""
    if page.compression == COMPRESSION.CCITT_T6:  # its first line end closes it
        rows = bits.partition(_ZEROS_OF_A_LINE_END)[0]
    else:
        has_coding_bit = page.tags.valueof("T4Options", 0) & _TWO_DIMENSIONAL
        line_end_backwards = "1?10{11,}" if has_coding_bit else "10{11,}"
        closing = re.match(f"0*(?:{line_end_backwards})*", bits[::-1])
        assert closing
        rows = bits[: len(bits) - closing.end()]
    return bits[: len(rows.rstrip("0")) + _MOST_ZEROS_ENDING_A_CODE]


def _to_bits(page: TiffPage, strip: bytes) -> str:
    bits = np.unpackbits(np.frombuffer(strip, np.uint8), bitorder=_bit_order(page))
    return (bits + ord("0")).tobytes().decode()


def _to_bytes(page: TiffPage, bits: str) -> bytes:
    return np.packbits(np.frombuffer(bits.encode(), np.uint8) - ord("0"), bitorder=_bit_order(page)).tobytes()


def _bit_order(page: TiffPage) -> Literal["big", "little"]:
    return "little" if page.fillorder == FILLORDER.LSB2MSB else "big"
