"""A second picture, such as the sharp version of a blurred one. It follows the image's geometry alone."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ...base.errors import ConfigError, UnreadableImageError
from ...images.header import Header, header_of
from ...images.modes import with_channels
from ...images.picture import Picture
from ...images.pillow import from_pillow
from ...images.stored_values import StoredValues
from ...steps.base import Size, Step, Undecoded, times
from ...steps.collage import GREY
from ...steps.geometric import Box, CropThenResize, Resize
from ...steps.planes import Standardize, ToPlanes
from ...steps.running import apply_steps
from ..digests import digest
from ..kind import Annotation, Arrays, Canvas, Collating, Decoder


@dataclass(frozen=True, eq=False)
class PendingImage:
    """A picture with the steps that it is yet to take, so that only the part that shows is decoded."""

    data: np.ndarray  # a file's bytes, or pixels
    factor: int  # how many times as large as the image it is
    decoder: Decoder | None = None
    steps: tuple[Step, ...] = ()
    is_users: bool = False  # whether a function of the whole sample made `data`, in a form of its choice

    @property
    def nbytes(self) -> int:
        return self.data.nbytes

    def pixels(self) -> np.ndarray:
        try:
            image = self._opened()
            steps = list(self.steps)
            if steps and isinstance(steps[0], Resize) and isinstance(image, Undecoded):
                steps[0] = first = copy.copy(steps[0])
                first.shrink = first.shrink_for(image.picture)
            return apply_steps(image, steps)
        except UnreadableImageError as error:
            raise UnreadableImageError(f"its second image cannot be decoded: {error}") from None

    def _opened(self) -> Undecoded | np.ndarray:
        if self.decoder:
            return self.decoder(self.data)
        return Undecoded(Picture(self.data), 3) if self.data.ndim == 1 else self.data


@dataclass(frozen=True)
class SecondImage(Annotation):
    """A value is a PendingImage."""

    name = "image"
    summary = "pairs of images"
    follows_pixels = True
    stored_as = "files"

    take_pillow = staticmethod(from_pillow)

    def load(self, stored: Any, header: Header) -> PendingImage:
        data = _checked_pixels(stored.values) if isinstance(stored, StoredValues) else stored
        return PendingImage(data, _factor(header_of(data).upright_size, header.upright_size))

    def untouched(self, column: str, value: PendingImage) -> Arrays:
        return {column: np.array(value.pixels())}

    def digest(self, value: PendingImage) -> str:
        return digest(value.data)

    def picture_in(self, value: PendingImage) -> np.ndarray:
        return value.data

    def decode_whole(self, value: PendingImage) -> None:
        value.pixels()

    def with_decoder(self, value: PendingImage, decoder: Decoder) -> PendingImage:
        return replace(value, decoder=decoder)

    def follow(self, value: PendingImage, step: Step, size: Size) -> PendingImage:
        step.matrix()  # which stops where no target can follow
        own = step.for_second_image(value.factor)
        return value if own is None else replace(value, steps=(*value.steps, own))

    def check_image(self, value: PendingImage, image: np.ndarray) -> None:
        last = [step for step in value.steps if isinstance(step, ToPlanes | Standardize)]
        is_bytes = all(step.dtype == "uint8" for step in last)
        channels_axis = 0 if any(isinstance(step, ToPlanes) for step in last) else 2
        is_alike = image.ndim == 3 and image.shape[channels_axis] in (1, 3) and (image.dtype == np.uint8) == is_bytes
        if not is_alike and not value.is_users:
            raise ConfigError(
                f"a function in the transform made the image {image.dtype} of shape {image.shape}, and the second "
                "image cannot follow that. Leave normalising to create_transforms, or treat both in seeded(function, "
                "sample=True)."
            )

    def join(self, tiles: Sequence[PendingImage], corners: Sequence[tuple[int, int]], size: Size) -> PendingImage:
        factor = tiles[0].factor
        if any(tile.factor != factor for tile in tiles):
            raise ConfigError("the second images of a mosaic differ in how much larger they are. Pass mosaic_prob=0.")
        parts = []
        for place, tile in enumerate(tiles):
            try:
                parts.append(tile.pixels())
            except UnreadableImageError as error:
                error.sample_in_row = place
                raise
        canvas = np.full((*times(factor, size), parts[0].shape[2]), GREY, np.uint8)
        for part, corner in zip(parts, corners, strict=True):
            top, left = times(factor, corner)
            canvas[top : top + part.shape[0], left : left + part.shape[1]] = part
        return PendingImage(canvas, factor)

    def arrays(self, column: str, value: PendingImage) -> Arrays:
        """It stays a file for as long as the image does."""
        return {column: value.pixels() if value.decoder or value.steps else value.data}

    def taken_back(self, column: str, returned: Arrays, before: PendingImage, size: Size) -> PendingImage | None:
        given = returned.get(column)
        if not isinstance(given, np.ndarray) or given.ndim != 3:
            return None
        has_channels_first = len(given) in (1, 3) and given.shape[2] not in (1, 3)
        try:
            factor = _factor(given.shape[1:] if has_channels_first else given.shape[:2], size)
        except ValueError as error:
            raise ConfigError(f"a seeded function returned a {column} that does not fit: {error}.") from None
        return PendingImage(returned.pop(column), factor, is_users=True)

    def collate(self, column: str, value: PendingImage, wanted: Collating) -> Arrays:
        pixels = value.pixels()
        return {column: wanted.relabel(pixels) if wanted.relabel else pixels}

    def resized(self, value: PendingImage, matrix: np.ndarray, size: Size) -> PendingImage:
        whole = Box(0, 0, *header_of(value.data).upright_size)
        resize = CropThenResize("bicubic", True, whole, times(value.factor, size))
        return PendingImage(replace(value, steps=(resize,)).pixels(), value.factor)

    def encode(self, value: PendingImage) -> bytes:
        if value.data.ndim == 1:
            return value.data.tobytes()
        return cv2.imencode(".png", value.data[:, :, ::-1])[1].tobytes()

    def decode(self, stored: np.ndarray, size: Size | None) -> PendingImage:
        own = header_of(stored).upright_size
        return PendingImage(stored, _factor(own, size or own))

    def draw(self, canvas: Canvas, column: str, row: Arrays) -> None:
        canvas.show_beside(row[column])


def _checked_pixels(values: np.ndarray) -> np.ndarray:
    if values.dtype != np.uint8:
        raise ValueError(f"it is {values.dtype}. Give uint8 pixels, or pass label_type='depth' for measured values")
    pixels = with_channels(values)
    return from_pillow(Image.fromarray(pixels)) if pixels.shape[2] == 4 else pixels


def _factor(own: Sequence[int], size: Size) -> int:
    factor = own[0] // size[0]
    if tuple(own) != times(factor, size):
        swap = ", or swap image_column and label_column" if own[0] < size[0] else ""
        raise ValueError(
            f"it has {own[1]} x {own[0]} pixels, and the image {size[1]} x {size[0]}. Make it equally large or a whole "
            f"number of times as large{swap}"
        )
    return factor
