"""Find the values of an uncompressed Parquet column, so that images are read where they lie and never copied."""

from typing import Any

from ...storage.blocks import ReadAt
from ...storage.locations import Span

_MOST_HEADER_BYTES = 2**14
_DATA_PAGE, _PLAIN, _RLE = 0, 0, 3
_STOP, _TRUE, _FALSE, _I32, _I64, _BINARY, _STRUCT = 0, 1, 2, 5, 6, 8, 12  # Thrift's compact types


def plain_values(read: ReadAt, start: int, size: int, rows: int, nullable: bool) -> list[Span] | None:
    """None for all that pyarrow must handle: dictionaries, nulls, checksums, later page formats, and damage."""
    spans: list[Span] = []
    at, end = start, start + size
    try:
        while len(spans) < rows:
            page, length = _struct(read(at, min(_MOST_HEADER_BYTES, end - at)), 0, 0)
            kind, stored, has_checksum, data = page[1], page[3], 4 in page, page[5]
            at, page_end, total = at + length, at + length + stored, len(spans) + data[1]
            if (kind, data[2], data[3]) != (_DATA_PAGE, _PLAIN, _RLE) or has_checksum or not at < page_end <= end:
                return None
            skip = nullable  # the levels, which say what is null, come first, and have a length in front as values do
            while at + 4 <= page_end and len(spans) < min(total, rows):
                length = int.from_bytes(read(at, 4), "little")
                spans += [] if skip else [(at + 4, length)]
                at, skip = at + 4 + length, False
            if at != page_end or len(spans) != total:
                return None
    except (LookupError, TypeError, ValueError):
        return None
    return spans


def _struct(data: bytes, at: int, depth: int) -> tuple[dict[int, Any], int]:
    """A page header's numbers and structs by their field numbers, and where it ends."""
    fields: dict[int, Any] = {}
    number = 0
    while (byte := data[at]) != _STOP:
        number, kind, at = number + (byte >> 4), byte & 15, at + 1
        if byte < 16:
            raise ValueError("the field's number is in the long form")
        if kind == _STRUCT and depth < 2:
            fields[number], at = _struct(data, at, depth + 1)
        elif kind in (_I32, _I64, _BINARY):
            value, at = _varint(data, at)
            fields[number], at = (None, at + value) if kind == _BINARY else (value >> 1 ^ -(value & 1), at)
        elif kind not in (_TRUE, _FALSE):
            raise ValueError("no page header has such a field")
    return fields, at + 1


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (data[at + place] & 127) << 7 * place
        if data[at + place] < 128:
            return value, at + place + 1
    raise ValueError("the number is too long")
