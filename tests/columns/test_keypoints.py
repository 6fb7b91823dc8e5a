"""Left stays left, and a point stays on its pixel, through flips, EXIF and joining."""

import json

import numpy as np
import pytest
from PIL import Image

import mindcv_data as md
from support.data import encode, picture
from support.scenes import batches, write

FLIP = md.create_transforms("", (8, 8), True, train_crop_mode="squash", hflip=1, dtype="uint8")


def dataset_of(names, image=None, **options):
    """Each point's y is its place."""
    points = [[2, place, 2] for place in range(len(names.split()) or 3)]
    item = {"image": picture(0, 8, 8) if image is None else image, "boxes": [[0, 0, 8, 8]], "keypoints": [points]}
    return md.from_samples([item], label_type="keypoints", keypoint_names=names.split() or None, **options)


def order_after(dataset, transform=FLIP):
    return [
        batch["keypoints"][0, 0, :, 1].tolist() for batch in batches(md.create_loader(dataset, 1, transform=transform))
    ]


@pytest.mark.parametrize("names", ["lshoulder rshoulder", "tl tr", "LHip RHip", "左眼 右眼"])
def test_keypoints_pair_by_their_names(names):
    assert order_after(dataset_of(f"{names} nose")) == [[1, 0, 2]]


@pytest.mark.parametrize(
    ("names", "found", "pairs", "expected"),
    [
        ("kp1 kp2", r"pairs \[\], and none for kp1 \(0\), kp2", [(0, 1)], [1, 0]),
        ("head tail", "none for head", [], [0, 1]),
        (
            "left_eye right_eye FL_paw FR_paw",
            r"\[\(0, 1\)\], and none for FL_paw",
            [(0, 1), ("FL_paw", 3)],
            [1, 0, 3, 2],
        ),
        ("", "no names", [(1, 2)], [0, 2, 1]),
    ],
)
def test_a_flip_stops_until_the_pairs_are_stated(names, found, pairs, expected, tmp_path):
    with pytest.raises(md.ConfigError, match=f"{found}.*flip_pairs"):
        order_after(dataset_of(names))
    assert order_after(dataset_of(names, flip_pairs=pairs)) == [expected]
    md.pack_dataset(dataset_of(names), tmp_path / "train")
    with pytest.raises(md.ConfigError, match=found):
        order_after(md.create_dataset("", tmp_path))
    assert order_after(md.create_dataset("", tmp_path, flip_pairs=pairs)) == [expected]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [([(0, 3)], "from 0 to 2"), ([(0, 1), (1, 2)], "1 twice"), ([0, 1], "pairs"), ([("a", "d")], "'d'")],
)
def test_wrong_pairs_stop(pairs, message):
    with pytest.raises(md.ConfigError, match=message):
        dataset_of("a b c", flip_pairs=pairs)


@pytest.mark.parametrize("wrong", [[3], [[10, 11, 20, 21, 30, 31]]])
def test_wrong_keypoints_stop(wrong):
    with pytest.raises(md.ConfigError, match="item 0 has objects that cannot be read"):
        md.from_samples([{"image": picture(), "boxes": [[0, 0, 9, 9]], "keypoints": wrong}], label_type="keypoints")


def test_datasets_are_joined_by_their_keypoints_names():
    first = dataset_of("nose left right")
    joined = md.concat_datasets([first, dataset_of("right nose left")], shuffle=False)
    assert joined.info.target(1)["keypoints"][0, :, 1].tolist() == [1, 2, 0]
    assert order_after(joined) == [[0, 2, 1], [1, 0, 2]]
    for other in (dataset_of("tail left right"), dataset_of("", flip_pairs=[(1, 2)])):
        with pytest.raises(md.ConfigError, match="joined by name"):
            md.concat_datasets([first, other])
    with pytest.raises(md.ConfigError, match="the same flip_pairs"):
        md.concat_datasets([first, dataset_of("right nose left", flip_pairs=[])])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mirror_by_exif_swaps_left_and_right(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    item = {"image": encode(picture(0, 8, 8), exif=exif).tobytes(), "boxes": [[0, 0, 8, 8]]}
    item["keypoints"] = [[[1, 1, 1], [5, 1, 2]]]
    dataset = md.from_samples([item], label_type="keypoints", keypoint_names=["left", "right"], drawn_on="stored")
    is_mirrored = orientation in (2, 4, 5, 7)
    assert dataset.info.target(0)["keypoints"][0, :, 2].tolist() == ([2, 1] if is_mirrored else [1, 2])


@pytest.mark.parametrize("options", [{"train_crop_mode": "squash"}, {"recipe": "yolo", "mosaic_off_epoch": 0}])
@pytest.mark.parametrize("x", [0, 30])
def test_points_on_one_line_are_an_object(options, x):
    item = {"image": picture(0, 60, 60), "boxes": [[x, 20, x, 40], [9, 9, 9, 9]], "label": [0, 1]}
    item["keypoints"] = [[[x, 20, 2], [x, 40, 2]], [[0, 0, 0]] * 2]
    options = options | ({"scale": (0.5, 0.5)} if "recipe" in options else {})
    transform = md.create_transforms("", 60, True, **options)
    dataset = md.from_samples([item] * 8, label_type="keypoints", flip_pairs=[])
    (batch,) = batches(md.create_loader(dataset, 8, transform=transform))
    assert batch["label"].tolist() == [[0]] * 8 and (batch["keypoints"][..., 2] == 2).all()


def test_cocos_whole_numbers_are_pixels(tmp_path):
    image = np.zeros((8, 8, 3), np.uint8)
    image[3, 2] = 255
    write(tmp_path / "train/0.png", image)
    person = {
        "image_id": 1,
        "category_id": 1,
        "bbox": [0, 0, 8, 8],
        "keypoints": [2, 3, 2, 2.25, 3, 2, 0, 0, 0, 8, 1, 1],
    }
    content = {
        "images": [{"id": 1, "file_name": "0.png"}],
        "annotations": [person],
        "categories": [{"id": 1, "name": "a"}],
    }
    write(tmp_path / "annotations/person_keypoints_train.json", json.dumps(content))
    loader = md.create_loader(md.create_dataset("", tmp_path, flip_pairs=[]), 1, transform=FLIP)
    (batch,) = batches(loader)
    assert batch["image"][0, 0, 3, 5] == 255
    assert batch["keypoints"][0, 0].tolist() == [[5.5, 3.5, 2], [5.75, 3, 2], [0, 0, 0], [0, 1.5, 1]]
