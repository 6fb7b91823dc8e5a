"""`create_loader`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from .. import kernel
from ..batching.options import LoaderOptions
from ..ms.datasets import Dataset, name_of
from ..ms.loader import Loader, make_loader
from ..transforms.chain import Op
from .transforms import create_transforms


def create_loader(
    dataset: Dataset,
    batch_size: int | Callable[..., int],
    drop_remainder: bool = False,
    is_training: bool = False,
    mixup: float = 0.0,
    cutmix: float = 0.0,
    cutmix_prob: float | None = None,
    num_classes: int | None = None,
    transform: Op | Sequence[Op] | Sequence[Sequence[Op]] | Mapping[str, Sequence[Op]] | None = None,
    target_transform: Op | Sequence[Op] | None = None,
    num_parallel_workers: int | None = None,
    python_multiprocessing: bool = False,
    separate: bool = False,
    *,
    in_memory: bool | Literal["decoded"] | None = None,
    pad_eval: bool = False,
    on_error: Literal["raise", "replace"] = "raise",
    with_index: bool = False,
    with_geometry: bool = False,
    pad_boxes: int | None = None,
    box_format: Literal["xyxy", "cxcywh"] | None = None,
    on_overflow: Literal["raise", "largest"] | None = None,
    mask_format: Literal["planes", "map", "corners", "none"] | None = None,
    mask_stride: int | None = None,
    switch_prob: float = 0.5,
    mixup_mode: str = "batch",
    cutmix_minmax: Sequence[float] | None = None,
    mixup_smoothing: float = 0.0,
    mixup_off_epoch: int | None = None,
) -> Loader:
    """Batches whose step k holds the same pixels at any worker count and, mixing aside, at any world size.

    Args:
        dataset: One of ours, or any MindSpore dataset with an `image` column, which then has no saved state.
        batch_size, drop_remainder: For each rank. The remainder is that of the global batch.
        is_training: Allows repeats and mixing, and gives all ranks equal steps. Without it, every sample comes exactly
            once over all ranks.
        mixup, cutmix: The alphas; 0 is off. Labels then come as float32 rows of `num_classes` weights.
        cutmix_prob: The chance of mixing of either kind; 1 by default.
        num_classes: The length of a mixed label's row, which is the dataset's by default. A larger label stops.
        transform: A list of operations, usually from `create_transforms`. A dict of lists gives a column for each.
            The default is `create_transforms` for the dataset's name and `is_training`.
        target_transform: Applied to each label: a class, a mask, an image's object labels, or a caption.
        num_parallel_workers: Processes or threads: 8 by default, and at most the cores.
        python_multiprocessing: Runs your own classes and functions in processes too. Without it, they use threads.
        separate: For the three lists of `create_transforms(separate=True)`: a clean copy and two augmented ones.
        in_memory: Keeps the files in RAM, or with `decoded` their pixels.
        pad_eval: Equal steps and one batch shape on all ranks, with a `valid` column that is false for the padding.
        on_error: `replace` passes over files that cannot be read, with a warning.
        with_index: Adds the column `index`, each row's place in `info.ids`.
        with_geometry: Adds `to_source`, a 2 x 3 matrix from the output's pixels to the upright file's, and
            `source_size`, that file's height and width.
        pad_boxes: The rows of boxes that every image gets. The default has room for all.
        box_format: `xyxy` in the output's pixels, which is the default, or `cxcywh` from 0 to 1.
        on_overflow: For a row with more objects than `pad_boxes`, `largest` keeps the largest. The default stops.
        mask_format: How instances' outlines come, in the column `masks`: `planes` (the default) has one for each row,
            `map` has k + 1 where row k shows, `corners` has the least rotated rectangles, and `none` has no column.
        mask_stride: Makes those planes, or that map, so many times smaller than the image.
        switch_prob, mixup_mode, cutmix_minmax, mixup_smoothing: As `Mixup`'s arguments.
        mixup_off_epoch: No mixing from this epoch on.

    Returns:
        A MindSpore dataset with the columns `image` (NCHW), the dataset's targets, `valid` and `index`.

    Example:
        >>> loader = create_loader(dataset, 64, is_training=True, transform=create_transforms(is_training=True))
        >>> for images, labels in loader:
        ...     state = loader.state_dict()
    """
    options = LoaderOptions.among(locals())
    kernel.warn_of_absence()
    if transform is None:
        default = create_transforms(name_of(dataset), is_training=is_training, separate=separate)
        options = replace(options, transform=default)
    return make_loader(dataset, options)
