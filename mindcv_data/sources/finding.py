"""Finds the records of a split under a root, whichever their format."""

import re
from urllib.parse import unquote

from ..base.errors import ConfigError, DatasetNotFoundError, MissingSplitError, listing
from ..base.names import is_url
from ..files.remote import remote_files
from .formats import folder, known, public, tables
from .frames import FrameRecords
from .records import Records
from .registry import FORMATS
from .request import Request, SourceOptions, is_frame
from .splits.folders import require_root, split_folder, unwrapped


def make_request(name: str, root: object, split: str, options: SourceOptions) -> Request:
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


def find_packed(request: Request) -> Records | None:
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


def find_loose(request: Request) -> tuple[Records, Request]:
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


def find_records(request: Request) -> tuple[Records, Request]:
    if records := find_packed(request):
        return records, request
    return find_loose(request)
