"""The same photos in each format against a folder of them, in turn, as ratios within each round.

Each format is then loaded once more at several times the size, to show whether memory grows with the data.
"""

import argparse
import contextlib
import functools
import json
import os
import statistics
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from subprocess import PIPE
from typing import Any

import contenders
import psutil
from compare import Contender
from tqdm import tqdm

PROJECT = Path(__file__).resolve().parents[1]
sys.path.append(str(PROJECT / "tests"))

# A root, a split, and lists of names, files' bytes and classes. It may return further arguments of create_dataset.
Maker = Callable[[Path, str, list[str], list[bytes], list[int]], object]
PEER = "mindcv.data on MindDataset"


def write_folder(root: Path, split: str, names: list[str], images: list[bytes], labels: list[int]) -> None:
    for name, image in zip(names, images, strict=True):
        (root / split / name).parent.mkdir(parents=True, exist_ok=True)
        (root / split / name).write_bytes(image)


def write_table(root: Path, split: str, names: list[str], images: list[bytes], labels: list[int]) -> object:
    names = [Path(name).name for name in names]
    write_folder(root, split, names, images, labels)
    (root / "train.csv").write_text(
        "file,label\n" + "".join(f"{name},{label}\n" for name, label in zip(names, labels, strict=True))
    )
    return {"labels": "train.csv"}


def write_zip(root: Path, split: str, names: list[str], images: list[bytes], labels: list[int]) -> None:
    with zipfile.ZipFile(root, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, image in zip(names, images, strict=True):
            archive.writestr(f"{split}/{name}", image)


def write_plain_tar(root: Path, split: str, names: list[str], images: list[bytes], labels: list[int]) -> None:
    from support.containers import write_tar

    write_tar(root, [(f"{split}/{name}", image) for name, image in zip(names, images, strict=True)])


def write_raw_shards(root: Path, split: str, names: list[str], images: list[bytes], labels: list[int]) -> None:
    import mindcv_data

    mindcv_data.pack_dataset(mindcv_data.from_samples(images, labels), root / split, short_side=256, encoding="raw")


def makers() -> dict[str, Maker]:
    from support.containers import write_mindrecord, write_parquet, write_webdataset

    return {
        "folder": write_folder,
        "table": write_table,
        "deflated.zip": write_zip,
        "plain.tar": write_plain_tar,
        "webdataset": functools.partial(write_webdataset, files=16),
        # As Hugging Face writes images, and as pyarrow does by default: compressed, in one row group a file.
        "parquet": functools.partial(write_parquet, row_group_size=100, compression="none", use_dictionary=False),
        "parquet-snappy": functools.partial(write_parquet, files=16, row_group_size=None),
        "mindrecord": functools.partial(write_mindrecord, page_size=2**25),
        "raw": write_raw_shards,
    }


def ours() -> Callable[[str, str], contenders.Epoch]:
    import mindspore  # noqa: F401

    import mindcv_data
    from mindcv_data import create_dataset, create_loader  # noqa: F401  (imports are not timed)

    return lambda more, root: contenders.mindspore_epoch(
        mindcv_data, "train", root, False, cache_dir="cache", **json.loads(more)
    )


def peer() -> Callable[[str, str], contenders.Epoch]:
    import mindcv.data
    import mindspore.dataset as ds

    def build(_more: str, root: str) -> contenders.Epoch:
        workers = {"num_parallel_workers": contenders.WORKERS}
        dataset = ds.MindDataset(f"{root}/train.mindrecord0", ["data", "label"], **workers).rename("data", "image")
        ops = mindcv.data.create_transforms("imagenet", 224, True)
        loader = mindcv.data.create_loader(dataset, contenders.BATCH, False, True, transform=ops, **workers)
        iterator = loader.create_tuple_iterator()
        return lambda: (images for images, _ in iterator)

    return build


class Reader(Contender):
    def __init__(self, title: str, root: Path, more: object) -> None:
        self._log, builder = root.with_name(f"{title}.log"), "peer" if title == PEER else "ours"
        command = [sys.executable, __file__, "--contender", builder, json.dumps(more, default=str), str(root)]
        environment = os.environ | {"PYTHONPATH": str(PROJECT)}
        with self._log.open("w") as log:
            self._process = psutil.Popen(
                command, stdin=PIPE, stdout=PIPE, stderr=log, text=True, cwd=root.parent, env=environment
            )
        self._family = [self._process]
        self.installed = self._answer("ModuleNotFoundError" if title == PEER else None) is not None


def measure(chosen: list[str], photos: list[bytes], count: int, rounds: int) -> dict[str, list[Any]]:
    labels = [number % 10 for number in range(count)]
    names = [f"class{label}/{number}.jpg" for number, label in enumerate(labels)]
    images, readers = [photos[number % len(photos)] for number in range(count)], {}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        for title in chosen:
            root = Path(folder, "mindrecord" if title == PEER else title)
            more = None if title == PEER else makers()[title](root, "train", names, images, labels)
            reader = stack.enter_context(
                contextlib.closing(Reader(title, root, more if isinstance(more, dict) else {}))
            )
            readers |= {title: reader} if reader.installed else {}
        os.sync()  # or the first rounds would share the machine with the writing
        results: dict[str, list[Any]] = {title: [] for title in readers}
        for number in tqdm(range(rounds), unit="round", disable=None):
            for title in list(readers)[:: -1 if number % 2 else 1]:
                results[title].append(readers[title].turn())
    return results


def ratios(results: dict[str, list[Any]], title: str, other: str) -> str:
    pairs = list(zip(results[title], results[other], strict=True))
    rates = sorted(one["rate"] / base["rate"] for one, base in pairs)
    cpu = statistics.median(base["cpu_ms"] / one["cpu_ms"] for one, base in pairs)
    return f"{statistics.median(rates):.2f} | {rates[0]:.2f} to {rates[-1]:.2f} | {cpu:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--samples", type=int, default=2048)
    parser.add_argument("--larger", type=int, default=4, help="how many times larger the second set is; 0 for none")
    parser.add_argument("--only", nargs="+", choices=makers(), default=list(makers()))
    args = parser.parse_args()
    photos = [path.read_bytes() for path in sorted(args.photos.rglob("*")) if path.suffix.lower() in (".jpg", ".jpeg")]
    if not photos:
        raise SystemExit(f"{args.photos} holds no JPEG files.")
    chosen = list(dict.fromkeys(["folder", *args.only]))
    results = measure(chosen + [PEER] * ("mindrecord" in chosen), photos, args.samples, args.rounds)
    print("| Format | Against | Ratio, median | Lowest to highest | By CPU time |\n|" + " --- |" * 5)
    for title, other in [*((title, "folder") for title in chosen[1:]), *[("mindrecord", PEER)] * (PEER in results)]:
        print(f"| {title} | {other} | {ratios(results, title, other)} |", flush=True)
    print(f"\n| Format | Images/s | CPU ms an image | Peak MB | Peak MB at {args.larger} times |\n|" + " --- |" * 5)
    for title, rounds in results.items():
        rate, cpu, peak = (statistics.median(turn[key] for turn in rounds) for key in ("rate", "cpu_ms", "peak_mb"))
        larger = args.larger and title != PEER and measure([title], photos, args.samples * args.larger, 1)[title][0]
        print(f"| {title} | {rate:,.0f} | {cpu:.3f} | {peak:,.0f} | {round(larger['peak_mb']) if larger else ''} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--contender"]:
        vars(contenders).update(ours=ours, peer=peer)  # where its main looks for them
        contenders.main(*sys.argv[2:])
    else:
        main()
