"""Finds a split under a root, whichever its format."""

import os
import re
from urllib.parse import unquote

from ..base.errors import ConfigError, DatasetNotFoundError, MissingSplitError, listing
from ..base.names import is_url
from ..files.remote import remote_files
from ..formats import FORMATS
from ..formats.frames import FrameRecords
from ..formats.listing import subfolders
from ..formats.records import Records
from ..formats.request import Request, SourceOptions, SplitTable, is_frame
from ..sources.base import Source
from . import known
from .class_folders import find_class_folders
from .containers import find_container
from .layouts import LAYOUTS, find_layout, is_asked_for, no_annotations
from .public_sets import find_public_set, inner_root
from .shards import find_shards
from .split import Split
from .splits.folders import IMAGE_FOLDERS, locate_split, require_root, split_folder, unwrapped
from .tables import find_table

_CONTAINERS = {name: format for name, format in FORMATS.items() if format.open_files}
_METADATA_NAMES = ("metadata.jsonl", "metadata.csv")  # Hugging Face's, beside a split's images
FORMAT_NAMES = ("folder", "shards", *FORMATS, *LAYOUTS)


def find_split(request: Request) -> Split | Source:
    """A set that is known by name and read whole comes as its Source."""
    if request.options.format not in LAYOUTS:
        if records := _find_packed(request):
            return Split(records, request)
        if small := known.open_small_set(request):
            return small
    request = known.with_own_root(request)
    table = _metadata_table(request) if request.options.label_column else None  # which then names no folder
    if not table and (layout := find_layout(request)):
        return Split(layout, layout.request)
    if table := table or _metadata_table(request):
        request = request.with_options(labels=table)
    elif is_asked_for(request) and not request.options.has_table and request.disk.is_folder(request.root):
        raise no_annotations(request)
    return Split(*_find_loose(request))


def make_request(name: str, root: object, split: str, options: SourceOptions) -> Request:
    if not is_url(root):
        return Request(name, options.local_files(), known.resolve_root(name, root), split, options)
    address, mark, query = str(root).partition("?")
    pattern = ""
    if any(format.suffix.search(address) for format in _CONTAINERS.values()):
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
    try:
        if options.format in (None, "shards") and (shards := find_shards(request)):
            return shards  # which are unmistakable
    except MissingSplitError as error:
        missing.append(error)
    for name, format in _CONTAINERS.items():
        # Another format would take a remote file for a folder, and fetch it as a listing.
        names_other_files = request.files.is_remote and request.root and not format.suffix.search(request.root)
        if options.format not in (None, name) or names_other_files:
            continue
        try:
            if records := find_container(request, format):
                found[name] = records
        except MissingSplitError as error:
            missing.append(error)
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
        kinds = [options.format] if options.format else ["shards", *_CONTAINERS]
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
        inner = inner_root(disk, root)
    request = request._replace(root=inner)
    if is_frame(request.options.labels):
        return FrameRecords(request.options.labels), request
    if request.options.has_table:
        return find_table(request, [inner, root, given]), request
    if request.options.format is None and (listed := find_public_set(request)):
        return listed
    return find_class_folders(request), request


def _metadata_table(request: Request) -> SplitTable | None:
    """Class folders come before it, unless annotations were asked for."""
    options = request.options
    disk = request.disk
    if options.has_table or not options.is_labelled or options.format or not disk.is_folder(request.root):
        return None
    folder = locate_split(disk, unwrapped(disk, request.root), request.split, request.name)
    paths = [os.path.join(folder, name) for name in _METADATA_NAMES] if folder else []
    path = next(filter(disk.is_file, paths), None)
    if not folder or not path:
        return None
    has_classes = any(name.lower() not in IMAGE_FOLDERS for name in subfolders(disk, folder))
    return SplitTable(path) if options.label_type or options.label_column or not has_classes else None
