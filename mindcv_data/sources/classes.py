"""Class maps: which label a class name has."""

import collections
import functools
import importlib.resources
import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from .. import checks
from ..errors import ConfigError, listing
from ..names import local_path

_MOST_FILE_BYTES = 2**26
MOST_UNUSED_LABELS = 2**20


def composed(name: str) -> str:
    """One spelling for names that differ only in Unicode form, as they do between macOS and Linux."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def is_numeral(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) < 100


@functools.cache
def imagenet_wnids() -> tuple[str, ...]:
    """ImageNet-1k's classes in label order."""
    return tuple(importlib.resources.files(__package__).joinpath("imagenet_wnids.txt").read_text("ascii").split())


def read_names(path: str) -> list[str]:
    """A name a line. Blank lines, and spaces around a name, mean nothing."""
    try:
        if os.path.getsize(path) > _MOST_FILE_BYTES:
            raise ConfigError(f"{path} is over the limit of 64 MiB. Give a text file with one class name a line.")
        with open(path, encoding="utf-8-sig") as file:
            names = [line.strip() for line in file if line.strip()]
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8, with one class name a line.") from None
    except OSError as error:
        raise ConfigError(f"cannot read the class names in {path}: {error.strerror}. Check the path.") from None
    if any("\0" in name or "\ufeff" in name for name in names):
        raise ConfigError(f"{path} holds a NUL or a second byte-order mark. Save it as UTF-8, with one name a line.")
    return names


def _own_values(names: Iterable[str], origin: str) -> dict[str, int]:
    """Other names are left out, so that `require` names those that have samples."""
    if values := {name: int(name) for name in names if is_numeral(name)}:
        return values
    raise ConfigError(f"{origin} needs classes that are named by whole numbers. Give a list of names, or leave it out.")


class ClassMap:
    def __init__(self, labels: Mapping[str, int], origin: str) -> None:
        self.labels, self.origin = labels, origin

    @classmethod
    def of_names(cls, names: Iterable[str], origin: str) -> "ClassMap":
        """Labels in the order of the names' UTF-8 bytes, as MindSpore's reader gives them."""
        return cls({name: label for label, name in enumerate(sorted({composed(name) for name in names}))}, origin)

    @classmethod
    def parse(cls, value: object, argument: str = "class_map", names: Iterable[str] = ()) -> "ClassMap":
        """`names` are the data's classes, which `numeric` needs. A file comes before a word of the same name."""
        if isinstance(value, ClassMap):
            return value
        origin = argument
        if isinstance(value, str) and value in ("numeric", "imagenet1k") and not os.path.isfile(value):
            origin = f"{argument}={value!r}"
            value = imagenet_wnids() if value == "imagenet1k" else _own_values(names, origin)
        elif isinstance(value, str | os.PathLike):
            origin = local_path(argument, value)
            value = read_names(origin)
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
        counts = collections.Counter(composed(name) for name, _ in pairs)
        if repeated := [repr(name) for name, count in counts.items() if count > 1]:
            raise ConfigError(f"{origin} names {listing(repeated)} more than once. Keep one of each.")
        return cls({composed(name): int(label) for name, label in pairs}, origin)

    def names(self) -> list[str]:
        """A name for each label. Merged classes join theirs, and an unused label is named by its number."""
        by_label = collections.defaultdict(list)
        for name in sorted(self.labels):
            by_label[self.labels[name]].append(name)
        return ["+".join(by_label.get(label) or [str(label)]) for label in range(max(by_label) + 1)]

    def require(self, names: Iterable[str], place: str) -> None:
        if unknown := [repr(name) for name in names if composed(name) not in self.labels]:
            raise ConfigError(
                f"{place} has the class {listing(unknown)}, which {self.origin} lacks (it has: "
                f"{listing(map(repr, self.labels), 4)}). Rename or remove it, or give a class_map with every class."
            )
