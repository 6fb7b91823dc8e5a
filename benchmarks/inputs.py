"""The benchmarks' datasets, made from a folder of photos."""

import contextlib
import functools
import http.server
import itertools
import tarfile
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image


def link_photos(photos: Path, root: Path, count: int) -> Path:
    """An image folder of ten classes, whose files are links to the photos in turn."""
    files = sorted(path.resolve() for path in photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        raise SystemExit(f"{photos} holds no JPEG files.")
    for number, file in zip(range(count), itertools.cycle(files)):
        link = root / "train" / f"class{number % 10}" / f"{number}.jpg"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    return root


def save_again(photos: Path, folder: Path, count: int, size: tuple[int, int] | None = None, **options: object) -> Path:
    """Some of the photos, saved with Pillow's options. Enlarged ones get grain, or they would compress too well."""
    folder.mkdir(parents=True)
    for path in sorted(path for path in photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))[:count]:
        image = Image.open(path).convert("RGB")
        if size:
            grain = np.random.default_rng(0).integers(-6, 7, (*size[::-1], 1), np.int16)
            image = Image.fromarray((np.asarray(image.resize(size)) + grain).clip(0, 255).astype(np.uint8))
        image.save(folder / f"{path.stem}.jpg", **options)
    return folder


def write_tar(root: Path) -> Path:
    """An image folder's files in one archive beside it."""
    with tarfile.open(root.with_suffix(".tar"), "w", format=tarfile.USTAR_FORMAT, dereference=True) as archive:
        for path in sorted(root.glob("train/*/*")):
            archive.add(path, path.name)
    return root.with_suffix(".tar")


def write_cifar(root: Path) -> Path:
    """Noise in CIFAR-10's files: no operation's speed depends on the pixels."""
    folder = root / "cifar-10-batches-bin"
    folder.mkdir(parents=True)
    records = np.random.default_rng(0).integers(0, 256, (10_000, 3073), np.uint8)
    records[:, 0] %= 10
    for number in range(1, 6):
        records.tofile(folder / f"data_batch_{number}.bin")
    return folder


class _QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def served(folder: Path) -> Iterator[str]:
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(_QuietHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
