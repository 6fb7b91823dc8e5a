"""`mask_to_source`."""

from typing import Any

import numpy as np

from ..base import checks
from ..base.tensors import as_numpy
from ..columns.moving_mask import MovingMask


def mask_to_source(mask: Any, to_source: Any, source_size: Any, *, outside: int = 255) -> np.ndarray:
    """One predicted mask at the size of the original file, to be compared with `info.target(i)["label"]`.

    Args:
        mask: Height x width labels, in the pixels of the loader's output. It may be a Tensor.
        to_source, source_size: That image's rows of the columns that `with_geometry` adds.
        outside: The label of the file's pixels that the output did not show, as after a centre crop.

    Returns:
        An int32 array, in which each pixel has the label that lay under its centre.

    Example:
        >>> whole = mask_to_source(scores[0].argmax(0), batch["to_source"][0], batch["source_size"][0])
    """
    labels, matrix, size = (as_numpy(value) for value in (mask, to_source, source_size))
    if labels.ndim != 2 or labels.dtype.kind not in "biu":
        raise checks.refuse("mask", labels, "one image's labels, as whole numbers of shape (height, width)")
    if matrix.shape != (2, 3) or size.shape != (2,):
        raise checks.refuse("to_source", matrix, "one image's row of it, and likewise of source_size")
    moving = MovingMask.of(labels.astype(np.int32), checks.whole("outside", outside, -(2**31), 2**31 - 1))
    return moving.moved(np.vstack([matrix, [0, 0, 1]]), (int(size[0]), int(size[1]))).array()
