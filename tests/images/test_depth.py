import cv2
import numpy as np
import pytest
from PIL import Image

import mindcv_data as md
from mindcv_data.images.modes import visible_pixels
from support.data import encode, picture
from support.images import assert_shows, load, tiff

PHOTO = picture()
WRITERS = {
    "png": lambda values: cv2.imencode(".png", values[:, :, ::-1])[1],
    "pnm": lambda values: cv2.imencode(".pnm", values[:, :, ::-1])[1],
    "plain pnm": lambda values: cv2.imencode(".pnm", values[:, :, ::-1], [cv2.IMWRITE_PXM_BINARY, 0])[1],
    "tiff": lambda values: tiff(values.squeeze()),
}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("bands", [1, 3])
def test_twelve_bits_in_sixteen(kind, bands):
    photo = PHOTO[:, :, :bands]
    values = np.rint(photo / 255 * 4095).astype(np.uint16)
    data = WRITERS[kind](values)
    assert_shows(data, photo, value_range=(0, 4095))
    assert_shows(data, np.clip((values - 1000.0) / 2000, 0, 1) * 255, within=0.51, value_range=(1000, 3000))
    assert_shows(data, photo / 16, within=1, doubt="value_range=(0, 4095)")
    values[0, 0] = 65535
    assert "nearly black" in load(WRITERS[kind](values))[1]


def test_a_range_leaves_eight_bits_and_true_black_alone():
    assert_shows(encode(PHOTO, "PNG"), PHOTO, value_range=(0, 4095))
    assert_shows(encode(PHOTO // 32, "PNG"), PHOTO // 32)
    assert_shows(tiff(np.zeros((4, 4), np.uint16)), np.zeros((4, 4)))


def test_no_range_is_guessed_from_the_values():
    ramp = np.linspace(0, 1, 256, dtype=np.float32)[None]
    assert_shows(tiff(ramp * 1.01), np.minimum(ramp * 1.01, 1) * 255, within=0.51, doubt="clipped")
    assert_shows(tiff(ramp * 255), ramp * 255, within=0.01, value_range=(0, 255))
    assert_shows(tiff(ramp), ramp, within=0.51, value_range=(0, 255), doubt="nearly black")
    assert_shows(tiff((ramp * 30000).astype(np.int16)), ramp * 30000 / 257, within=0.51, doubt="no agreed range")
    for values in (ramp * 255, (ramp * 2000 - 1000).astype(np.int16), (ramp * 1e6).astype(np.uint32)):
        with pytest.raises(md.CorruptDataError, match="value_range="):
            load(tiff(values))
    with pytest.raises(md.CorruptDataError, match="NaN"):
        load(tiff(ramp * np.nan), value_range=(0, 1))


def test_visible_pixels_takes_a_range():
    image = Image.fromarray(np.array([[-5, 0, 819, 9000]], np.int32))
    assert visible_pixels(image, value_range=(0, 4095)).ravel().tolist() == [0, 0, 51, 255]


@pytest.mark.parametrize("value_range", [(1, 1), (9, 0), (0, float("inf")), (0,), "01", 4095])
def test_a_bad_range_is_not_the_files_fault(value_range):
    with pytest.raises(md.ConfigError, match="value_range is"):
        load(encode(PHOTO), value_range=value_range)
