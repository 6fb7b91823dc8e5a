"""Images a second at 1 to 16 workers, for ImageNet beside timm where that is installed. It needs no MindSpore."""

import argparse
import importlib.util
import os
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from annotated import MOST_BOXES, RECIPES
from contenders import BATCH, Epoch, timm
from inputs import jpeg_files, link_photos, write_annotated

from mindcv_data import create_transforms, kernel
from mindcv_data.batching.options import LoaderOptions
from mindcv_data.discovery.opening import open_source
from mindcv_data.formats.request import SourceOptions
from mindcv_data.ms.batches import batches_of
from mindcv_data.sampling.schedule import Position
from mindcv_data.sampling.selection import SamplingOptions, select

WORKERS = (1, 2, 4, 8, 16)
SAMPLES_A_WORKER = 1024


def ours(work: str, root: Path, workers: int) -> Epoch:
    """The loader's workers, without the Loader around them, which is a MindSpore dataset."""
    if work == "imagenet":
        reading = SourceOptions()
        options = LoaderOptions(
            BATCH, False, True, create_transforms(is_training=True, antialias=True)
        )  # as timm resizes
    else:
        reading = SourceOptions(cache_dir=root / "cache", format="coco", label_type="boxes")
        transform = create_transforms("", RECIPES[work][1], True, recipe=work)
        options = LoaderOptions(BATCH, False, True, transform, pad_boxes=MOST_BOXES)
    selection = select(open_source("", root, "train", reading), SamplingOptions())
    batches = batches_of(selection, replace(options, num_parallel_workers=workers))
    return lambda: (batch[0] for batch, _ in batches.open(Position()))


def rate(epoch: Epoch) -> float:
    started = time.perf_counter()
    return sum(map(len, epoch())) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--work", choices=("imagenet", "ssd", "yolo"), default="imagenet")
    args = parser.parse_args()
    kernel.warn_of_absence()
    os.environ["MINDCV_DATA_MARKED_FILES"] = "0"  # no room for marks, as on a dataset of ImageNet's size
    cores = len(os.sched_getaffinity(0))
    print("| Workers | Ours, images/s | Times one worker | timm, images/s | Ours over timm |\n|" + " --- |" * 5)
    alone = None
    for workers in WORKERS:
        if workers > cores:
            print(f"| {workers} | not run on {cores} cores | | | |")
            continue
        with tempfile.TemporaryDirectory() as folder:
            if args.work == "imagenet":
                root = link_photos(args.photos, Path(folder), SAMPLES_A_WORKER * workers)
            else:
                root = write_annotated(jpeg_files(args.photos), Path(folder, "set"), SAMPLES_A_WORKER // 2 * workers)
            epochs = [ours(args.work, root, workers)]
            if args.work == "imagenet" and importlib.util.find_spec("timm"):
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
