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
from ..steps.base import Size, Step, Undecoded
from .operation import Operation, as_input
from .row_targets import RowTargets


class Purpose(NamedTuple):
    """What a list was made for, by which a loader notices a forgotten `is_training`."""

    is_training: bool = False
    dropped_options: tuple[str, ...] = ()  # those of training, where the list is for evaluation
    train_crop_mode: str | None = None  # which would place images in training as this list does


@dataclass(eq=False)
class Decode(Operation):
    """From a file's bytes, or pixels, to upright pixels with this many channels.

    It has no step of its own. It reads the header, and the file is decoded together with the first step that follows.
    """

    takes = ()

    channels: int = 3
    exif_transpose: bool = True
    value_range: ValueRange | None = None
    purpose: Purpose = field(default=Purpose(), repr=False)

    def __post_init__(self) -> None:
        self._depth_judge = DepthJudge("the dataset")

    def __call__(self, image: Any) -> np.ndarray:
        self.watch_depth(as_input(image))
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

    def accept(self, image: Any) -> Undecoded | list[Undecoded]:
        """A row of several samples comes as a list."""
        return list(map(self.opened, image)) if isinstance(image, list) else self.opened(image)

    def opened(self, image: np.ndarray | Picture) -> Undecoded:
        return Undecoded(self.picture(image), self.channels)

    def size_of(self, image: Any) -> Any:
        if isinstance(image, list):
            return [one.shape[:2] for one in image]
        return image.shape[:2]

    def steps(self, size: Size, draws: Draws) -> list[Step]:
        return []

    def steps_and_targets(self, size: Any, draws: Draws, targets: RowTargets) -> tuple[list[Step], RowTargets]:
        return [], targets.with_decoder(self.opened)

    def run_batch(self, images: np.ndarray, keys: np.ndarray) -> np.ndarray:
        tall = self.picture(images.reshape(-1, *images.shape[2:]))
        return to_channels(tall.pixels(), self.channels).reshape(*images.shape[:3], self.channels)
