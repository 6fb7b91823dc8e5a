import os
import pickle

import mindspore.dataset as ds
import numpy as np
import pytest

import mindcv_data as md
from support.data import assert_same, column, numbered, rows, write_cifar, write_mnist


def fused_rows(dataset):
    return rows(md.create_loader(dataset, 100_000, transform=[]))[0]


def assert_holds(dataset, images, labels):
    found = rows(dataset)
    assert np.array_equal([row[0] for row in found], images)
    assert [row[-1] for row in found] == labels.tolist()
    assert_same([fused_rows(dataset)], [(images, labels.astype(np.int32))])


@pytest.mark.parametrize(("name", "kind"), [("MNIST", ds.MnistDataset), ("Fashion-MNIST", ds.FashionMnistDataset)])
@pytest.mark.parametrize("split", ["train", "Validation", "test", ""])
def test_mnist_is_native_and_agrees_with_our_source(tmp_path, name, kind, split):
    data = write_mnist(tmp_path)
    parts = {"train": ["train"], "": ["test", "train"]}.get(split, ["test"])
    dataset = md.create_dataset(name, tmp_path, split, False, num_parallel_workers=999)
    assert isinstance(dataset, kind)
    assert (dataset.num_classes(), dataset.info.image_shape) == (10, (28, 28, 1))
    assert_holds(dataset, *(np.concatenate([data[part][place] for part in parts]) for place in (0, 1)))


@pytest.mark.parametrize(
    ("name", "folder", "root", "options"),
    [
        ("mnist", "MNIST/raw", "", {}),
        ("mnist", "MNIST/raw", "MNIST", {}),
        ("fashion_mnist", "FashionMNIST/raw", "", {}),
        ("fashion_mnist", "fashion-mnist", "", {"suffix": ".gz"}),
        ("mnist", "", "", {"mark": "."}),
    ],
)
def test_existing_copies_of_mnist(tmp_path, name, folder, root, options):
    data = write_mnist(tmp_path / folder, **options)
    assert_holds(md.create_dataset(name, tmp_path / root, "train", False), *data["train"])


@pytest.mark.parametrize("extra", [{"suffix": ".gz"}, {"suffix": ".bak"}, {"mark": "."}])
def test_a_second_copy_does_not_double_the_set(tmp_path, extra):
    write_mnist(tmp_path, **extra)
    data = write_mnist(tmp_path)
    assert_holds(md.create_dataset("mnist", tmp_path, "train", False), *data["train"])


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("", lambda path: path.write_bytes(path.read_bytes()[:-5])),
        ("", lambda path: path.write_bytes(b"\0\0\x08\x01\0\0\0\x02\1\2")),
        ("", lambda path: path.unlink()),
        (".gz", lambda path: path.write_bytes(b"<html>403</html>")),
        (".gz", lambda path: path.write_bytes(path.read_bytes()[:-12])),
    ],
)
def test_a_damaged_mnist_file_is_named(tmp_path, suffix, damage):
    write_mnist(tmp_path, suffix=suffix)
    damage(tmp_path / f"train-labels-idx1-ubyte{suffix}")
    with pytest.raises(md.DataError, match="train-labels-idx1-ubyte"):
        md.create_dataset("mnist", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "kind"), [("cifar10", ds.Cifar10Dataset), ("CIFAR-100", ds.Cifar100Dataset)])
def test_cifar_of_the_official_size_is_native(tmp_path, name, kind):
    data = write_cifar(tmp_path, name.lower().replace("-", ""), 10_000)
    dataset = md.create_dataset(name, tmp_path, "val", False)
    assert isinstance(dataset, kind)
    assert_holds(dataset, *data["test"])


@pytest.mark.slow
def test_all_of_cifar10_is_joined_in_the_native_order(tmp_path):
    write_cifar(tmp_path, count=10_000)
    dataset = md.create_dataset("cifar10", tmp_path, "", num_samples=300)
    assert isinstance(dataset, ds.Cifar10Dataset)
    assert np.array_equal([row[0] for row in rows(dataset)], fused_rows(dataset)[0])


@pytest.mark.parametrize("protocol", [None, 2, 4, 5])
@pytest.mark.parametrize(("name", "stem"), [("cifar10", "cifar-10-batches-"), ("cifar100", "cifar-100-")])
def test_small_and_python_cifar(tmp_path, name, stem, protocol):
    version = {"cifar10": ("bin", "py"), "cifar100": ("binary", "python")}[name][protocol is not None]
    data = write_cifar(tmp_path / (stem + version), name, protocol=protocol)
    for root in (tmp_path, tmp_path / (stem + version)):
        dataset = md.create_dataset(name, root, "train", False)
        assert_holds(dataset, *data["train"])
    assert dataset.num_classes() == int(name[5:])
    assert md.create_loader(dataset, 2, transform=[]).get_col_names() == ["image", "label"]


def test_a_python_2_pickle(tmp_path):
    pixels = bytes(range(256)) * 12
    (tmp_path / "test_batch").write_bytes(
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x01M\x00"
        b"\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T\x00"
        b"\x0c\x00\x00" + pixels + b"tbU\x06labels](K\x07eu."
    )
    expected = pickle.loads((tmp_path / "test_batch").read_bytes(), encoding="bytes")[b"data"]
    images = expected.reshape(1, 3, 32, 32).transpose(0, 2, 3, 1)
    assert_holds(md.create_dataset("cifar10", tmp_path, "test"), images, np.array([7]))


def test_a_pickle_cannot_run_code_or_hold_objects(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content in (MakesAFolder(), np.array([None])):
        (tmp_path / "test_batch").write_bytes(pickle.dumps({"data": content}))
        with pytest.raises(md.CorruptDataError, match="test_batch"):
            md.create_dataset("cifar10", tmp_path, "test")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-1])])
def test_a_damaged_cifar_file_is_named(tmp_path, damage):
    write_cifar(tmp_path)
    damage(tmp_path / "data_batch_3.bin")
    with pytest.raises(md.DataError, match="data_batch_3"):
        md.create_dataset("cifar10", tmp_path)


def test_num_samples_is_a_fixed_subset_for_each_shard():
    shards = [numbered(50, num_samples=10, num_shards=2, shard_id=rank) for rank in range(2)]
    first = [label for shard in shards for label in column(shard)]
    for shard in shards:
        shard.set_epoch(1)
    second = [label for shard in shards for label in column(shard)]
    assert len(set(first)) == len(first) == 20
    assert first != second
    assert set(first) == set(second) != set(range(20))


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (np.zeros((2, 4, 4, 3)), [0, 1], "uint8"),
        (np.zeros((2, 3, 4, 4), np.uint8), [0, 1], "channels first"),
        (np.zeros((2, 4, 4), np.uint8), [0], "each of the 2 samples"),
        (np.zeros((2, 4, 4), np.uint8), [0, -1], "-1"),
    ],
)
def test_bad_arrays(images, labels, message):
    with pytest.raises(md.ConfigError, match=message):
        md.from_arrays(images, labels)


def test_cifar100_keeps_its_coarse_labels_without_the_native_reader(tmp_path):
    fine = write_cifar(tmp_path, "cifar100")["test"][1]
    assert column(md.create_dataset("cifar100", tmp_path, "test", False), 1) == (fine // 5).tolist()


@pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
def test_kmnists_folder_is_no_other_set(tmp_path):
    write_mnist(tmp_path / "KMNIST/raw")
    for root in ("KMNIST", "KMNIST/raw"):
        with pytest.raises(md.DatasetNotFoundError, match="kmnist's"):
            md.create_dataset("fashion_mnist", tmp_path / root)
