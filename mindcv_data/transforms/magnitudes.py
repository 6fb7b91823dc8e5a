"""The edits that policies name, and what a magnitude means to each. `t` is the magnitude over 10."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..sampling.draws import Draws
from ..steps import colour
from ..steps.base import Size, Step
from ..steps.geometric import Warp, rotation
from .geometry import pick_interpolation


class Canvas(NamedTuple):
    """How warps resample, what they uncover, and how far a translation reaches."""

    interpolation: str
    fill: tuple[int, ...]
    reach: float = 0.45


Edit = Callable[[Size, float, Draws, Canvas], Step]  # from an image's size and `t`

_ENHANCERS = {
    "Color": colour.Saturation,
    "Contrast": colour.Contrast,
    "Brightness": colour.Brightness,
    "Sharpness": colour.Sharpness,
}


def _fixed(step: Step) -> Edit:
    return lambda size, t, draws, canvas: step


def _scaled(step_type: Callable[[Any], Step], argument: Callable[[float], float]) -> Edit:
    return lambda size, t, draws, canvas: step_type(argument(t))


def _signed(step_type: Callable[[Any], Step], argument: Callable[[float], float]) -> Edit:
    return lambda size, t, draws, canvas: step_type(argument(t * draws.sign()))


def _warping(inverse: Callable[[int, int, float, Canvas], tuple[float, ...]]) -> Edit:
    def edit(size: Size, t: float, draws: Draws, canvas: Canvas) -> Step:
        signed = t * draws.sign()
        return Warp(inverse(*size, signed, canvas), pick_interpolation(canvas.interpolation, draws), canvas.fill)

    return edit


def _random_blur(size: Size, t: float, draws: Draws, canvas: Canvas) -> Step:
    return colour.Blur(draws.uniform(0.1, 2 * min(t, 1)))


EDITS: dict[str, Edit] = {
    "AutoContrast": _fixed(colour.AutoContrast()),
    "Equalize": _fixed(colour.Equalize()),
    "Invert": _fixed(colour.Invert()),
    "Rotate": _warping(lambda height, width, t, canvas: rotation(height, width, 30 * t)),
    "ShearX": _warping(lambda height, width, t, canvas: (1, 0.3 * t, 0, 0, 1, 0)),
    "ShearY": _warping(lambda height, width, t, canvas: (1, 0, 0, 0.3 * t, 1, 0)),
    "TranslateXRel": _warping(lambda height, width, t, canvas: (1, 0, canvas.reach * t * width, 0, 1, 0)),
    "TranslateYRel": _warping(lambda height, width, t, canvas: (1, 0, 0, 0, 1, canvas.reach * t * height)),
    "Posterize": _scaled(colour.Posterize, lambda t: int(4 * t)),
    "PosterizeIncreasing": _scaled(colour.Posterize, lambda t: 4 - int(4 * t)),
    "PosterizeOriginal": _scaled(colour.Posterize, lambda t: 4 + int(4 * t)),
    "Solarize": _scaled(colour.Solarize, lambda t: int(256 * t)),
    "SolarizeIncreasing": _scaled(colour.Solarize, lambda t: 256 - int(256 * t)),
    "SolarizeAdd": _scaled(colour.SolarizeAdd, lambda t: min(128, int(110 * t))),
    "Desaturate": _scaled(colour.Saturation, lambda t: max(0.0, 0.5 - 0.5 * t)),
    "GaussianBlur": _scaled(colour.Blur, lambda t: 0.1 + 1.9 * min(t, 1)),
    "GaussianBlurRand": _random_blur,
    **{name: _scaled(step_type, lambda t: 0.1 + 1.8 * t) for name, step_type in _ENHANCERS.items()},
    **{
        f"{name}Increasing": _signed(step_type, lambda t: max(0.1, 1 + 0.9 * t))
        for name, step_type in _ENHANCERS.items()
    },
}

# TrivialAugment's wide ranges; here t runs from 0 to 1 in 31 strengths.
WIDE_EDITS: dict[str, Edit | None] = {
    "Identity": None,
    "ShearX": _warping(lambda height, width, t, canvas: (1, 0.99 * t, 0, 0, 1, 0)),
    "ShearY": _warping(lambda height, width, t, canvas: (1, 0, 0, 0.99 * t, 1, 0)),
    "TranslateX": _warping(lambda height, width, t, canvas: (1, 0, int(32 * t), 0, 1, 0)),
    "TranslateY": _warping(lambda height, width, t, canvas: (1, 0, 0, 0, 1, int(32 * t))),
    "Rotate": _warping(lambda height, width, t, canvas: rotation(height, width, 135 * t)),
    **{name: _signed(step_type, lambda t: 1 + 0.99 * t) for name, step_type in _ENHANCERS.items()},
    "Posterize": _scaled(colour.Posterize, lambda t: 8 - round(6 * t)),
    "Solarize": _scaled(colour.Solarize, lambda t: 255 * (1 - t)),
    "AutoContrast": EDITS["AutoContrast"],
    "Equalize": EDITS["Equalize"],
}
