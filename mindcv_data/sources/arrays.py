"""Images of one size that are held in a single array."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..errors import ConfigError
from .base import NativeReader, Source, digest
from .labels import read_class_names, read_labels
from .schema import IMAGE, IMAGE_COLUMN, LABEL, Sample, Values


class ArraySource(Source):
    array: np.ndarray

    def __init__(
        self,
        images: np.ndarray,
        labels: object,
        class_names: Sequence[str] | None,
        origin: str,
        *,
        label_type: str | None = None,
        side_columns: Mapping[str, np.ndarray] | None = None,
        native: NativeReader | None = None,
    ) -> None:
        self.array = np.ascontiguousarray(images).view()
        self.array.flags.writeable = False
        self.image_shape, self.schema, self.side_columns = images.shape[1:], (IMAGE_COLUMN,), side_columns or {}
        self._origin, self._native = origin, native
        self._columns: dict[str, Values] = {}
        if labels is not None:
            reader, self._columns[LABEL] = read_labels(labels, len(images), read_class_names(class_names), label_type)
            self.class_names, self.schema = reader.class_names, (IMAGE_COLUMN, reader.column)

    def __len__(self) -> int:
        return len(self.array)

    def read(self, index: int) -> Sample:
        return {IMAGE: self.array[index], **{name: values[index] for name, values in self._columns.items()}}

    def column(self, name: str) -> Values:
        return self._columns[name]

    def locate(self, index: int) -> str:
        return f"sample {index} of {self._origin}"

    def fingerprint(self) -> str:
        return digest(self.array, *self._columns.values(), str(self.image_shape).encode())

    def stated_classes(self) -> int | None:
        counted = self.label and self.label.kind == "class" and not self.class_names
        return int(np.max(self._columns[LABEL])) + 1 if counted else super().stated_classes()  # type: ignore[arg-type]

    def native_reader(self, decode: bool) -> NativeReader | None:
        return self._native


def source_from_arrays(
    images: ArrayLike, labels: object, class_names: Sequence[str] | None, label_type: str | None = None
) -> ArraySource:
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
    return ArraySource(images, labels, class_names, "the arrays", label_type=label_type)
