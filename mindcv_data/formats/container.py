"""What the formats share that keep many samples in a file: WebDataset, Parquet and MindRecord.

What a file holds takes a pass over it to find out, so that is kept in the cache folder.
"""

import bisect
import contextlib
import copy
import functools
import io
import itertools
import json
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from ..base.bars import progress_bar
from ..base.errors import ConfigError, DatasetNotFoundError, DataWarning, DownloadError, printable
from ..base.threads import ordered_map
from ..files.base import File, Files, FormatError, ReadAt
from ..files.blocks import Block, Listing
from ..files.http import FetchError, retrying
from ..files.indexes import Parts, kept_index
from ..files.prefetch import RandomReader
from ..files.stores import Store
from ..files.waits import waiting_for
from ..sources.base import Source
from .records import Columns, Field, ImageRecords
from .request import Request

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_SAMPLES = 2**24  # in one file
MOST_LABEL_BYTES = 2**24
_REQUESTS_AT_ONCE = 8


class Wanted(NamedTuple):
    """The fields that a scan is for, by name."""

    image: str | None
    values: Sequence[str]
    member: str | None = None  # to be read in place of each sample's image


class Contents(NamedTuple):
    """What a scan found. Values stay JSON until they are wanted, as a million Python objects would take 100 MB."""

    samples: int
    places: np.ndarray  # where the images are, in the format's own terms
    values: Sequence[bytes]  # of each wanted field
    facts: dict[str, Any]  # must have `digest`, of some bytes; perhaps `images` and `class_names`; and the format's own
    footer: bytes = b""

    @classmethod
    def of(cls, samples: int, places: object, values: list[list[Any]], footer: bytes = b"", **facts: Any) -> "Contents":
        return cls(samples, np.array(places, np.int64), list(map(dumped, values)), facts, footer)

    def as_parts(self) -> Parts:
        np.save(places := io.BytesIO(), self.places)
        parts = {"facts": dumped([self.samples, self.facts]), "places": places.getvalue(), "footer": self.footer}
        return parts | {f"values{number}": values for number, values in enumerate(self.values)}

    @classmethod
    def from_parts(cls, parts: Parts) -> "Contents":
        samples, facts = json.loads(parts["facts"])
        places = np.load(io.BytesIO(parts["places"]), allow_pickle=False)
        values = [parts[f"values{number}"] for number in range(len(parts) - 3)]
        return cls(samples, places, values, facts, parts["footer"])


def dumped(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), default=repr).encode()


class Container(ImageRecords):
    """A split's files in one format. A subclass gives a file's fields, scans it, and lists its blocks.

    Its `source` is a ContainerSource, unless it reads in a way of its own.
    """

    kind: ClassVar[str]
    row_name: ClassVar[str] = "row"
    ids_name_images: ClassVar[bool] = True  # so that rows with one id may show one image

    def __init__(self, files: Files, names: list[str], request: Request, counts: list[int] | None = None) -> None:
        """`counts` has each file's samples, where the data states them."""
        self.files = files
        self.request = request
        self.path = files.show(names[0])
        self.stated_counts = counts
        self.described = self._each(self.describe, names, _REQUESTS_AT_ONCE, "finding files")
        if files.is_remote and not all(file.stamp for file in self.described):
            message = f"{files.show()} gives no ETag or date, so what is cached is fetched again in the next run."
            warnings.warn(printable(f"{message} Use a server that does."), DataWarning, stacklevel=1)
        self.fields = self._read_fields()
        self.wanted = Wanted(None, ())
        self._id_place: int | None = None
        self._scanned: list[Contents] = []

    # What a format supplies

    @abstractmethod
    def fields_of(self, file: File, read_at: ReadAt) -> list[Field]: ...

    @abstractmethod
    def scan(self, file: File, read_at: ReadAt, wanted: Wanted) -> Contents: ...

    @abstractmethod
    def blocks(self, file: File, samples: int, contents: Contents | None) -> Sequence[Block]:
        """A record's data is the image. There are no contents yet for a remote file whose samples are stated."""

    def companions(self, file: File) -> list[File]:
        """Other files that its contents depend on."""
        return []

    # Records

    def use(self, columns: Columns) -> None:
        image = self.fields[columns.image]
        if image.holds == "anything":
            image = image._replace(holds="images")
            self.fields = [image if place == columns.image else field for place, field in enumerate(self.fields)]
        places = [*columns.labels, columns.split, columns.id, None if image.holds == "images" else columns.image]
        names = [self.fields[place].name for place in places if place is not None]
        self.wanted = Wanted(image.name if image.holds == "images" else None, list(dict.fromkeys(names)))
        self._id_place = columns.id

    def files_in(self, place: int, rows: np.ndarray | None) -> Source:
        field = self.fields[place]
        if not field.is_member and field.holds != "images":
            return super().files_in(place, rows)
        other = copy.copy(self)
        other._scanned = []
        if field.is_member:
            other.wanted = self.wanted._replace(member=field.name)
        else:
            other.wanted = self.wanted._replace(image=field.name)
        return other.source(Columns(place, id=self._id_place), None, rows)

    def known_labels(self, columns: Columns) -> list[Any] | None:
        """The first file's, if the others need not be fetched and each label can be read alone."""
        if not (self.stated_counts and self.files.is_remote) or len(columns.labels) > 1:
            return None
        (first,) = self.scanned(1)
        labels = json.loads(self.values_in(first, columns.labels[0]))
        are_numbers = labels and all(isinstance(label, int | float) for label in labels)
        if are_numbers and self.request.options.label_type != "multilabel":
            return list(dict.fromkeys(labels))
        return None

    def chunks(self, places: Sequence[int]) -> Iterator[Sequence[list[Any]]]:
        names = [self.fields[place].name for place in places]
        wanted = self.wanted
        scanned = self.scanned()
        if not set(names) <= set(wanted.values):
            wanted = wanted._replace(values=names)
            scanned = self._scan_all(self.described, wanted)
        for contents in scanned:
            yield [json.loads(contents.values[wanted.values.index(name)]) for name in names]

    def locate(self, row: int) -> str:
        number = bisect.bisect_right(self._firsts, row) - 1
        row -= self._firsts[number]
        shown = f"{self.row_name} {row}"
        if self._id_place is not None and number < len(self._scanned):
            name = _parsed(self.values_in(self._scanned[number], self._id_place))[row]
            shown += "" if name is None else f" ({name})"
        return f"{shown} of {self.files.show(self.described[number].name)}"

    # Scanning

    def scanned(self, count: int | None = None) -> list[Contents]:
        """The contents of the first files, or of all."""
        files = self.described[len(self._scanned) : count]
        if files:
            self._scanned = self._scanned + self._scan_all(files, self.wanted)
            self._check_scanned()
        return self._scanned[:count]

    def values_in(self, contents: Contents, place: int | None) -> bytes:
        """A wanted field's JSON, or nulls for no field."""
        if place is None:
            return dumped([None] * contents.samples)
        return contents.values[self.wanted.values.index(self.fields[place].name)]

    @property
    def counts(self) -> list[int]:
        return self.stated_counts or [contents.samples for contents in self.scanned()]

    @functools.cached_property
    def _firsts(self) -> list[int]:
        return [0, *itertools.accumulate(self.counts)]

    def all_blocks(self) -> list[Block]:
        scanned = self.scanned(1 if self.stated_counts and self.files.is_remote else None)
        if not sum(self.counts):
            raise DatasetNotFoundError(f"{self.path} holds no samples. Check the root and split.")
        parts = itertools.zip_longest(self.described, self.counts, self._scanned or scanned)
        return [
            block for file, count, contents in parts for block in self.blocks(file, count, contents) if block.samples
        ]

    def contents_of(self, file: File, wanted: Wanted, read_at: ReadAt | None = None) -> Contents:
        """From the cache folder if it can be, and else from a scan."""

        def scan() -> Parts:
            work = functools.partial(self.scan, file, wanted=wanted)
            return (work(read_at) if read_at else self.with_bytes(file, work)).as_parts()

        return Contents.from_parts(self._kept(file, tuple(wanted), scan))

    def with_bytes(self, file: File, work: Callable[[ReadAt], Result]) -> Result:
        """A remote file goes through the cache, where the first epoch may still find it."""
        store = self.store([Block(0, file.name, file.size, {}, None, file.name, file=file)])
        store.require_room(0)
        return RandomReader(store).with_bytes(0, work)

    def store(self, blocks: Sequence[Block]) -> Store:
        return self.request.options.store(Listing(self.files, "", "", blocks))

    def describe(self, name: str) -> File:
        return self.ask(name, lambda: self.files.describe(name))

    def ask(self, name: str, question: Callable[[], Result]) -> Result:
        where = self.files.show(name)
        try:
            if not self.files.is_remote:
                return question()
            with waiting_for(where) as wait:
                return retrying(question, wait=wait)
        except FetchError as error:
            kind = DatasetNotFoundError if error.absent else DownloadError
            raise kind(f"cannot read {where}: {error}. Check that it is there and can be read.") from None

    def _read_fields(self) -> list[Field]:
        """Of the first file that has a sample."""

        def fields_of(file: File) -> Parts:
            return {"fields": dumped(self.with_bytes(file, functools.partial(self.fields_of, file)))}

        for file in self.described:
            with self.files.naming(file.name):
                stored = self._kept(file, "fields 2", functools.partial(fields_of, file))["fields"]
            if fields := [Field(*field) for field in json.loads(stored)]:
                return fields
        raise DatasetNotFoundError(f"{self.path} holds no samples. Check the root and split.")

    def _kept(self, file: File, what: object, build: Callable[[], Parts]) -> Parts:
        """What `build` gives, which one process of a node runs for as long as the file stays as it is."""
        files = [file, *self.companions(file)]
        if not all(one.stamp for one in files):
            return build()
        key = self.kind, self.files.show(file.name), what, self.request.options.encoding
        state = [(one.size, one.stamp) for one in files]
        title = f"the list of samples in {file.name}"
        return kept_index(self.request.options.cache_folder, key, state, build, title, background=True)

    def _scan_all(self, files: Sequence[File], wanted: Wanted) -> list[Contents]:
        def scan(file: File) -> Contents:
            with self.files.naming(file.name):
                return self.contents_of(file, wanted)

        room = (self.request.options.cache_limit or 2**62) // (2 * max(file.size for file in files) + 1)
        return self._each(scan, files, min(max(room, 1), _REQUESTS_AT_ONCE), "listing samples")

    def _check_scanned(self) -> None:
        for number, (file, contents) in enumerate(zip(self.described, self._scanned, strict=False)):
            if self.stated_counts:
                with self.files.naming(file.name):
                    check_count(contents, self.stated_counts[number])
            if contents.facts.get("class_names") != self._scanned[0].facts.get("class_names"):
                raise ConfigError(
                    f"{self.files.show(file.name)} has other class names than {self.described[0].name}. Keep the files "
                    "of one export together."
                )

    def _each(self, work: Callable[[Item], Result], items: Sequence[Item], threads: int, title: str) -> list[Result]:
        if self.files.is_remote:
            results = ordered_map(work, items, min(threads, len(items)))
        else:
            results = (work(item) for item in items)
        done = []
        with contextlib.closing(results), progress_bar(title, len(items), "file") as bar:
            for result in results:
                done.append(result)
                bar.update()
        return done


_parsed = functools.lru_cache(4)(json.loads)


def check_count(contents: Contents, stated: int) -> None:
    if contents.samples != stated:
        raise FormatError(f"it holds {contents.samples:,} samples, and the info file says {stated:,}")


def read_exactly(file: io.BufferedReader, offset: int, size: int) -> bytes:
    """Bytes that a file's own index says are there."""
    end = file.seek(0, io.SEEK_END) if size > 2**16 else None
    data = b""
    if offset >= 0 and size >= 0 and (end is None or offset + size <= end):
        file.seek(offset)
        data = file.read(size)
    if len(data) != size:
        raise FormatError(f"it is cut short, and should have {size:,} bytes at {offset:,}")
    return data
