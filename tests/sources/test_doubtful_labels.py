import shutil
import warnings
from pathlib import Path

import mindspore.dataset as ds
import pytest

import mindcv_data as md
from support.data import encode, picture, rows, shared, write_folder, write_images


def opened(root, split="", **options):
    """The dataset, and what it warned of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dataset = md.create_dataset("", root, split, False, **options)
    return dataset, [str(warning.message) for warning in caught if warning.category is md.DataWarning]


def by_folder(dataset):
    return {name.split("/")[0]: label for name, label in zip(dataset.info.ids, dataset.info.labels, strict=True)}


def test_numeric_folders_keep_their_labels_and_warn(tmp_path):
    write_folder(tmp_path, ["train"], [str(number) for number in range(11)], 1)
    write_folder(tmp_path, ["val"], ["2", "3"], 1)
    dataset, [said] = opened(tmp_path, "train")
    assert by_folder(dataset)["10"] == 2
    assert "'10' has the label 2" in said and "class_map='numeric'" in said
    for split in ("train", "val"):
        dataset, said = opened(tmp_path, split, class_map="numeric")
        assert all(int(name) == label for name, label in by_folder(dataset).items())
        assert (said, dataset.num_classes()) == ([], 11)
    with pytest.raises(md.ConfigError, match="'x'"):
        opened(write_images(tmp_path, "val/x/1.jpg"), "val", class_map="numeric")


@pytest.mark.parametrize("word", ["numeric", "imagenet1k"])
def test_a_file_comes_before_the_word(tmp_path, word):
    Path(word).write_text("1\n0\n")
    assert by_folder(opened(write_folder(tmp_path, ["train"], "01", 1), "train", class_map=word)[0]) == {"0": 1, "1": 0}


def test_part_of_imagenet(tmp_path):
    root = write_images(tmp_path / "imagenet-a", "n01498041/1.jpg", "n15075141/1.jpg")
    dataset, [said] = opened(root)
    assert dataset.info.labels.tolist() == [0, 1] and "class_map='imagenet1k'" in said
    dataset, said = opened(root, class_map="imagenet1k")
    assert (dataset.info.labels.tolist(), dataset.num_classes(), said) == ([6, 999], 1000, [])
    for split in ("train", "val"):
        shutil.copytree(root, tmp_path / "subset" / split)
        assert opened(tmp_path / "subset", split)[1] == []


@pytest.mark.parametrize(
    ("files", "sign"),
    [
        (["images/a/1.jpg", "masks/a/1.png"], "'images'"),
        (["unknown/1.jpg"], "'unknown'"),
        (["train/1.jpg", "test/1.jpg", "extra/1.jpg"], "'test', 'train'"),
        (["cat/1.jpg", "dog/1.jpg", "boxes/1.xml"], "'boxes' holds files but no image"),
        ([f"{top}/{inner}/1.jpg" for top in ("art", "photo") for inner in ("cat", "dog")], "same folders (cat, dog)"),
        ([f"scan{number}/1.jpg" for number in range(50)], "single image"),
        (["Cat/1.jpg", "cat/1.jpg"], "only in case"),
    ],
)
def test_folders_that_are_no_classes_warn_once(tmp_path, files, sign):
    root = write_images(tmp_path / "set", *files)
    dataset, [said] = opened(root)
    assert sign in said
    assert dataset.info.class_names == sorted({name.split("/")[0] for name in files})
    assert opened(root, class_map=dataset.info.class_names)[1] == []


@pytest.mark.parametrize(
    "classes", [["0", "1", "2"], ["08", "09", "10"], ["bus", "train"], ["A", "a"], ["a/images", "b/images"], ["cat"]]
)
def test_a_clean_set_is_quiet(tmp_path, classes):
    assert opened(write_folder(tmp_path, ["set"], classes, 2) / "set")[1] == []


def test_avif_is_taken_in_without_changing_a_folder_that_opened(tmp_path):
    root = write_images(tmp_path / "set", "a/1.jpg")
    before = md.create_loader(opened(root)[0], 1, transform=[]).state_dict()
    (root / "a/2.avif").write_bytes(encode(picture(), "AVIF"))
    dataset, [said] = opened(root)
    assert md.create_loader(dataset, 1, transform=[]).state_dict() == before
    assert "extensions=['.avif', '.jpg']" in said
    assert len(opened(root, extensions=[".avif", ".jpg"])[0]) == 2
    (root / "a/1.jpg").unlink()
    dataset, said = opened(root, decode=True)
    assert (rows(dataset)[0][0].shape, said) == ((48, 64, 3), [])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "half_missing.jpg"])
def test_mindspore_never_decodes_a_file_that_lacks_pixels(tmp_path, kind):
    if "." in kind:
        data = (shared("tricky_images") / kind).read_bytes()
    else:
        data = encode(picture(0, 96, 96), kind).tobytes()
        data = data[: len(data) // 2] + data[-12 if kind == "PNG" else -2 :]
    (write_images(tmp_path / "set", "a/1.jpg") / "a/2.jpg").write_bytes(data)
    dataset = opened(tmp_path / "set", decode=True)[0]
    assert type(dataset) is not ds.ImageFolderDataset
    with pytest.raises(RuntimeError, match=r"a/2\.jpg"):
        rows(dataset)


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
