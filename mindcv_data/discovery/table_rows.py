"""Which rows of a table are a split, and which files they name."""

import copy
import functools
import itertools
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..base import checks
from ..base.errors import ConfigError, DatasetNotFoundError, listing
from ..base.split_names import split_in_name, split_kind
from ..columns.labels.cells import Cells, CellsBuilder
from ..columns.multi_hot import MultiHot, Values
from ..columns.schema import LABEL
from ..files.texts import CHUNK, SEPARATOR, Texts
from ..formats.column_names import bare
from ..formats.file_names import stem_hashes, tidy_path
from ..formats.records import Columns, Labels, Records
from ..formats.request import Request
from ..formats.side_columns import SideColumns
from ..sources.named_files import NamedFiles
from ..sources.targets import Targets
from .columns import PIXELS_IN_CELLS
from .matching import MISSING, Matches, Wanted, match_files
from .splits.folders import locate_split
from .splits.rows import SplitColumn
from .splits.tables import is_own_table, named_for, no_split, rows_by_column

_LONGEST_NAME = 255


class TableCells(NamedTuple):
    """The columns in use, from one pass over all the rows."""

    paths: Texts
    labels: Cells | None
    split: SplitColumn | None


def read_cells(records: Records, columns: Columns) -> TableCells:
    labels = CellsBuilder()
    splits = CellsBuilder()
    places = [columns.image, *columns.labels, *([] if columns.split is None else [columns.split])]
    count = len(columns.labels)
    has_boxes = count == 1 and bare(records.fields[columns.labels[0]].name) == "predictionstring"

    def paths_of_each_chunk() -> Iterator[list[str]]:
        for chunk in records.chunks(places):
            if has_boxes:  # ImageNet's: a class and a box, for each box
                labels.add([str(text).strip().partition(" ")[0] for text in chunk[1]])
            elif count:
                labels.add_columns(chunk[1 : 1 + count])
            if columns.split is not None:
                splits.add(chunk[-1])
            yield list(map(_as_path, chunk[0])) if records.is_typed else list(map(str.strip, chunk[0]))

    paths = Texts(itertools.chain.from_iterable(paths_of_each_chunk()))
    if not len(paths):
        raise ConfigError(f"{records.path} has no rows. Give a row for each image.")
    if columns.split is None:
        split = None
    else:
        split = SplitColumn(records.fields[columns.split].name, splits.done())
    return TableCells(paths, labels.done() if count else None, split)


def _as_path(value: object) -> str:
    if isinstance(value, float) and value.is_integer():  # as a spreadsheet holds an id
        value = int(value)
    if value is None:
        return ""
    return str(value).strip().replace(SEPARATOR, "\\0")


class TableRows:
    """Finds the rows of a split and their files.

    A split is the rows that a column gives it, a table that is named for it, or the rows whose files are in its
    folder. A table with none of these is the training split.
    """

    def __init__(self, records: Records, columns: Columns, request: Request) -> None:
        if request.files.is_remote:
            raise ConfigError(
                f"{records.path} holds only the images' paths, which are read from a disk alone. Copy it."
            )
        tops = [*records.folders, request.root, *([] if records.has_all_classes else [os.path.dirname(records.path)])]
        # The folders at which the paths may start.
        self._tops = [top for top in dict.fromkeys(tops) if top and request.disk.is_folder(top)]
        self._records = records
        self._columns = columns
        self._request = request._replace(root=self._tops[0])
        self.cells = read_cells(records, columns)

    def for_split(self, split: str) -> "TableRows":
        """Another split of the same table, which is not read again."""
        other = copy.copy(self)
        other._request = self._request._replace(split=split)
        return other

    def name_hashes(self) -> np.ndarray:
        """The `stem_hashes` of all rows that may be the split's."""
        hashes = np.concatenate([stem_hashes(chunk) for chunk in self.cells.paths.chunks()])
        mask = rows_by_column(self._records, self._request, self.cells.split)
        return hashes if mask is None else hashes[mask]

    def open_once_each(self) -> tuple[NamedFiles, np.ndarray, np.ndarray]:
        """The split's files without labels, each once. Then the split's rows, and the sample of each."""
        rows, matches = self._rows_and_files()
        _, firsts, files = np.unique(matches.found, return_index=True, return_inverse=True)
        kept = np.sort(firsts)
        return self._files(rows, matches, kept), rows, np.searchsorted(kept, firsts[files]).ravel()

    def open_rows(self, rows: np.ndarray) -> NamedFiles:
        """The file of each of these rows, without labels."""
        return NamedFiles(self._request.disk, *self._match(rows, None))

    def open(self, labels: Labels | None) -> tuple[NamedFiles, np.ndarray]:
        """The split's samples, and the row of each."""
        rows, matches = self._rows_and_files()
        values = labels.reader.read_all(labels.cells, rows, self._records.locate) if labels and labels.cells else None
        kept, values = self._settle_repeats(rows, matches, values)
        source = self._files(rows, matches, kept)
        if labels and values is not None:
            source.targets = Targets(
                {LABEL: labels.reader.kind},
                {LABEL: values},
                class_map=labels.reader.class_map,
                side_columns=source.targets.side_columns,
            )
        return source, rows[kept]

    def _files(self, rows: np.ndarray, matches: Matches, kept: np.ndarray) -> NamedFiles:
        files = NamedFiles(self._request.disk, matches.base, matches.names, matches.found[kept])
        files.targets = Targets(side_columns=SideColumns(self._records, self._columns, rows[kept]))
        return files

    # The rows of the split

    def _rows_and_files(self) -> tuple[np.ndarray, Matches]:
        mask = rows_by_column(self._records, self._request, self.cells.split)
        rows = np.arange(len(self.cells.paths), dtype=np.int32) if mask is None else np.flatnonzero(mask)
        if mask is not None or is_own_table(self._records, self._request):
            return rows, self._match(rows, named_for(self._records.path))
        return self._rows_by_folder(rows)

    def _rows_by_folder(self, rows: np.ndarray) -> tuple[np.ndarray, Matches]:
        disk = self._request.disk
        root = self._request.root
        split = self._request.split
        kind = split_kind(split)
        folder = locate_split(disk, root, split)
        # Ids often repeat between folders, and then an undivided table means the training images.
        near = [path for path in (locate_split(disk, root, "train"), folder) if path]
        matches = self._require_files(rows, match_files(disk, self._wanted(rows), near, self._tops, None))
        if folder:
            inside = matches.are_under(lambda path: path.startswith(os.path.join(folder, "")))
        else:
            inside = matches.are_under(functools.partial(_is_in_folder_for, kind, os.path.join(root, "")))
        if not inside.any():
            if kind != "train":
                if folder:
                    where = f"none of its files is in {folder}"
                else:
                    where = "the root has no such folder"
                raise no_split(self._records, split, f"it has no column of splits, and {where}")
            return rows, matches
        return rows[inside], matches._replace(found=matches.found[inside])

    # Their files

    def _wanted(self, rows: np.ndarray) -> Wanted:
        mask = np.zeros(len(self.cells.paths), bool)
        mask[rows] = True
        wanted = Wanted()
        for start, chunk in zip(itertools.count(0, CHUNK), self.cells.paths.chunks()):
            wanted.add(list(itertools.compress(chunk, mask[start : start + CHUNK].tolist())))
        return wanted

    def _match(self, rows: np.ndarray, named: str | None) -> Matches:
        split = self._request.split
        folder = locate_split(self._request.disk, self._request.root, split) if split else None
        near = [folder] if folder else []
        matches = match_files(self._request.disk, self._wanted(rows), near, self._tops, split_kind(split) or named)
        return self._require_files(rows, matches)

    def _require_files(self, rows: np.ndarray, matches: Matches) -> Matches:
        wrong = np.flatnonzero(matches.found < 0)
        if not len(wrong):
            return matches
        row = int(rows[wrong[0]])
        where = self._records.locate(row)
        cell = self.cells.paths[row]
        alike = sorted(matches.alike(tidy_path(cell))) if cell else []
        if matches.found[wrong[0]] != MISSING:
            raise ConfigError(
                f"{where}: {checks.brief(cell)} may be {listing(alike, 4)} in {matches.base}. Write its whole path."
            )
        count = ""
        if len(wrong) > 1:
            count = f" ({len(wrong):,} of {len(rows):,} rows lack theirs)"
        if len(wrong) == len(rows):
            advice = f"Check the root and image_column. {PIXELS_IN_CELLS if len(cell) > _LONGEST_NAME else ''}".strip()
        else:
            advice = "Restore it, or remove the row."
        if alike:
            advice = f"If it means {alike[0]!r}, write that."
        raise DatasetNotFoundError(f"{where}: there is no file {checks.brief(cell)} in {matches.base}{count}. {advice}")

    # Rows that name one file

    def _settle_repeats(
        self, rows: np.ndarray, matches: Matches, labels: Values | None
    ) -> tuple[np.ndarray, Values | None]:
        """Which rows stay, and their labels. Equal rows oversample; rows that differ list an image's labels."""
        places = np.arange(len(rows), dtype=np.int32)
        first_of_file = np.full(len(matches.names), len(rows), np.int32)
        np.minimum.at(first_of_file, matches.found, places)
        firsts = first_of_file[matches.found]
        repeats = np.flatnonzero(firsts != places)
        if not len(repeats):
            return places, labels
        if labels is None:
            conflict = None
        else:
            conflict = _first_conflict(labels, repeats, firsts)
        kept = np.flatnonzero(firsts == places)
        if conflict is not None and isinstance(labels, MultiHot) and self._request.options.label_type:
            return kept, labels.merged(np.searchsorted(kept, firsts))
        if conflict is not None:
            raise ConfigError(
                f"{self._records.locate(int(rows[conflict]))}: {matches.names[matches.found[conflict]]} has another "
                f"label in {self._records.locate(int(rows[firsts[conflict]]))}. Keep one row, or pass "
                "label_type='multilabel' if an image has a row for each of its labels, or 'boxes' for each object."
            )
        if not self._request.options.drop_duplicates:
            return places, labels
        if isinstance(labels, MultiHot):
            return kept, labels.taken(kept)
        return kept, None if labels is None else labels[kept]


def _first_conflict(labels: Values, repeats: np.ndarray, firsts: np.ndarray) -> int | None:
    for start in range(0, len(repeats), CHUNK):
        later = repeats[start : start + CHUNK]
        differs = (labels[later] != labels[firsts[later]]).reshape(len(later), -1).any(axis=1)
        if differs.any():
            return int(later[differs][0])
    return None


def _is_in_folder_for(kind: str | None, root: str, path: str) -> bool:
    """Judges by the folder under the root, such as `seg_test`. One that mentions no split is for training."""
    folder, slash, _ = path.removeprefix(root).partition("/")
    return ((split_in_name(folder) if slash else None) or "train") == kind
