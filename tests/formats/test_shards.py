import gzip
import json
import shutil
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mindcv_data as md
from mindcv_data.discovery.opening import open_source
from mindcv_data.files.base import FormatError
from mindcv_data.formats.request import SourceOptions
from mindcv_data.formats.shards import composer, mds
from mindcv_data.formats.shards.encodings import decode_image
from mindcv_data.sources.base import read_one
from mindcv_data.transforms.decode import Decode
from support.data import FIXTURES, column, rows, shared, write_folder
from support.opening import in_order

SETS = ["composer_v1", "composer_v1_gz", "mds_jpeg", "mds_ndarray_zstd", "mds_pil", "mds_png_gz"]
changes = st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=4)


def changed(data, edits, within=None):
    data = bytearray(data)
    for place, value in edits:
        data[place % (within or len(data))] = value
    return bytes(data)


def edit_index(folder, edit):
    index = json.loads((folder / "index.json").read_text())
    for entry in index["shards"]:
        edit(entry)
    (folder / "index.json").write_text(json.dumps(index))


@pytest.fixture
def unhashed(tmp_path):
    """Shards whose damage no hash will catch first."""
    folder = shutil.copytree(FIXTURES / "shards_v1/train", tmp_path / "train")
    (folder / "mindcv_data.json").unlink()
    edit_index(folder, lambda entry: entry["raw_data"].update(hashes={}))
    return folder


def read_all(root):
    source = open_source("", root, "train", SourceOptions())
    return [read_one(source.read, index)["label"] for index in range(len(source))]


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("remote", [False, True])
def test_the_upstream_writers_sets(name, remote, serve):
    expected = np.load(shared("shards") / "expected_cifar10.npz")
    pixels, labels = sorted(expected.values(), key=lambda array: -array.ndim)
    root = f"{serve(shared('shards')).url}/{name}" if remote else shared("shards") / name
    dataset = md.create_dataset("cifar10", root, "validation", False)
    ((images, found),) = rows(md.create_loader(dataset, 500, transform=[Decode()]))
    assert found.tolist() == column(dataset) == labels.tolist()
    assert np.abs(images.astype(int) - pixels).mean() <= (8 if name == "mds_jpeg" else 0)
    assert dataset.info.class_names[3] == "cat"


def test_columns_can_be_named():
    root = shared("shards") / "mds_pil"
    assert column(md.create_dataset("", root, "val", False, label_column="i")) == list(range(200))
    with pytest.raises(md.ConfigError, match=r"image_column='y'.*x \(pil\)"):
        md.create_dataset("", root, "val", image_column="y")


def test_version_1_of_our_shards_opens():
    dataset = md.create_dataset("", FIXTURES / "shards_v1")
    assert (dataset.info.class_names, dataset.info.image_shape) == (["cat", "dog", "emu"], (6, 8, 3))
    found = {(image.tobytes(), dataset.info.class_names[label]) for image, label in rows(dataset)}
    assert found == {(path.read_bytes(), path.parent.name) for path in (FIXTURES / "folder").rglob("*.png")}


def test_a_class_map_renumbers_named_classes():
    plain, mapped = (
        md.create_dataset("", FIXTURES / "shards_v1", class_map=names) for names in (None, ["emu", "dog", "cat"])
    )
    assert column(mapped) == [2 - label for label in column(plain)]


def test_a_class_map_without_the_sidecar_stops(unhashed):
    with pytest.raises(md.ConfigError, match=r"mindcv_data\.json cannot be read \(No such file"):
        md.create_dataset(root=unhashed.parent, class_map=["emu", "dog", "cat"])


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 5}, "later release"), ({"shards_sha256": "0"}, "other shards")]
)
def test_a_sidecar_that_does_not_fit_is_refused(tmp_path, change, message):
    sidecar = shutil.copytree(FIXTURES / "shards_v1/train", tmp_path / "train") / "mindcv_data.json"
    sidecar.write_text(json.dumps(json.loads(sidecar.read_text()) | change))
    with pytest.raises(md.CorruptDataError, match=message):
        read_all(tmp_path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda entry: entry["raw_data"].update(basename="../shard.00000.mds"), "outside"),
        (lambda entry: entry["raw_data"].update(basename="/shard.00000.mds"), "outside"),
        (lambda entry: entry.update(samples=10**9), "cannot hold"),
        (lambda entry: entry.update(samples=1), "the index says 1"),
        (lambda entry: entry.update(column_encodings=["pkl", "int"]), "pkl is refused"),
    ],
)
def test_a_bad_index_is_refused(unhashed, edit, message):
    edit_index(unhashed, edit)
    with pytest.raises(md.DataError, match=message):
        read_all(unhashed.parent)


def test_impossible_offsets_are_refused(unhashed):
    shard = unhashed / "shard.00001.mds"
    shard.write_bytes(shard.read_bytes()[:8] + struct.pack("<I", 2**31) + shard.read_bytes()[12:])
    with pytest.raises(md.CorruptDataError, match=r"shard\.00001\.mds.*offsets"):
        read_all(unhashed.parent)


def test_a_shard_that_inflates_past_its_size_is_refused(unhashed):
    def compress(entry):
        name = entry["raw_data"]["basename"]
        (unhashed / name).unlink()
        (unhashed / f"{name}.gz").write_bytes(gzip.compress(bytes(2**24)) * 1000)
        entry.update(compression="gz", zip_data={"basename": f"{name}.gz", "bytes": 1, "hashes": {}})

    edit_index(unhashed, compress)
    with pytest.raises(md.CorruptDataError, match="longer than"):
        read_all(unhashed.parent)


def test_a_flipped_byte_in_a_local_shard_is_named(tmp_path):
    shard = shutil.copytree(FIXTURES / "shards_v1/train", tmp_path / "train") / "shard.00002.mds"
    shard.write_bytes(changed(shard.read_bytes(), [(-30, 1)]))
    with pytest.raises(md.CorruptDataError, match=r"shard\.00002\.mds.*sha256"):
        read_all(tmp_path)


def composer_index(sizes):
    header = struct.pack("<3I4q", 0xDA7AD06E, 1, 1, len(sizes), sum(sizes), len(sizes), sum(sizes))
    return header + struct.pack(f"<i{len(sizes)}H3i", 2, *sizes, 2, 1, 1) + b"xy"


def test_composer_sizes_are_unsigned():
    (shard,) = composer.parse_index(composer_index([40_000, 30]), None)
    assert shard.offsets(None).tolist() == [0, 40_000, 40_030]


@settings(max_examples=300)
@given(changes, st.booleans())
def test_fuzzed_indexes(edits, is_mds):
    try:
        if is_mds:
            shards = mds.parse_index(changed((FIXTURES / "shards_v1/train/index.json").read_bytes(), edits))
        else:
            shards = composer.parse_index(changed(composer_index([50, 30, 40]), edits), None)
    except FormatError:
        return
    assert all(0 <= 4 * shard.samples <= shard.size < 2**32 and ".." not in shard.name.split("/") for shard in shards)


@settings(max_examples=150)
@given(changes, st.sampled_from([16, 260, None]))
def test_fuzzed_mds_shards(unhashed, edits, within):
    (unhashed / "shard.00000.mds").write_bytes(
        changed((FIXTURES / "shards_v1/train/shard.00000.mds").read_bytes(), edits, within)
    )
    try:
        assert len(read_all(unhashed.parent)) == 6
    except md.CorruptDataError as error:
        assert "shard.00000.mds" in str(error)


@settings(max_examples=150)
@given(changes)
def test_fuzzed_composer_shards(tmp_path, edits):
    (tmp_path / "train").mkdir(exist_ok=True)
    (tmp_path / "train/index.mds").write_bytes(composer_index([28, 28]))
    (tmp_path / "train/000000.mds").write_bytes(changed(struct.pack("<2q4sq", 4, 8, b"data", 3) * 2, edits))
    try:
        assert len(read_all(tmp_path)) == 2
    except md.CorruptDataError as error:
        assert "000000.mds" in str(error)


@settings(max_examples=300)
@given(changes, st.sampled_from(["pil", "ndarray", "ndarray:uint8", "ndarray:uint8:2,2,3"]))
def test_fuzzed_columns(edits, encoding):
    header = {
        "pil": struct.pack("<3I3s", 2, 2, 3, b"RGB"),
        "ndarray": b"\x08\x0c\2\2\3",
        "ndarray:uint8": b"\x0c\2\2\3",
    }
    data = header.get(encoding, b"") + bytes(range(12))
    assert decode_image(encoding, memoryview(data)).tolist() == np.arange(12).reshape(2, 2, 3).tolist()
    try:
        pixels = decode_image(encoding, memoryview(changed(data, edits)))
    except FormatError:
        return
    assert (pixels.ndim, pixels.dtype) == (3, np.uint8)


def test_version_2_shards_open_with_their_ids_and_columns():
    dataset = md.create_dataset(root=FIXTURES / "shards_v2", shuffle=False)
    ((images, labels, ages),) = rows(md.create_loader(dataset, 3, transform=[]))
    found = zip(dataset.info.ids, images[:, 0, 0, 0].tolist(), labels.tolist(), ages.tolist(), strict=True)
    assert sorted(found) == [("a.png", 0, [1, 0], 0.5), ("b.png", 1, [1, 1], 1.5), ("c.png", 2, [0, 0], 2.5)]
    assert dataset.info.class_names == ["cloud", "road"]


def test_remote_ids_and_labels_fetch_no_shard_and_a_wrong_list_is_refused(tmp_path, serve):
    folder = md.create_dataset(root=FIXTURES / "folder", split="")
    md.pack_dataset(folder, tmp_path / "train")
    server = serve(tmp_path)
    info = md.create_dataset(root=server.url).info
    assert sorted(zip(info.ids, info.labels, strict=True)) == list(
        zip(folder.info.ids, folder.info.labels, strict=True)
    )
    assert not server.fetched("shard")
    (tmp_path / "train/mindcv_data.npz").write_bytes((FIXTURES / "shards_v2/train/mindcv_data.npz").read_bytes())
    with pytest.raises(md.CorruptDataError, match="npz: it is not the one"):
        md.create_dataset(root=tmp_path).info.ids[0]


def test_a_class_map_renumbers_the_listed_labels_too(tmp_path):
    md.pack_dataset(md.create_dataset(root=FIXTURES / "folder", split=""), tmp_path / "train")
    dataset = md.create_dataset(root=tmp_path, shuffle=False, class_map=["emu", "cat", "dog"])
    assert dataset.info.labels.tolist() == column(dataset) == ["ecd".index(name[0]) for name in dataset.info.ids]


@pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
def test_packed_shards_without_their_sidecar_take_no_class_map(tmp_path):
    md.pack_dataset(in_order(write_folder(tmp_path, count=1), "train"), tmp_path / "packed/train")
    (tmp_path / "packed/train/mindcv_data.json").unlink()
    with pytest.raises(md.ConfigError, match=r"mindcv_data\.json cannot be read"):
        in_order(tmp_path / "packed", "train", class_map=["c", "b", "a"])
