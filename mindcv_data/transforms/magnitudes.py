"""The edits that policies name, and what a magnitude means to each. `t` is the magnitude over 10."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..sampling.draws import Draws
from . import filters
from .filters import Edit
from .geometry import pick_interpolation
from .operation import Size


class Canvas(NamedTuple):
    """How warps resample, what they uncover, and how far a translation reaches."""

    interpolation: str
    fill: tuple[int, ...]
    reach: float = 0.45


DrawEdit = Callable[[Size, float, Draws, Canvas], Edit]

_ENHANCERS = {
    "Color": filters.color,
    "Contrast": filters.contrast,
    "Brightness": filters.brightness,
    "Sharpness": filters.sharpness,
}


def _plain(edit: Callable[[np.ndarray], np.ndarray]) -> DrawEdit:
    return lambda size, t, draws, canvas: Edit(edit)


def _scaled(edit: Callable[..., np.ndarray], argument: Callable[[float], float]) -> DrawEdit:
    return lambda size, t, draws, canvas: Edit(edit, (argument(t),))


def _signed(edit: Callable[..., np.ndarray], argument: Callable[[float], float]) -> DrawEdit:
    return lambda size, t, draws, canvas: Edit(edit, (argument(t * draws.sign()),))


def _warping(matrix: Callable[[int, int, float, Canvas], Sequence[float]]) -> DrawEdit:
    return lambda size, t, draws, canvas: Edit(
        filters.warp,
        (matrix(*size, t * draws.sign(), canvas), pick_interpolation(canvas.interpolation, draws), canvas.fill),
    )


EDITS: dict[str, DrawEdit] = {
    "AutoContrast": _plain(filters.autocontrast),
    "Equalize": _plain(filters.equalize),
    "Invert": _plain(filters.invert),
    "Rotate": _warping(lambda height, width, t, canvas: filters.rotation(height, width, 30 * t)),
    "ShearX": _warping(lambda height, width, t, canvas: (1, 0.3 * t, 0, 0, 1, 0)),
    "ShearY": _warping(lambda height, width, t, canvas: (1, 0, 0, 0.3 * t, 1, 0)),
    "TranslateXRel": _warping(lambda height, width, t, canvas: (1, 0, canvas.reach * t * width, 0, 1, 0)),
    "TranslateYRel": _warping(lambda height, width, t, canvas: (1, 0, 0, 0, 1, canvas.reach * t * height)),
    "Posterize": _scaled(filters.posterize, lambda t: int(4 * t)),
    "PosterizeIncreasing": _scaled(filters.posterize, lambda t: 4 - int(4 * t)),
    "PosterizeOriginal": _scaled(filters.posterize, lambda t: 4 + int(4 * t)),
    "Solarize": _scaled(filters.solarize, lambda t: int(256 * t)),
    "SolarizeIncreasing": _scaled(filters.solarize, lambda t: 256 - int(256 * t)),
    "SolarizeAdd": _scaled(filters.solarize_add, lambda t: min(128, int(110 * t))),
    "Desaturate": _scaled(filters.color, lambda t: max(0.0, 0.5 - 0.5 * t)),
    "GaussianBlur": _scaled(filters.gaussian_blur, lambda t: 0.1 + 1.9 * min(t, 1)),
    "GaussianBlurRand": lambda size, t, draws, canvas: Edit(
        filters.gaussian_blur, (draws.uniform(0.1, 2 * min(t, 1)),)
    ),
    **{name: _scaled(edit, lambda t: 0.1 + 1.8 * t) for name, edit in _ENHANCERS.items()},
    **{f"{name}Increasing": _signed(edit, lambda t: max(0.1, 1 + 0.9 * t)) for name, edit in _ENHANCERS.items()},
}

# TrivialAugment's wide ranges; here t runs from 0 to 1 in 31 steps.
WIDE_EDITS: dict[str, DrawEdit] = {
    "Identity": _plain(filters.identity),
    "ShearX": _warping(lambda height, width, t, canvas: (1, 0.99 * t, 0, 0, 1, 0)),
    "ShearY": _warping(lambda height, width, t, canvas: (1, 0, 0, 0.99 * t, 1, 0)),
    "TranslateX": _warping(lambda height, width, t, canvas: (1, 0, int(32 * t), 0, 1, 0)),
    "TranslateY": _warping(lambda height, width, t, canvas: (1, 0, 0, 0, 1, int(32 * t))),
    "Rotate": _warping(lambda height, width, t, canvas: filters.rotation(height, width, 135 * t)),
    **{name: _signed(edit, lambda t: 1 + 0.99 * t) for name, edit in _ENHANCERS.items()},
    "Posterize": _scaled(filters.posterize, lambda t: 8 - round(6 * t)),
    "Solarize": _scaled(filters.solarize, lambda t: 255 * (1 - t)),
    "AutoContrast": EDITS["AutoContrast"],
    "Equalize": EDITS["Equalize"],
}
