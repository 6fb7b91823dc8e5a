"""Chooses the files by which a dataset's depth is judged: the same for every rank, seed and part of a split."""

import contextlib

import numpy as np

from ..base.errors import CorruptDataError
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
    judge = DepthJudge(f"the dataset of {source.locate(int(indices[0]))}")
    with contextlib.closing(reader):
        for index in indices.tolist():
            judge.see(_file(reader, index), source.locate(index))
            if judge.is_satisfied:
                return
    judge.decide()


def _file(reader: Reader, index: int) -> bytes:
    """A sample that is not a readable file gives no bytes, and still counts as one of the dataset's."""
    with contextlib.suppress(CorruptDataError):  # it is reported when it is used
        image = read_one(reader.read, index)[IMAGE]
        if image.ndim == 1:
            return image.tobytes()
    return b""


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
