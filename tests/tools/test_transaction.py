"""A pack that is stopped at any file operation leaves the whole old set or the whole new one."""

import json
import os
import shutil

import pytest

import mindcv_data as md
from mindcv_data.base.errors import MissingSplitError
from mindcv_data.discovery.opening import open_source
from mindcv_data.formats.request import SourceOptions
from mindcv_data.sources.base import read_one
from mindcv_data.tools.cli import main
from support.data import FIXTURES, numbered, write_folder
from support.interrupts import STOPS, each_stop, file_operations, start_and_stop_at


@pytest.fixture(autouse=True)
def quick_sync(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # no test here cuts the power


def pack(*words):
    return main(["pack", *map(str, words), "num_parallel_workers=1"])


def seen(root):
    """What a reader finds in each split."""
    found = {}
    for split in ("train", "val", "test"):
        try:
            source = open_source("", root, split, SourceOptions())
        except MissingSplitError:
            continue
        found[split] = [read_one(source.read, index)["image"].tobytes() for index in range(len(source))]
    return found


def files(root):
    return {str(path.relative_to(root)): path.is_file() and path.read_bytes() for path in root.rglob("*")}


def check_each_stop(work, how, before, out):
    def reset():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(before, out)

    reset()
    old = seen(out)
    assert not work()
    new, finished, outcomes = seen(out), files(out), set()
    assert new != old
    for number in each_stop(work, how, reset):
        found = seen(out)
        assert found in (old, new), number
        outcomes.add(found == new)
        assert files(out) == finished or not work(), number  # it survives some errors
        assert files(out) == finished, number
    assert outcomes == {False, True}
    return old, new


@pytest.mark.slow
@pytest.mark.parametrize("how", STOPS)
def test_carving_val_out_of_its_own_input(tmp_path, how):
    assert not pack(write_folder(tmp_path / "data", ["train"], "ab", 5), "--out", tmp_path / "old", "--shard-size=8kB")
    out = tmp_path / "out"

    def work():
        return pack(out, "--out", out, "--overwrite", "val_fraction=0.2", "--compression=gz")

    old, new = check_each_stop(work, how, tmp_path / "old", out)
    assert (sorted(new["train"] + new["val"]), len(new["val"])) == (sorted(old["train"]), 2)


@pytest.mark.slow
def test_a_split_that_the_new_set_lacks_goes_with_the_rest(tmp_path):
    assert not pack(write_folder(tmp_path / "first", ["train", "val"], "ab", 1), "--out", tmp_path / "old")
    data, out = write_folder(tmp_path / "data", ["train"], "ab", 2), tmp_path / "out"
    old, new = check_each_stop(lambda: pack(data, "--out", out, "--overwrite"), "kill", tmp_path / "old", out)
    assert (list(old), list(new), os.listdir(out)) == (["train", "val"], ["train"], ["train"])


@pytest.mark.slow
def test_a_first_pack_needs_no_overwrite_to_finish(tmp_path):
    data, out = write_folder(tmp_path / "data", ["train", "val"], "ab", 1), tmp_path / "out"
    (tmp_path / "old").mkdir()
    check_each_stop(lambda: pack(data, "--out", out), "kill", tmp_path / "old", out)


@pytest.mark.slow
def test_pack_dataset_is_a_transaction(tmp_path):
    md.pack_dataset(numbered(5), tmp_path / "old/train", shard_size=900)
    dataset, out = numbered(6), tmp_path / "out"
    check_each_stop(lambda: md.pack_dataset(dataset, out / "train", overwrite=True), "kill", tmp_path / "old", out)


def test_a_killed_pack_says_so_and_a_running_one_is_left_alone(tmp_path, capsys):
    data, out = write_folder(tmp_path / "data"), tmp_path / "out"
    operations = file_operations(lambda: pack(data, "--out", tmp_path / "trial"))
    commit = next(number for number, operation in enumerate(operations) if operation[0] == "rename")
    synced = {os.path.basename(path) for kind, path, *_ in operations[:commit] if kind == "sync"}
    assert synced >= {*os.listdir(tmp_path / "trial/train"), "train", "val", ".packing.json.part"}
    start_and_stop_at(commit, "kill", lambda: pack(data, "--out", out)).result()
    with pytest.raises(md.DatasetNotFoundError, match=r"was interrupted.*same pack again"):
        md.create_dataset(root=out)
    paused = start_and_stop_at(commit, "pause", lambda: pack(data, "--out", tmp_path / "busy"))
    assert paused.stops_itself()
    assert pack(data, "--out", tmp_path / "busy", "--overwrite") == 1
    assert "another process is packing" in capsys.readouterr().err
    paused.result()
    assert seen(tmp_path / "busy") == seen(tmp_path / "trial")


def test_carving_twice_is_refused_and_the_command_says_what_it_wrote(tmp_path, capsys):
    out = tmp_path / "out"
    assert not pack(write_folder(tmp_path / "data"), "--out", out, "--json", "--shard-size=4kB")
    shards = list(out.glob("val/*.mds"))
    assert json.loads(capsys.readouterr().out)["splits"]["val"] == {
        "num_samples": 12,
        "num_shards": len(shards),
        "bytes": sum(path.stat().st_size for path in shards),
    }
    before = files(out)
    for setting in ("val_fraction=0.25", "val_split=none"):
        assert pack(out, "--out", out, "--overwrite", setting) == 1
        assert "out/val would be lost" in capsys.readouterr().err
    assert files(out) == before


def test_version_1_of_the_journal_is_read_and_finished(tmp_path):
    out = shutil.copytree(FIXTURES / "packing_v1", tmp_path / "out")
    assert seen(out) == seen(FIXTURES / "shards_v1")
    with pytest.raises(md.ConfigError, match="command again first"):
        md.pack_dataset(numbered(2), out / "train", overwrite=True)
    assert pack(write_folder(tmp_path / "data"), "--out", out) == 1  # another pack, which may not overwrite
    assert files(out) == files(FIXTURES / "shards_v1")
