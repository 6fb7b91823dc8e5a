"""The one check that no file is both trained on and held out."""

import contextlib
import os

import numpy as np

from ..base.errors import DataError, SplitsDisagreeError
from ..formats.annotated_files import AnnotatedFiles
from ..formats.file_names import stem_hashes
from ..sources.base import Source, Storage
from .siblings import Siblings
from .split import Split


def refuse_files_of_training(siblings: Siblings, source: Source) -> None:
    """Looks at the training split only as far as it could name the same files, so that opening stays quick."""
    if not source.storage.paths:
        return
    for training in siblings.trained_on():
        if (origins := _shared_origins(training, source.storage)) is not None:
            refuse_shared_files(source, origins, siblings.split.records.path, training.records.path)


def refuse_shared_files(held_out: Source, origins: np.ndarray, title: str, training: str) -> None:
    """`origins` are those of the training split."""
    shared = np.flatnonzero(np.isin(held_out.origins(), origins))
    if len(shared):
        raise SplitsDisagreeError(
            f"{len(shared):,} of the {len(held_out):,} images of {title} are trained on too, in {training}, such as "
            f"{held_out.locate(int(shared[0]))}. Take each out of one of the two, or pass allow_overlap=True if that "
            "is meant."
        )


def may_lie_in(held_out: Storage, folder: str | None) -> bool:
    """Whether some of these files may be in a folder. None stands for anywhere."""
    if not held_out.paths or folder is None:
        return bool(held_out.paths)
    real = os.path.join(os.path.realpath(folder), "")
    if held_out.folder:
        own = os.path.join(os.path.realpath(held_out.folder), "")
        return own.startswith(real) or real.startswith(own)
    parents = {path.rpartition("/")[0] for path in held_out.paths()}
    return any(os.path.join(os.path.realpath(parent), "").startswith(real) for parent in parents)


def _shared_origins(training: Split, held_out: Storage) -> np.ndarray | None:
    """The origins of a training split. None where it cannot have any of these files, or cannot be opened."""
    records = training.records
    assert held_out.paths
    with contextlib.suppress(DataError):  # which opening that split will say
        if not may_lie_in(held_out, records.image_folder):
            return None
        if records.image_folder is None:
            names = records.name_hashes() if isinstance(records, AnnotatedFiles) else training.table.name_hashes()
            own = np.sort(stem_hashes(list(held_out.paths())))
            if not (own.take(np.searchsorted(own, names), mode="clip") == names).any():  # lighter than isin
                return None
        return training.images.source.origins()
    return None
