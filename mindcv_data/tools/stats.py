"""The mean and deviation of a dataset's pixels."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ..base import checks
from ..batching.depth_check import check_source_depth
from ..columns.schema import IMAGE, Sample
from ..images.depth import ValueRange
from ..images.modes import with_channels
from ..ms.attachment import require_attachment
from ..sampling.draws import Draws, derive_key
from ..sampling.selection import Selection
from ..transforms.chain import Op, as_operations, compile_chain
from ..transforms.decode import Decode
from ..transforms.options import TransformOptions
from .walk import walk

if TYPE_CHECKING:
    from ..ms.datasets import Dataset

_Moments = tuple[int, np.ndarray, np.ndarray]  # pixels, and each channel's mean and variance
_BYTES_AT_ONCE = 2**22


def compute_mean_std(
    dataset: "Dataset",
    *,
    num_samples: int | None = None,
    transform: Op | Sequence[Op] | None = None,
    seed: int = 0,
    num_parallel_workers: int | None = None,
    value_range: ValueRange | None = None,
) -> tuple[list[float], list[float]]:
    """Each channel's mean and standard deviation over every pixel, on the 0-255 scale, whatever the sharding.

    Args:
        dataset: One of ours, before any `map`.
        num_samples: Measures a random sample of this size.
        transform: Measures this list's output, on that output's scale.
        seed: Chooses that sample.
        num_parallel_workers: Threads.
        value_range: Black and white in images deeper than 8 bits, unless `transform` decodes them.

    Returns:
        A list of means and a list of deviations, with a value for each channel.

    Example:
        >>> mean, std = compute_mean_std(dataset)
    """
    selection = require_attachment(dataset, "compute_mean_std").selection
    return measure(selection, num_samples, transform, seed, num_parallel_workers, value_range)


def measure(
    selection: Selection,
    num_samples: int | None,
    transform: object,
    seed: int,
    workers: int | None,
    value_range: ValueRange | None,
) -> tuple[list[float], list[float]]:
    seed = checks.whole("seed", seed)
    if num_samples is not None:
        selection = selection.subset(checks.whole("num_samples", num_samples, 1), seed)
    source = selection.source
    indices = selection.indices()
    if transform is None and source.storage.array is not None:
        groups = np.array_split(
            indices, min(len(indices), 1 + len(indices) * source.storage.array[0].size // _BYTES_AT_ONCE)
        )
        return _pooled(
            _moments(source.storage.array[group].reshape(-1, *source.storage.array.shape[2:])) for group in groups
        )
    ops = [] if transform is None else as_operations("transform", transform)
    chain = compile_chain(ops)
    own = ops[0] if ops and isinstance(ops[0], Decode) else None
    decode = own or Decode(value_range=TransformOptions(value_range=value_range).value_range)
    decodes_natively = bool(ops) and not own and "Decode" in type(ops[0]).__name__
    channels_first = any(type(op).__name__ in ("HWC2CHW", "ToTensor") for op in ops)
    if decode.value_range is None and not decodes_natively:
        check_source_depth(source)

    def work(index: int, sample: Sample) -> _Moments:
        image = sample[IMAGE]
        picture = None
        if image.ndim == 1 and not decodes_natively:
            picture = decode.picture(image)
        if picture:
            image = picture if own else decode.run(picture, Draws(0))
        result = chain.run(image, derive_key(seed, index))
        return _moments(result.transpose(1, 2, 0) if channels_first else with_channels(result))

    return _pooled(walk(source, indices, work, "measuring", workers))


def _moments(image: np.ndarray) -> _Moments:
    mean, std = cv2.meanStdDev(image if image.dtype == np.uint8 else image.astype(np.float64))
    return image.shape[0] * image.shape[1], mean.ravel(), std.ravel() ** 2


def _pooled(parts: Iterable[_Moments]) -> tuple[list[float], list[float]]:
    total = 0
    mean = np.zeros(1)
    squares = np.zeros(1)
    for count, part_mean, part_variance in parts:
        shift = part_mean - mean
        squares = squares + count * part_variance + shift**2 * (total * count / (total + count))
        total += count
        mean = mean + shift * (count / total)
    return mean.tolist(), np.sqrt(squares / total).tolist()
