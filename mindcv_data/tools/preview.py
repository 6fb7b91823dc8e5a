"""A batch as a picture with captions."""

import colorsys
import math
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from ..sources.schema import BOXES, KEYPOINTS, LABEL, SPATIAL_KINDS
from .fonts import can_draw, draw_text

_SMALLEST_CELL = 112
_GAP = 6
_LINE = 14
_MOST_TILES_A_ROW = 8
_CAPTION_WIDTH = 36
_GOLDEN_TURN = 0.618  # keeps the hues of neighbouring labels far apart


def to_bytes(images: np.ndarray, mean: Sequence[float], std: Sequence[float]) -> np.ndarray:
    """From a normalised batch to count x height x width x 3 bytes."""
    if images.dtype != np.uint8:
        restored = images.astype(np.float32) * np.reshape(std, (-1, 1, 1)) + np.reshape(mean, (-1, 1, 1))
        images = np.rint(restored).clip(0, 255).astype(np.uint8)
    return np.broadcast_to(images, (len(images), 3, *images.shape[2:])).transpose(0, 2, 3, 1)


def with_targets(
    images: np.ndarray, targets: Mapping[str, np.ndarray], names: Sequence[str] | None, ignore_label: int
) -> np.ndarray:
    """The images with their masks laid over them, or with their objects drawn.

    Ignored pixels are hatched, and class 0 is left clear.
    """
    drawn = []
    for row, image in enumerate(images):
        own = {name: values[row] for name, values in targets.items()}
        drawn.append(_with_objects(image, own, names) if BOXES in own else _with_mask(image, own[LABEL], ignore_label))
    return np.stack(drawn)


def _colour_of(label: int) -> tuple[int, ...]:
    return tuple(round(255 * level) for level in colorsys.hsv_to_rgb(label * _GOLDEN_TURN % 1, 0.9, 1))


def _with_mask(image: np.ndarray, mask: np.ndarray, ignore_label: int) -> np.ndarray:
    labels, places = np.unique(mask, return_inverse=True)
    colours = np.array([_colour_of(label) for label in labels.tolist()], np.uint8)[places.reshape(mask.shape)]
    stripes = np.add(*np.indices(mask.shape)) // 3 % 2 * 255
    colours[mask == ignore_label] = stripes[mask == ignore_label, None]
    is_background = (mask == 0) & (ignore_label != 0)
    return np.where(is_background[:, :, None], image, image // 2 + colours // 2)


def _with_objects(image: np.ndarray, targets: Mapping[str, np.ndarray], names: Sequence[str] | None) -> np.ndarray:
    picture = Image.fromarray(np.ascontiguousarray(image))
    pen = ImageDraw.Draw(picture)
    for place in np.flatnonzero(targets[LABEL] >= 0).tolist():
        label = targets[LABEL][place]
        colour = _colour_of(int(label))
        left, top, right, bottom = targets[BOXES][place].tolist()
        pen.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), outline=colour)
        draw_text(pen, (left + 2, top), captions(label, names)[0], colour, _LINE - 3)
        for x, y, visibility in targets[KEYPOINTS][place].tolist() if KEYPOINTS in targets else ():
            if visibility:
                pen.ellipse((x - 2, y - 2, x + 2, y + 2), "white", colour)
    return np.asarray(picture)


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


def captions(label: np.ndarray, names: Sequence[str] | None, kind: str = "class", ignore_label: int = -1) -> list[str]:
    """The lines that describe a label. A class whose name no font can draw is shown by its number."""

    def name(number: int) -> str:
        if names and number < len(names) and can_draw(names[number]):
            return names[number]
        return str(number)

    if kind in SPATIAL_KINDS:
        return [", ".join(name(number) for number in np.unique(label).tolist() if number not in (-1, ignore_label))]
    if kind == "text":
        return textwrap.wrap(str(label), _CAPTION_WIDTH, max_lines=3, placeholder="...")
    if kind == "float":
        return [" ".join(f"{value:.4g}" for value in label.ravel()[:8])]
    if kind == "multilabel":
        return [", ".join(map(name, np.flatnonzero(label >= 0.5)))]
    if not label.ndim:
        return [name(int(label))]
    floor = label.min() if len(label) > 2 else 0  # what label smoothing gives to every class
    return [f"{label[number]:.2f} {name(number)}" for number in np.argsort(-label)[:2] if label[number] > floor]
