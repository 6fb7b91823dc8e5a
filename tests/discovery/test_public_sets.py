import gzip
import shutil
import struct

import mindspore.dataset as ds
import numpy as np
import pytest
from scipy.io import savemat

import mindcv_data as md
from support.archives import archive
from support.data import rows, write_images, write_mnist

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
# ImageNet's first three validation images: their classes, usual labels and numbers in the devkit.
WNIDS, LABELS, DEVKIT_IDS = ["n01751748", "n09193705", "n02105855"], [65, 970, 230], [490, 361, 171]
VAL = [f"ILSVRC2012_val_{number:08}" for number in (1, 2, 3)]


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def labelled(root, split, **options):
    info = md.create_dataset("", root, split, False, **options).info
    return dict(zip(info.ids, info.labels.tolist(), strict=True))


def write_val_labels(root, form):
    if form == "kaggle":
        lines = [f"{name},{wnid} 1 2 3 4 " for name, wnid in zip(VAL, WNIDS, strict=True)]
        write(root / "LOC_val_solution.csv", ["ImageId,PredictionString", *lines[::-1]])
    elif form == "list":
        write(root / "val.txt", [f"{name}.JPEG {label}" for name, label in zip(VAL, LABELS, strict=True)])
    else:
        devkit = root / "ILSVRC2012_devkit_t12"
        write(devkit / "data/ILSVRC2012_validation_ground_truth.txt", DEVKIT_IDS)
        synsets = np.array([*zip(DEVKIT_IDS, WNIDS, strict=True)], [("ILSVRC2012_ID", object), ("WNID", object)])
        savemat(devkit / "data/meta.mat", {"synsets": synsets[:, None]})
        if form == "packed devkit":
            archive(devkit, root / f"{devkit.name}.tar.gz", f"{devkit.name}/")
            shutil.rmtree(devkit)


@pytest.mark.parametrize("form", ["kaggle", "list", "devkit", "packed devkit"])
@pytest.mark.parametrize("place", ["val", "ILSVRC/Data/CLS-LOC/val", "ILSVRC2012_img_val.tar"])
def test_imagenets_flat_val(tmp_path, form, place):
    root, files = tmp_path / "imagenet", write_images(tmp_path / "files", *(f"{name}.JPEG" for name in VAL))
    (archive if place.endswith(".tar") else shutil.copytree)(files, root / place)
    with pytest.raises(md.DatasetNotFoundError, match="LOC_val_solution"):
        labelled(root, "val")
    write_val_labels(root, form)
    expected = {f"{name}.JPEG": label for name, label in zip(VAL, LABELS, strict=True)}
    assert labelled(root, "val") == labelled(root / place, "") == expected


@pytest.mark.parametrize("nested", [False, True])
def test_imagenets_tars(tmp_path, nested):
    root, files = tmp_path / "imagenet", write_images(tmp_path / "files", *(f"{w}/{w}_1.JPEG" for w in WNIDS))
    for wnid in WNIDS:
        archive(files / wnid, root / f"train/{wnid}.tar")
    if nested:
        archive(root / "train", root / "ILSVRC2012_img_train.tar")
        shutil.rmtree(root / "train")
    archive(write_images(tmp_path / "val", *(f"{name}.JPEG" for name in VAL)), root / "ILSVRC2012_img_val.tar")
    write_val_labels(root, "devkit")
    train = md.create_dataset("imagenet", root, shuffle=False)
    expected = [((files / f"{w}/{w}_1.JPEG").read_bytes(), label) for label, w in enumerate(sorted(WNIDS))]
    assert [(image.tobytes(), label) for image, label in rows(train)] == expected
    assert train.info.ids == [f"{w}/{w}_1.JPEG" for w in sorted(WNIDS)]
    assert list(labelled(root, "val").values()) == [0, 2, 1]
    assert rows(md.create_loaders({"data_dir": str(root), "batch_size": 3}).val)[0][1].tolist() == [0, 2, 1]


def test_tiny_imagenet(tmp_path):
    root = tmp_path / "data/tiny-imagenet-200"
    write_images(root, *(f"train/{w}/images/{w}_0.JPEG" for w in WNIDS), "val/images/val_0.JPEG", "test/images/t.JPEG")
    write(root / f"train/{WNIDS[0]}/{WNIDS[0]}_boxes.txt", ["x\t0\t0\t9\t9"])
    write(root / "val/val_annotations.txt", [f"val_0.JPEG\t{WNIDS[1]}\t0\t32\t44\t62"])
    for top in (root, root.parent, archive(root.parent, tmp_path / "tiny.zip")):
        assert (list(labelled(top, "train").values()), labelled(top, "val")) == ([0, 1, 2], {"val_0.JPEG": 2})
        with pytest.raises(md.ConfigError, match="labels=False"):
            labelled(top, "test")
        assert md.create_dataset("", top, "test", labels=False).info.ids == ["images/t.JPEG"]
    assert labelled(root / "val", "") == {"val_0.JPEG": 2}


def test_cub(tmp_path):
    paths = ["001.Auk/a.jpg", "002.Jay/b.jpg", "002.Jay/c.jpg"]
    root = tmp_path / "data/CUB_200_2011"
    write_images(root / "images", *paths)
    write(root / "images.txt", [f"{number} {path}" for number, path in enumerate(paths, 1)])
    write(root / "image_class_labels.txt", ["3 2", "2 2", "1 1"])
    write(root / "train_test_split.txt", ["1 1", "2 0", "3 1"])
    for top in (root, root.parent):
        assert (labelled(top, "train"), labelled(top, "test")) == ({paths[0]: 0, paths[2]: 1}, {paths[1]: 1})
    write(root / "train_test_split.txt", ["1 1", "2 0"])
    with pytest.raises(md.CorruptDataError, match=r"images\.txt, line 3"):
        labelled(root, "train")


def test_food_101(tmp_path):
    root = write_images(tmp_path / "food-101", "images/pie/1.jpg", "images/pie/2.jpg", "images/soup/3.jpg")
    write(root / "meta/train.txt", ["pie/1", "soup/3"])
    write(root / "meta/test.txt", ["pie/2"])
    assert (labelled(root, "train"), labelled(root, "val")) == ({"pie/1.jpg": 0, "soup/3.jpg": 1}, {"pie/2.jpg": 0})
    assert labelled(root, "") == labelled(root / "images", "")
    assert labelled(write_images(root, "train/own/9.jpg"), "train") == {"own/9.jpg": 0}


@pytest.mark.parametrize(
    ("part", "first", "names"), [("letters", 1, "AZ"), ("balanced", 0, "0t"), ("byclass", 0, "0z")]
)
def test_emnist(tmp_path, part, first, names):
    last, folder = {"letters": 26, "balanced": 46, "byclass": 61}[part], tmp_path / "EMNIST/raw"
    folder.mkdir(parents=True)
    images = np.random.default_rng(0).integers(0, 256, (2, 28, 28), np.uint8)
    (folder / f"emnist-{part}-test-images-idx3-ubyte").write_bytes(
        struct.pack(">4I", 2051, 2, 28, 28) + images.tobytes()
    )
    (folder / f"emnist-{part}-test-labels-idx1-ubyte").write_bytes(struct.pack(">2I2B", 2049, 2, first, last))
    theirs = rows(ds.EMnistDataset(str(folder), part, "test", shuffle=False))
    for path in list(folder.iterdir()):
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    dataset = md.create_dataset(f"EMNIST-{part}", tmp_path, "test", False)
    for (image, label), (stored, number) in zip(rows(dataset), theirs, strict=True):
        assert (image[..., 0].tolist(), label) == (stored[..., 0].T.tolist(), number - first)
    assert [dataset.info.class_names[label] for label in dataset.info.labels] == list(names)
    with pytest.raises(md.ConfigError, match=f"emnist_{part}"):
        md.create_dataset("emnist", tmp_path)


def test_kmnist(tmp_path):
    images, labels = write_mnist(tmp_path / "KMNIST/raw", suffix=".gz")["test"]
    dataset = md.create_dataset("kmnist", tmp_path, "val", False)
    np.testing.assert_array_equal([row[0] for row in rows(dataset)], images)
    assert (dataset.info.labels.tolist(), dataset.info.class_names[:2]) == (labels.tolist(), ["o", "ki"])
    assert md.create_dataset("kmnist", tmp_path, labels=False).get_col_names() == ["image"]
    assert labelled(write_images(tmp_path / "drawn", "train/a/1.png"), "train") == {"a/1.png": 0}
    assert len(md.create_dataset("kmnist", tmp_path / "drawn")) == 1
