"""A batch as a picture with captions."""

import colorsys
import math
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw

from ..columns.kind import Arrays, NameOf, Schema
from .fonts import can_draw, draw_text

Restore = Callable[[np.ndarray], np.ndarray]  # from an image of a batch to height x width x 3 bytes

_SMALLEST_CELL = 112
_GAP = 6
_HALF_OPAQUE = 128
_LINE = 14
_MOST_TILES_A_ROW = 8
_GOLDEN_TURN = 0.618  # keeps the hues of neighbouring labels far apart


def restorer(mean: Sequence[float], std: Sequence[float], channel_order: str) -> Restore:
    """Undoes the last steps of a transform."""

    def restore(planes: np.ndarray) -> np.ndarray:
        if planes.dtype != np.uint8:
            restored = planes.astype(np.float32) * np.reshape(std, (-1, 1, 1)) + np.reshape(mean, (-1, 1, 1))
            planes = np.rint(restored).clip(0, 255).astype(np.uint8)
        pixels = np.broadcast_to(planes, (3, *planes.shape[1:])).transpose(1, 2, 0)
        return np.ascontiguousarray(pixels[:, :, ::-1] if channel_order == "bgr" else pixels)

    return restore


class _Canvas:
    """One image, on which kinds draw their targets."""

    def __init__(self, planes: np.ndarray, restore: Restore, name_of: NameOf) -> None:
        self.picture = Image.fromarray(restore(planes))
        self.panels: list[Image.Image] = []
        self._restore = restore
        self._name_of = name_of

    def show_beside(self, pixels: np.ndarray) -> None:
        panel = Image.fromarray(pixels if pixels.ndim == 2 else self._restore(pixels))
        self.panels.append(panel.convert("RGB"))

    def pixels(self) -> np.ndarray:
        """The image and its panels side by side, at the size of the largest."""
        pictures = [self.picture, *self.panels]
        size = max(picture.size for picture in pictures)
        return np.hstack([np.asarray(picture.resize(size, Image.Resampling.NEAREST)) for picture in pictures])

    def shade(self, labels: np.ndarray, ignore_label: int) -> None:
        """Ignored pixels are hatched, and class 0 is left clear."""
        image = np.asarray(self.picture)
        present, places = np.unique(labels, return_inverse=True)
        colours = np.array([_colour_of(label) for label in present.tolist()], np.uint8)[places.reshape(labels.shape)]
        stripes = np.add(*np.indices(labels.shape)) // 3 % 2 * 255
        colours[labels == ignore_label] = stripes[labels == ignore_label, None]
        is_background = (labels == 0) & (ignore_label != 0)
        self.picture = Image.fromarray(np.where(is_background[:, :, None], image, image // 2 + colours // 2))

    def shade_object(self, covered: np.ndarray, label: int) -> None:
        self.picture.paste(_colour_of(label), mask=Image.fromarray(covered.astype(np.uint8) * _HALF_OPAQUE))

    def box(self, corners: Sequence[float], label: int) -> None:
        left, top, right, bottom = corners
        pen = ImageDraw.Draw(self.picture)
        pen.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), outline=_colour_of(label))
        draw_text(pen, (left + 2, top), self._name_of(label), _colour_of(label), _LINE - 3)

    def point(self, x: float, y: float, label: int) -> None:
        ImageDraw.Draw(self.picture).ellipse((x - 2, y - 2, x + 2, y + 2), "white", _colour_of(label))


def with_targets(images: np.ndarray, schema: Schema, targets: Arrays, restore: Restore, name_of: NameOf) -> np.ndarray:
    """The images, each with its row of the targets drawn on it."""
    drawn = []
    for row, image in enumerate(images):
        canvas = _Canvas(image, restore, name_of)
        for column, kind in schema.items():
            kind.draw(canvas, column, {name: values[row] for name, values in targets.items()})
        drawn.append(canvas.pixels())
    return np.stack(drawn)


def _colour_of(label: int) -> tuple[int, ...]:
    return tuple(round(255 * level) for level in colorsys.hsv_to_rgb(label * _GOLDEN_TURN % 1, 0.9, 1))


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
    for number, lines in enumerate(texts):
        cell = Image.new("RGB", (width, cell_height - _GAP), "white")  # it clips a long caption
        for view, left in zip(views, lefts, strict=False):
            cell.paste(Image.fromarray(view[number].repeat(zoom, 0).repeat(zoom, 1)), (left, 0))
        for line, text in enumerate(lines):
            draw_text(ImageDraw.Draw(cell), (0, height + line * _LINE), text, "black", _LINE - 2)
        row, column = divmod(number, columns)
        grid.paste(cell, (_GAP + column * cell_width, _GAP + row * cell_height))
    return grid


def drawable_name(names: Sequence[str] | None, number: int) -> str:
    """A class whose name no font can draw is shown by its number."""
    if names and number < len(names) and can_draw(names[number]):
        return names[number]
    return str(number)
