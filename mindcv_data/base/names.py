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


def dataset_name(name: str) -> str:
    """The usual spelling of a known name, whatever its case, `-` and `_`; any other name as it is."""
    if not isinstance(name, str):
        raise checks.refuse("name", name, "the dataset's name as text, and its folder as root")
    bare = re.sub(r"[-_\s]", "", unicodedata.normalize("NFKC", name).lower())
    return next((known for known in KNOWN_DATASETS if known.replace("_", "") == bare), name)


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
