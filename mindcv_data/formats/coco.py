"""The records of a COCO file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..columns.class_map import ClassMap, is_word, nfc
from ..columns.object_reading import ObjectFormat
from ..columns.schema import IMAGE, LABEL
from ..sources.base import Source
from ..sources.named_files import NamedFiles
from .annotated_files import AnnotatedFiles, StatedObjects
from .coco_file import Category, CocoFile, read_head, read_whole
from .records import Columns, Field, Labels
from .request import Request

FindImages = Callable[[list[str]], tuple[NamedFiles, np.ndarray]]


class CocoRecords(AnnotatedFiles):
    """`find_images` takes the listed names to the split's files, and to their places in that list."""

    is_table = True
    has_all_classes = False
    fields = (Field(IMAGE, holds="images"), Field(LABEL))

    def __init__(self, path: str, request: Request, kind: str, find_images: FindImages) -> None:
        self.path = path
        self.request = request
        self._kind = kind
        self._find_images = find_images
        self._file: CocoFile | None = None  # held only from `source` until its annotations are taken

    def source(self, columns: Columns, labels: Labels | None, rows: np.ndarray | None) -> Source:
        file = read_whole(self.request, self.path, self._kind)
        images, numbers = self._find_images(file.names)
        self._file = file.of_images(numbers) if len(numbers) < len(file.ids) else file
        self.ids = self._file.ids
        return images

    def chunks(self, places: Sequence[int]) -> Iterator[Sequence[list[Any]]]:
        yield [self._taken().captions]

    def objects(self) -> StatedObjects:
        file = self._taken()
        assert file.table
        categories = self._in_order(file.categories)
        places = {category.id: place for place, category in enumerate(categories)}
        table = replace(file.table, classes=[places[category.id] for category in file.categories])
        has_ids = all(str(category.id).isdecimal() for category in categories)
        how = ObjectFormat(
            self._kind,
            self.request.options.box_format or "xywh",
            _keypoint_names(file),
            category_ids=[int(category.id) for category in categories] if has_ids and categories else None,
            keypoints_count_pixels=True,
        )
        return StatedObjects(table, how, [str(category.name) for category in categories])

    def locate(self, row: int) -> str:
        assert self.ids
        return f"{self.path} (image {self.ids[row]})"

    def _taken(self) -> CocoFile:
        file, self._file = self._file, None
        assert file
        return file

    def _in_order(self, categories: Sequence[Category]) -> list[Category]:
        if is_word(self.request.options.class_map, "sorted"):
            return sorted(categories, key=lambda one: nfc(str(one.name)))
        return sorted(categories, key=lambda one: (int(one.id), "") if str(one.id).isdecimal() else (-1, str(one.id)))

    # For another split that consults this one

    def stated_classes(self) -> tuple[ClassMap | None, Mapping[str, int] | None]:
        categories = self._in_order(read_head(self.request, self.path)[0])
        ids = {nfc(str(one.name)): int(one.id) for one in categories if str(one.id).isdecimal()}
        return ClassMap.in_given_order([str(one.name) for one in categories], self.path), ids

    def name_hashes(self) -> np.ndarray:
        return read_head(self.request, self.path)[1]


def _keypoint_names(file: CocoFile) -> list[str] | None:
    """None where the categories name theirs differently."""
    lists = {tuple(map(str, one.keypoints)) for one in file.categories if one.keypoints}
    return list(lists.pop()) if len(lists) == 1 else None
