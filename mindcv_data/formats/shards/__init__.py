"""Shards in the formats of mosaicml-streaming and Composer, which `pack` also writes."""
