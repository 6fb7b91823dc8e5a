import dataclasses
import gzip
import hashlib
import io
import json
import os
import shutil
import signal
import tarfile

import pytest

import mindcv_data as md
from mindcv_data.files import http
from mindcv_data.files.downloads.catalogue import CATALOGUE
from support.data import FIXTURES, column, output_of, shared, start_python, write_cifar, write_folder

BIG = "train-images-idx3-ubyte.gz"
DOWNLOAD = "import sys, mindcv_data; mindcv_data.MnistDownload(sys.argv[1], mirrors=sys.argv[2]).download()"


@pytest.fixture
def mirror(serve):
    return serve(shared("mnist"))


def assert_installed(root):
    for packed in shared("mnist").glob("*.gz"):
        assert (root / "mnist" / packed.stem).read_bytes() == gzip.decompress(packed.read_bytes())
    assert not list(root.glob("*.partial"))


def snapshot(root):
    return {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}


def test_what_was_downloaded_is_found_without_writing(mirror, tmp_path):
    root = tmp_path / "root"
    assert len(md.create_dataset("mnist", root, download=True, mirrors=[mirror.url])) == 60_000
    assert_installed(root)
    before = snapshot(root)
    for download in (False, True):
        assert column(md.create_dataset("mnist", root, "val", False, download=download))[:3] == [7, 2, 1]
    assert snapshot(root) == before
    assert len(mirror.log) == 4


def test_the_environment_names_mirrors_and_the_root_has_a_default(mirror, monkeypatch, tmp_path):
    monkeypatch.setenv("MINDCV_DATA_MIRRORS", f"{mirror.url}/nowhere, {mirror.url}")
    downloader = md.MnistDownload()
    downloader.download()
    assert downloader.root == str(tmp_path / "home/.mindspore/datasets/mnist")
    assert "t10k-labels-idx1-ubyte" in os.listdir(downloader.path)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [403, 500, "html", "flip"])
def test_the_next_mirror_takes_over(serve, mirror, tmp_path, fault):
    bad = serve(shared("mnist"))
    bad.always = fault
    md.MnistDownload(tmp_path, mirrors=[bad.url, mirror.url]).download()
    assert_installed(tmp_path)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_download_goes_on_where_the_server_allows(mirror, tmp_path, ranges):
    mirror.faults[BIG], mirror.ranges = ["cut"], ranges
    md.MnistDownload(tmp_path, mirrors=mirror.url).download()
    assert_installed(tmp_path)
    half = (shared("mnist") / BIG).stat().st_size // 2
    assert [offset for name, offset, _ in mirror.log if name == BIG] == [0, half if ranges else 0]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["stall", "trickle", 429])
def test_a_passing_fault_is_tried_again(mirror, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 1.0)
    mirror.faults[BIG] = [fault]
    md.MnistDownload(tmp_path, mirrors=mirror.url).download()
    assert_installed(tmp_path)


def test_failure_says_what_each_mirror_did_and_hand_placed_files_work(serve, mirror, tmp_path):
    other = serve(shared("mnist"))
    mirror.always, other.always = 403, "html"
    downloader = md.MnistDownload(
        tmp_path, mirrors=[mirror.url.replace("//", "//me:hunter2@"), other.url + "?sig=hunter2"]
    )
    with pytest.raises(md.DownloadError) as caught:
        downloader.download()
    for part in (f"{mirror.url}/{BIG}: HTTP 403", f"{other.url}/{BIG}: sent a web page", f"in {tmp_path} by hand"):
        assert part in str(caught.value)
    assert "hunter2" not in str(caught.value)
    assert not (tmp_path / "mnist").exists()
    shutil.copytree(shared("mnist"), tmp_path, dirs_exist_ok=True)
    assert len(md.create_dataset("mnist", tmp_path, "test", download=True)) == 10_000


def test_a_kill_in_mid_extraction_leaves_nothing_and_loses_no_download(mirror, tmp_path):
    kill_after_one_file = """
import os, signal
from mindcv_data.files.downloads import install
unpack = install.gunzip
install.gunzip = lambda *args: (unpack(*args), os.kill(os.getpid(), signal.SIGKILL))
"""
    assert start_python(kill_after_one_file + DOWNLOAD, tmp_path, mirror.url).wait(60) == -signal.SIGKILL
    with pytest.raises(md.DatasetNotFoundError, match="download=True"):
        md.create_dataset("mnist", tmp_path)
    md.MnistDownload(tmp_path, mirrors=mirror.url).download()
    assert_installed(tmp_path)
    assert len(mirror.log) == 4


@pytest.mark.slow
def test_four_processes_download_once(mirror, tmp_path):
    mirror.always = "slow"
    for process in [start_python(DOWNLOAD, tmp_path, mirror.url) for _ in range(4)]:
        output_of(process)
    assert_installed(tmp_path)
    assert len(mirror.log) == 4


def test_mnist_is_never_taken_for_fashion_mnist(mirror, tmp_path):
    shutil.copytree(shared("mnist"), tmp_path, dirs_exist_ok=True)
    with pytest.raises(md.DatasetNotFoundError, match="the files there are mnist's"):
        md.create_dataset("fashion_mnist", tmp_path)
    with pytest.raises(md.DownloadError, match="MD5"):
        md.FashionMnistDownload(tmp_path, mirrors=mirror.url).download()


@pytest.fixture
def publish(serve, tmp_path, monkeypatch):
    """Serve a folder as the archive of a dataset, with its checksum in the catalogue."""

    def publish(name, content, extra=None):
        (file_name,) = CATALOGUE[name].md5
        archive = tmp_path / "served" / file_name
        archive.parent.mkdir()
        with tarfile.open(archive, "w:gz") as tar:
            tar.add(content, CATALOGUE[name].folder)
            if extra:
                tar.addfile(extra, io.BytesIO())
        md5 = {file_name: hashlib.md5(archive.read_bytes()).hexdigest()}
        monkeypatch.setitem(CATALOGUE, name, dataclasses.replace(CATALOGUE[name], md5=md5))
        return serve(archive.parent).url

    return publish


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "imagenette"])
def test_archives(publish, tmp_path, name):
    if name == "imagenette":
        labels = [0] * 4 + [1] * 4 + [2] * 4
        write_folder(tmp_path / "content")
    else:
        labels = write_cifar(tmp_path / "content", name)["test"][1].tolist()
    url = publish(name, tmp_path / "content")
    for download in (True, False):
        assert (
            column(md.create_dataset(name, tmp_path / "root", "val", False, download=download, mirrors=url), -1)
            == labels
        )


@pytest.mark.parametrize("member", ["../../../escaped", "{tmp}/escaped", "link"])
def test_an_archive_cannot_write_outside(publish, tmp_path, member):
    write_cifar(tmp_path / "content")
    extra = tarfile.TarInfo(member.format(tmp=tmp_path))
    if member == "link":
        extra.type, extra.linkname = tarfile.SYMTYPE, str(tmp_path)
    with pytest.raises(md.CorruptDataError, match="outside its folder"):
        md.Cifar10Download(tmp_path / "root", mirrors=publish("cifar10", tmp_path / "content", extra)).download()
    assert not (tmp_path / "escaped").exists()
    assert not (tmp_path / "root/cifar-10-batches-bin").exists()


def test_the_scheduler_downloads_nothing(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("MS_ROLE", "MS_SCHED")
    md.MnistDownload(tmp_path / "root", mirrors=mirror.url).download()
    assert md.create_dataset("mnist", tmp_path / "root", download=True, mirrors=mirror.url).num_classes() == 10
    assert not mirror.log
    assert not (tmp_path / "root").exists()


def test_imagenet_cannot_be_downloaded(tmp_path):
    with pytest.raises(md.ConfigError, match="imagenet cannot be downloaded"):
        md.create_dataset("imagenet", tmp_path, download=True)


def test_shapes_is_drawn_as_jpeg_folders(tmp_path):
    dataset = md.create_dataset("shapes", tmp_path, "val")
    assert (type(dataset).__name__, len(dataset), dataset.num_classes()) == ("ImageFolderDataset", 600, 6)
    assert json.loads((tmp_path / "shapes/.mindcv_data.json").read_text()) == {"version": 1, "dataset": "shapes"}


def test_a_version_1_download_folder_opens():
    dataset = md.create_dataset("mnist", FIXTURES / "download_v1", "train", False, download=True)
    assert column(dataset) == [3, 1]
