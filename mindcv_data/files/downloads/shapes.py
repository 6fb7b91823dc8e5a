"""`shapes`: a small, learnable dataset that is drawn, not downloaded."""

import colorsys
import json
import math
import os
import random
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

from ...base.bars import progress_bar

Colour = int | tuple[int, ...]

SCENES = "shapes_scenes"  # the folder of the images that have masks and boxes
_SCENES = {"train": 2000, "val": 200}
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
    width, height = (int(chance.uniform(80, 112)) * _OVERSAMPLING for _ in range(2))
    image, background = _backdrop(width, height, chance)
    x = width * chance.uniform(0.42, 0.58)
    y = height * chance.uniform(0.42, 0.58)
    radius = min(width, height) * chance.uniform(0.27, 0.37)
    figure = _Figure(shape, x, y, radius, chance.uniform(0, math.tau))
    figure.draw(image, _colour(chance, 0.55, 0.8), background)
    return image.reduce(_OVERSAMPLING)


def draw_scenes(folder: str) -> None:
    """Images of several shapes, with a mask for each and a COCO file for each split."""
    os.makedirs(os.path.join(folder, "annotations"))
    Path(folder, "class_names.txt").write_text("\n".join(["background", *_OUTLINES]) + "\n", "ascii")
    categories = [{"id": number, "name": shape} for number, shape in enumerate(_OUTLINES, 1)]
    with progress_bar("drawing scenes", sum(_SCENES.values())) as bar:
        for split, count in _SCENES.items():
            os.makedirs(os.path.join(folder, "images", split))
            os.makedirs(os.path.join(folder, "masks", split))
            images = []
            annotations: list[dict[str, object]] = []
            for number in range(count):
                image, mask, objects = _draw_scene(random.Random(f"scene/{split}/{number}"))
                image.save(os.path.join(folder, "images", split, f"{number:04}.jpg"), quality=90)
                mask.save(os.path.join(folder, "masks", split, f"{number:04}.png"))
                images.append(
                    {"id": number, "file_name": f"{number:04}.jpg", "width": image.width, "height": image.height}
                )
                for found in objects:
                    annotations.append({"id": len(annotations) + 1, "image_id": number, "iscrowd": 0, **found})
                bar.update()
            listed = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
            Path(folder, "annotations", f"instances_{split}.json").write_text(json.dumps(listed), "ascii")


def _draw_scene(chance: random.Random) -> tuple[Image.Image, Image.Image, list[dict[str, object]]]:
    width, height = (int(chance.uniform(80, 112)) for _ in range(2))
    image, background = _backdrop(width * _OVERSAMPLING, height * _OVERSAMPLING, chance)
    mask = Image.new("L", (width, height))
    objects: list[dict[str, object]] = []
    for cell in chance.sample(range(4), chance.randint(1, 3)):  # each in a quarter of its own
        label = chance.randint(1, len(_OUTLINES))
        x = image.width * (0.25 + cell % 2 / 2 + chance.uniform(-0.03, 0.03))
        y = image.height * (0.25 + cell // 2 / 2 + chance.uniform(-0.03, 0.03))
        radius = min(image.size) * chance.uniform(0.15, 0.2)
        figure = _Figure(list(_OUTLINES)[label - 1], x, y, radius, chance.uniform(0, math.tau))
        figure.draw(image, _colour(chance, 0.55, 0.8), background)
        figure.draw(cover := Image.new("L", image.size), 255, 0)
        cover = cover.reduce(_OVERSAMPLING).point(lambda level: 255 * (level > 127))
        mask.paste(label, mask=cover)
        left, top, right, bottom = cover.getbbox() or (0, 0, 0, 0)
        box = [left, top, right - left, bottom - top]
        objects.append({"category_id": label, "bbox": box, "area": cover.histogram()[255]})
    return image.reduce(_OVERSAMPLING), mask, objects


class _Figure(NamedTuple):
    """A shape at its place."""

    shape: str
    x: float
    y: float
    radius: float
    turn: float

    def draw(self, image: Image.Image, colour: Colour, background: Colour) -> None:
        shape, x, y, radius, turn = self
        corners = []
        for number, reach in enumerate(_OUTLINES[shape]):
            angle = turn + math.tau * number / len(_OUTLINES[shape])
            corners.append((x + radius * reach * math.cos(angle), y + radius * reach * math.sin(angle)))
        pen = ImageDraw.Draw(image)
        pen.polygon(corners, colour)
        if shape == "ring":
            pen.ellipse((x - radius / 2, y - radius / 2, x + radius / 2, y + radius / 2), background)


def _colour(chance: random.Random, darkest: float, lightest: float) -> Colour:
    rgb = colorsys.hls_to_rgb(chance.random(), chance.uniform(darkest, lightest), chance.uniform(0.5, 0.9))
    return tuple(round(255 * value) for value in rgb)


def _backdrop(width: int, height: int, chance: random.Random) -> tuple[Image.Image, Colour]:
    """A dark image with some lines, and its colour."""
    background = _colour(chance, 0.1, 0.3)
    image = Image.new("RGB", (width, height), background)
    pen = ImageDraw.Draw(image)
    for _ in range(6):
        ends = [(chance.uniform(0, width), chance.uniform(0, height)) for _ in range(2)]
        pen.line(ends, _colour(chance, 0.15, 0.35), 4)
    return image, background
