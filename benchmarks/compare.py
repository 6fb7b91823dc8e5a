"""Our loader against its peers, in turn, as ratios within each round. A peer that is not installed is left out."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from subprocess import PIPE

import psutil
from inputs import link_photos, served, write_cifar
from tqdm import tqdm

Run = tuple[str, str, str]  # contender, work, data

# Each comparison: its title, our run, and the runs that it is measured against.
COMPARISONS: dict[str, tuple[str, Run, list[Run]]] = {
    "train": (
        "ImageNet training",
        ("ours", "train", "files"),
        [(peer, "train", "files") for peer in ("mindcv", "dali", "floor")],
    ),
    "packed": ("Training from shards at 256", ("ours", "train", "packed"), [("mindcv", "train", "files")]),
    "stream": ("Streaming, warm cache", ("ours", "train", "remote"), [("ours", "train", "packed")]),
    "class": ("A class that returns JPEG bytes", ("ours", "class", "files"), [("ours", "train", "files")]),
    "antialias": ("Antialiased training", ("ours", "antialias", "files"), [("timm", "antialias", "files")]),
    "eval": ("Evaluation, bicubic", ("ours", "eval", "files"), [("mindcv", "eval", "files")]),
    "deit": ("DeiT recipe", ("ours", "deit", "files"), [("mindcv", "deit", "files"), ("timm", "deit", "files")]),
    "cifar": ("CIFAR-10 training", ("ours", "cifar", "cifar"), [("mindcv", "cifar", "cifar")]),
}
NAMES = {
    "ours": "ours, {}",
    "before": "the other checkout",
    "mindcv": "mindcv.data",
    "dali": "DALI (CPU)",
    "timm": "timm",
    "floor": "JPEG decoding alone",
}
SAMPLES = 2048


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
                env=os.environ | {"PYTHONPATH": path},
            )
        self._family = [self._process]
        self.installed = self._answer(optional=run[0] != "ours") is not None

    def _answer(self, optional: bool = False) -> dict[str, float] | None:
        line = next((line for line in self._process.stdout if line.startswith("{")), None)
        if line is None:
            if optional and "ModuleNotFoundError" in self._log.read_text():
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


def report(chosen: list[str], results: dict[Run, list[dict[str, float]]]) -> list[tuple[str, list[float]]]:
    print("| Work | Against | Ratio, median | Lowest to highest |\n| --- | --- | --- | --- |")
    bars = []
    for title, ours, peers in (COMPARISONS[key] for key in chosen):
        for peer in (peer for peer in peers if results[peer]):
            ratios = sorted(a["rate"] / b["rate"] for a, b in zip(results[ours], results[peer], strict=True))
            median = statistics.median(ratios)
            print(
                f"| {title} | {NAMES[peer[0]].format(peer[2])} | {median:.2f} | {ratios[0]:.2f} to {ratios[-1]:.2f} |"
            )
            bars.append((f"{title} / {NAMES[peer[0]].format(peer[2])}", ratios))
    print("\n| Contender, work, data | Images/s | CPU ms an image | Peak MB | First batch, s |\n|" + " --- |" * 5)
    for run, rounds in results.items():
        if rounds:
            rate, cpu, peak, first = (statistics.median(figures[key] for figures in rounds) for key in rounds[0])
            print(f"| {', '.join(run)} | {rate:,.0f} | {cpu:.3f} | {peak:,.0f} | {first:.2f} |")
    return bars


def draw(bars: list[tuple[str, list[float]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 0.36 * len(bars) + 0.9), layout="constrained")
    axes = figure.subplots()
    for row, (_, ratios) in enumerate(bars):
        median = statistics.median(ratios)
        axes.barh(row, median - 1, 0.6, left=1, color="#3b75af", xerr=[[median - ratios[0]], [ratios[-1] - median]])
        axes.text(max(ratios[-1], 1) * 1.04, row, f"{median:.2f}x", va="center")
    axes.set_yticks(range(len(bars)), [title for title, _ in bars])
    axes.set(
        xscale="log", xlim=(0.7, 1.6 * max(ratios[-1] for _, ratios in bars)), xlabel="Our images a second over theirs"
    )
    axes.set_xticks([1, 2, 5, 10], ["1", "2", "5", "10"])
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", nargs="+", choices=COMPARISONS, default=list(COMPARISONS))
    parser.add_argument("--torch-python", default=sys.executable, help="the Python that has timm and DALI")
    parser.add_argument("--chart", type=Path, help="write a PNG; needs matplotlib")
    parser.add_argument("--before", type=Path, help="compare with this other checkout, in place of the peers")
    args = parser.parse_args()
    for key in args.only if args.before else ():
        title, ours, _ = COMPARISONS[key]
        COMPARISONS[key] = title, ours, [("before", *ours[1:])]
    results: dict[Run, list] = {
        run: []
        for key in args.only
        for run in [*COMPARISONS[key][2][:1], COMPARISONS[key][1], *COMPARISONS[key][2][1:]]
    }
    with tempfile.TemporaryDirectory() as name, served(Path(name) / "packed") as url, contextlib.ExitStack() as stack:
        folder = Path(name)
        files = link_photos(args.photos, folder / "files", SAMPLES)
        other = str(args.before.resolve()) if args.before else ""  # it packs too, so that both can read the shards
        pack = ["pack", str(files), "--out=packed", "--short-side=256", "--shard-size=8MiB"]
        subprocess.run(
            [sys.executable, "-m", "mindcv_data", *pack],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": other},
            check=True,
            stdout=PIPE,
        )
        roots = {
            "files": str(files),
            "packed": str(folder / "packed"),
            "remote": url,
            "cifar": str(write_cifar(folder)),
        }
        contenders = {}
        for run in results:
            python = args.torch_python if run[0] in ("timm", "dali") else sys.executable
            contender = Contender(run, python, roots[run[2]], folder, other if run[0] == "before" else "")
            contenders[run] = stack.enter_context(contextlib.closing(contender))
        present = [run for run in results if contenders[run].installed]
        for number in tqdm(range(args.rounds), unit="round", disable=None):
            for run in present[:: -1 if number % 2 else 1]:
                results[run].append(contenders[run].turn())
    bars = report(args.only, results)
    if args.chart:
        draw(bars, args.chart)


if __name__ == "__main__":
    main()
