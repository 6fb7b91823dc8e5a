"""One contender on one kind of work, in a process of its own.

For each line on its input it runs whole epochs and prints their figures as JSON.
Each builder returns a function that gives one epoch's image batches.
"""

import itertools
import json
import os
import random
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import annotated
import pairs_and_outlines
import psutil

Epoch = Callable[[], Iterable[Any]]

WORKERS, BATCH = 2, 64
SHORTEST_TURN_SECONDS = 0.7
MEAN, STD = [0.485 * 255, 0.456 * 255, 0.406 * 255], [0.229 * 255, 0.224 * 255, 0.225 * 255]
DEIT = {"interpolation": "bicubic", "auto_augment": "randaug-m9-mstd0.5-inc1", "re_prob": 0.25}
JITTER = (0.8, 0.8, 0.8, 0.2)
SIMCLR = {"antialias": True, "color_jitter": JITTER, "color_jitter_prob": 0.8, "grayscale_prob": 0.2, "blur_prob": 0.5}
OPTIONS: dict[str, dict[str, Any]] = {
    "antialias": {"antialias": True},
    "eval": {"interpolation": "bicubic"},
    "deit": DEIT,
    "view": SIMCLR,
    "views": SIMCLR,
}
LOADER_OPTIONS: dict[str, dict[str, Any]] = {
    "deit": {"mixup": 0.8, "cutmix": 1.0, "cutmix_prob": 1.0, "num_classes": 1000},
    "decoded": {"in_memory": "decoded"},
}


class JpegBytes:
    """A dataset class as users write one."""

    def __init__(self, root: str) -> None:
        self.paths = sorted(Path(root).glob("train/*/*"))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[bytes, int]:
        return self.paths[index].read_bytes(), index % 10


def mindspore_epoch(library: Any, work: str, root: str, anew: bool, **where: Any) -> Epoch:
    """The same script for us and for mindcv.data: one iterator with Tensors or, `anew`, one an epoch with NumPy."""
    name, size, batch = ("cifar10", 32, 128) if work == "cifar" else ("imagenet", 224, BATCH)
    training = work != "eval"
    if work == "class":
        dataset = library.from_samples(JpegBytes(root))
    else:
        dataset = library.create_dataset(name, root, "train", training, num_parallel_workers=WORKERS, **where)
    ops = library.create_transforms(name, size, training, **OPTIONS.get(work, {}))
    ops = {"a": ops, "b": ops} if work == "views" else ops
    loader = library.create_loader(
        dataset, batch, False, training, transform=ops, num_parallel_workers=WORKERS, **LOADER_OPTIONS.get(work, {})
    )
    if anew:
        return lambda: (images for images, *_ in loader.create_tuple_iterator(num_epochs=1, output_numpy=True))
    iterator = loader.create_tuple_iterator()
    return lambda: (images for images, *_ in iterator)


def ours(anew: bool = False) -> Callable[[str, str], Epoch]:
    import mindspore  # noqa: F401

    import mindcv_data
    from mindcv_data import create_dataset, create_loader, kernel  # noqa: F401  (imports are not timed)

    def build(work: str, root: str) -> Epoch:
        if work != "again" and not Path(root, "train", "index.json").exists() and "://" not in root:
            # No room for marks, in threads or in workers: as in a first epoch, or on a dataset of ImageNet's size.
            kernel.book = bytearray(8)
            os.environ["MINDCV_DATA_MARKED_FILES"] = "0"
        if work in annotated.RECIPES:
            return annotated.our_epoch(mindcv_data, work, root)
        if work in (*pairs_and_outlines.RECIPES, *pairs_and_outlines.PAIRS):
            return pairs_and_outlines.our_epoch(mindcv_data, work, root)
        return mindspore_epoch(mindcv_data, work, root, anew, cache_dir="cache")

    return build


def before() -> Callable[[str, str], Epoch]:
    """Another checkout of this library, which comes first on the path."""
    return ours()


def mindcv(anew: bool = False) -> Callable[[str, str], Epoch]:
    import mindcv.data

    return lambda work, root: mindspore_epoch(mindcv.data, work, root, anew)


def timm(workers: int = WORKERS) -> Callable[[str, str], Epoch]:
    import torch
    from timm import data

    def build(work: str, root: str) -> Epoch:
        torch.set_num_threads(1)
        options: dict[str, Any] = {"interpolation": "bilinear", "color_jitter": None}
        if work == "deit":
            options = DEIT | {"auto_augment": "rand-m9-mstd0.5-inc1"}
        dataset = data.ImageDataset(f"{root}/train", transform=data.create_transform(224, True, **options))
        loader = torch.utils.data.DataLoader(dataset, BATCH, True, num_workers=workers, persistent_workers=True)
        mix = data.Mixup(0.8, 1.0, label_smoothing=0) if work == "deit" else lambda images, labels: (images, labels)
        return lambda: (mix(images, labels)[0] for images, labels in loader)

    return build


def torchvision() -> Callable[[str, str], Epoch]:
    """SimCLR's two views from one decode. Pillow blurs, as in MoCo and DINO, since torchvision's own blur is slower."""
    import torch
    from PIL import ImageFilter
    from torchvision import datasets, transforms

    def blur(image: Any) -> Any:
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))

    def build(work: str, root: str) -> Epoch:
        torch.set_num_threads(1)
        view = transforms.Compose(
            [
                transforms.RandomResizedCrop(224),
                transforms.RandomHorizontalFlip(),
                transforms.RandomApply([transforms.ColorJitter(*JITTER)], 0.8),
                transforms.RandomGrayscale(0.2),
                transforms.RandomApply([blur], 0.5),
                transforms.ToTensor(),
                transforms.Normalize([mean / 255 for mean in MEAN], [std / 255 for std in STD]),
            ]
        )
        dataset = datasets.ImageFolder(f"{root}/train", lambda image: (view(image), view(image)))
        loader = torch.utils.data.DataLoader(dataset, BATCH, True, num_workers=WORKERS, persistent_workers=True)
        return lambda: (views[0] for views, _ in loader)

    return build


def dali() -> Callable[[str, str], Epoch]:
    from nvidia.dali import fn, pipeline_def, types

    @pipeline_def(batch_size=BATCH, num_threads=WORKERS, device_id=None)
    def training(root: str) -> Any:
        files, labels = fn.readers.file(file_root=f"{root}/train", shuffle_after_epoch=True, name="files")
        crops = fn.decoders.image_random_crop(files, random_area=[0.08, 1], random_aspect_ratio=[0.75, 1.333])
        images = fn.resize(crops, size=[224, 224], interp_type=types.INTERP_LINEAR, antialias=False)
        return fn.crop_mirror_normalize(images, mean=MEAN, std=STD, mirror=fn.random.coin_flip()), labels

    def build(work: str, root: str) -> Epoch:
        pipeline = training(root)
        pipeline.build()
        return lambda: (pipeline.run()[0] for _ in range(pipeline.epoch_size("files") // BATCH))

    return build


def turboloader() -> Callable[[str, str], Epoch]:
    """It reads a tar of the same files. Its pool has a thread for each core, so limit a larger machine with taskset."""
    import turboloader

    def build(work: str, root: str) -> Epoch:
        options = {"image_size": 224, "output_format": "pytorch", "transform": turboloader.ImageNetNormalize()}
        loader, epochs = (
            turboloader.DataLoader(root, BATCH, WORKERS, True, train_aug=True, **options),
            itertools.count(),
        )

        def epoch() -> Iterable[Any]:
            loader.set_epoch(next(epochs))
            return (images for images, _ in loader)

        return epoch

    return build


def floor() -> Callable[[str, str], Epoch]:
    """Whole JPEG files, already in memory, decoded and thrown away."""
    import simplejpeg

    def decode(files: list[bytes]) -> list[int]:
        return [len(simplejpeg.decode_jpeg(data, strict=False)) for data in files]

    def build(work: str, root: str) -> Epoch:
        paths = [path.resolve() for path in sorted(Path(root).glob("train/*/*"))]
        content = {path: path.read_bytes() for path in set(paths)}
        batches = [[content[path] for path in paths[first : first + 16]] for first in range(0, len(paths), 16)]
        pool = ThreadPoolExecutor(WORKERS)
        return lambda: pool.map(decode, batches)

    return build


def cpu_seconds() -> float:
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def status_bytes(key: str, file: str = "self/status") -> int:
    return 1024 * int(Path("/proc", file).read_text().partition(f"{key}:")[2].split()[0])


def workers_bytes(are_forks: bool) -> int:
    """Forks of this process count with their own pages. Our workers count with all they have, even what they share."""
    children = psutil.Process().children(recursive=True)
    if are_forks:
        return sum(child.memory_full_info().uss for child in children)
    return sum(
        status_bytes(key, f"{child.pid}/smaps_rollup") for child in children for key in ("Pss_Anon", "Pss_Shmem")
    )


def main(contender: str, work: str, root: str) -> None:
    name, _, way = contender.partition("+")
    builder = (vars(annotated) | vars(pairs_and_outlines) | globals())[name]
    build = builder(True) if way == "anew" else builder()
    after_imports, started = status_bytes("VmRSS"), time.perf_counter()
    epoch, first_batch = build(work, root), 0.0
    for _ in epoch():  # a whole epoch of warm-up, which also fills every queue
        first_batch = first_batch or time.perf_counter() - started
    print("{}", flush=True)
    for _ in sys.stdin:
        images, started, cpu = 0, time.perf_counter(), cpu_seconds()
        while time.perf_counter() - started < SHORTEST_TURN_SECONDS:
            images += sum(len(batch) for batch in epoch())
        figures = {"rate": images / (time.perf_counter() - started), "cpu_ms": 1000 * (cpu_seconds() - cpu) / images}
        workers = workers_bytes(are_forks=name != "ours")
        figures |= {"peak_mb": (status_bytes("VmHWM") + workers - after_imports) / 1e6, "first_s": first_batch}
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
