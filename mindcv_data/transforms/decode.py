"""The operation that decodes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from ..images.modes import to_channels, visible_pixels
from ..images.picture import Picture
from ..sampling.draws import Draws
from .base import Transform


@dataclass(eq=False)
class Decode(Transform):
    """Takes a file's bytes or pixels. The transforms that resize derive from it, so as to decode less."""

    channels: int = field(default=3, kw_only=True)
    exif_transpose: bool = field(default=True, kw_only=True)

    def picture(self, image: Any, reused: bool = False) -> Picture:
        if isinstance(image, Picture):
            return image
        if image.ndim == 1 and image.dtype == np.uint8:
            return Picture(np.ascontiguousarray(image), self.exif_transpose, reused)
        if image.ndim == 3 and image.shape[2] == 4 and image.dtype == np.uint8:
            image = visible_pixels(Image.fromarray(image))
        return Picture(self.pixels(image))

    def apply(self, image: Any, draws: Draws) -> np.ndarray:
        picture = self.picture(image)
        return to_channels(picture.pixels(picture.height), self.channels)

    def apply_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        if not self.keeps_size(*images.shape[1:3]):
            return super().apply_batch(images, keys)
        stacked = self.pixels(images.reshape(-1, *images.shape[2:]))
        return to_channels(stacked, self.channels).reshape(*images.shape[:3], self.channels)

    def keeps_size(self, height: int, width: int) -> bool:
        return True
