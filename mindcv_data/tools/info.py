"""What a split holds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..base.errors import listing
from ..columns.kinds import KINDS, describe_samples
from ..columns.multi_hot import MultiHot
from ..columns.schema import LABEL
from ..sampling.info import DatasetInfo
from ..sampling.selection import Selection


def describe_split(selection: Selection) -> dict[str, Any]:
    """The class counts are None where they would cost a download of everything."""
    source = selection.source
    if source.targets.needs_download and not source.targets.states_counts_of(len(selection)):
        counts = None
    else:
        counts = DatasetInfo(selection).class_counts
    names = list(source.targets.class_names or map(str, range(len(counts or ()))))
    return {
        "num_samples": len(selection),
        "num_classes": source.targets.num_classes(),
        "label_type": source.targets.label_type,
        "image_shape": source.storage.image_shape,
        "class_names": names,
        "class_counts": counts,
        "weighted_class_counts": counts and selection.plan.weighting and _weighted_counts(selection),
        "missing_classes": [name for name, count in zip(names, counts or (), strict=False) if not count],
    }


def _weighted_counts(selection: Selection) -> list[float]:
    """Each class's expected samples in an epoch."""
    labels = selection.source.targets.values(LABEL)
    draws = selection.expected_draws()
    if isinstance(labels, MultiHot):
        by_source = np.bincount(selection.indices(), draws, len(labels))
        counts = np.bincount(labels.classes, np.repeat(by_source, np.diff(labels.starts)), labels.shape[1])
    else:
        counts = np.bincount(labels[selection.indices()], draws, selection.source.targets.num_classes() or 0)
    return counts.round(2).tolist()


def _spread(counts: Sequence[float] | None, names: Sequence[str]) -> str:
    present = [(round(count), name) for count, name in zip(counts or (), names, strict=False) if count]
    if not present:
        return ""
    fewest, rarest = min(present)
    most, commonest = max(present)
    if fewest == most:
        return f", {most:,} in each"
    return f", from {fewest:,} ({rarest}) to {most:,} ({commonest})"


def balance_line(facts: Mapping[str, Any]) -> str:
    kind = KINDS.get(facts["label_type"])
    line = describe_samples(facts["num_samples"], facts["label_type"], facts["num_classes"])
    line += _spread(facts["class_counts"], facts["class_names"])
    if kind and kind.varies and kind.has_classes:
        line += " (counting images)"
    if facts["weighted_class_counts"]:
        line += "; after weights" + _spread(facts["weighted_class_counts"], facts["class_names"])
    return line + (f"; none of {listing(facts['missing_classes'])}" if facts["missing_classes"] else "")
