"""Images of one size that are held in a single array."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..base.errors import ConfigError
from ..columns.digests import digest
from ..columns.schema import Sample
from .base import Fingerprint, NativeReader, Source, Storage
from .targets import Targets


class ArraySource(Source):
    """`title` names the images in messages."""

    def __init__(self, images: np.ndarray, targets: Targets, title: str, native: NativeReader | None = None) -> None:
        self.targets = targets
        self._images = np.ascontiguousarray(images).view()
        self._images.flags.writeable = False
        self._title = title
        self._native = native

    @property
    def storage(self) -> Storage:
        return Storage(
            image_shape=self._images.shape[1:], array=self._images, native_reader=lambda decode: self._native
        )

    def __len__(self) -> int:
        return len(self._images)

    def read(self, indices: Sequence[int]) -> list[Sample]:
        return self.targets.samples(indices, [self._images[index] for index in indices])

    def locate(self, index: int) -> str:
        return f"sample {index} of {self._title}"

    def fingerprint(self) -> Fingerprint:
        labels = list(map(self.targets.values, self.targets.schema))
        return Fingerprint(digest(self._images, *labels, str(self._images.shape[1:]).encode()))


def checked_images(images: ArrayLike) -> np.ndarray:
    """A user's images as count x height x width x channels bytes."""
    try:
        images = np.asarray(images)
    except ValueError:
        raise ConfigError("the images differ in size. Resize them, or use from_samples.") from None
    if images.dtype != np.uint8:
        raise ConfigError(f"images has dtype {images.dtype}: give uint8 values from 0 to 255, not yet normalised.")
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or images.shape[3] not in (1, 3) or not images.size:
        raise ConfigError(
            f"images has shape {images.shape}: give (count, height, width) or (count, height, width, 1 or 3). "
            "For channels first, pass images.transpose(0, 2, 3, 1)."
        )
    return images
