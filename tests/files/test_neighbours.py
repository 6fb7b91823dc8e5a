"""What other processes do to a running job: stop, fork, delete the cache, replace the files."""

import itertools
import json
import os
import shutil
import signal
import threading
import time

import numpy as np
import pytest

import mindcv_data as md
from mindcv_data.base.threads import ordered_map
from mindcv_data.files import locks, waits
from mindcv_data.files.cache import Cache
from mindcv_data.files.local import LocalFiles
from mindcv_data.files.prefetch import RandomReader
from mindcv_data.files.remote import remote_files
from mindcv_data.files.stores import LocalStore, RemoteStore
from mindcv_data.formats.shards.manifest import read_manifest
from support.data import column, numbered, start_python
from support.interrupts import STOPS, Child, each_stop, start_and_stop_at, watch_files

SIZE = 1000  # of a file in the cache, with its checksum


def content(number):
    return number.to_bytes(4, "little") * 248


def use(cache, number, in_mid_download=lambda: None):
    def download():
        yield content(number)[:500]
        in_mid_download()
        yield content(number)[500:]

    with cache.open(f"{number:032x}", SIZE - 8, download, threading.Event(), False) as file:
        data = os.pread(file.fileno(), SIZE - 8, 0)
    assert data in (content(number), b"")  # empty once evicted, which a reader notices
    return bool(data)


def held_bytes(cache):
    return sum(entry.stat().st_size for entry in os.scandir(cache.folder) if entry.name != "lock")


@pytest.fixture
def cache():
    return Cache("cache", 2 * SIZE)


def refill(cache):
    shutil.rmtree("cache", ignore_errors=True)
    assert use(cache, 1) and use(cache, 2)


@pytest.mark.slow
def test_a_job_that_is_paused_anywhere_holds_nobody_up_and_does_no_harm_when_it_wakes(cache, monkeypatch):
    monkeypatch.setattr(locks, "STALL_SECONDS", 0.15)
    in_lock = set()
    for number in itertools.count():
        refill(cache)
        child = start_and_stop_at(number, "pause", lambda: use(cache, 3))
        try:
            if not child.stops_itself():
                break
            in_lock.add(locks.is_held(f"{cache.folder}/lock"))
            assert Child(lambda: all(use(cache, key) for key in (1, 3, 4, 3))).result(20)
        finally:
            child.result()
        assert all(use(cache, key) for key in (3, 5))
        assert held_bytes(cache) <= cache.limit
    assert in_lock == {False, True}


@pytest.mark.slow
@pytest.mark.parametrize("how", STOPS)
def test_the_limit_holds_after_a_stop_anywhere(cache, how):
    for _ in each_stop(lambda: use(cache, 3), how, lambda: refill(cache)):
        for key in (4, 3, 5):
            assert use(cache, key)
            assert held_bytes(cache) <= cache.limit
        assert held_bytes(cache) == cache.limit


def test_a_slow_neighbour_is_waited_for_aloud_and_not_taken_over(cache, monkeypatch, caplog):
    monkeypatch.setattr(locks, "STALL_SECONDS", 0.6)
    monkeypatch.setattr(waits, "NOTICE_SECONDS", 0.1)
    begun = threading.Event()
    slow = threading.Thread(target=use, args=(cache, 1, lambda: (begun.set(), time.sleep(1.5))))
    slow.start()
    begun.wait()
    assert use(cache, 1, lambda: pytest.fail("fetched twice"))
    slow.join()
    assert "another process is fetching" in caplog.text


def test_the_cache_may_be_deleted_at_any_step(cache):
    def run(number):
        turns = itertools.count()
        watch_files(lambda *_: next(turns) == number and shutil.rmtree("cache"))
        return use(cache, 3), next(turns) > number

    for number in itertools.count():
        refill(cache)
        whole, deleted = Child(lambda number=number: run(number)).result()
        assert whole
        if not deleted:
            break
    assert number > 10


def test_a_new_shard_costs_no_more_file_calls_in_a_large_cache(monkeypatch):
    calls, stat, counts = itertools.count(), os.stat, []
    monkeypatch.setattr(os, "stat", lambda *given, **options: (next(calls), stat(*given, **options))[1])
    for shards in (30, 300):
        for key in range(shards + 1):
            use(Cache(f"cache{shards}", shards * SIZE), key)
        before = next(calls)
        for key in range(1000, 1020):
            use(cache := Cache(f"cache{shards}", shards * SIZE), key)
        counts.append(next(calls) - before)
        assert held_bytes(cache) == cache.limit
    assert counts[1] <= counts[0]


def test_the_least_recently_used_shard_goes_first():
    cache = Cache("cache", 3 * SIZE)
    for key in (1, 2, 3, 4, 2, 5):
        use(cache, key)
        time.sleep(0.01)  # a file's time has coarse steps
    assert sorted(name[31] for name in os.listdir(cache.folder) if name != "lock") == ["2", "4", "5"]


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    root = tmp_path_factory.mktemp("packed")
    md.pack_dataset(numbered(640), root / "train", shard_size=40 * 222 + 250)
    return root


def test_an_epoch_goes_on_when_a_tight_cache_is_deleted_in_mid_download(serve, packed):
    server = serve(packed)
    dataset = md.create_dataset("", server.url, cache_dir="cache", cache_limit="85kB")
    server.always = lambda: shutil.rmtree("cache", ignore_errors=True)
    assert sorted(column(md.create_loader(dataset, 16, transform=[]))) == list(range(640))


def test_a_fork_while_a_loader_runs(serve, packed, monkeypatch):
    monkeypatch.setattr(locks, "STALL_SECONDS", 600)
    server, go_on = serve(packed), threading.Event()
    dataset = md.create_dataset("", server.url, shuffle=False, cache_dir="cache")
    server.faults["shard.00001.mds"] = [lambda: (server.stalled.set(), go_on.wait(20))]
    loader = md.create_loader(dataset, 4, transform=[])
    iterator = loader.create_tuple_iterator(num_epochs=1, output_numpy=True)
    first = next(iterator)
    assert server.stalled.wait(20)

    def in_child():
        with pytest.raises(md.DataError, match="before the process forked"):
            list(iterator)
        return column(md.create_loader(dataset, 16, transform=[]))

    child = Child(in_child)
    go_on.set()
    in_order = column(md.create_loader(md.create_dataset("", packed, shuffle=False), 16, transform=[]))
    assert child.result() == in_order
    assert [label for _, labels in [first, *iterator] for label in labels] == in_order


def test_a_child_keeps_none_of_its_parents_locks(serve, packed):
    store = RemoteStore(read_manifest(remote_files(serve(packed).url + "/train", None)), Cache("cache", None))
    reader, block = RandomReader(store), store.open(0, threading.Event())
    (shard,) = [entry.path for entry in os.scandir(store.cache.folder) if entry.name != "lock"]
    sample = reader.read([(0, 3)])
    child = Child(lambda: (os.kill(os.getpid(), signal.SIGSTOP), reader.read([(0, 3)]))[1])
    try:
        assert child.stops_itself() and locks.is_held(shard)
        del block
        assert not locks.is_held(shard)
    finally:
        assert child.result() == sample


def test_closing_an_inherited_map_leaves_the_parent_alone():
    stops = []
    results = ordered_map(str, range(100), 2, on_stop=lambda: stops.append(1))
    next(results)
    assert Child(lambda: (results.close(), stops)[1]).result() == []
    assert len(list(results)) == 99


@pytest.mark.slow
def test_a_script_that_ends_with_live_iterators_exits_quietly(serve, packed):
    code = """
    import sys, mindcv_data as md
    datasets = [md.create_dataset("", root, cache_dir="cache") for root in sys.argv[1:]]
    iterators = [md.create_loader(data, 4, transform=[]).create_tuple_iterator(output_numpy=True) for data in datasets]
    print(len([next(iterator) for iterator in iterators]))
    """
    process = start_python(code, packed, serve(packed).url, f"file://{packed}")
    assert (*process.communicate(timeout=60), process.returncode) == ("3\n", "", 0)


def write_without_hashes(folder, shift, compression):
    md.pack_dataset(
        md.from_arrays(np.zeros((30, 8, 8), np.uint8), np.arange(30) + shift),
        folder,
        shard_size=1200,
        compression=compression,
    )
    index = json.loads((folder / "index.json").read_text())
    for shard in index["shards"]:
        shard["hashes"], shard["raw_data"]["hashes"] = [], {}
    (folder / "index.json").write_text(json.dumps(index))
    (folder / "mindcv_data.json").unlink()


@pytest.mark.parametrize(("compression", "number"), [(None, 1), ("gz", 1), (None, 0)])
@pytest.mark.parametrize("way", ["in place", "renamed, with the old date"])
def test_local_shards_without_hashes_that_are_replaced(tmp_path, compression, number, way):
    for name, shift in {"old": 0, "new": 100}.items():
        write_without_hashes(tmp_path / name, shift, compression)
    store = LocalStore(read_manifest(LocalFiles(str(tmp_path / "old"))))
    reader = RandomReader(store)
    before = reader.read([(0, 1)])
    for path in (tmp_path / "old").glob("shard*"):
        path.chmod(0o640)
    assert RandomReader(store).read([(1, 1)])  # a change of mode is no change
    time.sleep(0.01)
    for path in (tmp_path / "old").glob("shard*"):
        if way == "in place":
            shutil.copyfile(tmp_path / "new" / path.name, path)
        else:
            shutil.copystat(path, tmp_path / "new" / path.name)
            os.replace(tmp_path / "new" / path.name, path)
    if number == 0 and way != "in place":
        assert reader.read([(0, 1)]) == before  # the open file is still the old one
    else:
        with pytest.raises(md.CorruptDataError, match=rf"shard\.0000{number}.* changed while it was being read"):
            reader.read([(number, 1)])
