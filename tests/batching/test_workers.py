"""Worker processes give what threads give: the batches, the errors and the warnings."""

import collections
import copy
import gc
import logging
import os
import pickle
import random
import sys
import threading
import warnings

import fsspec
import numpy as np
import psutil
import pytest
from PIL import Image

import mindcv_data as md
from mindcv_data.batching.workers import job
from support.containers import write_parquet, write_webdataset
from support.data import assert_same, column, numbered, output_of, picture, rows, start_python, write_images
from support.scenes import items, scenes
from support.workers import FILES, batches_of, family, loader_of, on_threads, own_family, photos  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")


def pids(**options):
    """A loader whose images are the numbers of the processes that made them."""
    transform = [lambda image: np.array([os.getpid()])]
    return md.create_loader(photos(), 32, transform=transform, num_parallel_workers=2, **options)


def assert_as_on_threads(loader, epochs=2):
    expected = on_threads(copy.copy(loader), epochs)
    assert not family()
    assert_same([batch for _ in range(epochs) for batch in rows(loader)], expected)
    assert len(family()) > 2


# Which way


def test_the_same_workers_make_every_epoch_without_mindspore():
    loader = loader_of(photos(), mixup=0.8, cutmix=1.0, with_index=True)
    assert_as_on_threads(loader)
    crew = family()
    rows(loader)
    assert family() == crew
    assert not any("mindspore" in mapping.path for process in crew for mapping in process.memory_maps())


def test_short_passes_small_arrays_and_a_users_code_stay_on_threads():
    class Files:
        __len__ = FILES.__len__
        __getitem__ = FILES.__getitem__

    loaders = [
        loader_of(photos(255)),
        loader_of(numbered(300)),
        pids(),
        loader_of(photos(), target_transform=int),
        loader_of(md.concat_datasets([md.from_samples(Files())] * 8)),
        loader_of(md.from_samples([Image.fromarray(picture())] * 256)),
    ]
    assert all(map(rows, loaders))
    assert not family()


def test_an_unknown_choice_of_workers_stops(monkeypatch):
    monkeypatch.setenv("MINDCV_DATA_WORKERS", "thread")
    with pytest.raises(md.ConfigError, match=r"MINDCV_DATA_WORKERS='thread'.*'threads'"):
        rows(loader_of(photos()))


def test_workers_take_the_scripts_path_folder_environment_and_cores(tmp_path, monkeypatch):
    (tmp_path / "own_module.py").write_text(
        "import os, cv2, numpy\n"
        "def look(image):\n"
        "    threads = os.environ['OPENBLAS_NUM_THREADS'], cv2.getNumThreads()\n"
        "    facts = os.environ['SHADE'], *threads, os.path.exists('here')\n"
        "    return numpy.array([*map(int, facts), *os.sched_getaffinity(0)])"
    )
    monkeypatch.syspath_prepend(tmp_path)
    loader = md.create_loader(photos(4), 4, transform=__import__("own_module").look, python_multiprocessing=True)
    cores = os.sched_getaffinity(0)
    monkeypatch.setenv("SHADE", "7")
    assert column(loader, 0)[0] == [7, 1, 1, 0, *cores]
    monkeypatch.setenv("SHADE", "8")
    (tmp_path / "here").touch()
    monkeypatch.chdir(tmp_path)
    os.sched_setaffinity(0, {max(cores)})
    try:
        assert column(loader, 0)[0] == [8, 1, 1, 1, max(cores)]
    finally:
        os.sched_setaffinity(0, cores)


# The same batches


@pytest.mark.parametrize(("recipe", "kind"), [("yolo", "boxes"), ("deeplab", "mask"), ("clip", "text")])
def test_targets_come_as_on_threads(recipe, kind):
    own = scenes(8)
    samples = {
        "boxes": items(own),
        "mask": [(one.image, one.mask) for one in own],
        "text": [(one.image, ["a", "b" * number]) for number, one in enumerate(own)],
    }[kind]
    dataset = md.from_samples(samples * 32, label_type=kind)
    assert_as_on_threads(loader_of(dataset, transform=md.create_transforms("", 32, True, recipe=recipe)), 1)


def test_a_function_of_the_whole_sample_gives_its_own_columns():
    def described(sample, rng):
        return sample | {"word": "x" * int(rng.integers(1, 5)), "draw": rng.random()}

    transform = [*md.create_transforms("", 16, True), md.seeded(described, sample=True)]
    assert_as_on_threads(loader_of(photos(40), transform=transform, python_multiprocessing=True))


def test_a_resume_a_copy_a_pickle_and_two_passes_at_once():
    expected = on_threads(loader_of(photos()))
    loader = loader_of(photos(), in_memory="decoded")
    first, second = batches_of(loader), batches_of(copy.copy(loader))
    for batch in expected[:3]:
        assert_same([next(first), next(second)], [batch, batch])
    assert_same(list(second), expected[3:])
    resumed = pickle.loads(pickle.dumps(loader))
    resumed.load_state_dict(loader.state_dict())
    assert_same(rows(resumed), expected[3:])


def test_an_operation_that_is_changed_between_epochs_arrives():
    transform = md.create_transforms("", 16, True)
    loader = loader_of(photos(), transform=transform)
    rows(loader)
    next(op for op in transform if hasattr(op, "prob")).prob = 1.0
    expected = on_threads(copy.copy(loader))
    assert_same(rows(loader), expected)


# Memory


def test_a_batch_is_not_copied_and_one_that_is_kept_is_never_overwritten():
    loader = loader_of(photos(), 128, 2)
    expected = on_threads(copy.copy(loader))
    descriptors = psutil.Process().num_fds()
    kept = rows(loader)
    assert "memfd:mindcv_data" in mapping_of(kept[0][0])
    assert psutil.Process().num_fds() < descriptors + 100 < descriptors + len(kept)
    views = [images[1:, 0] for images, _ in kept[:4]]
    assert_same(kept, expected)
    del kept
    collections.deque(batches_of(loader), 0)
    del loader
    gc.collect()
    assert not family()
    assert_same([views], [[images[1:, 0] for images, _ in expected[:4]]])


def mapping_of(array):
    with open("/proc/self/maps") as lines:
        ranges = {tuple(int(end, 16) for end in line.split()[0].split("-")): line for line in lines}
    return next(line for (start, stop), line in ranges.items() if start <= array.ctypes.data < stop)


def test_memory_is_used_again_and_does_not_grow_with_the_workers(monkeypatch):
    monkeypatch.setattr("mindcv_data.batching.options.worker_count", lambda wanted: wanted)
    transform = md.create_transforms("", 64, True)
    loader = md.create_loader(photos(1024), 48, transform=transform, num_parallel_workers=8)
    assert len({mapping_of(images).split()[4] for images, _ in batches_of(loader)}) <= 8


def test_a_forked_child_keeps_its_batch_and_can_make_its_own():
    loader = loader_of(photos(), 64)
    expected = on_threads(copy.copy(loader), 2)
    stream = batches_of(loader)
    images, _ = next(stream)
    done, signal = os.pipe()
    if not (child := os.fork()):
        code = 1
        try:
            os.read(done, 1)
            np.testing.assert_array_equal(images, expected[0][0])
            with pytest.raises(md.DataError, match="before the process forked"):
                next(stream)
            loader.set_epoch(1)
            assert_same(rows(loader), expected[8:])
            code = 0
        finally:
            os._exit(code)
    del images
    assert_same([[column.copy() for column in batch] for batch in stream], expected[1:8])
    os.write(signal, b"x")
    assert os.waitpid(child, 0)[1] == 0
    assert_same(rows(loader), expected[8:])
    os.close(done), os.close(signal)


def test_samples_in_memory_are_held_once():
    large = [picture(number, 300, 400) for number in range(2)]
    dataset = md.from_samples(large * 128)
    loader = loader_of(dataset, in_memory=True)
    rows(loader)
    held = [
        mapping
        for process in (psutil.Process(), *family())
        for mapping in process.memory_maps(grouped=False)
        if "memfd" in mapping.path and mapping.size > 256 * large[0].nbytes
    ]
    assert len(held) == 1 + len(family())
    assert sum(mapping.pss for mapping in held) < 1.01 * 256 * large[0].nbytes
    assert all(process.memory_full_info().uss < 128 * large[0].nbytes + 6e7 for process in family())


def test_a_python_without_memfd_create(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os\ndel os.memfd_create")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delattr(os, "memfd_create")
    assert_as_on_threads(loader_of(photos(), 64, in_memory=True), 1)


@pytest.mark.slow
def test_a_full_dev_shm_does_not_matter():
    code = f"""
    import subprocess, sys, warnings
    subprocess.run("mount -t tmpfs -o size=4k none /dev/shm".split(), check=True)
    with open("/dev/shm/full", "wb") as file:
        file.write(bytes(4096))
    sys.path[:] = {sys.path!r}
    from support.workers import *
    warnings.simplefilter("error", md.DataWarning)
    loader = loader_of(photos(), 224)
    print(len(rows(loader)), len(family()) > 2)
    """
    if os.system("unshare --mount --map-root-user true 2> /dev/null"):
        pytest.skip("needs a mount namespace of its own")
    assert output_of(start_python(code, launcher=["unshare", "--mount", "--map-root-user"])) == "8 True\n"


# Blocks


def write_blocks(root, form):
    names = [f"{number}.jpg" for number in range(256)]
    images = [FILES[number % len(FILES)] for number in range(256)]
    if form == "shards":
        md.pack_dataset(photos(), root / "train", shard_size=2**15, compression="gz")
    elif form == "webdataset":
        write_webdataset(root, "train", names, images, range(256), files=8, info=True)
    else:
        write_parquet(root, "train", names, images, range(256), files=1, row_group_size=32, compression="snappy")
    return root


@pytest.mark.parametrize("form", ["shards", "webdataset", "parquet"])
def test_each_block_is_fetched_once_for_all_the_workers(tmp_path, serve, form):
    server = serve(write_blocks(tmp_path / "set", form))
    address = server.url + ("/data/train-00000-of-00001.parquet" if form == "parquet" else "")
    fetched = rows(loader_of(md.create_dataset("", address, cache_dir="one")))
    in_processes = list(server.log)
    server.log.clear()
    assert_same(fetched, on_threads(loader_of(md.create_dataset("", address, cache_dir="other"))))
    assert sorted(in_processes) == sorted(server.log)


@pytest.mark.parametrize("form", ["shards", "parquet"])
def test_no_worker_inflates_a_block(tmp_path, form):
    """So each reads only the records of its own rows."""
    dataset = md.create_dataset("", write_blocks(tmp_path / "set", form))
    loader = loader_of(md.concat_datasets([dataset, dataset]))
    assert_as_on_threads(loader, 1)
    _, *workers, _ = family()
    before = sum(worker.io_counters().read_chars for worker in workers)
    rows(loader)
    assert sum(worker.io_counters().read_chars for worker in workers) - before < 1.05 * 16 * sum(map(len, FILES))


def test_a_long_wait_reaches_the_scripts_log(tmp_path, serve, monkeypatch, caplog):
    (tmp_path / "sitecustomize.py").write_text(
        "from mindcv_data.files import http, waits\nwaits.NOTICE_SECONDS = 0.1\nhttp.FIRST_PAUSE_SECONDS = 0.2"
    )
    server = serve(write_blocks(tmp_path / "set", "shards"))
    loader = loader_of(md.create_dataset("", server.url, cache_dir="cache"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    server.faults["shard.00003.mds.gz"] = [503, 503]
    with caplog.at_level(logging.WARNING, "mindcv_data"):
        assert len(rows(loader)) == 8
    assert any("shard.00003" in line and "503" in line for line in caplog.messages)


# Errors and warnings


def test_unreadable_files_stop_or_are_replaced_in_their_turn(tmp_path):
    root = write_images(tmp_path / "set", *(f"a/{number:03}.jpg" for number in range(256)))
    for number in (100, 200):
        (root / f"a/{number}.jpg").write_bytes(b"no image")
    dataset = md.create_dataset("", root, "", False)
    stream = batches_of(loader_of(dataset))
    assert len([next(stream) for _ in range(3)]) == 3
    with pytest.raises(md.CorruptDataError, match=r"a/100\.jpg"):
        next(stream)
    with pytest.warns(md.DataWarning) as caught:
        replaced = rows(loader_of(dataset, on_error="replace", with_index=True))
        assert len(caught) == 2
        assert_same(replaced, on_threads(loader_of(dataset, on_error="replace", with_index=True)))
    for number in range(110, 120):
        (root / f"a/{number}.jpg").write_bytes(b"no image")
    with pytest.warns(md.DataWarning), pytest.raises(md.CorruptDataError, match="more than 10 samples"):
        rows(loader_of(dataset, on_error="replace"))


def test_a_users_errors_and_warnings_keep_their_types_and_turns():
    class Odd(Exception):
        def __init__(self, index, why):
            super().__init__(f"{index} is {why}")
            self.lock = threading.Lock()

    class Numbers:
        def __len__(self):
            return 40

        def __getitem__(self, index):
            if os.getpid() != trainer and index == 13:
                warnings.warn("13 is unlucky", FutureWarning, stacklevel=1)
            if os.getpid() != trainer and index == 25:
                raise Odd(index, "odd")
            return np.zeros((4, 4, 3), np.uint8), index

    trainer = os.getpid()
    stream = batches_of(loader_of(md.from_samples(Numbers(), shuffle=False), 4, 10, python_multiprocessing=True))
    with warnings.catch_warnings():
        warnings.simplefilter("error", FutureWarning)
        next(stream)
    with pytest.warns(FutureWarning, match="13 is unlucky"):
        next(stream)
    with pytest.raises(Odd, match="25 is odd") as caught:
        next(stream)
    assert "in __getitem__" in str(caught.value.__cause__)


def test_threads_take_over_what_workers_cannot_open(tmp_path):
    root = write_blocks(tmp_path / "set", "shards")
    fsspec.filesystem("memory").put(str(root), "/set", recursive=True)
    try:
        loader = loader_of(md.create_dataset("", "memory://set", cache_dir="cache"))
        with pytest.warns(md.DataWarning, match="threads make this loader's batches.*memory://"):
            first = rows(loader)
        assert_same(first + rows(loader), on_threads(loader_of(md.create_dataset("", root)), 2))
    finally:
        fsspec.filesystem("memory").rm("/set", recursive=True)


@pytest.mark.parametrize("fault", ["no interpreter", "it exits", "a lock", "too large"])
def test_threads_take_over_where_workers_do_not_start(monkeypatch, fault):
    lock = threading.Lock()
    options = {"target_transform": lambda label: lock and label, "python_multiprocessing": True}
    if fault != "a lock":
        options = {}
    if fault == "too large":
        monkeypatch.setattr(job, "_MOST_BYTES", 2**14)
    elif fault != "a lock":
        monkeypatch.setattr(sys, "executable", "/bin/false" if fault == "it exits" else "/no/python")
    with pytest.warns(md.DataWarning, match="slower.*MINDCV_DATA_WORKERS=threads"):
        assert_same(rows(loader_of(photos(), **options)), on_threads(loader_of(photos())))
    assert not family()


# A user's code


def test_a_users_state_arrives_in_every_pass():
    shade = [1]
    loader = pids(python_multiprocessing=True, target_transform=lambda label: shade[0])
    assert os.getpid() not in {pid for (pid,) in column(loader, 0)}
    server = family()[0]
    shade[0] = 2
    assert set(column(loader)) == {2}
    assert family()[0] == server


def test_a_users_generators_follow_the_sample():
    class Noisy:
        def __init__(self):
            self.rng = np.random.default_rng(1)
            self.flip = md.seeded(lambda image, rng: rng.random())

        def __len__(self):
            return 24

        def __getitem__(self, index):
            draws = [random.random(), np.random.rand(), self.rng.random(), self.flip(np.zeros(1)).item()]
            return {"image": np.zeros((4, 4, 3), np.uint8), "label": draws}

    def draws(workers):
        dataset = md.from_samples(Noisy(), label_type="float")
        loader = loader_of(dataset, 4, 12, num_parallel_workers=workers, python_multiprocessing=True)
        return column(loader) + column(loader)

    found = draws(2)
    assert len(np.unique(found)) == 2 * 24 * 4
    assert found == draws(1)


def test_workers_do_not_share_the_offset_of_a_modules_open_file(tmp_path, monkeypatch):
    (tmp_path / "numbers").write_bytes(bytes(range(48)))
    (tmp_path / "own_reader.py").write_text(
        "import time, numpy\n"
        f"file = open({str(tmp_path / 'numbers')!r}, 'rb', buffering=0)\n"
        "def read(sample, rng):\n"
        "    file.seek(int(sample['label']))\n"
        "    time.sleep(0.002)\n"
        "    return {'image': numpy.array(list(file.read(1))), 'label': sample['label']}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    transform = md.seeded(__import__("own_reader").read, sample=True)
    for images, labels in rows(loader_of(photos(48), transform=transform, python_multiprocessing=True)):
        assert images.ravel().tolist() == labels.tolist()
