"""Class maps: which label a class name has."""

import collections
import functools
import importlib.resources
import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from ..base import checks
from ..base.errors import ConfigError, listing
from ..base.names import local_path
from ..files.text import as_text, wrong_encoding

_MOST_FILE_BYTES = 2**26
MOST_UNUSED_LABELS = 2**20  # a number beyond the samples and this is a slip, and would cost gigabytes


def nfc(name: str) -> str:
    """One spelling for names that differ only in Unicode form, as they do between macOS and Linux."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", name)


def is_numeral(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) < 100


@functools.cache
def imagenet_wnids() -> tuple[str, ...]:
    """ImageNet-1k's classes in label order."""
    return tuple(importlib.resources.files(__package__).joinpath("imagenet_wnids.txt").read_text("ascii").split())


def read_names(path: str, encoding: str | None = None) -> list[str]:
    """A name a line. Blank lines, and spaces around a name, mean nothing."""
    if path.lower().endswith((".yaml", ".yml")):
        raise ConfigError(f"{path} is YAML. Give a text file with one class name a line, or pass it as labels.")
    try:
        if os.path.getsize(path) > _MOST_FILE_BYTES:
            raise ConfigError(f"{path} is over the limit of 64 MiB. Give a text file with one class name a line.")
        with open(path, "rb") as file, as_text(file, path, encoding) as text:
            names = [line.strip() for line in text if line.strip()]
    except OSError as error:
        raise ConfigError(f"cannot read the class names in {path}: {error.strerror}. Check the path.") from None
    if any("\0" in name or "\ufeff" in name for name in names):
        raise wrong_encoding(path, encoding)
    return names


class ClassMap:
    """The classes of a dataset. Where they are bare numbers, it has only their count.

    Attributes:
        labels: From each name to its label. Several names may share one.
        names: A name for each label. Merged classes join theirs, and an unused label is named by its number.
        origin: Where the classes come from, for messages.
    """

    def __init__(self, labels: Mapping[str, int], origin: str, count: int = 0) -> None:
        self.labels = labels
        self.origin = origin
        self.count = max(count, max(labels.values(), default=-1) + 1)

    @functools.cached_property
    def names(self) -> Sequence[str] | None:
        if not self.labels:
            return None
        by_label = collections.defaultdict(list)
        for name in sorted(self.labels):
            by_label[self.labels[name]].append(name)
        return ["+".join(by_label.get(label) or [str(label)]) for label in range(self.count)]

    @classmethod
    def in_sorted_order(cls, names: Iterable[str], origin: str) -> "ClassMap":
        """The order of the names' UTF-8 bytes, as MindSpore's reader has it."""
        return cls({name: label for label, name in enumerate(sorted(set(map(nfc, names))))}, origin)

    @classmethod
    def in_given_order(cls, names: Sequence[str], origin: str) -> "ClassMap":
        """Numbers the names as the data lists them. A name may come twice, as ImageNet's `crane` does."""
        class_map = cls({nfc(name): label for label, name in enumerate(names)}, origin, len(names))
        class_map.names = list(names)
        return class_map

    @classmethod
    def by_value(cls, names: Iterable[str], origin: str) -> "ClassMap":
        """Each name that is a number has that label."""
        values = {name: int(name) for name in names if is_numeral(name)}
        if not values:
            raise ConfigError(f"{origin} needs classes that are named by whole numbers. Give a list, or leave it out.")
        return cls.parse(values, origin)

    @classmethod
    def parse(cls, value: object, argument: str = "class_map", encoding: str | None = None) -> "ClassMap":
        """From a list, a dict, a text file or `imagenet1k`. A file comes before a word of the same name."""
        if isinstance(value, ClassMap):
            return value
        origin = argument
        if is_word(value, "imagenet1k"):
            origin = f"{argument}='imagenet1k'"
            value = imagenet_wnids()
        elif isinstance(value, str | os.PathLike):
            origin = local_path(argument, value)
            value = read_names(origin, encoding)
        if isinstance(value, Mapping):
            pairs = list(value.items())
        elif isinstance(value, Sequence):
            pairs = [(name, label) for label, name in enumerate(value)]
        else:
            raise checks.refuse(argument, value, "a list of names, a dict from name to label, or a text file's path")
        if not pairs:
            raise ConfigError(f"{origin} names no class. Give at least one, or leave {argument} out.")
        for name, label in pairs:
            if not isinstance(name, str):
                raise checks.refuse(f"a name in {origin}", name, "text, in quotes if it looks like a number")
            checks.whole(f"{origin}[{name!r}]", label, 0, len(pairs) + MOST_UNUSED_LABELS)
        counts = collections.Counter(nfc(name) for name, _ in pairs)
        if repeated := [repr(name) for name, count in counts.items() if count > 1]:
            raise ConfigError(f"{origin} names {listing(repeated)} more than once. Keep one of each.")
        return cls({nfc(name): int(label) for name, label in pairs}, origin)


def is_word(class_map: object, *words: str) -> bool:
    return isinstance(class_map, str) and class_map in words and not os.path.isfile(class_map)
