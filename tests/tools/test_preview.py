"""Names in scripts that Pillow's own font lacks."""

import struct

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

from mindcv_data.tools.cli import main
from support.scenes import write


def font_with(characters):
    """Pillow's own font with another table of characters, which gives each of these the shape of some letter."""
    font = ImageFont.load_default(12).font_bytes
    codes = sorted(map(ord, characters))
    groups = b"".join(struct.pack(">III", code, code, glyph) for glyph, code in enumerate(codes, 45))
    table = struct.pack(">HHHHIHHIII", 0, 1, 3, 10, 12, 12, 0, 16 + len(groups), 0, len(codes)) + groups
    entry = font.index(b"cmap") + 8
    return font[:entry] + struct.pack(">II", len(font), len(table)) + font[entry + 8 :] + table


@pytest.fixture(autouse=True)
def fonts(tmp_path, monkeypatch):
    """The only folder of fonts."""
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.setenv("XDG_DATA_DIRS", str(tmp_path / "share"))
    return write(tmp_path / "share/fonts/a.ttf", b"a damaged font").parent


@pytest.fixture(params=["class", "boxes"])
def preview(request, tmp_path_factory):
    def preview(class_name, file_name="1"):
        root = tmp_path_factory.mktemp("data")
        image = np.zeros((112, 112, 3), np.uint8)
        options = []
        if request.param == "class":
            write(root / f"train/{class_name}/{file_name}.png", image)
        else:
            write(root / f"images/train/{file_name}.png", image)
            write(root / f"labels/train/{file_name}.txt", "0 0.5 0.5 0.9 0.9")
            write(root / "classes.txt", class_name)
            options = ["label_type=boxes"]
        assert main(["preview", str(root), "--count=1", "image_resize=112", *options]) == 0
        return np.asarray(Image.open("preview.png"))

    return preview


@pytest.mark.parametrize("name", ["猫狗", "ёж"])
def test_a_name_is_drawn_with_a_system_font_that_has_it(name, preview, fonts):
    write(fonts / "other/b.ttf", font_with("鸟"))
    path = write(fonts / "truetype/pets.ttf", font_with(name))
    expected = Image.new("L", (30, 20), "white")
    ImageDraw.Draw(expected).text((2, 2), name, "black", ImageFont.truetype(path, 12))
    expected = expected.crop(ImageOps.invert(expected).getbbox())
    red = np.ascontiguousarray(preview(name)[:, :, 0])
    assert cv2.matchTemplate(red, np.asarray(expected), cv2.TM_SQDIFF).min() < 100


@pytest.mark.parametrize("name", ["猫狗", "ёж"])
def test_a_class_whose_name_no_font_has_is_shown_by_its_number(name, preview, fonts):
    write(fonts / "half.ttf", font_with(name[0]))
    assert np.array_equal(preview(name), preview("0"))


def test_a_file_name_that_no_font_has_is_shown_by_its_escapes(preview):
    assert np.array_equal(preview("cat", "猫"), preview("cat", r"\u732b"))
