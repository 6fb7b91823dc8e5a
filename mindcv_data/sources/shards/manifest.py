"""Find and read a split's index and sidecar."""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...download.http import FetchError, retrying
from ...download.waits import waiting_for
from ...errors import CorruptDataError, DownloadError
from ...storage.blocks import FormatError, Listing
from ...storage.compression import inflate
from ...storage.locations import Location
from . import composer, mds
from .index import Shard
from .sidecar import SIDECAR_NAME, Sidecar, parse_sidecar

INDEX_NAMES = (mds.INDEX_NAME, composer.INDEX_NAME, f"{composer.INDEX_NAME}.gz")
_MOST_INDEX_BYTES = 2**28


@dataclass(frozen=True)
class Manifest(Listing):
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


def read_manifest(location: Location, absences: list[str] | None = None) -> Manifest | None:
    """None where there is no index; what the location answered is added to `absences`."""
    for name in INDEX_NAMES:
        with naming(location, name):
            data = read_if_present(location, name, absences)
            if data is None:
                continue
            if name == mds.INDEX_NAME:
                shards = mds.parse_index(data)
            elif name == composer.INDEX_NAME:
                shards = composer.parse_index(data, None)
            else:
                shards = composer.parse_index(_join(inflate(iter([data]), "gz")), "gz")
            shards = [shard for shard in shards if shard.samples]
            if not shards:
                raise FormatError("it lists no samples")
        return Manifest(location, name, hashlib.sha256(data).hexdigest(), shards, *_read_sidecar(location, shards))
    return None


def _read_sidecar(location: Location, shards: Sequence[Shard]) -> tuple[Sidecar | None, str | None]:
    absences: list[str] = []
    with naming(location, SIDECAR_NAME):
        data = read_if_present(location, SIDECAR_NAME, absences)
        if data is None:
            return None, absences[0]
        sidecar = parse_sidecar(data)
        if sidecar.shards_sha256 != shards_digest(shard.hashes.get("sha256", "") for shard in shards):
            raise FormatError("it describes other shards than the index does")
        return sidecar, None


@contextlib.contextmanager
def naming(location: Location, name: str) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise CorruptDataError(f"cannot use {location.show(name)}: {error}. Copy or pack the split again.") from None
    except FetchError as error:
        raise DownloadError(
            f"cannot read {location.show(name)}: {error}. Check the address and access to it."
        ) from None


def read_if_present(location: Location, name: str, absences: list[str] | None = None) -> bytes | None:
    try:
        with waiting_for(location.show(name)) as wait:
            return retrying(lambda: _join(location.chunks(name)), wait=wait)
    except FetchError as error:
        if not error.absent:
            raise
        if absences is not None:
            absences.append(str(error).partition(":")[0])
        return None


def _join(chunks: Iterable[bytes]) -> bytes:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > _MOST_INDEX_BYTES:
            raise FormatError("it is over the limit of 256 MiB")
    return bytes(data)
