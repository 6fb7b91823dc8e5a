"""From a name, a root and a split to a Source. Every format goes the same way."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from urllib.parse import unquote

import numpy as np

from ..base import checks
from ..base.errors import ConfigError, DatasetNotFoundError, MissingSplitError, listing
from ..base.names import is_url
from ..files.remote import remote_files
from .base import Source
from .columns import ColumnChooser
from .formats import FORMATS, folder, known, public, tables
from .frames import FrameRecords
from .labelling import label_reader
from .labels.reader import AskOtherSplits, SharedClasses
from .named_files import NamedFilesOpener, read_cells
from .records import Columns, ImageRecords, Labels, Records
from .request import Request, SourceOptions, is_frame
from .splits.folders import require_root, split_folder, unwrapped
from .splits.rows import SplitColumn
from .splits.siblings import Sibling, Siblings
from .splits.tables import is_own_table, no_split, rows_by_column


def open_source(name: str, root: object, split: str, options: SourceOptions) -> Source:
    if not isinstance(split, str):
        raise checks.refuse("split", split, "a split's name, or '' for the root itself")
    if options.format is not None:
        checks.choice("format", options.format, ["folder", *FORMATS])
    request = _request(name, root, split, options)
    found = _find_packed(request)
    if found is None and (small := known.open_small_set(request)):
        return small
    if found is None:
        found, request = _find_loose(known.with_own_root(request))
    return open_records(found, request)


def open_records(records: Records, request: Request) -> Source:
    columns = _choose_columns(records, request)

    def ask_other_splits(own: Collection[str]) -> SharedClasses:
        if (
            records.has_all_classes
            or is_frame(request.options.labels)
            or (columns.split is not None and not records.is_the_split)
        ):
            return SharedClasses()
        return Siblings(records, request, _own_classes).shared_classes(own)

    if isinstance(records, ImageRecords) and records.fields[columns.image].holds == "images":
        rows = _rows_of_split(records, columns, request)
        labels = _labels(records, columns, request, ask_other_splits, may_wait=rows is None)
        return records.source(columns, labels, rows)
    if request.files.is_remote:
        raise ConfigError(f"{records.path} holds only the images' paths, which are read from a disk alone. Copy it.")
    tops = [*records.folders, request.root, *([] if records.has_all_classes else [os.path.dirname(records.path)])]
    tops = [top for top in dict.fromkeys(tops) if top and request.disk.is_folder(top)]
    return NamedFilesOpener(records, columns, request._replace(root=tops[0]), tops).open(ask_other_splits)


# Finding the records


def _request(name: str, root: object, split: str, options: SourceOptions) -> Request:
    if not is_url(root):
        return Request(name, options.local_files(), known.resolve_root(name, root), split, options)
    address, mark, query = str(root).partition("?")
    pattern = ""
    if any(format.suffix and format.find and format.suffix.search(address) for format in FORMATS.values()):
        wildcard = re.search(r"[{*]", address)
        end = address.rindex("/", 0, wildcard.start() if wildcard else None) + 1
        address, pattern = address[:end], address[end:]
        if address.lower().startswith(("http://", "https://")):
            pattern = unquote(pattern)
    return Request(name, remote_files(address + mark + query, options.storage_options), pattern, split, options)


def _find_packed(request: Request) -> Records | None:
    """The records of a format that keeps many samples in a file."""
    options = request.options
    if options.has_table and not request.files.is_remote:
        return None
    found: dict[str, Records] = {}
    missing: list[MissingSplitError] = []
    for name, format in sorted(FORMATS.items(), key=lambda item: not item[1].is_unmistakable):
        if format.find is None or options.format not in (None, name):
            continue
        names_files = request.files.is_remote and request.root
        if names_files and not (format.suffix and format.suffix.search(request.root)):
            continue  # another format would take the file for a folder, and fetch it as a listing
        try:
            if records := format.find(request):
                found[name] = records
        except MissingSplitError as error:
            missing.append(error)
        if found and format.is_unmistakable:
            break
    with_images = {name: one for name, one in found.items() if any(field.holds == "images" for field in one.fields)}
    found = with_images or found  # as img2dataset's tars have a Parquet file of facts beside each
    if len(found) > 1:
        raise ConfigError(
            f"{request.files.show(request.root)} holds the split as {' and as '.join(found)}. Choose one with format "
            "(in YAML, dataset_format)."
        )
    if found:
        return next(iter(found.values()))
    if missing:
        raise missing[-1]  # a container's says more than that there are no shards
    if options.format not in (None, "folder") or request.files.is_remote:
        if options.format:
            kinds = [options.format]
        else:
            kinds = [name for name in FORMATS if FORMATS[name].find]
        raise DatasetNotFoundError(
            f"{request.files.show(request.root)} has no files that read as {listing(kinds)}. Check the root and format."
        )
    return None


def _find_loose(request: Request) -> tuple[Records, Request]:
    """The records of image files, whose errors say what is wrong with a root that nothing else recognised."""
    disk = request.disk
    given = request.root
    require_root(disk, given, request.name)
    root = unwrapped(disk, given)
    inner = root
    if request.split and not split_folder(disk, root, request.split, request.name):
        inner = public.inner_root(disk, root)
    request = request._replace(root=inner)
    if is_frame(request.options.labels):
        return FrameRecords(request.options.labels), request
    if request.options.has_table:
        return tables.find_table(request, [inner, root, given], FORMATS), request
    if request.options.format is None and (listed := public.find(request)):
        return listed
    return folder.find(request), request


# Reading them


def _choose_columns(records: Records, request: Request) -> Columns:
    records.refuse_useless(request.options)
    if records.has_labels:
        wishes = request.options
    else:
        wishes = replace(request.options, label_column=False)
    columns = ColumnChooser(records.fields, records.path, wishes, records.has_header).of_records()
    records.use(columns)
    return columns


def _rows_of_split(records: Records, columns: Columns, request: Request) -> np.ndarray | None:
    column = None
    if columns.split is not None and request.split:
        column = SplitColumn(records.fields[columns.split].name, records.cells([columns.split]))
    mask = rows_by_column(records, request, column)
    if mask is None and not is_own_table(records, request):
        raise no_split(records, request.split, "it has no column of splits")
    if mask is None or mask.all():
        return None
    return np.flatnonzero(mask)


def _labels(
    records: ImageRecords, columns: Columns, request: Request, ask: AskOtherSplits, may_wait: bool
) -> Labels | None:
    if not columns.labels:
        return None
    if (values := records.fields[columns.labels[0]].all_values) is not None:
        return Labels(label_reader(records, columns, request, values, len(values), ask), None)
    if may_wait and (known_labels := records.known_labels(columns)) is not None:
        return Labels(label_reader(records, columns, request, known_labels, None, ask), None)
    cells = records.cells(columns.labels)
    return Labels(label_reader(records, columns, request, cells.values, len(cells.codes), ask), cells)


def _own_classes(request: Request) -> Sibling:
    """The classes of a split that is only consulted. No file of it is looked for."""
    records = _find_packed(request)
    if records is None:
        records, request = _find_loose(request)
    columns = _choose_columns(records, request)

    def as_training_split(own: Collection[str]) -> SharedClasses:
        return SharedClasses(has_training_split=True)

    if not columns.labels:
        return Sibling(records, None, "class")
    field = records.fields[columns.labels[0]]
    if field.class_names and not field.column and not any(isinstance(value, list) for value in field.examples):
        reader = label_reader(records, columns, request, [], None, as_training_split)
    elif isinstance(records, ImageRecords):
        labels = _labels(records, columns, request, as_training_split, may_wait=True)
        assert labels
        reader = labels.reader
    else:
        cells = read_cells(records, columns).labels
        assert cells
        reader = label_reader(records, columns, request, cells.values, len(cells.codes), as_training_split)
    return Sibling(records, reader.class_map, reader.column.kind)


def open_frame(frame: object, root: str, split: str | None, options: SourceOptions) -> Source:
    """A DataFrame that was given as the samples, and so without a split unless the user names one."""
    request = Request("", options.local_files(), root, split or "", options)
    records = FrameRecords(frame)
    column = _choose_columns(records, request).split
    if split is None and column is not None:
        splits = SplitColumn(records.fields[column].name, records.cells([column]))
        if {0, 1} <= set(splits.kinds().tolist()):
            raise ConfigError(
                f"the DataFrame's column {splits.name!r} puts its rows in {listing(splits.words)}. Pass one as split, "
                "or split='' for all the rows."
            )
    return open_records(records, request)
