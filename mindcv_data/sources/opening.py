"""From a name, a root and a split to a Source. Every format goes the same way."""

from ..base import checks
from ..base.errors import ConfigError, listing
from ..columns.kinds import annotation_called, refuse_useless
from .annotations.layouts import LAYOUTS, open_layout
from .annotations.of_records import open_annotated, without_annotations
from .base import Source
from .finding import find_loose, find_packed, make_request
from .formats import known
from .frames import FrameRecords
from .record_sources import choose_columns, open_labelled
from .records import Records
from .registry import FORMATS
from .request import Request, SourceOptions
from .splits.rows import SplitColumn

FORMAT_NAMES = ("folder", *FORMATS, *LAYOUTS)


def open_source(name: str, root: object, split: str, options: SourceOptions) -> Source:
    if not isinstance(split, str):
        raise checks.refuse("split", split, "a split's name, or '' for the root itself")
    if options.format is not None:
        checks.choice("format", options.format, FORMAT_NAMES)
    request = make_request(name, root, split, options)
    if options.format not in LAYOUTS:
        if records := find_packed(request):
            return open_records(records, request)
        if small := known.open_small_set(request):
            return small
    request = known.with_own_root(request)
    return open_layout(request) or open_records(*find_loose(request))


def open_records(records: Records, request: Request) -> Source:
    kind = request.options.label_type
    if records.stated_kind is None and annotation_called(kind):
        return open_annotated(records, request)
    refuse_useless(records.stated_kind, vars(request.options))
    return open_labelled(records, request)


def open_frame(frame: object, root: str, split: str | None, options: SourceOptions) -> Source:
    """A DataFrame that was given as the samples, and so without a split unless the user names one."""
    request = Request("", options.local_files(), root, split or "", options)
    records = FrameRecords(frame)
    column = choose_columns(records, without_annotations(request)).split
    if split is None and column is not None:
        splits = SplitColumn(records.fields[column].name, records.cells([column]))
        if {0, 1} <= set(splits.kinds().tolist()):
            raise ConfigError(
                f"the DataFrame's column {splits.name!r} puts its rows in {listing(splits.words)}. Pass one as split, "
                "or split='' for all the rows."
            )
    return open_records(records, request)
