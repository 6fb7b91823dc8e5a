"""Opens a made-up annotation file of the size of COCO's train2017, twice, and then trains on it."""

import io
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

import mindcv_data as md

IMAGES = 118_287
OBJECTS = 860_001
POLYGON_NUMBERS = 56
LINKS_A_FILE = 1000
MEASURED_BATCHES = 200

OPEN = """
import resource, sys, time
from mindcv_data import create_dataset
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
started = time.perf_counter()
dataset = create_dataset("", sys.argv[1], "train2017", cache_dir=sys.argv[2])
seconds = time.perf_counter() - started
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(f"{len(dataset):,} images in {seconds:.1f} s; peak {peak / 1e3:,.0f} MB, imports {before / 1e3:,.0f} MB")
"""


def write_coco(root: Path) -> Path:
    rng = np.random.default_rng(0)
    (root / "train2017").mkdir(parents=True)
    (root / "annotations").mkdir()
    images = [{"id": number, "file_name": f"{number:012}.jpg", "height": 480, "width": 640} for number in range(IMAGES)]
    Image.fromarray(rng.integers(256, size=(48, 64, 3), dtype=np.uint8)).resize((640, 480)).save(
        photo := io.BytesIO(), "JPEG"
    )
    paths = [root / "train2017" / str(image["file_name"]) for image in images]
    for number, path in enumerate(paths):
        if number % LINKS_A_FILE:
            os.link(paths[number - 1], path)
        else:
            path.write_bytes(photo.getvalue())
    categories = [{"id": number, "name": f"class {number}"} for number in range(1, 81)]
    polygon = json.dumps([rng.uniform(100, 480, POLYGON_NUMBERS).round(2).tolist()], separators=(",", ":"))
    path = root / "annotations/instances_train2017.json"
    with path.open("w") as file:
        file.write(f'{{"images":{json.dumps(images)},"categories":{json.dumps(categories)},"annotations":[')
        owners = rng.integers(IMAGES, size=OBJECTS).tolist()
        for number, box in enumerate(rng.uniform(1, 240, (OBJECTS, 4)).round(2).tolist()):
            facts = f'"area":1234.5678,"iscrowd":0,"image_id":{owners[number]},"category_id":{1 + number % 80}'
            file.write(f'{"," if number else ""}{{"segmentation":{polygon},{facts},"bbox":{box},"id":{number}}}')
        file.write("]}")
    return path


def private_bytes_of_a_worker(loader: Any) -> int:
    """The most memory that one worker of a loader at work holds alone. The batches are the loader's."""
    for _ in itertools.islice(batches := iter(loader), MEASURED_BATCHES):
        pass
    forks = [fork for server in psutil.Process().children() for fork in server.children()]
    regions = [[region for region in fork.memory_maps() if "memfd:" not in region.path] for fork in forks]
    sizes = [sum(region.private_clean + region.private_dirty for region in own) for own in regions]
    del batches
    return max(sizes[:-1])  # the last only hands out the tasks


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "coco")
        print(f"the file has {write_coco(root).stat().st_size / 1e6:,.0f} MB", flush=True)
        for title in ("first", "from the index cache"):
            print(title, end=": ", flush=True)
            subprocess.run([sys.executable, "-c", OPEN, root, Path(folder, "cache")], check=True)
        dataset = md.create_dataset("", root, "train2017", cache_dir=Path(folder, "cache"))
        transform = md.create_transforms("", 640, True, recipe="yolo")
        loader = md.create_loader(dataset, 16, is_training=True, transform=transform, num_parallel_workers=2)
        print(f"a worker's own memory: {private_bytes_of_a_worker(loader) / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
