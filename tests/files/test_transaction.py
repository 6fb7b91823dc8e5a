import dataclasses
import errno
import fcntl
import gzip
import hashlib
import itertools
import os
import shutil
import tarfile
import threading
import time

import pytest

import mindcv_data as md
from mindcv_data.files import http, locks, waits
from mindcv_data.files.downloads.catalogue import CATALOGUE, choose_mirrors
from support.data import write_cifar, write_mnist
from support.interrupts import STOPS, Child, each_stop, file_operations, start_and_stop_at


class Download:
    """A small dataset on a mirror, with its checksums in the catalogue."""

    def __init__(self, name, tmp_path, serve, monkeypatch):
        served, entry = tmp_path / "served", CATALOGUE[name]
        if name == "mnist":
            write_mnist(served, suffix=".gz")
            self.files = {path.stem: gzip.decompress(path.read_bytes()) for path in served.iterdir()}
        else:
            write_cifar(tmp_path / "plain", name, count=2)
            self.files = {path.name: path.read_bytes() for path in (tmp_path / "plain").iterdir()}
            served.mkdir()
            with tarfile.open(served / next(iter(entry.md5)), "w:gz") as tar:
                tar.add(tmp_path / "plain", entry.folder)
        md5 = {path.name: hashlib.md5(path.read_bytes()).hexdigest() for path in served.iterdir()}
        monkeypatch.setitem(CATALOGUE, name, dataclasses.replace(entry, md5=md5))
        self.root, self.folder, self.mirror = tmp_path / "root", tmp_path / "root" / entry.folder, serve(served)
        self._kind = md.MnistDownload if name == "mnist" else md.Cifar100Download

    def run(self):
        self._kind(self.root, mirrors=self.mirror.url).download()

    def reset(self):
        shutil.rmtree(self.root, ignore_errors=True)

    def is_whole(self):
        return {path.name: path.read_bytes() for path in self.folder.glob("[!.]*")} == self.files

    def leftovers(self):
        return [path for path in self.root.glob(".*/**/*") if path.is_file()]


@pytest.fixture
def download(request, tmp_path, serve, monkeypatch):
    return Download(getattr(request, "param", "cifar100"), tmp_path, serve, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("download", ["mnist", "cifar100"], indirect=True)
@pytest.mark.parametrize("how", STOPS)
def test_a_stop_anywhere_leaves_all_or_nothing_and_a_rerun_finishes(download, how):
    outcomes = set()
    for _ in each_stop(download.run, how, download.reset):
        outcomes.add(download.folder.exists())
        assert download.is_whole() or not download.folder.exists()
        download.run()
        assert download.is_whole()
        assert not download.leftovers()
    assert outcomes == {False, True}


def test_everything_is_synced_before_the_rename(download):
    operations = file_operations(download.run)
    (at,) = [at for at, operation in enumerate(operations) if operation[0] == "rename"]
    staged = operations[at][1]
    for path in [staged, *(os.path.join(staged, name) for name in os.listdir(download.folder))]:
        assert [kind for kind, name, *_ in operations[:at] if name == path][-1] == "sync"
    assert operations[at + 1] == ("sync", str(download.root))


@pytest.mark.slow
def test_a_job_that_is_paused_anywhere_is_taken_over_and_does_no_harm_when_it_wakes(download, monkeypatch):
    monkeypatch.setattr(locks, "STALL_SECONDS", 0.1)
    for number in itertools.count():
        download.reset()
        child = start_and_stop_at(number, "pause", download.run)
        try:
            if not child.stops_itself():
                break
            Child(download.run).result(20)
            assert download.is_whole()
        finally:
            child.result()
        assert download.is_whole()
        assert not download.leftovers()
    assert number > 15


def test_a_job_that_wakes_after_its_files_were_taken_publishes_no_part_of_them(download, monkeypatch):
    monkeypatch.setattr(locks, "STALL_SECONDS", 0.1)
    operations = file_operations(download.run)
    download.reset()
    between_files = next(
        at for at, (kind, path, *_) in enumerate(operations) if kind == "write" and path.endswith(".bin")
    )
    paused = start_and_stop_at(between_files, "pause", download.run)
    try:
        assert paused.stops_itself()
        download.mirror.always = 404
        for archive in download.root.glob(".*/*.tar.gz"):
            archive.unlink()
        with pytest.raises(md.DownloadError, match="404"):  # the job that takes over gets no further
            download.run()
        download.mirror.always = None
    finally:
        paused.result()
    assert download.is_whole()


def test_a_file_system_without_flock_downloads_once(download, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", flock)
    download.mirror.always = "slow"
    for child in [Child(download.run) for _ in range(3)]:
        child.result(15)
    assert download.is_whole()
    assert len(download.mirror.log) == 1


def test_a_slow_download_is_waited_for_aloud_and_not_taken_over(download, monkeypatch, caplog):
    monkeypatch.setattr(locks, "STALL_SECONDS", 0.6)
    monkeypatch.setattr(waits, "NOTICE_SECONDS", 0.1)
    begun = threading.Event()
    download.mirror.always = lambda: (begun.set(), time.sleep(1.5))
    first = Child(download.run)
    assert begun.wait(20)
    download.run()
    first.result()
    assert len(download.mirror.log) == 1
    assert "another process holds" in caplog.text


def test_a_download_that_makes_headway_outlasts_the_time_for_retries(download, monkeypatch):
    monkeypatch.setattr(http, "OPENING_SECONDS", 0)
    monkeypatch.setattr("mindcv_data.files.downloads.fetch._HEADWAY_BYTES", 100)
    download.mirror.faults["cifar-100-binary.tar.gz"] = ["cut"] * 3
    download.run()
    assert download.is_whole()


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_cifar_has_a_second_mirror_in_china(name, monkeypatch):
    monkeypatch.delenv("MINDCV_DATA_MIRRORS")
    assert choose_mirrors(CATALOGUE[name], None)[1:] == [
        "https://mindspore-website.obs.cn-north-4.myhuaweicloud.com/notebook/datasets/"
    ]
