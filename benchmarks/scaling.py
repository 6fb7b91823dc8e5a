"""Images a second at 1 to 16 workers, beside timm where that is installed. It needs no MindSpore."""

import argparse
import importlib.util
import os
import statistics
import tempfile
import time
from pathlib import Path

from contenders import BATCH, Epoch, timm
from inputs import link_photos

from mindcv_data import create_transforms, kernel
from mindcv_data.batching.options import LoaderOptions
from mindcv_data.discovery.opening import open_source
from mindcv_data.formats.request import SourceOptions
from mindcv_data.ms.batches import batches_of
from mindcv_data.sampling.schedule import Position
from mindcv_data.sampling.selection import SamplingOptions, select

WORKERS = (1, 2, 4, 8, 16)
SAMPLES_A_WORKER = 1024


def ours(root: Path, workers: int) -> Epoch:
    """The loader's threads, without the Loader around them, which is a MindSpore dataset."""
    selection = select(open_source("", root, "train", SourceOptions()), SamplingOptions())
    transform = create_transforms(is_training=True, antialias=True)  # as timm resizes
    batches = batches_of(selection, LoaderOptions(BATCH, False, True, transform, num_parallel_workers=workers))
    return lambda: (batch[0] for batch, _ in batches.open(Position()))


def rate(epoch: Epoch) -> float:
    started = time.perf_counter()
    return sum(map(len, epoch())) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    kernel.warn_of_absence()
    kernel.book = bytearray(8)  # no room for marks, as on a dataset of ImageNet's size
    cores = len(os.sched_getaffinity(0))
    print("| Workers | Ours, images/s | Times one worker | timm, images/s | Ours over timm |\n|" + " --- |" * 5)
    alone = None
    for workers in WORKERS:
        if workers > cores:
            print(f"| {workers} | not run on {cores} cores | | | |")
            continue
        with tempfile.TemporaryDirectory() as folder:
            root = link_photos(args.photos, Path(folder), SAMPLES_A_WORKER * workers)
            epochs = [ours(root, workers)]
            if importlib.util.find_spec("timm"):
                epochs.append(timm(workers)("antialias", str(root)))
            rounds = [[rate(epoch) for epoch in epochs] for _ in range(1 + args.rounds)][1:]
        our_rate, *their_rate = map(statistics.median, zip(*rounds, strict=True))
        alone = alone or our_rate
        peer = "not installed |"
        if their_rate:
            peer = f"{their_rate[0]:,.0f} | {statistics.median(a / b for a, b in rounds):.2f}"
        print(f"| {workers} | {our_rate:,.0f} | {our_rate / alone:.2f} | {peer} |", flush=True)


if __name__ == "__main__":
    main()
