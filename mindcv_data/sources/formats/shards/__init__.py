"""Shards in the formats of mosaicml-streaming and Composer, which `pack` also writes."""

from ...records import Format
from .records import find

FORMAT = Format("shards", find=find, is_unmistakable=True)
