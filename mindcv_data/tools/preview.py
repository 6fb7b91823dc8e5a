"""A batch as a picture with captions."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..errors import printable

_SMALLEST_CELL = 112
_GAP, _LINE = 6, 14
_MOST_COLUMNS = 8


def draw_grid(
    images: np.ndarray, labels: np.ndarray, names: Sequence[str] | None, mean: Sequence[float], std: Sequence[float]
) -> Image.Image:
    if images.dtype != np.uint8:
        restored = images.astype(np.float32) * np.reshape(std, (-1, 1, 1)) + np.reshape(mean, (-1, 1, 1))
        images = np.rint(restored).clip(0, 255).astype(np.uint8)
    zoom = math.ceil(_SMALLEST_CELL / images.shape[3])
    height, width = zoom * images.shape[2], zoom * images.shape[3]
    columns = min(_MOST_COLUMNS, len(images))
    cell_width, cell_height = width + _GAP, height + _GAP + _LINE * labels.ndim
    grid = Image.new(
        "RGB", (columns * cell_width + _GAP, math.ceil(len(images) / columns) * cell_height + _GAP), "white"
    )
    font = ImageFont.load_default(_LINE - 2)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        cell = Image.new("RGB", (width, cell_height - _GAP), "white")  # it clips a long caption
        pixels = np.broadcast_to(image, (3, *image.shape[1:])).transpose(1, 2, 0)
        cell.paste(Image.fromarray(pixels.repeat(zoom, 0).repeat(zoom, 1)))
        for line, text in enumerate(captions(label, names)):
            ImageDraw.Draw(cell).text((0, height + line * _LINE), printable(text), "black", font)
        row, column = divmod(number, columns)
        grid.paste(cell, (_GAP + column * cell_width, _GAP + row * cell_height))
    return grid


def captions(label: np.ndarray, names: Sequence[str] | None) -> list[str]:
    def name(number: int) -> str:
        return names[number] if names and number < len(names) else str(number)

    if not label.ndim:
        return [name(int(label))]
    floor = label.min() if len(label) > 2 else 0  # what label smoothing gives to every class
    return [f"{label[number]:.2f} {name(number)}" for number in np.argsort(-label)[:2] if label[number] > floor]
