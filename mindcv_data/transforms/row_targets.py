"""All that goes with one row's image through its operations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..base import checks
from ..base.errors import ConfigError
from ..base.tensors import as_numpy
from ..columns.kind import Annotation, Arrays, Decoder
from ..columns.objects import Objects
from ..columns.schema import LABEL
from ..discovery.annotation_columns import is_spatial
from ..steps.base import IDENTITY, Size, Step, affine

TO_SOURCE = "to_source"
SOURCE_SIZE = "source_size"


def would_not_follow(name: str, advice: str) -> ConfigError:
    return ConfigError(
        f"the column {name!r} is named or shaped as a mask, boxes or keypoints are, and would not follow the image's "
        f"crops and flips. {advice}"
    )


@dataclass(slots=True)
class RowTargets:
    """It is never changed, so views can share one.

    Attributes:
        size: Of the image as it now is.
        kinds: Of the columns that follow the pixels.
        moving: The values of those columns.
        others: Columns that are handed on as they are, where a user's function is to see them.
        from_source: The matrix from the file's image, where `with_geometry` asks for it.
        source_size: Of the file's image.
        partners: The targets of the row's further samples, until a mosaic joins them.
    """

    size: Size
    kinds: Mapping[str, Annotation] = field(default_factory=dict)
    moving: Mapping[str, Any] = field(default_factory=dict)
    others: Mapping[str, Any] = field(default_factory=dict)
    from_source: np.ndarray | None = None
    source_size: Size = (0, 0)
    partners: Sequence["RowTargets"] = ()

    def after(self, steps: Iterable[Step]) -> "RowTargets":
        """Each step in turn, so that what one cuts off does not come back with the next."""
        targets = self
        for step in steps if self._follows_pixels else ():
            targets = targets._after(step)
        return targets

    def with_decoder(self, decoder: Decoder) -> "RowTargets":
        """The targets, of which any pictures will be decoded in this way."""
        moving = {column: self.kinds[column].with_decoder(value, decoder) for column, value in self.moving.items()}
        targets = self._with(moving, self.size)
        targets.partners = [partner.with_decoder(decoder) for partner in self.partners]
        return targets

    @property
    def objects(self) -> Objects | None:
        value = self.moving.get(LABEL)
        return value if isinstance(value, Objects) else None

    def with_objects(self, objects: Objects) -> "RowTargets":
        return self._with({**self.moving, LABEL: objects}, self.size)

    def of_sample(self, number: int) -> "RowTargets":
        """The targets of one of the row's samples. Where nothing follows the pixels, the first stands for all."""
        return self.partners[number - 1] if number and self.partners else self

    def from_sample(self, number: int) -> "RowTargets":
        """The targets of a row that begins with this sample."""
        return replace(self.of_sample(number), partners=self.partners[number:])

    def joined(self, tiles: Sequence["RowTargets"], corners: Sequence[tuple[int, int]], size: Size) -> "RowTargets":
        """The targets of a canvas of this size, whose tiles have their tops and lefts at these places."""
        values = {column: [tile.moving[column] for tile in tiles] for column in self.moving}
        joined = self._with(
            {column: self.kinds[column].join(own, corners, size) for column, own in values.items()}, size
        )
        if tiles[0].from_source is not None:  # and so there is only one tile
            joined.from_source = affine(1, corners[0][1], 1, corners[0][0]) @ tiles[0].from_source
        return joined

    def blended_with(self, other: "RowTargets") -> "RowTargets":
        moving = {
            column: self.kinds[column].blend(value, other.moving[column]) for column, value in self.moving.items()
        }
        return self._with(moving, self.size)

    def _with(self, moving: Mapping[str, Any], size: Size) -> "RowTargets":
        return RowTargets(size, self.kinds, moving, self.others, self.from_source, self.source_size)

    @property
    def _follows_pixels(self) -> bool:
        return bool(self.moving or self.from_source is not None or self._spatial_others())

    def _spatial_others(self) -> list[str]:
        return [name for name, value in self.others.items() if is_spatial(name, np.shape(value))]

    def _after(self, step: Step) -> "RowTargets":
        size = step.output_size(self.size)
        moving = {column: self.kinds[column].follow(value, step, size) for column, value in self.moving.items()}
        from_source = self.from_source
        if (from_source is not None or self.others) and (matrix := step.matrix()) is not IDENTITY:
            if names := self._spatial_others():
                raise would_not_follow(names[0], "Put the function that makes it after them.")
            from_source = None if from_source is None else matrix @ from_source
        return RowTargets(size, self.kinds, moving, self.others, from_source, self.source_size)

    def require_fit(self, image: np.ndarray) -> None:
        """Checks the image that a function made which does not know of the targets. Channels may be first or last."""
        shape = image.shape
        for column, value in self.moving.items():
            self.kinds[column].check_image(value, image)
        if (self.moving or self.from_source is not None) and self.size not in (shape[:2], shape[-2:]):
            raise ConfigError(
                f"a function in the transform made an image of shape {shape} from one of {self.size[0]} x "
                f"{self.size[1]}, and the targets cannot follow that. Move both in seeded(function, sample=True)."
            )

    def columns(self) -> dict[str, Any]:
        """The row's columns, as a user's function sees them."""
        columns: Arrays = {}
        for column, value in self.moving.items():
            columns |= self.kinds[column].arrays(column, value)
        return columns | dict(self.others)

    def geometry(self) -> dict[str, np.ndarray]:
        if self.from_source is None:
            return {}
        to_source = np.linalg.inv(self.from_source)[:2].astype(np.float32)
        return {TO_SOURCE: to_source, SOURCE_SIZE: np.array(self.source_size, np.int32)}

    def given_back(self, columns: Mapping[str, Any], size: Size) -> "RowTargets":
        """With the columns that a user's function returned for an image of this size."""
        others = dict(columns)
        taken = {
            column: self.kinds[column].taken_back(column, others, old, size) for column, old in self.moving.items()
        }
        moving = {column: value for column, value in taken.items() if value is not None}
        others = {name: value if isinstance(value, str) else _as_array(value) for name, value in others.items()}
        return replace(self, size=size, moving=moving, others=others)


def _as_array(value: Any) -> np.ndarray:
    """An array keeps its type. Python's numbers get 32 bits, as networks want."""
    if hasattr(value, "dtype"):
        return np.array(as_numpy(value))
    try:
        array = np.array(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise ConfigError(f"a seeded function returned {checks.brief(value)}. Give each column an array or a string.")
    return array.astype({"i": np.int32, "f": np.float32}.get(array.dtype.kind, array.dtype))
