"""What one file holds. Finding that out takes a pass over the file, so it is kept in the cache folder."""

import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import ConfigError, listing
from ...storage.blocks import File, FormatError, ReadAt
from ..indexes import Parts, kept_index

MOST_SAMPLES = 2**24  # in one file
MOST_IMAGE_BYTES, MOST_LABEL_BYTES = 2**30, 2**24

USUAL_IMAGES = ("image", "img", "data", "x", "jpg", "png", "image_bytes")
USUAL_LABELS = ("label", "labels", "class", "cls", "target", "y", "fine_label", "class_id", "category")
USUAL_IDS = ("file_name", "filename", "path", "image_id", "id")


class Columns(NamedTuple):
    """What the user asked for."""

    image: str | None
    label: str | None
    labelled: bool


class Contents(NamedTuple):
    """Ids and labels stay JSON until they are wanted, as a million Python objects would take 100 MB."""

    places: np.ndarray  # where the images are, in the format's own terms
    ids: bytes  # null where a sample has none
    labels: bytes  # as stored
    facts: dict[str, Any]  # `samples`, `digest` (of some pixels), `class_names`, and the format's own
    footer: bytes = b""

    @classmethod
    def of(cls, places: object, ids: list[Any], labels: list[Any], footer: bytes = b"", **facts: Any) -> "Contents":
        facts = {"samples": len(ids), "class_names": None, **facts}
        return cls(np.array(places, np.int64), _dumped(ids), _dumped(labels), facts, footer)


def _dumped(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


class NoSuchColumn(ConfigError):
    """Whoever knows the file's name puts it in front."""


def choose_column(
    argument: str,
    wanted: str | None,
    usual: Sequence[str],
    usable: Iterable[str],
    present: Iterable[str],
    sure: str = "",
) -> str:
    """The column that was asked for, or one with a usual name in any case, or else `sure`."""
    by_case = {name.lower(): name for name in usable}
    found = (
        [wanted]
        if wanted in by_case.values()
        else [by_case.get(name.lower()) for name in ([wanted] if wanted else usual)]
    )
    if chosen := next(filter(None, found), None) or (not wanted and sure):
        return chosen
    unlabelled = ", or pass labels=False" if argument == "label_column" else ""
    raise NoSuchColumn(
        f"has no usable {argument}{f'={wanted!r}' if wanted else ' by a usual name'} (it has: {listing(present, 12)}). "
        f"Name one as {argument}{unlabelled}."
    )


def id_column(usable: Mapping[str, object]) -> str | None:
    return next((name for usual in USUAL_IDS for name in usable if name.lower() == usual), None)


class Window:
    """Reads inside a file's bounds, and a little ahead, so that small reads in a row cost one."""

    def __init__(self, read_at: ReadAt, size: int, least: int) -> None:
        self._read_at, self.size, self._least = read_at, size, least
        self._start, self._held = 0, b""

    def __call__(self, offset: int, size: int) -> bytes:
        at = offset - self._start
        if at < 0 or size < 0 or at + size > len(self._held):
            if offset < 0 or size < 0 or offset + size > self.size:
                raise FormatError(f"it ends after {self.size:,} bytes, and should have {size:,} at {offset:,}")
            ahead = min(max(size, self._least), self.size - offset)
            self._start, self._held, at = offset, self._read_at(offset, ahead) if size else b"", 0
        return self._held[at : at + size]


def cached(cache_folder: str, what: object, files: Sequence[File], scan: Callable[[], Contents]) -> Contents:
    """What `scan` gives, which one process of a node runs for as long as the files stay as they are."""

    def build() -> Parts:
        contents = scan()
        np.save(places := io.BytesIO(), contents.places)
        return contents._asdict() | {"places": places.getvalue(), "facts": _dumped(contents.facts)}

    if not all(file.stamp for file in files):
        return scan()
    state, title = [(file.size, file.stamp) for file in files], f"the list of samples in {files[0].name}"
    parts = kept_index(cache_folder, what, state, build, title, background=True)
    places = np.load(io.BytesIO(parts["places"]), allow_pickle=False)
    return Contents(places, parts["ids"], parts["labels"], json.loads(parts["facts"]), parts["footer"])
