"""Which of a root's files are a split, for the formats that keep many samples in a file."""

import collections
import itertools
import os
import posixpath
import re
from typing import NamedTuple

from braceexpand import braceexpand

from ...base.errors import ConfigError, DatasetNotFoundError, MissingSplitError, listing
from ...base.split_names import called, mentioning, split_in_name, split_kind, words_of
from ...files.base import is_hidden
from ...formats.records import FileSet, Format
from ...formats.request import Request
from .card import StatedSplits, glob, read_card, read_info, several_configurations

# A file's number, as in train-0007, train-00007-of-00064-<hash> or Spark's part-00007-<uuid>.
_NUMBER = re.compile(r"[-_.]?(?<!\d)(\d{1,9})(?:-of-(\d{1,9}).*|-[0-9a-f]{8}-.*|(?:[-_.]\d+)*)$")
_PART = re.compile(r"[-_.](part|chunk|shard|batch)$")
_RANGE = re.compile(r"\{(\d+)\.\.(\d+)")
_MOST_FILES = 100_000


class Candidates:
    """A root's files of one format, from which a split's are chosen.

    Attributes:
        files: The folder that `names` start from.
        is_spelt_out: Whether the root or the split is a file's name or a pattern.
    """

    def __init__(self, request: Request, format: Format) -> None:
        self._request = request
        self._name = format.name
        self._suffix = format.suffix
        self._companion = format.companion
        self._stated: StatedSplits | None = None
        self.names: list[str] = []
        split = re.sub(r"\|\d+$", "", request.split)  # timm appends the number of samples
        folder, pattern = self._root_pattern()
        self.files = request.files.child(folder)
        self._split_is_pattern = not pattern and self._is_pattern(split)
        self.is_spelt_out = bool(pattern) or self._split_is_pattern
        if self.is_spelt_out:
            self.names = self._expanded(pattern or split)
        elif self.files.is_remote or os.path.isdir(folder):
            self.names = self._listed()
            self._stated = self._card()
        if format.has_info and not self._stated and (self.names or (self.files.is_remote and not request.root)):
            self._stated = read_info(self.files)
        if self._stated and not self.is_spelt_out:
            self.names = sorted({*self.names, *itertools.chain(*self._stated.files.values())}, key=_natural)

    @property
    def is_stated(self) -> bool:
        return self._stated is not None

    def file_set(self, names: list[str]) -> FileSet:
        return FileSet(self.files, names, self.is_spelt_out, self._stated.counts if self._stated else {})

    # Listing

    def _root_pattern(self) -> tuple[str, str]:
        """The root's folder, and the name or pattern that it ends in, if any."""
        root = self._request.root
        is_local = not self._request.files.is_remote
        if is_local and os.path.isdir(root):
            return root, ""
        has_companion = is_local and self._companion and os.path.isfile(root) and os.path.isfile(root + self._companion)
        if not self._suffix.search(root) and not has_companion:
            return root, ""
        if not is_local:
            return "", root
        wildcard = None if os.path.exists(root) else re.search(r"[{*]", root)
        end = root.rindex("/", 0, wildcard.start() if wildcard else None)
        return root[:end] or "/", root[end + 1 :]

    def _is_pattern(self, split: str) -> bool:
        return bool(self._suffix.search(split)) and not os.path.isdir(self.files.show(split))

    def _expanded(self, pattern: str) -> list[str]:
        where = self.files.show(pattern)
        if not self.files.is_remote and os.path.exists(where):
            return [pattern]
        too_many = ConfigError(f"{where} names more than {_MOST_FILES:,} files. Check its numbers.")
        for first, last in _RANGE.findall(pattern):
            if len(last) > 9 or int(last) - int(first[:10]) > _MOST_FILES:
                raise too_many
            if int(first[:10]) > int(last):
                raise ConfigError(f"{where} names no file. Put the smaller number first.")
        try:
            names = list(itertools.islice(braceexpand(pattern, escape=False), _MOST_FILES + 1))
        except ValueError:
            raise ConfigError(
                f"{where} has a brace that is not closed. Write it as train-{{0000..0146}}.tar."
            ) from None
        if len(names) > _MOST_FILES:
            raise too_many
        if "*" in pattern:
            names = self._globbed(names, where)
        return list(dict.fromkeys(names))

    def _globbed(self, patterns: list[str], where: str) -> list[str]:
        names = [name for pattern in patterns for name in glob(self.files, "", pattern.split("/"))]
        names = [name for name in names if not (self._companion and name.endswith(self._companion))]
        if not names:
            raise DatasetNotFoundError(
                f"no file matches {where}. Check the path; where a server lists nothing, give the numbers, as in "
                "train-{0000..0146}.tar."
            )
        return sorted(names, key=_natural)

    def _listed(self) -> list[str]:
        """The files in the root, in its `data` or only folder, and in the splits' folders under either."""
        request = self._request
        names, folders = self._entries("")
        inner = [name for name in folders if name == "data" or (len(folders) == 1 and not split_kind(name))]
        for folder in inner if request.split or inner == ["data"] else ():
            more_names, more_folders = self._entries(folder)
            names += more_names
            folders += more_folders
        own = []
        if request.split:
            own = called(map(posixpath.basename, folders), request.split, request.name)
        for folder in folders:
            if folder not in inner and posixpath.basename(folder) in own:
                names += self._entries(folder)[0]
        return sorted(names, key=_natural)

    def _entries(self, folder: str) -> tuple[list[str], list[str]]:
        """A folder's files of this format, and its folders."""
        names = set()
        folders = []
        for entry in self.files.entries(folder):
            if is_hidden(entry.name):
                continue
            if entry.is_dir():
                folders.append(posixpath.join(folder, entry.name))
            elif self._suffix.search(entry.name):
                names.add(posixpath.join(folder, entry.name))
            elif self._companion and entry.name.endswith(self._companion):
                owner = posixpath.join(folder, entry.name.removesuffix(self._companion))
                names.update([owner] if os.path.isfile(self.files.show(owner)) else [])
        return list(names), folders

    def _card(self) -> StatedSplits | None:
        configurations = {}
        for name, stated in read_card(self.files).items():
            own = {split: list(filter(self._suffix.search, paths)) for split, paths in stated.files.items()}
            if any(own.values()):
                configurations[name] = StatedSplits(own, {})
        if len(configurations) > 1:
            raise several_configurations(self.files, list(configurations))
        return next(iter(configurations.values()), None)

    # Choosing

    def named_splits(self) -> list[str]:
        if self._stated and not self.is_spelt_out:
            return sorted(self._stated.files)
        words = {word for name in self.names for word in words_of(self._series(name).stem)}
        return sorted(word for word in words if split_in_name(word, rare_words=True))

    def series_of(self, split: str) -> list[list[str]]:
        """Each series of files that may be the split. Files that name no split are the training set."""
        dataset = self._request.name
        if self._split_is_pattern:
            return [self.names]
        if self._stated and not self.is_spelt_out and split:
            stated = [self._stated.files[name] for name in called(self._stated.files, split, dataset)]
            if any(stated) or not self._stated.counts:
                return list(filter(None, stated))
        series = collections.defaultdict(list)
        for name in self.names:
            series[self._series(name).stem].append(name)
        if not split:
            unnamed = any(not split_in_name(stem, rare_words=True) for stem in series)
            is_one_split = len(self.named_splits()) + unnamed < 2 or self.is_spelt_out
            if is_one_split:
                return [self.names]
            return list(series.values())
        folders = called({part for name in self.names for part in name.split("/")[:-1]}, split, dataset)
        if folders:
            return [[name for name in self.names if set(folders).intersection(name.split("/")[:-1])]]
        if stems := mentioning(series, split, dataset):
            return self._among_mentions({stem: series[stem] for stem in stems}, split)
        folder_kind = split_kind(posixpath.basename(self.files.show().rstrip("/")))
        if split_kind(split) != (folder_kind or "train"):
            return []
        names = [name for stem in series if not split_in_name(stem, rare_words=True) for name in series[stem]]
        return [sorted(names, key=_natural)] if names else []

    def _among_mentions(self, series: dict[str, list[str]], split: str) -> list[list[str]]:
        if self.is_spelt_out:
            return [list(itertools.chain(*series.values()))]
        joined: dict[str, list[str]] = collections.defaultdict(list)
        for stem, names in series.items():
            joined[_PART.sub("", stem)] += names  # `train_part2` belongs to `train`
        ending = [stem for stem in joined if mentioning(words_of(stem)[-1:], split) or stem.endswith(split.lower())]
        # Beside a numbered `train`, a numbered `train_extra` is a split of its own.
        are_numbered = all(self._series(name).number is not None for names in joined.values() for name in names)
        return [joined[stem] for stem in (ending if ending and are_numbered else joined)]

    def the_only(self, series: list[list[str]]) -> list[str]:
        """The split's files, unless there is doubt about them."""
        split = self._request.split
        if not series:
            raise self.missing_split()
        if len(series) > 1:
            raise DatasetNotFoundError(
                f"split {split!r} could mean {listing(names[0] for names in series)} in {self.files.show()}. Pass a "
                "file's name as split, or a pattern such as train-{0000..0146}.tar."
            )
        if not self.is_spelt_out and not (self._stated and self._stated.counts):
            self._require_whole(series[0])
        return series[0]

    def missing_split(self) -> MissingSplitError:
        other = next(iter(self.named_splits()), "")
        return MissingSplitError(
            f"no split {self._request.split!r} among the {self._name} files in {self.files.show()} "
            f"({listing(self.names, 3)}). Pass split={other!r}, or carve one out of train with split_dataset()."
        )

    def _require_whole(self, names: list[str]) -> None:
        stems, numbers, totals = zip(*map(self._series, names), strict=True)
        if len(set(stems)) > 1 or None in numbers:
            return
        way_out = "or pass a pattern for those to read as split."
        if totals[0] and (len(set(totals)) > 1 or len(set(numbers)) != len(names) or len(names) != totals[0]):
            raise DatasetNotFoundError(
                f"{self.files.show()} has {len(names):,} files like {names[0]}, whose name says {totals[0]:,}. Copy "
                f"the missing ones, remove any of another export, {way_out}"
            )
        counts_files = min(numbers) <= 1 or re.search(r"(?<!\d)0\d", names[0])  # and not years, say
        for one, following in itertools.pairwise(sorted(numbers)):
            if counts_files and following > one + 1:
                raise DatasetNotFoundError(
                    f"the files like {self.files.show(names[0])} lack number {one + 1}. Copy it, {way_out}"
                )

    def _series(self, name: str) -> "_Numbered":
        name = self._suffix.sub("", name)
        match = _NUMBER.search(name)
        if not match:
            return _Numbered(name, None, None)
        return _Numbered(name[: match.start()], int(match[1]), int(match[2]) if match[2] else None)


class _Numbered(NamedTuple):
    """A file's name without its number and type, that number, and how many files the name says there are."""

    stem: str
    number: int | None
    total: int | None


def _natural(name: str) -> tuple[list[str], str]:
    """So that file 10 follows file 9."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)], name
