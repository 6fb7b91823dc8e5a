"""What ties a MindSpore dataset that we made to its Selection, and to the loaders made from it."""

import weakref
from typing import Any

from ..base.errors import ConfigError
from ..batching.cursor import Cursor
from ..sampling.selection import Selection

ATTRIBUTE = "_mindcv_data"


class Attachment:
    """What a MindSpore dataset of ours carries with it: its Selection, and the loaders that follow its epoch."""

    def __init__(self, selection: Selection, sampler: Any, decode: bool, pad: bool) -> None:
        self.selection = selection
        self.sampler = sampler
        self.decode = decode
        self.pad = pad
        self.followers: weakref.WeakSet[Cursor] = weakref.WeakSet()

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)
        for cursor in self.followers:
            cursor.set_epoch(epoch)

    def __reduce__(self) -> tuple[Any, ...]:
        return Attachment, (self.selection, self.sampler, self.decode, self.pad)  # a copy has no loaders


def attachment_of(dataset: Any) -> Attachment | None:
    """None for a dataset from elsewhere, and for one of ours whose sampler has been replaced."""
    attachment = getattr(dataset, ATTRIBUTE, None)
    if attachment and (dataset.sampler is attachment.sampler or not len(attachment.sampler)):
        return attachment
    return None


def require_attachment(dataset: object, function: str) -> Attachment:
    attachment = attachment_of(dataset)
    if attachment is None:
        raise ConfigError(
            f"{function} was given a {type(dataset).__name__} that it cannot index. Pass what create_dataset, "
            "from_samples, from_arrays or split_dataset returned, before any map, batch or change of sampler."
        )
    return attachment
