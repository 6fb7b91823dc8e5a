"""The classes of a root have one numbering in all its splits, or opening it stops."""

import shutil
from pathlib import Path

import pytest

import mindcv_data as md
from support.containers import write_parquet
from support.data import write_folder, write_images
from support.opening import PNG, by_folder, in_order, labels_in

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")


def test_numeric_folders_are_sorted_with_a_training_split_and_else_stop(tmp_path):
    write_folder(tmp_path / "set", ["train"], [str(number) for number in range(11)], 1)
    root = write_folder(tmp_path / "set", ["val"], ["2", "10"], 1)
    assert by_folder(in_order(root, "val")) == {"10": 2, "2": 3}
    for split in ("train", "val"):
        dataset = in_order(root, split, class_map="numeric")
        assert all(int(name) == label for name, label in by_folder(dataset).items())
        assert dataset.num_classes() == 11
    alone = shutil.copytree(root / "train", tmp_path / "v2")
    with pytest.raises(md.ConfigError, match="'10' would have the label 2"):
        in_order(alone)
    assert by_folder(in_order(alone, class_map="sorted"))["10"] == 2
    with pytest.raises(md.ConfigError, match="'x'"):
        in_order(write_images(root, "val/x/1.jpg"), "val", class_map="numeric")


@pytest.mark.parametrize("word", ["numeric", "imagenet1k"])
def test_a_file_comes_before_the_word(tmp_path, word):
    Path(word).write_text("1\n0\n")
    assert by_folder(in_order(write_folder(tmp_path, ["train"], "01", 1), "train", class_map=word)) == {"0": 1, "1": 0}


def test_part_of_imagenet(tmp_path):
    root = write_images(tmp_path / "imagenet-a", "n01498041/1.jpg", "n15075141/1.jpg")
    with pytest.raises(md.ConfigError, match="class_map='imagenet1k'"):
        in_order(root)
    assert (labels_in(root, class_map="imagenet1k"), labels_in(root, class_map="sorted")) == ([6, 999], [0, 1])
    for split in ("train", "val"):
        shutil.copytree(root, tmp_path / "subset" / split)
        assert labels_in(tmp_path / "subset", split) == [0, 1]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train", "seg_test"),
        ("TrainSet", "TestSet"),
        ("训练集", "测试集"),
        ("fit", "check"),
        ("train/train", "val/val"),
    ],
)
def test_the_splits_of_a_root_share_one_numbering(tmp_path, train, test):
    root = write_folder(write_folder(tmp_path / "set", [train], "abc", 1), [test], "bc", 1)
    assert (labels_in(root, train), labels_in(root, test)) == ([0, 1, 2], [1, 2])
    if train != "fit":
        assert labels_in(root / test) == [1, 2]
    if "/" not in train and train != "fit":
        assert (labels_in(root, "train"), labels_in(root, "test")) == ([0, 1, 2], [1, 2])


@pytest.mark.parametrize("stored", ["zip", "table", "parquet", "shards"])
def test_val_folders_follow_a_training_split_in_any_format(tmp_path, stored):
    root, train = write_folder(tmp_path / "set", ["val"], "bc", 1), write_folder(tmp_path, ["all"], "abc", 1) / "all"
    if stored == "zip":
        shutil.make_archive(root / "train", "zip", train)
    elif stored == "table":
        (root / "train.csv").write_text("id,label\n1,a\n2,b\n3,c")
    elif stored == "parquet":
        write_parquet(root, "train", ["1.png"] * 3, PNG[:3], list("abc"))
    else:
        md.pack_dataset(in_order(train), root / "train")
    assert labels_in(root, "val") == [1, 2]


def test_trains_labels_never_move_and_unnamed_splits_that_differ_stop(tmp_path):
    root = write_folder(write_folder(tmp_path / "a", ["seg_train"], "bc", 1), ["seg_test"], "abc", 1)
    assert labels_in(root, "seg_train") == [0, 1]
    with pytest.raises(md.ConfigError, match="class 'a'"):
        in_order(root, "seg_test")
    root = write_folder(write_folder(tmp_path / "b", ["fit"], "ac", 1), ["check"], "bc", 1)
    with pytest.raises(md.ConfigError, match="none is plainly the training split"):
        in_order(root, "fit")


def test_each_parquet_split_with_its_own_class_label(tmp_path):
    write_parquet(tmp_path, "train", ["1.png"] * 3, PNG[:3], [0, 1, 2], class_names=["a", "b", "c"])
    write_parquet(tmp_path, "test", ["1.png"] * 2, PNG[:2], [0, 1], class_names=["b", "c"])
    assert labels_in(tmp_path, "test") == [1, 2]
