"""Open a shard for reading, checked against its index: in place if it is local, else through the cache."""

import contextlib
import hashlib
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, BinaryIO

import xxhash

from ..download.http import Cancelled, FetchError, retrying
from ..errors import CorruptDataError, DownloadError
from .cache import Cache
from .compression import inflate
from .index import FormatError, Shard
from .manifest import Manifest

_HASHES = (  # the first of these that a shard has is checked
    *("xxh3_128", "xxh3_64", "xxh128", "xxh64", "sha256", "sha1", "sha512", "sha384", "sha224", "md5"),
    *("blake2b", "blake2s", "sha3_256", "sha3_512", "sha3_384", "sha3_224", "xxh32"),
)


class Truncated(FormatError):
    """The file has shrunk since it was opened, as a cached one does when it is evicted."""


class OpenShard:
    """A shard's samples. The file closes with the last reference, so no thread reads from a closed one."""

    def __init__(self, shard: Shard, content: BinaryIO | bytes) -> None:
        self.content = content
        self._offsets = shard.offsets(self._read_at)

    def sample(self, row: int) -> bytes:
        start, end = self._offsets[row : row + 2].tolist()
        return self._read_at(start, end - start)

    def _read_at(self, offset: int, size: int) -> bytes:
        if isinstance(self.content, bytes):
            return self.content[offset : offset + size]
        data = os.pread(self.content.fileno(), size, offset)
        if len(data) != size:
            raise Truncated("it has shrunk since it was opened")
        return data

    def __del__(self) -> None:
        if not isinstance(self.content, bytes):
            self.content.close()


class Store(ABC):
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    @abstractmethod
    def _content(self, shard: Shard, cancel: threading.Event, ahead: bool) -> BinaryIO | bytes | None: ...

    def open(self, number: int, cancel: threading.Event, ahead: bool = False) -> OpenShard | None:
        """None means not now: the cache had no room to fetch ahead, or lost the shard at once."""
        shard = self.manifest.shards[number]
        where = self.manifest.place.show(shard.stored_name)
        try:
            content = self._content(shard, cancel, ahead)
            return None if content is None else OpenShard(shard, content)
        except Truncated:
            return None
        except FormatError as error:
            raise CorruptDataError(f"{where} is damaged: {error}. Copy or pack it again.") from None
        except FetchError as error:
            raise DownloadError(f"cannot read {where}: {error}. Check that it is there and can be reached.") from None

    def _checked(self, shard: Shard, compressed: bool, cancel: threading.Event) -> Iterator[bytes]:
        """The plain bytes, never more than the index states. An error follows the last if they are not right."""
        algorithm = _algorithm(shard)
        digest: Any = algorithm and getattr(xxhash if algorithm.startswith("xxh") else hashlib, algorithm)()
        size = 0
        with contextlib.closing(self.manifest.place.chunks(shard.stored_name if compressed else shard.name)) as stored:
            for chunk in inflate(stored, shard.compression) if compressed and shard.compression else stored:
                size += len(chunk)
                if cancel.is_set():
                    raise Cancelled
                if size > shard.size:
                    raise FormatError(f"it is longer than the {shard.size:,} bytes that the index states")
                if digest:
                    digest.update(chunk)
                yield chunk
        if size != shard.size:
            raise FormatError(f"it has {size:,} bytes, and the index states {shard.size:,}")
        if algorithm and digest.hexdigest() != shard.hashes[algorithm].lower():
            raise FormatError(f"its {algorithm} is not the one in the index")


def _algorithm(shard: Shard) -> str | None:
    return next((name for name in _HASHES if name in shard.hashes), None)


class LocalStore(Store):
    """Writes nothing. A plain shard is checked once; a compressed one is inflated into memory while it is in use."""

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self._checked_as: dict[str, tuple[int, int, int]] = {}

    def _content(self, shard: Shard, cancel: threading.Event, ahead: bool) -> BinaryIO | bytes:
        path = self.manifest.place.show(shard.name)
        if not os.path.isfile(path):
            return b"".join(self._checked(shard, True, cancel))
        status = os.stat(path)
        version = status.st_ino, status.st_size, status.st_mtime_ns
        if self._checked_as.get(path) != version and (_algorithm(shard) or status.st_size != shard.size):
            for _ in self._checked(shard, False, cancel):
                pass
            self._checked_as[path] = version
        return open(path, "rb", buffering=0)


class RemoteStore(Store):
    """A cached shard is named after its content: its hash in the index, or else the stamps that the remote gives."""

    def __init__(self, manifest: Manifest, cache: Cache) -> None:
        super().__init__(manifest)
        self.cache = cache
        self._stamps: dict[str, str] = {}
        if not all(map(_algorithm, manifest.shards)):
            try:
                retrying(lambda: self._stamp(manifest.index_name))
            except FetchError as error:
                where = manifest.place.show(manifest.index_name)
                raise DownloadError(f"cannot ask {where} for its date: {error}. Check the server.") from None

    def _stamp(self, name: str) -> str:
        if name not in self._stamps:
            self._stamps[name] = self.manifest.place.stamp(name)
        return self._stamps[name]

    def _content(self, shard: Shard, cancel: threading.Event, ahead: bool) -> BinaryIO | None:
        stamped = [] if _algorithm(shard) else [self.manifest.index_name, shard.stored_name]

        def download() -> Iterator[bytes]:
            yield from self._checked(shard, True, cancel)
            if any(self.manifest.place.stamp(name) != self._stamp(name) for name in stamped):
                raise CorruptDataError(f"{self.manifest.place.show()} changed while it was being read. Start again.")

        def attempt() -> BinaryIO | None:
            parts = [self.manifest.place.show(shard.name), self.manifest.index_sha256, *map(self._stamp, stamped)]
            key = hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
            return self.cache.open(key, shard.size, download, cancel, ahead)

        try:
            return retrying(attempt, cancel)
        except FormatError:  # it may have been damaged on the way
            return retrying(attempt, cancel)
