import gzip
import json
import os
import pickle
import shutil
import sys
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mindcv_data as md
from mindcv_data.discovery.opening import open_source
from mindcv_data.formats import parquet, webdataset
from mindcv_data.formats.request import SourceOptions
from mindcv_data.sources.base import read_one
from mindcv_data.tools.cli import main
from mindcv_data.transforms.decode import Decode
from support.containers import write_mindrecord, write_parquet, write_tar, write_webdataset
from support.data import assert_same, column, encode, picture, rows, shared, write_folder
from support.interrupts import Child
from support.opening import PNG, in_order, labels_in, load_state, state_of
from support.servers import served_with_listings

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")

NAMES = [f"set/{n:02}.png" for n in range(24)]
IMAGES = [encode(picture(n, 12, 12), "PNG").tobytes() for n in range(24)]
LABELS = [n % 3 for n in range(24)]
STREAMED = [write_webdataset, write_parquet]
WRITERS = [*STREAMED, write_mindrecord]


def write(writer, root, labels=LABELS, split="train", **options):
    return writer(root, split, NAMES[: len(labels)], IMAGES[: len(labels)], labels, **options)


def source_of(root, split="train", **options):
    return open_source("", root, split, SourceOptions(**options))


def samples(root, split="train", **options):
    """By id, since MindRecord's writer may deal the rows out."""
    source = source_of(root, split, **options)
    read = [read_one(source.read, index) for index in range(len(source))]
    found = [(sample["image"].tobytes(), np.asarray(sample.get("label")).tolist()) for sample in read]
    return [sample for _, sample in sorted(zip(source.ids(np.arange(len(source))), found, strict=True))]


def labels_of(root, split="train", **options):
    return [label for _, label in samples(root, split, **options)]


def batches(root, **options):
    return rows(md.create_loader(md.create_dataset(root=root, seed=3, **options), 5, transform=[Decode()]))


@pytest.mark.parametrize("name", ["parquet", "webdataset"])
@pytest.mark.parametrize("remote", [False, True])
def test_the_upstream_writers_sets(name, remote):
    expected = np.load(shared("shards") / "expected_cifar10.npz")
    pixels, labels = sorted(expected.values(), key=lambda array: -array.ndim)
    dataset = md.create_dataset("cifar10", f"{'file://' * remote}{shared('formats') / name}", "val", False)
    ((images, found),) = rows(md.create_loader(dataset, 100, transform=[Decode()]))
    np.testing.assert_array_equal(images, pixels[:60])
    assert found.tolist() == column(dataset) == labels[:60].tolist()
    assert (dataset.info.class_names[3], dataset.info.ids[1][-5:]) == ("cat", "1.png")


@pytest.mark.parametrize("writer", WRITERS)
def test_samples_ids_and_options(writer, tmp_path):
    root = write(writer, tmp_path / "set")
    before = sorted(root.rglob("*"))
    assert samples(root) == list(zip(IMAGES, LABELS, strict=True))
    assert samples(root, labels=False) == [(image, None) for image in IMAGES]
    assert labels_of(root, class_map={"0": 2, "1": 1, "2": 0}) == [2 - label for label in LABELS]
    assert source_of(root, label_type="float").targets.label_type == "float"
    source = source_of(root, class_map=["a", "b", "c"])
    assert (sorted(source.ids(np.arange(24))), source.targets.class_names) == (NAMES, ["a", "b", "c"])
    assert (
        read_one(pickle.loads(pickle.dumps(source)).read, 7)["image"].tobytes()
        == read_one(source.read, 7)["image"].tobytes()
    )
    assert source.fingerprint().data == source_of(shutil.copytree(root, tmp_path / "copy")).fingerprint().data
    assert source.fingerprint().data != source_of(write(writer, tmp_path / "other", LABELS[::-1])).fingerprint().data
    with pytest.raises(md.DataError, match=r"\(set/02\.png\) of .*train.* has the label 2.*from 0 to 1"):
        source_of(root, class_map=["a", "b"])
    with pytest.raises(md.ConfigError, match=r"train.*label_column='kind' \(its columns: .*(cls|label)"):
        source_of(root, label_column="kind")
    with pytest.raises(md.DatasetNotFoundError, match=r"no split 'val'.*split='train'"):
        source_of(root, "val")
    assert sorted(root.rglob("*")) == before


@pytest.mark.parametrize("writer", WRITERS)
def test_targets_of_each_kind_share_the_training_splits_classes(writer, tmp_path):
    assert labels_of(write(writer, tmp_path / "a", [0.5, -1.0])) == [0.5, -1.0]
    assert labels_of(write(writer, tmp_path / "b", [[0.5, 2], [1.5, 3]])) == [[0.5, 2], [1.5, 3]]
    write(writer, tmp_path / "c", ["emu", "cat", "dog"])
    assert labels_of(write(writer, tmp_path / "c", ["emu", "dog"], "validation"), "val") == [2, 1]
    write(writer, tmp_path / "d", [[0, 300], [1]])
    (found,) = labels_of(write(writer, tmp_path / "d", [[0, 2]], "test"), "test")
    assert (len(found), np.flatnonzero(found).tolist()) == (301, [0, 2])
    root = write(writer, tmp_path / "e", ["haze road", "road"])
    assert labels_of(root, label_type="multilabel") == [[1, 1], [0, 1]]
    with pytest.raises(md.ConfigError, match=r"set/01\.png.* has the label -1.*label_column=False"):
        source_of(write(writer, tmp_path / "f", [0, -1]))


@pytest.mark.slow
@pytest.mark.parametrize("writer", WRITERS)
def test_the_commands_and_a_config(writer, tmp_path, capsys):
    root = writer(write(writer, tmp_path / "set", LABELS[:20]), "val", NAMES[20:], IMAGES[20:], LABELS[20:])
    for command in (["info"], ["stats"], ["verify"], ["preview"], ["pack", "--out=packed"]):
        assert main([*command, str(root), "batch_size=4"]) == 0
    assert "val: 4 samples, 3 classes" in capsys.readouterr().out
    assert samples("packed") == samples(root)
    loaders = md.create_loaders({"data_dir": root, "batch_size": 3, "image_resize": 8})
    assert sorted(column(loaders.val)) == sorted(LABELS[20:])


@pytest.mark.parametrize("writer", WRITERS)
def test_ranks_share_an_epoch_and_replace_a_bad_image(writer, tmp_path):
    root = writer(tmp_path / "set", "train", NAMES, [*IMAGES[:-1], b"junk"], range(24), files=4)
    with pytest.raises(md.CorruptDataError, match=r"\(set/23\.png\) of .*train"):
        batches(root)
    found = []
    with pytest.warns(md.DataWarning, match="passed over"):
        for rank in range(3):
            dataset = md.create_dataset(root=root, num_shards=3, shard_id=rank)
            found += column(md.create_loader(dataset, 4, False, True, transform=[Decode()], on_error="replace"))
    assert (len(found), set(found)) == (24, set(range(23)))


@pytest.mark.parametrize("writer", WRITERS)
def test_a_cut_or_missing_or_changed_file_is_named(writer, tmp_path):
    root = write(writer, tmp_path / "set", files=3)
    middle = sorted(path for path in root.rglob("train*") if path.suffix != ".db")[1]
    source, data = source_of(root), middle.read_bytes()
    middle.write_bytes(data[: len(data) * 2 // 3 if writer is not write_mindrecord else -30])
    with pytest.raises(md.CorruptDataError, match=rf"{middle.name} changed while"):
        read_one(source.read, 12)
    with pytest.raises(md.CorruptDataError, match=rf"{middle.name}: it .*cut short"):
        source_of(root)
    middle.unlink()
    with pytest.raises(md.DatasetNotFoundError, match=r"lack number 1|name says 3|mindrecord1: No such"):
        source_of(root)


@pytest.mark.slow
@pytest.mark.parametrize("writer", STREAMED)
@pytest.mark.parametrize("ranges", [True, False])
def test_remote_gives_the_local_batches_through_a_bounded_cache(writer, ranges, tmp_path, serve):
    root = write(writer, tmp_path / "set", files=6)
    server, limit = serve(root), 3 * max(path.stat().st_size for path in root.rglob("train*"))
    server.ranges = ranges
    pattern = "train-{0000..0005}.tar" if writer is write_webdataset else "data/train-{00000..00005}-of-00006.parquet"
    assert_same(batches(f"{server.url}/{pattern}", cache_dir="cache", cache_limit=limit), batches(root))
    assert 0 < sum(path.stat().st_size for path in (tmp_path / "cwd/cache").rglob("*.shard")) <= limit
    server.log.clear()
    assert source_of(server.url, pattern, cache_dir="cache").fingerprint().data == source_of(root).fingerprint().data
    assert len(server.log) <= 1  # whether the server has ranges
    write(writer, root, LABELS[::-1], files=6)
    assert labels_of(server.url, pattern, cache_dir="cache") == LABELS[::-1]
    with pytest.raises(md.ConfigError, match="cache_limit"):
        batches(f"{server.url}/{pattern}", cache_dir="small", cache_limit=1000)


def test_remote_parquet_opens_without_its_images(tmp_path, serve):
    images = [os.urandom(100_000) for _ in range(12)]
    server = serve(write_parquet(tmp_path / "set", "train", NAMES[:12], images, LABELS[:12], files=1))
    source = source_of(f"{server.url}/data/train-00000-of-00001.parquet")
    assert source.targets.values("label").tolist() == LABELS[:12]
    assert server.bytes_sent() < 100_000
    assert read_one(source.read, 5)["image"].tobytes() == images[5]
    assert server.bytes_sent() < 500_000


def test_timms_info_file_lists_and_counts_a_remote_set(tmp_path, serve):
    root = write(write_webdataset, tmp_path / "set", split="validation", files=4, info=True)
    server = serve(root)
    source = source_of(server.url, "val")
    assert (len(source), source.fingerprint().data) == (24, source_of(root, "val").fingerprint().data)
    assert server.fetched(".tar") == ["validation-0000.tar"]
    assert [read_one(source.read, index)["label"] for index in range(24)] == LABELS
    assert (source.ids(np.arange(24)), len(server.fetched(".tar"))) == (NAMES, 4)
    (root / "_info.json").write_text((root / "_info.json").read_text().replace("6]", "7]"))
    with pytest.raises(md.CorruptDataError, match=r"0003\.tar.*holds 6 samples, and the info file says 7"):
        read_one(source_of(server.url, "val").read, 20)
    (root / "_info.json").write_text(json.dumps({"splits": {"val": {"filenames": ["../x.tar"]}}}))
    with pytest.raises(md.CorruptDataError, match="outside"):
        source_of(server.url, "val")


def test_a_servers_page_of_links_is_a_listing(tmp_path, serve):
    root = write(write_parquet, tmp_path / "set")
    with served_with_listings(root) as url:
        assert labels_of(url) == LABELS
    with pytest.raises(md.DatasetNotFoundError, match="cannot be listed, name the files"):
        source_of(serve(root).url)


def test_an_index_is_built_once_and_is_never_stale(tmp_path, monkeypatch):
    root, scan = write(write_webdataset, tmp_path / "set", files=1), webdataset.WebDataset.scan

    def counted(*arguments, **keywords):
        with open(tmp_path / "scans", "a") as scans:
            scans.write("x")
        return scan(*arguments, **keywords)

    monkeypatch.setattr(webdataset.WebDataset, "scan", counted)
    assert [child.result() for child in [Child(lambda: labels_of(root)) for _ in range(3)]] == [LABELS] * 3
    assert (tmp_path / "scans").read_text() == "x"
    status = (root / "train-0000.tar").stat()
    write(write_webdataset, root, LABELS[::-1], files=1)
    os.utime(root / "train-0000.tar", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert labels_of(root) == LABELS[::-1]
    (index,) = (path for path in (tmp_path / "home").rglob("*.zip") if b"values0" in path.read_bytes())
    index.write_bytes(index.read_bytes().replace(b"[2,1,0", b"[0,0,0"))
    assert labels_of(root) == LABELS[::-1]
    with pytest.warns(md.DataWarning, match="Change cache_dir"):
        assert labels_of(root, cache_dir=index) == LABELS[::-1]  # a file is no usable cache


def test_which_files_are_the_split(tmp_path):
    def put(name, label):
        write_tar(tmp_path / "set" / name, [("0.png", IMAGES[0]), ("0.cls", b"%d" % label)])

    def found(root, split):
        return source_of(tmp_path / root, split).targets.values("label").tolist()

    for label, name in enumerate(["a-train-9.tar", "a-train-10.tar", "train_extra-0.tar", "Valid/0.tar", "x_test.tar"]):
        put(name, label)
    assert [found("set", split) for split in ("train", "train_extra", "val", "test")] == [[0, 1], [2], [3], [4]]
    assert found("set", "a-train-{9..10}.tar|2") == found("set/a-*.tar", "train") == [0, 1]
    assert found("set/x_test.tar", "") == found("set/{x_test,a-train-9}.tar", "test") == [4]
    put("b-train-0.tar", 5)
    for root, split, message in [
        ("set", "train", "could mean a-train-9.tar, b-train-0.tar"),
        ("set", "", "could mean"),
        ("set/a-train-{9..10}.tar", "val", "no split 'val'"),
        ("set/Valid", "train", "no split 'train'"),
        ("set/a-train-{8..10}.tar", "train", "a-train-8.tar: No such file"),
        ("set/{0..99999999}.tar", "train", "more than 100,000 files"),
    ]:
        with pytest.raises(md.DataError, match=message):
            found(root, split)


def test_image_folders_and_tars_of_them_are_left_to_others(tmp_path):
    root = write_folder(tmp_path / "set")
    before = source_of(root).fingerprint().data
    for writer in STREAMED:
        write(writer, root)
    assert source_of(root).fingerprint().data == before
    write_tar(tmp_path / "tree/train.tar", [("cat/1.png", IMAGES[0]), ("cat/1.json", b"{}")])
    write_tar(tmp_path / "classes/train/n01440764.tar", [("n01440764_1.JPEG", IMAGES[0])])
    for name in ("tree", "classes"):
        assert source_of(tmp_path / name).targets.class_names in (["cat"], ["n01440764"])


def test_webdataset_members_as_people_write_them(tmp_path):
    members = [("./b.JPG", IMAGES[1]), ("README.md", b"hi"), ("./._a.png", b"x"), ("a.seg.png", IMAGES[2])]
    members += [("a.png", IMAGES[0]), ("c.cls", b"2"), ("b.cls", b"\xef\xbb\xbf01\r\n"), ("a.cls", b"0\n")]
    write_tar(tmp_path / "train.tar", [*members, *((f"{key}.json", b'{"age": 2.5}') for key in "abc")])
    source = source_of(tmp_path)
    assert (source.ids(np.arange(3)), source.targets.values("label").tolist()) == (["b.JPG", "a.png", "c"], [1, 0, 2])
    with pytest.raises(md.CorruptDataError, match="holds no image"):
        read_one(source.read, 2)
    other = read_one(source_of(tmp_path, image_column="seg.png", label_column="age").read, 1)
    assert (other["image"].tobytes(), other["label"]) == (IMAGES[2], 2.5)
    write_tar(tmp_path / "train.tar", [*members, ("a.jpg", IMAGES[0])])
    with pytest.raises(md.ConfigError, match=r"several images in one sample \(a\.png, a\.jpg\)"):
        source_of(tmp_path)
    for number in range(2):
        (tmp_path / f"val-000{number}.tar.gz").write_bytes(gzip.compress(bytes(tarfile.RECORDSIZE)))
    with pytest.raises(md.ConfigError, match="gunzip"):
        source_of(tmp_path, "val")


def test_parquet_class_names_and_other_column_types(tmp_path):
    root = write(write_parquet, tmp_path / "a", class_names=["emu", "cat", "dog"])
    assert source_of(root).targets.class_names == ["emu", "cat", "dog"]
    assert labels_of(root, class_map=["cat", "dog", "emu"]) == [[2, 0, 1][label] for label in LABELS]
    assert labels_of(write(write_parquet, tmp_path / "b", [[0, 1], [1, 1]], class_names=["x", "y"])) == [[1, 1], [0, 1]]
    columns = {
        "Photo": pa.array([IMAGES[0], None], pa.large_binary()),
        "Class": pa.array(["b", "a"]).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), tmp_path / "part-0.parquet", compression="zstd")
    source = source_of(tmp_path / "part-0.parquet")
    assert (read_one(source.read, 0)["image"].tobytes(), source.targets.values("label").tolist()) == (IMAGES[0], [1, 0])
    with pytest.raises(md.CorruptDataError, match="holds no image"):
        read_one(source.read, 1)


def test_a_large_row_group_waits_on_disk_and_a_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_HELD_BYTES", 600)
    root = write(write_parquet, tmp_path / "a")
    assert samples(root) == list(zip(IMAGES, LABELS, strict=True))
    with pytest.warns(md.DataWarning, match="cannot keep"), pytest.raises(md.DownloadError, match="change cache_dir"):
        samples(root, cache_dir=next(root.rglob("*.parquet")))
    monkeypatch.setattr(parquet, "MOST_GROUP_BYTES", 2**20)
    for dictionary in (True, False):
        write_parquet(
            tmp_path / "b", "train", NAMES, [bytes(2**16)] * 24, LABELS, 1, row_group_size=24, use_dictionary=dictionary
        )
        with pytest.raises(md.CorruptDataError, match=r"00001\.parquet.*row group 0 inflates past the limit of 1 MiB"):
            samples(tmp_path / "b")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(md.ConfigError, match="'parquet' extra"):
        source_of(root)


def test_mindrecord_gives_minddatasets_rows_and_shuffles_them_whole(tmp_path):
    import mindspore.dataset as ds

    images = [image + bytes(3000) for image in IMAGES]  # several pages, and zeros at the end
    labels = [[n, -300, 70_000, 2**24, -1] for n in range(24)]
    root = write_mindrecord(tmp_path / "set", "train", NAMES, images, labels, files=2)
    source = source_of(root / "train.mindrecord1", label_type="float")
    theirs = rows(ds.MindDataset(str(root / "train.mindrecord0"), ["file_name", "label"], 1, shuffle=False))
    assert source.ids(np.arange(24)) == [str(name) for name, _ in theirs]
    assert source.targets.values("label").tolist() == [label.tolist() for _, label in theirs]
    assert [image for image, _ in samples(root, label_type="float")] == images
    assert not source.storage.regions
    (root / "train.mindrecord0.db").unlink()
    with pytest.raises(md.DatasetNotFoundError, match=r"mindrecord0\.db: No such file"):
        source_of(root)


@pytest.mark.parametrize("page_size", [100, 2**20])
def test_plain_parquet_needs_no_copy_in_the_cache(tmp_path, monkeypatch, page_size):
    images = [bytes(64) + os.urandom(200_000) for _ in range(24)]  # equal in length and in how they begin
    plain = {"compression": "none", "use_dictionary": False, "data_page_size": page_size, "write_batch_size": 2}
    root = write_parquet(tmp_path / "set", "train", NAMES, images, LABELS, files=1, row_group_size=12, **plain)
    source = source_of(root)
    monkeypatch.delattr("tempfile.TemporaryFile")
    assert [sample["image"].tobytes() for sample in source.read(range(24))] == images


def save_parquet(path, *numbers):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"image": [PNG[number] for number in numbers], "label": numbers}), path)


def test_the_only_class_label_comes_before_a_float_y(tmp_path):
    features = {"info": {"features": {"kind": {"_type": "ClassLabel", "names": ["a", "b"]}}}}
    table = pa.table(
        {"image": PNG[:2], "y": [0.5, 1.5], "kind": [1, 0]}, metadata={"huggingface": json.dumps(features)}
    )
    pq.write_table(table, tmp_path / "train.parquet")
    assert labels_in(tmp_path, "train") == [1, 0]


def test_mindspores_converted_cifar(tmp_path):
    for suffix, classes in (("", [0, 1, 2]), ("_test", [2])):
        written = write_mindrecord(
            tmp_path / "written", "x", ["a.png"] * len(classes), PNG[: len(classes)], classes, files=1
        )
        for end in ("", ".db"):
            os.renames(written / f"x.mindrecord{end}", tmp_path / f"set/x.mindrecord{suffix}{end}")
    assert [labels_in(tmp_path / "set", split) for split in ("train", "test")] == [[0, 1, 2], [2]]
    with pytest.raises(md.DatasetNotFoundError, match="could mean"):
        in_order(tmp_path / "set")


def test_img2datasets_tars_come_before_their_facts_and_two_formats_stop(tmp_path):
    write_tar(tmp_path / "00000.tar", [("0.png", PNG[0]), ("0.cls", b"4")])
    pq.write_table(pa.table({"url": ["u"], "key": ["0"]}), tmp_path / "00000.parquet")
    assert labels_in(tmp_path, "train") == [4]
    save_parquet(tmp_path / "00000.parquet", 5)
    with pytest.raises(md.ConfigError, match="Choose one with format"):
        in_order(tmp_path, "train")
    assert [labels_in(tmp_path, "train", format=name) for name in ("webdataset", "parquet")] == [[4], [5]]


@pytest.mark.parametrize("keys", [["a", "a.flip"], [".cache/a", ".cache/b"], ["a.v1", "a.v2"]])
def test_webdataset_keys(tmp_path, keys):
    members = [pair for n, key in enumerate(keys) for pair in ((f"{key}.png", PNG[n]), (f"{key}.cls", b"%d" % n))]
    write_tar(tmp_path / "train-000.tar", members)
    assert [(image.tobytes(), label) for image, label in rows(in_order(tmp_path, "train"))] == [
        (PNG[0], 0),
        (PNG[1], 1),
    ]


@pytest.mark.parametrize("names", [["shard-000", "shard-001"], ["00000", "00001"], ["shard-000"]])
def test_tars_of_class_folders_are_not_taken_for_classes(tmp_path, names):
    for number, name in enumerate(names):
        write_tar(tmp_path / f"train/{name}.tar", [(f"class{number}/1.png", PNG[0]), ("dog/1.png", PNG[1])])
    with pytest.raises(md.DataError, match=r"parts of one set|too high"):
        in_order(tmp_path, "train")


def test_a_presigned_url_with_an_encoded_name(tmp_path, serve):
    write_tar(tmp_path / "set/my 猫-000.tar", [("0.png", PNG[0]), ("0.cls", b"4")])
    server = serve(tmp_path / "set")
    server.refuses_head = True
    assert rows(in_order(f"{server.url}/my%20%E7%8C%AB-000.tar?Signature=a%2Bb", "train"))[0][1] == 4


@pytest.mark.parametrize("members", [["train/a/0.bmp"], ["0.bmp", "0.cls"]], ids=["archive", "webdataset"])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_tar_that_is_replaced_by_its_like_stops(tmp_path, members, in_place):
    def write(path, seed):
        write_tar(path, zip(members, [encode(picture(seed), "BMP").tobytes(), b"1"], strict=False))
        os.utime(path, (0, 0))

    write(path := tmp_path / "train.tar", 0)
    loader = md.create_loader(in_order(path, "train"), 1, transform=[])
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
        return in_order(write_parquet(tmp_path / name, "train", list("abcd"), images, range(4), **options), "train")

    load_state(state_of(written("a", 0)), written("b", 0))
    with pytest.raises(md.ConfigError, match="images_fingerprint"):
        load_state(state_of(written("a", 0)), written("c", 9))
