import hashlib
import io
import json
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import mindcv_data as md
from support.data import column, encode, numbered, picture, rows, write_folder


def contents(dataset):
    return sorted((int(label), image.shape, image.tobytes()) for image, label in rows(dataset))


def test_files_keep_their_bytes_and_the_format_is_mds(tmp_path):
    dataset = md.create_dataset(root=write_folder(tmp_path / "data"), num_shards=2, shard_id=1)
    md.pack_dataset(dataset, tmp_path / "train", shard_size="6kB")
    found = []
    for entry in json.loads((tmp_path / "train/index.json").read_text())["shards"]:
        data = (tmp_path / "train" / entry["raw_data"]["basename"]).read_bytes()
        assert entry["raw_data"]["hashes"] == {"sha256": hashlib.sha256(data).hexdigest()}
        assert len(data) == entry["raw_data"]["bytes"] <= 6000
        count, *offsets = struct.unpack_from(f"<{entry['samples'] + 2}I", data)
        found += [("abc"[data[offsets[n + 1] - 8]], data[offsets[n] + 4 : offsets[n + 1] - 8]) for n in range(count)]
    assert sorted(found) == sorted(
        (path.parent.name, path.read_bytes()) for path in (tmp_path / "data/train").rglob("*.jpg")
    )
    assert [name for name, _ in found] != sorted(name for name, _ in found)
    assert md.create_dataset(root=tmp_path).info.class_names == ["a", "b", "c"]


@settings(max_examples=15)
@given(st.integers(1, 30), st.integers(1, 9), st.integers(1, 3000), st.sampled_from([None, "gz", "bz2:1", "zstd:7"]))
def test_round_trip_also_in_place(tmp_path, count, side, shard_size, compression):
    dataset = numbered(count, side)
    md.pack_dataset(dataset, tmp_path / "train", shard_size=shard_size, compression=compression, overwrite=True)
    md.pack_dataset(md.create_dataset(root=tmp_path), tmp_path / "train", compression=compression, overwrite=True)
    assert contents(md.create_dataset(root=tmp_path)) == contents(dataset)
    assert len(list((tmp_path / "train").iterdir())) == 4


def test_short_side_shrinks_and_never_enlarges(tmp_path):
    large, small = encode(picture(0, 200, 300), quality=95), encode(picture(1, 30, 90))
    for name, data in (("a", large), ("b", small)):
        (tmp_path / "data" / name).mkdir(parents=True)
        (tmp_path / "data" / name / "1.jpg").write_bytes(data)
    md.pack_dataset(md.create_dataset("", tmp_path / "data", ""), tmp_path / "train", short_side=100)
    shrunk, kept = (data for _, _, data in contents(md.create_dataset(root=tmp_path)))
    assert kept == small.tobytes()
    expected = np.asarray(Image.open(io.BytesIO(large)).resize((150, 100), Image.BICUBIC), int)
    assert np.abs(expected - Image.open(io.BytesIO(shrunk))).mean() < 3


def test_nothing_is_overwritten_unasked_or_by_a_failed_run(tmp_path):
    md.pack_dataset(numbered(5), tmp_path / "train")
    with pytest.raises(md.ConfigError, match="already holds shards"):
        md.pack_dataset(numbered(6), tmp_path / "train")
    root = write_folder(tmp_path / "data")
    with pytest.raises(md.ConfigError, match="other files"):
        md.pack_dataset(numbered(6), root / "train", overwrite=True)
    (root / "train/b/01.jpg").write_bytes(b"")
    with pytest.raises(md.CorruptDataError, match=r"b/01\.jpg"):
        md.pack_dataset(md.create_dataset(root=root), tmp_path / "train", overwrite=True)
    assert len(column(md.create_dataset(root=tmp_path))) == 5


def test_quality_is_that_of_the_shrunk_files(tmp_path):
    md.pack_dataset(md.from_samples([encode(picture())], [0]), tmp_path / "train", short_side=24, quality=35)
    stored = Image.open(io.BytesIO(contents(md.create_dataset(root=tmp_path))[0][2]))
    assert stored.quantization == Image.open(io.BytesIO(encode(picture(), quality=35))).quantization


def test_the_default_shard_size_gives_the_widest_shuffle(tmp_path):
    md.pack_dataset(numbered(1500, 32), tmp_path / "train")
    assert 128 <= len(list((tmp_path / "train").glob("*.mds"))) <= 200


@pytest.mark.parametrize("remote", [False, True])
def test_raw_holds_the_decoded_pixels(tmp_path, serve, remote):
    root = write_folder(tmp_path / "data")
    md.pack_dataset(md.create_dataset(root=root), tmp_path / "out/train", encoding="raw", shard_size="20kB")
    dataset = md.create_dataset(root=serve(tmp_path / "out").url if remote else tmp_path / "out", shuffle=False)
    for name, (image, label) in zip(dataset.info.ids, rows(dataset), strict=True):
        np.testing.assert_array_equal(image, Image.open(root / "train" / name))
        assert "abc"[label] == name[0]
    md.pack_dataset(md.create_dataset(root=root), tmp_path / "small/train", encoding="raw", short_side=20)
    assert {image.shape[::2] for image, _ in rows(md.create_dataset(root=tmp_path / "small"))} == {(20, 3)}


def test_an_image_too_long_for_jpeg_is_shrunk_as_png(tmp_path):
    ramp = np.broadcast_to(np.linspace(0, 255, 90_000).astype(np.uint8), (30, 90_000))
    md.pack_dataset(md.from_samples([encode(ramp, "PNG").tobytes()], [0]), tmp_path / "train", short_side=25)
    ((data, _),) = rows(md.create_dataset(root=tmp_path))
    found = np.asarray(Image.open(io.BytesIO(data)), int)
    assert found.shape == (25, 75_000, 3)
    assert np.abs(found[12, :, 0] - np.linspace(0, 255, 75_000)).max() < 2


def test_value_range_reaches_the_stored_pixels(tmp_path):
    dataset = md.from_samples([encode(np.array([[0, 1365, 4095]], np.uint16), "PNG").tobytes()], [0])
    with pytest.raises(md.ConfigError, match=r"item 0.*value_range=\[0,4095\]"):
        md.pack_dataset(dataset, tmp_path / "dark", encoding="raw")
    md.pack_dataset(dataset, tmp_path / "train", encoding="raw", value_range=(0, 4095))
    assert rows(md.create_dataset(root=tmp_path))[0][0][0, :, 0].tolist() == [0, 85, 255]
