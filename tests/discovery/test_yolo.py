"""What a YOLO set states is followed exactly, as Ultralytics and MindYOLO follow it."""

import json

import numpy as np
import pytest
from PIL import Image

import mindcv_data as md
from support.scenes import write

IMAGE = np.zeros((20, 40, 3), np.uint8)
ROW = "0 0.5 0.5 0.5 0.5\n"
NAMES = "names: [ant, bee]\n"


def write_set(root, *images, row=ROW):
    for image in images:
        write(root / f"{image}.png", IMAGE)
        write(root / f"{'labels/'.join(image.rsplit('images/', 1))}.txt", row)
    return root


@pytest.fixture
def root(tmp_path):
    return write_set(tmp_path / "A", "train/images/a", "train/images/b", "valid/images/c", "valid/images/d")


def files(root, split="train", **options):
    source = md.create_dataset(root=root, split=split, **options).info._selection.source
    return [path.removeprefix(f"{root.parent}/").removesuffix(".png") for path in source.storage.paths()]


def test_the_lists_of_a_fold_come_before_the_folders(root):
    write(root / "fold_train.txt", "./valid/images/c.png\ntrain/images/a.png\n")
    write(root / "fold_val.txt", f"{root}/train/images/b.png\n/home/me/set/valid/images/d.png\n")
    write(root / "data.yaml", f"train: fold_train.txt\nval: fold_val.txt\n{NAMES}")
    assert files(root) == ["A/valid/images/c", "A/train/images/a"]
    assert files(root, "val") == ["A/train/images/b", "A/valid/images/d"]
    assert md.create_dataset(root=root).info.target(0)["boxes"].tolist() == [[10, 5, 30, 15]]


def test_a_path_as_written_comes_before_a_shortened_one(root):
    write(root / "data.yaml", f"train: [train/images, ../B/train/images]\n{NAMES}")
    with pytest.raises(md.ConfigError, match=r"names \.\./B/train/images for train"):
        files(root)
    write_set(root.parent / "B", "train/images/a")
    assert files(root) == ["A/train/images/a", "A/train/images/b", "B/train/images/a"]
    for top in ("../B", root.parent / "B"):
        write(root / "data.yaml", f"path: {top}\ntrain: train/images\n{NAMES}")
        assert files(root) == ["B/train/images/a"]
    for top in ("/content/datasets/mine", "B"):  # the second is the name that a copied set had
        write(root / "data.yaml", f"path: {top}\ntrain: train/images\n{NAMES}")
        assert len(files(root)) == 2


@pytest.mark.parametrize("missing", ["fold_val.txt", "folds/1/images", "/else/where/test/images"])
def test_a_missing_path_stops_only_its_own_split(root, missing):
    write(root / "data.yaml", f"train: train/images\nval: {missing}\ntest:\n{NAMES}")
    write_set(root.parent, "folds/1/images/e")  # another set's
    assert len(files(root)) == 2
    with pytest.raises(md.ConfigError, match=f"names {missing} for val"):
        files(root, "val")


def test_a_line_names_its_own_file_and_no_other_of_that_name(tmp_path):
    root = write_set(tmp_path / "A", "images/a", "extra/images/a", "extra/images/b", "more/b")
    write(root / "data.yaml", f"train: list.txt\n{NAMES}")
    write(root / "list.txt", "")
    with pytest.raises(md.DatasetNotFoundError, match=r"list\.txt has no images"):
        files(root)
    write(root / "list.txt", "./extra/images/a.png")
    assert files(root) == ["A/extra/images/a"]
    for line, message in (
        ("./gone/c.png", "no such"),
        ("more/a.png", "no such"),
        ("/old/extra/images/a.png", "it may be"),
    ):
        write(root / "list.txt", line)
        with pytest.raises(md.DatasetNotFoundError, match=f"list.txt, line 1, .*{message}"):
            files(root)


@pytest.mark.parametrize(
    "text",
    [
        '"train": valid/images\n"names": [ant, bee]',
        "{train: valid/images, names: [ant, bee]}",
        "data:\n  train_set: ./A/valid/images\n  nc: 2\n  names: [ant, bee]\n  train_transforms: []",
    ],
)
def test_every_way_to_write_the_file(root, text):
    write(root / "mine.yaml", text)
    write(root / "model.yaml", "nc: 80\nbackbone: []")
    for options in ({}, {"labels": "mine.yaml"}):
        assert files(root, **options) == ["A/valid/images/c", "A/valid/images/d"]
        assert md.create_dataset(root=root, **options).info.class_names == ["ant", "bee"]


@pytest.mark.parametrize("folder", ["JPEGImages", "imgs", "Images"])
@pytest.mark.parametrize("key", ["{}/train", "train.txt"])
def test_images_in_a_folder_of_another_name(tmp_path, folder, key):
    root = write_set(tmp_path / "A", "images/train/a")
    (root / "images").rename(root / folder)
    write(root / "train.txt", f"./data/custom/{folder}/train/a.png")
    write(root / "data.yaml", f"train: {key.format(folder)}")
    assert md.create_dataset(root=root).info.class_counts == [1]


def test_two_paths_from_another_machine_are_not_shortened_to_one(tmp_path):
    root = write_set(tmp_path / "A", "images/a")
    write(root / "data.yaml", f"train: /old/setA/images\nval: /old/setB/images\ntest: ../test/images\n{NAMES}")
    with pytest.raises(md.ConfigError, match="names /old/setB/images for val"):
        files(root, "val")
    assert md.create_loaders({"data_dir": root, "val_split": None, "batch_size": 1}).test is None


def test_two_files_that_differ_ask(root):
    write(root / "data.yaml", f"train: train/images\n{NAMES}")
    write(root / "copy.yml", f"train: train/images\n{NAMES}")
    assert len(files(root)) == 2
    write(root / "fold1.yaml", f"train: valid/images\n{NAMES}")
    with pytest.raises(md.ConfigError, match=r"data\.yaml, .*fold1\.yaml.* Pass one as labels"):
        files(root)
    assert files(root, labels="fold1.yaml")[0] == "A/valid/images/c"


def test_two_keys_that_name_one_path_are_followed(root):
    write(root / "data.yaml", f"train: train/images\nval: train/images\n{NAMES}")
    assert files(root, "val") == files(root)
    assert md.create_loaders({"data_dir": root, "dataset": "", "batch_size": 1}).val.info.num_samples == 2
    write(root / "data.yaml", f"train: [train/images, valid/images]\nval: valid/images\n{NAMES}")
    with pytest.raises(md.ConfigError, match="2 of the 2 images"):
        files(root, "val")


def test_mindyolos_list_is_the_split(tmp_path):
    root = write_set(tmp_path / "coco", *(f"images/train2017/{name}" for name in "abc"), "images/val2017/d")
    write(root / "train2017.txt", "./images/train2017/c.png\n./images/train2017/a.png\n")
    wanted = ["coco/images/train2017/a", "coco/images/train2017/c"]
    assert files(root) == files(root, "train2017") == wanted
    assert files(root, labels="train2017.txt") == wanted[::-1]
    assert md.create_dataset(root=root, labels="train2017.txt").get_col_names() == ["image", "boxes", "label"]
    with pytest.raises(md.DatasetNotFoundError, match="no split 'val'"):
        files(root, "val", labels="train2017.txt", label_type="boxes")


def test_label_mapping_renumbers_the_masks(tmp_path):
    write(tmp_path / "images/train/a.png", IMAGE[:1, :4])
    write(tmp_path / "masks/train/a.png", np.array([[7, 8, 0, 255]], np.uint8))
    mapping = "label_mapping: {-1: ignore_label, 0: ignore_label, 7: 1, 8: 0}"
    write(tmp_path / "data.yaml", f"train: images/train\nmasks_dir: masks\n{NAMES}{mapping}")
    info = md.create_dataset(root=tmp_path).info
    assert (info.target(0)["label"].tolist(), info.class_names) == ([[1, 0, 255, 255]], ["ant", "bee"])


def test_a_row_that_is_written_twice_is_one_box(tmp_path):
    root = write_set(tmp_path, "images/a", row=f"{ROW}0 .50 0.5 0.5 0.5\n1 0.5 0.5 0.5 0.5")
    assert md.create_dataset(root=root).info.target(0)["label"].tolist() == [0, 1]


def test_keypoints_without_their_shape_stop(tmp_path):
    root = write_set(tmp_path, "images/a", row="0 0.5 0.5 0.5 0.5 0.4 0.4 2 0.6 0.6 1")
    write(root / "data.yaml", NAMES)
    with pytest.raises(md.ConfigError, match="kpt_shape"):
        md.create_dataset(root=root)
    write(root / "labels/a.txt", "0 0.5 0.5 0.5 0.6 0.4 0.4 1 0.6 0.6 1")  # a polygon that touches two edges
    assert md.create_dataset(root=root).info.target(0)["boxes"].tolist() == [[16, 8, 40, 20]]


@pytest.mark.parametrize(
    ("renamed", "message"), [(["IMG_0"], "differ in case"), ("xyz", "3 of 20 images"), ("xy", None)]
)
def test_labels_whose_names_fit_no_image(tmp_path, renamed, message):
    root = write_set(tmp_path, *(f"images/img_{number}" for number in range(20)))
    for number, name in enumerate(renamed):
        (root / f"images/img_{number}.png").rename(root / f"images/{name}.png")
    if message is None:
        assert md.create_dataset(root=root).info.class_counts == [18]
        return
    with pytest.raises(md.DatasetNotFoundError, match=message):
        md.create_dataset(root=root)


def test_a_photo_that_exif_turns_is_read_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    write(tmp_path / "labels/a.txt", "0 0.25 0.25 0.5 0.5")
    (tmp_path / "images").mkdir()
    Image.fromarray(IMAGE).save(tmp_path / "images/a.jpg", exif=exif)
    assert md.create_dataset(root=tmp_path).info.target(0)["boxes"].tolist() == [[0, 0, 10, 20]]
    assert md.create_dataset(root=tmp_path, drawn_on="stored").info.target(0)["boxes"].tolist() == [[10, 0, 20, 20]]


def test_label_studios_export(tmp_path):
    root = write_set(tmp_path, "images/a")
    write(root / "classes.txt", "ant\nbee\n")
    write(root / "notes.json", json.dumps({"categories": [{"id": 0, "name": "ant"}], "info": {"version": "1.0"}}))
    assert md.create_dataset(root=root).info.class_names == ["ant", "bee"]


def test_numbers_without_names_have_one_count_for_the_root(root):
    write(root / "valid/labels/c.txt", "4 0.5 0.5 0.5 0.5")
    assert [md.create_dataset(root=root, split=split).num_classes() for split in ("train", "val")] == [5, 5]


def test_a_yaml_file_over_the_limit_stops_and_is_not_cut(tmp_path):
    write(tmp_path / "data.yaml", "names: [a]\n" + "#" * 2**24 + "\ntrain: other/images")
    with pytest.raises(md.ConfigError, match=r"data\.yaml is over the limit of 16 MiB"):
        md.create_dataset(root=tmp_path, label_type="boxes")
