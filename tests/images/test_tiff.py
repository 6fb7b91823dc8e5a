"""TIFF layouts as tifffile and libtiff (through OpenCV and Pillow) write them."""

import io
import itertools

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from mindcv_data.base.errors import UnreadableImageError
from support.data import encode, picture
from support.images import assert_refused, assert_shows, by_pillow, load, retagged, tiff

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
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_the_usual_range_in_every_layout(colours, dtype, white, compression):
    stored, tags, expected = (COLOURS | WITH_ALPHA)[colours]
    if colours in WITH_ALPHA:
        expected = expected * (ALPHA / 255) + 255 - ALPHA
    for data in in_layouts((stored * (white / 255)).astype(dtype), compression=compression, **tags):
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
    assert_shows(tiff(indices, colormap=palette), palette.T[indices])


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("1", "group3"),
        ("1", "group4"),
        ("1", "tiff_ccitt"),
        *itertools.product(["RGB", "L", "CMYK"], ["jpeg", "tiff_lzw"]),
        ("1", "tiff_lzw"),
        ("P", "tiff_lzw"),
        ("YCbCr", "jpeg"),
    ],
)
def test_as_libtiff_reads_them(mode, compression):
    data = encode(Image.fromarray(PHOTO).convert(mode), "TIFF", compression=compression).tobytes()
    assert_shows(data, by_pillow(data))


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_ycbcr_and_lab(compression):
    ycbcr = np.asarray(Image.fromarray(PHOTO).convert("YCbCr"))
    for data in in_layouts(ycbcr, photometric="ycbcr", subsampling=(1, 1), compression=compression):
        assert_shows(data, PHOTO, within=3)
    lab = cv2.cvtColor(PHOTO, cv2.COLOR_RGB2LAB) ^ np.array([0, 128, 128], np.uint8)
    for data in in_layouts(lab, photometric="cielab", compression=compression):
        assert np.abs(load(data) - PHOTO.astype(int)).mean() < 5  # OpenCV's white is D65, and TIFF's D50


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


@pytest.mark.parametrize("compression", ["group3", "group4"])
def test_a_fax_strip_beyond_the_end_of_the_file_is_refused(compression):
    data = encode(Image.fromarray(PHOTO).convert("1"), "TIFF", compression=compression).tobytes()
    assert_refused(retagged(data, StripByteCounts=len(data)), "cut short")


FAX_CODINGS = {
    "group 3": {"compression": "group3"},
    "group 3 in two dimensions, with fill bits": {"compression": "group3", "tiffinfo": {292: 5}},
    "group 4": {"compression": "group4"},
    "group 4, lowest bit first": {"compression": "group4", "tiffinfo": {266: 2}},
    "runs": {"compression": "tiff_ccitt"},
}
FAX_PAGES = {
    "photo": Image.fromarray(PHOTO).convert("1"),
    "white": Image.new("1", (200, 64), 1),
    "black": Image.new("1", (200, 64), 0),
}


@pytest.mark.parametrize("page", FAX_PAGES)
@pytest.mark.parametrize("coding", FAX_CODINGS)
def test_a_fax_loads_only_with_all_of_its_rows(coding, page):
    image = FAX_PAGES[page]
    whole = encode(image, "TIFF", **FAX_CODINGS[coding]).tobytes()
    in_strips = encode(image, "TIFF", strip_size=200, **FAX_CODINGS[coding]).tobytes()
    for data in (whole, in_strips):
        assert_shows(data, np.asarray(image.convert("L")))
    assert_refused(retagged(whole, ImageLength=2 * image.height, RowsPerStrip=2 * image.height))
    assert_refused(retagged(whole, StripByteCounts=lambda sizes: sizes[0] // 2))
    if page == "photo":  # half of a blank strip may hold all of its rows
        assert_refused(retagged(in_strips, StripByteCounts=lambda sizes: (sizes[0] // 2, *sizes[1:])))


def test_a_fax_without_its_closing_mark_loads():
    image = FAX_PAGES["white"]
    data = encode(image, "TIFF", compression="group4").tobytes()
    assert_shows(retagged(data, StripByteCounts=lambda sizes: sizes[0] - 2), np.asarray(image.convert("L")))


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


def test_a_fourth_band_without_a_tag_loads_only_if_it_cannot_matter():
    def untagged(band):
        return retagged(tiff(np.dstack([PHOTO, band]), photometric="separated"), PhotometricInterpretation=2)

    assert_shows(untagged(np.full_like(ALPHA, 255)), PHOTO)
    assert_refused(untagged(ALPHA), "whether the last is alpha")


def test_a_preview_is_not_taken_for_the_image():
    assert_refused(tiff(PHOTO, subfiletype=1), "camera raw.*Convert it.*extensions")


def test_layouts_with_no_sure_picture_are_refused():
    photometric_entry = b"\x06\x01\x03\0\x01\0\0\0"
    for data in (
        tiff(PHOTO, photometric="minisblack", planarconfig="contig"),
        tiff(GREY[:, :, 0]).replace(photometric_entry, b"\x07" + photometric_entry[1:]),
        tiff(np.dstack([PHOTO * np.uint16(257), ALPHA]), photometric="rgb", extrasamples=[2]),
        retagged(tiff(PHOTO, photometric="ycbcr", subsampling=(1, 1)), YCbCrSubSampling=(2, 2)),
        tiff(GREY[:, :, 0].astype(np.complex64)),
        tiff(GREY[:, :, 0].view(np.int8)),
        retagged(tiff(GREY[:, :, 0]), PhotometricInterpretation=4),
        retagged(tiff(GREY[:, :, 0]), PhotometricInterpretation=2),
        retagged(tiff(PHOTO), PlanarConfiguration=7),
        retagged(tiff(PHOTO), Compression=34712),
    ):
        with pytest.raises(UnreadableImageError, match="Save it as"):
            load(data)
