"""What only shows when the splits of a root are seen together: shared files, the numbering, and the count."""

import json

import numpy as np
import pandas as pd
import pytest

import mindcv_data as md
from mindcv_data.discovery.calls import call_of
from mindcv_data.tools.cli import main
from support.data import rows, write_images
from support.formats import parquet
from support.opening import PNG, in_order, labels_in
from support.scenes import NAMES, coco_content, scene, voc_xml, write


def write_table(root, name, numbers, labels="ab"):
    write_images(root, *(f"images/{number}.jpg" for number in numbers))
    lines = [f"images/{number}.jpg,{labels[place % len(labels)]}" for place, number in enumerate(numbers)]
    return write(root / name, "\n".join(["file,label", *lines]))


def loaders(root, **keys):
    return md.create_loaders({"data_dir": root, "dataset": "", "batch_size": 1, **keys})


def test_a_config_compares_its_tables_whatever_they_are_called(tmp_path):
    write_table(tmp_path, "one.csv", range(4))
    write_table(tmp_path, "two.csv", range(3, 6))
    for split in ("val", "test"):
        keys = {"train_label_file": "one.csv", f"{split}_label_file": "two.csv"}
        with pytest.raises(md.ConfigError, match=rf"1 of the 3 images of the {split} split .*3\.jpg"):
            loaders(tmp_path, **keys)
        assert getattr(loaders(tmp_path, **keys, allow_overlap=True), split).info.num_samples == 3


@pytest.mark.parametrize(
    ("train", "val"), [("train_80.csv", "val_20.csv"), ("TRAIN.csv", "VAL.csv"), ("train.csv", "val.tsv")]
)
def test_the_only_training_table_is_compared_and_counted(tmp_path, train, val):
    write_table(tmp_path, train, range(4), "04")
    write_table(tmp_path, val, [3, 4], "01")
    with pytest.raises(md.ConfigError, match="1 of the 2 images"):
        in_order(tmp_path, "val", labels=val)
    assert in_order(tmp_path, "val", labels=val, allow_overlap=True).num_classes() == 5


def test_coco_files_need_not_be_twins_by_name(tmp_path):
    one = scene(1)
    write(tmp_path / "0.png", one.image)
    write(tmp_path / "train_coco.json", json.dumps(coco_content([one])))
    write(tmp_path / "val.json", json.dumps(coco_content([one], ids=(3, 2, 1))))
    for options in ({}, {"labels": "val.json"}):
        with pytest.raises(md.ConfigError, match="1 of the 1 images"):
            in_order(tmp_path, "val", **options)
        assert in_order(tmp_path, "val", allow_overlap=True, **options).info.class_names == NAMES


def test_val_and_test_may_share_files_and_trainval_may_hold_val(tmp_path):
    for name, numbers in {"train": [0, 1], "val": [2, 3], "test": [2, 3], "trainval": [0, 1, 4, 5]}.items():
        write_table(tmp_path, f"{name}.csv", numbers)
    assert labels_in(tmp_path, "test", labels="test.csv") == [0, 1]
    write_table(tmp_path, "trainval.csv", range(4))
    assert labels_in(tmp_path, "val", labels="val.csv") == [0, 1]
    with pytest.raises(md.ConfigError, match=r"trained on too, in .*trainval\.csv"):
        in_order(tmp_path, "test", labels="test.csv")


def test_a_table_that_names_files_in_the_training_folders_stops(tmp_path):
    write_images(tmp_path, "train/a/0.jpg", "train/b/1.jpg")
    write(tmp_path / "val.csv", "file,label\ntrain/b/1.jpg,b")
    with pytest.raises(md.ConfigError, match="1 of the 1 images"):
        in_order(tmp_path, "val", labels="val.csv")


@pytest.mark.parametrize("root", ["", "val_images"])
def test_equal_names_in_the_splits_own_folders_are_other_files(tmp_path, root):
    for split in ("train", "val"):
        write_images(tmp_path, f"{split}_images/0.jpg", f"{split}_images/1.jpg")
        write(tmp_path / f"{split}.csv", "file,label\n0.jpg,a\n1.jpg,b")
    assert labels_in(tmp_path / root, "val", labels=tmp_path / "val.csv") == [0, 1]


def test_a_folder_that_is_reached_by_a_link_holds_the_same_files(tmp_path):
    write_table(tmp_path, "train.csv", range(2))
    (tmp_path / "photos").symlink_to(tmp_path / "images")
    write(tmp_path / "val.csv", "file,label\nphotos/1.jpg,b")
    with pytest.raises(md.ConfigError, match="1 of the 1 images"):
        in_order(tmp_path, "val", labels="val.csv")


def test_held_out_images_leave_the_extra_datasets(tmp_path):
    write_table(tmp_path, "main.csv", range(20))
    write_table(tmp_path, "extra.csv", range(10, 30))
    extra = {"data_dir": str(tmp_path), "label_file": "extra.csv"}
    made = loaders(tmp_path, label_file="main.csv", val_fraction=0.5, extra_datasets=[extra])
    trained, held = set(made.train.info.ids), set(made.val.info.ids)
    assert (len(held), len(trained), trained & held) == (10, 20, set())


def test_rows_with_one_id_are_one_image_only_if_their_bytes_are(tmp_path):
    table = [(f"{number % 3}.png", PNG[number % 6], f"caption {number}") for number in range(18)]
    dataset = parquet(tmp_path / "set", {"train": table}, ["caption"])("train", label_type="text")
    assert dataset.info._selection.originals().tolist() == list(range(6)) * 3


def test_a_class_that_only_val_has_is_numbered_alike_from_every_split(tmp_path):
    write_images(tmp_path, "JPEGImages/0.jpg", "JPEGImages/1.jpg")
    for number, (split, name) in enumerate((("train", "bee"), ("val", "ant"))):
        write(tmp_path / f"Annotations/{number}.xml", voc_xml([(name, (1, 1, 4, 4))]))
        write(tmp_path / f"ImageSets/Main/{split}.txt", str(number))
    write(tmp_path / "all.csv", "file,label,split\n0.jpg,bee,train\n1.jpg,ant,val")
    for options in ({}, {"labels": "all.csv"}):
        assert [in_order(tmp_path, split, **options).info.class_names for split in ("train", "val")] == [
            ["ant", "bee"]
        ] * 2


def test_bare_numbers_have_one_count(tmp_path):
    write_table(tmp_path, "train.csv", range(2), "01")
    write_table(tmp_path, "val.csv", range(2, 4), "14")
    write_table(tmp_path, "test.csv", range(4, 6), ["-1"])
    datasets = [in_order(tmp_path, split, labels=f"{split}.csv") for split in ("train", "val")]
    assert [(one.num_classes(), len(one.info.class_counts)) for one in datasets] == [(5, 5)] * 2


def test_a_table_without_the_labels_column_adds_no_classes(tmp_path):
    write_table(tmp_path, "train.csv", range(2), "01")
    write(tmp_path / "test.csv", "file,age\nimages/0.jpg,73")
    assert in_order(tmp_path, "train", labels="train.csv").num_classes() == 2


def test_a_categorical_is_the_classes_only_where_each_text_is_one():
    def names(values, **options):
        return md.from_samples(PNG[:3], pd.Series(pd.Categorical(values, values)), **options).info.class_names

    assert names(["dog", "emu", "cat"]) == ["dog", "emu", "cat"]
    assert names(["dog", "emu", "cat"], class_map="sorted") == ["cat", "dog", "emu"]
    assert names(["a b", "a", "b c"], label_type="multilabel") == ["a", "b", "c"]
    with pytest.raises(md.ConfigError, match="digits stored as text"):
        names(["1", "2", "10"])


@pytest.mark.parametrize("keys", [{}, {"class_map": "sorted"}])
def test_the_call_of_another_root_or_table_has_trainings_labels(tmp_path, keys):
    write_images(tmp_path, *(f"one/train/c{number:02}/0.jpg" for number in range(25)), "two/c03/1.jpg", "two/c05/1.jpg")
    write_images(tmp_path, "one/loose/1.jpg", "one/loose/2.jpg")
    write(tmp_path / "one/holdout.csv", "file,label\nloose/1.jpg,c03\nloose/2.jpg,c05")
    for where in ({"val_data_dir": str(tmp_path / "two")}, {"val_label_file": "holdout.csv"}):
        call = call_of(loaders(tmp_path / "one", **keys, **where).val.info._selection.source)
        assert eval(call, {"create_dataset": md.create_dataset}).info.labels.tolist() == [3, 5]


def test_splits_without_a_class_in_common_are_numbered_alone_if_sorted(tmp_path):
    write_images(tmp_path, "train/a/0.jpg", "train/b/0.jpg", "test/y/0.jpg", "test/z/0.jpg")
    for open_test in (lambda **keys: in_order(tmp_path, "test", **keys), lambda **keys: loaders(tmp_path, **keys).test):
        with pytest.raises(md.ConfigError, match="the class 'y'"):
            open_test()
        assert open_test(class_map="sorted").info.class_names == ["y", "z"]
    write_images(tmp_path, "test/b/1.jpg")
    with pytest.raises(md.ConfigError, match="the class 'y'"):
        loaders(tmp_path, class_map="sorted")


@pytest.mark.parametrize("folder", ["unknown", "test1", "images"])
def test_a_test_split_without_labels_is_only_left_out(tmp_path, folder):
    write_images(tmp_path, "train/a/0.jpg", "train/b/0.jpg", f"test/{folder}/0.jpg")
    with pytest.warns(md.DataWarning, match="the test split is not used"):
        assert loaders(tmp_path).test is None


def test_one_folder_without_a_training_split_is_no_class(tmp_path):
    write_images(tmp_path, "val/everything/0.jpg", "val/everything/1.jpg")
    for root, split in ((tmp_path, "val"), (tmp_path / "val", "")):
        with pytest.raises(md.ConfigError, match="every image would be of class 0"):
            in_order(root, split)
    assert labels_in(tmp_path, "val", class_map="sorted") == [0, 0]


def test_loose_images_stop_whatever_the_class_map(tmp_path):
    write_images(tmp_path, *(f"{split}/{name}/0.jpg" for split in ("train", "val") for name in "ab"))
    write_images(tmp_path, *(f"val/{number}.jpg" for number in range(5)))
    for open_val in (lambda: in_order(tmp_path, "val", class_map=["b", "a"]), lambda: loaders(tmp_path)):
        with pytest.raises(md.ConfigError, match="5 images outside any class folder"):
            open_val()
    assert labels_in(tmp_path, "val", class_indexing={"b": 0}) == [0]
    assert loaders(tmp_path, class_map="sorted").val.info.num_samples == 2


def test_an_evaluation_stops_on_names_that_were_numbered_alone(tmp_path):
    write_images(tmp_path, *(f"{number}.jpg" for number in range(4)))
    frame = pd.DataFrame({"file": [f"{number}.jpg" for number in range(4)], "label": ["cat", "dog"] * 2})
    train = md.from_samples(PNG[:4], list(frame.label))
    alone = [md.from_samples(PNG[:1], ["dog"]), md.from_samples(frame[1:2], root=tmp_path)]
    alone += [md.from_samples(frame[1:2].assign(split="val"), root=tmp_path)]
    alone += [md.from_arrays(np.zeros((1, 2, 2), np.uint8), ["dog"]), alone[0].map(lambda image: image, "image")]
    for dataset in alone:
        with pytest.raises(md.ConfigError, match=r"class_map=train\.info\.class_names"):
            md.create_loader(dataset, 1)
    categorical = frame.astype({"label": pd.CategoricalDtype(["cat", "dog"])})[1:2]
    known = [
        md.from_samples(PNG[:1], ["dog"], class_map=train.info.class_names),
        md.from_samples(PNG[:1], categorical.label),
        md.from_samples(categorical, root=tmp_path),
        md.from_samples(categorical.assign(file=PNG[:1])),
        md.from_samples(frame.assign(split=["train"] * 3 + ["val"]), root=tmp_path, split="val"),
        md.subset_dataset(train, [1]),
    ]
    assert [rows(md.create_loader(dataset, 1))[0][1].tolist() for dataset in known] == [[1]] * 6
    assert len(rows(md.create_loader(train, 1, is_training=True))) == 4


def test_a_column_called_target_among_classes_asks(tmp_path):
    write_images(tmp_path, "0.jpg", "1.jpg", "2.jpg")
    write(tmp_path / "train.csv", "file,cat,dog,target\n0.jpg,1,0,0\n1.jpg,0,1,0\n2.jpg,0,0,1")
    with pytest.raises(md.ConfigError, match="label in 'target', or a class in each column"):
        in_order(tmp_path, labels="train.csv")
    assert labels_in(tmp_path, labels="train.csv", label_column="target") == [0, 0, 1]


def test_rows_with_one_class_each_are_stratified():
    dataset = md.from_arrays(np.zeros((50, 1, 1), np.uint8), np.eye(2, dtype=int)[[0] * 45 + [1] * 5])
    folds = [md.split_dataset(dataset, folds=5, fold=fold)["val"] for fold in range(5)]
    assert [fold.info.class_counts for fold in folds] == [[9, 1]] * 5


@pytest.mark.parametrize(
    ("key", "meant"), [({"val_frac": 0.1}, "val_fraction"), ({"group": "patient"}, "split_groups")]
)
def test_a_key_that_is_cut_short_stops(tmp_path, key, meant):
    with pytest.raises(md.ConfigError, match=f"Did you mean '{meant}'"):
        loaders(tmp_path, **key)


def test_info_prints_each_splits_call(tmp_path, capsys):
    write_table(tmp_path, "train.csv", range(2))
    write_table(tmp_path, "val.csv", [2], "b")
    assert main(["info", str(tmp_path), "train_label_file=train.csv", "val_label_file=val.csv", "batch_size=1"]) == 0
    calls = [line.strip() for line in capsys.readouterr().out.splitlines() if "create_dataset(" in line]
    assert "image_column='file', label_column='label', split_column=False, label_type='class'" in calls[1]
    (tmp_path / "train.csv").unlink()  # which the call no longer needs
    assert eval(calls[1], {"create_dataset": md.create_dataset}).info.labels.tolist() == [1]


@pytest.mark.parametrize("holds_images", [False, True])
def test_a_categorical_is_the_classes_of_objects_too(tmp_path, holds_images):
    write_images(tmp_path, "a.jpg")
    label = pd.Categorical(["dog"], ["emu", "dog", "cat"])
    image = (tmp_path / "a.jpg").read_bytes() if holds_images else "a.jpg"
    frame = pd.DataFrame({"image": [image], "xmin": 1, "ymin": 1, "xmax": 5, "ymax": 5, "label": label})
    dataset = md.from_samples(frame, root=tmp_path, label_type="boxes")
    assert dataset.info.class_names == ["emu", "dog", "cat"]
    assert dataset.info.target(0)["label"].tolist() == [1]


def test_items_that_are_no_files_are_no_copies_of_another_datasets(tmp_path):
    write_images(tmp_path, "a.jpg", "b.jpg")
    one = md.from_samples([("a.jpg", 0), (PNG[0], 1)], root=tmp_path)
    other = md.from_samples([("b.jpg", 0), (PNG[1], 1)], root=tmp_path)
    assert len(set(md.concat_datasets([one, other]).info._selection.origins().tolist())) == 4
