"""The operations that policies name, and what a magnitude means to each. `t` is the magnitude over 10."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..sampling.draws import Draws
from . import kernels
from .geometry import pick_interpolation


class Canvas(NamedTuple):
    """How the geometric operations resample, what they uncover, and how far a translation reaches."""

    interpolation: str
    fill: tuple[int, ...]
    reach: float = 0.45

    def warp(self, image: np.ndarray, matrix: Sequence[float], draws: Draws) -> np.ndarray:
        return kernels.warp(image, matrix, pick_interpolation(self.interpolation, draws), self.fill)


Operation = Callable[[np.ndarray, float, Draws, Canvas], np.ndarray]
_Matrix = Callable[[int, int, float, Canvas], Sequence[float]]

_ENHANCERS = {
    "Color": kernels.color,
    "Contrast": kernels.contrast,
    "Brightness": kernels.brightness,
    "Sharpness": kernels.sharpness,
}


def _plain(kernel: Callable[[np.ndarray], np.ndarray]) -> Operation:
    return lambda image, t, draws, canvas: kernel(image)


def _scaled(kernel: Callable[..., np.ndarray], argument: Callable[[float], float]) -> Operation:
    return lambda image, t, draws, canvas: kernel(image, argument(t))


def _signed(kernel: Callable[..., np.ndarray], argument: Callable[[float], float]) -> Operation:
    return lambda image, t, draws, canvas: kernel(image, argument(t * draws.sign()))


def _warping(matrix: _Matrix) -> Operation:
    def operation(image: np.ndarray, t: float, draws: Draws, canvas: Canvas) -> np.ndarray:
        return canvas.warp(image, matrix(image.shape[0], image.shape[1], t * draws.sign(), canvas), draws)

    return operation


OPERATIONS: dict[str, Operation] = {
    "AutoContrast": _plain(kernels.autocontrast),
    "Equalize": _plain(kernels.equalize),
    "Invert": _plain(kernels.invert),
    "Rotate": _warping(lambda height, width, t, canvas: kernels.rotation(height, width, 30 * t)),
    "ShearX": _warping(lambda height, width, t, canvas: (1, 0.3 * t, 0, 0, 1, 0)),
    "ShearY": _warping(lambda height, width, t, canvas: (1, 0, 0, 0.3 * t, 1, 0)),
    "TranslateXRel": _warping(lambda height, width, t, canvas: (1, 0, canvas.reach * t * width, 0, 1, 0)),
    "TranslateYRel": _warping(lambda height, width, t, canvas: (1, 0, 0, 0, 1, canvas.reach * t * height)),
    "Posterize": _scaled(kernels.posterize, lambda t: int(4 * t)),
    "PosterizeIncreasing": _scaled(kernels.posterize, lambda t: 4 - int(4 * t)),
    "PosterizeOriginal": _scaled(kernels.posterize, lambda t: 4 + int(4 * t)),
    "Solarize": _scaled(kernels.solarize, lambda t: int(256 * t)),
    "SolarizeIncreasing": _scaled(kernels.solarize, lambda t: 256 - int(256 * t)),
    "SolarizeAdd": _scaled(kernels.solarize_add, lambda t: min(128, int(110 * t))),
    "Desaturate": _scaled(kernels.color, lambda t: max(0.0, 0.5 - 0.5 * t)),
    "GaussianBlur": _scaled(kernels.gaussian_blur, lambda t: 0.1 + 1.9 * t),
    "GaussianBlurRand": lambda image, t, draws, canvas: kernels.gaussian_blur(image, draws.uniform(0.1, 2 * t)),
    **{name: _scaled(kernel, lambda t: 0.1 + 1.8 * t) for name, kernel in _ENHANCERS.items()},
    **{f"{name}Increasing": _signed(kernel, lambda t: max(0.1, 1 + 0.9 * t)) for name, kernel in _ENHANCERS.items()},
}

# TrivialAugment's wide ranges; here t runs from 0 to 1 in 31 steps.
WIDE_OPERATIONS: dict[str, Operation] = {
    "Identity": _plain(lambda image: image),
    "ShearX": _warping(lambda height, width, t, canvas: (1, 0.99 * t, 0, 0, 1, 0)),
    "ShearY": _warping(lambda height, width, t, canvas: (1, 0, 0, 0.99 * t, 1, 0)),
    "TranslateX": _warping(lambda height, width, t, canvas: (1, 0, int(32 * t), 0, 1, 0)),
    "TranslateY": _warping(lambda height, width, t, canvas: (1, 0, 0, 0, 1, int(32 * t))),
    "Rotate": _warping(lambda height, width, t, canvas: kernels.rotation(height, width, 135 * t)),
    **{name: _signed(kernel, lambda t: 1 + 0.99 * t) for name, kernel in _ENHANCERS.items()},
    "Posterize": _scaled(kernels.posterize, lambda t: 8 - round(6 * t)),
    "Solarize": _scaled(kernels.solarize, lambda t: 255 * (1 - t)),
    "AutoContrast": OPERATIONS["AutoContrast"],
    "Equalize": OPERATIONS["Equalize"],
}
