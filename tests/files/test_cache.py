import contextlib
import errno
import fcntl
import os
import re
import shutil
import threading
import time

import numpy as np
import pytest

import mindcv_data as md
from mindcv_data.files import http
from mindcv_data.sampling.lanes import Lanes
from mindcv_data.sampling.plan import Plan
from support.containers import write_webdataset
from support.data import (
    assert_same,
    column,
    numbered,
    output_of,
    rows,
    shared,
    start_python,
)
from support.opening import PNG, in_order, labels_in

SAMPLES, SHARD = 2560, "shard.00007.mds"
EPOCH = """
import sys, mindcv_data as md
rank, ranks = int(sys.argv[4]), int(sys.argv[5])
root, cache, limit = sys.argv[1:4]
dataset = md.create_dataset("", root, cache_dir=cache, cache_limit=limit, num_shards=ranks, shard_id=rank)
for _, labels in md.create_loader(dataset, 16, transform=[]):
    print(*labels.asnumpy())
"""


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    root = tmp_path_factory.mktemp("packed")
    md.pack_dataset(numbered(SAMPLES), root / "train", shard_size=40 * 222 + 250)
    assert len(list(root.rglob("*.mds"))) == 64
    return root


@pytest.fixture
def total(packed):
    return sum(path.stat().st_size + 8 for path in packed.rglob("*.mds"))


@pytest.fixture
def server(serve, packed):
    return serve(packed)


def make(root, cache="cache", limit=None, batch=32, **sampling):
    dataset = md.create_dataset("", root, cache_dir=cache, cache_limit=limit, **sampling)
    return md.create_loader(dataset, batch, is_training=True, transform=md.create_transforms("cifar10", 8, True))


def cached(folder="cache"):
    return [
        os.path.join(top, name)
        for top, _, names in os.walk(folder)
        for name in names
        if name.endswith((".shard", ".part"))
    ]


@contextlib.contextmanager
def disk_stays_within(limit):
    sizes, done = [0], threading.Event()

    def watch():
        while not done.wait(0.001):
            with contextlib.suppress(FileNotFoundError):
                files = cached()
                size = sum(map(os.path.getsize, files))
                sizes.append(size if files == cached() else 0)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    assert 0 < max(sizes) <= limit


@pytest.mark.slow
def test_remote_equals_local_and_a_second_epoch_fetches_nothing(server, packed):
    local, remote = make(packed, "unused"), make(server.url)
    for _ in range(2):
        assert_same(rows(remote), rows(local))
    rows(make(server.url))
    assert len(server.fetched(".mds")) == 64
    assert not os.path.exists("unused")


def test_the_first_batch_waits_only_for_its_own_shards_and_others_follow(server):
    iterator = iter(make(server.url, batch=4))
    next(iterator)
    deadline = time.monotonic() + 20
    while len(server.fetched(".mds")) < 32 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert 32 <= len(server.fetched(".mds")) < 40  # the window of 16, and the next


@pytest.mark.slow
@pytest.mark.parametrize("tight", [False, True])
def test_a_small_cache_stays_within_its_limit_and_fetches_little_more(server, total, tight):
    with pytest.raises(md.ConfigError, match="too small") as caught:
        make(server.url, limit="20kB")
    limit = int(float(re.search(r"at least ([\d.]+)kB", str(caught.value))[1]) * 1000) if tight else total // 2
    loader = make(server.url, limit=limit)
    with disk_stays_within(limit):
        for _ in range(2):
            server.log.clear()
            assert sorted(column(loader)) == list(range(SAMPLES))
            assert server.bytes_sent(".mds") <= 1.3 * total


@pytest.mark.parametrize(("nodes", "per_node"), [(2, 1), (4, 1), (8, 1), (2, 8), (4, 4)])
def test_a_node_fetches_its_own_share(server, total, nodes, per_node):
    for rank in range(per_node, 2 * per_node):
        rows(make(server.url, num_shards=nodes * per_node, shard_id=rank))
    assert server.bytes_sent(".mds") <= 1.15 * total / nodes


def test_resume_fetches_no_finished_shard(server):
    first = make(server.url)
    iterator = iter(first)
    for _ in range(60):
        next(iterator)
    state, rest = first.state_dict(), [labels.asnumpy().tolist() for _, labels in iterator]
    server.log.clear()
    ranks = [make(server.url, "other", batch=16, num_shards=2, shard_id=rank) for rank in range(2)]
    for loader in ranks:
        loader.load_state_dict(state)
    assert [sorted([*a[1], *b[1]]) for a, b in zip(*map(rows, ranks), strict=True)] == [sorted(step) for step in rest]
    assert len(server.fetched(".mds")) == 16 + 1  # the first shard tells the images' depth


def test_batches_of_a_class_sorted_set_are_well_mixed(tmp_path):
    labels = np.repeat(np.arange(100), 64)
    md.pack_dataset(md.from_arrays(np.zeros((6400, 1, 1), np.uint8), labels), tmp_path / "train", shard_size=3400)
    streamed = np.reshape(column(md.create_loader(md.create_dataset("", tmp_path), 64, transform=[])), (-1, 64))
    full = np.random.default_rng(0).permutation(labels).reshape(-1, 64)
    ours, theirs = (np.mean([len(set(batch)) for batch in batches]) for batches in (streamed, full))
    assert ours > 0.98 * theirs


def test_neighbours_change_from_epoch_to_epoch():
    plan = Plan(6400, lanes=Lanes([100] * 64))
    batch = set(plan.samples(0, np.arange(64)))
    assert max(len(batch & set(later)) for later in plan.samples(1, np.arange(6400)).reshape(-1, 64)) < 12


def test_it_deletes_only_its_own_files(server, total):
    rows(make(server.url, limit=total // 2))
    others = [os.path.join(folder, "notes.shard") for folder in ("cache", os.path.dirname(cached()[0]))]
    for path in others:
        shutil.copy(cached()[0], path)
        os.utime(path, (1, 1))
    rows(make(server.url, limit=total // 3))
    assert all(map(os.path.getsize, others))


def test_a_repacked_remote_is_not_mixed_with_the_cache(serve, tmp_path):
    url = serve(tmp_path).url
    for shift in (0, 100):
        dataset = md.from_arrays(np.zeros((50, 8, 8), np.uint8), np.arange(50) + shift)
        md.pack_dataset(dataset, tmp_path / "train", shard_size=1000, overwrite=True)
        assert sorted(column(make(url))) == list(range(shift, shift + 50))


def test_a_changed_remote_without_hashes_is_noticed(serve, tmp_path):
    folder = shutil.copytree(shared("shards") / "composer_v1/val", tmp_path / "train", copy_function=shutil.copyfile)
    url = serve(tmp_path).url
    before, waiting = column(make(url, shuffle=False)), make(url, "other", shuffle=False)
    shard = folder / "000000.mds"
    shard.write_bytes(shard.read_bytes()[:-8] + (77).to_bytes(8, "little"))
    assert set(column(make(url, shuffle=False))) - set(before) == {77}
    os.utime(folder / "index.mds", (1, 1))
    with pytest.raises(md.CorruptDataError, match="changed while it was being read"):
        rows(waiting)


@pytest.mark.slow
@pytest.mark.parametrize("faults", [[500, 503], [429, 429], ["cut"], ["stall"], ["flip"]])
def test_a_passing_fault_is_tried_again(server, packed, monkeypatch, faults):
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 1.0)
    if faults == ["stall"]:
        monkeypatch.setenv("MINDCV_DATA_WORKERS", "threads")  # another process would wait the whole 30 s
    server.faults[SHARD], server.faults["index.json"] = list(faults), [503]
    assert_same(rows(make(server.url)), rows(make(packed)))
    assert not server.faults[SHARD]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "message"), [(500, "HTTP 500"), (404, "HTTP 404"), ("flip", "sha256"), ("cut", "was cut")]
)
def test_a_lasting_fault_names_the_shard_and_no_credential(server, fault, message):
    server.faults[SHARD] = [fault] * 100
    with pytest.raises(md.DataError, match=f"{server.url}/train/{SHARD}.*{message}") as caught:
        rows(make(server.url.replace("//", "//me:hunter2@") + "?token=hunter2"))
    assert "hunter2" not in str(caught.getrepr(style="no", chain=True)) + str(cached())
    assert not [path for path in cached() if path.endswith(".part")]


def test_a_flipped_byte_in_the_cache_is_fetched_again(server, packed):
    rows(make(server.url))
    with open(cached()[0], "r+b") as file:
        file.seek(5000)
        byte = file.read(1)[0]
        file.seek(5000)
        file.write(bytes([byte ^ 1]))
    assert_same(rows(make(server.url)), rows(make(packed)))
    assert len(server.fetched(".mds")) == 65


def test_a_full_disk_is_named_and_leaves_no_part(server, monkeypatch):
    def fill(file, download):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(md.DownloadError, match=r"cache.*No space left"):
        patch.setattr("mindcv_data.files.cache._fill", fill)
        rows(make(server.url))
    assert not cached()
    assert len(column(make(server.url))) == SAMPLES


@pytest.mark.slow
def test_a_rank_killed_while_downloading_holds_nobody_up(server, total):
    server.faults[SHARD] = ["stall"]
    victim = start_python(EPOCH, server.url, "cache", total, 0, 1)
    assert server.stalled.wait(60)
    threading.Timer(1, victim.kill).start()
    assert sorted(column(make(server.url, limit=total))) == list(range(SAMPLES))
    victim.communicate()
    assert not [path for path in cached() if path.endswith(".part")]


@pytest.mark.slow
def test_four_processes_share_one_cache(server, total):
    with disk_stays_within(total // 2):
        ranks = [start_python(EPOCH, server.url, "cache", total // 2, rank, 4) for rank in range(4)]
        labels = [int(word) for process in ranks for word in output_of(process).split()]
    assert sorted(labels) == list(range(SAMPLES))
    assert server.bytes_sent(".mds") <= 1.3 * total


@pytest.mark.slow
def test_a_paused_job_does_not_lock_the_cache(server, total):
    paused = make(server.url, limit=total // 2, seed=1).create_tuple_iterator(output_numpy=True)
    first = next(paused)
    with pytest.warns(md.DataWarning, match="too small for all the jobs"):
        assert len(column(make(server.url, limit=total // 3, seed=2))) == SAMPLES
    assert sorted([*first[1], *(label for _, labels in paused for label in labels)]) == list(range(SAMPLES))


def test_a_missing_remote_split(server):
    with pytest.raises(md.DatasetNotFoundError, match=rf"{server.url}/val \(HTTP 404\)"):
        md.create_dataset("", server.url, "val")


@pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks(tmp_path, serve, monkeypatch, code):
    def flock(*arguments):
        raise OSError(code, os.strerror(code))

    root = write_webdataset(tmp_path / "set", "train", ["0.png"], PNG[:1], [3], files=1)
    monkeypatch.setattr(fcntl, "flock", flock)
    assert labels_in(root, "train") == [3]
    with pytest.raises(md.DownloadError, match=r"no file locks.*cache_dir"):
        in_order(f"{serve(root).url}/train-0000.tar", "train")
