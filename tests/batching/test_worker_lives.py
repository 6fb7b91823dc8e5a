"""Workers that are killed or crash, trainers that die, and long runs. `make test-soak` runs these for longer."""

import contextlib
import copy
import gc
import os
import random
import signal
import sys
import threading
import time

import psutil
import pytest

import mindcv_data as md
from support.data import assert_same, rows, start_python, write_images
from support.workers import are_gone, batches_of, family, loader_of, on_threads, own_family, photos  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error::mindcv_data.DataWarning")
ROUNDS = int(os.environ.get("MINDCV_DATA_SOAK_ROUNDS", "10"))


def test_any_process_may_be_killed_at_any_moment(tmp_path):
    md.pack_dataset(photos(), tmp_path / "train", shard_size=2**15, compression="gz")
    loader = loader_of(md.create_dataset("", tmp_path), 64, mixup=0.5, cutmix=1.0)
    unbroken = copy.copy(loader)
    chance = random.Random(0)
    rows(copy.copy(loader))
    killed = 0

    def kill(victim):
        nonlocal killed
        with contextlib.suppress(psutil.NoSuchProcess):
            victim.kill()
            killed += are_gone([victim], 10)

    for number in range(ROUNDS):
        server, *crew = family()
        killer = threading.Timer(chance.uniform(0, 0.03), kill, [server if number % 10 == 4 else chance.choice(crew)])
        killer.start()
        made = rows(loader)
        killer.join()
        assert_same(made, on_threads(unbroken))
        if len(family()) < 4:  # it came between two passes
            assert_same(rows(loader), on_threads(unbroken))
    assert killed >= 0.9 * ROUNDS


def dying_loader(tmp_path, number, times):
    """The worker that makes sample 20 sends itself this signal, so many times."""
    trainer = os.getpid()

    def fatal(sample, rng):
        if sample["label"] == 20 and os.getpid() != trainer and len(os.listdir(deaths)) < times:
            (deaths / str(os.getpid())).touch()
            os.kill(os.getpid(), number)
        return sample

    (deaths := tmp_path / "deaths").mkdir()
    names = [f"{number}.jpg" for number in range(32)]
    dataset = md.from_samples(names, range(32), root=write_images(tmp_path, *names), shuffle=False)
    transform = [*md.create_transforms("", 16, True), md.seeded(fatal, sample=True)]
    return loader_of(dataset, batch_size=8, transform=transform, python_multiprocessing=True)


@pytest.mark.parametrize(("number", "times"), [(signal.SIGSEGV, 1), (signal.SIGKILL, 4)])
def test_a_task_is_made_again(tmp_path, number, times):
    loader = dying_loader(tmp_path, number, times)
    assert_same(rows(copy.copy(loader)), on_threads(loader))
    assert len(os.listdir(tmp_path / "deaths")) == times


@pytest.mark.parametrize(
    ("number", "times", "message"),
    [(signal.SIGSEGV, 2, "2 worker processes have crashed .Segmentation fault"), (signal.SIGKILL, 5, "killed 5 times")],
)
def test_a_task_that_keeps_killing_its_worker_stops_the_run_in_its_turn(tmp_path, number, times, message):
    stream = batches_of(dying_loader(tmp_path, number, 100))
    next(stream), next(stream)
    with pytest.raises(md.DataError, match=rf"{message}.*20\.jpg") as caught:
        next(stream)
    assert "15.jpg" not in str(caught.value)
    assert len(os.listdir(tmp_path / "deaths")) == times


TRAINER = f"""
import os, sys, time
sys.path[:] = {sys.path!r}
from support.workers import *
"""


@pytest.mark.slow
def test_no_worker_outlives_a_killed_trainer_whose_child_lives_on():
    trainer = start_python(
        TRAINER
        + """
loader = loader_of(photos(), target_transform=int, transform=lambda image: time.sleep(60), python_multiprocessing=True)
__import__("threading").Thread(target=rows, args=[loader]).start()
while len(family()) < 4:
    time.sleep(0.05)
if child := os.fork():
    print(child, flush=True)
time.sleep(60)
"""
    )
    child = int(trainer.stdout.readline())
    try:
        crew = family(trainer.pid)
        trainer.kill()
        assert len(crew) == 4
        assert are_gone(crew, 2)
    finally:
        os.kill(child, signal.SIGKILL)
        trainer.communicate()


@pytest.mark.slow
def test_ctrl_c_ends_a_wait_at_once_and_the_loader_works_again():
    trainer = start_python(
        TRAINER
        + """
os.setpgid(0, 0)
pause = [60]
transform = [lambda image: time.sleep(pause[0]) or image[:4]]
loader = loader_of(photos(), transform=transform, python_multiprocessing=True, is_training=False)
for waits_for in ("the server", "a batch"):
    try:
        print(flush=True)
        rows(loader)
    except KeyboardInterrupt:
        pass
pause[0] = 0
print(len(rows(loader)), flush=True)
pause[0] = 60
rows(loader)
"""
    )
    for processes in (1, 4):
        trainer.stdout.readline()
        while len(family(trainer.pid)) != processes:
            time.sleep(0.02)
        time.sleep(0.1)
        os.killpg(trainer.pid, signal.SIGINT)
    assert trainer.stdout.readline() == "8\n"
    time.sleep(0.5)
    crew = family(trainer.pid)
    os.killpg(trainer.pid, signal.SIGINT)
    _, errors = trainer.communicate(timeout=20)
    assert errors.count("Traceback") == 1
    assert errors.endswith("KeyboardInterrupt\n")
    assert are_gone(crew, 0)


def resources():
    processes = [psutil.Process(), *family()]
    memory = sum(process.memory_full_info().pss for process in processes)
    counts = [sum(process.num_fds() for process in processes), sum(process.num_threads() for process in processes)]
    return memory, *counts, len(psutil.Process().children(recursive=True))


def assert_no_growth(work, rounds, spare_files):
    for _ in range(3):
        work()
    time.sleep(0.2)  # for the threads of the last pass to end
    memory, files, threads, processes = resources()
    for _ in range(rounds):
        work()
    time.sleep(0.2)
    now = resources()
    assert now[0] < memory + 25e6
    assert now[1] <= files + spare_files
    assert now[2:] <= (threads, processes)


def test_many_epochs_whole_and_abandoned_leave_nothing_behind():
    loader = loader_of(photos(), 64, is_training=False)

    def epochs():
        assert sum(1 for _ in loader) == 8
        next(iter(loader))

    assert_no_growth(epochs, 3 * ROUNDS, spare_files=24)  # the pools hold a few buffers more or fewer


@pytest.mark.slow
def test_dropped_loaders_leave_nothing_behind():
    def drop():
        next(iter(loader_of(photos(), 64)))
        gc.collect()
        assert not family()

    assert_no_growth(drop, ROUNDS if ROUNDS > 10 else 2, spare_files=0)
