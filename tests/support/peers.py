"""Records what the pipelines that our recipes replace do to some drawn images, by running their own code.

    MINDCV_CHECKOUT=mindcv python tests/support/peers.py deeplab ssd   # MindCV's examples
    python tests/support/peers.py yolo                                 # needs mindyolo
    python tests/support/peers.py clip                                 # needs open_clip_torch

`tests/transforms/test_peers.py` holds the recipes to these records, and needs none of the peers.
"""

import importlib.util
import io
import os
import random
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image

RECORDS = Path(__file__).parents[1] / "fixtures" / "peers"
EVALUATION_SIZE = 48
TRAINING_SIZE = 160
DRAWS = 3000
QUANTILES = np.linspace(0.01, 0.99, 99)
_BLUE = 230  # of every ramp, and of no padding


def evaluation_images():
    """Smaller and larger than the size, wide and tall, with grain that shows any other resampling."""
    rng = np.random.default_rng(0)
    images = []
    for height, width in [(18, 24), (37, 29), (108, 144), (203, 150)]:
        y, x = np.mgrid[:height, :width]
        waves = np.stack([np.sin(9 * x / width), np.cos(7 * y / height), np.sin(5 * (x + y) / width)], axis=2)
        images.append((128 + 90 * waves + rng.integers(-25, 26, waves.shape)).astype(np.uint8))
    return images


def training_samples():
    """Ramps whose red and green say where a pixel came from, each with one to eight boxes of any size."""
    rng = np.random.default_rng(1)
    samples = []
    for _ in range(50):
        height, width = rng.permutation([rng.integers(90, 170), rng.integers(130, 260)])
        y, x = np.mgrid[:height, :width] + 0.5
        image = np.stack([255 * x / width, 255 * y / height, np.full_like(x, _BLUE)], axis=2).round().astype(np.uint8)
        sides = np.ceil((width, height) * np.exp(rng.uniform(np.log(0.04), 0, (rng.integers(1, 9), 2))))
        corners = np.floor(rng.random(sides.shape) * ((width, height) - sides))
        samples.append((image, np.hstack([corners, corners + sides])))
    return samples


def measure(pixels, boxes=0):
    """Of one augmented ramp: the share of its area that shows, its zoom, the share of padding, and the boxes kept."""
    red, green, blue = np.moveaxis(np.asarray(pixels, float), 2, 0)
    shows = np.abs(blue - _BLUE) < 3
    if not shows.any():
        return [0, 0, 1, boxes]
    area = np.ptp(red[shows]) * np.ptp(green[shows]) / 255**2
    slopes = np.abs(red[:, 8:] - red[:, :-8])[shows[:, 8:] & shows[:, :-8]] / 8
    slope = slopes[slopes < 6].mean() if (slopes < 6).any() else np.inf  # without the seams of a mosaic
    return [area, 255 / slope / len(red[0]), 1 - shows.mean(), boxes]


def summary(measurements):
    return np.quantile(measurements, QUANTILES, axis=0)


def _example(folder, name):
    folder = Path(os.environ["MINDCV_CHECKOUT"], "examples", folder)
    sys.path.insert(0, str(folder))
    spec = importlib.util.spec_from_file_location(name, folder / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _drawn(samples):
    return (samples[number % len(samples)] for number in range(DRAWS))


def deeplab():
    mean = np.array([123.675, 116.28, 103.53])
    preprocess = _example("seg/deeplabv3", "postprocess").image_preprocess
    args = SimpleNamespace(image_mean=mean, image_std=1)
    evaluated = [preprocess(image, EVALUATION_SIZE, args)[0].transpose(1, 2, 0) + mean for image in evaluation_images()]
    augment = _example("seg/deeplabv3", "data").SegDataset(mean[::-1], 1, crop_size=TRAINING_SIZE).train_preprocess_
    files = [(_png(image), _png(image[:, :, 0])) for image, _ in training_samples()]
    return evaluated, [measure(augment(*pair)[0][::-1].transpose(1, 2, 0) + mean) for pair in _drawn(files)]


def ssd():
    example = _example("det/ssd", "data")
    example.ssd_bboxes_encode = lambda boxes, args: (boxes, None, None)  # in place of its anchors

    def run(image, boxes, size, is_training):
        rows = np.column_stack([boxes[:, [1, 0, 3, 2]], np.ones(len(boxes))])
        return example.preprocess_fn(0, image, rows, is_training, SimpleNamespace(image_size=[size, size]))

    evaluated = [run(image, np.zeros((0, 4)), EVALUATION_SIZE, False)[1] for image in evaluation_images()]
    augmented = (run(*sample, TRAINING_SIZE, True) for sample in _drawn(training_samples()))
    return evaluated, [measure(image, len(boxes)) for image, boxes, *_ in augmented]


def yolo():
    from mindyolo.data import COCODataset

    def dataset(folder, samples, size, steps, **options):
        for part in ("images", "labels"):
            Path(folder, part).mkdir(parents=True)
        for number, (image, boxes) in enumerate(samples):
            Path(folder, f"images/{number:03}.png").write_bytes(_png(image))
            first, second = np.split(boxes / (image.shape[1::-1] * 2), 2, axis=1)
            rows = np.column_stack([np.zeros(len(boxes)), (first + second) / 2, second - first])
            np.savetxt(Path(folder, f"labels/{number:03}.txt"), rows, "%.6f")
        return COCODataset(f"{folder}/images", size, steps, **options)

    letterbox = [{"func_name": "letterbox", "scaleup": False, "only_image": True}]
    mosaic = [{"func_name": name} for name in ("mosaic", "resample_segments", "random_perspective")]
    with tempfile.TemporaryDirectory() as folder:
        photos = [(image, np.array([[1, 1, 9, 9]])) for image in evaluation_images()]
        val = dataset(f"{folder}/val", photos, EVALUATION_SIZE, letterbox)
        train = dataset(f"{folder}/train", training_samples(), TRAINING_SIZE, mosaic, augment=True)
        evaluated = [val[number]["img"][:, :, ::-1] for number in range(len(val))]
        augmented = map(train.__getitem__, _drawn(range(len(train))))
        return evaluated, [measure(sample["img"][:, :, ::-1], len(sample["bboxes"])) for sample in augmented]


def clip():
    import torch
    from open_clip import image_transform

    def pipeline(size, is_training):
        transform = image_transform(size, is_training, mean=(0, 0, 0), std=(1, 1, 1))
        return lambda image: 255 * transform(Image.fromarray(image)).numpy().transpose(1, 2, 0)

    torch.manual_seed(0)
    augment = pipeline(TRAINING_SIZE, True)
    evaluated = list(map(pipeline(EVALUATION_SIZE, False), evaluation_images()))
    return evaluated, [measure(augment(image)) for image, _ in _drawn(training_samples())]


if __name__ == "__main__":
    RECORDS.mkdir(exist_ok=True)
    for recipe in sys.argv[1:]:
        random.seed(0)
        np.random.seed(0)
        evaluated, measurements = {"deeplab": deeplab, "ssd": ssd, "yolo": yolo, "clip": clip}[recipe]()
        pixels = np.round(evaluated).astype(np.uint8)
        np.savez_compressed(RECORDS / f"{recipe}.npz", evaluation=pixels, training=summary(measurements))
