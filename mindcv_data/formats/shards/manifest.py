"""Find and read a split's index and sidecar."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...files.base import Files, FormatError, join_index
from ...files.blocks import Listing
from ...files.compression import inflate
from ...files.http import FetchError
from . import composer, mds
from .index import Shard
from .sidecar import SIDECAR_NAME, Sidecar, parse_sidecar

INDEX_NAMES = (mds.INDEX_NAME, composer.INDEX_NAME, f"{composer.INDEX_NAME}.gz")


@dataclass(frozen=True)
class Manifest(Listing):
    """A split's shards, and our own facts about them if they are there."""

    blocks: Sequence[Shard]
    sidecar: Sidecar | None
    sidecar_absence: str | None = None  # why there is none: "HTTP 404", "HTTP 403", "No such file or directory"


def holds_shards(folder: str) -> bool:
    """Whether a local folder is a split of shards. An image folder may have an `index.json` of its own."""
    if not any(os.path.isfile(os.path.join(folder, name)) for name in INDEX_NAMES):
        return False
    if any(".mds" in name for name in os.listdir(folder)):
        return True
    with open(os.path.join(folder, mds.INDEX_NAME), "rb") as index:
        return b'"shards"' in index.read(256)


def shards_digest(hashes: Iterable[str]) -> str:
    return hashlib.sha256("".join(hashes).encode()).hexdigest()


def read_manifest(files: Files, absences: list[FetchError] | None = None) -> Manifest | None:
    """None where there is no index; what the server answered is added to `absences`."""
    for name in INDEX_NAMES:
        with files.naming(name):
            data = files.read_if_present(name, absences)
            if data is None:
                continue
            if name == mds.INDEX_NAME:
                shards = mds.parse_index(data)
            elif name == composer.INDEX_NAME:
                shards = composer.parse_index(data, None)
            else:
                shards = composer.parse_index(join_index(inflate(iter([data]), "gz")), "gz")
            shards = [shard for shard in shards if shard.samples]
            if not shards:
                raise FormatError("it lists no samples")
        return Manifest(files, name, hashlib.sha256(data).hexdigest(), shards, *_read_sidecar(files, shards))
    return None


def _read_sidecar(files: Files, shards: Sequence[Shard]) -> tuple[Sidecar | None, str | None]:
    absences: list[FetchError] = []
    with files.naming(SIDECAR_NAME):
        data = files.read_if_present(SIDECAR_NAME, absences)
        if data is None:
            return None, str(absences[0])
        sidecar = parse_sidecar(data)
        if sidecar.shards_sha256 != shards_digest(shard.hashes.get("sha256", "") for shard in shards):
            raise FormatError("it describes other shards than the index does")
        return sidecar, None
