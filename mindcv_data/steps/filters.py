"""The filters that YOLO's recipes apply now and then. OpenCV has them all."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..images.modes import with_channels
from .base import Step

_CLAHE_TILES = (8, 8)


@dataclass(slots=True)
class BoxBlur(Step):
    """Gives each pixel the mean of the square round it."""

    side: int

    def apply(self, image: np.ndarray) -> np.ndarray:
        return with_channels(cv2.blur(image, (self.side, self.side)))


@dataclass(slots=True)
class MedianBlur(Step):
    """Gives each pixel the median of the square round it."""

    side: int

    def apply(self, image: np.ndarray) -> np.ndarray:
        return with_channels(cv2.medianBlur(image, self.side))


@dataclass(slots=True)
class Clahe(Step):
    """Equalises the lightness tile by tile, raising the contrast by no more than `limit`."""

    limit: float

    def apply(self, image: np.ndarray) -> np.ndarray:
        equalise = cv2.createCLAHE(self.limit, _CLAHE_TILES).apply
        if image.shape[2] == 1:
            return with_channels(equalise(image))
        lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB)
        lab[:, :, 0] = equalise(lab[:, :, 0])
        return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)
