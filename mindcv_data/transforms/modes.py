"""Stops where a loader and its transform disagree on `is_training`, so that an option would be lost."""

from ..base.errors import ConfigError, listing
from .chain import operations_in
from .decode import Decode
from .traits import random_mindspore_op


def refuse_evaluation_list(transform: object) -> None:
    """Call it for a training loader."""
    for op in operations_in(transform):
        if isinstance(op, Decode) and op.purpose.dropped_options:
            advice = ""
            if mode := op.purpose.train_crop_mode:
                advice = f", and train_crop_mode={mode!r} if images are to be placed as now, without a random crop"
            raise ConfigError(
                f"this is a training loader, but its transform has no {listing(op.purpose.dropped_options)}, as it "
                f"was made for evaluation. Pass is_training=True to create_transforms too{advice}."
            )


def is_training_list(transform: object) -> bool:
    ops = operations_in(transform)
    return any((isinstance(op, Decode) and op.purpose.is_training) or random_mindspore_op(op) for op in ops)


def refuse_training_list(transform: object, unused: str) -> None:
    """Call it for a loader that is not training, and so has no use for something that was asked for."""
    if is_training_list(transform):
        raise ConfigError(
            f"the transform is one for training, but without is_training=True the loader would leave out {unused}. "
            "Pass that to create_loader too or, to evaluate, give it an evaluation transform."
        )
