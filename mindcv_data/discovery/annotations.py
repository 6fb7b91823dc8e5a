"""Opens a split whose label is an Annotation. Every format comes this way."""

import functools
from typing import Any

from ..base.errors import ConfigError
from ..columns.kind import Kind
from ..columns.reading import ListedCells, Stored
from ..columns.schema import IMAGE, LABEL
from ..formats.annotated_files import AnnotatedFiles
from ..formats.item_source import ItemRecords
from ..formats.records import Field, Records
from ..sources.annotated import AnnotatedSource
from ..sources.base import Source
from .label_guess import AskOtherSplits
from .objects import open_objects
from .split import Images, Split


def open_annotated(split: Split, ask: AskOtherSplits) -> tuple[Source, dict[str, Any]]:
    """The source, and the arguments that state which fields it was read from."""
    kind = split.kind
    assert kind
    options = split.request.options
    if options.class_map is not None and not kind.has_classes:
        raise ConfigError(f"class_map does not apply to {kind.summary}. Leave it out.")
    if split.reads_objects:
        return open_objects(split, ask)
    records = split.records
    field = records.fields[-1] if isinstance(records, AnnotatedFiles) else split.annotation_fields().column_of(kind)
    images = split.images
    if isinstance(records, ItemRecords) and (_is_a_file(field, kind) or not records.are_settled):
        images = images._replace(source=records.with_stored(field.name, _is_a_file(field, kind)))
        cells, files = None, None
    else:
        cells, files = cells_or_files(split, images, field, kind)
    stored = stored_column(LABEL, images.source, cells, files)
    reader = kind.reader(stored._replace(classes=records.classes, renumbering=records.renumbering), options)
    source = AnnotatedSource(images.source, {LABEL: reader}, {LABEL: files} if files else {}, records.ids)
    return source, {"label_column": field.name}


def cells_or_files(
    split: Split, images: Images, field: Field, kind: type[Kind]
) -> tuple[ListedCells | None, Source | None]:
    """A field's values for these images, in the one of the two forms that they have."""
    place = _place_of(field, split.records)
    if _is_a_file(field, kind):
        return None, split.files_in(place, images)
    return split.cells_in(place, images), None


def stored_column(column: str, images: Source, cells: ListedCells | None, files: Source | None) -> Stored:
    """With neither cells nor files, each value comes with its image."""
    return Stored(
        column,
        samples=len(images),
        cells=cells,
        peek=functools.partial(_peek, files or images, column),
        reads_anywhere=images.storage.reads_anywhere,
        locate=images.locate,
        locate_file=files.locate if files else None,
    )


def _is_a_file(field: Field, kind: type[Kind]) -> bool:
    return kind.stored_as == "files" or (field.is_member and not field.name.endswith("json"))


def _place_of(field: Field, records: Records) -> int:
    names = [other.name for other in records.fields]
    if field.name not in names:
        raise ConfigError(f"in {records.path}, {field.name!r} lies inside another column. Give it one of its own.")
    return names.index(field.name)


def _peek(source: Source, column: str, index: int) -> Any:
    (sample,) = source.read([index])
    return sample.get(column, sample[IMAGE])  # which is the file, or the error of an unreadable sample
