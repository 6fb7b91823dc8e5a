"""Finds a split's container files, unless they only lie beside the real data."""

import contextlib
import os
from collections.abc import Callable

from ...base.errors import DataError
from ...base.names import SMALL_SETS
from ..columns import ColumnChooser
from ..listing import has_images_at_any_depth, subfolders
from ..request import Request
from ..splits.folders import split_folder
from ..splits.names import split_kind
from ..splits.series import Candidates
from .container import Container
from .known import DOWNLOADABLE, find_copy

OpenFiles = Callable[[list[str]], Container]


def open_split(
    candidates: Candidates,
    request: Request,
    kind: str,
    open_files: OpenFiles,
    recognises: Callable[[str], bool] = lambda path: True,
) -> Container | None:
    """`recognises` looks into a local file whose name leaves its format open."""
    if not candidates.names:
        return None
    series = candidates.series_of(request.split)
    if not request.files.is_remote and request.options.format is None:
        is_plain = candidates.is_stated or (candidates.is_spelt_out and len(candidates.names) > 1)
        if not is_plain and not recognises(candidates.files.show((series[0] if series else candidates.names)[0])):
            return None
        if not candidates.is_spelt_out and _lie_beside_the_data(candidates, bool(series), request):
            return None
    if not series:
        return _with_a_column_of_splits(candidates, request, kind, open_files)
    container = open_files(candidates.the_only(series, kind))
    container.is_the_split = True
    container.choices = [*container.choices, *candidates.choices]
    return container


def _with_a_column_of_splits(candidates: Candidates, request: Request, kind: str, open_files: OpenFiles) -> Container:
    """No file is named for the split, but the training files may hold its rows too."""
    with contextlib.suppress(DataError):
        container = open_files(candidates.the_only(candidates.series_of("train"), kind))
        if ColumnChooser(container.fields, container.path, request.options).of_records().split is not None:
            return container
    raise candidates.missing_split(kind)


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
