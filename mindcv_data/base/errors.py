"""The errors that users can catch. Each message is one line: the value, the place and the way out."""

import difflib
from collections.abc import Iterable


def printable(text: object) -> str:
    """Escape control characters, so that a file name cannot move the cursor or add lines to a log."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    items = [str(name) for name in names]
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return (", ".join(items[:most]) or "nothing") + more


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the closest known word, or nothing."""
    close = difflib.get_close_matches(word, list(known), n=1, cutoff=0.75)
    return f" Did you mean {close[0]!r}?" if close else ""


class DataError(Exception):
    """Base of every error that mindcv_data raises on purpose."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class ConfigError(DataError, ValueError):
    """An argument, a YAML key or a saved state is not allowed or does not fit the data."""


class SplitsDisagreeError(ConfigError):
    """A split has a class that the root's numbering lacks, or a file that another split has too."""


class NotSerialisableError(ConfigError, OSError):
    """The data cannot be written as JSON.

    `SummaryCollector` goes on without the JSON after an `OSError` or a `TypeError`. The latter would never reach a
    user, as MindSpore ignores it while it copies a dataset.
    """


class DatasetNotFoundError(DataError, FileNotFoundError):
    """The dataset or split is not where it was said to be."""


class MissingSplitError(DatasetNotFoundError):
    """The root is there, and the split is not."""

    may_be_forbidden = False  # a bucket gives one answer for a split that it lacks and for one that it withholds


class CorruptDataError(DataError, ValueError):
    """A file is there but cannot be read as what it claims to be."""


class UnreadableImageError(CorruptDataError):
    """One sample cannot be read or decoded; `on_error="replace"` covers exactly these."""

    sample_in_row = 0  # where a row is made from several samples, which of them it is


def unreadable(name: str, why: object, advice: str = "Mend or remove it") -> UnreadableImageError:
    advice = "" if ". " in str(why) else f" {advice}."  # a reason of two sentences has its own way out
    return UnreadableImageError(f"cannot read {name}: {why}.{advice} `mindcv-data verify` lists all such files.")


class DownloadError(DataError, OSError):
    """A file could not be fetched or stored."""


class DataWarning(UserWarning):
    """Something was left out or will have no effect."""
