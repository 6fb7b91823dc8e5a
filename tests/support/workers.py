"""Loaders that run in worker processes, and the same on threads."""

import contextlib
import os
import time
from unittest import mock

import psutil
import pytest

import mindcv_data as md
from support.data import encode, picture, rows

FILES = [encode(picture(number, 40 + number % 5, 56)).tobytes() for number in range(32)]
_of_other_tests = set()


@pytest.fixture(autouse=True)
def own_family():
    _of_other_tests.update(family())


def photos(count=256):
    """A dataset whose labels are its samples' numbers."""
    return md.from_samples([FILES[number % len(FILES)] for number in range(count)], range(count))


def loader_of(dataset, size=16, batch_size=32, **options):
    transform = md.create_transforms("", size, options.get("is_training", True))
    options = {"is_training": True, "transform": transform, "num_parallel_workers": 2} | options
    return md.create_loader(dataset, batch_size, **options)


def on_threads(loader, epochs=1):
    with mock.patch.dict(os.environ, MINDCV_DATA_WORKERS="threads"):
        return [batch for _ in range(epochs) for batch in rows(loader)]


def family(parent=None):
    """The live processes that loaders have started, from the fork server to the last of its crew."""
    found = []
    for child in psutil.Process(parent).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if child not in _of_other_tests and any("fork_server" in word for word in child.cmdline()):
                found.append(child)
    return sorted(found, key=lambda process: (process.ppid() != (parent or os.getpid()), process.pid))


def are_gone(processes, seconds):
    def is_alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + seconds
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not any(map(is_alive, processes))


def batches_of(loader):
    return loader.create_tuple_iterator(num_epochs=1, output_numpy=True)
