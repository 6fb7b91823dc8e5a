"""How the loader scales: memory, a large scan, a rank's order, a large photo, fetching."""

import argparse
import io
import itertools
import multiprocessing
import os
import shutil
import tempfile
import time
import timeit
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import simplejpeg
from inputs import jpeg_files, link_photos
from large_coco import private_bytes_of_a_worker
from PIL import Image

import mindcv_data as md
from mindcv_data.base.launcher import World
from mindcv_data.sampling.lanes import Lanes
from mindcv_data.sampling.plan import Plan
from mindcv_data.sampling.schedule import Position, Schedule
from mindcv_data.transforms.chain import compile_chain


def loader(root: Path):
    return md.create_loader(md.create_dataset(root=root), 64, True, True, num_parallel_workers=2)


def memory(photos: Path, folder: Path) -> None:
    """Each size in a new process, so that one's freed memory does not count for the next."""
    for count, epochs in ((1024, 20), (10_240, 2)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            sizes = process.submit(peak_sizes, link_photos(photos, folder / str(count), count), epochs).result()
        print(f"memory, {count:,} samples: {sizes[1]:.0f} MB at most in epoch 2, {sizes[-1]:.0f} MB in epoch {epochs}")


def peak_sizes(root: Path, epochs: int) -> list[float]:
    batches = loader(root)
    return [max(all_bytes() for _ in batches) / 1e6 for _ in range(epochs)]


def all_bytes() -> int:
    """The memory of this process and its workers, with each shared page counted once."""
    own = psutil.Process()
    return sum(process.memory_full_info().pss for process in [own, *own.children(recursive=True)])


def scan(photos: Path, folder: Path) -> None:
    files = itertools.cycle(jpeg_files(photos))
    for label in range(1000):
        (place := folder / "scan/train" / f"n{label:08}").mkdir(parents=True)
        shutil.copy(next(files), first := place / f"n{label:08}_0.JPEG")
        for number in range(1, 1300):
            os.link(first, place / f"n{label:08}_{number}.JPEG")
    create, started = md.create_dataset, time.perf_counter()
    size = len(create(root=folder / "scan"))
    seconds = time.perf_counter() - started
    tracemalloc.start()
    create(root=folder / "scan")
    print(f"scan, {size:,} files: {seconds:.1f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB at most")
    tracemalloc.stop()
    print(f"a worker's own memory on those files: {private_bytes_of_a_worker(loader(folder / 'scan')) / 1e6:.0f} MB")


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
    parts = {part.__name__: part for part in (memory, scan, order, large_photo, fetching)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        for chosen in args.only:
            parts[chosen](args.photos, Path(name))
