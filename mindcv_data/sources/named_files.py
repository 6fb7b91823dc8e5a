"""A Source over records whose image column names files, as a table's does."""

import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from ..base.errors import ConfigError, DatasetNotFoundError, listing
from ..columns.class_map import nfc
from ..columns.digests import digest
from ..columns.labels.cells import Cells, CellsBuilder
from ..columns.labels.reader import AskOtherSplits
from ..columns.multi_hot import MultiHot, Values
from ..columns.schema import LABEL, Sample
from ..files.local import LocalFiles
from ..files.texts import CHUNK, SEPARATOR, Texts
from .base import Fingerprint, Source, Storage, sampled_images
from .columns import bare
from .labelling import label_choice, label_reader
from .matching import MISSING, Matches, Wanted, match_files, stem_hashes, tidy_path
from .records import Columns, Records
from .request import Request
from .side_columns import SideColumns
from .splits.folders import locate_split
from .splits.names import split_in_name, split_kind
from .splits.rows import SplitColumn
from .splits.tables import is_own_table, named_for, no_split, rows_by_column
from .targets import Targets


class NamedFiles(Source):
    """The files that some rows name, in the rows' order."""

    def __init__(self, files: LocalFiles, matches: Matches, targets: Targets, choices: Sequence[str]) -> None:
        self.targets = targets
        self._files = files
        self._base = os.path.join(matches.base, "")
        self._names = matches.names
        self._found = matches.found
        self._choices = choices

    @property
    def storage(self) -> Storage:
        return Storage(file_numbers=lambda: self._found)

    def __len__(self) -> int:
        return len(self._found)

    def read(self, indices: Sequence[int]) -> list[Sample]:
        return self.targets.samples(indices, self._files.read_many(self._paths(indices)))

    def ids(self, indices: np.ndarray) -> list[str]:
        return [self._names[number] for number in self._found[indices].tolist()]

    def locate(self, index: int) -> str:
        name = self._names[self._found.item(index)]
        if name[0] in "./":
            return os.path.normpath(os.path.join(self._base, name))
        return self._base + name

    def _paths(self, indices: Sequence[int]) -> list[str]:
        return list(map(self.locate, indices))

    def fingerprint(self) -> Fingerprint:
        """Of every file's own name and its label, and of a few files' bytes. Folders may differ between machines."""
        chunks = (os.fsencode(nfc(joined)).split(SEPARATOR.encode()) for joined in self._names.joined)
        names = (name.rpartition(b"/")[2] for chunk in chunks for name in chunk)
        hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, names), "<u8", len(self._names))
        labels = self.targets.values(LABEL) if self.targets.label else b""
        return Fingerprint(
            digest(hashes[self._found], "".join(sampled_images(self)).encode(), labels), "", self._choices
        )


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


class NamedFilesOpener:
    """Finds the rows of a split and their files.

    A split is the rows that a column gives it, a table that is named for it, or the rows whose files are in its
    folder. A table with none of these is the training split.
    """

    def __init__(self, records: Records, columns: Columns, request: Request, tops: Sequence[str]) -> None:
        """`tops` are the folders that a path may start from."""
        self._records = records
        self._columns = columns
        self._request = request
        self._tops = tops
        self._choices = list(records.choices)
        self._cells = read_cells(records, columns)

    def open_once_each(self) -> tuple[NamedFiles, np.ndarray, np.ndarray]:
        """The split's files without labels, each once. Then the split's rows, and the sample of each."""
        rows, matches = self._rows_and_files()
        _, firsts, files = np.unique(matches.found, return_index=True, return_inverse=True)
        kept = np.sort(firsts)
        targets = Targets(side_columns=SideColumns(self._records, self._columns, rows[kept]))
        source = NamedFiles(self._request.disk, matches._replace(found=matches.found[kept]), targets, self._choices)
        return source, rows, np.searchsorted(kept, firsts[files]).ravel()

    def open_rows(self, rows: np.ndarray) -> NamedFiles:
        """The file of each of these rows, without labels."""
        return NamedFiles(self._request.disk, self._match(rows, self._request.split, None), Targets(), ())

    def open(self, ask_other_splits: AskOtherSplits) -> NamedFiles:
        rows, matches = self._rows_and_files()
        labels = None
        reader = None
        if cells := self._cells.labels:
            values = cells.values
            count = len(cells.codes)
            reader = label_reader(self._records, self._columns, self._request, values, count, ask_other_splits)
            labels = reader.read_all(cells, rows, self._records.locate)
            self._choices.append(label_choice(self._records, self._columns, reader))
        kept, labels = self._settle_repeats(rows, matches, labels)
        side_columns = SideColumns(self._records, self._columns, rows[kept])
        targets = Targets(side_columns=side_columns)
        if reader and labels is not None:
            targets = Targets(
                {LABEL: reader.kind}, {LABEL: labels}, class_map=reader.class_map, side_columns=side_columns
            )
        return NamedFiles(self._request.disk, matches._replace(found=matches.found[kept]), targets, self._choices)

    # The rows of the split

    def _rows_and_files(self) -> tuple[np.ndarray, Matches]:
        records = self._records
        request = self._request
        split = self._request.split
        column = self._cells.split
        mask = rows_by_column(records, request, column)
        if mask is None:
            rows = np.arange(len(self._cells.paths), dtype=np.int32)
        else:
            rows = np.flatnonzero(mask)
        if column and mask is not None:
            self._choices += (
                [] if mask.all() else [f"{column.name!r} gives the split; split_column=False reads all rows"]
            )
            matches = self._match(rows, split, named_for(records.path))
            self._refuse_leaks(column, rows, matches)
            return rows, matches
        if is_own_table(records, request):
            return rows, self._match(rows, split, named_for(records.path))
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
        if not folder and not inside.all():
            self._choices.append("files in other splits' folders are left out; split='' reads all rows")
        return rows[inside], matches._replace(found=matches.found[inside])

    # Their files

    def _wanted(self, rows: np.ndarray) -> Wanted:
        mask = np.zeros(len(self._cells.paths), bool)
        mask[rows] = True
        wanted = Wanted()
        for start, chunk in zip(itertools.count(0, CHUNK), self._cells.paths.chunks()):
            wanted.add(list(itertools.compress(chunk, mask[start : start + CHUNK].tolist())))
        return wanted

    def _search(self, rows: np.ndarray, split: str, named: str | None) -> Matches:
        folder = None
        if split:
            folder = locate_split(self._request.disk, self._request.root, split)
        near = [folder] if folder else []
        return match_files(self._request.disk, self._wanted(rows), near, self._tops, split_kind(split) or named)

    def _match(self, rows: np.ndarray, split: str, named: str | None) -> Matches:
        return self._require_files(rows, self._search(rows, split, named))

    def _require_files(self, rows: np.ndarray, matches: Matches) -> Matches:
        wrong = np.flatnonzero(matches.found < 0)
        if not len(wrong):
            return matches
        row = int(rows[wrong[0]])
        where = self._records.locate(row)
        cell = self._cells.paths[row]
        alike = sorted(matches.alike(tidy_path(cell))) if cell else []
        if matches.found[wrong[0]] != MISSING:
            raise ConfigError(f"{where}: {cell!r} may be {listing(alike, 4)} in {matches.base}. Write its whole path.")
        count = ""
        if len(wrong) > 1:
            count = f" ({len(wrong):,} of {len(rows):,} rows lack theirs)"
        if len(wrong) == len(rows):
            advice = "Check the root and image_column."
        else:
            advice = "Restore it, or remove the row."
        if alike:
            advice = f"If it means {alike[0]!r}, write that."
        raise DatasetNotFoundError(f"{where}: there is no file {cell!r} in {matches.base}{count}. {advice}")

    def _refuse_leaks(self, column: SplitColumn, rows: np.ndarray, matches: Matches) -> None:
        """One file may not be both trained on and held out. Equal names in the splits' own folders are two files."""
        kinds = column.kinds()
        if kinds[rows[0]] < 0:
            return
        stems = np.concatenate([stem_hashes(chunk) for chunk in self._cells.paths.chunks()])
        suspects = np.flatnonzero((kinds == 1 - kinds[rows[0]]) & np.isin(stems, stems[rows]))
        if not len(suspects):
            return
        own_rows = {matches.path(place): row for place, row in enumerate(rows.tolist())}
        for word, others in column.by_word(suspects).items():
            try:
                theirs = self._search(others, word, None)
            except DatasetNotFoundError:
                continue  # which opening that split will say
            for place in np.flatnonzero(theirs.found >= 0).tolist():
                if (path := theirs.path(place)) in own_rows:
                    first, second = sorted([own_rows[path], int(others[place])])
                    raise ConfigError(
                        f"{self._records.locate(first)} and {self._records.locate(second)} put {path} in two splits, "
                        "so it would be both trained on and evaluated. Keep one of the rows."
                    )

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
            self._choices.append("a repeated row counts each time; drop_duplicates=True counts it once")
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
    """By the folder under the root, such as `seg_test`. One that mentions no split is for training."""
    folder, slash, _ = path.removeprefix(root).partition("/")
    return ((split_in_name(folder) if slash else None) or "train") == kind
