"""What a split holds."""

from collections.abc import Mapping
from typing import Any

from ..errors import listing
from ..sampling.info import DatasetInfo
from ..sampling.selection import Selection


def describe_split(selection: Selection) -> dict[str, Any]:
    """The class counts are None where they would cost a download of everything."""
    source = selection.source
    counts = (
        None
        if source.labels_need_download and not source.counts_are_stated(len(selection))
        else DatasetInfo(selection).class_counts
    )
    names = list(source.class_names or map(str, range(len(counts or ()))))
    return {
        "num_samples": len(selection),
        "num_classes": source.num_classes(),
        "label_type": source.label and source.label.kind,
        "image_shape": source.image_shape,
        "class_names": names,
        "class_counts": counts,
        "missing_classes": [name for name, count in zip(names, counts or (), strict=False) if not count],
    }


def balance_line(facts: Mapping[str, Any]) -> str:
    classes = f"{facts['num_classes'] or 'an unknown number of'} classes"
    targets = {None: "no labels", "float": "float labels", "multilabel": f"several labels each of {classes}"}
    line = f"{facts['num_samples']:,} samples, {targets.get(facts['label_type'], classes)}"
    present = [pair for pair in zip(facts["class_counts"] or (), facts["class_names"], strict=False) if pair[0]]
    if present:
        (fewest, rarest), (most, commonest) = min(present), max(present)
        line += f", {most:,} in each" if fewest == most else f", from {fewest:,} ({rarest}) to {most:,} ({commonest})"
    return line + (f"; none of {listing(facts['missing_classes'])}" if facts["missing_classes"] else "")
