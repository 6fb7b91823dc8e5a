"""Adds the columns that `columns` names to a split, whatever its format and its label."""

from ..base.errors import ConfigError, did_you_mean, listing
from ..columns.further import FurtherColumn
from ..columns.reading import ListedCells
from ..formats.item_source import ItemRecords
from ..sources.annotated import AnnotatedSource
from ..sources.base import Source
from .annotations import cells_or_files, stored_column
from .layouts.pairs import files_in_folder
from .split import Images, Split


def with_further_columns(split: Split, images: Images) -> Source:
    """Our own shards have theirs already."""
    source = images.source
    options = split.request.options
    readers = {}
    files = {}
    for name, column in options.further_columns.items():
        if packed := source.targets.schema.get(name):
            if packed.name != column.kind.name:
                raise ConfigError(f"{split.records.path} has {name!r} as {packed.name}. Leave it out of columns.")
            continue
        cells, own_files = _locate(split, images, column)
        readers[name] = column.kind.reader(stored_column(name, source, cells, own_files), column.options(options))
        if own_files:
            files[name] = own_files
    return AnnotatedSource(source, readers, files) if readers else source


def _locate(split: Split, images: Images, column: FurtherColumn) -> tuple[ListedCells | None, Source | None]:
    records = split.records
    if isinstance(records, ItemRecords):
        return None, None
    if field := split.field_called(column.field):
        return cells_or_files(split, images, field, column.kind)
    paths = images.source.storage.paths
    if paths and (found := files_in_folder(split.request, list(paths()), column.field, column.kind)):
        return None, found
    names = [] if records.has_stated_labels else [field.name for field in records.fields]
    has = f" (it has the columns {listing(map(repr, names), 12)})" if names else ""
    raise ConfigError(
        f"{records.path} has no column {column.field!r}, and no such folder has a file for its first image{has}. "
        f"Check columns.{did_you_mean(column.field, names)}"
    )
