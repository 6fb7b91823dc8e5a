"""YOLO leaves out an object of which too little shows to learn from."""

import numpy as np

from ...steps.base import Step
from ..row_targets import RowTargets

# An object stays if its box has more pixels each way and more of its area than these, and a smaller aspect.
_LEAST_PIXELS = 2
_LEAST_AREA_SHARE = 0.1
_LEAST_AREA_SHARE_WITH_OUTLINE = 0.01  # since that box is tight round what shows
_MOST_ASPECT = 20

_WHOLE_AREA = "whole area"


def without_slivers(targets: RowTargets, step: Step) -> RowTargets:
    """The targets after a step, without the objects of which it leaves too little."""
    objects = targets.objects
    if objects is None or not len(objects.boxes):
        return targets.after([step])
    (a, b, _), (c, d, _), _ = step.matrix().tolist()
    targets = targets.with_objects(objects.changed(**{_WHOLE_AREA: objects.areas * abs(a * d - b * c)})).after([step])
    shown = targets.objects
    assert shown
    sides = shown.boxes[:, 2:] - shown.boxes[:, :2]
    shorter = np.minimum(sides[:, 0], sides[:, 1])
    longer = np.maximum(sides[:, 0], sides[:, 1])
    share = _LEAST_AREA_SHARE_WITH_OUTLINE if shown.outlines else _LEAST_AREA_SHARE
    keeps_area = shorter * longer > share * shown.arrays[_WHOLE_AREA]
    kept = (shorter > _LEAST_PIXELS) & keeps_area & (longer < _MOST_ASPECT * shorter)
    return targets.with_objects(shown.without(_WHOLE_AREA).keeping(kept | shown.are_lines()))
