"""The samples of a split's files, whichever container they are."""

import bisect
import contextlib
import functools
import itertools
import json
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from ... import checks
from ...bars import progress_bar
from ...download.http import FetchError, retrying
from ...download.waits import waiting_for
from ...errors import (
    ConfigError,
    CorruptDataError,
    DatasetNotFoundError,
    DataWarning,
    DownloadError,
    UnreadableImageError,
    listing,
    printable,
)
from ...names import CLASS_COUNTS, is_url, split_kind
from ...storage.blocks import Block, File, FormatError, Listing, ReadAt
from ...storage.locations import Location
from ...storage.prefetch import RandomReader
from ...storage.stores import LocalStore, Store
from ...threads import ordered_map
from ..base import Source, digest
from ..blocks import BlockSource
from ..request import Request
from ..schema import CLASS_COLUMN, IMAGE, IMAGE_COLUMN, LABEL, MultiHot, Sample, Values
from .contents import Columns, Contents, NoSuchColumn, cached
from .targets import Targets, is_missing, mixes_poorly

Item = TypeVar("Item")
Result = TypeVar("Result")

_REQUESTS_AT_ONCE = 8


class Record(NamedTuple):
    row: int  # in its block
    image: bytes | memoryview | None
    label: Any = None  # as stored; only where the file was not scanned beforehand


@dataclass(frozen=True, eq=False)
class _Scanned(Block):
    """A whole file, whose one record is its contents."""

    scan: Callable[[ReadAt], Contents]

    def unpack(self, read_at: ReadAt) -> Callable[[int], Contents]:
        return lambda _row: self.scan(read_at)


class Container(ABC):
    """A split's files in one format, which says how to scan a file and which blocks it has."""

    kind: ClassVar[str]
    row_name: ClassVar[str] = "row"

    def __init__(self, location: Location, names: list[str], request: Request) -> None:
        self.location, self.request, self.remote, options = location, request, is_url(request.root), request.options
        for argument in ("image_column", "label_column"):
            if not isinstance(value := getattr(options, argument), str | None):
                raise checks.refuse(argument, value, "one column's name")
        self.columns = Columns(options.image_column, options.label_column, options.labels is not False)
        self.files = self._each(self.describe, names, _REQUESTS_AT_ONCE, "finding files")
        if self.remote and not all(file.stamp for file in self.files):
            message = f"{location.show()} gives no ETag or date, so what is cached is fetched again in the next run."
            warnings.warn(printable(f"{message} Use a server that does."), DataWarning, stacklevel=1)

    @abstractmethod
    def scan(self, file: File, read_at: ReadAt) -> Contents: ...

    @abstractmethod
    def blocks(self, file: File, samples: int, contents: Contents | None) -> Sequence[Block]:
        """Their records are Records."""

    def companions(self, file: File) -> list[File]:
        """Other files that its contents depend on."""
        return []

    def ask(self, name: str, question: Callable[[], Result]) -> Result:
        where = self.location.show(name)
        try:
            if not self.remote:
                return question()
            with waiting_for(where) as wait:
                return retrying(question, wait=wait)
        except FetchError as error:
            kind = DatasetNotFoundError if error.absent else DownloadError
            raise kind(f"cannot read {where}: {error}. Check that it is there and can be read.") from None

    def describe(self, name: str) -> File:
        return self.ask(name, lambda: self.location.describe(name))

    def store(self, blocks: Sequence[Block]) -> Store:
        listed = Listing(self.location, "", "", blocks)
        return self.request.options.remote_store(listed) if self.remote else LocalStore(listed)

    def read_contents(self, file: File) -> Contents:
        """A remote file goes through the cache, where the first epoch may still find it."""
        scan = functools.partial(self.scan, file)
        store = self.store([_Scanned(1, file.name, file.size, {}, None, file.name, scan, file=file)])
        store.require_room(0)
        return RandomReader(store).read(0, 0)

    @contextlib.contextmanager
    def naming(self, name: str) -> Iterator[None]:
        try:
            yield
        except FormatError as error:
            raise CorruptDataError(f"cannot use {self.location.show(name)}: {error}. Copy or write it again.") from None
        except NoSuchColumn as error:
            raise ConfigError(f"{self.location.show(name)} {error}") from None

    def contents(self, files: Sequence[File]) -> list[Contents]:
        def one(file: File) -> Contents:
            what = self.kind, self.location.show(file.name), self.columns
            with self.naming(file.name):
                state = [file, *self.companions(file)]
                return cached(self.request.options.cache_folder, what, state, lambda: self.read_contents(file))

        room = (self.request.options.cache_limit or 2**62) // (2 * max(file.size for file in files) + 1)
        return self._each(one, files, min(max(room, 1), _REQUESTS_AT_ONCE), "listing samples")

    def _each(self, work: Callable[[Item], Result], items: Sequence[Item], threads: int, title: str) -> list[Result]:
        results = ordered_map(work, items, min(threads, len(items))) if self.remote else (work(item) for item in items)
        with contextlib.closing(results), progress_bar(title, len(items), "file") as bar:
            done = []
            for result in results:
                done.append(result)
                bar.update()
        return done


class ContainerSource(BlockSource):
    """Every file is scanned when it opens, unless they are remote, counted, and labelled with plain numbers."""

    shuffles_by_blocks = True

    def __init__(self, container: Container, counts: list[int] | None, train: Callable[[], Source | None]) -> None:
        self._container, self.location, files = container, container.location, container.files
        self._is_counted, options = counts is not None, container.request.options
        self._contents = container.contents(files[:1] if counts and container.remote else files)
        examples = json.loads(self._contents[0].labels)
        if len(self._contents) < len(files) and (
            not examples or options.label_type == "multilabel" or not all(map(_stands_alone, examples))
        ):
            self._contents = container.contents(files)
        self._counts = counts or [contents.facts["samples"] for contents in self._contents]
        self._check_files()
        self._firsts = [0, *itertools.accumulate(self._counts)]
        known = self._contents + [None] * (len(files) - len(self._contents))
        blocks = [block for parts in zip(files, self._counts, known, strict=True) for block in container.blocks(*parts)]
        if not sum(self._counts):
            raise DatasetNotFoundError(
                f"{self.location.show(files[0].name)} holds no samples. Check the root and split."
            )
        super().__init__(container.store([block for block in blocks if block.samples]))
        self.blocks = self.blocks if self.shuffles_by_blocks else None
        self._targets: Targets | None = None
        self._labels: Values | None = None
        self.schema, self.labels_need_download = (IMAGE_COLUMN,), False
        if container.columns.labelled:
            self._settle_labels(train)

    def _check_files(self) -> None:
        first = self._contents[0].facts
        for file, count, contents in zip(self._container.files, self._counts, self._contents, strict=False):
            with self._container.naming(file.name):
                check_count(contents, count)
            if contents.facts["class_names"] != first["class_names"]:
                raise ConfigError(
                    f"{self.location.show(file.name)} has other class names than {self._container.files[0].name}. "
                    "Keep the files of one export together."
                )

    def _stored_labels(self) -> list[Any]:
        values = [value for contents in self._contents for value in json.loads(contents.labels)]
        label_type = self._container.request.options.label_type
        if missing := [index for index, value in enumerate(values) if is_missing(value, label_type)]:
            raise ConfigError(
                f"{len(missing):,} of {len(values):,} samples have no label, or -1 "
                f"({listing(map(self.locate, missing[:3]))}). Pass labels=False to read the images alone, another "
                "label_column, or label_type='float' if -1 is a value."
            )
        return values

    def _settle_labels(self, train: Callable[[], Source | None]) -> None:
        request, values, place = self._container.request, self._stored_labels(), self.location.show()
        self._targets = targets = Targets(values, self._contents[0].facts["class_names"], request, place, train)
        self.schema, self.class_names = (IMAGE_COLUMN, targets.column), targets.class_names
        self.share_classes()
        self.class_map = targets.class_map or self.class_map
        labels = self._converted(targets, values)
        self.labels_need_download = len(values) < len(self)
        if not self.labels_need_download:
            self._labels = labels
        if isinstance(labels, np.ndarray) and targets.column == CLASS_COLUMN:
            self._warn_if_sorted(labels)

    def _converted(self, targets: Targets, values: list[Any]) -> Values:
        _, kind, dtype, shape = targets.column
        convert = targets.classes_of if kind == "multilabel" else targets.read
        once = functools.cache(convert) if kind == "class" else convert
        rows, faults = [], []
        for index, value in enumerate(values):
            try:
                rows.append((once if type(value) is int else convert)(value))
            except ValueError as allowed:
                faults.append((index, allowed))
        if faults:
            places = [f"{self.locate(index)} has the label {checks.brief(values[index])}" for index, _ in faults[:3]]
            more = f" and {len(faults) - 3:,} more are wrong" if len(faults) > 3 else ""
            raise CorruptDataError(f"{listing(places)}{more}: give {faults[0][1]}.")
        if kind != "multilabel":
            return np.array(rows, dtype)
        return MultiHot(np.array(list(map(len, rows))), np.array([number for row in rows for number in row]), shape[0])

    def _warn_if_sorted(self, classes: np.ndarray) -> None:
        if split_kind(self._container.request.split) in ("val", "test") or not self.blocks:
            return
        if self.labels_need_download:  # only the first file is known
            is_sorted = len(classes) >= 64 and np.count_nonzero(np.diff(classes)) < len(np.unique(classes))
            found = "the first one is" if is_sorted else ""
        else:
            poor = mixes_poorly(classes, self.blocks)
            found = f"one holds {poor[0]:.1f} classes, and a mixed one would hold {poor[1]:.1f}" if poor else ""
        if found:
            message = (
                f"the blocks of {self.location.show(self._container.files[0].name)} and its like are sorted by class "
                f"({found}), so shuffled batches will hold few classes. Mix them once with `mindcv-data pack`."
            )
            warnings.warn(printable(message), DataWarning, stacklevel=1)

    def _scan_all(self) -> None:
        if len(self._contents) < len(self._counts):
            self._contents = self._container.contents(self._container.files)
            self._check_files()

    def parse(self, number: int, record: Record, with_image: bool) -> Sample:
        row, image, label = record
        if image is None:
            raise UnreadableImageError("it holds no image")
        sample: Sample = {IMAGE: np.frombuffer(image, np.uint8)}
        if self._labels is not None:
            sample[LABEL] = self._labels[self._starts[number] + row]
        elif self._targets:
            try:
                if is_missing(label, self._container.request.options.label_type):
                    raise ValueError("a label, or pass labels=False")
                sample[LABEL] = self._targets.read(label)
            except ValueError as allowed:
                where = self.locate(self._starts[number] + row)
                raise CorruptDataError(f"{where} has the label {checks.brief(label)}: give {allowed}.") from None
        return sample

    def column(self, name: str) -> Values:
        if self._labels is None:
            assert self._targets
            self._scan_all()
            self._labels = self._converted(self._targets, self._stored_labels())
        return self._labels

    def stated_classes(self) -> int | None:
        usual = CLASS_COUNTS.get(self._container.request.name) if self.label == CLASS_COLUMN else None
        return super().stated_classes() or usual

    def locate(self, index: int) -> str:
        number = bisect.bisect_right(self._firsts, index) - 1
        row, file = index - self._firsts[number], self.location.show(self._container.files[number].name)
        name = _parsed(self._contents[number].ids)[row] if number < len(self._contents) else None
        return f"{self._container.row_name} {row}{'' if name is None else f' ({name})'} of {file}"

    @functools.cached_property
    def _ids(self) -> list[Any] | None:
        self._scan_all()
        ids = [name for contents in self._contents for name in json.loads(contents.ids)]
        return ids if set(map(type, ids)) in ({str}, {int}) else None

    def ids(self, indices: np.ndarray) -> list[str] | list[int]:
        return [self._ids[index] for index in indices.tolist()] if self._ids else indices.tolist()

    def fingerprint(self) -> str:
        """Of the blocks' sizes, and of each file's ids, labels and some of its bytes; where counted, of the first's."""
        scanned = self._contents[:1] if self._is_counted else self._contents
        parts = [
            part for contents in scanned for part in (contents.ids, contents.labels, contents.facts["digest"].encode())
        ]
        sizes = [file.size for file in self._container.files]
        numbering = self._targets and self._targets.numbering
        return digest(ascii([self.blocks, sizes, tuple(self.schema), numbering]).encode(), *parts)


_parsed = functools.lru_cache(4)(json.loads)


def _stands_alone(label: object) -> bool:
    """Whether it can be read without knowing the other labels."""
    return not isinstance(label, str | list)


def check_count(contents: Contents, stated: int) -> None:
    if contents.facts["samples"] != stated:
        raise FormatError(f"it holds {contents.facts['samples']:,} samples, and the info file says {stated:,}")
