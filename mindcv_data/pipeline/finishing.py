"""From a batch's images and stored labels to the columns that the caller gets."""

from typing import Any

import numpy as np

from ..sampling.draws import Draws, derive_key
from ..transforms.chain import is_mindspore_op
from .batches import Batch
from .settings import LoaderSettings


def finish_batch(
    settings: LoaderSettings, images: np.ndarray, labels: np.ndarray, valid: np.ndarray, epoch: int, key: int
) -> Batch | None:
    """`images` holds the views one after another, and may be changed. None if no sample is left."""
    labels = _transformed(labels, settings.label_ops)
    if settings.pad_eval:
        return images, labels, valid
    if not settings.training:
        return (images, labels) if valid.all() else (images[valid], labels[valid]) if valid.any() else None
    labels = np.concatenate([labels] * len(settings.view_ops))
    if settings.mixup:
        off = settings.mixup_off_epoch is not None and epoch >= settings.mixup_off_epoch
        labels = settings.mixup.mix_in_place(images, labels, None if off else Draws(derive_key("mix", key)))
    return images, labels


def _transformed(labels: np.ndarray, ops: list[Any]) -> np.ndarray:
    if ops:
        rows = [np.array(label) for label in labels]
        for op in ops:
            rows = [op(row) for row in rows]
        labels = np.stack(rows)
        if is_mindspore_op(ops[-1]):
            return labels  # TypeCast means what it says
    # NumPy widens on the way, and MindSpore's losses want 32 bits.
    narrow = {"i": np.int32, "u": np.int32, "f": np.float32}.get(labels.dtype.kind)
    return labels.astype(narrow, copy=False) if narrow else labels
