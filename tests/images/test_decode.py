import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import mindcv_data as md
from mindcv_data.images.formats import IMAGE_SUFFIXES
from mindcv_data.images.picture import Picture
from mindcv_data.transforms.decode import Decode
from support.data import encode, picture, shared

decode = Decode()
# It takes these palettes for grey, and shifts 5-bit colours where it should scale them.
OPENCV_MISREADS = ("multipage.tiff", "pal8os2.bmp", "rgb16.bmp", "rgb16-565.bmp", "rgb16-565pal.bmp")


def as_opencv_shows(path):
    """An independent decoder's answer, with transparency on white and 16 bits scaled."""
    pixels = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        return None
    pixels = np.atleast_3d(pixels / np.iinfo(pixels.dtype).max)
    if pixels.shape[2] == 4:
        pixels = pixels[:, :, :3] * pixels[:, :, 3:] + 1 - pixels[:, :, 3:]
    return np.broadcast_to(255 * pixels[:, :, ::-1], (*pixels.shape[:2], 3))


def test_odd_images_come_out_as_other_decoders_show_them():
    files = [path for path in shared("odd_images").rglob("*") if path.suffix[1:] in IMAGE_SUFFIXES]
    assert len(files) > 40
    differences = {}
    for path in files:
        ours = decode(path.read_bytes())
        with Image.open(path) as image:
            turned = image.getexif().get(0x0112, 1) != 1
            expected = None if turned or path.name in OPENCV_MISREADS else as_opencv_shows(path)
            if path.name == "hopper.Lab.tif":  # the same photo is there in RGB
                assert np.abs(ours - as_opencv_shows(path.with_name("hopper.ppm"))).mean() < 4
                continue
            if expected is None:
                expected = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
        differences[path.name] = np.abs(ours - expected.astype(float)).mean()
    assert {name: value for name, value in differences.items() if value > 1.5} == {}


@pytest.mark.parametrize("file_header", [True, False])
def test_four_bit_runs_of_odd_length(file_header):
    red, green, blue = [255, 0, 0], [0, 255, 0], [0, 0, 255]
    palette = b"".join(bytes([*colour[::-1], 0]) for colour in (red, green, blue))
    runs = bytes.fromhex("0003 0120 0111 0000  0420 0000  0001")  # from the bottom: 0 1 2 and 1, then 2 0 2 0
    data = struct.pack("<IiiHHIIiiII", 40, 4, 2, 1, 4, 2, len(runs), 0, 0, 3, 0) + palette + runs
    if file_header:
        data = struct.pack("<2sI4xI", b"BM", 14 + len(data), 14 + len(data) - len(runs)) + data
    assert decode(data).tolist() == [[blue, red, blue, red], [red, green, blue, green]]
    with pytest.raises(md.CorruptDataError, match="missing"):
        decode(data[:-8])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(kind, orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    (tmp_path / "image").write_bytes(data := encode(picture(), kind, exif=exif))
    with Image.open(tmp_path / "image") as image:
        assert np.array_equal(decode(data), ImageOps.exif_transpose(image).convert("RGB"))
    if kind != "TIFF":
        assert Decode(exif_transpose=False)(data).shape == (48, 64, 3)


def test_alpha_shows_white_and_16_bits_are_scaled():
    assert decode(encode(np.array([[[0, 0, 0, 0], [9, 9, 9, 255]]], np.uint8), "PNG"))[0, :, 0].tolist() == [255, 9]
    assert decode(encode(np.array([[0, 257 * 100, 65535]], np.uint16), "PNG"))[0, :, 0].tolist() == [0, 100, 255]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "WEBP", "AVIF", "JPEG2000"])
@pytest.mark.parametrize("kept", [0, 0.05, 0.9])
def test_a_truncated_file_is_an_error_whatever_the_crop(kind, kept):
    data = encode(picture(0, 200, 200), kind)
    with pytest.raises(md.CorruptDataError):
        Picture(data[: int(kept * len(data))]).pixels()


def test_too_many_pixels_are_refused_from_the_header():
    jpeg, png = bytearray(encode(picture())), bytearray(encode(picture(), "PNG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 20_000, 20_000)
    struct.pack_into(">II", png, 16, 20_000, 20_000)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    for data in (jpeg, png):
        with pytest.raises(md.CorruptDataError, match="20,000 x 20,000 pixels"):
            decode(bytes(data))


@given(
    st.sampled_from(["JPEG", "PNG", "BMP"]), st.lists(st.tuples(st.integers(0, 300), st.integers(0, 255)), max_size=3)
)
def test_damage_gives_pixels_or_our_error(kind, changes):
    data = encode(picture(0, 16, 16), kind).copy()
    for place, value in changes:
        data[place] = value
    try:
        assert decode(data).shape[2] == 3
    except md.CorruptDataError as error:
        assert changes, error
