"""All that goes with one row's image through its operations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...base import checks
from ...base.errors import ConfigError
from ...base.tensors import as_numpy
from ...sources.annotations.fields import is_spatial
from ...sources.annotations.values import mask_dtype
from ...sources.schema import BOXES, KEYPOINTS, LABEL
from ..steps.base import IDENTITY, Size, Step
from ..steps.planes import Erase
from .moving import Moving, MovingMask, MovingObjects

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
        moving: The mask or the objects, if there are any.
        others: Columns that are handed on as they are, where a user's function is to see them.
        from_source: The matrix from the file's image, where `with_geometry` asks for it.
        source_size: Of the file's image.
        partners: The targets of the row's further samples, until a mosaic joins them.
    """

    size: Size
    moving: Moving | None = None
    others: Mapping[str, Any] = field(default_factory=dict)
    from_source: np.ndarray | None = None
    source_size: Size = (0, 0)
    partners: Sequence["RowTargets"] = ()

    def after(self, steps: Iterable[Step]) -> "RowTargets":
        """Each step in turn, so that what one cuts off does not come back with the next."""
        targets = self
        for step in steps:
            if isinstance(step, Erase) and targets.moving:
                targets = targets.with_moving(targets.moving.erased(step.box))
            elif targets._follows_pixels and (matrix := step.matrix()) is not IDENTITY:
                targets = targets._moved(matrix, step.output_size(targets.size))
        return targets

    def with_moving(self, moving: Moving) -> "RowTargets":
        return RowTargets(moving.size, moving, self.others, self.from_source, self.source_size)

    @property
    def _follows_pixels(self) -> bool:
        return bool(self.moving or self.from_source is not None or self._spatial_others())

    def _spatial_others(self) -> list[str]:
        return [name for name, value in self.others.items() if is_spatial(name, np.shape(value))]

    def _moved(self, matrix: np.ndarray, size: Size) -> "RowTargets":
        if names := self._spatial_others():
            raise would_not_follow(names[0], "Put the function that makes it after them.")
        moving = self.moving and self.moving.moved(matrix, size)
        from_source = None if self.from_source is None else matrix @ self.from_source
        return RowTargets(size, moving, self.others, from_source, self.source_size)

    def require_size(self, shape: tuple[int, ...]) -> None:
        """Of the image that a function made which does not know of the targets. Channels may be first or last."""
        if (self.moving or self.from_source is not None) and self.size not in (shape[:2], shape[-2:]):
            raise ConfigError(
                f"a function in the transform made an image of shape {shape} from one of {self.size[0]} x "
                f"{self.size[1]}, and the targets cannot follow that. Move both in seeded(function, sample=True)."
            )

    def columns(self) -> dict[str, Any]:
        return {**(self.moving.columns() if self.moving else {}), **self.others}

    def geometry(self) -> dict[str, np.ndarray]:
        if self.from_source is None:
            return {}
        to_source = np.linalg.inv(self.from_source)[:2].astype(np.float32)
        return {TO_SOURCE: to_source, SOURCE_SIZE: np.array(self.source_size, np.int32)}

    def given_back(self, columns: Mapping[str, Any], size: Size) -> "RowTargets":
        """With the columns that a user's function returned for an image of this size."""
        others = dict(columns)
        moving: Moving | None = None
        if isinstance(self.moving, MovingMask) and _is_mask(others.get(LABEL)):
            moving = _mask_given_back(np.array(others.pop(LABEL)), self.moving.ignore_label, size)
        elif isinstance(self.moving, MovingObjects) and others.keys() >= {BOXES, LABEL}:
            moving = _objects_given_back(others, self.moving, size)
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


def _is_mask(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype.kind in "iu"


def _mask_given_back(labels: np.ndarray, ignore_label: int, size: Size) -> MovingMask:
    if labels.shape != size:
        raise ConfigError(
            f"a seeded function returned a label of shape {labels.shape} with an image of {size[0]} x {size[1]}. Give "
            "both one size, or return a mask of another size under another name."
        )
    held = mask_dtype(ignore_label, labels.min(), labels.max())
    return MovingMask.of(labels.astype(held, copy=False), ignore_label, labels.dtype)


def _objects_given_back(columns: dict[str, Any], before: MovingObjects, size: Size) -> MovingObjects:
    """Takes the objects' columns out of the dict."""
    dtype = getattr(columns[BOXES], "dtype", np.float32)
    try:
        labels = np.array(given := columns.pop(LABEL), getattr(given, "dtype", np.int32)).reshape(-1)
        boxes = np.array(columns.pop(BOXES), np.float64).reshape(len(labels), 4)
        keypoints = None
        if before.keypoints is not None and KEYPOINTS in columns:
            keypoints = np.array(columns.pop(KEYPOINTS), np.float64).reshape(len(labels), *before.keypoints.shape[1:])
    except (TypeError, ValueError):
        raise ConfigError(
            "a seeded function must return a label, four corners and any keypoints for each box. Return other things, "
            "such as encoded anchors, under other names than boxes and label."
        ) from None
    return MovingObjects(size, boxes, labels, keypoints, before.facts, dtype)
