import os
import unicodedata

import mindspore.dataset as ds
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import mindcv_data as md
from mindcv_data.columns.class_map import ClassMap
from support.data import assert_same, column, encode, picture, rows, shared, write_folder, write_images
from support.opening import in_order, load_state, state_of


def labels(root, split="train", **options):
    """The labels in order, once MindSpore's iterator and our loader have agreed on every row."""
    dataset = md.create_dataset("", root, split, False, **options)
    ours = [(image[0], label[0]) for image, label in rows(md.create_loader(dataset, 1, transform=[]))]
    assert_same(rows(dataset), ours)
    return [int(label) for _, label in ours]


def test_a_clean_folder_is_native_and_numbered_alike(tmp_path):
    write_images(tmp_path / "train", "b/10.jpg", "b/9.JPG", "B/x.png", "é/é.jpg", "é/z.jpg", "10/a.jpg", "9/a.jpeg")
    dataset = md.create_dataset("pets", tmp_path, shuffle=False)
    assert isinstance(dataset, ds.ImageFolderDataset)
    assert_same(rows(dataset), rows(ds.ImageFolderDataset(str(tmp_path / "train"), shuffle=False)))
    assert labels(tmp_path) == [0, 1, 2, 3, 3, 4, 4]
    assert (dataset.info.class_names, dataset.info.image_shape) == (["10", "9", "B", "b", "é"], None)


def test_home_is_expanded(tmp_path):
    write_folder(tmp_path / "home/pets")
    assert len(md.create_dataset(root="~/pets")) == 12


def test_junk_is_skipped_and_nesting_and_links_are_followed(tmp_path):
    train = write_images(tmp_path / "train", "a/1.jpg", "a/deep/er/2.JPEG", "b/3.png")
    write_images(
        train, "a/._1.jpg", "__MACOSX/a/1.jpg", ".ipynb_checkpoints/1.jpg", "b/@eaDir/3.png/t.jpg", "b/.x/1.jpg"
    )
    for name in ("a/.DS_Store", "a/Thumbs.db", "b/desktop.ini", "b/notes.txt", "README"):
        (train / name).write_text("junk")
    write_images(tmp_path / "elsewhere", "4.jpg")
    os.symlink(tmp_path / "elsewhere", train / "c")
    os.symlink(tmp_path / "elsewhere/4.jpg", train / "b/5.jpg")
    for link, target in (("a/up", ".."), ("a/deep/back", ".."), ("again", "."), ("b/self", "self")):
        os.symlink(target, train / link)
    assert labels(tmp_path) == [0, 0, 1, 1, 2]


def test_text_files_alone_keep_the_native_reader(tmp_path):
    write_folder(tmp_path, count=1)
    (tmp_path / "train/a/0.txt").write_text("a caption")
    assert isinstance(md.create_dataset(root=tmp_path), ds.ImageFolderDataset)
    assert labels(tmp_path) == [0, 1, 2]


def test_a_cover_image_beside_the_classes_is_mentioned(tmp_path):
    write_images(tmp_path / "train", "a/1.jpg", "b/1.jpg", "cover.jpg")
    with pytest.warns(md.DataWarning, match=r"cover\.jpg"):
        assert labels(tmp_path) == [0, 1]


def test_splits_share_one_class_map(tmp_path):
    composed, decomposed = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
    write_images(
        tmp_path, "train/b/1.jpg", f"train/{composed}/1.jpg", "train/d/1.jpg", f"val/{decomposed}/1.jpg", "val/d/1.jpg"
    )
    (tmp_path / "train/a").mkdir()
    (tmp_path / "val/empty and unknown").mkdir()
    assert labels(tmp_path) == [1, 2, 3]
    assert labels(tmp_path, "val") == labels(tmp_path / "val", "") == [2, 3]
    assert md.create_dataset(root=tmp_path, split="val").num_classes() == 4


def test_a_class_that_train_lacks_is_named(tmp_path):
    write_images(tmp_path, "train/a/1.jpg", "train/b/1.jpg", "val/zebra/1.jpg")
    with pytest.raises(md.ConfigError, match="'zebra'"):
        md.create_dataset(root=tmp_path, split="val")


@pytest.mark.parametrize(
    ("class_map", "expected"),
    [
        (["c", "x", "a", "b"], [2, 3, 0]),
        ({"a": 5, "b": 0, "c": 0}, [5, 0, 0]),
        (b"\xef\xbb\xbfc \r\n\r\nb\r\na", [2, 1, 0]),
    ],
)
def test_class_map(tmp_path, class_map, expected):
    write_folder(tmp_path, count=1)
    if isinstance(class_map, bytes):
        (tmp_path / "classes.txt").write_bytes(class_map)
        class_map = tmp_path / "classes.txt"
    assert labels(tmp_path, class_map=class_map) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a\nb\n", "'c'"), (b"a\nb\nc\na", "more than once"), ("a\nb\nc".encode("utf-16"), "UTF-8"), (b"", "no class")],
)
def test_bad_class_maps(tmp_path, content, message):
    (write_folder(tmp_path, count=1) / "classes.txt").write_bytes(content)
    with pytest.raises(md.ConfigError, match=message):
        md.create_dataset(root=tmp_path, class_map=tmp_path / "classes.txt")


@given(st.binary(max_size=40) | st.text(max_size=40).map(str.encode))
def test_any_class_file_gives_a_numbering_or_our_error(tmp_path, content):
    (tmp_path / "classes.txt").write_bytes(content)
    try:
        found = ClassMap.parse(tmp_path / "classes.txt")
    except md.ConfigError as error:
        assert "classes.txt" in str(error)
    else:
        assert [found.labels[name] for name in found.names] == list(range(len(found.labels)))


def test_native_keywords_keep_their_meaning(tmp_path):
    write_images(tmp_path / "train", "a/1.jpg", "a/2.PNG", "b/1.png", "c/1.jpg")
    assert labels(tmp_path, extensions=[".png"]) == [0, 1]
    assert labels(tmp_path, class_indexing={"c": 0, "a": 7}) == [7, 7, 0]
    assert column(md.create_dataset(root=tmp_path, sampler=ds.SequentialSampler(2))) == [1, 2]
    decoded = md.create_dataset(root=tmp_path, shuffle=False, decode=True)
    assert isinstance(decoded, ds.ImageFolderDataset)
    assert_same(
        [(row[0],) for row in rows(decoded)], [(row[0][0],) for row in rows(md.create_loader(decoded, 1, transform=[]))]
    )
    with pytest.raises(md.ConfigError, match="Did you mean 'extensions'"):
        md.create_dataset(root=tmp_path, extension=[".png"])


def test_decode_is_ours_where_the_native_one_is_wrong(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    (write_images(tmp_path, "a/2.jpg") / "a/1.jpg").write_bytes(encode(picture(0, 20, 30), exif=exif))
    assert rows(md.create_dataset("", tmp_path, "", False, decode=True))[0][0].shape == (30, 20, 3)


@pytest.mark.parametrize(("folder", "split"), [("Validation", "val"), ("val", "VALID"), ("Training", "train")])
def test_split_synonyms(tmp_path, folder, split):
    assert labels(write_folder(tmp_path, [folder], count=1), split) == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "root", "split", "message"),
    [
        ("", "pets", "valid", r"no split 'valid' in .*pets \(it has: test, train\)"),
        ("", "", "train", "one level too high"),
        ("", "pets/train", "train", "one level too low"),
        ("", "pets/train/a", "", "too low"),
        ("", "pets", "", "holds splits"),
        ("", "zipped", "train", "one level too high"),
        ("imagenet", "flat", "val", "is flat"),
        ("cifar1O", "absent", "train", "Did you mean 'cifar10'"),
        ("minst", "flat", "train", "Did you mean 'mnist'"),
    ],
)
def test_a_wrong_root_is_explained(tmp_path, name, root, split, message):
    top = tmp_path / "top"
    write_folder(top / "pets", ["train", "test"], count=1)
    write_images(top, "flat/val/1.JPEG", "zipped/train/train/a/1.jpg", "zipped/train/train/b/1.jpg")
    with pytest.raises(md.DatasetNotFoundError, match=message):
        md.create_dataset(name, top / root, split)


def test_a_folder_is_scanned_once(tmp_path, monkeypatch):
    dataset = md.create_dataset(root=write_folder(tmp_path))
    monkeypatch.setattr(os, "scandir", None)
    loader = md.create_loader(dataset, 5, transform=md.create_transforms(image_resize=16))
    assert (len(dataset), dataset.num_classes(), len(rows(loader)), loader.state_dict()["epoch"]) == (12, 3, 3, 1)


def test_a_hostile_file_name_stays_text(tmp_path):
    (write_images(tmp_path, "a/1.jpg") / "a/\x1b[2J\n.jpg").write_bytes(b"")
    with pytest.raises(md.CorruptDataError) as caught:
        rows(md.create_loader(md.create_dataset("", tmp_path, ""), 2, transform=md.create_transforms()))
    assert r"\x1b[2J\n.jpg" in str(caught.value)


@pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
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
        in_order(root)
    folders = sorted({name.split("/")[0] for name in files if "/" in name})
    assert in_order(root, class_map="sorted").info.class_names == folders


@pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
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
    assert len(in_order(write_folder(tmp_path, ["set"], classes, 1) / "set")) == len(classes)


@pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
def test_images_of_every_type_are_read_or_stop(tmp_path):
    root = write_images(tmp_path / "set", "a/1.jpg")
    earlier = state_of(in_order(root))
    for name, kind in {"2.avif": "AVIF", "3.jp2": "JPEG2000", "4": "JPEG", "5.2020.01": "PNG"}.items():
        (root / "a" / name).write_bytes(encode(picture(), kind))
    (root / "a/README").write_text("hello")
    assert [image.shape for image, _ in rows(in_order(root, decode=True))][1:] == [(48, 64, 3)] * 4
    with pytest.raises(md.ConfigError, match="data_fingerprint"):
        load_state(earlier, in_order(root))
    write_images(root, "a/6.HEIC")
    with pytest.raises(md.ConfigError, match=r"6\.HEIC.*extensions="):
        in_order(root)
    load_state(earlier, in_order(root, extensions=[".jpg"]))


@pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "half_missing.jpg"])
def test_mindspore_never_decodes_a_file_that_lacks_pixels(tmp_path, kind):
    if "." in kind:
        data = (shared("tricky_images") / kind).read_bytes()
    else:
        data = encode(picture(0, 96, 96), kind).tobytes()
        data = data[: len(data) // 2] + data[-12 if kind == "PNG" else -2 :]
    (write_images(tmp_path / "set", "a/1.jpg") / "a/2.jpg").write_bytes(data)
    dataset = in_order(tmp_path / "set", decode=True)
    assert not isinstance(dataset, ds.ImageFolderDataset)
    with pytest.raises(RuntimeError, match=r"a/2\.jpg"):
        rows(dataset)
