"""Which path one of our datasets takes: the fused one, unless an operation needs MindSpore's engine."""

import warnings
from dataclasses import replace

from ..errors import DataWarning
from ..sampling.selection import Selection
from ..transforms.base import Transform
from ..transforms.chain import is_mindspore_op
from ..transforms.decode import Decode
from .batches import PlannedBatches
from .fused import FusedBatches
from .settings import LoaderSettings


def planned_batches(selection: Selection, settings: LoaderSettings, decode: bool = False) -> PlannedBatches:
    if selection.plan.repeats > 1 and not settings.training:
        warnings.warn("num_aug_repeats has no effect without is_training=True.", DataWarning, stacklevel=3)
    ops = settings.image_ops
    if decode and not (ops and isinstance(ops[0], Decode)):
        if len(settings.view_ops) > 1:
            settings = replace(settings, shared_ops=[Decode(), *settings.shared_ops])
        else:
            settings = replace(settings, view_ops=[[Decode(), *ops]])
    in_processes = settings.multiprocessing and not all(isinstance(op, Transform) for op in ops)
    if in_processes or any(map(is_mindspore_op, ops)):
        from .composed import ComposedBatches  # this loads MindSpore

        return ComposedBatches(selection, settings)
    return FusedBatches(selection, settings)
