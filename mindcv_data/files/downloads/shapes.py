"""`shapes`: a small, learnable dataset that is drawn, not downloaded."""

import colorsys
import json
import math
import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ...base.bars import progress_bar
from ...images.run_lengths import run_lengths

Colour = int | tuple[int, ...]

SCENES = "shapes_scenes"  # the folder of the images that have masks and boxes
LAYERS = "shapes_layers"  # that of the same images with outlines, depth maps, and sharper pictures as targets
_SCENES = {"train": 2000, "val": 200}
_IMAGES_PER_CLASS = {"train": 500, "val": 100}
_OVERSAMPLING = 2
_BACKDROP_DEPTH = 5000
_DEPTH_TIMES_RADIUS = 80_000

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
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "class_names.txt").write_text("\n".join(["background", *_OUTLINES]) + "\n", "ascii")
    _write_scenes(folder, lambda scene: {"masks": scene.mask()})


def draw_layers(folder: str) -> None:
    """The same scenes, each with its depth and with the picture of twice the size that it was made from."""
    _write_scenes(folder, lambda scene: {"depth": scene.depth(), "targets": scene.picture})


def _write_scenes(folder: str, layers_of: Callable[["_Scene"], dict[str, Image.Image]]) -> None:
    os.makedirs(os.path.join(folder, "annotations"))
    categories = [{"id": number, "name": shape} for number, shape in enumerate(_OUTLINES, 1)]
    with progress_bar("drawing scenes", sum(_SCENES.values())) as bar:
        for split, count in _SCENES.items():
            images = []
            annotations: list[dict[str, object]] = []
            for number in range(count):
                scene = _Scene(random.Random(f"scene/{split}/{number}"))
                image = scene.picture.reduce(_OVERSAMPLING)
                image.save(_path(folder, "images", split, f"{number:04}.jpg"), quality=90)
                for name, layer in layers_of(scene).items():
                    layer.save(_path(folder, name, split, f"{number:04}.png"))
                images.append(
                    {"id": number, "file_name": f"{number:04}.jpg", "width": image.width, "height": image.height}
                )
                for found in scene.annotations():
                    annotations.append({"id": len(annotations) + 1, "image_id": number, "iscrowd": 0, **found})
                bar.update()
            listed = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
            Path(folder, "annotations", f"instances_{split}.json").write_text(json.dumps(listed), "ascii")


def _path(*parts: str) -> str:
    os.makedirs(os.path.join(*parts[:-1]), exist_ok=True)
    return os.path.join(*parts)


class _Figure(NamedTuple):
    """A shape at its place."""

    shape: str
    x: float
    y: float
    radius: float
    turn: float

    @property
    def label(self) -> int:
        return list(_OUTLINES).index(self.shape) + 1

    def corners(self) -> list[tuple[float, float]]:
        shape, x, y, radius, turn = self
        corners = []
        for number, reach in enumerate(_OUTLINES[shape]):
            angle = turn + math.tau * number / len(_OUTLINES[shape])
            corners.append((x + radius * reach * math.cos(angle), y + radius * reach * math.sin(angle)))
        return corners

    def draw(self, image: Image.Image, colour: Colour, background: Colour) -> None:
        shape, x, y, radius, _ = self
        pen = ImageDraw.Draw(image)
        pen.polygon(self.corners(), colour)
        if shape == "ring":
            pen.ellipse((x - radius / 2, y - radius / 2, x + radius / 2, y + radius / 2), background)


class _Scene:
    """One to three figures on a backdrop. The picture is oversampled, and all else has the image's size."""

    def __init__(self, chance: random.Random) -> None:
        self._size = width, height = int(chance.uniform(80, 112)), int(chance.uniform(80, 112))
        self.picture, background = _backdrop(width * _OVERSAMPLING, height * _OVERSAMPLING, chance)
        self._covers: list[tuple[_Figure, Image.Image]] = []
        for cell in chance.sample(range(4), chance.randint(1, 3)):  # each in a quarter of its own
            shape = list(_OUTLINES)[chance.randint(1, len(_OUTLINES)) - 1]
            x = self.picture.width * (0.25 + cell % 2 / 2 + chance.uniform(-0.03, 0.03))
            y = self.picture.height * (0.25 + cell // 2 / 2 + chance.uniform(-0.03, 0.03))
            radius = min(self.picture.size) * chance.uniform(0.15, 0.2)
            figure = _Figure(shape, x, y, radius, chance.uniform(0, math.tau))
            figure.draw(self.picture, _colour(chance, 0.55, 0.8), background)
            figure.draw(cover := Image.new("L", self.picture.size), 255, 0)
            self._covers.append((figure, cover.reduce(_OVERSAMPLING).point(lambda level: 255 * (level > 127))))

    def mask(self) -> Image.Image:
        mask = Image.new("L", self._size)
        for figure, cover in self._covers:
            mask.paste(figure.label, mask=cover)
        return mask

    def depth(self) -> Image.Image:
        """In millimetres. A figure that looks larger is nearer."""
        depth = np.full(self._size[::-1], _BACKDROP_DEPTH, np.uint16)
        for figure, cover in self._covers:
            depth[np.asarray(cover) > 0] = _DEPTH_TIMES_RADIUS / figure.radius
        return Image.fromarray(depth)

    def annotations(self) -> list[dict[str, object]]:
        objects: list[dict[str, object]] = []
        for figure, cover in self._covers:
            left, top, right, bottom = cover.getbbox() or (0, 0, 0, 0)
            box = [left, top, right - left, bottom - top]
            facts = {"bbox": box, "area": cover.histogram()[255], "segmentation": _outline(figure, cover)}
            objects.append({"category_id": figure.label, **facts})
        return objects


def _outline(figure: _Figure, cover: Image.Image) -> object:
    """As COCO has it: a polygon, or a run-length code for a shape with a hole."""
    if figure.shape != "ring":
        return [[round(number / _OVERSAMPLING, 2) for corner in figure.corners() for number in corner]]
    return {"size": [cover.height, cover.width], "counts": run_lengths(np.asarray(cover) > 0)}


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
