"""Finds a split's container files, unless they only lie beside the real data."""

import contextlib
import os

from ..base.errors import DataError
from ..base.names import SMALL_SETS
from ..base.split_names import split_kind
from ..formats.listing import has_images_at_any_depth, subfolders
from ..formats.records import Format, Records
from ..formats.request import Request
from .columns import ColumnChooser
from .known import DOWNLOADABLE, find_copy
from .splits.folders import split_folder
from .splits.series import Candidates


def find_container(request: Request, format: Format) -> Records | None:
    candidates = Candidates(request, format)
    if not candidates.names:
        return None
    series = candidates.series_of(request.split)
    if not request.files.is_remote and request.options.format is None:
        is_plain = candidates.is_stated or (candidates.is_spelt_out and len(candidates.names) > 1)
        first = candidates.files.show((series[0] if series else candidates.names)[0])
        if not is_plain and not format.recognises(first, candidates.file_set(candidates.names), request):
            return None
        if not candidates.is_spelt_out and _lie_beside_the_data(candidates, bool(series), request):
            return None

    def open_files(chosen: list[list[str]]) -> Records:
        assert format.open_files
        records = format.open_files(candidates.file_set(candidates.the_only(chosen)), request)
        records.arguments = {"format": format.name}
        return records

    if series:
        records = open_files(series)
        records.is_the_split = True
        return records
    # No file is named for the split, but the training files may hold its rows too.
    with contextlib.suppress(DataError):
        records = open_files(candidates.series_of("train"))
        if ColumnChooser(records.fields, records.path, request.options).of_records().split is not None:
            return records
    raise candidates.missing_split()


def _lie_beside_the_data(candidates: Candidates, have_the_split: bool, request: Request) -> bool:
    """Image files come first, and so do a known dataset's own files."""
    disk = request.disk
    root = request.root
    name = request.name
    folders = {os.path.join(root, child) for child in subfolders(disk, root) if split_kind(child)}
    own = split_folder(disk, root, request.split, name)
    if own and not have_the_split:
        return True
    if own or not candidates.named_splits():
        folders.add(own or root)
    if any(map(has_images_at_any_depth, folders)):
        return True
    if name not in DOWNLOADABLE:
        return False
    copy = find_copy(name, root)
    is_a_copy = copy is not None and (name in SMALL_SETS or has_images_at_any_depth(copy))
    return request.options.download or name == "shapes" or is_a_copy
