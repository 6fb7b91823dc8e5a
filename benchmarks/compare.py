"""Our loader against its peers, in turn, as ratios within each round. A peer that is not installed is left out."""

import argparse
import collections
import contextlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from subprocess import PIPE

import psutil
from inputs import jpeg_files, link_photos, save_again, save_as_png, served, write_annotated, write_cifar, write_tar
from pairs_and_outlines import PAIRS, RECIPES, write_outlined, write_pairs
from tqdm import tqdm

Run = tuple[str, str, str]  # contender, work, data

# Each comparison: its title, our run, and the runs that it is measured against.
COMPARISONS: dict[str, tuple[str, Run, list[Run]]] = {
    "train": (
        "ImageNet training",
        ("ours", "train", "files"),
        [
            ("mindcv", "train", "files"),
            ("dali", "train", "files"),
            ("turboloader", "train", "tar"),
            ("floor", "train", "files"),
        ],
    ),
    "again": ("ImageNet training, with marks", ("ours", "again", "files"), [("mindcv", "train", "files")]),
    "small": ("Training on 4:2:0 at quality 75", ("ours", "train", "small"), [("mindcv", "train", "small")]),
    "progressive": (
        "Training on progressive files",
        ("ours", "train", "progressive"),
        [("mindcv", "train", "progressive")],
    ),
    "large": (
        "Antialiased training on 12 megapixels",
        ("ours", "antialias", "large"),
        [("timm", "antialias", "large")],
    ),
    "packed": ("Training from shards at 256", ("ours", "train", "packed"), [("mindcv", "train", "files")]),
    "raw": ("Training from raw shards at 256", ("ours", "train", "raw"), [("mindcv", "train", "files")]),
    "decoded": ("Training, decoded in memory", ("ours", "decoded", "files"), [("mindcv", "train", "files")]),
    "stream": ("Streaming, warm cache", ("ours", "train", "remote"), [("ours", "train", "packed")]),
    "class": ("A class that returns JPEG bytes", ("ours", "class", "files"), [("ours", "train", "files")]),
    "antialias": ("Antialiased training", ("ours", "antialias", "files"), [("timm", "antialias", "files")]),
    "eval": ("Evaluation, bicubic", ("ours", "eval", "files"), [("mindcv", "eval", "files")]),
    "deit": ("DeiT recipe", ("ours", "deit", "files"), [("mindcv", "deit", "files"), ("timm", "deit", "files")]),
    "views": (
        "SimCLR's two views",
        ("ours", "views", "files"),
        [("torchvision", "views", "files"), ("ours", "view", "files")],
    ),
    "cifar": ("CIFAR-10 training", ("ours", "cifar", "cifar"), [("mindcv", "cifar", "cifar")]),
    "deeplab": ("DeepLab at 513", ("ours", "deeplab", "annotated"), [("mindcv_deeplab", "deeplab", "annotated")]),
    "png": ("DeepLab at 513, on PNG photos", ("ours", "deeplab", "png"), [("mindcv_deeplab", "deeplab", "png")]),
    "ssd": ("SSD at 300", ("ours", "ssd", "annotated"), [("mindcv_ssd", "ssd", "annotated")]),
    "yolo": ("YOLO's mosaic at 640", ("ours", "yolo", "annotated"), [("mindyolo", "yolo", "annotated")]),
    "yolov8l": ("YOLOv8-l's recipe", ("ours", "yolov8l", "outlined"), [("mindyolo_recipe", "yolov8l", "outlined")]),
    "yolov8seg": (
        "YOLOv8's recipe for segmentation",
        ("ours", "yolov8seg", "outlined"),
        [("mindyolo_recipe", "yolov8seg", "outlined")],
    ),
    "pix2pix": ("Pix2Pix at 256", ("ours", "pix2pix", "pix2pix"), [("generator", "pix2pix", "pix2pix")]),
    "patches": (
        "4x patches from large PNG files",
        ("ours", "patches", "patches"),
        [("generator", "patches", "patches")],
    ),
    "clip": ("CLIP", ("ours", "clip", "annotated"), [("open_clip", "clip", "annotated")]),
}
NAMES = {
    "ours": "ours, {} on {}",
    "before": "the other checkout",
    "mindcv": "mindcv.data",
    "dali": "DALI (CPU)",
    "turboloader": "TurboLoader",
    "timm": "timm",
    "torchvision": "torchvision",
    "floor": "JPEG decoding alone",
    "mindcv_deeplab": "MindCV's example",
    "mindcv_ssd": "MindCV's example",
    "mindyolo": "MindYOLO",
    "mindyolo_recipe": "MindYOLO",
    "generator": "GeneratorDataset",
    "open_clip": "open_clip",
}
TORCH_PEERS = ("timm", "torchvision", "dali", "turboloader", "open_clip")
SAMPLES = 1024
# Other forms of the photos: how many samples each has, of how many photos, and how they are saved.
SAVED_AGAIN = {
    "small": (SAMPLES, 250, {"quality": 75}),
    "progressive": (512, 250, {"quality": 90, "progressive": True}),
    "large": (128, 8, {"quality": 90, "size": (4000, 3000)}),
}
Results = dict[Run, list[dict[str, float]]]


def pairs(ours: Run, peer: Run) -> list[tuple[Run, Run]]:
    """Against mindcv.data there are two ways: one iterator with Tensors, and a new one each epoch with NumPy."""
    anew = (f"{ours[0]}+anew", *ours[1:]), (f"{peer[0]}+anew", *peer[1:])
    return [(ours, peer), anew] if peer[0] == "mindcv" else [(ours, peer)]


def heats(chosen: list[str]) -> list[list[Run]]:
    """The runs in groups that are compared only among themselves, so that few processes are alive at once."""
    groups: list[list[Run]] = []
    for _, ours, peers in map(COMPARISONS.get, chosen):
        runs = [run for peer in peers for pair in pairs(ours, peer) for run in pair[::-1]]
        linked = [group for group in groups if set(group) & set(runs)]
        groups = [group for group in groups if group not in linked]
        groups.append(list(dict.fromkeys(itertools.chain(*linked, runs))))
    return groups


def environment(checkout: str) -> dict[str, str]:
    """With another checkout first on the path, or else the one that this script is in."""
    paths = [checkout or str(Path(__file__).resolve().parents[1]), os.environ.get("PYTHONPATH")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "NO_ALBUMENTATIONS_UPDATE": "1"}


class Contender:
    """A process that is frozen between its turns, so that it neither prefetches for free nor disturbs the others."""

    def __init__(self, run: Run, python: str, root: str, folder: Path, path: str = "") -> None:
        self._log = folder / f"{'-'.join(run)}.log"
        command = [python, str(Path(__file__).resolve().with_name("contenders.py")), run[0], run[1], root]
        with self._log.open("w") as log:
            self._process = psutil.Popen(
                command,
                stdin=PIPE,
                stdout=PIPE,
                stderr=log,
                text=True,
                cwd=folder,
                env=environment(path),
            )
        self._family = [self._process]
        # How it shows that a peer is not installed, or that this checkout does not have the feature.
        absence = "in_memory" if run[1] == "decoded" else None if run[0].startswith("ours") else "ModuleNotFoundError"
        self.installed = self._answer(absence) is not None

    def _answer(self, absence: str | None = None) -> dict[str, float] | None:
        line = next((line for line in self._process.stdout if line.startswith("{")), None)
        if line is None:
            if absence and absence in self._log.read_text().strip().rpartition("\n")[2]:
                return None
            raise SystemExit(f"{self._log.stem} failed:\n{self._log.read_text()[-2000:]}")
        self._family = [self._process, *self._process.children(recursive=True)]
        for process in self._family:
            process.suspend()
        return json.loads(line)

    def turn(self) -> dict[str, float] | None:
        for process in self._family:
            process.resume()
        print(file=self._process.stdin, flush=True)
        return self._answer()

    def close(self) -> None:
        for process in self._family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def report(chosen: list[str], results: Results) -> list[tuple[str, list[float]]]:
    """Of two ways, the lower ratio is the result."""
    print(
        "| Work | Against | Ratio, median | Lowest to highest | One iterator; a new one each epoch |\n|" + " --- |" * 5
    )
    bars = []
    for title, ours, peers in (COMPARISONS[key] for key in chosen):
        for peer in (peer for peer in peers if results[ours] and results[peer]):
            ways = [
                sorted(a["rate"] / b["rate"] for a, b in zip(results[one], results[other], strict=True))
                for one, other in pairs(ours, peer)
            ]
            ratios, name = min(ways, key=statistics.median), NAMES[peer[0]].format(*peer[1:])
            both = "; ".join(f"{statistics.median(way):.2f}" for way in ways) if len(ways) > 1 else ""
            spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
            print(f"| {title} | {name} | {statistics.median(ratios):.2f} | {spread} | {both} |")
            if peer[0] != "ours":
                bars.append((f"{title} / {name}", ratios))
    print("\n| Contender, work, data | Images/s | CPU ms an image | Peak MB | First batch, s |\n|" + " --- |" * 5)
    for run, rounds in results.items():
        if rounds:
            rate, cpu, peak, first = (statistics.median(figures[key] for figures in rounds) for key in rounds[0])
            print(f"| {', '.join(run)} | {rate:,.0f} | {cpu:.3f} | {peak:,.0f} | {first:.2f} |")
    return bars


def draw(bars: list[tuple[str, list[float]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 0.3 * len(bars) + 0.9), layout="constrained")
    axes = figure.subplots()
    for row, (_, ratios) in enumerate(bars):
        median = statistics.median(ratios)
        axes.barh(row, median - 1, 0.6, left=1, color="#3b75af", xerr=[[median - ratios[0]], [ratios[-1] - median]])
        axes.text(max(ratios[-1], 1) * 1.04, row, f"{median:.2f}x", va="center")
    axes.set_yticks(range(len(bars)), [title for title, _ in bars])
    axes.set(
        xscale="log", xlim=(0.5, 1.6 * max(ratios[-1] for _, ratios in bars)), xlabel="Our images a second over theirs"
    )
    axes.set_xticks([1, 2, 5, 10], ["1", "2", "5", "10"])
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def prepare(photos: Path, folder: Path, checkout: str, chosen: list[str]) -> dict[str, Path]:
    """The data in each of its forms. Raw shards are left out where the checkout cannot pack them."""
    files = link_photos(photos, folder / "files", SAMPLES)
    roots = {"files": files, "tar": write_tar(files), "cifar": write_cifar(folder)}
    for name in SAVED_AGAIN.keys() & chosen:
        samples, count, saving = SAVED_AGAIN[name]
        roots[name] = link_photos(
            save_again(photos, folder / f"{name}-photos", count, **saving), folder / name, samples
        )
    if any(COMPARISONS[key][1][2] == "annotated" for key in chosen):
        roots["annotated"] = write_annotated(jpeg_files(photos), folder / "annotated", SAMPLES // 2)
    if RECIPES.keys() & chosen and "MINDYOLO_CHECKOUT" in os.environ:
        roots["outlined"] = write_outlined(jpeg_files(photos), folder / "outlined", SAMPLES // 2)
    for name in PAIRS.keys() & chosen:
        roots[name] = write_pairs(jpeg_files(photos), folder / name, name)
    if "png" in chosen:
        roots["png"] = write_annotated(save_as_png(photos, folder / "png-photos"), folder / "png", SAMPLES // 2)
    for name, options in (("packed", ["--shard-size=8MiB"]), ("raw", ["--encoding=raw"])):
        command = [sys.executable, "-m", "mindcv_data", "pack", str(files), f"--out={name}", "--short-side=256"]
        done = subprocess.run(
            [*command, *options], cwd=folder, env=environment(checkout), check=name != "raw", stdout=PIPE
        )
        if not done.returncode:
            roots[name] = folder / name
    return roots


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", nargs="+", choices=COMPARISONS, default=list(COMPARISONS))
    parser.add_argument("--torch-python", default=sys.executable, help="the Python that has timm, DALI and TurboLoader")
    parser.add_argument("--chart", type=Path, help="write a PNG; needs matplotlib")
    parser.add_argument("--before", type=Path, help="compare with this other checkout, in place of the peers")
    args = parser.parse_args()
    for key in args.only if args.before else ():
        title, ours, _ = COMPARISONS[key]
        COMPARISONS[key] = title, ours, [("before", *ours[1:])]
    results: Results = collections.defaultdict(list)
    other = str(args.before.resolve()) if args.before else ""  # it packs too, so that both can read the shards
    with tempfile.TemporaryDirectory() as name, served(Path(name) / "packed") as url:
        folder = Path(name)
        roots = prepare(args.photos, folder, other, args.only) | {"remote": url}
        for heat in heats(args.only):
            with contextlib.ExitStack() as stack:
                contenders = {}
                for run in (run for run in heat if run[2] in roots):
                    python = args.torch_python if run[0] in TORCH_PEERS else sys.executable
                    contender = Contender(run, python, str(roots[run[2]]), folder, other if run[0] == "before" else "")
                    contenders[run] = stack.enter_context(contextlib.closing(contender))
                present = [run for run in contenders if contenders[run].installed]
                for run in (run for run in heat if run not in present):
                    print(f"left out, as it is not there: {', '.join(run)}", file=sys.stderr)
                for number in tqdm(range(args.rounds), heat[0][1], unit="round", disable=None):
                    for run in present[:: -1 if number % 2 else 1]:
                        results[run].append(contenders[run].turn())
    bars = report(args.only, results)
    if args.chart:
        draw(bars, args.chart)


if __name__ == "__main__":
    main()
