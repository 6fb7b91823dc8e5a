import imagecodecs
import numpy as np
import pytest
from PIL import Image

from mindcv_data.images.formats import IMAGE_SUFFIXES, UNREADABLE_SUFFIXES, looks_like_image
from support.data import encode, output_of, picture, start_python
from support.images import assert_refused, assert_shows, load

PHOTO = picture()


@pytest.mark.parametrize("suffix", sorted(IMAGE_SUFFIXES))
def test_every_listed_type_is_known_by_its_start_and_read(suffix, tmp_path):
    path = tmp_path / f"image.{suffix}"
    Image.fromarray(PHOTO).save(path)
    assert looks_like_image(path.read_bytes()[:32])
    assert np.abs(load(path.read_bytes()) - PHOTO.astype(int)).mean() < 8
    assert suffix not in UNREADABLE_SUFFIXES


@pytest.mark.parametrize("container", ["jp2", "j2k"])
@pytest.mark.parametrize("bands", [1, 3])
def test_jpeg_2000(container, bands):
    photo = PHOTO[:, :, :bands]
    assert_shows(imagecodecs.jpeg2k_encode(photo.squeeze(), 0, codecformat=container), photo)
    deep = np.rint(photo.squeeze() / 255 * 4095).astype(np.uint16)
    data = imagecodecs.jpeg2k_encode(deep, 0, codecformat=container, bitspersample=12)
    assert_shows(data, photo)
    assert_shows(data, photo / 2, within=0.6, value_range=(0, 8190))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("HEIC", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"),
        ("JPEG XL", imagecodecs.jpegxl_encode(PHOTO)),
        ("ICO", encode(PHOTO, "ICO").tobytes()),
        ("camera raw", b"II*\0\x10\0\0\0CR\x02\0"),
        ("DICOM", bytes(128) + b"DICM"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_type_is_named_with_the_way_out(name, data):
    assert_refused(data, f"its type is {name}.*Convert it.*`extensions`")
    assert looks_like_image(bytes(data[:32])) == (name != "DICOM")  # whose mark lies further in


@pytest.mark.parametrize(
    "start", [b"", b"BMW,Audi,Fiat,Opel,Seat,Volvo", b"P1 is a class", b"MMLab", b"RIFF\0\0\0\0WAVEfmt ", bytes(32)]
)
def test_other_files_are_not_images(start):
    assert not looks_like_image(start)


def test_formats_loads_nothing_heavy():
    code = "import sys, mindcv_data.images.formats; print({'numpy', 'cv2', 'PIL'} & set(sys.modules))"
    assert output_of(start_python(code)) == "set()\n"
