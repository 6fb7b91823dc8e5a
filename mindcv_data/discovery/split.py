"""One split of a root, and what is settled about it without asking the others."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import ConfigError
from ..columns.kind import Annotation
from ..columns.kinds import annotation_called, refuse_useless
from ..columns.reading import ListedCells
from ..formats.column_names import LABEL_NAMES, PIXEL_NAMES, bare
from ..formats.records import Columns, Field, ImageRecords, Labels, Records
from ..formats.request import Request, SourceOptions
from ..sources.base import Source
from .annotation_columns import AnnotationFields, spatial_label
from .columns import ColumnChooser
from .label_guess import AskOtherSplits
from .labels import settled_labels
from .splits.rows import SplitColumn
from .splits.tables import is_own_table, no_split, rows_by_column
from .table_rows import TableRows


class Images(NamedTuple):
    """The images of a split, each once, and the rows that describe them. In a table, an image may have several."""

    source: Source
    rows: np.ndarray
    samples: np.ndarray  # for each of those rows, its image

    @classmethod
    def each_with_a_row(cls, source: Source, rows: np.ndarray | None) -> "Images":
        samples = np.arange(len(source))
        return cls(source, samples if rows is None else rows, samples)

    def rows_of_each(self) -> Iterator[list[int]]:
        order = np.argsort(self.samples, kind="stable")
        starts = np.searchsorted(self.samples[order], np.arange(len(self.source) + 1))
        rows = self.rows[order].tolist()
        return (rows[start:stop] for start, stop in itertools.pairwise(starts.tolist()))


class Split:
    """Each answer is worked out when it is first asked for, so that to consult a split costs little.

    Attributes:
        kind: Of the annotations that are to be read from the records. None for plain labels.
    """

    def __init__(self, records: Records, request: Request) -> None:
        options = request.options
        self.records = records
        self.request = request
        self.kind = None if records.stated_kind else annotation_called(options.label_type)
        further = options.further_columns.values()
        refuse_useless([records.stated_kind or options.label_type, *(one.kind.name for one in further)], vars(options))
        taken = [self.field_called(one.field) for one in further]
        # The fields that are left for the image and the label.
        self._fields = [
            one._replace(holds="nothing usable") if any(one is other for other in taken) else one
            for one in records.fields
        ]
        if self.kind and options.labels is False:
            raise ConfigError(f"labels=False and label_type={options.label_type!r} contradict each other. Keep one.")
        self._for_images = request  # without what concerns the annotations
        if self.kind and not records.stated_columns:
            image = options.image_column or _image_beside_annotations(records, self._fields, self.kind, options)
            self._for_images = request.with_options(**_WITHOUT_ANNOTATIONS, image_column=image)
        self.columns = records.stated_columns or _choose_columns(records, self._fields, self._for_images.options)

    @property
    def reads_objects(self) -> bool:
        kind = annotation_called(self.records.offered_kind) or self.kind
        return bool(kind and kind.stored_as == "objects")

    def field_called(self, name: str) -> Field | None:
        """A member of a tar may be named without its suffix."""
        fields = [] if self.records.has_stated_labels else self.records.fields
        stems = [field.name.partition(".")[0] if field.is_member else field.name for field in fields]
        alike = [field for field, stem in zip(fields, stems, strict=True) if bare(stem) == bare(name)]
        return next(iter([field for field in fields if field.name == name] or alike), None)

    @property
    def embedded(self) -> ImageRecords | None:
        """The records, unless they only name their images."""
        holds_images = self.records.fields[self.columns.image].holds == "images"
        return self.records if isinstance(self.records, ImageRecords) and holds_images else None

    @functools.cached_property
    def table(self) -> TableRows:
        """The rows with their files, for records that only name their images."""
        return TableRows(self.records, self.columns, self._for_images)

    @functools.cached_property
    def chosen_rows(self) -> np.ndarray | None:
        """The split's rows, for records that hold their images. None stands for all."""
        column = None
        if self.columns.split is not None and self.request.split:
            column = SplitColumn(self.records.fields[self.columns.split].name, self.records.cells([self.columns.split]))
        mask = rows_by_column(self.records, self.request, column)
        if mask is None and not is_own_table(self.records, self.request):
            raise no_split(self.records, self.request.split, "it has no column of splits")
        return None if mask is None or mask.all() else np.flatnonzero(mask)

    @functools.cached_property
    def images(self) -> Images:
        if not self.embedded:
            return Images(*self.table.open_once_each())
        return Images.each_with_a_row(self.embedded.source(self.columns, None, self.chosen_rows), self.chosen_rows)

    def in_same_table(self, split: str) -> "Split":
        """Another of the splits that a column gives."""
        other = Split(self.records, self.request._replace(split=split))
        if "table" in vars(self):
            other.table = self.table.for_split(split)
        return other

    def cells_in(self, place: int, images: Images) -> ListedCells:
        values = [value for (chunk,) in self.records.chunks([place]) for value in chunk]
        return ListedCells(values, images.rows_of_each(), self.records.locate)

    def files_in(self, place: int, images: Images) -> Source:
        """For each of the images, the file that it has in another field."""
        if self.embedded:
            return self.embedded.files_in(place, self.chosen_rows)
        rows = images.rows
        if len(rows) > len(images.source):
            rows = np.array(self.cells_in(place, images).only_rows())
        files = TableRows(self.records, Columns(place), self._for_images).open_rows(rows)
        if files.locate(0) == images.source.locate(0):
            raise ConfigError(
                f"in {self.records.path}, {self.records.fields[place].name!r} names the image itself "
                f"({files.locate(0)}). Write each of those paths from the root."
            )
        return files

    def annotation_fields(self) -> AnnotationFields:
        others = [field for place, field in enumerate(self._fields) if place != self.columns.image]
        return AnnotationFields(others, self.records.path, self.request.options.label_column)

    def labels(self, ask: AskOtherSplits, may_wait: bool = True) -> Labels | None:
        """With `may_wait`, labels that would cost a pass over the data are left for later."""
        records = self.records
        if not self.columns.labels:
            return None
        cells: Any = records.fields[self.columns.labels[0]].all_values
        if not self.embedded:
            cells = self.table.cells.labels
        elif cells is None and may_wait:
            cells = self.embedded.known_labels(self.columns)
        if cells is None:
            cells = records.cells(self.columns.labels)
        return settled_labels(records, self.columns, self.request, cells, ask)

    def open_labelled(self, ask: AskOtherSplits) -> Images:
        """The images with their classes, their floats or no labels."""
        source: Source
        if self.embedded:
            labels = self.labels(ask, may_wait=self.chosen_rows is None)
            rows = self.chosen_rows
            source = self.embedded.source(self.columns, labels, rows)
        else:
            labels = self.labels(ask)
            source, rows = self.table.open(labels)
        names = [self.records.fields[place].name for place in self.columns.labels]
        source.targets.spatial_field = spatial_label(names, source.targets.label)
        source.targets.is_numbered_alone = bool(labels and labels.reader.is_sorted_alone) and self.stands_alone
        return Images.each_with_a_row(source, rows)

    @property
    def stands_alone(self) -> bool:
        """Whether it was given in Python as one split, so that nothing can be known of the others."""
        if not self.records.is_in_memory:
            return False
        column = None if self.embedded else self.table.cells.split
        return column is None or len(column.words) < 2


_WITHOUT_ANNOTATIONS: dict[str, Any] = {"label_type": None, "label_column": False, "class_map": None}


def _choose_columns(records: Records, fields: Sequence[Field], options: SourceOptions) -> Columns:
    records.refuse_useless(options)
    wishes = options if records.has_labels else replace(options, label_column=False)

    def refuse_unread_annotations(labels: list[Field]) -> None:
        if wishes.is_labelled and wishes.label_type is None:
            AnnotationFields(fields, records.path, wishes.label_column).refuse_unread(labels)

    try:
        columns = ColumnChooser(fields, records.path, wishes, records.has_header).of_records()
    except ConfigError:
        values = [field for field in fields if field.holds == "values"]
        refuse_unread_annotations([field for field in values if bare(field.name) in LABEL_NAMES])
        raise
    refuse_unread_annotations([records.fields[place] for place in columns.labels])
    records.use(columns)
    return columns


def _image_beside_annotations(
    records: Records, fields: Sequence[Field], kind: type[Annotation], options: SourceOptions
) -> str | None:
    """The image's field, where the usual rules could take a mask or a coordinate for it."""
    files = [field for field in fields if field.holds == "images"]
    files = [field for field in files if field.is_member] or files
    if kind.stored_as == "files" and len(files) == 2:
        if not options.label_column and len(usual := [one for one in files if bare(one.name) in PIXEL_NAMES[:2]]) == 1:
            return usual[0].name
        annotation = AnnotationFields(files, records.path, options.label_column).column_of(kind)
        return next(field.name for field in files if field.name != annotation.name)
    coordinates = AnnotationFields(fields, records.path, None).coordinate_names()
    if not coordinates or files:
        return None
    others = [field for field in fields if field.name not in coordinates]
    wishes = replace(options, **_WITHOUT_ANNOTATIONS)
    return others[ColumnChooser(others, records.path, wishes, records.has_header).of_records().image].name
