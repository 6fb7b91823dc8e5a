"""Finds a split's shards."""

import os

from ..base.errors import MissingSplitError, listing
from ..base.split_names import split_kind, split_spellings
from ..files.base import is_hidden
from ..files.http import FetchError
from ..files.local import DISK, LocalFiles
from ..formats.listing import subfolders
from ..formats.request import Request
from ..formats.shards.journal import has_leftovers, swapping
from ..formats.shards.manifest import Manifest, holds_shards, read_manifest
from ..formats.shards.records import ShardRecords
from .known import DOWNLOADABLE
from .splits.folders import missing_split, split_folder


def find_shards(request: Request) -> ShardRecords | None:
    if request.files.is_remote:
        manifest = _remote_manifest(request)
    else:
        manifest = _local_manifest(request)
    if manifest:
        return ShardRecords(manifest, request)
    return None


def _remote_manifest(request: Request) -> Manifest | None:
    if request.root or "." in request.split:  # it names files of another format
        return None
    answers: list[FetchError] = []
    for spelling in split_spellings(request.split, request.name):
        if manifest := read_manifest(request.files.child(spelling), answers):
            return manifest
    error = MissingSplitError(
        f"no index.json or index.mds under {request.files.show(request.split)} "
        f"({listing(sorted({str(answer).partition(':')[0] for answer in answers}))}). Check the address, the split and "
        "access to them. A remote root holds shards, WebDataset or Parquet; where it cannot be listed, name the files, "
        "as in .../train-{0000..0146}.tar."
    )
    error.may_be_forbidden = any(answer.forbidden for answer in answers)
    raise error


def _local_manifest(request: Request) -> Manifest | None:
    root = request.root
    split = request.split
    if not os.path.isdir(root):
        return None
    folder = split_folder(DISK, root, split, request.name)
    swap = swapping(folder) if folder else None
    if folder and (swap.committed if swap else holds_shards(folder)):
        return read_manifest(swap or LocalFiles(folder))
    if swap or _is_unfinished(root, folder):
        raise MissingSplitError(
            f"packing into {folder or root} was interrupted, or is still running, and it has no shards of the split "
            f"{split!r}. Run the same pack again to finish."
        )
    if folder or request.name not in DOWNLOADABLE:
        others = []
    else:
        others = subfolders(DISK, root)
    if any(holds_shards(os.path.join(root, child)) for child in others):
        raise missing_split(DISK, root, split, request.name)  # a download would add files of another kind
    return None


def _is_unfinished(root: str, folder: str | None) -> bool:
    """Whether all that stands in a split's place is what a pack left."""
    if not has_leftovers(root) and not (folder and has_leftovers(folder)):
        return False
    if folder:
        return all(is_hidden(name) or ".mds" in name for name in os.listdir(folder))
    return all(is_hidden(name) or split_kind(name) for name in os.listdir(root))
