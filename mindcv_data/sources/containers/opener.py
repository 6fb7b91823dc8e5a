"""Recognise the formats that keep many samples in a file."""

import contextlib
import os
import re

from ...errors import ConfigError, MissingSplitError
from ...names import SMALL_SETS, is_url, split_kind
from ..base import Source
from ..known import DOWNLOADABLE, find_copy
from ..layout import match_split
from ..request import Request
from ..scan import IMAGE_SUFFIXES, is_hidden, subfolders, suffix_of
from ..shards.source import NoIndexError, open_shards
from .contents import Columns
from .files import Found, choose, find_files, is_numbered, named_splits, names_files, the_only
from .mindrecord import MindRecord, MindRecordSource, is_mindrecord, whole_set
from .parquet import Parquet
from .source import ContainerSource
from .webdataset import WebDataset, is_webdataset


def open_shards_or_containers(request: Request) -> Source | None:
    """A remote root that is neither is an error, as no other format is read remotely."""
    if is_url(request.root) and names_files(request):
        return open_containers(request)
    try:
        return open_shards(request) or open_containers(request)
    except NoIndexError:
        if source := open_containers(request):
            return source
        raise


def open_containers(request: Request) -> Source | None:
    remote, options = is_url(request.root), request.options
    if options.labels not in (None, False) and not remote:  # a table labels files
        return None
    missing = None
    for found in find_files(request):
        series = choose(found, request)
        if not remote and not (_is_format(found, series, request) and _is_the_data(found, series, request)):
            continue
        if series:
            return _open(found, the_only(series, found, request), request)
        missing = missing or found
    if missing:
        the_only([], missing, request)
    return None


def _is_format(found: Found, series: list[list[str]], request: Request) -> bool:
    name, options = (series[0] if series else found.names)[0], request.options
    path = found.location.show(name)
    if found.kind == "Parquet" or (found.spelt_out and len(found.names) > 1) or found.info:
        return True
    if found.kind == "MindRecord":
        return bool(found.spelt_out) or is_mindrecord(path)
    if not name.lower().endswith(".tar"):
        return is_numbered(name) and len(found.names) > 1
    return is_webdataset(path, Columns(options.image_column, options.label_column, options.labels is not False))


def _is_the_data(found: Found, series: list[list[str]], request: Request) -> bool:
    """False where such files lie beside images, or beside a known dataset's own files, which come first."""
    name, root, split, options = request
    if found.spelt_out:
        return True
    folders = [os.path.join(root, child) for child in subfolders(root) if split_kind(child)]
    own = match_split(root, split, name)
    if own and not series:
        return False
    if any(map(_has_images, {*folders, own or root} if own or not named_splits(found.names) else folders)):
        return False
    return name not in DOWNLOADABLE or not (options.download or name == "shapes" or _is_a_copy(name, root))


def _is_a_copy(name: str, root: str) -> bool:
    copy = find_copy(name, root)
    return copy is not None and (name in SMALL_SETS or _has_images(copy))


def _has_images(top: str) -> bool:
    seen = set()
    for folder, children, names in os.walk(top, followlinks=True):
        if any(suffix_of(name) in IMAGE_SUFFIXES and not is_hidden(name) for name in names):
            return True
        real = os.path.realpath(folder)
        above = folder != top and os.path.join(os.path.realpath(top), "").startswith(os.path.join(real, ""))
        children[:] = [] if real in seen or above else [child for child in children if not is_hidden(child)]
        seen.add(real)
    return False


def _open(found: Found, names: list[str], request: Request) -> Source:
    options, location = request.options, found.location
    if options.labels is False:
        options.allow_only(f"{found.kind} without labels", "image_column", "labels")
    else:
        options.allow_only(found.kind, "class_map", "image_column", "label_column", "label_type")

    def train() -> Source | None:
        with contextlib.suppress(MissingSplitError):
            if split_kind(request.split) in ("val", "test"):
                return open_containers(request._replace(split="train"))
        return None

    if found.kind == "Parquet":
        return ContainerSource(Parquet(location, names, request), None, train)
    if found.kind == "MindRecord":
        if not is_url(request.root) and not (found.spelt_out and len(found.names) > 1):
            names = whole_set(location.show(), names)
        return MindRecordSource(MindRecord(location, names, request), None, train)
    plain = [name for name in names if name.lower().endswith(".tar")]
    present = set(plain)
    if packed := [name for name in names if re.sub(r"(?i)\.(tar\.gz|tgz)$", ".tar", name) not in present]:
        raise ConfigError(
            f"{location.show(packed[0])} is compressed, so its samples cannot be read in any order. Unpack each such "
            "file to a plain tar with gunzip."
        )
    return ContainerSource(WebDataset(location, plain, request), found.counts(plain), train)
