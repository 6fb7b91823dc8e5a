"""Chooses the files by which a dataset's depth is judged: the same for every rank, seed and part of a split."""

import contextlib

import numpy as np

from ..base.errors import CorruptDataError
from ..columns.kind import Annotation
from ..columns.schema import IMAGE
from ..images.dataset_depth import JUDGED_FILES, DepthJudge
from ..sampling.draws import derive_key
from ..sampling.permutation import permute
from ..sources.base import Reader, Source, read_one


def check_source_depth(source: Source) -> None:
    """Stops if the data needs a `value_range`. Call it where none was given, before any image is used."""
    if source.storage.array is not None or not len(source):
        return
    if source.storage.reads_anywhere:
        indices = _seeded_choice(len(source))
        reader = Reader(source.read)
    else:
        candidates = _in_first_blocks(source)
        indices = candidates[_seeded_choice(len(candidates))]
        reader = source.reader(indices)
    place = f"the dataset of {source.locate(int(indices[0]))}"
    judges = {IMAGE: DepthJudge(place)}
    with contextlib.closing(reader):
        for index in indices.tolist():
            for column, file in _files(reader, index, source).items():
                judge = judges.setdefault(column, DepthJudge(f"the column {column!r} of {place}"))
                judge.see(file, source.locate(index))
            if all(judge.is_satisfied for judge in judges.values()):
                return
    for judge in judges.values():
        judge.decide()


def _files(reader: Reader, index: int, source: Source) -> dict[str, bytes]:
    """A sample's pictures. What is not a readable file gives no bytes, and still counts as one of the dataset's."""
    try:
        sample = read_one(reader.read, index)
    except CorruptDataError:  # it is reported when it is used
        return {IMAGE: b""}
    pictures = {IMAGE: sample[IMAGE]}
    for column, kind in source.targets.schema.items():
        if isinstance(kind, Annotation) and (picture := kind.picture_in(sample[column])) is not None:
            pictures[column] = picture
    return {column: picture.tobytes() if picture.ndim == 1 else b"" for column, picture in pictures.items()}


def _seeded_choice(size: int) -> np.ndarray:
    return np.sort(permute(size, derive_key("depth"), np.arange(min(size, JUDGED_FILES))))


def _in_first_blocks(source: Source) -> np.ndarray:
    """The samples in the first block of each joined dataset, as every further block would be a download."""
    kept = []
    start = 0
    for region in source.storage.regions or [len(source)]:
        ends = np.cumsum(region)
        count = ends[0]
        if count < 2:  # one sample could be a dark frame
            count = min(2, ends[-1])
        kept.append(np.arange(start, start + count))
        start += ends[-1]
    return np.concatenate(kept)
