"""Opening a set of masks looks for some that are not blank, to see whether 255 is a class."""

import numpy as np
import pytest

import mindcv_data as md
from mindcv_data.images import stored_values
from support.data import encode
from support.scenes import write

COUNT = 300


@pytest.fixture
def decoded(monkeypatch):
    files = []
    read = stored_values.read_stored_values
    monkeypatch.setattr(stored_values, "read_stored_values", lambda file: files.append(file) or read(file))
    return files


def write_blank_masks(root):
    """Each has its own size, so that no two files are equal."""
    for number in range(COUNT):
        blank = np.zeros((8, 8 + number), np.uint8)
        write(root / f"images/train/{number:03}.png", blank)
        write(root / f"masks/train/{number:03}.png", blank)
    rows = [f"images/train/{number:03}.png,masks/train/{number:03}.png" for number in range(COUNT)]
    return write(root.parent / "table.csv", "\n".join(["image,mask", *rows]))


def draw_in(root, number, value):
    write(root / f"masks/train/{number:03}.png", np.eye(8, 8 + number, dtype=np.uint8) * value)


@pytest.mark.parametrize("has_table", [False, True])
def test_blank_masks_are_not_searched_at_every_open(has_table, decoded, tmp_path):
    table = write_blank_masks(root := tmp_path / "scans")
    draw_in(root, 200, 1)
    options = {"root": root, "label_type": "mask"} | ({"labels": table} if has_table else {})
    md.create_dataset(**options)
    assert len(decoded) >= COUNT
    decoded.clear()
    assert md.create_dataset(**options).get_dataset_size() == COUNT
    assert len(decoded) < 50


def test_a_mask_that_changes_after_the_first_open_is_seen(tmp_path):
    write_blank_masks(root := tmp_path / "scans")
    md.create_dataset(root=root, label_type="mask")
    draw_in(root, 200, 255)
    for _ in range(2):
        with pytest.raises(md.ConfigError, match="hold 0, 255, and 255 would be ignored"):
            md.create_dataset(root=root, label_type="mask")
    draw_in(root, 200, 1)
    md.create_dataset(root=root, label_type="mask")


def test_equal_blank_files_are_not_each_decoded(decoded):
    blank, drawn = (encode(np.eye(8, dtype=np.uint8) * value, "PNG").tobytes() for value in (0, 255))
    files = [blank] * COUNT
    files[200] = drawn
    with pytest.raises(md.ConfigError, match="255 would be ignored"):
        md.from_samples([blank] * COUNT, files, label_type="mask")
    assert len(decoded) < 5
