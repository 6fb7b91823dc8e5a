"""Which files of a root are a split: by a pattern, by timm's `_info.json`, or by their names and folders."""

import fnmatch
import itertools
import os
import posixpath
import re
import warnings
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import pydantic

from ...download.extract import stays_inside
from ...download.http import FetchError, retrying
from ...download.waits import waiting_for
from ...errors import ConfigError, DatasetNotFoundError, DataWarning, MissingSplitError, listing, printable
from ...names import is_url, split_kind, split_spellings
from ...storage.blocks import FormatError
from ...storage.locations import LocalLocation, Location, remote_location
from ..request import Request
from ..scan import IMAGE_SUFFIXES, is_hidden, suffix_of
from ..shards.manifest import naming, read_if_present
from ..shards.mds import first_complaint
from .contents import MOST_SAMPLES

Kind = Literal["Parquet", "MindRecord", "WebDataset"]

_SUFFIXES: dict[Kind, re.Pattern[str]] = {
    "Parquet": re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE),
    "MindRecord": re.compile(r"\.(mindrecord|mr)(?=[-_]?(\d*|\{.*\}|\*)$)", re.IGNORECASE),
    "WebDataset": re.compile(r"\.(tar|tar\.gz|tgz)$", re.IGNORECASE),
}
_BRACES = re.compile(r"\{(?:(\d{1,9})\.\.(\d{1,9})|([^{}]*,[^{}]*))\}")
# A file's number, as in train-0007, train-00007-of-00064-<hash> or Spark's part-00007-<uuid>.
_NUMBER = re.compile(r"[-_.]?(?<!\d)(\d{1,9})(?:-of-(\d{1,9}).*|-[0-9a-f]{8}-.*|(?:[-_.]\d+)*)$")
_INFO_NAMES = ("_info.json", "info.json")
_MOST_FILES = 100_000


class _StatedSplit(pydantic.BaseModel):
    filenames: list[str]
    shard_lengths: list[Annotated[int, pydantic.Field(ge=0, le=MOST_SAMPLES)]] = []


class _Info(pydantic.BaseModel):
    splits: dict[str, _StatedSplit]


class Found(NamedTuple):
    """A root's files of one kind, before the split's are chosen."""

    kind: Kind
    location: Location
    names: list[str]
    spelt_out: Literal["root", "split", ""]  # the argument that named the files, if one did
    info: _Info | None

    def counts(self, names: list[str]) -> list[int] | None:
        """Each file's samples, where an info file states them all."""
        splits = self.info.splits.values() if self.info else ()
        stated = {name: n for split in splits for name, n in zip(split.filenames, split.shard_lengths, strict=False)}
        return [stated[name] for name in names] if stated.keys() >= set(names) else None


def find_files(request: Request) -> Iterator[Found]:
    _, root, split, options = request
    address, mark, query = root.partition("?") if is_url(root) else (root, "", "")
    pattern = re.sub(r"\|\d+$", "", split)  # timm appends the number of samples
    spelt_out: Literal["root", "split", ""] = ""
    if is_url(root) or not os.path.isdir(root):
        first = None if os.path.exists(root) else _BRACES.search(address)
        if _kind(address) or (os.path.isfile(root) and os.path.isfile(f"{root}.db")):
            address = address[: address.rindex("/", 0, first.start() if first else None) + 1]
            spelt_out, pattern = "root", root[len(address) : len(root) - len(mark + query)]
        elif not is_url(root):
            return
    if not spelt_out and _kind(pattern) and not os.path.isdir(os.path.join(root, split)):
        spelt_out = "split"
    remote = is_url(root)
    location = remote_location(address + mark + query, options.storage_options) if remote else LocalLocation(address)
    if spelt_out:
        kind = _kind(pattern) or "MindRecord"
        names = _expanded(location, pattern) if remote or not os.path.exists(location.show(pattern)) else [pattern]
        yield Found(kind, location, names, spelt_out, _read_info(location) if kind == "WebDataset" else None)
        return
    names = _candidates(location, request)
    info = _read_info(location) if remote or any(map(_SUFFIXES["WebDataset"].search, names)) else None
    if info:
        names = list({*names, *(name for stated in info.splits.values() for name in stated.filenames)})
    indexed = {name.removesuffix(".db") for name in names if name.endswith(".db")}
    kinds = {name: _kind(name) or ("MindRecord" if name in indexed else None) for name in names}
    for kind in _SUFFIXES:
        if own := sorted((name for name in names if kinds[name] == kind), key=_natural):
            yield Found(kind, location, own, "", info if kind == "WebDataset" else None)


def names_files(request: Request) -> bool:
    """Whether the root or the split is a file or a pattern, and not a folder."""
    return bool(_kind(request.root.partition("?")[0]) or _kind(request.split.partition("|")[0]))


def _kind(name: str) -> Kind | None:
    return next((kind for kind, suffix in _SUFFIXES.items() if suffix.search(name)), None)


def _natural(name: str) -> tuple[list[str], str]:
    """So that file 10 follows file 9."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)], name


def _listed(location: Location, folder: str) -> list[str]:
    """The visible files and folders, by their paths. A folder's ends with a slash."""
    try:
        with waiting_for(location.show(folder)) as wait:
            names = retrying(location.child(folder.rstrip("/")).names, wait=wait)
    except FetchError as error:
        if error.again:
            with naming(location, folder):
                raise
        return []  # many servers list nothing
    return [folder + name for name in names if name and not is_hidden(name.rstrip("/") or ".")]


def _candidates(location: Location, request: Request) -> list[str]:
    """The files in the root, in its `data` or only folder, and in the split's folder under either."""
    spellings, files = _spellings(request), []
    names = _listed(location, "")
    folders = [name for name in names if name.endswith("/")]
    inner = [name for name in folders if name == "data/" or (len(folders) == 1 and not split_kind(name[:-1]))]
    for folder in inner if request.split or inner == ["data/"] else ():
        names += _listed(location, folder)
    for name in names:
        if name.endswith("/") and name not in inner and posixpath.basename(name[:-1]).lower() in spellings:
            files += _listed(location, name)
    return [name for name in names + files if not name.endswith("/") and suffix_of(name) not in IMAGE_SUFFIXES]


def _expanded(location: Location, pattern: str) -> list[str]:
    if "*" in pattern:
        folder = pattern[: pattern.rfind("/") + 1]
        names = [name for name in fnmatch.filter(_listed(location, folder), pattern) if not name.endswith(".db")]
        if not names:
            raise DatasetNotFoundError(
                f"no file matches {location.show(pattern)}. Check the path; where a server lists nothing, give the "
                "numbers, as in train-{0000..0146}.tar."
            )
        return sorted(names, key=_natural)
    names = [""]
    for choices, width in _alternatives(pattern):
        if len(names) * len(choices) > _MOST_FILES:
            raise ConfigError(f"{location.show(pattern)} names more than {_MOST_FILES:,} files. Check its numbers.")
        names = [name + str(choice).zfill(width) for name in names for choice in choices]
    if not names:
        raise ConfigError(f"{location.show(pattern)} names no file. Put the smaller number first.")
    return list(dict.fromkeys(names))


def _alternatives(pattern: str) -> Iterator[tuple[range | list[str], int]]:
    """Each stretch's choices, and the width that numbers are padded to."""
    end = 0
    for match in _BRACES.finditer(pattern):
        yield [pattern[end : match.start()]], 0
        yield (match[3].split(","), 0) if match[3] else (range(int(match[1]), int(match[2]) + 1), len(match[1]))
        end = match.end()
    yield [pattern[end:]], 0


def _read_info(location: Location) -> _Info | None:
    for name in _INFO_NAMES:
        with naming(location, name):
            if (data := read_if_present(location, name)) is None:
                continue
            try:
                info = _Info.model_validate_json(data.decode("utf-8-sig", "replace"))
            except pydantic.ValidationError as error:
                if name.startswith("_") and b"filenames" in data:  # any other may be someone else's
                    raise FormatError(first_complaint(error)) from None
                continue
            if not all(file and stays_inside(file) for split in info.splits.values() for file in split.filenames):
                raise FormatError("it names a file outside its folder")
            return info
    return None


def _spellings(request: Request) -> list[str]:
    words = [word.lower() for word in split_spellings(request.split, request.name) if word]
    return [*words, "eval"] if split_kind(request.split) == "val" else words


def _series(name: str) -> tuple[str, int | None, int | None]:
    """A file's name without its number and type, that number, and how many files the name says there are."""
    for suffix in _SUFFIXES.values():
        name = suffix.sub("", name)
    match = _NUMBER.search(name)
    if not match:
        return name.lower(), None, None
    return name[: match.start()].lower(), int(match[1]), int(match[2]) if match[2] else None


def is_numbered(name: str) -> bool:
    """Whether it is named as one of a series of shards, and not, say, after a class."""
    return re.search(r"(^|[-_./])\d{3,}(-of-\d+)?\.[a-z.]+$", name) is not None


def named_splits(names: list[str]) -> list[str]:
    words = {word for name in names for word in re.findall("[a-z]+", _series(name)[0])}
    return sorted(word for word in words if split_kind(word) or word == "eval")


def choose(found: Found, request: Request) -> list[list[str]]:
    """Each series of files that may be the split. Files that name no split are the training set."""
    if found.spelt_out == "split":
        return [found.names]
    stated = {name.lower(): split.filenames for name, split in found.info.splits.items()} if found.info else {}
    series: dict[str, list[str]] = {}
    for name in found.names:
        series.setdefault(_series(name)[0], []).append(name)
    for word in _spellings(request):
        if stated.get(word) and not found.spelt_out:
            return [stated[word]]
        if inside := [name for name in found.names if f"/{word}/" in f"/{name.lower()}"]:
            return [inside]
        named = [key for key in series if re.search(rf"(?<![a-z]){re.escape(word)}(?![a-z])", key)]
        if named and found.spelt_out:
            return [[name for key in named for name in series[key]]]
        if named:
            return [series[key] for key in [key for key in named if key.endswith(word)] or named]
    splits, folder = named_splits(found.names), split_kind(posixpath.basename(found.location.show().rstrip("/")))
    if not request.split:
        return [found.names] if len(splits) < 2 or found.spelt_out else list(series.values())
    return [found.names] if not splits and split_kind(request.split) == (folder or "train") else []


def the_only(series: list[list[str]], found: Found, request: Request) -> list[str]:
    """The split's files, unless there is doubt about them."""
    where = found.location.show()
    if not series:
        others = named_splits(found.names)
        raise MissingSplitError(
            f"no split {request.split!r} among the {found.kind} files in {where} ({listing(found.names, 3)}). Pass "
            f"split={others[0] if others else ''!r}, or carve one out of train with split_dataset()."
        )
    if len(series) > 1:
        raise DatasetNotFoundError(
            f"split {request.split!r} could mean {listing(names[0] for names in series)} in {where}. Pass the name of "
            "one as split, or a pattern such as train-{0000..0146}.tar."
        )
    (names,) = series
    stems, numbers, totals = zip(*map(_series, names), strict=True)
    if found.spelt_out or found.info or len(set(stems)) > 1 or None in numbers:
        return names
    if totals[0] and (len(set(totals)) > 1 or len(set(numbers)) != len(names) or len(names) != totals[0]):
        raise DatasetNotFoundError(
            f"{where} has {len(names):,} files like {names[0]}, whose name says {totals[0]:,}. Copy the missing ones, "
            "remove any of another export, or pass a pattern for those to read as split."
        )
    if gap := next((one + 1 for one, other in itertools.pairwise(sorted(numbers)) if other > one + 1), None):
        message = f"the files like {found.location.show(names[0])} lack number {gap}. Copy it, or pass a pattern for"
        warnings.warn(printable(f"{message} those to read as split."), DataWarning, stacklevel=1)
    return names
