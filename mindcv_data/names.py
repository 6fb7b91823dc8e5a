"""The datasets and splits that are known by name."""

import os
import re
import string
import unicodedata

from . import checks

_EMNIST_MERGED = string.digits + string.ascii_uppercase + "abdefghnqrt"  # the other small letters look like capitals
EMNIST_CLASSES = {
    "emnist_balanced": _EMNIST_MERGED,
    "emnist_byclass": string.digits + string.ascii_uppercase + string.ascii_lowercase,
    "emnist_bymerge": _EMNIST_MERGED,
    "emnist_digits": string.digits,
    "emnist_letters": string.ascii_uppercase,
    "emnist_mnist": string.digits,
}
MNIST_FAMILY = ("mnist", "fashion_mnist", "kmnist", *EMNIST_CLASSES)
CIFAR_FAMILY = ("cifar10", "cifar100")
SMALL_SETS = MNIST_FAMILY + CIFAR_FAMILY
KNOWN_DATASETS = (*SMALL_SETS, "imagenet", "imagenette", "shapes")

CLASS_NAMES = {
    "mnist": tuple("0123456789"),
    "fashion_mnist": (
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ),
    "cifar10": ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"),
    "kmnist": ("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"),
    **{name: tuple(characters) for name, characters in EMNIST_CLASSES.items()},
}
CLASS_COUNTS = {name: len(names) for name, names in CLASS_NAMES.items()}
CLASS_COUNTS |= {"cifar100": 100, "imagenet": 1000, "imagenette": 10}

_SPLIT_SYNONYMS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}


def dataset_name(name: str) -> str:
    """The usual spelling of a known name, whatever its case, `-` and `_`; any other name as it is."""
    if not isinstance(name, str):
        raise checks.refuse("name", name, "the dataset's name as text, and its folder as root")
    bare = re.sub(r"[-_\s]", "", unicodedata.normalize("NFKC", name).lower())
    return next((known for known in KNOWN_DATASETS if known.replace("_", "") == bare), name)


def split_kind(split: str) -> str | None:
    """`train`, `val` or `test` for any of their synonyms, in any case."""
    return next((kind for kind, words in _SPLIT_SYNONYMS.items() if split.lower() in words), None)


def split_in_name(name: str) -> str | None:
    """The kind of split that a name such as `train_labels.csv` mentions, if it mentions just one."""
    kinds = set(map(split_kind, re.split("[^a-z]", name.lower()))) - {None}
    return kinds.pop() if len(kinds) == 1 else None


def split_spellings(split: str, dataset: str = "") -> list[str]:
    """The folder names that may hold a split, best first."""
    kind = split_kind(split)
    words = list(_SPLIT_SYNONYMS[kind]) if kind else []
    if kind == "val" and dataset in SMALL_SETS:
        words += _SPLIT_SYNONYMS["test"]
    return list(dict.fromkeys([split, *words]))


def is_url(root: object) -> bool:
    return isinstance(root, str) and re.match(r"[a-zA-Z][a-zA-Z0-9+.-]+://", root) is not None


def redact(url: str) -> str:
    """A URL without its user, password and query, any of which may be a credential."""
    address = re.sub(r"://[^/]*@", "://", url, count=1).partition("?")[0]
    return re.sub(r"^([^/@]*://)?.*@", r"\1", address)  # a password with an unescaped slash


def local_path(name: str, value: object) -> str:
    """An absolute path, so that a later `chdir` changes nothing, from text or a `Path`, with `~` expanded."""
    if not isinstance(value, str | os.PathLike) or "\0" in os.fspath(value):
        raise checks.refuse(name, value, "a path")
    return os.path.abspath(os.path.expanduser(value))
