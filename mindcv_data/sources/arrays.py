"""Images of one size that are held in a single array."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import checks
from ..errors import ConfigError
from .base import Sample, Source, digest


class ArraySource(Source):
    def __init__(
        self,
        images: np.ndarray,
        labels: np.ndarray,
        class_names: Sequence[str] | None,
        origin: str,
        *,
        coarse_labels: np.ndarray | None = None,
        native_folder: str | None = None,
    ) -> None:
        self.images = np.ascontiguousarray(images).view()
        self.images.flags.writeable = False
        self._labels = labels.astype(np.int32)
        self.class_names, self.image_shape = class_names, images.shape[1:]
        self.coarse_labels = coarse_labels
        self.native_folder = native_folder  # set where MindSpore's own reader gives the same rows
        self._origin = origin

    def __len__(self) -> int:
        return len(self.images)

    def read(self, index: int) -> Sample:
        return self.images[index], int(self._labels[index])

    def name(self, index: int) -> str:
        return f"sample {index} of {self._origin}"

    def labels(self) -> np.ndarray:
        return self._labels

    def fingerprint(self) -> str:
        return digest(self.images, self._labels, str(self.image_shape).encode())


def source_from_arrays(images: Any, labels: Any, class_names: Sequence[str] | None) -> ArraySource:
    try:
        images, labels = np.asarray(images), np.asarray(labels)
    except ValueError:
        raise ConfigError("the images differ in size. Resize them, or save them as an image folder.") from None
    if images.dtype != np.uint8:
        raise ConfigError(f"images has dtype {images.dtype}: give uint8 values from 0 to 255, not yet normalised.")
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or images.shape[3] not in (1, 3) or not images.size:
        raise ConfigError(
            f"images has shape {images.shape}: give (count, height, width) or (count, height, width, 1 or 3). "
            "For channels first, pass images.transpose(0, 2, 3, 1)."
        )
    if labels.shape not in ((len(images),), (len(images), 1)) or labels.dtype.kind not in "iub":
        raise ConfigError(f"labels is {labels.dtype} of shape {labels.shape}: give {len(images):,} whole numbers.")
    if class_names is not None:
        if isinstance(class_names, str) or not isinstance(class_names, Sequence | np.ndarray):
            raise checks.refuse("class_names", class_names, "a list of names")
        class_names = [str(name) for name in class_names]
    highest = 2**31 - 2 if class_names is None else len(class_names) - 1
    for label in (labels.min(), labels.max()):
        checks.whole("a label", int(label), 0, highest)
    return ArraySource(images, labels.reshape(-1), class_names, "the arrays")
