"""A batch as a picture with captions."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..base.errors import printable

_SMALLEST_CELL = 112
_GAP = 6
_LINE = 14
_MOST_TILES_A_ROW = 8


def to_bytes(images: np.ndarray, mean: Sequence[float], std: Sequence[float]) -> np.ndarray:
    """From a normalised batch to count x height x width x 3 bytes."""
    if images.dtype != np.uint8:
        restored = images.astype(np.float32) * np.reshape(std, (-1, 1, 1)) + np.reshape(mean, (-1, 1, 1))
        images = np.rint(restored).clip(0, 255).astype(np.uint8)
    return np.broadcast_to(images, (len(images), 3, *images.shape[2:])).transpose(0, 2, 3, 1)


def draw_grid(views: Sequence[np.ndarray], texts: Sequence[Sequence[str]]) -> Image.Image:
    """A cell for each sample: its views side by side, and its lines of text below."""
    zoom = math.ceil(_SMALLEST_CELL / max(view.shape[2] for view in views))
    lefts = np.cumsum([0, *(zoom * view.shape[2] + _GAP // 3 for view in views)]).tolist()
    width = lefts[-1] - _GAP // 3
    height = zoom * max(view.shape[1] for view in views)
    columns = max(1, min(_MOST_TILES_A_ROW // len(views), len(texts)))
    cell_width = width + _GAP
    cell_height = height + _GAP + _LINE * max(map(len, texts))
    grid = Image.new(
        "RGB", (columns * cell_width + _GAP, math.ceil(len(texts) / columns) * cell_height + _GAP), "white"
    )
    font = ImageFont.load_default(_LINE - 2)
    for number, lines in enumerate(texts):
        cell = Image.new("RGB", (width, cell_height - _GAP), "white")  # it clips a long caption
        for view, left in zip(views, lefts, strict=False):
            cell.paste(Image.fromarray(view[number].repeat(zoom, 0).repeat(zoom, 1)), (left, 0))
        for line, text in enumerate(lines):
            ImageDraw.Draw(cell).text((0, height + line * _LINE), printable(text), "black", font)
        row, column = divmod(number, columns)
        grid.paste(cell, (_GAP + column * cell_width, _GAP + row * cell_height))
    return grid


def captions(label: np.ndarray, names: Sequence[str] | None, kind: str = "class") -> list[str]:
    def name(number: int) -> str:
        if names and number < len(names):
            return names[number]
        return str(number)

    if kind == "float":
        return [" ".join(f"{value:.4g}" for value in label.ravel()[:8])]
    if kind == "multilabel":
        return [", ".join(map(name, np.flatnonzero(label >= 0.5)))]
    if not label.ndim:
        return [name(int(label))]
    floor = label.min() if len(label) > 2 else 0  # what label smoothing gives to every class
    return [f"{label[number]:.2f} {name(number)}" for number in np.argsort(-label)[:2] if label[number] > floor]
