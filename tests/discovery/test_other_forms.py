"""Sets as other tools and tutorials leave them, and what is said of those that cannot be read."""

import json

import numpy as np
import pandas as pd
import pytest

import mindcv_data as md
from support.data import encode, write_mnist
from support.scenes import COLOURS, NAMES, assert_masks, assert_objects, coco_content, scenes, write, xml_of, yolo_text

SCENES = scenes(3)


def write_each(root, pattern, content):
    for number, one in enumerate(SCENES):
        write(root / pattern.format(number), content(one))


def write_pairs(root, images, masks):
    write_each(root, images, lambda one: one.image)
    write_each(root, masks, lambda one: one.mask)


def test_two_folders_that_hold_the_splits_name(tmp_path):
    write_pairs(tmp_path, "train/{}.png", "trainannot/{}.png")
    write_pairs(tmp_path, "val/v{}.png", "valannot/v{}.png")
    with pytest.raises(md.DatasetNotFoundError, match=r"image_column='\{split\}', label_column='\{split\}annot'"):
        md.create_dataset(root=tmp_path, label_type="mask")
    folders = {"image_column": "{split}", "label_column": "{split}annot"}
    for split, first in (("train", "0.png"), ("validation", "v0.png")):
        dataset = md.create_dataset(root=tmp_path, split=split, **folders)
        assert_masks(dataset, SCENES)
        assert dataset.info.ids[0] == first
    loaders = md.create_loaders({"data_dir": tmp_path, "dataset": "", "batch_size": 1, **folders})
    assert (loaders.val.info.ids[0], loaders.test) == ("v0.png", None)
    with pytest.raises(md.DatasetNotFoundError, match="no folder of the split 'val'"):
        md.create_dataset(root=tmp_path, split="val", image_column="train", label_column="trainannot")


def test_two_folders_that_lists_divide(tmp_path):
    write_pairs(tmp_path, "images/pet_{}.png", "annotations/trimaps/pet_{}.png")
    write(tmp_path / "annotations/trainval.txt", "pet_0 1 1 1\npet_1 1 1 1\n")
    write(tmp_path / "annotations/test.txt", "pet_2 1 1 1\n")
    folders = {"image_column": "images", "label_column": "annotations/trimaps"}
    assert_masks(md.create_dataset(root=tmp_path, split="trainval", **folders), SCENES[:2])
    assert_masks(md.create_dataset(root=tmp_path, split="test", **folders), SCENES[2:])
    write(tmp_path / "annotations/test.txt", "pet_1 1 1 1\n")
    with pytest.raises(md.ConfigError, match=r"trained on too, in .*trainval\.txt"):
        md.create_dataset(root=tmp_path, split="test", **folders)


def test_labelmes_export(tmp_path):
    write_pairs(tmp_path, "JPEGImages/{}.png", "SegmentationClassPNG/{}.png")
    write_each(tmp_path, "SegmentationClass/{}.npy", lambda one: b"")
    assert_masks(md.create_dataset(root=tmp_path, label_column="SegmentationClassPNG", label_type="mask"), SCENES)


@pytest.mark.parametrize(("suffix", "content"), [("xml", xml_of), ("txt", yolo_text)])
def test_two_folders_of_boxes(tmp_path, suffix, content):
    write_each(tmp_path, "photos/{}.png", lambda one: one.image)
    write_each(tmp_path, f"truth/{{}}.{suffix}", content)
    assert_objects(md.create_dataset(root=tmp_path, image_column="photos", label_column="truth"), SCENES)


@pytest.mark.parametrize("in_zips", [False, True])
@pytest.mark.parametrize(("ending", "stored"), [("labelIds", [7, 26, 0]), ("labelTrainIds", [0, 13, 255])])
def test_cityscapes(tmp_path, in_zips, ending, stored):
    images, masks = (f"{name}_trainvaltest/{name}" if in_zips else name for name in ("leftImg8bit", "gtFine"))
    write(tmp_path / images / "train/ulm/ulm_1_leftImg8bit.png", np.zeros((1, 3, 3), np.uint8))
    write(tmp_path / masks / f"train/ulm/ulm_1_gtFine_{ending}.png", np.array([stored], np.uint8))
    info = md.create_dataset(root=tmp_path).info
    assert (info.target(0)["label"].tolist(), info.class_names[13]) == ([[0, 13, 255]], "car")


@pytest.mark.parametrize("in_colour", [True, False])
def test_cvats_label_map(tmp_path, in_colour):
    palette = np.array([(0, 0, 0), *COLOURS], np.uint8)
    write_each(tmp_path, "JPEGImages/{}.png", lambda one: one.image)
    write_each(tmp_path, "SegmentationClass/{}.png", lambda one: palette[one.mask] if in_colour else one.mask)
    lines = [
        f"{name}:{red},{green},{blue}::"
        for name, (red, green, blue) in zip(["background", *NAMES], palette, strict=True)
    ]
    write(tmp_path / "labelmap.txt", "\n".join(["# label:color_rgb:parts:actions", *lines]))
    dataset = md.create_dataset(root=tmp_path)
    assert_masks(dataset, SCENES)
    assert dataset.info.class_names == ["background", *NAMES]


def test_cocos_test_set_has_ids_and_no_objects(tmp_path):
    content = coco_content(SCENES)
    del content["annotations"]
    write(tmp_path / "annotations/image_info_test-dev2017.json", json.dumps(content))
    write_each(tmp_path, "test2017/{}.png", lambda one: one.image)
    for options in ({"split": "test-dev2017"}, {"split": "test", "labels": "annotations/image_info_test-dev2017.json"}):
        info = md.create_dataset(root=tmp_path, **options).info
        assert (info.ids, info.category_ids, len(info.target(0)["boxes"])) == ([100, 101, 102], [1, 13, 90], 0)


def test_a_root_whose_name_mentions_a_split_says_nothing_of_its_coco_file(tmp_path):
    root = tmp_path / "test_run"
    write(root / "labels.json", json.dumps(coco_content(SCENES)))
    write_each(root, "{}.png", lambda one: one.image)
    assert_objects(md.create_dataset(root=root, labels="labels.json"), SCENES)


def test_hugging_faces_metadata(tmp_path):
    for split, labels in (("train", "abc"), ("validation", "ccb")):
        write_each(tmp_path, f"{split}/{{}}.png", lambda one: one.image)
        rows = [{"file_name": f"{n}.png", "label": label, "text": f"Scene {n}"} for n, label in enumerate(labels)]
        write(tmp_path / split / "metadata.jsonl", "\n".join(map(json.dumps, rows)))
    assert md.create_dataset(root=tmp_path, split="val").info.labels.tolist() == [2, 2, 1]
    assert md.create_dataset(root=tmp_path, label_type="text").info.target(1) == {"label": ["Scene 1"]}
    named = md.create_dataset(root=tmp_path, image_column="file_name", label_column="label")
    assert named.info.labels.tolist() == [0, 1, 2]


def test_a_caption_file(tmp_path):
    write(tmp_path / "a.png", SCENES[0].image)
    write(tmp_path / "a.caption", "An ant\n")
    assert md.create_dataset(root=tmp_path, label_type="text").info.target(0) == {"label": ["An ant"]}


def test_parquet_that_pandas_saved_with_only_the_paths(tmp_path):
    write_each(tmp_path, "{}.png", lambda one: one.image)
    images = [{"bytes": None, "path": f"{number}.png"} for number in range(3)]
    pd.DataFrame({"image": images, "label": [2, 0, 1]}).to_parquet(tmp_path / "labels.parquet")
    info = md.create_dataset(root=tmp_path, labels="labels.parquet").info
    assert (info.ids, info.labels.tolist()) == (["0.png", "1.png", "2.png"], [2, 0, 1])


def test_mnist_as_mindspores_tutorials_unpack_it(tmp_path):
    folder = tmp_path / "MNIST_Data"
    written = write_mnist(folder)
    for split, prefix in (("train", "train"), ("test", "t10k")):
        (folder / split).mkdir()
        for file in folder.glob(f"{prefix}-*"):
            file.rename(folder / split / file.name)
    for root, split in ((tmp_path, "train"), (folder, "test"), (folder / "train", "train")):
        assert md.create_dataset("mnist", root, split).info.labels.tolist() == written[split][1].tolist()


def test_mindcvs_ssd_records(tmp_path):
    from mindspore.mindrecord import FileWriter

    writer = FileWriter(str(tmp_path / "train.mindrecord"))
    annotation = {"type": "int32", "shape": [-1, 5]}
    writer.add_schema({"img_id": {"type": "int32", "shape": [1]}, "image": {"type": "bytes"}, "annotation": annotation})
    for number, one in enumerate(SCENES):
        rows = np.column_stack([one.boxes[:, [1, 0, 3, 2]], one.labels]).astype(np.int32)
        writer.write_raw_data(
            [{"img_id": np.array([number], np.int32), "image": encode(one.image).tobytes(), "annotation": rows}]
        )
    writer.commit()
    with pytest.raises(md.ConfigError, match="'yxyx'"):
        md.create_dataset(root=tmp_path, label_type="boxes")
    assert_objects(md.create_dataset(root=tmp_path, label_type="boxes", box_format="yxyx"), SCENES)


@pytest.mark.parametrize(
    "keypoints", [[[10, 30], [50, 5]], [[[10, 30, 2], [50, 5, 1], [90, 80, 0]]], [10, 30, 2, 50, 5, 2]]
)
def test_keypoints_without_boxes_get_their_extent(keypoints):
    item = {"image": SCENES[0].image, "keypoints": keypoints}
    target = md.from_samples([item], label_type="keypoints").info.target(0)
    assert (target["boxes"].tolist(), target["keypoints"][0, 1, :2].tolist()) == ([[10, 5, 50, 30]], [50, 5])


@pytest.mark.parametrize("columns", [{"image": ["12 " * 20_000]}, {f"pixel{number}": [3] for number in range(784)}])
def test_a_table_of_pixels_is_refused_in_few_words(tmp_path, columns):
    pd.DataFrame({"label": [1], **columns}).to_csv(tmp_path / "train.csv", index=False)
    with pytest.raises(md.DataError, match="from_arrays") as raised:
        md.create_dataset(root=tmp_path, labels="train.csv")
    assert len(str(raised.value)) < 600


def test_errors_about_the_root_are_true_and_show_the_way_out(tmp_path):
    write_each(tmp_path, "{}.png", lambda one: one.image)
    with pytest.raises(md.DatasetNotFoundError, match=r"It holds 0\.png.*from_samples"):
        md.create_dataset(root=tmp_path, label_type="boxes")
    with pytest.raises(md.DatasetNotFoundError, match="root='my/folder'"):
        md.create_dataset("my/folder")
