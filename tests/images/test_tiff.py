"""TIFF layouts as tifffile and libtiff (through OpenCV and Pillow) write them."""

import io
import itertools

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from mindcv_data.errors import UnreadableImageError
from support.data import encode, picture
from support.images import assert_shows, load, retagged, tiff

PHOTO = picture(0, 37, 45)
GREY, ALPHA = PHOTO[:, :, :1], picture(1, 37, 45)[:, :, :1]
BLACK = ALPHA // 4
LAYOUTS = list(itertools.product([False, True], [{"rowsperstrip": 10}, {"tile": (16, 32)}], "<>"))
# What is stored, how it is tagged, and what it shows.
COLOURS = {
    "grey": (GREY, {"photometric": "minisblack"}, GREY),
    "inverted": (255 - GREY, {"photometric": "miniswhite"}, GREY),
    "rgb": (PHOTO, {"photometric": "rgb"}, PHOTO),
    "extra bands": (np.dstack([PHOTO, ALPHA, GREY]), {"photometric": "rgb", "extrasamples": [0, 0]}, PHOTO),
    "cmyk": (np.dstack([255 - PHOTO, BLACK]), {"photometric": "separated"}, PHOTO * (1 - BLACK / 255)),
}
WITH_ALPHA = {
    "rgba": (np.dstack([PHOTO, ALPHA]), {"photometric": "rgb", "extrasamples": [2]}, PHOTO),
    "late alpha": (np.dstack([PHOTO, GREY, ALPHA]), {"photometric": "rgb", "extrasamples": [0, 2]}, PHOTO),
    "grey alpha": (np.dstack([GREY, ALPHA]), {"photometric": "minisblack", "extrasamples": [2]}, GREY),
    "premultiplied": (np.dstack([PHOTO * (ALPHA / 255), ALPHA]), {"photometric": "rgb", "extrasamples": [1]}, PHOTO),
}


def in_layouts(values, **options):
    for planar, pieces, order in LAYOUTS:
        if values.shape[2] == 1:
            yield tiff(values[:, :, 0], byteorder=order, bigtiff=planar, **pieces, **options)
        else:
            stored, config = (values.transpose(2, 0, 1), "separate") if planar else (values, "contig")
            yield tiff(stored, planarconfig=config, byteorder=order, **pieces, **options)


@pytest.mark.parametrize("colours", COLOURS)
@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [("i2", -1000, 3000), ("u2", 0, 4095), ("u4", 0, 2**32 - 1), ("i4", -(2**31), 2**31 - 1), ("f4", -1, 1)],
)
def test_a_stated_range_in_every_layout(colours, dtype, black, white):
    stored, tags, expected = COLOURS[colours]
    for data in in_layouts((black + stored / 255 * (white - black)).astype(dtype), **tags):
        assert_shows(data, expected, within=colours == "cmyk", value_range=(black, white))


@pytest.mark.parametrize("colours", [*COLOURS, *WITH_ALPHA])
@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f2", 1), ("f4", 1), ("f8", 1)])
def test_the_usual_range_in_every_layout(colours, dtype, white):
    stored, tags, expected = (COLOURS | WITH_ALPHA)[colours]
    if colours in WITH_ALPHA:
        expected = expected * (ALPHA / 255) + 255 - ALPHA
    for data in in_layouts((stored * (white / 255)).astype(dtype), **tags):
        assert_shows(data, expected, within=0 if expected.dtype == np.uint8 else 2.5)


@pytest.mark.parametrize("compression", ["lzw", "zlib", "packbits", "lzma", "zstd"])
@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_compressions(compression, dtype, white):
    options = {"photometric": "rgb", "compression": compression, "predictor": compression != "packbits"}
    for data in in_layouts((PHOTO * (white / 255)).astype(dtype), **options):
        assert_shows(data, PHOTO)


@pytest.mark.parametrize("values", [PHOTO, PHOTO * np.uint16(257), PHOTO / np.float32(255)], ids=["u1", "u2", "f4"])
def test_files_from_libtiff(values):
    assert_shows(cv2.imencode(".tif", values[:, :, ::-1], [cv2.IMWRITE_TIFF_COMPRESSION, 5])[1], PHOTO)


@pytest.mark.parametrize("bits", [1, 2, 4, 10, 12, 14])
def test_packed_samples(bits):
    values = np.rint(GREY[:, :, 0] / 255 * (2**bits - 1)).astype(int)
    rows = np.packbits((values[:, :, None] >> np.arange(bits)[::-1] & 1).reshape(37, -1), axis=1)
    assert_shows(retagged(tiff(rows), ImageWidth=45, BitsPerSample=bits), values / (2**bits - 1) * 255, within=0.51)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_palettes(dtype):
    palette = np.random.default_rng(0).integers(0, 256, (3, np.iinfo(dtype).max + 1), np.uint16)
    indices = GREY[:, :, 0].astype(dtype) * (np.iinfo(dtype).max // 255)
    assert_shows(tiff(indices, colormap=palette * 257), palette.T[indices])
    assert_shows(tiff(indices, colormap=palette), palette.T[indices], doubt="8-bit")


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("1", "group3"),
        ("1", "group4"),
        ("1", "tiff_ccitt"),
        *itertools.product(["RGB", "L", "CMYK", "YCbCr"], ["jpeg", "tiff_lzw"]),
    ],
)
def test_as_libtiff_reads_them(mode, compression):
    data = encode(Image.fromarray(PHOTO).convert(mode), "TIFF", compression=compression).tobytes()
    assert_shows(data, np.asarray(Image.open(io.BytesIO(data)).convert("RGB")))


def test_ycbcr_and_lab():
    for data in in_layouts(
        np.asarray(Image.fromarray(PHOTO).convert("YCbCr")), photometric="ycbcr", subsampling=(1, 1)
    ):
        assert_shows(data, PHOTO, within=3)
    lab = cv2.cvtColor(PHOTO, cv2.COLOR_RGB2LAB) ^ np.array([0, 128, 128], np.uint8)
    for data in in_layouts(lab, photometric="cielab"):
        assert np.abs(load(data)[0] - PHOTO.astype(int)).mean() < 5  # OpenCV's white is D65, and TIFF's D50


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd", "jpeg"])
@pytest.mark.parametrize("pieces", [{"rowsperstrip": 16}, {"tile": (16, 16)}], ids=["strips", "tiles"])
def test_missing_pixels_are_refused(compression, pieces):
    data = tiff(PHOTO, compression=compression, **pieces)
    counts = "TileByteCounts" if "tile" in pieces else "StripByteCounts"
    for change in (
        {counts: lambda sizes: (sizes[0], 0, *sizes[2:])},
        {counts: lambda sizes: (sizes[0], sizes[1] - 40, *sizes[2:])},
        {"ImageLength": 60},
    ):
        with pytest.raises(UnreadableImageError):
            load(retagged(data, **change))


@pytest.mark.parametrize(("mode", "compression"), [("YCbCr", "tiff_lzw"), ("1", "group4"), ("1", "group3")])
def test_missing_pixels_that_libtiff_would_pass_over(mode, compression):
    data = encode(Image.fromarray(PHOTO).convert(mode), "TIFF", compression=compression).tobytes()
    for change in ({"StripByteCounts": lambda sizes: sizes[0] // 2}, {"ImageLength": 60, "RowsPerStrip": 60}):
        if compression == "group4" and "ImageLength" in change:
            assert "fewer rows" in load(retagged(data, **change))[1]
            continue
        with pytest.raises(UnreadableImageError):
            load(retagged(data, **change))


def test_lzw_codes_that_were_never_defined_are_refused():
    data = tiff(PHOTO, compression="lzw")
    start = tifffile.TiffFile(io.BytesIO(data)).pages.first.dataoffsets[0]
    for code in range(258, 512, 11):
        damaged = data[:start] + (256 << 15 | code << 6).to_bytes(3, "big") + data[start + 3 :]
        with pytest.raises(UnreadableImageError):
            load(damaged)


def test_odd_tags_and_a_padded_last_strip_load():
    data = tiff(PHOTO, description="a long description", compression="zlib", rowsperstrip=10)
    assert_shows(retagged(data, ImageLength=33), PHOTO[:33])
    page = tifffile.TiffFile(io.BytesIO(data)).pages.first
    broken = bytearray(data)
    for at in (page.tags["ImageDescription"].offset + 8, page.offset + 2 + 12 * len(page.tags)):
        broken[at : at + 4] = b"\xff\xff\xff\x7f"  # its place, and that of the next page
    assert_shows(broken, PHOTO)


def test_what_is_not_sure_is_a_doubt_or_refused():
    assert_shows(tiff(PHOTO, photometric="minisblack", planarconfig="contig"), GREY, doubt="(2 of 3)")
    assert_shows(tiff(PHOTO, subfiletype=1), PHOTO, doubt="preview")
    for data in (
        tiff(GREY[:, :, 0].astype(np.complex64)),
        tiff(GREY[:, :, 0].view(np.int8)),
        retagged(tiff(GREY[:, :, 0]), PhotometricInterpretation=32803),
        retagged(tiff(GREY[:, :, 0]), PhotometricInterpretation=2),
        retagged(tiff(PHOTO), PlanarConfiguration=7),
        retagged(tiff(PHOTO), Compression=34712),
    ):
        with pytest.raises(UnreadableImageError, match="Save it as"):
            load(data)
