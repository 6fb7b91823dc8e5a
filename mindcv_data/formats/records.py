"""What a format gives: a table of plain values. It decides nothing about labels, columns or splits."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import numpy as np

from ..base.errors import ConfigError
from ..columns.class_map import ClassMap, is_numeral
from ..columns.kind import Kind
from ..columns.labels.cells import Cells, CellsBuilder
from ..columns.labels.reader import LabelReader
from ..files.base import Files
from ..sources.base import Source
from .request import Request, SourceOptions

EXAMPLE_ROWS = 1024


class Field(NamedTuple):
    """One column of some records, with what the data states of it."""

    name: str
    examples: Sequence[Any] = ()  # its first values
    holds: Literal["values", "images", "anything", "nothing usable"] = "values"  # "anything" only if it is named
    class_names: Sequence[str] | None = None  # which its numbers count, as a ClassLabel's do
    all_values: Sequence[str] | None = None  # where it can have only these, as with class folders
    is_label: bool = False  # by the format's own convention
    kind: Kind | None = None  # where the format fixes it
    is_member: bool = False  # each value is a file beside the image's, as in a tar
    categories: Sequence[str] | None = None  # all the texts that its type allows, in order, as a Categorical's

    def named_categories(self, class_map: object) -> Sequence[str] | None:
        """Its categories as classes. They are none if the user has a numbering, or if they are digits."""
        return self.categories if class_map is None and not all(map(is_numeral, self.categories or ())) else None


class Columns(NamedTuple):
    """The fields in use, by their places."""

    image: int
    labels: Sequence[int] = ()
    split: int | None = None
    id: int | None = None


class Records(ABC):
    """Rows whose image column names files."""

    path: str  # of the table, the list, the folder or the first file, as it is shown
    fields: Sequence[Field]

    # How the values are written
    is_typed = True  # False in a text table, where `3` may be a number or a name
    has_header = True  # False where the fields are only numbered
    are_settled = True  # False where a row may have other values each time that it is read
    is_in_memory = False  # True for what was given in Python

    # What the data states, so that it need not be guessed
    has_labels = True
    has_stated_labels = False  # True where the format says which fields are the image and the label
    stated_columns: Columns | None = None  # where no field at all is left to choose
    stated_kind: str | None = None  # of the annotations, where `source` reads them itself
    offered_kind: str | None = None  # that a layout's files hold. Masks may be drawn from instances
    names_own_classes = True  # False where a field's `class_names` are the user's word
    has_all_classes = False  # True where no other split need be asked for them
    classes: ClassMap | None = None  # of the annotations
    renumbering: Mapping[Any, int | None] | None = None  # as in Stored
    ids: Sequence[Any] | None = None  # where the images go by other names than their files'

    # What discovery notes when it has found them
    is_the_split = False  # True where these rows were chosen for the split that was asked for
    is_table = False  # True for one file that can be given as `labels`, whose twins may be the other splits
    folders: Sequence[str] = ()  # that the rows' paths may start from, before the root
    image_folder: str | None = None  # whose images are the split, where no table or list chooses among them
    arguments: Mapping[str, Any] = MappingProxyType({})  # by which `create_dataset` finds these again

    @abstractmethod
    def chunks(self, places: Sequence[int]) -> Iterator[Sequence[list[Any]]]:
        """Some rows at a time: a list of their values for each of these fields."""

    @abstractmethod
    def locate(self, row: int) -> str:
        """Where a person can find the row."""

    def locate_sample(self, images: Source, index: int) -> str:
        """Names a sample's annotations. Unlike `locate`, it must be quick."""
        return f"{self.path} (for {images.ids(np.array([index]))[0]})"

    def refuse_useless(self, options: SourceOptions) -> None:
        """Stops for an option that would have no effect."""
        about_labels = ("class_map", "label_type") if options.is_labelled else ()
        if options.is_labelled:
            kind = "a table or a container"
        else:
            kind = "images without labels"
        about_rows = ("labels", "image_column", "label_column", "split_column", "drop_duplicates")
        options.allow_only(kind, *about_rows, *about_labels)

    def use(self, columns: Columns) -> None:  # noqa: B027
        """Told before any row is asked for, so that one pass can gather all that is needed."""

    def cells(self, places: Sequence[int]) -> Cells:
        """Every row's value of a field, or its tuple of values of several."""
        cells = CellsBuilder()
        for chunk in self.chunks(places):
            cells.add_columns(chunk)
        return cells.done()


class Labels(NamedTuple):
    """How the label fields are read, and their cells unless those are left for later."""

    reader: LabelReader
    cells: Cells | None


class ImageRecords(Records):
    """Rows that may hold their images, and so can be read as a Source."""

    def known_labels(self, columns: Columns) -> list[Any] | None:
        """Some of the labels, where reading all would cost a pass over the data. None if it would not."""
        return None

    @abstractmethod
    def source(self, columns: Columns, labels: Labels | None, rows: np.ndarray | None) -> Source:
        """Of these rows, or of all."""

    def files_in(self, place: int, rows: np.ndarray | None) -> Source:
        """For the same samples as `source`, another field of files in place of the image."""
        raise ConfigError(f"{self.path} has no files in {self.fields[place].name!r}. Name another label_column.")


class FileSet(NamedTuple):
    """Some files of one container format."""

    files: Files  # the folder that the names start from
    names: list[str]
    is_spelt_out: bool  # whether the user gave a file's name or a pattern
    counts: Mapping[str, int]  # each file's samples, where the data states them


class Format(NamedTuple):
    """What a module in `formats/` calls FORMAT. It has `open_table`, `open_files` or both."""

    name: str  # as `format` takes it
    suffix: re.Pattern[str]  # of its files
    # Opens the file that was given as `labels`. It may lie in an archive, so read it with `request.disk.open`.
    open_table: Callable[[str, Request], Records] | None = None
    open_files: Callable[[FileSet, Request], Records] | None = None  # opens the files that discovery took for a split
    # Looks into one local file of a set, where its name leaves the format open.
    recognises: Callable[[str, FileSet, Request], bool] = lambda path, found, request: True
    companion: str = ""  # a file also counts, whatever its name, if it has a twin that ends in this
    has_info: bool = False  # whether timm's `_info.json` may list the files
