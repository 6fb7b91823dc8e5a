"""Open a block for reading, checked against its index: in place if it is local, else through the cache."""

import contextlib
import hashlib
import os
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

import xxhash

from ..base import checks
from ..base.checks import show_bytes
from ..base.errors import ConfigError, CorruptDataError, DownloadError
from ..base.shared_memory import memory_file
from . import http
from .base import FormatError
from .blocks import Block, Listing
from .cache import CHECKSUM_BYTES, Cache
from .changes import Snapshot
from .compression import inflate
from .http import Cancelled, FetchError, retrying
from .local import local_file
from .locks import write_all
from .open_blocks import OpenBlock, Truncated
from .remote import RemoteFiles
from .waits import waiting_for

_HASHES = (  # the first of these that a block has is checked
    *("xxh3_128", "xxh3_64", "xxh128", "xxh64", "sha256", "sha1", "sha512", "sha384", "sha224", "md5"),
    *("blake2b", "blake2s", "sha3_256", "sha3_512", "sha3_384", "sha3_224", "xxh32"),
)


class Store(ABC):
    """Opens the blocks of a listing: in place, or through the cache."""

    cached = False  # whether a block is fetched through the cache

    def __init__(self, listing: Listing) -> None:
        self.listing = listing

    @abstractmethod
    def _open(self, block: Block, cancel: threading.Event, ahead: bool) -> OpenBlock | None: ...

    def require_room(self, blocks_at_once: int) -> None:  # noqa: B027
        """Refuse an order that keeps more blocks in use than can be held."""

    def open(self, number: int, cancel: threading.Event, ahead: bool = False) -> OpenBlock | None:
        """None means not now: the cache had no room to fetch ahead, or lost the block at once."""
        block = self.listing.blocks[number]
        where = self.listing.files.show(block.stored_name)
        try:
            return self._open(block, cancel, ahead)
        except Truncated:
            return None
        except FormatError as error:
            raise CorruptDataError(f"{where} is damaged: {error}. Copy or pack it again.") from None
        except FetchError as error:
            if error.again:
                advice = "Check the server, or raise outage_seconds"
            else:
                advice = "Check that it is there and can be read"
            raise DownloadError(f"cannot read {where}: {error}. {advice}.") from None

    def _changed(self, name: str = "") -> CorruptDataError:
        return CorruptDataError(f"{self.listing.files.show(name)} changed while it was being read. Start again.")

    def _checked(self, block: Block, compressed: bool, cancel: threading.Event) -> Iterator[bytes]:
        """The plain bytes, never more than the index states. An error follows the last if they are not right."""
        algorithm = _algorithm(block)
        digest: Any = algorithm and new_hash(algorithm)
        size = 0
        name = block.stored_name if compressed else block.name
        span = None if block.start is None else (block.start, block.size)
        with contextlib.closing(self.listing.files.chunks(name, span)) as stored:
            for chunk in inflate(stored, block.compression) if compressed and block.compression else stored:
                size += len(chunk)
                if cancel.is_set():
                    raise Cancelled
                if size > block.size:
                    raise FormatError(f"it is longer than the {block.size:,} bytes that the index states")
                if digest:
                    digest.update(chunk)
                yield chunk
        if size != block.size:
            raise FormatError(f"it has {size:,} bytes, and the index states {block.size:,}")
        if algorithm and digest.hexdigest() != block.hashes[algorithm].lower():
            raise FormatError(f"its {algorithm} is not the one in the index")


def new_hash(algorithm: str, data: bytes = b"") -> Any:
    return getattr(xxhash if algorithm.startswith("xxh") else hashlib, algorithm)(data)


def _algorithm(block: Block) -> str | None:
    return next((name for name in _HASHES if name in block.hashes), None)


class LocalStore(Store):
    """Writes nothing. A plain block is checked once; a compressed one is inflated into memory while it is in use.

    A block without a hash must stay the file that it was when the store was made.
    """

    def __init__(self, listing: Listing) -> None:
        super().__init__(listing)
        self._trusted: dict[str, Snapshot] = {}  # by the block's name
        for block in listing.blocks:
            if not _algorithm(block) and block.name not in self._trusted:
                with contextlib.suppress(OSError), open(self._path(block)[0], "rb") as file:  # reported when it is read
                    self._trusted[block.name] = Snapshot(file.fileno())
                    if block.file and block.file != local_file(block.name, os.fstat(file.fileno())):
                        raise self._changed(block.name)

    def read_once(self, block: Block, offset: int, size: int) -> bytes:
        """Bytes of a plain block without a hash, whose file does not stay open."""
        path = self.listing.files.show(block.name)
        trusted = self._trusted.get(block.name)
        try:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                data = os.pread(descriptor, size, offset)
                is_unchanged = trusted and trusted.matches(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            message = f"cannot read {path}: {error.strerror}. Check that it is there and can be read."
            raise DownloadError(message) from None
        if not is_unchanged:
            raise self._changed(block.name)
        return data

    def _path(self, block: Block) -> tuple[str, bool]:
        """The block's file, and whether it is the plain one."""
        plain = self.listing.files.show(block.name)
        if os.path.isfile(plain):
            return plain, True
        return self.listing.files.show(block.stored_name), False

    def _open(self, block: Block, cancel: threading.Event, ahead: bool) -> OpenBlock:
        path, is_plain = self._path(block)
        with contextlib.ExitStack() as closing:
            try:
                file = closing.enter_context(open(path, "rb", buffering=0))
            except OSError as error:
                raise FetchError(str(error.strerror), again=False) from None
            snapshot = self._trusted.get(block.name)
            is_known = snapshot is not None and snapshot.matches(file.fileno())
            if snapshot and not is_known and not _algorithm(block):
                raise self._changed(os.path.basename(path))
            if snapshot is None or not is_known:
                snapshot = Snapshot(file.fileno())
            has_its_size = os.fstat(file.fileno()).st_size == block.size
            content = file if is_plain else closing.enter_context(memory_file())
            if not is_plain or not has_its_size or (_algorithm(block) and not is_known):
                for chunk in self._checked(block, not is_plain, cancel):
                    if not is_plain:
                        write_all(content, chunk)
                with open(path, "rb") as checked:
                    if not snapshot.matches(checked.fileno()):
                        raise Truncated
            self._trusted[block.name] = snapshot
            if not is_plain:
                file.close()
            closing.pop_all()
            return OpenBlock(block, content, snapshot if is_plain else None)


class RemoteStore(Store):
    """A cached block is named after its content: its hash in the index, or else the stamps that the remote gives."""

    cached = True

    def __init__(self, listing: Listing, cache: Cache, outage_seconds: float | None = None) -> None:
        """`outage_seconds` is how long a block's download is tried again after a passing fault; None is 10 minutes."""
        super().__init__(listing)
        if outage_seconds is None:
            self.outage_seconds = http.OUTAGE_SECONDS
        else:
            self.outage_seconds = checks.number("outage_seconds", outage_seconds)
        self.cache = cache
        self._files = cast(RemoteFiles, listing.files)
        self._stamps: dict[str, str] = {}
        self._visit = uuid.uuid4().hex  # stands in for a stamp that the server does not give
        if not all(_algorithm(block) or block.file for block in listing.blocks):
            where = listing.files.show(listing.index_name)
            try:
                with waiting_for(where) as wait:
                    retrying(lambda: self._stamp(listing.index_name), wait=wait)
            except FetchError as error:
                raise DownloadError(f"cannot ask {where} for its date: {error}. Check the server.") from None

    def require_room(self, blocks_at_once: int) -> None:
        fetched = {(block.name, block.start): block.size + CHECKSUM_BYTES for block in self.listing.blocks}
        sizes = sorted(fetched.values())[-blocks_at_once - 1 :]
        if self.cache.limit and self.cache.limit < sum(sizes):
            raise ConfigError(
                f"cache_limit={show_bytes(self.cache.limit)} is too small for {self.listing.files.show()}, which is "
                f"read {len(sizes)} shards at a time. Give at least {show_bytes(sum(sizes))}, or pack with a smaller "
                "shard_size."
            )

    def _stamp(self, name: str) -> str:
        if name not in self._stamps:
            self._stamps[name] = self._files.stamp(name)
        return self._stamps[name]

    def _open(self, block: Block, cancel: threading.Event, ahead: bool) -> OpenBlock | None:
        if _algorithm(block) or block.file:
            stamped = []
        else:
            stamped = [self.listing.index_name, block.stored_name]

        def download() -> Iterator[bytes]:
            yield from self._checked(block, True, cancel)
            if any(self._files.stamp(name) != self._stamp(name) for name in stamped):
                raise self._changed()
            if block.file and self.listing.files.describe(block.name) != block.file:
                raise self._changed(block.name)

        def attempt() -> BinaryIO | None:
            parts = [self.listing.files.show(block.name), self.listing.index_sha256, *map(self._stamp, stamped)]
            parts += (
                [ascii((block.file.size, block.file.stamp or self._visit, block.start, block.size))]
                if block.file
                else []
            )
            key = hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
            return self.cache.open(key, block.size, download, cancel, ahead)

        with waiting_for(self.listing.files.show(block.stored_name), background=True) as wait:
            try:
                file = retrying(attempt, cancel, wait, self.outage_seconds)
            except FormatError:  # it may have been damaged on the way
                file = retrying(attempt, cancel, wait, self.outage_seconds)
        return None if file is None else OpenBlock(block, file)
