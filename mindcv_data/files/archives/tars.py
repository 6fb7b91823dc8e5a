"""Where each file of a tar lies. Archives and WebDataset both list their members here."""

import os
import posixpath
import tarfile
from collections.abc import Iterator
from typing import BinaryIO, Literal, NamedTuple

from ..base import FormatError, Span

_BLOCK = tarfile.BLOCKSIZE
_MOST_PADDING = 2**24
_MOST_LINKS = 8
# Sizes and versions that are nonsense raise the last four.
_FAULTS = (tarfile.TarError, EOFError, ValueError, IndexError, OverflowError, MemoryError, RecursionError)


class TarMember(NamedTuple):
    """A file or a folder. A link is a file with the bytes of its target, or with none if the tar lacks that."""

    name: str
    kind: Literal["file", "folder"]
    span: Span | None


def tidy_name(name: str) -> str:
    return "/".join(part for part in name.partition("\0")[0].split("/") if part not in ("", "."))


def tar_members(
    file: BinaryIO, start: int, end: int, encoding: str | None = None, may_be_joined: bool = False
) -> Iterator[TarMember]:
    """The members in their order. A link to a later member comes once more, at the end, with its bytes.

    `may_be_joined` reads on past the end of a tar, into another. That looks just like a member that was zeroed.
    """
    spans: dict[str, Span] = {}
    links: dict[str, str] = {}
    for info in _headers(file, start, end, encoding, may_be_joined):
        name = tidy_name(info.name)
        if info.issparse():
            raise FormatError(f"its member {name!r} is sparse, which cannot be read in place")
        if info.isdir():
            yield TarMember(name, "folder", None)
        elif info.isreg():
            spans[name] = info.offset_data, info.size
            yield TarMember(name, "file", spans[name])
        elif info.issym() or info.islnk():
            folder = posixpath.dirname(name) if info.issym() else ""
            target = posixpath.normpath(posixpath.join(folder, info.linkname))
            if target in spans:
                spans[name] = spans[target]
            else:
                links[name] = target
            yield TarMember(name, "file", spans.get(target))
    for name, target in links.items():
        for _ in range(_MOST_LINKS):
            target = links.get(target, target)
        if target in spans:
            yield TarMember(name, "file", spans[target])


def _headers(
    file: BinaryIO, start: int, end: int, encoding: str | None, may_be_joined: bool
) -> Iterator[tarfile.TarInfo]:
    codec = encoding and encoding.partition(":")[0]
    if codec and "a".encode(codec) != b"a":
        codec = None  # such as UTF-16, which can only be meant for a table in the tar
    after = "before any member"
    while True:
        file.seek(start)
        try:
            with tarfile.open(fileobj=file, mode="r:", encoding=codec) as archive:
                while info := archive.next():
                    archive.members.clear()  # type: ignore[attr-defined]  # it would keep them all
                    if info.size < 0 or not info.offset < archive.offset <= end:
                        raise FormatError(f"it is cut short in the member {info.name!r}")
                    start = archive.offset
                    yield info
                    after = f"after the member {info.name!r}"
                reached = start
        except _FAULTS as error:
            raise FormatError(f"it is cut short or damaged {after} ({str(error) or type(error).__name__})") from None
        # tarfile takes a damaged header, or none, for the end.
        start = _past_zeros(file, reached, end, after)
        is_the_end = start == end and start - reached >= _BLOCK
        if not is_the_end and not (may_be_joined and start - reached >= 2 * _BLOCK):
            raise FormatError(f"it is cut short or damaged {after}: byte {reached:,} starts no member and no end")
        if is_the_end:
            return


def _past_zeros(file: BinaryIO, start: int, end: int, after: str) -> int:
    file.seek(start, os.SEEK_SET)
    position = start
    while chunk := file.read(min(2**14, end - position)):
        zeros = len(chunk) - len(chunk.lstrip(b"\0"))
        position += zeros
        if position - start > _MOST_PADDING:
            raise FormatError(f"it holds only zeros {after}, as an unfinished download does")
        if zeros < len(chunk):
            break
    return position
