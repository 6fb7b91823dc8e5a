import gc
import os
import shutil
import struct
import tarfile
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import inflate64
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mindcv_data as md
from mindcv_data.discovery.opening import open_source
from mindcv_data.files import limits
from mindcv_data.files.archives import index, inflating
from mindcv_data.formats.request import SourceOptions
from mindcv_data.sources.base import read_one
from mindcv_data.tools.cli import main
from support.archives import archive
from support.data import rows, write_folder, write_images
from support.opening import PNG, in_order

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
KINDS = pytest.mark.parametrize("kind", ["zip", "tar"])


@pytest.fixture
def pets(tmp_path):
    root = write_images(tmp_path / "pets", "train/a/1.jpg", "train/a b/deep/2.png", f"train/é/{'long' * 60}.jpg")
    (root / "train/empty").mkdir()
    return write_images(root, "val/é/3.jpg", seed=5)


def contents(root, split="train", **options):
    source = open_source("", root, split, SourceOptions(**options))
    samples = [read_one(source.read, number) for number in range(len(source))]
    return (
        source.targets.class_names,
        source.fingerprint().data,
        [(s["image"].tobytes(), s.get("label")) for s in samples],
    )


@KINDS
@pytest.mark.parametrize("wrapper", ["", "./", "/", "pets/", "download/pets/"])
def test_an_archive_is_its_folder(pets, tmp_path, kind, wrapper):
    path = archive(pets, tmp_path / f"only/pets.{kind}", wrapper)
    if kind == "zip":
        with zipfile.ZipFile(path, "a") as packed:
            packed.writestr("__MACOSX/pets/._train", "junk")
            packed.writestr("../outside/1.jpg", "junk")
    for split in ("train", "val"):
        assert contents(path, split) == contents(pets, split)
    assert contents(f"{path}/{wrapper}val", "") == contents(pets, "val")
    assert os.listdir(path.parent) == [path.name]


@KINDS
@pytest.mark.parametrize("name", ["{}", "pets_{}"])
def test_an_archive_for_each_split(pets, tmp_path, kind, name):
    for split, wrapper in (("train", "train/"), ("val", "")):
        archive(pets / split, tmp_path / "set" / f"{name.format(split)}.{kind}", wrapper)
    for split in ("train", "val"):
        own = tmp_path / "set" / f"{name.format(split)}.{kind}"
        assert contents(tmp_path / "set", split) == contents(own, split) == contents(own, "") == contents(pets, split)


def test_a_table_beside_an_archive(tmp_path):
    root = archive(write_images(tmp_path / "files", "1.jpg", "2.jpg"), tmp_path / "set/images.zip", "images/").parent
    (root / "labels.csv").write_text("id,label\n2,b\n1,a")
    expected = [((tmp_path / f"files/{n}.jpg").read_bytes(), n - 1) for n in (2, 1)]
    assert contents(root, labels="labels.csv")[2] == contents(root / "images.zip", labels="labels.csv")[2] == expected


def test_archives_beside_folders_stop_unless_the_classes_are_stated(pets, tmp_path):
    before = contents(pets)
    archive(write_images(tmp_path / "more", "9.jpg"), pets / "train/z.tar")
    with pytest.raises(md.ConfigError, match=r"z\.tar"):
        contents(pets)
    assert contents(pets, class_map="sorted") == before
    (pets / "train/z.tar").rename(pets / "val.tar")
    shutil.rmtree(pets / "val")
    with pytest.raises(md.DatasetNotFoundError, match=r"val\.tar is flat"):
        md.create_loaders({"data_dir": str(pets), "batch_size": 1})


def test_parts_of_a_set_are_no_classes(tmp_path):
    for number in (1, 2):
        archive(write_images(tmp_path / str(number), f"{number}.jpg"), tmp_path / f"set/part{number}.zip")
    with pytest.raises(md.ConfigError, match="parts of one set"):
        contents(tmp_path / "set", "")
    assert len(contents(tmp_path / "set", "", labels=False)[2]) == 2


def test_links_in_a_tar(tmp_path):
    root = write_images(tmp_path / "set", "train/a/1.jpg", "train/b/2.jpg")
    (root / "train/b/3.jpg").hardlink_to(root / "train/a/1.jpg")
    (root / "train/b/4.jpg").symlink_to("../a/1.jpg")
    assert contents(archive(root, tmp_path / "set.tar")) == contents(root)
    (root / "train/b/5.jpg").symlink_to(root / "train/a/1.jpg")
    with pytest.raises(md.CorruptDataError, match="a link that cannot be followed"):
        contents(archive(root, tmp_path / "set.tar"))


def test_a_zip_whose_names_are_not_marked_as_utf8(tmp_path):
    path = archive(write_images(tmp_path / "set", "train/XY/1.jpg"), tmp_path / "set.zip")
    path.write_bytes(path.read_bytes().replace(b"train/XY", "train\\é".encode()))
    assert contents(path)[0] == ["é"]


@pytest.mark.parametrize("harm", ["cut in data", "cut at a header", "garbled header", "zeroed header"])
def test_a_damaged_tar_names_the_member(tmp_path, harm):
    path = archive(write_folder(tmp_path / "set", ["train"], "a"), tmp_path / "set.tar")
    with tarfile.open(path) as packed:
        at, data = packed.getmember("train/a/01.jpg").offset, path.read_bytes()
    harmed = {"cut in data": data[: at - 600], "cut at a header": data[:at]}
    path.write_bytes(harmed.get(harm) or data[:at] + (b"x" if "garbled" in harm else b"\0") * 512 + data[at + 512 :])
    with pytest.raises(md.CorruptDataError, match=r"set\.tar: it is cut short .*train/a/02\.jpg"):
        contents(path)


def test_a_damaged_zip_names_the_member(tmp_path, monkeypatch):
    root = write_images(tmp_path / "set", "train/a/1.jpg")
    path, image = archive(root, tmp_path / "set.zip", method=zipfile.ZIP_STORED), (root / "train/a/1.jpg").read_bytes()

    def fails(data, message):
        path.write_bytes(data)
        with pytest.raises(md.CorruptDataError, match=message):
            md.compute_mean_std(md.create_dataset(root=path))

    data = path.read_bytes()
    fails(data[:-30], r"set\.zip: it is cut short")
    fails(data.replace(image, image[:30] + b"\1" + image[31:]), r"set\.zip/train/a/1\.jpg.*checksum")
    data = archive(root, path).read_bytes()
    fails(data.replace(struct.pack("<I", len(image)), struct.pack("<I", 100)), r"1\.jpg.*not inflate to the 100 bytes")
    monkeypatch.setattr(limits, "MOST_IMAGE_BYTES", len(image) - 1)
    fails(data, r"1\.jpg.*over the limit")
    fails(archive(root, path, method=zipfile.ZIP_BZIP2).read_bytes(), r"1\.jpg is compressed by method 12")


@KINDS
@pytest.mark.filterwarnings("ignore::mindcv_data.DataWarning")
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 255)), max_size=20), st.floats(0.5, 3))
def test_any_damage_gives_the_right_bytes_or_our_error(tmp_path, kind, changes, kept):
    root = tmp_path / "set"
    for name in "ab":
        (root / name).mkdir(parents=True, exist_ok=True)
        (root / name / "1.jpg").write_bytes(name.encode() * 9)
    data = bytearray(archive(root, tmp_path / f"set.{kind}").read_bytes())
    for place, value in changes[: 2 if kind == "zip" else 20]:
        at = int(place * (len(data) - 1))
        data[at] = data[at] if kind == "tar" and data[at] in b"ab" else value  # a tar has no checksum of its data
    (tmp_path / f"set.{kind}").write_bytes(data[: int(kept * len(data))])
    try:
        assert {image for image, _ in contents(tmp_path / f"set.{kind}", "")[2]} <= {b"a" * 9, b"b" * 9}
    except md.DataError as error:
        assert "\n" not in str(error)


@KINDS
def test_an_archive_that_changes_in_use_is_an_error(pets, tmp_path, kind):
    source = open_source("", archive(pets, tmp_path / f"set.{kind}"), "train", SourceOptions())
    archive(write_images(pets, "val/z/0.jpg"), tmp_path / f"set.{kind}")
    with pytest.raises(md.CorruptDataError, match="has changed since it was opened"):
        read_one(source.read, 0)


@pytest.mark.slow
@KINDS
def test_the_index_is_built_once_and_is_never_stale(pets, tmp_path, monkeypatch, kind):
    def reopened(*arguments, **options):
        gc.collect()  # an archive that is still in memory is shared, and its index is not read again
        return contents(*arguments, **options)

    built, build = [], index.build_index
    monkeypatch.setattr(index, "LEAST_CACHED_BYTES", 0)
    monkeypatch.setattr(index, "build_index", lambda *arguments: built.append(1) or build(*arguments))
    path, cache = archive(pets, tmp_path / f"set.{kind}"), tmp_path / "cache"
    with ThreadPoolExecutor(4) as ranks:
        assert list(ranks.map(lambda _: contents(path, cache_dir=cache), range(4))) == [contents(pets)] * 4
    assert (reopened(path, "val", cache_dir=cache), len(built)) == (contents(pets, "val"), 1)
    [entry] = cache.glob("mindcv_data-indexes-v2/*.zip")
    entry.write_bytes(entry.read_bytes().replace(b"train/a/1", b"train/a/2"))
    assert (reopened(path, cache_dir=cache), len(built)) == (contents(pets), 2)
    status = path.stat()
    (pets / "train/a").rename(pets / "train/z")
    os.utime(archive(pets, path), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (path.stat().st_size, reopened(path, cache_dir=cache)) == (status.st_size, contents(pets))
    with pytest.warns(md.DataWarning, match="Change cache_dir"):
        assert reopened(path, cache_dir=entry) == contents(pets)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz"])
def test_pack_converts_a_compressed_tar(tmp_path, monkeypatch, suffix):
    path = archive(write_folder(tmp_path / "pets", count=1), tmp_path / f"pets.tar.{suffix}", "pets/")
    with pytest.raises(md.ConfigError, match="no random access") as caught:
        contents(path)
    assert main([*str(caught.value).split("`")[1].split()[1:], "cache_dir=cache"]) == 0
    assert (sorted(contents("packed", "val")[2]), os.listdir("cache")) == (
        sorted(contents(path.parent / "pets", "val")[2]),
        [],
    )
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(md.CorruptDataError, match="cut short"):
        contents(path, inflate_tar=True)
    monkeypatch.setattr(inflating, "ALWAYS_INFLATED_BYTES", 0)
    (tmp_path / "pets/zeros").write_bytes(bytes(2**21))
    with pytest.raises(md.CorruptDataError, match="past the limit"):
        contents(archive(tmp_path / "pets", path), inflate_tar=True)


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
        in_order(bare, "train")
    assert (
        in_order(stated, "train").info.class_names
        == in_order(bare, "train", encoding="gbk").info.class_names
        == classes
    )


def test_deflate64(tmp_path):
    assert (
        rows(in_order(write_zip(tmp_path / "a.zip", [(b"train/cat/1.png", b"", 9)]), "train"))[0][0].tobytes() == PNG[0]
    )
