"""What can be downloaded, from where, and its checksums."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...base import checks
from ...base.names import redact

MIRRORS_VARIABLE = "MINDCV_DATA_MIRRORS"


@dataclass(frozen=True)
class Entry:
    """A dataset that can be downloaded: where from, and the checksums of its files."""

    folder: str
    mirrors: tuple[str, ...]
    md5: Mapping[str, str]
    most_bytes: int  # of any one file, so that an endless reply cannot fill the disk


def _idx_files(*sums: str) -> dict[str, str]:
    names = [f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
    return dict(zip(names, sums, strict=True))


_CIFAR_MIRRORS = (
    "https://www.cs.toronto.edu/~kriz/",
    "https://mindspore-website.obs.cn-north-4.myhuaweicloud.com/notebook/datasets/",  # within mainland China
)

CATALOGUE = {
    "mnist": Entry(
        "mnist",
        (
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            "https://storage.googleapis.com/cvdf-datasets/mnist/",
            "http://yann.lecun.com/exdb/mnist/",
        ),
        _idx_files(
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
        2**26,
    ),
    "fashion_mnist": Entry(
        "fashion_mnist",
        ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",),
        _idx_files(
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
        2**26,
    ),
    "cifar10": Entry(
        "cifar-10-batches-bin",
        _CIFAR_MIRRORS,
        {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
        2**29,
    ),
    "cifar100": Entry(
        "cifar-100-binary",
        _CIFAR_MIRRORS,
        {"cifar-100-binary.tar.gz": "03b5dce01913d631647c71ecec9e9cb8"},
        2**29,
    ),
    "imagenette": Entry(
        "imagenette2-320",
        ("https://s3.amazonaws.com/fast-ai-imageclas/",),
        {"imagenette2-320.tgz": "3df6f0d01a2c9592104656642f5e78a3"},
        2**30,
    ),
}


def get_dataset_download_root() -> str:
    """The folder under which datasets live when no root is given."""
    return os.path.join(os.path.expanduser("~"), ".mindspore", "datasets")


def choose_mirrors(entry: Entry, given: str | Sequence[str] | None) -> list[str]:
    """The argument, else the environment variable, else the built-in list. Each replaces the next."""
    if given is None:
        given = os.environ.get(MIRRORS_VARIABLE, "").strip() or entry.mirrors
    words = given.split(",") if isinstance(given, str) else given
    mirrors = []
    if isinstance(words, Sequence):
        mirrors = [str(word).strip() for word in words if str(word).strip()]
    if not mirrors or not all(url.lower().startswith(("http://", "https://")) for url in mirrors):
        shown = [redact(url) for url in mirrors]
        raise checks.refuse("mirrors", shown, f"http:// or https:// base URLs, here or in {MIRRORS_VARIABLE}")
    return mirrors
