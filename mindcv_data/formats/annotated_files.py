"""What the formats share whose images are loose files, with the annotations in other files."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..columns.class_map import ClassMap
from ..columns.digests import digest
from ..columns.object_reading import ObjectFormat
from ..columns.object_table import ObjectTable, RawObjects
from ..columns.schema import IMAGE, LABEL
from ..files.indexes import kept_index
from ..files.text import as_text, numbered_lines, wrong_encoding
from ..sources.base import Source
from ..sources.named_files import NamedFiles
from .file_names import stem_hashes
from .records import Columns, Field, ImageRecords, Labels
from .request import Request

_FEWEST_CACHED_FILES = 1000


class StatedObjects(NamedTuple):
    """Each row's objects, with their classes as they are stored."""

    table: ObjectTable  # it may list classes that only other splits have
    format: ObjectFormat
    class_names: Sequence[str] | None = None  # which the stored numbers count
    is_typed: bool = True
    class_map: ClassMap | None = None  # for stored names, or a count, that the data states
    without_image: Sequence[str] = ()  # annotation files that belong to no image


class Part(NamedTuple):
    """Some of a split's images: all in a folder, or those that a list names."""

    images: str
    listed: str | None = None
    partners: str | None = None  # the folder of their annotations, where that does not follow from each image's path
    keeps_order: bool = False  # whether the list only chooses among the folder's images


class FileList(NamedTuple):
    """A split's images, and the file that goes with each."""

    folder: str
    images: Sequence[str]  # by their paths from the folder
    partners: Sequence[str | None]  # by their whole paths; None for an image without objects
    others: Sequence[str] = ()  # annotation files of other splits, or of no image


class AnnotatedFiles(ImageRecords):
    """A row for each image. `list_files` is called only when they are needed, since a split may only be consulted."""

    is_the_split = True
    has_all_classes = True
    has_stated_labels = True
    stated_columns = Columns(0)
    fields: Sequence[Field] = (Field(IMAGE, holds="images"), Field(LABEL, is_member=True))

    def __init__(
        self, request: Request, parts: Sequence[Part], list_files: Callable[[], FileList], classes: ClassMap | None
    ) -> None:
        self.path = " and ".join(part.listed or part.images for part in parts)
        self.image_folder = parts[0].images if len(parts) == 1 and not parts[0].listed else None
        self.request = request
        self.classes = classes
        self._lists = [part.listed for part in parts]
        self._list_files = list_files

    @functools.cached_property
    def files(self) -> FileList:
        return self._list_files()

    def source(self, columns: Columns, labels: Labels | None, rows: np.ndarray | None) -> Source:
        return NamedFiles.in_folder(self.request.disk, self.files.folder, self.files.images)

    def files_in(self, place: int, rows: np.ndarray | None) -> Source:
        return NamedFiles.in_folder(self.request.disk, "/", list(filter(None, self.files.partners)))

    def name_hashes(self) -> np.ndarray:
        """The `stem_hashes` of all images that may be the split's."""
        if None in self._lists:
            return stem_hashes(list(self.files.images))
        lines = [line for path in filter(None, self._lists) for _, line in read_lines(self.request, path)]
        return stem_hashes([*lines, *(line.split()[0] for line in lines if " " in line or "\t" in line)])

    def stated_classes(self) -> tuple[ClassMap | None, Mapping[str, int] | None]:
        """The classes, and by name any ids that the format gives them, without reading the annotations."""
        return self.classes, None

    def objects(self) -> StatedObjects:
        raise NotImplementedError

    def chunks(self, places: Sequence[int]) -> Iterator[Sequence[list[Any]]]:
        raise NotImplementedError

    def locate(self, row: int) -> str:
        return self.files.partners[row] or "the labels"

    def locate_sample(self, images: Source, index: int) -> str:
        return self.locate(index)

    def objects_in_all_splits(self, read: Callable[[str], RawObjects], how: object) -> ObjectTable:
        """The split's objects, from a file for each image. The table has the classes of the `others` too."""
        paths = sorted({*filter(None, self.files.partners), *self.files.others})
        numbers = {path: number for number, path in enumerate(paths)}
        table = self.read_objects(paths, read, how)
        return table.of_images(np.array([numbers[str(path)] for path in self.files.partners]))

    def read_objects(self, paths: Sequence[str | None], read: Callable[[str], RawObjects], how: object) -> ObjectTable:
        """Reads a file for each image. Many files are read once, and then come from the cache."""
        request = self.request

        def read_all() -> ObjectTable:
            return ObjectTable.of((read(path) if path else RawObjects() for path in paths), lambda at: str(paths[at]))

        if len(paths) < _FEWEST_CACHED_FILES:
            return read_all()
        key = "objects 2", digest(ascii(paths).encode()), how, request.options.encoding
        state = digest(ascii([path and request.disk.stamp(path) for path in paths]).encode())
        title = f"the objects in {request.root}"
        return ObjectTable.from_parts(
            kept_index(request.options.cache_folder, key, state, lambda: read_all().as_parts(), title)
        )


def read_lines(request: Request, path: str) -> list[tuple[int, str]]:
    """For small files that are read once, of which there may be one for each image."""
    with as_text(request.disk.open(path), path, request.options.encoding) as text:
        lines = list(numbered_lines(text))
    if any("\0" in line for _, line in lines):
        raise wrong_encoding(path, request.options.encoding)
    return lines
