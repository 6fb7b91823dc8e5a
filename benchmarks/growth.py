"""How the loader scales: the GIL's share, a trainer that holds it, memory, a large scan, a large photo, fetching."""

import argparse
import io
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import contenders
import cv2
import numpy as np
import psutil
import simplejpeg
from inputs import link_photos
from PIL import Image

import mindcv_data as md
from mindcv_data.base.launcher import World
from mindcv_data.sampling.lanes import Lanes
from mindcv_data.sampling.plan import Plan
from mindcv_data.sampling.schedule import Position, Schedule
from mindcv_data.transforms.chain import compile_chain


def loader(root: Path, work: str = "train", workers: int = 2):
    mixing = {"mixup": 0.8, "cutmix": 1.0} if work == "deit" else {}
    ops = md.create_transforms("imagenet", 224, True, **contenders.OPTIONS.get(work, {}))
    return md.create_loader(
        md.create_dataset(root=root), 64, True, True, transform=ops, num_parallel_workers=workers, **mixing
    )


def gil(photos: Path, folder: Path) -> None:
    """py-spy's samples with the GIL held, over all that it could have taken, while one worker runs."""
    root, rate, seconds = link_photos(photos, folder / "gil", 4096), 400, 15
    for work in ("train", "deit"):
        code = f"from growth import *\nbatches = loader(Path({str(root)!r}), {work!r}, 1)\nprint(flush=True)\n"
        code += "while True:\n for _ in batches: pass"
        with subprocess.Popen(
            [sys.executable, "-c", code], cwd=Path(__file__).parent, stdout=subprocess.PIPE
        ) as process:
            process.stdout.readline()
            spy = ["py-spy", "record", "--gil", "--nonblocking", "-f", "raw", "-o", str(folder / "samples")]
            try:
                done = subprocess.run(
                    [*spy, f"-r{rate}", f"-d{seconds}", f"-p{process.pid}"], capture_output=True, text=True, check=True
                )
            finally:
                process.kill()
        # A stack that changed while it was read is an error to py-spy, and only the GIL's holder can change one.
        held = sum(int(done.stdout.partition(word)[2].split()[0]) for word in ("Samples:", "Errors:"))
        print(f"GIL, {work}: held {held / (rate * seconds):.1%} of one worker's time")


def spinning(photos: Path, folder: Path) -> None:
    """How long a trainer waits for each batch, when its step is 200 ms of Python that never lets go of the GIL."""
    root = str(link_photos(photos, folder / "spinning", 2048))
    for contender in (contenders.ours, contenders.mindcv):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                waits = process.submit(waits_while_spinning, contender, root).result()
            except ModuleNotFoundError:
                continue
        print(f"spinning trainer, {contender.__name__}: waits {np.mean(waits):.1f} ms a step")


def waits_while_spinning(contender, root: str) -> list[float]:
    waits, asked = [], time.perf_counter()
    for _ in contender()("train", root)():
        given = time.perf_counter()
        waits.append(1000 * (given - asked))
        while (asked := time.perf_counter()) < given + 0.2:
            pass
    return waits[4:]  # the first steps wait for the loader to start


def opencv(photos: Path, folder: Path) -> None:
    """What OpenCV's own pool costs a bicubic recipe."""
    batches, spent = loader(link_photos(photos, folder / "opencv", 512), "deit"), {1: [], 2: [], 24: []}
    for _, threads in itertools.product(range(9), spent):
        cv2.setNumThreads(threads)
        batches.set_epoch(0)
        spent[threads].append(timeit.timeit(lambda: list(map(len, batches)), number=1, timer=time.process_time))
    for threads in (2, 24):
        ratio = np.median(np.divide(spent[threads], spent[1]))
        print(f"OpenCV, a pool of {threads}: {ratio:.2f} times the CPU time of none")
    cv2.setNumThreads(-1)


def memory(photos: Path, folder: Path) -> None:
    """Each size in a new process, so that one's freed memory does not count for the next."""
    for count, epochs in ((1024, 20), (10_240, 2)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            sizes = process.submit(peak_sizes, link_photos(photos, folder / str(count), count), epochs).result()
        print(f"memory, {count:,} samples: {sizes[1]:.0f} MB at most in epoch 2, {sizes[-1]:.0f} MB in epoch {epochs}")


def peak_sizes(root: Path, epochs: int) -> list[float]:
    batches = loader(root)
    return [max(psutil.Process().memory_info().rss for _ in batches) / 1e6 for _ in range(epochs)]


def scan(photos: Path, folder: Path) -> None:
    for label in range(1000):
        (place := folder / "scan/train" / f"n{label:08}").mkdir(parents=True)
        (first := place / f"n{label:08}_0.JPEG").touch()
        for number in range(1, 1300):
            os.link(first, place / f"n{label:08}_{number}.JPEG")
    create, started = md.create_dataset, time.perf_counter()
    size = len(create(root=folder / "scan"))
    seconds = time.perf_counter() - started
    tracemalloc.start()
    create(root=folder / "scan")
    print(f"scan, {size:,} files: {seconds:.1f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB at most")
    tracemalloc.stop()


def order(photos: Path, folder: Path) -> None:
    for size, ranks in ((1_281_167, 1), (14_000_000, 1024)):
        schedule = Schedule(Plan(size, world=World(ranks, 0)), 32, True)
        seconds = timeit.timeit(lambda s=schedule: s.samples(Position()), number=3) / 3
        print(f"order, {size:,} samples on {ranks} ranks: {seconds:.3f} s")


def large_photo(photos: Path, folder: Path) -> None:
    tiles = itertools.cycle(sorted(photos.glob("*.JPEG")))
    mosaic, file = Image.new("RGB", (4000, 3000)), io.BytesIO()
    for x, y in itertools.product(range(0, 4000, 1000), range(0, 3000, 750)):
        mosaic.paste(Image.open(next(tiles)).resize((1000, 750), Image.BICUBIC), (x, y))
    mosaic.save(file, "JPEG", quality=92)
    decode, resize = md.create_transforms(antialias=True)[:2]
    data, fused = np.frombuffer(file.getvalue(), np.uint8), compile_chain([decode, resize])
    ways = [
        lambda: fused.run(data, 0),
        lambda: decode(data),
        lambda: resize(decode(data)),
        lambda: simplejpeg.decode_jpeg(data, min_height=1, min_width=1),
    ]
    times = np.median([[timeit.timeit(way, number=1) for way in ways] for _ in range(15)], axis=0)
    for way, seconds in zip(("ours", "a full decode", "decode, then resize", "a decode at 1/8"), times, strict=True):
        print(f"12 megapixels in {len(data) / 1e6:.1f} MB, {way}: {seconds / times[1]:.2f} of a full decode")


def fetching(photos: Path, folder: Path) -> None:
    """The share of 256 shards that a node's ranks read in an epoch."""
    lanes = Lanes([200] * 256)
    for nodes, cards, repeats in [(n, c, r) for r in (1, 3) for c in (8, 1) for n in (2, 3, 4, 6, 8, 16)]:
        plans = [Plan(51_200, 0, True, repeats, World(nodes * cards, rank), lanes) for rank in range(cards)]
        shards = {
            int(shard) for plan in plans for shard in np.unique(Schedule(plan, 32, True).samples(Position()) // 200)
        }
        print(f"fetching, {nodes} nodes of {cards}, {repeats} repeats: {len(shards) / 256:.0%} of the shards")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gil, spinning, memory, opencv, scan, order, large_photo, fetching)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        for chosen in args.only:
            parts[chosen](args.photos, Path(name))
