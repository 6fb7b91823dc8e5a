import csv
import io
import json
import shutil
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mindcv_data as md
from mindcv_data.files.texts import CHUNK
from mindcv_data.formats import tables as table_module
from support.data import rows, write_images
from support.opening import with_table

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
FILES = ["001.jpg", "002.png", "003.JPG"]


@pytest.fixture
def root(tmp_path):
    return write_images(tmp_path / "set", *(f"images/{name}" for name in FILES))


def opened(root, text, name="labels.csv", split="train", **options):
    (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return md.create_dataset("", root, split, False, labels=name, **options)


def with_labels(root, cells, header="label", **options):
    lines = [f"{name[:3]},{cell}\n" for name, cell in zip(FILES, cells, strict=True)]
    return opened(root, f"id,{header}\n" + "".join(lines), **options)


@pytest.mark.parametrize(
    "text",
    [
        "id,label\n002,dog\n001,cat\n003,dog",
        ",FileName,Class\n0,002.png,dog\n1,001.jpg,cat\n2,003.JPG,dog\n",
        "\ufeffImage, by hand;;\r\n;;\r\nPath;Label;\r\nimages\\002.png;dog;\r\n;;\r\nimages\\001.jpg; cat ;\r\n"
        ".\\images\\003.JPG;dog;\r\n",
        "label\timage_id\rdog\t002\rcat\t001\rdog\t003\r",
        'breed,picture\n"dog","002.png"\n"cat","001.jpg"\n"dog","003.JPG"\n',
        'id,note,label\n002,"two\nlines",dog\n001,,cat\n003,"a ""b"", c",dog\n',
        "002.png,dog\n001.jpg,cat\n003.JPG,dog\n",
        "002,dog\n001,cat\n003,dog\n",
        "# a list\nimages/002.png dog\n\nimages/001.jpg   cat\nimages/003.JPG\tdog\n",
        '{"file_name": "002.png", "label": "dog"}\n{"label": "cat", "file_name": "001"}\n'
        '{"file_name": "003", "label": "dog"}',
        "ImageId,PredictionString\n002,dog 1 2 3 4 dog 5 6 7 8 \n001,cat 1 2 3 4\n003,dog 1 1 2 2\n",
    ],
)
def test_habits_give_the_same_data(root, text):
    dataset = opened(root, text)
    expected = [((root / "images" / FILES[n]).read_bytes(), label) for n, label in ((1, 1), (0, 0), (2, 1))]
    assert [(image.tobytes(), label) for image, label in rows(dataset)] == expected
    assert dataset.info.class_names == ["cat", "dog"]
    assert (
        dataset.info._source.fingerprint().data
        == opened(root, "002,dog\n001,cat\n003,dog").info._source.fingerprint().data
    )


@pytest.mark.parametrize(
    ("header", "cells", "options", "expected"),
    [
        ("label", ["10", "2", "02"], {}, [10, 2, 2]),
        ("label", ["1.0", "2.0", "1.0"], {"label_type": "class"}, [1, 2, 1]),
        ("label", ["2", "0", "1"], {"class_map": ["x", "y", "z"]}, [2, 0, 1]),
        ("label", ["2", "3", "1"], {"class_map": ["1", "2", "3"]}, [1, 2, 0]),
        ("label", ["a", "b", "c"], {"class_map": {"a": 1, "b": 0, "c": 1}}, [1, 0, 1]),
        ("label", ["sea lion", "cat", "polar bear"], {}, [2, 0, 1]),
        ("label", ["NA", "EU", "NA"], {"class_map": ["EU", "NA"]}, [1, 0, 1]),
        ("score", ["0.0", "1.0", "2.0"], {}, [0.0, 1.0, 2.0]),
        ("score", ["3.75", "-1", "1e2"], {}, [3.75, -1, 100]),
        ("age", ["3", "40", "7"], {"label_type": "float"}, [3.0, 40.0, 7.0]),
        ("score", ['"3,75"', "1", '"0,5"'], {"label_type": "float"}, [3.75, 1, 0.5]),
        ("tags", ["haze road", "", "road"], {}, [[1, 1], [0, 0], [0, 1]]),
        ("label", ["a b|c", "c", "a b"], {"label_type": "multilabel"}, [[1, 1], [0, 1], [1, 0]]),
        ("label", ["0 2", "1", "2"], {}, [[1, 0, 1], [0, 1, 0], [0, 0, 1]]),
        ("label", ["\"['b', 'a']\"", "[]", "['b']"], {}, [[1, 1], [0, 0], [0, 1]]),
        ("label", ['"[0, 1, 0]"', '"[1, 1, 0]"', '"[0, 0, 1]"'], {}, [[0, 1, 0], [1, 1, 0], [0, 0, 1]]),
        ("rust,mould,fold", ["1,0,3", "1,1,0", "0,0,1"], {}, [[1, 0], [1, 1], [0, 0]]),
        ("rust,mould", ["1,0", "0,1", "0,1"], {"label_type": "class"}, [0, 1, 1]),
        ("x,y,z", ["1,0.5,a", "2,1,b", "3,2,c"], {"label_column": ["y", "x"]}, [[0.5, 1], [1, 2], [2, 3]]),
    ],
)
def test_kinds_of_label(root, header, cells, options, expected):
    dataset = with_labels(root, cells, header, **options)
    assert dataset.info.labels.tolist() == [row[1].tolist() for row in rows(dataset)] == expected
    assert dataset.info.labels.dtype == (np.int32 if isinstance(expected[0], int) else np.float32)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["haze road", "clear road", "haze"], "label_type='class' or label_type='multilabel'"),
        (['"3,75"', "1", "2"], "label_type='float'"),
        (["1", "2", "3x"], "not '3x'"),
        (["cat", "", "dog"], "line 3 has the label ''"),
        (["0.5", "1", "NaN"], "line 4 .* finite"),
        (["0", "-1", "1"], "line 3 .* from 0"),
        (["0", "1", "99999999999"], "line 4 .* class_map"),
        (["cat", "dog,old", "dog"], "line 3: it has 3 cells"),
        (["cat", '"dog', "dog"], "line 3: a quote is left open"),
    ],
)
def test_doubtful_labels_are_refused(root, cells, message):
    with pytest.raises(md.ConfigError, match=message):
        with_labels(root, cells)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\n001,a\n\n004,b", "line 4: there is no file '004'"),
        ("id,label\n1,a\n2,b", r"line 2: .* If it means 'images/001.jpg'"),
        ("001.jgp,a\n002.png,b\n003.JPG,c", "line 1: there is no file"),
        ("id,label\n001,a\n002,b\n001.jpg,b", "line 4: 001.jpg has another label in .*line 2"),
        ("id,label\n001,é".encode("latin-1"), "not UTF-8"),
        ("id,label\n001,a".encode("utf-16"), "not UTF-8"),
        ("id,label\n", "no rows"),
        ("\n", "is empty"),
        ("id\n001\n002", "no column of labels"),
        ("id,age,breed\n001,3,a", "label_column"),
        ("id,label,label\n001,a,b", "label_column"),
        ('[{"id": "001", "label": "a"}]', "an object a line"),
    ],
)
def test_faults_name_their_place(root, text, message):
    with pytest.raises(md.DataError, match=rf"labels\.csv.*{message}"):
        opened(root, text)


def test_an_id_that_two_files_have_is_refused(root):
    with pytest.raises(md.ConfigError, match=r"line 2: '001' may be 001\.jpg, 001\.png"):
        with_labels(write_images(root, "images/001.png"), "abc")


@pytest.mark.parametrize("slip", ["Cat", "cat.", "\uff43at"])
def test_classes_that_are_spelt_almost_alike_stop(root, slip):
    with pytest.raises(md.ConfigError, match="differ only in"):
        with_labels(root, ["cat", slip, "dog"])
    assert with_labels(root, ["cat", slip, "dog"], class_map="sorted").num_classes() == 3


def test_further_columns_as_a_spreadsheet_writes_them(root):
    side = opened(
        root, "id;label;weight;price\n001;a;0,5;1,234\n002;a;#N/A;5\n003;b;2;6"
    ).info._source.targets.side_columns
    np.testing.assert_array_equal(side["weight"], [0.5, np.nan, 2])
    assert side["price"].tolist() == ["1,234", "5", "6"]


def test_a_repeated_row_counts_each_time_and_its_copies_stay_in_one_part(tmp_path):
    root = write_images(tmp_path / "set", *(f"{number}.jpg" for number in range(12)))
    numbers = [*range(12), *[3, 7, 8] * 4]
    text = "id,label\n" + "".join(f"{number},{number % 2}\n" for number in numbers)
    dataset = opened(root, text)
    assert dataset.info.ids == [f"{number}.jpg" for number in numbers]
    assert len(opened(root, text, drop_duplicates=True)) == 12
    listed = md.from_samples(list(dataset.info.ids), dataset.info.labels, root=root)
    for one in (dataset, listed):
        splits = [md.split_dataset(one, {"train": 0.5, "val": 0.5}, seed=seed).values() for seed in range(4)]
        for train, val in [*splits, md.split_dataset(one, folds=3, fold=1).values(), one.split([12, 12])]:
            assert not set(train.info.ids) & set(val.info.ids)
            assert len(train) + len(val) == 24


def test_files_are_found_where_people_keep_them(tmp_path):
    decomposed = unicodedata.normalize("NFD", "é/é 1.jpg")
    root = write_images(tmp_path / "set", "part1/a.jpg", "part2/deep/b.jpg", decomposed)
    assert opened(root, "id,label\nb,x\na,y").info.ids == ["part2/deep/b.jpg", "part1/a.jpg"]
    assert len(rows(opened(root, f"é/é 1.jpg x\n{root}/part1/a.jpg y\n../set/part2/deep/b.jpg y"))) == 3
    shutil.copytree(root / "part1", root / "masks")
    with pytest.raises(md.DatasetNotFoundError, match=r"may be in .*masks, .*part1"):
        opened(root, "id,label\na,y")


def test_a_column_of_splits_and_further_columns(root):
    text = "id,label,Split,patient,weight,fold\n001,b,Training,007,0.5,1\n002,a,valid,008,,2\n"
    text += "003,b,train,7,2,0\n9,,test,,,"
    train, val = (opened(root, text, split=split).info for split in ("train", "val"))
    assert (train.labels.tolist(), val.labels.tolist(), train.class_names) == ([1, 1], [0], ["a", "b"])
    side = train._source.targets.side_columns
    assert list(side) == ["Split", "patient", "weight", "fold"]
    (root / "labels.csv").write_text(text.replace("007", "0009"))
    with pytest.raises(md.ConfigError, match="has changed"):
        side["patient"]
    side = opened(root, text).info._source.targets.side_columns
    assert [side[name].tolist() for name in ("patient", "weight", "fold")] == [["007", "7"], [0.5, 2], [1, 0]]
    assert side["fold"].dtype == np.int64
    with pytest.raises(md.DatasetNotFoundError, match=r"no split 'dev'.*'Training'"):
        opened(root, text, split="dev")


def test_tables_of_splits_share_the_classes(root):
    opened(root, "id,tags\n001,a b\n002,c", "train.csv")
    assert opened(root, "id,label\n003,c", "val.csv", "val").info.labels.tolist() == [[0, 0, 1]]
    with pytest.raises(md.ConfigError, match=r"val\.csv, line 2 .*train\.csv"):
        opened(root, "id,label\n003,d", "val.csv", "val")


@pytest.mark.parametrize("name", ["labels.csv", "train.csv"])
def test_training_rows_never_pass_for_another_split(tmp_path, name):
    root = write_images(tmp_path / "set", "train/1.jpg", "train/2.jpg", "test/1.jpg", "test/2.jpg")
    assert rows(opened(root, "1,a\n2,b", name))[0][0].tobytes() == (root / "train/1.jpg").read_bytes()
    for split in ("val", "test"):
        with pytest.raises(md.DatasetNotFoundError, match=f"no split '{split}'"):
            opened(root, "1,a\n2,b", name, split)


@pytest.mark.parametrize("text", ["1,a\n2,b\n3,b", "train/1.jpg,a\ntrain/2.jpg,b\nval/3.jpg,b"])
def test_one_table_over_folders_of_splits(tmp_path, text):
    root = write_images(tmp_path / "set", "train/1.jpg", "train/2.jpg", "val/3.jpg")
    assert [opened(root, text, split=split).info.labels.tolist() for split in ("train", "val")] == [[0, 1], [1]]


def test_yaml_gives_each_split_its_labels(root, tmp_path):
    write_images(root, "test/9.jpg", "val/b/8.jpg")
    (root / "fit.csv").write_text("id,breed,age\n001,a,1\n002,b,2")
    (root / "holdout.csv").write_text("id,breed,age\n003,b,3")
    (tmp_path / "a.yaml").write_text(f"data_dir: {root}\nlabel_file: fit.csv\nlabel_column: breed\ntest_label_file: no")
    loaders = md.create_loaders(md.load_config(tmp_path / "a.yaml", batch_size=2))
    assert (rows(loaders.val)[0][1].tolist(), loaders.test.get_col_names()) == ([1], ["image"])
    shutil.rmtree(root / "val")
    assert md.create_loaders(md.load_config(tmp_path / "a.yaml", batch_size=2)).val is None
    config = md.load_config(tmp_path / "a.yaml", batch_size=2, val_label_file="holdout.csv")
    assert rows(md.create_loaders(config).val)[0][1].tolist() == [1]
    with pytest.raises(md.ConfigError, match="both give"):
        md.create_loaders(dict(config) | {"val_fraction": 0.5})


def test_rows_beyond_one_chunk(tmp_path, monkeypatch):
    root, numbers = write_images(tmp_path / "set", "0.jpg"), np.random.default_rng(0).permutation(2 * CHUNK + 5)
    for number in range(1, len(numbers)):
        (root / f"{number}.jpg").hardlink_to(root / "0.jpg")
    text = "id,label,split\n" + "".join(f"{n},{n % 7},{'val' if n % 3 else 'train'}\n" for n in numbers)
    info, kept = opened(root, text).info, numbers[numbers % 3 == 0]
    assert (info.ids, info.labels.tolist()) == ([f"{n}.jpg" for n in kept], (kept % 7).tolist())
    monkeypatch.setattr(table_module, "MOST_ROWS", CHUNK)
    with pytest.raises(md.ConfigError, match="limit of 4,096 rows"):
        opened(root, text)


NAMES = st.text(st.sampled_from("xyz é猫,;|\t\"'"), min_size=1, max_size=6).map(lambda name: f"k{name}k")


@given(st.lists(NAMES, min_size=3, max_size=3), st.sampled_from([",", ";", "\t", "json"]), st.booleans())
def test_what_a_writer_wrote_is_read_back(root, names, form, quote_all):
    text = io.StringIO()
    if form == "json":
        text.writelines(json.dumps({"image": f, "label": name}) + "\n" for f, name in zip(FILES, names, strict=True))
    else:
        csv.writer(text, delimiter=form, quoting=int(quote_all)).writerows(
            [("image", "label"), *zip(FILES, names, strict=True)]
        )
    info = opened(root, text.getvalue(), label_type="class").info
    assert [info.class_names[label] for label in info.labels] == names


PIECES = [*FILES, "id", "label", "split", "train", "0.5", "..", *'1a[]{}",,;/\\ \t\n\n\r']


@pytest.mark.filterwarnings("ignore::mindcv_data.DataWarning")
@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_any_text_gives_data_or_our_error(root, pieces):
    try:
        info = opened(root, "".join(pieces)).info
    except md.DataError as error:
        assert "labels.csv" in str(error)
    else:
        assert 0 < len(info.labels) == len(info.ids) and set(info.ids) <= {
            *FILES,
            *(f"images/{name}" for name in FILES),
        }


def test_no_labels_flat_or_nested(tmp_path):
    root = write_images(tmp_path / "set", "b.jpg", "a.png", ".hidden/c.jpg")
    for split in ("train", ""):
        with pytest.raises(md.DatasetNotFoundError, match=r"labels='<table>\.csv'.*labels=False"):
            md.create_dataset(root=root, split=split)
    dataset = md.create_dataset("", write_images(root, "x/y/d.jpg"), "", False, labels=False)
    assert (dataset.info.ids, dataset.get_col_names()) == (["a.png", "b.jpg", "x/y/d.jpg"], ["image"])
    assert [row[0].tobytes() for row in rows(dataset)] == [(root / name).read_bytes() for name in dataset.info.ids]


def test_a_row_for_each_label(images):
    text = "id,label\n0,b\n1,a\n0,a\n2,c"
    with pytest.raises(md.ConfigError, match="label_type='multilabel'"):
        with_table(images, text)
    info = with_table(images, text, label_type="multilabel").info
    assert (info.ids, info.labels.tolist()) == (["0.jpg", "1.jpg", "2.jpg"], [[1, 1, 0], [1, 0, 0], [0, 0, 1]])


def test_celebas_own_list(images):
    info = with_table(images, "2\nBald Young\n0.jpg -1  1\n1.jpg  1  1\n", name="list_attr.txt").info
    assert (info.class_names, info.labels.tolist()) == (["Bald", "Young"], [[0, 1], [1, 1]])


@pytest.mark.parametrize(
    ("encoding", "name"), [("gbk", "狗"), ("cp1252", "café"), ("utf-16", "猫"), ("utf-16-le", "x")]
)
def test_a_table_in_another_encoding(images, encoding, name):
    data = f"id,label\r\n0,{name}\r\n1,a\r\n".encode(encoding)
    with pytest.raises(md.ConfigError, match="encoding="):
        with_table(images, data)
    assert with_table(images, data, encoding=encoding).info.class_names == ["a", name]
    keys = {"data_dir": images, "label_file": "labels.csv", "text_encoding": encoding, "batch_size": 1}
    assert md.create_loaders(keys).info.class_names == ["a", name]


def test_a_table_of_ids_alone_keeps_its_order(images):
    dataset = with_table(images, "id\n2\n0", "test", "test.csv", label_column=False)
    assert (dataset.info.ids, dataset.get_col_names()) == (["2.jpg", "0.jpg"], ["image"])
