"""The rows of a table that belong to a split, as a Source."""

import array
import itertools
import operator
import os
import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from ...errors import DatasetNotFoundError, DataWarning, MissingSplitError, listing, printable
from ...names import split_in_name, split_kind, split_spellings
from ..base import Source, digest
from ..classes import ClassMap, composed
from ..doubts import doubt_about_spelling
from ..layout import class_places, locate_split, train_beside
from ..request import Request, SourceOptions, SplitTable
from ..schema import IMAGE, IMAGE_COLUMN, LABEL, Sample, Values
from ..texts import CHUNK, SEPARATOR, Texts
from ..tree import Tree
from .columns import Columns, SideColumns, choose_columns
from .matching import MISSING, Matches, Wanted, match_files, tidy_path
from .names import bare
from .table import Table, open_table
from .targets import JOINER, Targets


class TableSource(Source):
    """In the table's order."""

    def __init__(self, tree: Tree, files: Matches, targets: Targets, labels: Values, side: SideColumns) -> None:
        self._tree, self._labels, self.side_columns = tree, labels, side
        self._base, self._names, self._found = os.path.join(files.base, ""), files.names, files.found
        self.schema, self.class_map = (IMAGE_COLUMN, targets.column), targets.class_map
        self.class_names = targets.class_map.names() if targets.class_map else None

    def __len__(self) -> int:
        return len(self._found)

    def locate(self, index: int) -> str:
        name = self._names[self._found.item(index)]
        return os.path.normpath(os.path.join(self._base, name)) if name[0] in "./" else self._base + name

    def ids(self, indices: np.ndarray) -> list[str]:
        return list(map(self._names.__getitem__, self._found[indices].tolist()))

    def read(self, index: int) -> Sample:
        return {IMAGE: self._tree.read(self.locate(index)), LABEL: self._labels[index]}

    def files(self, indices: list[int]) -> list[str] | None:
        return list(map(self.locate, indices)) if self._tree.is_disk_alone else None

    def column(self, name: str) -> Values:
        return self._labels

    def fingerprint(self) -> str:
        """Of every file's own name and its label, and of a few files' bytes. Folders may differ between machines."""
        chunks = (os.fsencode(composed(joined)).split(SEPARATOR.encode()) for joined in self._names.joined)
        names = (name.rpartition(b"/")[2] for chunk in chunks for name in chunk)
        hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, names), "<u8", len(self._names))
        return digest(hashes[self._found], "".join(self.sampled_contents()).encode(), self._labels)


class _Rows(NamedTuple):
    lines: np.ndarray
    labels: Texts
    kept: np.ndarray  # true for the rows of the split
    wanted: Wanted  # of those rows
    splits: set[str]


def _read_rows(table: Table, columns: Columns, split: str) -> _Rows:
    lines, labels, wanted = array.array("i"), Texts(), Wanted()
    kept: list[np.ndarray] = []
    splits: set[str] = set()
    spellings, split_place = {word.lower() for word in split_spellings(split)}, columns.split if split else None
    places = [columns.image, *columns.labels, *([] if split_place is None else [split_place])]
    rows, pick = table.rows(), operator.itemgetter(*places)
    while True:
        picked: list[str] = []  # flat: keeping the rows' own lists makes the garbage collector double the time
        for line, row in itertools.islice(rows, CHUNK):
            lines.append(line)
            picked += pick(row)
        if not picked:
            return _Rows(np.asarray(lines), labels, np.concatenate(kept), wanted, splits)
        paths, *cells = (list(map(str.strip, picked[start :: len(places)])) for start in range(len(places)))
        kept.append(np.ones(len(paths), bool))
        if split_place is not None:
            words = list(map(str.lower, cells.pop()))
            splits.update(words if len(splits) < CHUNK else ())
            kept[-1][:] = list(map(spellings.__contains__, words))
            paths = list(itertools.compress(paths, kept[-1].tolist()))
        wanted.add(paths)
        texts = cells[0] if len(cells) == 1 else list(map(JOINER.join, zip(*cells, strict=True)))
        if bare(table.names[columns.labels[0]]) == "predictionstring":  # ImageNet's: a class and a box, for each box
            texts = [text.partition(" ")[0] for text in texts]
        labels.add_chunk(texts if "".join(texts).isascii() else list(map(composed, texts)))


def open_rows(tree: Tree, table: Table, request: Request, tops: Sequence[str]) -> TableSource:
    """A split is the rows that a column gives it, a table that is named for it, or the rows whose files are in its
    folder. A table with none of these is the training split.
    """
    _, root, split, options = request
    columns, kind = choose_columns(table, options.image_column, options.label_column), split_kind(split)
    named = _named_for(table.path)
    is_own = (
        not split or isinstance(options.labels, SplitTable) or bool(named and (named == "train") == (kind == "train"))
    )
    is_own |= bare(split) in map(bare, re.split(r"[\W_]", os.path.basename(table.path)))
    if split and named and kind and not is_own and columns.split is None:
        raise _no_split(table, split, f"it is named for {named}")
    rows = _read_rows(table, columns, split)
    if not rows.kept.any():
        if not is_own or any(map(split_kind, rows.splits)):
            column = table.names[columns.split or 0]
            raise _no_split(table, split, f"its column {column!r} has {listing(map(repr, sorted(rows.splits)))}")
        rows = _read_rows(table, columns, "")
    folder = locate_split(tree, root, split) if split else None
    by_folder = not is_own and not rows.splits
    if by_folder and kind != "train" and folder is None:
        raise _no_split(table, split, "it has no column of splits, and the root no such folder")
    # Ids often repeat between folders, and then an undivided table means the training images.
    near = [path for path in (locate_split(tree, root, "train") if by_folder else None, folder) if path]
    files = match_files(tree, rows.wanted, near, tops, None if by_folder else kind or named)
    _require_files(table, columns, rows, files)
    kept = rows.kept
    if by_folder and folder:
        inside = _are_inside(files, folder)
        if inside.any():
            kept, files = inside, files._replace(found=files.found[inside])
        elif kind != "train":
            raise _no_split(table, split, f"none of its files is in {folder}")
    rows = rows._replace(wanted=Wanted())
    targets = _settle_targets(
        tree, table, columns, rows.labels, options, folder if is_own and kind != "train" else None
    )
    labels = targets.read(kept, lambda row, message: table.fault(rows.lines[row], message))
    if (repeats := _repeats(table, rows.lines[kept], files, labels)).size:
        kept[np.flatnonzero(kept)[repeats]] = False
        files = files._replace(found=np.delete(files.found, repeats))
        labels = targets.read(kept, lambda row, message: table.fault(rows.lines[row], message))
    source = TableSource(tree, files, targets, labels, SideColumns(table, columns, kept))
    if options.class_map is None and (doubt := doubt_about_spelling(list(source.class_names or ()), table.path)):
        warnings.warn(printable(doubt), DataWarning, stacklevel=1)
    return source


def _no_split(table: Table, split: str, why: str) -> MissingSplitError:
    return MissingSplitError(
        f"no split {split!r} in {table.path}: {why}. Give that split's own table (in YAML, val_label_file or "
        "test_label_file), or pass split='' for all its rows, and carve out splits with split_dataset()."
    )


def _require_files(table: Table, columns: Columns, rows: _Rows, files: Matches) -> None:
    if not (wrong := np.flatnonzero(files.found < 0)).size:
        return
    line = int(rows.lines[rows.kept][wrong[0]])
    cell = next(row for number, row in table.rows() if number == line)[columns.image].strip()
    alike = sorted(files.alike(tidy_path(cell))) if cell else []
    if files.found[wrong[0]] != MISSING:
        raise table.fault(line, f"{cell!r} may be {listing(alike, 4)} in {files.base}. Write its whole path.")
    count = f" ({len(wrong):,} of {len(files.found):,} rows lack theirs)" if len(wrong) > 1 else ""
    advice = "Check the root and image_column." if len(wrong) == len(files.found) else "Restore it, or remove the row."
    advice = f"If it means {alike[0]!r}, write that." if alike else advice
    raise DatasetNotFoundError(f"{table.path}, line {line}: there is no file {cell!r} in {files.base}{count}. {advice}")


def _are_inside(files: Matches, folder: str) -> np.ndarray:
    base, start = os.path.join(files.base, ""), os.path.join(folder, "")
    inside = ((name if name[0] == "/" else base + name).startswith(start) for name in files.names)
    return np.fromiter(inside, bool, len(files.names))[files.found]


def _repeats(table: Table, lines: np.ndarray, files: Matches, labels: Values) -> np.ndarray:
    """The rows whose file an earlier row has. They must agree with it."""
    rows = np.arange(len(files.found), dtype=np.int32)
    firsts = np.full(len(files.names), len(rows), np.int32)
    np.minimum.at(firsts, files.found, rows)
    repeats = np.flatnonzero(firsts[files.found] != rows)
    for start in range(0, len(repeats), CHUNK):
        later = repeats[start : start + CHUNK]
        earlier = firsts[files.found[later]]
        differs = (labels[later] != labels[earlier]).reshape(len(later), -1).any(axis=1)
        if differs.any():
            row, first = later[differs][0], earlier[differs][0]
            raise table.fault(
                lines[row],
                f"{files.names[files.found[row]]} has another label on line {lines[first]}. Keep one row, with all its "
                "labels in one cell if it has several.",
            )
    if repeats.size:
        message = (
            f"{table.path} names {len(repeats):,} files again with the same label, first on line {lines[repeats[0]]}. "
            "Each is used once; remove those rows."
        )
        warnings.warn(printable(message), DataWarning, stacklevel=1)
    return repeats


def _settle_targets(
    tree: Tree, table: Table, columns: Columns, cells: Texts, options: SourceOptions, folder: str | None
) -> Targets:
    """Without a class map, the classes are those of the training split beside this one: its table, or its folders."""
    label_type, class_map = options.label_type, options.class_map
    names = [table.names[place] for place in columns.labels]
    if class_map is None and (path := _train_table(tree, table.path)):
        train = open_table(tree, path, options.image_column, options.label_column)
        used = choose_columns(train, options.image_column, options.label_column)
        used_names = [train.names[place] for place in used.labels]
        settled = Targets(_read_rows(train, used, "").labels, used_names, path, label_type, None)
        return Targets(cells, names, table.path, settled.kind, settled.class_map)
    targets = Targets(cells, names, table.path, label_type, class_map)
    if class_map is None and folder and (beside := train_beside(tree, folder)):
        shared = ClassMap.of_names(class_places(tree, beside), beside)
        return Targets(cells, names, table.path, targets.kind, shared) if targets.fits(shared) else targets
    return targets


def _named_for(path: str) -> str | None:
    return split_in_name(os.path.basename(path)) or split_kind(os.path.basename(os.path.dirname(path)))


def _train_table(tree: Tree, path: str) -> str | None:
    """`train.csv` beside `val.csv`, or `train/labels.csv` beside `val/labels.csv`."""
    if _named_for(path) not in ("val", "test"):
        return None
    above, own = os.path.split(os.path.dirname(path))
    words = re.split("([A-Za-z]+)", os.path.basename(path))
    for word in ("train", "training", "Train"):
        name = "".join(word if split_kind(old) else old for old in words)
        if tree.is_file(other := os.path.join(above, word if split_kind(own) else own, name)):
            return other
    return None
