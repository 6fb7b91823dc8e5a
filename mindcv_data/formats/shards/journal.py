"""What a pack leaves in its folders while it runs, and so after it was stopped.

Each split's new files are staged in `<split>/.packing/<run>/`. Writing the journal commits them all at once: before
that the old shards are the dataset, and after it the new ones, wherever the swap has left each file.
"""

import os
from typing import Annotated, Literal

import msgspec

from ...base.errors import CorruptDataError
from ...files.local import LocalFiles

STAGING = ".packing"
LOCK = ".packing.lock"
JOURNAL = ".packing.json"

_Name = Annotated[str, msgspec.Meta(pattern=r"\A(\w[\w.]*)?\Z")]


class Journal(msgspec.Struct, kw_only=True):
    """The files that a pack is about to put in place, so that a later run can finish the job."""

    version: Literal[1] = 1
    run: _Name
    request: str  # a digest of what was asked for, by which a rerun knows its own work
    files: dict[_Name, list[_Name]]  # by split; "" is the journal's own folder, and no files remove the split

    def staging(self, folder: str) -> str:
        return os.path.join(folder, STAGING, self.run)


def read_journal(folder: str) -> Journal | None:
    path = os.path.join(folder, JOURNAL)
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=Journal)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, RecursionError) as error:
        raise CorruptDataError(
            f"packing was interrupted, and {path} cannot be read ({error}). Run that pack again "
            "with the release of mindcv_data that began it."
        ) from None


def has_leftovers(folder: str) -> bool:
    return any(os.path.lexists(os.path.join(folder, name)) for name in (STAGING, LOCK, JOURNAL))


class Swapping(LocalFiles):
    """A split's committed files, of which some may still be staged."""

    def __init__(self, folder: str, staging: str, names: list[str]) -> None:
        super().__init__(folder)
        self._staging = staging
        self.committed = frozenset(names)

    def show(self, name: str = "") -> str:
        staged = os.path.join(self._staging, name)
        if name and (name not in self.committed or os.path.exists(staged)):
            return staged
        return super().show(name)


def swapping(folder: str) -> Swapping | None:
    """None unless a pack has committed this split and not finished."""
    for base, split in ((folder, ""), os.path.split(folder)):
        if (journal := read_journal(base)) and split in journal.files:
            return Swapping(folder, journal.staging(folder), journal.files[split])
    return None
