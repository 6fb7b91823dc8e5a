"""The splits that a dataset states: in timm's `_info.json`, or in the front matter of a Hugging Face `README.md`."""

import fnmatch
import posixpath
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import msgspec
import yaml

from ...base.errors import ConfigError, listing
from ...files.base import Files, FormatError, is_hidden, stays_inside

_INFO_NAMES = ("_info.json", "info.json")
_MOST_FRONT_MATTER = 2**20


class StatedSplits(NamedTuple):
    """Each split's files, and the samples of each file where those are stated too."""

    files: dict[str, list[str]]
    counts: dict[str, int]


class _InfoSplit(msgspec.Struct):
    """A split in timm's `_info.json`."""

    filenames: list[str]
    shard_lengths: list[Annotated[int, msgspec.Meta(ge=0, le=2**24)]] = []


class _Info(msgspec.Struct):
    """timm's `_info.json`."""

    splits: dict[str, _InfoSplit]


def read_info(files: Files) -> StatedSplits | None:
    for name in _INFO_NAMES:
        with files.naming(name):
            data = files.read_if_present(name)
            if data is None:
                continue
            try:
                splits = msgspec.json.decode(data.decode("utf-8-sig", "replace"), type=_Info, strict=False).splits
            except (msgspec.DecodeError, RecursionError) as error:
                if name.startswith("_") and b"filenames" in data:  # any other may be someone else's
                    raise FormatError(str(error)) from None
                continue
            if not all(path and stays_inside(path) for split in splits.values() for path in split.filenames):
                raise FormatError("it names a file outside its folder")
        counts = [pair for split in splits.values() for pair in zip(split.filenames, split.shard_lengths, strict=False)]
        return StatedSplits({name: split.filenames for name, split in splits.items()}, dict(counts))
    return None


class _SplitFiles(msgspec.Struct):
    """One item of a card's `data_files`."""

    split: str
    path: str | list[str]


class _Config(msgspec.Struct):
    """One configuration in a Hugging Face card."""

    config_name: Any = "default"
    default: bool = False
    data_dir: str = ""
    data_files: str | list[str | _SplitFiles] | dict[str, str | list[str]] = []

    def patterns(self) -> dict[str, list[str]]:
        """Files that name no split are for training."""
        found: Any = self.data_files
        if isinstance(found, list) and any(isinstance(entry, _SplitFiles) for entry in found):
            found = {entry.split: entry.path for entry in found if isinstance(entry, _SplitFiles)}
        by_split = found if isinstance(found, dict) else {"train": found}
        lists = {split: [paths] if isinstance(paths, str) else paths for split, paths in by_split.items()}
        return {split: [posixpath.join(self.data_dir, path) for path in paths] for split, paths in lists.items()}


class _Card(msgspec.Struct):
    """The front matter of a Hugging Face dataset's README."""

    configs: list[_Config]


def read_card(files: Files) -> dict[str, StatedSplits]:
    """The splits of each of the card's configurations, or of only the default one."""
    if not any(entry.name == "README.md" for entry in files.entries("")):
        return {}
    with files.naming("README.md"):
        text = (files.read_if_present("README.md") or b"")[:_MOST_FRONT_MATTER].decode("utf-8-sig", "replace")
    if not text.startswith("---"):
        return {}
    try:
        configs = msgspec.convert(yaml.safe_load(text[3:].partition("\n---")[0]), _Card, strict=False).configs
    except (yaml.YAMLError, msgspec.DecodeError, ValueError, RecursionError):
        return {}  # it is no dataset card
    configs = [config for config in configs if config.default or config.config_name == "default"][:1] or configs
    return {
        str(config.config_name): StatedSplits(
            {split: _matches(files, patterns) for split, patterns in config.patterns().items()}, {}
        )
        for config in configs
    }


def several_configurations(files: Files, names: list[str]) -> ConfigError:
    return ConfigError(
        f"{files.show('README.md')} has the configurations {listing(names)}, and no default. Give one's folder as the "
        "root, or a pattern for its files as split."
    )


def _matches(files: Files, patterns: list[str]) -> list[str]:
    inside = [posixpath.normpath(pattern) for pattern in patterns if stays_inside(pattern)]
    return list(dict.fromkeys(path for pattern in inside for path in sorted(glob(files, "", pattern.split("/")))))


def glob(files: Files, folder: str, parts: list[str], depth: int = 0) -> Iterator[str]:
    """The files under a folder that match a pattern's parts, of which `**` stands for any folders."""
    first, *rest = parts
    if first == "**" and depth < 8:
        yield from glob(files, folder, rest or ["*"], depth)
    for entry in files.entries(folder):
        path = posixpath.join(folder, entry.name)
        if is_hidden(entry.name) and entry.name != first:
            continue
        if first == "**":
            if entry.is_dir() and depth < 8:
                yield from glob(files, path, parts, depth + 1)
        elif fnmatch.fnmatchcase(entry.name, first) and entry.is_dir() == bool(rest):
            yield from glob(files, path, rest, depth) if rest else [path]
