"""What the loader costs a trainer that runs Python, with threads and with worker processes. It needs two cores."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import annotated
import numpy as np
import psutil
from inputs import jpeg_files, link_photos, write_annotated
from PIL import Image

import mindcv_data as md

SAMPLES = 4096  # so that a measurement lies within one epoch
STEP_BATCHES = 1.5  # how long a step lasts, in the time that one worker takes for a batch
STEPS = 12  # in each measurement
WORKS = ("imagenet", "packed", "ssd", "deeplab", "yolo", "class")


class PillowPhotos:
    """A dataset class as users write one."""

    def __init__(self, root: Path) -> None:
        self.paths = sorted(root.glob("train/*/*"))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Image.Image, int]:
        return Image.open(self.paths[index]).convert("RGB"), index % 10


def make_loader(work: str, folder: Path) -> Any:
    options: dict[str, Any] = {"drop_remainder": True, "is_training": True, "num_parallel_workers": 1}
    if work in annotated.RECIPES:
        dataset, transform, own = annotated.our_parts(md, work, str(folder / "annotated"))
        return md.create_loader(dataset, annotated.BATCH, transform=transform, **options, **own)
    if work == "class":
        return md.create_loader(
            md.from_samples(PillowPhotos(folder / "imagenet")), 64, python_multiprocessing=True, **options
        )
    return md.create_loader(md.create_dataset("", folder / work), 64, **options)


def spin(count: int) -> None:
    total = 0
    for number in range(count):
        total += number & 3


def seconds_of(action: Any, times: int) -> float:
    started = time.perf_counter()
    for _ in range(times):
        action()
    return (time.perf_counter() - started) / times


def workers_cpu() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def measure(loader: Any) -> tuple[float, float, float]:
    """The slowdown of a step. Then the CPU microseconds for an image: in the trainer's process, and in all."""
    batches = iter(loader)
    seconds_of(lambda: next(batches), 4)
    own, others = time.process_time(), workers_cpu()
    batch_seconds = seconds_of(lambda: next(batches), STEPS)
    own, others = time.process_time() - own, workers_cpu() - others
    images = STEPS * loader.get_batch_size()
    count = int(10**6 * STEP_BATCHES * batch_seconds / seconds_of(lambda: spin(10**6), 1))

    def alone() -> float:
        time.sleep(5 * batch_seconds)  # in which the loader gets as far ahead as it goes, and comes to rest
        return seconds_of(lambda: spin(count), STEPS // 2)

    before = alone()
    beside = seconds_of(lambda: (next(batches), spin(count)), STEPS)
    return 2 * beside / (before + alone()), 1e6 * own / images, 1e6 * (own + others) / images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", nargs="+", choices=WORKS, default=WORKS)
    args = parser.parse_args()
    print("| Work | Slowdown, threads | Slowdown, processes | Trainer's µs an image | All µs an image |")
    print("|" + " --- |" * 5)
    slowdowns = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = link_photos(args.photos, folder / "imagenet", SAMPLES)
        write_annotated(jpeg_files(args.photos), folder / "annotated", SAMPLES // 4)
        pack = [sys.executable, "-m", "mindcv_data", "pack", str(files), "--out=packed", "--short-side=256"]
        subprocess.run(pack, cwd=folder, check=True, stdout=subprocess.PIPE)
        os.chdir(folder)
        for work in args.only:
            loader = make_loader(work, folder)
            rounds: dict[str, list[tuple[float, float, float]]] = {"threads": [], "auto": []}
            for _ in range(1 + args.rounds):
                for way, figures in rounds.items():
                    os.environ["MINDCV_DATA_WORKERS"] = way
                    loader.set_epoch(len(figures))
                    figures.append(measure(loader))
            threads, processes = (np.median(figures[1:], axis=0) for figures in rounds.values())
            slowdowns.append(processes[0])
            print(
                f"| {work} | {threads[0]:.2f} | {processes[0]:.2f} | {processes[1]:.1f} | {processes[2]:,.0f} |",
                flush=True,
            )
    print(f"\nThe geometric mean with processes is {statistics.geometric_mean(slowdowns):.2f}.")


if __name__ == "__main__":
    main()
