import base64
import json

import numpy as np
import pytest

import mindcv_data as md
from support.data import encode
from support.scenes import write

IMAGE = np.zeros((40, 60, 3), np.uint8)


def shape(label, kind, *points, **others):
    return {"label": label, "shape_type": kind, "points": points, "group_id": None, "flags": {}} | others


def write_file(folder, name, *shapes, encoding="utf-8"):
    write(folder / f"{name}.png", IMAGE)
    content = {"version": "5.4.1", "shapes": shapes, "imageData": None, "imageHeight": 40, "imageWidth": 60}
    write(folder / f"{name}.json", json.dumps(content, ensure_ascii=False, indent=2).encode(encoding))


def covering(*boxes):
    covered = np.zeros((40, 60), bool)
    for left, top, right, bottom in boxes:
        covered[top:bottom, left:right] = True
    return covered


def test_every_shape_that_encloses_something_is_read(tmp_path):
    patch = base64.b64encode(encode(np.array([[255, 0], [255, 255]], np.uint8), "PNG").tobytes()).decode()
    write_file(
        tmp_path,
        "a",
        shape("sofa", "rectangle", (9, 8), (1, 2), group_id=0),
        shape("ball", "circle", (30, 20), (36, 28)),
        shape("sofa", None, (50, 2), (58, 2), (58, 8), (50, 8), group_id=0),
        shape("ball", "mask", (3, 30), (4, 31), group_id=0, mask=patch),
        shape("__ignore__", "rectangle", (28, 18), (32, 22)),
    )
    y, x = np.mgrid[:40, :60] + 0.5
    expected = [covering((1, 2, 9, 8), (50, 2, 58, 8)), np.hypot(x - 30, y - 20) < 10]
    expected += [covering((3, 30, 4, 32), (4, 31, 5, 32)), covering((28, 18, 32, 22))]
    info = md.create_dataset(root=tmp_path).info
    target = info.target(0)
    assert info.class_names == ["ball", "sofa"]
    assert (target["label"][:3].tolist(), target["crowd"].tolist()) == ([1, 0, 0], [False, False, False, True])
    np.testing.assert_array_equal(target["masks"], expected)
    mask = md.create_dataset(root=tmp_path, label_type="mask").info.target(0)["label"]
    np.testing.assert_array_equal(mask, np.select(expected[::-1], [255, 1, 1, 2]))
    assert md.create_dataset(root=tmp_path, label_type="boxes").info.target(0)["boxes"][0].tolist() == [1, 2, 58, 8]


def test_all_splits_have_the_same_classes_and_labels_txt_orders_them(tmp_path):
    write_file(tmp_path / "train", "a", shape("猫", "rectangle", (1, 1), (9, 9)), encoding="utf-8-sig")
    write_file(tmp_path / "val", "b", shape("dog ", "rectangle", (1, 1), (9, 9)))
    for split in ("train", "val"):
        assert md.create_dataset(root=tmp_path, split=split).info.class_names == ["dog", "猫"]
    write(tmp_path / "labels.txt", "__ignore__\n_background_\n猫\ndog\n")
    assert md.create_dataset(root=tmp_path, split="val").info.target(0)["label"].tolist() == [1]
    masks = md.create_dataset(root=tmp_path, split="val", label_type="mask").info
    assert (masks.class_names, masks.target(0)["label"].max()) == (["_background_", "猫", "dog"], 2)


@pytest.mark.parametrize(
    ("wrong", "fault"),
    [
        (shape("cat", "polygon", (1, 1), (9, 9)), "'cat' is a polygon of 2 points"),
        (shape("nose", "point", (1, 1)), "without an outline: its 'nose' is a point of 1 points"),
        (shape("cat", "polygon", (1, 1), (9, 9), (3,)), r"shapes\[0\].points\[2\]"),
    ],
)
def test_a_shape_that_encloses_nothing_names_its_file(tmp_path, wrong, fault):
    write_file(tmp_path, "a", wrong)
    with pytest.raises(md.ConfigError, match=f"a.json .*{fault}"):
        md.create_dataset(root=tmp_path)


def test_an_image_without_a_file_and_a_file_for_another_size_stop(tmp_path):
    write_file(tmp_path, "a", shape("cat", "rectangle", (1, 1), (9, 9)))
    write(tmp_path / "a.png", IMAGE[:20])
    with pytest.raises(md.CorruptDataError, match=r"a.json is for 60 x 40"):
        md.create_dataset(root=tmp_path).info.target(0)
    write(tmp_path / "b.png", IMAGE)
    with pytest.raises(md.DatasetNotFoundError, match=r"b.png has no JSON file"):
        md.create_dataset(root=tmp_path)
