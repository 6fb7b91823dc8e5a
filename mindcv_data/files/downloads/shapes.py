"""`shapes`: a small, learnable dataset that is drawn, not downloaded."""

import colorsys
import math
import os
import random

from PIL import Image, ImageDraw

from ...base.bars import progress_bar

_IMAGES_PER_CLASS = {"train": 500, "val": 100}
_OVERSAMPLING = 2

# The distance from the centre of each corner, at equal angles.
_OUTLINES = {
    "circle": [0.85] * 40,
    "diamond": [1.1, 0.55] * 2,
    "ring": [0.9] * 40,
    "square": [1.0] * 4,
    "star": [1.1, 0.45] * 5,
    "triangle": [1.1] * 3,
}


def draw_shapes(folder: str) -> None:
    with progress_bar("drawing shapes", sum(_IMAGES_PER_CLASS.values()) * len(_OUTLINES)) as bar:
        for split, count in _IMAGES_PER_CLASS.items():
            for shape in _OUTLINES:
                os.makedirs(os.path.join(folder, split, shape))
                for number in range(count):
                    image = _draw(shape, random.Random(f"{split}/{shape}/{number}"))
                    image.save(os.path.join(folder, split, shape, f"{number:04}.jpg"), quality=90)
                    bar.update()


def _draw(shape: str, chance: random.Random) -> Image.Image:
    def colour(low: float, high: float) -> tuple[int, ...]:
        rgb = colorsys.hls_to_rgb(chance.random(), chance.uniform(low, high), chance.uniform(0.5, 0.9))
        return tuple(round(255 * value) for value in rgb)

    width, height = (int(chance.uniform(80, 112)) * _OVERSAMPLING for _ in range(2))
    background = colour(0.1, 0.3)
    image = Image.new("RGB", (width, height), background)
    pen = ImageDraw.Draw(image)
    for _ in range(6):
        pen.line([(chance.uniform(0, width), chance.uniform(0, height)) for _ in range(2)], colour(0.15, 0.35), 4)
    x = width * chance.uniform(0.42, 0.58)
    y = height * chance.uniform(0.42, 0.58)
    radius = min(width, height) * chance.uniform(0.27, 0.37)
    turn = chance.uniform(0, math.tau)
    reaches = _OUTLINES[shape]
    angles = [turn + math.tau * corner / len(reaches) for corner in range(len(reaches))]
    corners = [
        (x + radius * r * math.cos(a), y + radius * r * math.sin(a)) for r, a in zip(reaches, angles, strict=True)
    ]
    pen.polygon(corners, colour(0.55, 0.8))
    if shape == "ring":
        pen.ellipse((x - radius / 2, y - radius / 2, x + radius / 2, y + radius / 2), background)
    return image.reduce(_OVERSAMPLING)
