"""Opens a split whose label is an Annotation. Every format comes this way."""

import functools
from typing import Any

from ..base.errors import ConfigError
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
    if split.request.options.class_map is not None and not kind.has_classes:
        raise ConfigError(f"class_map does not apply to {kind.summary}. Leave it out.")
    if kind.stored_as == "objects":
        return open_objects(split, ask)
    records = split.records
    field = records.fields[-1] if isinstance(records, AnnotatedFiles) else split.annotation_fields().column_of(kind)
    is_a_file = kind.stored_as == "files" or (field.is_member and not field.name.endswith("json"))
    images = split.images.source
    files = None
    cells = None
    if isinstance(records, ItemRecords) and (is_a_file or not records.are_settled):
        images = records.with_stored(field.name, is_a_file)
    elif is_a_file:
        files = split.files_in(_place_of(field, records))
    else:
        values = [value for (chunk,) in records.chunks([_place_of(field, records)]) for value in chunk]
        cells = ListedCells(values, _rows_of_each(split.images), records.locate)
    stored = Stored(
        samples=len(images),
        cells=cells,
        peek=functools.partial(_peek, files or images),
        reads_anywhere=images.storage.reads_anywhere,
        locate=images.locate,
        locate_file=files.locate if files else None,
        classes=records.classes,
        renumbering=records.renumbering,
    )
    reader = kind.reader(stored, split.request.options)
    source = AnnotatedSource(images, {LABEL: reader}, {LABEL: files} if files else {}, records.ids)
    return source, {"label_column": field.name}


def _place_of(field: Field, records: Records) -> int:
    names = [other.name for other in records.fields]
    if field.name not in names:
        raise ConfigError(f"in {records.path}, {field.name!r} lies inside another column. Give it one of its own.")
    return names.index(field.name)


def _peek(source: Source, index: int) -> Any:
    (sample,) = source.read([index])
    return sample.get(LABEL, sample[IMAGE])  # which is the file, or the error of an unreadable sample


def _rows_of_each(images: Images) -> list[list[int]]:
    rows: list[list[int]] = [[] for _ in range(len(images.source))]
    for row, sample in zip(images.rows.tolist(), images.samples.tolist(), strict=True):
        rows[sample].append(row)
    return rows
