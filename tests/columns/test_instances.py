"""Instances in a batch, in users' functions, and drawn as semantic masks."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

import mindcv_data as md
from support.scenes import batches, write

SQUARE = [10, 10, 50, 10, 50, 50, 10, 50]
TRIANGLE = [20, 20, 36, 20, 20, 36]
IMAGE = np.zeros((64, 64, 3), np.uint8)


def filled(*polygons, size=64):
    """Which pixels have their centres inside, by OpenCV's test of one point."""
    contours = [np.reshape(polygon, (-1, 2)).astype(np.float32) for polygon in polygons]
    centres = [[(x + 0.501, y + 0.5) for x in range(size)] for y in range(size)]
    return np.array(
        [[any(cv2.pointPolygonTest(one, at, False) > 0 for one in contours) for at in row] for row in centres]
    )


def dataset_of(**fields):
    return md.from_samples([{"image": IMAGE, **fields}], label_type="instances")


def batch_of(dataset=None, extra=(), **options):
    dataset = dataset or dataset_of(polygons=[TRIANGLE, SQUARE], label=[7, 3])
    transform = [*md.create_transforms(crop_mode="none"), *extra]
    (batch,) = batches(md.create_loader(dataset, 1, transform=transform, **options))
    return {name: values[0] for name, values in batch.items()}


def test_planes_have_a_row_for_each_box():
    batch = batch_of(pad_boxes=3)
    assert batch["label"].tolist() == [7, 3, -1]
    assert batch["boxes"].tolist() == [[20, 20, 36, 36], [10, 10, 50, 50], [0] * 4]
    expected = np.array([filled(TRIANGLE), filled(SQUARE), filled()], np.uint8)
    np.testing.assert_array_equal(batch["masks"], expected, strict=True)


def test_a_map_has_the_largest_first_and_the_smallest_on_top():
    batch = batch_of(mask_format="map", mask_stride=4)
    assert batch["label"].tolist() == [3, 7]
    assert batch["boxes"][0].tolist() == [10, 10, 50, 50]
    small, large = (filled(np.divide(polygon, 4) - 0.002, size=16) for polygon in (TRIANGLE, SQUARE))
    np.testing.assert_array_equal(batch["masks"], np.where(small, 2, large).astype(np.int32), strict=True)


def test_corners_are_the_least_rotated_rectangle():
    tilted = [[30, 10], [46, 22], [40, 30], [24, 18]]
    corners = batch_of(dataset_of(polygons=[tilted]), mask_format="corners", pad_boxes=2)["masks"]
    np.testing.assert_allclose(sorted(corners[0].tolist()), sorted(tilted), atol=1e-3)
    assert corners.dtype == np.float32
    assert not corners[1].any()


def test_without_masks_a_box_is_still_the_extent_of_what_shows():
    transform = md.create_transforms("", 16, crop_pct=0.25)
    corner = dataset_of(polygons=[[0, 0, 56, 0, 0, 56]])
    (batch,) = batches(md.create_loader(corner, 1, transform=transform, mask_format="none"))
    assert list(batch) == ["image", "boxes", "label"]
    assert batch["boxes"].tolist() == [[[0, 0, 8, 8]]]


def test_overflow_stops_unless_the_largest_are_to_stay():
    with pytest.raises(md.ConfigError, match="on_overflow='largest'"):
        batch_of(pad_boxes=1)
    batch = batch_of(pad_boxes=1, on_overflow="largest")
    assert batch["label"].tolist() == [3]
    np.testing.assert_array_equal(batch["masks"], [filled(SQUARE)])


@pytest.mark.parametrize("form", [bool, np.uint8, np.float32, "lists", "pillow"])
def test_torchvisions_masks_are_outlines(form):
    ring = filled(SQUARE) & ~filled(TRIANGLE)
    forms = {"lists": [ring.astype(int).tolist()], "pillow": [Image.fromarray(ring)]}
    target = {"boxes": [[0, 0, 1, 1]], "labels": np.array([2]), "masks": forms.get(form) or ring[None].astype(form)}

    class Items:
        def __len__(self):
            return 1

        def __getitem__(self, index):
            return IMAGE, target

    batch = batch_of(md.from_samples(Items(), label_type="instances"))
    np.testing.assert_array_equal(batch["masks"], [ring])
    assert (batch["boxes"].tolist(), batch["label"].tolist()) == ([[10, 10, 50, 50]], [2])


def test_a_table_may_have_a_row_for_each_object(tmp_path):
    write(tmp_path / "a.png", IMAGE)
    write(tmp_path / "train.csv", f'file,segmentation,class\na.png,"[{SQUARE}]",x\na.png,"{TRIANGLE}",y\n')
    target = md.create_dataset(root=tmp_path, labels="train.csv", label_type="instances").info.target(0)
    np.testing.assert_array_equal(target["masks"], [filled(SQUARE), filled(TRIANGLE)])
    assert [polygon.ravel().tolist() for (polygon,) in target["polygons"]] == [SQUARE, TRIANGLE]


def with_masks(sample):
    return sample | {"masks": sample["masks"][:, :, ::-1]}


def with_polygons(sample):
    return sample | {"polygons": [[polygon * (-1, 1) + (64, 0) for polygon in own] for own in sample["polygons"]]}


@pytest.mark.parametrize("mirror", [with_masks, with_polygons])
def test_a_function_may_change_the_masks_or_the_polygons(mirror):
    dataset = dataset_of(polygons=[[10, 10, 30, 10, 30, 40, 10, 40]])
    batch = batch_of(dataset, [md.seeded(lambda sample, rng: mirror(sample), sample=True)])
    assert list(batch) == ["image", "boxes", "label", "masks"]
    np.testing.assert_array_equal(batch["masks"], batch_of(dataset)["masks"][:, :, ::-1])


def test_a_function_may_leave_the_outlines_alone_or_drop_them():
    same = md.seeded(lambda sample, rng: sample, sample=True)
    np.testing.assert_equal(batch_of(extra=[same], mask_stride=2), batch_of(mask_stride=2))
    bare = md.seeded(lambda sample, rng: {name: sample[name] for name in ("image", "boxes", "label")}, sample=True)
    assert list(batch_of(extra=[bare])) == ["image", "boxes", "label"]
    fewer = md.seeded(lambda sample, rng: sample | {"boxes": sample["boxes"][:1], "label": [0]}, sample=True)
    with pytest.raises(md.ConfigError, match="a mask of the image's size for each box"):
        batch_of(extra=[fewer])


def write_coco(root, *outlines, split="train", names=("cat", "dog")):
    """Each outline comes with its category, and perhaps with whether it is a crowd."""
    write(root / split / f"{split}.png", IMAGE)
    annotations = [
        {"image_id": 42, "category_id": category, "segmentation": outline, "bbox": [1, 1, 9, 9], "iscrowd": any(crowd)}
        for outline, category, *crowd in outlines
    ]
    categories = [{"id": 10 * number, "name": name} for number, name in enumerate(names, 1)]
    content = {
        "images": [{"id": 42, "file_name": f"{split}.png"}],
        "annotations": annotations,
        "categories": categories,
    }
    write(root / f"annotations/instances_{split}.json", json.dumps(content))
    return root


def test_a_semantic_mask_counts_from_one_and_ignores_crowds(tmp_path):
    strip = [0, 60, 64, 60, 64, 64, 0, 64]
    for split in ("train", "val"):
        write_coco(tmp_path, ([TRIANGLE], 10), ([SQUARE], 20), ([strip], 10, True), split=split)
    expected = np.select([filled(TRIANGLE), filled(SQUARE), filled(strip)], [1, 2, 255])
    loaders = md.create_loaders({"dataset": "", "data_dir": str(tmp_path), "label_type": "mask", "batch_size": 1})
    for info in (loaders.train.info, loaders.val.info):
        assert (info.class_names, info.ignore_label) == (["background", "cat", "dog"], 255)
        np.testing.assert_array_equal(info.target(0)["label"], expected)
    stated = md.create_dataset(root=tmp_path, label_type="mask", class_map={"cat": 2, "dog": 1}, ignore_label=-1)
    np.testing.assert_array_equal(stated.info.target(0)["label"], np.choose(expected % 252, [0, 2, 1, -1]))
    assert md.create_dataset(root=tmp_path).info.target(0)["boxes"][0].tolist() == [1, 1, 10, 10]


def test_a_category_that_is_the_background_is_not_counted_twice(tmp_path):
    write_coco(tmp_path, ([SQUARE], 20), names=("_background_", "dog"))
    info = md.create_dataset(root=tmp_path, label_type="mask").info
    assert info.class_names == ["_background_", "dog"]
    np.testing.assert_array_equal(info.target(0)["label"], filled(SQUARE))


@pytest.mark.parametrize(
    ("outline", "fault"),
    [
        ([[1, 2, 3, 4]], r"at least three points for a polygon, and not \[1, 2, 3, 4\]"),
        ([], "each object an outline, or pass label_type='boxes'"),
        ([[1, 2, 3, 4, 5, 6, 7]], "x and y for each point"),
        ([[1, 2, 3, 4, 5, None]], "x and y for each point"),
        ({"counts": [4]}, "its size and its counts"),
        ({"size": [32, 64], "counts": [2048]}, "a mask of 64 x 32 pixels, and the image has 64 x 64"),
        ({"size": [64, 64], "counts": [5, 9]}, "counts do not add up"),
    ],
)
def test_a_wrong_outline_names_its_file(tmp_path, outline, fault):
    write_coco(tmp_path, (outline, 10))
    with pytest.raises(md.DataError, match=rf"instances_train.json \(image 42\).*{fault}"):
        md.create_dataset(root=tmp_path, label_type="instances").info.target(0)


def test_a_box_among_yolos_polygons_names_its_line(tmp_path):
    write(tmp_path / "images/train/a.png", IMAGE)
    write(tmp_path / "labels/train/a.txt", "0 0.1 0.1 0.9 0.1 0.5 0.8\n0 0.5 0.5 0.2 0.2\n")
    with pytest.raises(md.ConfigError, match=r"a.txt, line 2: .* is a box, or a polygon of two points"):
        md.create_dataset(root=tmp_path, label_type="instances")
    assert len(md.create_dataset(root=tmp_path).info.target(0)["boxes"]) == 2
