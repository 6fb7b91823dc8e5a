"""The benchmarks' datasets, made from a folder of photos."""

import contextlib
import functools
import http.server
import itertools
import json
import tarfile
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw


def jpeg_files(photos: Path) -> list[Path]:
    files = sorted(path.resolve() for path in photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        raise SystemExit(f"{photos} holds no JPEG files.")
    return files


def link_photos(photos: Path, root: Path, count: int) -> Path:
    """An image folder of ten classes, whose files are links to the photos in turn."""
    for number, file in zip(range(count), itertools.cycle(jpeg_files(photos))):
        link = root / "train" / f"class{number % 10}" / f"{number}.jpg"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    return root


def save_again(photos: Path, folder: Path, count: int, size: tuple[int, int] | None = None, **options: object) -> Path:
    """Some of the photos, saved with Pillow's options. Enlarged ones get grain, or they would compress too well."""
    folder.mkdir(parents=True)
    for path in jpeg_files(photos)[:count]:
        image = Image.open(path).convert("RGB")
        if size:
            grain = np.random.default_rng(0).integers(-6, 7, (*size[::-1], 1), np.int16)
            image = Image.fromarray((np.asarray(image.resize(size)) + grain).clip(0, 255).astype(np.uint8))
        image.save(folder / f"{path.stem}.jpg", **options)
    return folder


def save_as_png(photos: Path, folder: Path) -> list[Path]:
    """The photos as RGB PNG files, with Pillow's usual compression."""
    folder.mkdir(parents=True)
    for path in jpeg_files(photos):
        Image.open(path).convert("RGB").save(folder / f"{path.stem}.png")
    return sorted(folder.iterdir())


def write_annotated(photos: list[Path], root: Path, count: int) -> Path:
    """The photos with seven made-up objects each, as COCO has on average, in the layout that each contender reads."""
    from mindspore.mindrecord import FileWriter

    rng = np.random.default_rng(0)
    images, objects, captions, deeplab, ssd = [], [], [], [], []
    for folder in ("images/train", "masks/train", "labels/train", "annotations"):
        (root / folder).mkdir(parents=True)
    for number, file in zip(range(count), itertools.cycle(photos)):
        file_name = f"{number}.png" if file.suffix == ".png" else f"{number}.jpg"
        (root / "images/train" / file_name).symlink_to(file)
        size = np.array(Image.open(file).size)
        sides = np.ceil(rng.uniform(0.1, 0.6, (7, 2)) * size)
        corners = np.floor(rng.random((7, 2)) * (size - sides))
        labels = rng.integers(1, 21, 7).tolist()
        mask = Image.new("L", tuple(size))
        rows = []
        for corner, side, label in zip(corners, sides, labels, strict=True):
            ImageDraw.Draw(mask).ellipse([*corner, *(corner + side)], label, outline=255, width=3)
            objects.append({"image_id": number, "category_id": label, "bbox": [*corner, *side]})
            rows.append(" ".join(map(str, [label, *((corner + side / 2) / size), *(side / size)])))
        mask.save(mask_path := root / f"masks/train/{number}.png")
        (root / f"labels/train/{number}.txt").write_text("\n".join(rows))
        images.append({"id": number, "file_name": file_name})
        captions.append({"image_id": number, "caption": f"photo number {number}"})
        deeplab.append({"data": file.read_bytes(), "label": mask_path.read_bytes()})
        rows_first = np.column_stack([corners[:, ::-1], (corners + sides)[:, ::-1], labels]).astype(np.int32)
        ssd.append({"img_id": np.int32([number]), "image": file.read_bytes(), "annotation": rows_first})
    categories = [{"id": label, "name": f"class {label}"} for label in range(1, 21)]
    for name, annotations in (("instances", objects), ("captions", captions)):
        content = {"images": images, "annotations": annotations, "categories": categories}
        (root / f"annotations/{name}_train.json").write_text(json.dumps(content))
    blob = {"type": "bytes"}
    ssd_schema = {
        "img_id": {"type": "int32", "shape": [1]},
        "image": blob,
        "annotation": {"type": "int32", "shape": [-1, 5]},
    }
    Path(f"{root}-records/train").mkdir(parents=True)
    for name, schema, records in (
        ("deeplab", {"data": blob, "label": blob}, deeplab),
        ("train/coco0", ssd_schema, ssd),
    ):
        writer = FileWriter(f"{root}-records/{name}")
        writer.add_schema(schema)
        writer.write_raw_data(records)
        writer.commit()
    return root


def write_tar(root: Path) -> Path:
    """An image folder's files in one archive beside it."""
    with tarfile.open(root.with_suffix(".tar"), "w", format=tarfile.USTAR_FORMAT, dereference=True) as archive:
        for path in sorted(root.glob("train/*/*")):
            archive.add(path, path.name)
    return root.with_suffix(".tar")


def write_cifar(root: Path) -> Path:
    """Noise in CIFAR-10's files: no operation's speed depends on the pixels."""
    folder = root / "cifar-10-batches-bin"
    folder.mkdir(parents=True)
    records = np.random.default_rng(0).integers(0, 256, (10_000, 3073), np.uint8)
    records[:, 0] %= 10
    for number in range(1, 6):
        records.tofile(folder / f"data_batch_{number}.bin")
    return folder


class _QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def served(folder: Path) -> Iterator[str]:
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(_QuietHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
