"""Finds and opens the table that was given as `labels`."""

import itertools
import os
from collections.abc import Iterator, Sequence

from ..base.errors import ConfigError, DatasetNotFoundError, did_you_mean
from ..base.names import local_path
from ..formats import FORMATS
from ..formats.records import Records
from ..formats.request import Request
from .splits.folders import locate_split


def find_table(request: Request, roots: Sequence[str]) -> Records:
    """Opens the file that `labels` names. Without a known suffix it is delimited text."""
    path = locate_table(request, roots)
    readers = {name: format for name, format in FORMATS.items() if format.open_table}
    by_suffix = [name for name, format in readers.items() if format.suffix.search(path)]
    name = request.options.format or next(iter(by_suffix), "csv")
    if name not in readers:
        raise ConfigError(f"format={name!r} is no table, and labels names one. Give one of {', '.join(readers)}.")
    open_table = readers[name].open_table
    assert open_table
    table = open_table(path, request)
    table.folders = roots
    table.is_table = True
    table.arguments = {"format": name, "labels": path}
    return table


def locate_table(request: Request, roots: Sequence[str]) -> str:
    disk = request.disk
    root = request.root
    in_working_directory = local_path("labels", request.options.labels)
    name = os.path.expanduser(request.options.labels)

    def places() -> Iterator[str]:
        yield from roots
        if folder := locate_split(disk, root, request.split):
            yield folder
        if archive := disk.archive_of(root):
            yield os.path.dirname(archive)

    for path in itertools.chain((os.path.join(place, name) for place in places()), [in_working_directory]):
        if disk.is_file(os.path.normpath(path)):
            return os.path.normpath(path)
    raise DatasetNotFoundError(
        f"there is no table {name} in {root} or in the working directory. Check its path."
        + did_you_mean(name, (entry.name for entry in disk.entries(root) if not entry.is_dir()))
    )
