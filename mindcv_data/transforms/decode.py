"""The operation that decodes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..images.dataset_depth import DepthJudge
from ..images.depth import ValueRange
from ..images.modes import to_channels, visible_pixels
from ..images.picture import Picture
from ..sampling.draws import Draws
from .operation import Operation


class Undecoded(NamedTuple):
    """What `Decode` hands to a crop, which then decodes no more than it needs."""

    picture: Picture
    channels: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.picture.height, self.picture.width, self.channels


@dataclass(eq=False)
class Decode(Operation[None]):
    """From a file's bytes, or pixels, to upright pixels with this many channels."""

    channels: int = 3
    exif_transpose: bool = True
    value_range: ValueRange | None = None
    dropped_options: tuple[str, ...] = field(default=(), repr=False)  # of training, by an evaluation list

    def __post_init__(self) -> None:
        self._depth_judge = DepthJudge("the dataset")

    def __call__(self, image: Any) -> np.ndarray:
        self.watch_depth(np.frombuffer(image, np.uint8) if isinstance(image, bytes) else np.asarray(image))
        return super().__call__(image)

    def watch_depth(self, image: np.ndarray) -> None:
        """Where no loader could sample the files beforehand, the first ones that come decide."""
        if self.value_range is None:
            self._depth_judge.watch(image)

    def picture(self, image: np.ndarray | Picture, reused: bool = False) -> Picture:
        if isinstance(image, Picture):
            return image
        if image.dtype.kind == "S" and image.size == 1:  # as MindDataset gives a file's bytes
            image = np.frombuffer(image.tobytes(), np.uint8)
        if image.ndim == 1 and image.dtype == np.uint8:
            return Picture(np.ascontiguousarray(image), self.exif_transpose, reused, value_range=self.value_range)
        if image.ndim == 3 and image.shape[2] == 4 and image.dtype == np.uint8:
            image = visible_pixels(Image.fromarray(image))
        return Picture(super().accept(image))

    def accept(self, image: np.ndarray | Picture) -> Undecoded:
        return Undecoded(self.picture(image), self.channels)

    def apply(self, image: Undecoded, params: None) -> np.ndarray:
        return to_channels(image.picture.pixels(image.picture.height), self.channels)

    def run_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        stacked = self.run(images.reshape(-1, *images.shape[2:]), Draws(0))
        return stacked.reshape(*images.shape[:3], self.channels)
