"""Decode everything, and report what would spoil a training run."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash

from ..base.errors import ConfigError, CorruptDataError, DataError, DownloadError, UnreadableImageError, listing
from ..batching.depth_check import check_source_depth
from ..columns.kind import Annotation
from ..columns.schema import IMAGE, LABEL, Sample
from ..formats.scan import NO_CLASS, UNREADABLE_TYPE
from ..images.limits import ImageMemoryError
from ..sampling.selection import Selection
from ..transforms.decode import Decode
from .info import balance_line, describe_split
from .walk import walk

_RECORD = np.dtype([("hash", "S16"), ("split", "u1"), ("index", "i8"), ("label", "u8")])


def verify(
    splits: Mapping[str, Selection], unopened: Mapping[str, str], workers: int | None, decode: Decode
) -> dict[str, Any]:
    """`unopened` holds the error of each split that could not even be listed."""
    report: dict[str, Any] = {"splits": {}, "unopened": dict(unopened)}
    records = [np.empty(0, _RECORD)]
    for number, (name, selection) in enumerate(splits.items()):
        report["splits"][name], found = _check_split(name, number, selection, workers, decode)
        records.append(found)
    report |= _duplicates(np.concatenate(records), list(splits.values()))
    lost = any(
        facts["unreadable"] or facts["damaged"] or {UNREADABLE_TYPE, NO_CLASS} & facts["skipped"].keys()
        for facts in report["splits"].values()
    )
    return {"ok": not (lost or unopened or report["shared_between_splits"] or report["conflicting_labels"]), **report}


def _check_split(
    name: str, number: int, selection: Selection, workers: int | None, decode: Decode
) -> tuple[dict[str, Any], np.ndarray]:
    source = selection.source
    unreadable: dict[int, str] = {}
    damaged: dict[str, list[int]] = {}  # a damaged shard gives all its samples the same message

    def work(index: int, sample: Sample) -> tuple[Any, ...] | None:
        image = sample[IMAGE]
        kind = source.targets.label
        if kind and not kind.varies and not np.isfinite(sample[LABEL]).all():
            message = f"{source.locate(index)} has a label that is not a finite number. Mend or remove it."
            note(index, CorruptDataError(message))
        label = int(kind.digest(sample[LABEL]), 16) if kind and kind.has_one_truth else 0
        picture = decode.picture(image)
        picture.pixels()
        for column, own in source.targets.schema.items():
            if isinstance(own, Annotation):
                own.decode_whole(own.with_decoder(sample[column], decode.opened))
        return xxhash.xxh3_128_digest(image.tobytes()), number, index, label

    def note(index: int, error: DataError) -> None:
        if isinstance(error, UnreadableImageError | ImageMemoryError):
            unreadable[index] = str(error)
        else:
            damaged.setdefault(str(error), []).append(index)

    def by_file(reasons: Mapping[int, str]) -> list[dict[str, str]]:
        return [{"file": source.locate(index), "reason": why} for index, why in sorted(reasons.items())]

    if decode.value_range is None:
        try:
            check_source_depth(source)
        except (ConfigError, DownloadError) as error:
            damaged[str(error)] = []
    found = np.fromiter(filter(None, walk(source, selection.indices(), work, name, workers, on_fault=note)), _RECORD)
    try:
        described = describe_split(selection)
    except (CorruptDataError, DownloadError) as error:  # counting the classes reads the labels
        described = {"num_samples": len(selection)}
        if not damaged:  # or else the walk has named each wrong label
            damaged[str(error)] = []
    left_out = source.storage.left_out
    facts = described | {
        "unreadable": by_file(unreadable),
        "damaged": [{"error": error, "num_samples": len(indices)} for error, indices in sorted(damaged.items())],
        "skipped": {
            reason: {"count": count, "files": sorted(left_out.paths[reason])}
            for reason, count in left_out.counts.items()
        }
        if left_out
        else {},
    }
    return facts, found


def _duplicates(records: np.ndarray, selections: list[Selection]) -> dict[str, Any]:
    records = records[np.argsort(records["hash"], kind="stable")]
    _, firsts, counts = np.unique(records["hash"], return_index=True, return_counts=True)
    shared = []
    conflicting = []
    for first, count in zip(firsts[counts > 1], counts[counts > 1], strict=True):
        group = records[first : first + count]
        names = [selections[record["split"]].source.locate(int(record["index"])) for record in group]
        if len(set(group["split"])) > 1:
            shared.append(names)
        if len(set(group["label"])) > 1:
            conflicting.append(names)
    return {"shared_between_splits": sorted(shared), "conflicting_labels": sorted(conflicting)}


def report_lines(report: Mapping[str, Any]) -> list[str]:
    lines = [f"{name}: FAULT: {error}" for name, error in report["unopened"].items()]
    for name, facts in report["splits"].items():
        size = f"{facts['num_samples']:,} samples"
        lines.append(f"{name}: {balance_line(facts) if 'class_counts' in facts else size}")
        lines += [f"  FAULT: {bad['error']}" for bad in facts["damaged"]]
        lines += [f"  FAULT: cannot read {bad['file']}: {bad['reason']}" for bad in facts["unreadable"]]
        for reason, skipped in facts["skipped"].items():
            fault = "FAULT: " if reason in (UNREADABLE_TYPE, NO_CLASS) else ""
            lines.append(f"  {fault}skipped {skipped['count']:,} {reason}: {listing(skipped['files'], 3)}")
    for key, what in (("shared_between_splits", "in several splits"), ("conflicting_labels", "with several labels")):
        lines += [f"FAULT: one image {what}: {listing(names)}" for names in report[key]]
    return [*lines, "No faults." if report["ok"] else "Found faults."]
