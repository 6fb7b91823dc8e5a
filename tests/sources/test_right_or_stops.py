"""Data as people have it, which was once read wrongly or refused."""

import errno
import fcntl
import json
import os
import shutil
import struct
import zipfile
import zlib
from pathlib import Path

import inflate64
import mindspore.dataset as ds
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mindcv_data as md
from support.containers import write_mindrecord, write_parquet, write_tar, write_webdataset
from support.data import FIXTURES, encode, picture, rows, shared, write_folder, write_images, write_mnist

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
PNG = [encode(picture(number, 8, 8), "PNG").tobytes() for number in range(6)]


def opened(root, split="", **options):
    return md.create_dataset("", root, split, False, **options)


def by_folder(dataset):
    return {name.split("/")[0]: label for name, label in zip(dataset.info.ids, dataset.info.labels, strict=True)}


def labels(root, split="", **options):
    return opened(root, split, **options).info.labels.tolist()


def state_of(dataset):
    return md.create_loader(dataset, 1, transform=[]).state_dict()


def load(state, dataset):
    md.create_loader(dataset, 1, transform=[]).load_state_dict(state)


def test_numeric_folders_are_sorted_with_a_training_split_and_else_stop(tmp_path):
    write_folder(tmp_path / "set", ["train"], [str(number) for number in range(11)], 1)
    root = write_folder(tmp_path / "set", ["val"], ["2", "10"], 1)
    assert by_folder(opened(root, "val")) == {"10": 2, "2": 3}
    for split in ("train", "val"):
        dataset = opened(root, split, class_map="numeric")
        assert all(int(name) == label for name, label in by_folder(dataset).items())
        assert dataset.num_classes() == 11
    alone = shutil.copytree(root / "train", tmp_path / "v2")
    with pytest.raises(md.ConfigError, match="'10' would have the label 2"):
        opened(alone)
    assert by_folder(opened(alone, class_map="sorted"))["10"] == 2
    with pytest.raises(md.ConfigError, match="'x'"):
        opened(write_images(root, "val/x/1.jpg"), "val", class_map="numeric")


@pytest.mark.parametrize("word", ["numeric", "imagenet1k"])
def test_a_file_comes_before_the_word(tmp_path, word):
    Path(word).write_text("1\n0\n")
    assert by_folder(opened(write_folder(tmp_path, ["train"], "01", 1), "train", class_map=word)) == {"0": 1, "1": 0}


def test_part_of_imagenet(tmp_path):
    root = write_images(tmp_path / "imagenet-a", "n01498041/1.jpg", "n15075141/1.jpg")
    with pytest.raises(md.ConfigError, match="class_map='imagenet1k'"):
        opened(root)
    assert (labels(root, class_map="imagenet1k"), labels(root, class_map="sorted")) == ([6, 999], [0, 1])
    for split in ("train", "val"):
        shutil.copytree(root, tmp_path / "subset" / split)
        assert labels(tmp_path / "subset", split) == [0, 1]


@pytest.mark.parametrize(
    ("files", "sign"),
    [
        (["images/1.jpg", "meta/a.txt"], "'images', 'meta'"),
        (["unknown/1.jpg"], "'unknown'"),
        (["unpacked/ILSVRC2012_val_00000001.JPEG"], "'unpacked'"),
        (["train/1.jpg", "test/1.jpg", "extra/1.jpg"], "'test', 'train'"),
        (["cat/1.jpg", "dog/1.jpg", "boxes/1.xml"], "'boxes' holds files but no image"),
        (["empty/.keep", "pets/cat/1.jpg", "pets/dog/1.jpg"], "'pets' holds every image"),
        ([f"{top}/{inner}/1.jpg" for top in ("art", "photo") for inner in ("cat", "dog")], "same folders"),
        (["Cat/1.jpg", "cat/1.jpg"], "only in case"),
        (["cat/1.jpg", *(f"{number}.jpg" for number in range(4))], "4 images outside any class"),
        (["cat/1.jpg", "ant.zip"], "may be classes"),
    ],
)
def test_folders_that_may_not_be_the_classes_stop(tmp_path, files, sign):
    root = write_images(tmp_path / "set", *files)
    with pytest.raises(md.ConfigError, match=sign):
        opened(root)
    folders = sorted({name.split("/")[0] for name in files if "/" in name})
    assert opened(root, class_map="sorted").info.class_names == folders


@pytest.mark.parametrize(
    "classes",
    [
        ["0", "1", "2"],
        ["08", "09", "10"],
        ["bus", "train"],
        ["A", "a"],
        ["a/images", "b/images"],
        ["cat"],
        [f"id{n}" for n in range(50)],
    ],
)
def test_a_clean_set_is_quiet(tmp_path, classes):
    assert len(opened(write_folder(tmp_path, ["set"], classes, 1) / "set")) == len(classes)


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
    assert (labels(root, train), labels(root, test)) == ([0, 1, 2], [1, 2])
    if train != "fit":
        assert labels(root / test) == [1, 2]
    if "/" not in train and train != "fit":
        assert (labels(root, "train"), labels(root, "test")) == ([0, 1, 2], [1, 2])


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
        md.pack_dataset(opened(train), root / "train")
    assert labels(root, "val") == [1, 2]


def test_trains_labels_never_move_and_unnamed_splits_that_differ_stop(tmp_path):
    root = write_folder(write_folder(tmp_path / "a", ["seg_train"], "bc", 1), ["seg_test"], "abc", 1)
    assert labels(root, "seg_train") == [0, 1]
    with pytest.raises(md.ConfigError, match="class 'a'"):
        opened(root, "seg_test")
    root = write_folder(write_folder(tmp_path / "b", ["fit"], "ac", 1), ["check"], "bc", 1)
    with pytest.raises(md.ConfigError, match="none is plainly the training split"):
        opened(root, "fit")


def test_each_parquet_split_with_its_own_class_label(tmp_path):
    write_parquet(tmp_path, "train", ["1.png"] * 3, PNG[:3], [0, 1, 2], class_names=["a", "b", "c"])
    write_parquet(tmp_path, "test", ["1.png"] * 2, PNG[:2], [0, 1], class_names=["b", "c"])
    assert labels(tmp_path, "test") == [1, 2]


def test_the_only_class_label_comes_before_a_float_y(tmp_path):
    features = {"info": {"features": {"kind": {"_type": "ClassLabel", "names": ["a", "b"]}}}}
    table = pa.table(
        {"image": PNG[:2], "y": [0.5, 1.5], "kind": [1, 0]}, metadata={"huggingface": json.dumps(features)}
    )
    pq.write_table(table, tmp_path / "train.parquet")
    assert labels(tmp_path, "train") == [1, 0]


@pytest.fixture
def images(tmp_path):
    return write_images(tmp_path / "set", *(f"images/{number}.jpg" for number in range(3)))


def with_table(root, text, split="train", name="labels.csv", **options):
    (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return opened(root, split, labels=name, **options)


def test_a_file_in_two_splits_of_a_table_stops_unless_each_has_its_own(images, tmp_path):
    text = "id,label,split\n0,a,train\n1,b,train\n0.jpg,a,val"
    for split in ("train", "val"):
        with pytest.raises(md.ConfigError, match=r"line 2 and .*line 4"):
            with_table(images, text, split)
    assert len(with_table(write_images(tmp_path / "apart", "train/0.jpg", "train/1.jpg", "val/0.jpg"), text)) == 2


def test_fastais_table_gives_both_splits_and_a_frame_must_choose(images):
    text = "path,label,is_valid\n0.jpg,a,False\n1.jpg,b,True\n2.jpg,b,False"
    assert [with_table(images, text, split, "train.csv").info.ids for split in ("train", "val")] == [
        ["0.jpg", "2.jpg"],
        ["1.jpg"],
    ]
    frame = pd.read_csv(images / "train.csv")
    with pytest.raises(md.ConfigError, match="Pass one as split"):
        md.from_samples(frame, root=images)
    assert md.from_samples(frame, root=images, split="val").info.labels.tolist() == [1]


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


def test_a_workbook_with_a_sheet_for_each_split(images):
    with pd.ExcelWriter(images / "labels.xlsx") as book:
        pd.DataFrame({"id": [0, 2], "label": ["a", "b"]}).to_excel(book, sheet_name="Train", startrow=2)
        pd.DataFrame({"id": [1], "label": ["b"]}).to_excel(book, sheet_name="Val")
        pd.DataFrame({"notes": ["hello"]}).to_excel(book, sheet_name="About")
    assert [labels(images, split, labels="labels.xlsx") for split in ("train", "val")] == [[0, 1], [1]]


def save_parquet(path, *numbers):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"image": [PNG[number] for number in numbers], "label": numbers}), path)


def test_further_parts_of_a_split_are_read_or_stop(tmp_path):
    save_parquet(tmp_path / "train.parquet", 0)
    earlier = state_of(opened(tmp_path, "train"))
    save_parquet(tmp_path / "train_part2.parquet", 1)
    assert labels(tmp_path, "train") == [0, 1]
    with pytest.raises(md.ConfigError, match=r"further parts.*a pattern as split"):
        load(earlier, opened(tmp_path, "train"))
    load(earlier, opened(tmp_path, "train.parquet"))
    save_parquet(tmp_path / "train_clean.parquet", 2)
    with pytest.raises(md.DatasetNotFoundError, match="could mean"):
        opened(tmp_path, "train")


def test_a_card_names_the_splits(tmp_path):
    for number, name in enumerate(["a/deep/one.parquet", "a/deep/two.parquet", "b.parquet"]):
        save_parquet(tmp_path / "set" / name, number)
    card = "configs:\n- data_files:\n  - {split: train, path: 'a/**'}\n  - {split: test, path: b.parquet}"
    (tmp_path / "set/README.md").write_text(f"---\n{card}\n---\n# Pets")
    assert [labels(tmp_path / "set", split) for split in ("train", "test")] == [[0, 1], [2]]


def test_mindspores_converted_cifar(tmp_path):
    for suffix, classes in (("", [0, 1, 2]), ("_test", [2])):
        written = write_mindrecord(
            tmp_path / "written", "x", ["a.png"] * len(classes), PNG[: len(classes)], classes, files=1
        )
        for end in ("", ".db"):
            os.renames(written / f"x.mindrecord{end}", tmp_path / f"set/x.mindrecord{suffix}{end}")
    assert [labels(tmp_path / "set", split) for split in ("train", "test")] == [[0, 1, 2], [2]]
    with pytest.raises(md.DatasetNotFoundError, match="could mean"):
        opened(tmp_path / "set")


def test_packed_shards_without_their_sidecar_take_no_class_map(tmp_path):
    md.pack_dataset(opened(write_folder(tmp_path, count=1), "train"), tmp_path / "packed/train")
    (tmp_path / "packed/train/mindcv_data.json").unlink()
    with pytest.raises(md.ConfigError, match=r"mindcv_data\.json cannot be read"):
        opened(tmp_path / "packed", "train", class_map=["c", "b", "a"])


def test_kmnists_folder_is_no_other_set(tmp_path):
    write_mnist(tmp_path / "KMNIST/raw")
    for root in ("KMNIST", "KMNIST/raw"):
        with pytest.raises(md.DatasetNotFoundError, match="kmnist's"):
            md.create_dataset("fashion_mnist", tmp_path / root)


def write_zip(path, members):
    """Each member is its stored name, its extra field, and the method that compresses it."""
    body = directory = b""
    for name, extra, method in members:
        data = PNG[0]
        if method:
            deflater = inflate64.Deflater()
            data = deflater.deflate(data) + deflater.flush()
        shared_fields = struct.pack(
            "<5H3I2H", 20, 0, method, 0, 33, zlib.crc32(PNG[0]), len(data), len(PNG[0]), len(name), len(extra)
        )
        directory += b"PK\1\2\24\0" + shared_fields + struct.pack("<3H2I", 0, 0, 0, 0, len(body)) + name + extra
        body += b"PK\3\4" + shared_fields + name + extra + data
    end = struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, len(members), len(members), len(directory), len(body), 0)
    path.write_bytes(body + directory + end)
    assert len(zipfile.ZipFile(path).namelist()) == len(members)
    return path


def test_a_zip_from_chinese_windows(tmp_path):
    classes = ["山水", "運動", "運河"]
    names = [f"train/{name}/1.png" for name in classes]

    def unicode_path(name):
        field = struct.pack("<BI", 1, zlib.crc32(name.encode("gbk"))) + name.encode()
        return struct.pack("<HH", 0x7075, len(field)) + field

    stated = write_zip(tmp_path / "a.zip", [(name.encode("gbk"), unicode_path(name), 0) for name in names])
    bare = write_zip(tmp_path / "b.zip", [(name.encode("gbk"), b"", 0) for name in names])
    with pytest.raises(md.ConfigError, match="encoding='gbk'"):
        opened(bare, "train")
    assert opened(stated, "train").info.class_names == opened(bare, "train", encoding="gbk").info.class_names == classes


def test_deflate64(tmp_path):
    assert (
        rows(opened(write_zip(tmp_path / "a.zip", [(b"train/cat/1.png", b"", 9)]), "train"))[0][0].tobytes() == PNG[0]
    )


def test_img2datasets_tars_come_before_their_facts_and_two_formats_stop(tmp_path):
    write_tar(tmp_path / "00000.tar", [("0.png", PNG[0]), ("0.cls", b"4")])
    pq.write_table(pa.table({"url": ["u"], "key": ["0"]}), tmp_path / "00000.parquet")
    assert labels(tmp_path, "train") == [4]
    save_parquet(tmp_path / "00000.parquet", 5)
    with pytest.raises(md.ConfigError, match="Choose one with format"):
        opened(tmp_path, "train")
    assert [labels(tmp_path, "train", format=name) for name in ("webdataset", "parquet")] == [[4], [5]]


def test_images_of_every_type_are_read_or_stop(tmp_path):
    root = write_images(tmp_path / "set", "a/1.jpg")
    earlier = state_of(opened(root))
    for name, kind in {"2.avif": "AVIF", "3.jp2": "JPEG2000", "4": "JPEG", "5.2020.01": "PNG"}.items():
        (root / "a" / name).write_bytes(encode(picture(), kind))
    (root / "a/README").write_text("hello")
    assert [image.shape for image, _ in rows(opened(root, decode=True))][1:] == [(48, 64, 3)] * 4
    with pytest.raises(md.ConfigError, match=r"extensions=\['\.jpg'\]"):
        load(earlier, opened(root))
    write_images(root, "a/6.HEIC")
    with pytest.raises(md.ConfigError, match=r"6\.HEIC.*extensions="):
        opened(root)
    load(earlier, opened(root, extensions=[".jpg"]))


@pytest.mark.parametrize("keys", [["a", "a.flip"], [".cache/a", ".cache/b"], ["a.v1", "a.v2"]])
def test_webdataset_keys(tmp_path, keys):
    members = [pair for n, key in enumerate(keys) for pair in ((f"{key}.png", PNG[n]), (f"{key}.cls", b"%d" % n))]
    write_tar(tmp_path / "train-000.tar", members)
    assert [(image.tobytes(), label) for image, label in rows(opened(tmp_path, "train"))] == [(PNG[0], 0), (PNG[1], 1)]


@pytest.mark.parametrize("names", [["shard-000", "shard-001"], ["00000", "00001"], ["shard-000"]])
def test_tars_of_class_folders_are_not_taken_for_classes(tmp_path, names):
    for number, name in enumerate(names):
        write_tar(tmp_path / f"train/{name}.tar", [(f"class{number}/1.png", PNG[0]), ("dog/1.png", PNG[1])])
    with pytest.raises(md.DataError, match=r"parts of one set|too high"):
        opened(tmp_path, "train")


def test_a_presigned_url_with_an_encoded_name(tmp_path, serve):
    write_tar(tmp_path / "set/my 猫-000.tar", [("0.png", PNG[0]), ("0.cls", b"4")])
    server = serve(tmp_path / "set")
    server.refuses_head = True
    assert rows(opened(f"{server.url}/my%20%E7%8C%AB-000.tar?Signature=a%2Bb", "train"))[0][1] == 4


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks(tmp_path, serve, monkeypatch, code):
    def flock(*arguments):
        raise OSError(code, os.strerror(code))

    root = write_webdataset(tmp_path / "set", "train", ["0.png"], PNG[:1], [3], files=1)
    monkeypatch.setattr(fcntl, "flock", flock)
    assert labels(root, "train") == [3]
    with pytest.raises(md.DownloadError, match=r"no file locks.*cache_dir"):
        opened(f"{serve(root).url}/train-0000.tar", "train")


@pytest.mark.parametrize("members", [["train/a/0.bmp"], ["0.bmp", "0.cls"]], ids=["archive", "webdataset"])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_tar_that_is_replaced_by_its_like_stops(tmp_path, members, in_place):
    def write(path, seed):
        write_tar(path, zip(members, [encode(picture(seed), "BMP").tobytes(), b"1"], strict=False))
        os.utime(path, (0, 0))

    write(path := tmp_path / "train.tar", 0)
    loader = md.create_loader(opened(path, "train"), 1, transform=[])
    rows(loader)
    path.chmod(0o600)
    rows(loader)
    write(path if in_place else tmp_path / "new", 1)
    if not in_place:
        os.replace(tmp_path / "new", path)
    with pytest.raises(md.CorruptDataError, match="changed"):
        rows(loader)


def test_a_state_knows_parquets_images(tmp_path):
    def written(name, seed):
        images = [encode(picture(seed + number), "BMP").tobytes() for number in range(4)]
        options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        return opened(write_parquet(tmp_path / name, "train", list("abcd"), images, range(4), **options), "train")

    load(state_of(written("a", 0)), written("b", 0))
    with pytest.raises(md.ConfigError, match="images_fingerprint"):
        load(state_of(written("a", 0)), written("c", 9))


def test_a_huge_file_is_refused_by_name(tmp_path):
    os.truncate(write_images(tmp_path, "a/1.jpg") / "a/1.jpg", 2**33)
    with pytest.raises(md.CorruptDataError, match=r"1\.jpg.*limit of 1 GiB"):
        rows(md.create_loader(opened(tmp_path), 1, transform=md.create_transforms()))


RELEASED = json.loads((FIXTURES / "states_v1/states.json").read_text())


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_state_goes_on_with_the_same_labels(name):
    """Where the data is now read otherwise, the error names the argument that reads it as the release did."""
    case = RELEASED[name]
    arguments = {"root": FIXTURES / "states_v1" / name, **case["arguments"]}
    for argument, value in case["now"].items():
        with pytest.raises(md.ConfigError, match=argument):
            load(case["state"], md.create_dataset(**arguments))
        arguments[argument] = value
    loader = md.create_loader(md.create_dataset(**arguments), 1, transform=[])
    loader.load_state_dict(case["state"])
    assert [label.tolist() for _, label in rows(loader)] == case["rest"]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "half_missing.jpg"])
def test_mindspore_never_decodes_a_file_that_lacks_pixels(tmp_path, kind):
    if "." in kind:
        data = (shared("tricky_images") / kind).read_bytes()
    else:
        data = encode(picture(0, 96, 96), kind).tobytes()
        data = data[: len(data) // 2] + data[-12 if kind == "PNG" else -2 :]
    (write_images(tmp_path / "set", "a/1.jpg") / "a/2.jpg").write_bytes(data)
    dataset = opened(tmp_path / "set", decode=True)
    assert type(dataset) is not ds.ImageFolderDataset
    with pytest.raises(RuntimeError, match=r"a/2\.jpg"):
        rows(dataset)


@pytest.mark.filterwarnings("default::mindcv_data.DataWarning")
@pytest.mark.parametrize("status", [403, 404])
def test_a_forbidden_split_is_not_passed_over_in_silence(tmp_path, serve, recwarn, status):
    md.pack_dataset(md.create_dataset(root=write_folder(tmp_path / "pets", count=1)), tmp_path / "packed/train")
    server = serve(tmp_path / "packed")
    server.missing = status
    config = {"data_dir": server.url, "batch_size": 1}
    assert md.create_loaders(config).val is None
    md.create_loaders(config | {"val_split": None, "test_split": None})
    said = [str(warning.message) for warning in recwarn if warning.category is md.DataWarning]
    assert ["without val and test" in text and "HTTP 403" in text for text in said] == [True] * (status == 403)


def test_a_split_as_people_type_it(tmp_path):
    write_images(tmp_path, *(f"{number}.jpg" for number in range(4)))

    def training_ids(*splits):
        lines = [f"{number}.jpg,{number % 2},{split}\n" for number, split in enumerate(splits)]
        (tmp_path / "labels.csv").write_text("file,label,split\n" + "".join(lines))
        return list(md.create_dataset(root=tmp_path, labels="labels.csv").info.ids)

    full_width = "".join(chr(ord(letter) + 0xFEE0) for letter in "train")
    assert training_ids("Train.", full_width, "val", "unused") == ["0.jpg", "1.jpg"]
    with pytest.raises(md.ConfigError, match="'trian', which looks like 'train'"):
        training_ids("train", "trian", "val", "val")
