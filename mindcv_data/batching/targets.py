"""A batch's columns beside its images: how each kind follows the pixels, and how its rows are stacked."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..sources.schema import Column, Sample
from ..transforms.steps.base import Step
from ..transforms.steps.collage import sample_matrices


class MovingKind(NamedTuple):
    """A kind of column that says where things lie in the image."""

    # From the value of each of a row's samples, and the matrix that moved its image, to the row's value.
    move: Callable[[Sequence[Any], Sequence[np.ndarray]], Any]
    padding: float = 0


# By a Column's kind. With any other kind, a row has its first sample's value.
MOVING_KINDS: dict[str, MovingKind] = {}


def follow_pixels(columns: Sequence[Column]) -> bool:
    return any(column.kind in MOVING_KINDS for column in columns)


def empty_column(column: Column, rows: int) -> np.ndarray:
    """Values whose size varies are held as objects until the batch is complete."""
    if column.varies:
        return np.empty(rows, object)
    return np.empty((rows, *column.fixed_shape), column.dtype)


def target_of(column: Column, samples: Sequence[Sample], steps: Sequence[Step]) -> Any:
    """A row's value, after these steps were applied to its samples' images."""
    if column.kind not in MOVING_KINDS:
        return samples[0][column.name]
    return MOVING_KINDS[column.kind].move([sample[column.name] for sample in samples], sample_matrices(steps))


def stacked(column: Column, values: np.ndarray) -> np.ndarray:
    """A batch's values as one array. An axis that varies is padded at its end to the longest."""
    if not column.varies:
        return values
    if column.kind == "text":
        return values.astype(str)
    shape = np.max([np.shape(value) for value in values], axis=0)
    padding = 0.0
    if column.kind in MOVING_KINDS:
        padding = MOVING_KINDS[column.kind].padding
    padded = np.full((len(values), *shape), padding, column.dtype)
    for row, value in zip(padded, values, strict=True):
        row[tuple(map(slice, np.shape(value)))] = value
    return padded
