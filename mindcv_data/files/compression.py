"""Whole-file compression. Inflating goes a block at a time, so that its caller can stop a bomb."""

import bz2
import gzip
import io
import itertools
import zlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ..base import checks
from ..base.errors import ConfigError
from .base import FormatError

_LEVELS = {"gz": (0, 6, 9), "bz2": (1, 9, 9), "zstd": (1, 3, 22)}  # lowest, default, highest


def _zstandard() -> ModuleType:
    try:
        import zstandard
    except ImportError:
        raise ConfigError("zstd shards need the zstandard package: install mindcv_data's 'zstd' extra.") from None
    return zstandard


def parse_compression(text: str) -> tuple[str, int]:
    """The family and level in `family[:level]`."""
    family, colon, level = str(text).partition(":")
    lowest, default, highest = _LEVELS[checks.choice("compression", family, _LEVELS)]
    if family == "zstd":
        _zstandard()
    if not colon:
        return family, default
    return family, checks.whole("compression's level", int(level) if level.isdecimal() else level, lowest, highest)


def compress(data: bytes, family: str, level: int) -> bytes:
    if family == "zstd":
        return _zstandard().compress(data, level)
    if family == "gz":
        return gzip.compress(data, level, mtime=0)
    return bz2.compress(data, level)


class _ChunkFile(io.RawIOBase):
    """A file that is read once, from a stream of chunks."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._left = memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size] = self._left[:size]
        self._left = self._left[size:]
        return size

    def readable(self) -> bool:
        return True


def inflate(chunks: Iterator[bytes], family: str) -> Iterator[bytes]:
    if family not in _LEVELS:
        raise ConfigError(f"shards compressed with {family!r} cannot be read. Write them with {', '.join(_LEVELS)}.")
    packed = io.BufferedReader(_ChunkFile(chunks), 2**16)
    faults: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error)
    plain: Any
    if family == "zstd":
        plain = _zstandard().ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        faults = (_zstandard().ZstdError,)
    else:
        plain = gzip.open(packed) if family == "gz" else bz2.open(packed)  # noqa: SIM115
    try:
        while block := plain.read(2**20):
            yield block
    except faults as error:
        raise FormatError(f"it is not valid {family} data ({error})") from None


def undo_content_encoding(chunks: Iterator[bytes], encoding: str, name: str) -> Iterator[bytes]:
    """A file's own bytes, from a reply with this Content-Encoding."""
    if "gzip" not in encoding.lower():
        return chunks
    if not name.endswith((".gz", ".tgz")):
        return inflate(chunks, "gz")
    # Some servers give a gzip file this label as it is, and others compress it a second time.
    start = b""
    while len(start) < 2**12 and (chunk := next(chunks, b"")):
        start += chunk
    chunks = itertools.chain([start], chunks)
    try:
        twice = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, 3) == b"\x1f\x8b\x08"
    except zlib.error:
        twice = False
    return inflate(chunks, "gz") if twice else chunks
