"""Small inputs, written without the package's help."""

import gzip
import io
import os
import pickle
import struct
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mindcv_data as md

PROJECT = Path(__file__).parents[2]
FIXTURES = PROJECT / "tests" / "fixtures"


def shared(name):
    path = PROJECT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs the real files in ../shared/data/{name}")
    return path


def picture(seed=0, height=48, width=64):
    """Smooth colour with some grain, as a photo has."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(20, 236, (5, 6, 3), np.uint8)).resize((width, height), Image.BICUBIC)
    return (np.asarray(coarse) + rng.normal(0, 5, (height, width, 3))).clip(0, 255).astype(np.uint8)


def encode(pixels, kind="JPEG", **options):
    buffer = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(buffer, kind, **options)
    return np.frombuffer(buffer.getvalue(), np.uint8)


def write_images(root, *names, seed=0):
    for number, name in enumerate(names):
        path = Path(root) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        kind = "PNG" if name.lower().endswith(".png") else "JPEG"
        path.write_bytes(encode(picture(seed + number, 40 + number % 7, 56 - number % 5), kind))
    return root


def write_folder(root, splits=("train", "val"), classes="abc", count=4):
    return write_images(
        root, *(f"{split}/{name}/{n:02}.jpg" for split in splits for name in classes for n in range(count))
    )


def write_mnist(folder, counts=(30, 10), suffix="", mark="-"):
    folder.mkdir(parents=True, exist_ok=True)
    rng, written = np.random.default_rng(1), {}
    for split, prefix, count in zip(("train", "test"), ("train", "t10k"), counts, strict=True):
        images, labels = rng.integers(0, 256, (count, 28, 28, 1), np.uint8), rng.integers(0, 10, count, np.uint8)
        pack = gzip.compress if suffix == ".gz" else bytes
        (folder / f"{prefix}-images{mark}idx3-ubyte{suffix}").write_bytes(
            pack(struct.pack(">4I", 2051, count, 28, 28) + images.tobytes())
        )
        (folder / f"{prefix}-labels{mark}idx1-ubyte{suffix}").write_bytes(
            pack(struct.pack(">2I", 2049, count) + labels.tobytes())
        )
        written[split] = images, labels
    return written


def write_cifar(folder, name="cifar10", count=6, protocol=None):
    """The binary version, or with a pickle protocol the Python one."""
    folder.mkdir(parents=True, exist_ok=True)
    hundred = name == "cifar100"
    files = {
        "train": ["train"] if hundred else [f"data_batch_{n}" for n in range(1, 6)],
        "test": ["test" if hundred else "test_batch"],
    }
    rng, written = np.random.default_rng(2), {}
    for split, stems in files.items():
        pixels = rng.integers(0, 256, (len(stems), count, 3072), np.uint8)
        labels = rng.integers(0, 100 if hundred else 10, (len(stems), count), np.uint8)
        for stem, rows, fine in zip(stems, pixels, labels, strict=True):
            columns = {b"coarse_labels": fine // 5, b"fine_labels": fine} if hundred else {b"labels": fine}
            if protocol is None:
                (folder / f"{stem}.bin").write_bytes(np.column_stack([*columns.values(), rows]).tobytes())
            else:
                (folder / stem).write_bytes(
                    pickle.dumps({b"data": rows} | {k: v.tolist() for k, v in columns.items()}, protocol)
                )
        written[split] = pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels.ravel()
    return written


def numbered(count, side=8, **sampling):
    """A dataset whose labels are its samples' numbers."""
    images = np.random.default_rng(3).integers(0, 256, (count, side, side, 3), np.uint8)
    return md.from_arrays(images, np.arange(count), **sampling)


def rows(dataset):
    return list(dataset.create_tuple_iterator(num_epochs=1, output_numpy=True))


def column(dataset, place=1):
    """One pass's values of a column, with the batches joined."""
    return [value for row in rows(dataset) for value in np.atleast_1d(row[place]).tolist()]


def assert_same(first, second):
    assert len(first) == len(second) > 0
    for one, other in zip(first, second, strict=True):
        for a, b in zip(one, other, strict=True):
            np.testing.assert_array_equal(a, b, strict=True)


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name == "mindcv_data"]


def start_python(code, *arguments, launcher=()):
    command = [*launcher, sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def python_on_one_core():
    """The command for a script that trains. MindSpore's threads spin, which is slow beside a busy core."""
    cores = sorted(os.sched_getaffinity(0))
    runner = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    return "taskset", "--cpu-list", str(cores[runner % len(cores)]), sys.executable


def output_of(process, timeout=120):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == 0, (out, err)
    return out
